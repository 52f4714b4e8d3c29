"""Suspends, resumes and cancels a JobSet, a TrainJob or a LeaderWorkerSet, for a row that stands for it.

The caller has checked the actor's rights in the row's namespace, and nothing outside that is touched. Each function
raises Job.DoesNotExist, WrongState, StaleEdit, ValidationError or ClusterDown.
"""

from collections.abc import Callable

from controlplane.cluster.port import Cluster, Conflict, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, JobState
from controlplane.db.usage.records import keep_cancelled
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.selectors.workloads.jobs import get_job, rows_of_workload
from controlplane.services.audit import Values, record_change
from controlplane.services.commands import Commanded, wait_for
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.job_queueing.names import HELD, KUEUE_QUEUE, RELEASED, STATE
from scheduler.manifests import kinds
from scheduler.manifests.codec import convert, read
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kubernetes.operators import SUSPENDED_REPLICAS, LeaderWorkerSet, Operated, WorkloadState
from scheduler.manifests.meta import Json, ObjectMeta

_KINDS = {kind.name: kind for kind in kinds.OPERATED_KINDS}


def suspend_operated(actor: User, row: Job) -> Commanded[Job]:
    """A LeaderWorkerSet has no flag for it, so it is scaled to 0."""
    return _change(actor, row, "suspend", _suspension)


def resume_operated(actor: User, row: Job) -> Commanded[Job]:
    return _change(actor, row, "resume", _resumption)


def cancel_operated(actor: User, row: Job) -> None:
    """These kinds cannot be told to end, so it is deleted."""
    rows = list(rows_of_workload(actor=actor, namespace=row.namespace, owner=row.owner).defer(None))
    with reaching_cluster() as cluster:
        live = _fetch(cluster, row)
        try:
            cluster.delete(kinds.kind_of(live), row.namespace, row.owner_name, uid=live.metadata.uid)
        except (Conflict, NotFound):
            raise _gone(row) from None
    _record(actor, "cancel", row, _values(live), None)
    for each in rows:
        keep_cancelled(each, actor.get_username())


def _suspension(live: Operated, label: str) -> Json:
    if isinstance(live, LeaderWorkerSet):
        if not live.spec.replicas:
            raise WrongState(f"{label} is suspended already.")
        return {"metadata": {"annotations": {SUSPENDED_REPLICAS: str(live.spec.replicas)}}, "spec": {"replicas": 0}}
    if live.metadata.annotations.get(STATE) == HELD:
        # Job queueing never resumes a job that is suspended and has this mark.
        return {"metadata": {"annotations": {STATE: RELEASED}}, "spec": {"suspend": True}}
    if live.state == WorkloadState.SUSPENDED:
        raise WrongState(f"{label} is suspended already.")
    return {"spec": {"suspend": True}}


def _resumption(live: Operated, label: str) -> Json:
    mark = live.metadata.annotations.get(STATE)
    if live.state != WorkloadState.SUSPENDED:
        raise WrongState(f"{label} is not suspended, so it cannot be resumed.")
    if isinstance(live, LeaderWorkerSet):
        return {"metadata": {"annotations": {SUSPENDED_REPLICAS: None}}, "spec": {"replicas": live.suspended_replicas}}
    if mark == HELD:
        raise WrongState(f"{label} waits for its quota, and is resumed once that has room.")
    # A queued job gets in line again. To lift its flag would take it past its quota.
    return {"metadata": {"annotations": {STATE: HELD}}} if mark == RELEASED else {"spec": {"suspend": False}}


def _change(actor: User, row: Job, verb: str, patch_for: Callable[[Operated, str], Json]) -> Commanded[Job]:
    def write() -> Operated:
        live = _fetch(cluster, row)
        if KUEUE_QUEUE in live.metadata.labels:
            raise WrongState(f"Kueue suspends and resumes {row.label}. Set spec.active on its Workload instead.")
        merge = patch_for(live, row.label)
        merge["metadata"] = merge.get("metadata", {}) | {"resourceVersion": live.metadata.resource_version}
        cluster.patch(kinds.kind_of(live), row.namespace, row.owner_name, merge)
        return live

    if row.kind == JobKind.QUEUE_UNIT:
        why = "waits for its quota" if row.state == JobState.WAITING else "has no pods that Pumice schedules"
        raise WrongState(f"{row.label} {why}, so Pumice cannot {verb} it. It can cancel it.")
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


def _fetch(cluster: Cluster, row: Job) -> Operated:
    """One that has not ended, and is the very one that the row was made for."""
    kind, uids = _KINDS[row.owner_kind], _owner_uids(row)
    try:
        if not is_dns_subdomain(row.owner_name):
            raise _gone(row)
        live = read(kind, cluster.get(kind, row.namespace, row.owner_name))
        # A group that LeaderWorkerSet wrote names only its leader, and goes when that does.
        if not uids and cluster.get(kinds.POD_GROUP, row.namespace, row.name)["metadata"]["uid"] != row.uid:
            raise _gone(row)
    except NotFound:
        raise _gone(row) from None
    if uids and live.metadata.uid not in uids:
        raise StaleEdit(f"{row.label} was deleted, and another has its name now. Look at that one before you act.")
    if not isinstance(live, Operated):
        raise WrongState(f"Pumice cannot read {row.label}. Change it with kubectl.")
    if live.state in (WorkloadState.SUCCEEDED, WorkloadState.FAILED):
        raise WrongState(f"{row.label} has ended already.")
    if (above := live.metadata.controller) and above.kind in _KINDS:
        raise WrongState(f"{above.kind} {above.name} would undo a change to {row.label}. Change that one with kubectl.")
    return live


def _owner_uids(row: Job) -> list[str]:
    if row.kind == JobKind.QUEUE_UNIT:
        return [row.manifest.get("spec", {}).get("consumerRef", {}).get("uid", "")]
    owners = convert(row.manifest.get("metadata", {}), ObjectMeta).owner_references
    return [each.uid for each in owners if each.kind == row.owner_kind]


def _gone(row: Job) -> Exception:
    return Job.DoesNotExist(f"{row.label} has been deleted.")


def _values(live: Operated) -> Values:
    replicas = {"replicas": live.spec.replicas or live.suspended_replicas} if isinstance(live, LeaderWorkerSet) else {}
    return {"uid": live.metadata.uid, "state": live.state.value, **replicas}


def _record(actor: User, action: str, row: Job, before: Values, after: Values | None) -> None:
    name, tenant = f"{row.namespace}/{row.owner_name}", tenant_of_namespace(row.namespace)
    record_change(actor=actor, action=action, kind=row.owner_kind, name=name, tenant=tenant, before=before, after=after)
