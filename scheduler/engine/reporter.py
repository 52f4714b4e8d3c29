"""Turns the state into reports, and remembers which it has given."""

from scheduler.framework.plugin import Plugin
from scheduler.framework.session import Session
from scheduler.manifests.gpus import ONE, as_requested, by_model, is_part, parts_in, whole_gpus
from scheduler.manifests.health import ailments
from scheduler.placement.models import gpus_awaited
from scheduler.plan.drains import DrainReport
from scheduler.plan.plan import Plan
from scheduler.plan.reports import Changes, JobReport, NodeReport, QueueReport
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.reports import device_reports, unreadable_lists
from scheduler.reasons import Reason
from scheduler.state.jobs import Job
from scheduler.state.sums import Touched
from scheduler.state.tasks import Status, thousandths_of
from scheduler.times.standings import Standings


class ChangeTracker:
    def __init__(self) -> None:
        self._reasons: dict[str, tuple[Reason, ...]] = {}
        self._drains: dict[str, DrainReport] = {}
        self._queues: dict[str, QueueReport] = {}
        self._standings = Standings()
        self._queues_basis: tuple[object, ...] = ()
        self._retold: set[str] | None = None

    def note(self, retold: set[str] | None) -> None:
        """The keys of the jobs whose reasons a session may have changed, or None for any."""
        if retold is None:
            self._retold = None
        elif self._retold is not None:
            self._retold |= retold

    def changes(self, session: Session, plan: Plan) -> Changes:
        """Reports on what events have touched, and on the jobs whose reasons are not the last ones given."""
        state, reasons = session.state, plan.reasons
        holdings = state.touched_holdings()
        touched, state.touched = state.touched, Touched()
        if reasons is not self._reasons:
            keys = reasons.keys() | self._reasons.keys() if self._retold is None else self._retold
            touched.jobs.update(key for key in keys if reasons.get(key) != self._reasons.get(key))
        drains = plan.drains
        touched.jobs.update(
            key for key in drains.keys() | self._drains.keys() if drains.get(key) != self._drains.get(key)
        )
        changes = Changes(
            jobs={key: job_report(session, key, reasons.get(key, ()), drains.get(key)) for key in touched.jobs},
            queues=self._queue_changes(session),
            nodes=_node_reports(session, touched.nodes),
            holdings=holdings,
            reservations=self._standings.changes(state, touched.jobs, session.now),
        )
        self._reasons, self._drains, self._retold = reasons, drains, set()
        return changes

    def _queue_changes(self, session: Session) -> dict[str, QueueReport | None]:
        """Only of the queues that were charged, unless limits or shares may have moved."""
        tree = session.state.queues
        names, basis = tree.take_recharged(), (tree.epoch, session.quota_total, session.config)
        if basis != self._queues_basis or any(each.weighs_demand() for each in session.plugins[Plugin.weighs_demand]):
            names = tree.records.keys() | self._queues.keys()
        self._queues_basis = basis
        changes: dict[str, QueueReport | None] = {}
        for name in names:
            report = _queue_report(session, name) if name in tree.records else None
            if report != self._queues.pop(name, None):
                changes[name] = report
            if report:
                self._queues[name] = report
        return changes


def job_report(
    session: Session, key: str, reasons: tuple[Reason, ...], drain: DrainReport | None = None
) -> JobReport | None:
    state = session.state
    job = state.jobs.get(key)
    if not job or not (job.group or any(job.tasks)):
        return None
    if not (job.group or job.owner or job.count(Status.PENDING, Status.HELD, Status.PIPELINED, Status.BOUND)):
        reasons = ()  # It was deleted, though a dead node may keep its pods for long.
    state.bring_up_to_date()
    phase, pending, allocated = job.confirmed_phase(), job.charged[1].pending, job.held
    is_past_its_start = phase == "Running" or (phase == "Completed" and (job.ready > 0 or not job.is_at_rest))
    return JobReport(
        namespace=job.namespace,
        name=job.name,
        uid=job.group.metadata.uid if job.group else "",
        queue=job.queue,
        phase=phase,
        priority=state.priority_of(job),
        min_member=job.min_member,
        ready=job.ready,
        running=job.running,
        succeeded=job.count(Status.SUCCEEDED),
        failed=job.count(Status.FAILED),
        waiting_pods=_waiting_pods(job),
        allocated=as_requested(allocated),
        pending=pending,
        reasons=reasons,
        started=is_past_its_start and (job.has_minimum or not job.unbound),
        drain=drain,
        user=job.user,
        setback=job.setback,
        grown_from=job.grown_from,
        gpus=by_model(allocated),
        gpus_pending=gpus_awaited(session, job, pending),
    )


def _waiting_pods(job: Job) -> tuple[str, ...]:
    if not job.unbound:
        return ()
    unbound = (*job.tasks[Status.PENDING].values(), *job.tasks[Status.HELD].values())
    return tuple(sorted(task.name for task in unbound if not task.pod.spec.scheduling_gates))


def _queue_report(session: Session, name: str) -> QueueReport:
    usage = session.state.queues.total(name)
    allocated = {key: amount for key, amount in usage.allocated.items() if not is_part(key)}
    has_parts = len(allocated) < len(usage.allocated)
    parts = parts_in(usage.allocated, session.state.queues.records[name].named) if has_parts else {}
    exactly = {key: allocated.get(key, 0) * ONE + part for key, part in parts.items()}
    allocated |= {key: whole_gpus(amount) for key, amount in exactly.items()}
    shares = session.queue_ceiling(name), session.queue_deserved(name)
    return QueueReport(
        name, allocated, dict(usage.inqueue), dict(usage.pending), *shares, by_model(usage.allocated), exactly
    )


def _node_reports(session: Session, names: set[str]) -> dict[str, NodeReport | None]:
    state, sick_when = session.state, session.config.sick_when
    book, records = state.book(DeviceBook), state.nodes.records
    reports: dict[str, NodeReport | None] = dict.fromkeys(names)
    nodes = {name: node for name in names if name in records and (node := records[name].manifest)}
    for (name, node), gpus in zip(nodes.items(), state.gpus.thousandths_on(nodes), strict=True):
        record, is_shared = records[name], name in book.stocks
        reports[name] = NodeReport(
            name,
            record.allocatable,
            record.requested(),
            node.ready,
            node.spec.unschedulable,
            tuple(device_reports(book, name)) if is_shared else (),
            unreadable_lists(book, name) if is_shared else (),
            state.gpus.model_on(name),
            gpus,
            thousandths_of(record.tasks.values()),
            tuple([(each.type, each.reason) for each in ailments(node, sick_when)]) if node.status.conditions else (),
        )
    return reports
