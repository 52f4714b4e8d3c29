"""Suspends, resumes and cancels a batch Job or an operator's job, for a row that stands for it.

The caller has checked the actor's rights in the row's namespace, and nothing outside that is touched. Each function
raises Job.DoesNotExist, WrongState, StaleEdit, ValidationError or ClusterDown.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from controlplane.cluster.port import Cluster, Conflict, NotFound
from controlplane.cluster.workloads import workload_kind
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, JobState
from controlplane.db.usage.records import keep_cancelled
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.selectors.workloads.jobs import get_job, rows_of_workload
from controlplane.services.audit import Values, record_change
from controlplane.services.commands import Commanded, wait_for
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.job_queueing.built_in import BUILT_IN, BUILT_IN_KINDS
from scheduler.job_queueing.names import HELD, KUEUE_QUEUE, RELEASED, STATE
from scheduler.job_queueing.writes import at_version
from scheduler.manifests import kinds
from scheduler.manifests.codec import convert, read
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kubernetes.operators import SUSPENDED_REPLICAS, LeaderWorkerSet, WorkloadState
from scheduler.manifests.meta import Json, ObjectMeta, OwnerReference
from scheduler.manifests.queueing import Workload

#: Those that make a job of theirs again, or set its flag back.
_KEEPERS = {"RayService", *(kind.name for kind in BUILT_IN)}
#: Their operators delete the PodGroup of a suspended job, which would leave no row by which to resume it.
_UNLISTED_AT_REST = {kind.name for kind in BUILT_IN if kind.group == "kubeflow.org"}


@dataclass(frozen=True, slots=True)
class _Live:
    kind: kinds.Kind
    metadata: ObjectMeta
    state: WorkloadState
    #: The merge patches.
    stop: Json
    start: Json
    #: Of a LeaderWorkerSet.
    replicas: int | None = None
    #: Why its operator would not let it be suspended, or "".
    obstacle: str = ""


def why_not_suspendable(row: Job) -> str:
    """By the mirror alone. It follows the job's name in a sentence."""
    if row.kind == JobKind.QUEUE_UNIT:
        return "waits for its quota" if row.state == JobState.WAITING else "has no pods that Pumice schedules"
    return "would leave Pumice's lists while suspended" if row.owner_kind in _UNLISTED_AT_REST else ""


def suspend_operated(actor: User, row: Job) -> Commanded[Job]:
    return _change(actor, row, "suspend", _suspension)


def resume_operated(actor: User, row: Job) -> Commanded[Job]:
    return _change(actor, row, "resume", _resumption)


def cancel_operated(actor: User, row: Job) -> None:
    """These kinds cannot be told to end, so it is deleted."""
    rows = list(rows_of_workload(actor=actor, namespace=row.namespace, owner=row.owner).defer(None))
    with reaching_cluster() as cluster:
        live = _fetch(cluster, row)
        # KubeRay may leave the cluster of a job that has ended.
        if not (row.allocated and row.owner_kind == "RayJob"):
            _require_unfinished(live, row)
        try:
            cluster.delete(live.kind, row.namespace, row.owner_name, uid=live.metadata.uid)
        except (Conflict, NotFound):
            raise _gone(row) from None
    _record(actor, "cancel", row, _values(live), None)
    for each in rows:
        keep_cancelled(each, actor.get_username())


def _suspension(live: _Live, label: str) -> Json:
    if live.metadata.annotations.get(STATE) == HELD:
        # Job queueing never resumes a job that is suspended and has this mark.
        return live.stop | {"metadata": {"annotations": {STATE: RELEASED}}}
    if live.state == WorkloadState.SUSPENDED or live.replicas == 0:
        raise WrongState(f"{label} is suspended already.")
    if live.obstacle:
        raise WrongState(f"{label} cannot be suspended, since {live.obstacle}. It can be cancelled.")
    return live.stop


def _resumption(live: _Live, label: str) -> Json:
    if (mark := live.metadata.annotations.get(STATE)) == HELD:
        raise WrongState(f"{label} waits for its quota, and is resumed once that has room.")
    if live.state != WorkloadState.SUSPENDED:
        raise WrongState(f"{label} is not suspended, so it cannot be resumed.")
    # A queued job gets in line again. To lift its flag would take it past its quota.
    return {"metadata": {"annotations": {STATE: HELD}}} if mark == RELEASED else live.start


def _change(actor: User, row: Job, verb: str, patch_for: Callable[[_Live, str], Json]) -> Commanded[Job]:
    def write() -> _Live:
        _require_unfinished(live := _fetch(cluster, row), row)
        if KUEUE_QUEUE in live.metadata.labels:
            raise WrongState(f"Kueue suspends and resumes {row.label}. Set spec.active on its Workload instead.")
        merge = patch_for(live, row.label)
        cluster.patch(live.kind, row.namespace, row.owner_name, at_version(live.metadata, merge))
        return live

    if verb == "suspend" and (why := why_not_suspendable(row)):
        raise WrongState(f"{row.label} {why}, so Pumice cannot suspend it. It can cancel it.")
    with reaching_cluster() as cluster:
        live = despite_conflicts(write, StaleEdit(f"{row.label} keeps changing. Try again."))
    wanted = WorkloadState.SUSPENDED if verb == "suspend" else WorkloadState.ACTIVE
    _record(actor, verb, row, _values(live), {**_values(live), "state": wanted.value})
    return _once_shown(actor, row, suspended=wanted == WorkloadState.SUSPENDED)


def _once_shown(actor: User, row: Job, *, suspended: bool) -> Commanded[Job]:
    """Another row may stand for it by then."""

    def as_wanted(rows: list[Job]) -> list[Job]:
        return [each for each in rows if (each.state == JobState.SUSPENDED) == suspended]

    rows, done = wait_for(
        lambda: list(rows_of_workload(actor=actor, namespace=row.namespace, owner=row.owner)),
        lambda rows: bool(as_wanted(rows)),
    )
    shown = min(as_wanted(rows) or rows or [row], key=lambda each: each.key != row.key)
    return Commanded(_whole(actor, shown), done)


def _whole(actor: User, row: Job) -> Job:
    try:
        return get_job(actor=actor, namespace=row.namespace, name=row.name, kind=row.kind)
    except Job.DoesNotExist:
        return row


def _require_unfinished(live: _Live, row: Job) -> None:
    if live.state in (WorkloadState.SUCCEEDED, WorkloadState.FAILED):
        raise WrongState(f"{row.label} has ended already.")


def _fetch(cluster: Cluster, row: Job) -> _Live:
    """The very one that the row was made for."""
    owner = _owner(row)
    try:
        if not is_dns_subdomain(row.owner_name):
            raise _gone(row)
        live = _read_replicated(cluster, row) if row.is_replica else _read_job(cluster, row, owner)
        # A group that LeaderWorkerSet wrote names only its leader, and goes when that does.
        if not owner and cluster.get(kinds.POD_GROUP, row.namespace, row.name)["metadata"]["uid"] != row.uid:
            raise _gone(row)
    except NotFound:
        raise _gone(row) from None
    if not live:
        raise WrongState(f"Pumice cannot read {row.label}. Change it with kubectl.")
    if owner and live.metadata.uid != owner.uid:
        raise StaleEdit(f"{row.label} was deleted, and another has its name now. Look at that one before you act.")
    if (above := live.metadata.controller) and above.kind in _KEEPERS:
        raise WrongState(f"{above.kind} {above.name} would undo a change to {row.label}. Change that one with kubectl.")
    return live


def _read_job(cluster: Cluster, row: Job, owner: OwnerReference | None) -> _Live | None:
    if not (owner and owner.uid and (served := workload_kind(owner))):
        return None
    if not (kind := BUILT_IN_KINDS.get((owner.api_version, owner.kind))):
        return None
    served = replace(served, struct=Workload)
    job = read(served, cluster.get(served, row.namespace, row.owner_name))
    if not isinstance(job, Workload):
        return None
    return _Live(
        served,
        job.metadata,
        kind.state_of(job),
        kind.flag(True),
        kind.flag(False),
        obstacle=kind.obstacle({"spec": job.spec}),
    )


def _read_replicated(cluster: Cluster, row: Job) -> _Live | None:
    """A LeaderWorkerSet has no flag, so it is scaled to 0."""
    live = read(kinds.LEADER_WORKER_SET, cluster.get(kinds.LEADER_WORKER_SET, row.namespace, row.owner_name))
    if not isinstance(live, LeaderWorkerSet):
        return None
    count = live.spec.replicas or live.suspended_replicas
    stop = {"metadata": {"annotations": {SUSPENDED_REPLICAS: str(count)}}, "spec": {"replicas": 0}}
    start = {"metadata": {"annotations": {SUSPENDED_REPLICAS: None}}, "spec": {"replicas": count}}
    return _Live(kinds.LEADER_WORKER_SET, live.metadata, live.state, stop, start, count)


def _owner(row: Job) -> OwnerReference | None:
    if row.kind == JobKind.QUEUE_UNIT:
        return convert(row.manifest.get("spec", {}).get("consumerRef", {}), OwnerReference)
    owner = convert(row.manifest.get("metadata", {}), ObjectMeta).controller
    return owner if owner and owner.kind == row.owner_kind else None


def _gone(row: Job) -> Exception:
    return Job.DoesNotExist(f"{row.label} has been deleted.")


def _values(live: _Live) -> Values:
    replicas = {} if live.replicas is None else {"replicas": live.replicas}
    return {"uid": live.metadata.uid, "state": live.state.value, **replicas}


def _record(actor: User, action: str, row: Job, before: Values, after: Values | None) -> None:
    name, tenant = f"{row.namespace}/{row.owner_name}", tenant_of_namespace(row.namespace)
    record_change(actor=actor, action=action, kind=row.owner_kind, name=name, tenant=tenant, before=before, after=after)
