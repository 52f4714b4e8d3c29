"""An admin's extension of a job's time limit."""

from django.core.exceptions import ValidationError

from controlplane.cluster.port import NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.time_limits import TimeLimits
from controlplane.services.audit import record_change
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.quantities import parse_time
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.manifests.codec import convert
from scheduler.manifests.duration import short_duration
from scheduler.manifests.kinds import POD_GROUP
from scheduler.manifests.meta import Manifest
from scheduler.manifests.names import RUNTIME_EXTENSION
from scheduler.manifests.time.attempts import LONGEST_S, Attempt, whole_seconds
from scheduler.manifests.time.limits import readable_seconds


def extend_job(*, actor: User, namespace: str, name: str, by: str, seen_uid: str = "") -> int:
    """Puts its end off by that duration, even past its queue's most. Returns all its extensions, in seconds.

    Raises PermissionDenied, Job.DoesNotExist, ValidationError, WrongState, StaleEdit or ClusterDown.
    """
    job = extendable_job(actor=actor, namespace=namespace, name=name)
    if seen_uid and seen_uid != job.uid:
        raise StaleEdit(f"{job.title} was deleted, and another job has its name now. Look at that one before you act.")
    try:
        more = parse_time(RUNTIME_EXTENSION, by)
    except ValidationError as error:
        raise ValidationError({"by": error}) from None

    def write() -> tuple[int, int]:
        meta = convert({"metadata": cluster.get(POD_GROUP, namespace, job.group)["metadata"]}, Manifest).metadata
        attempt, before = Attempt.of(meta), whole_seconds(readable_seconds(meta, RUNTIME_EXTENSION) or 0)
        if attempt and attempt.over and job.kind == JobKind.JOB:
            raise WrongState(f"{job.title} has reached its limit already.")
        # A job in its grace would otherwise gain less than was given, or nothing.
        grace = attempt.allowed - attempt.limit if attempt and not attempt.over else 0
        if (after := before + grace + whole_seconds(more)) >= LONGEST_S:
            raise ValidationError({"by": "That is more than a hundred years in all. Give less."})
        merge = {"resourceVersion": meta.resource_version, "annotations": {RUNTIME_EXTENSION: short_duration(after)}}
        cluster.patch(POD_GROUP, namespace, job.group, {"metadata": merge})
        return before, after

    with reaching_cluster() as cluster:
        try:
            before, after = despite_conflicts(write, StaleEdit(f"{job.title} keeps changing. Try again."))
        except NotFound:
            raise WrongState(f"{job.title} has no PodGroup now, so there is nothing to extend.") from None
    record_change(
        actor=actor,
        action="extend",
        kind=job.kind,
        name=f"{namespace}/{job.title}",
        tenant=tenant_of_namespace(namespace),
        before={"extension": short_duration(before)},
        after={"extension": short_duration(after)},
    )
    return after


def extendable_job(*, actor: User, namespace: str, name: str) -> Job:
    """Raises PermissionDenied, Job.DoesNotExist or WrongState."""
    require_admin(actor, "extend time limits")
    job = get_job(actor=actor, namespace=namespace, name=name)
    if job.ended_at:
        raise WrongState(f"{job.title} has ended, so there is nothing to extend.")
    if not TimeLimits().of(job):
        raise WrongState(f"{job.title} has no time limit.")
    return job
