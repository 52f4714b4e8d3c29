"""Submits, suspends, resumes, cancels and deletes Volcano Jobs: in the cluster first, then in the mirror.

Operators' jobs are handed on to `operated`.

Each service raises PermissionDenied, ValidationError or ClusterDown. Those for an existing job also raise
Job.DoesNotExist, WrongState, and StaleEdit if `seen_uid` is given and the name now belongs to another job.
"""

from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import cast

from django.core.exceptions import NON_FIELD_ERRORS, PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.admission import Admission
from controlplane.admission.lookups import Lookups
from controlplane.admission.users.stamps import stamped
from controlplane.cluster.guard import OnlyObserving
from controlplane.cluster.port import Cluster, Conflict, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.db.accounts.models import User
from controlplane.db.mirror import tables
from controlplane.db.mirror.jobs import JobParts, job_row, row_key, stored_jobs
from controlplane.db.mirror.models import Job, JobKind, JobState
from controlplane.db.tenants.models import Tenant
from controlplane.db.usage.records import keep_deleted
from controlplane.selectors.scope import namespaces_of, tenants_of
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.selectors.workloads.jobs import get_job, list_jobs
from controlplane.services.audit import Values, record_change
from controlplane.services.commands import Commanded, send_command
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.permissions import require_tenant_member
from controlplane.services.workloads.operated import (
    cancel_operated,
    resume_operated,
    suspend_operated,
    why_not_suspendable,
)
from controlplane.services.workloads.submissions import as_new, name_taken, only_job, submission_problems
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json, ManifestError, Unreadable
from scheduler.manifests.volcano import batch
from scheduler.queues.tenancy import Tenancy

SUSPENDABLE = ("Pending", "Running", "Restarting")
RESUMABLE = ("Aborting", "Aborted")


@dataclass(frozen=True, slots=True)
class Submission:
    #: Not saved after a dry run.
    row: Job
    #: The whole Job, with its defaults.
    manifest: Json


def submit_job(*, actor: User, documents: object, dry_run: bool = False, namespace: str = "") -> Submission:
    """`documents` is a manifest, or what `parse_documents` gives. Refusals are keyed by the field's path.

    A manifest that names no namespace goes to `namespace`, or else to the actor's only one.
    """
    if not may_submit(actor):
        raise PermissionDenied("Only an admin or a member of a tenant can submit jobs.")
    own = [] if actor.is_admin else namespaces_of(actor)
    document = only_job(documents, namespace or (own[0] if len(own) == 1 else ""))
    if not actor.is_admin and document["metadata"]["namespace"] not in own:
        raise _refusal([ManifestError("metadata.namespace", f"name one of your namespaces: {', '.join(own)}")])
    confined_to = None if actor.is_admin else Tenant.objects.get(namespaces__name=document["metadata"]["namespace"])
    with reaching_cluster() as cluster:
        if problems := submission_problems(cluster, document, confined_to):
            raise _refusal(problems)
        document = stamped(document, actor.workload_name)
        document = Admission(cluster, None).review(JOB, "CREATE", document, None) or document
        tenancy = _tenancy(cluster)
        try:
            created = cluster.create(JOB, document, dry_run=dry_run)
        except OnlyObserving:
            if not dry_run:
                raise
            # Pumice's own checks have passed, which is enough for a what-if.
            created = document
        except Conflict:
            meta = document["metadata"]
            raise _refusal([name_taken(meta["namespace"], meta.get("name", ""))]) from None
    if dry_run:
        return Submission(Job(**_row(created, tenancy)), as_new(created))
    _record(actor, "submit", created, None, _values(created))
    return Submission(_mirror(actor, created, tenancy), as_new(created))


def may_submit(actor: User) -> bool:
    return actor.is_authenticated and (actor.is_admin or tenants_of(actor).exists())


def is_suspendable(row: Job) -> bool:
    """By the mirror alone."""
    if row.is_operated:
        return not (why_not_suspendable(row) or row.ended_at or row.state == JobState.SUSPENDED)
    return row.kind == JobKind.JOB and row.phase in SUSPENDABLE


def suspend_job(*, actor: User, namespace: str, name: str, seen_uid: str = "") -> Commanded[Job]:
    """Its live pods are deleted, and it holds nothing until it is resumed."""
    if (row := _own_row(actor, namespace, name, seen_uid, "suspend")).is_operated:
        return suspend_operated(actor, row)
    with _live_job(actor, row, seen_uid) as (cluster, live):
        if (phase := _phase(live)) not in SUSPENDABLE:
            why = "suspended already" if phase in RESUMABLE else f"{phase}, so there is nothing to suspend"
            raise WrongState(f"Job {name} is {why}.")
        return _command(cluster, live, "suspend", "AbortJob", actor, leaves=SUSPENDABLE)


def resume_job(*, actor: User, namespace: str, name: str, seen_uid: str = "") -> Commanded[Job]:
    if (row := _own_row(actor, namespace, name, seen_uid, "resume")).is_operated:
        return resume_operated(actor, row)
    with _live_job(actor, row, seen_uid) as (cluster, live):
        if (phase := _phase(live)) not in RESUMABLE:
            raise WrongState(f"Job {name} is {phase}, and only a suspended job can be resumed.")
        return _command(cluster, live, "resume", "ResumeJob", actor, leaves=RESUMABLE)


def delete_job(*, actor: User, namespace: str, name: str, seen_uid: str = "") -> None:
    if (row := _own_row(actor, namespace, name, seen_uid, "delete")).is_operated:
        raise WrongState(f"{row.label} is not a Volcano Job. Cancel it, or delete it with kubectl.")
    with _live_job(actor, row, seen_uid) as (cluster, live):
        try:
            cluster.delete(JOB, namespace, name, uid=live["metadata"]["uid"])
        except Conflict:
            raise _replaced(name) from None
    _record(actor, "delete", live, _values(live), None)
    # A finalizer may keep it; the watch then brings its row back.
    _drop_row(row_key(JobKind.JOB, f"{namespace}/{name}"), live["metadata"]["uid"], actor.get_username())


def require_cancellable(actor: User, row: Job, seen_uid: str) -> None:
    """By the mirror alone."""
    _require_own_job(actor, row, "cancel")
    if seen_uid and seen_uid != row.uid:
        raise _replaced(row.title)
    if row.ended_at:
        raise WrongState(f"{row.label} has ended already.")


def cancel_job(actor: User, row: Job, seen_uid: str, *, wait: bool) -> Job:
    """For a row that has passed `require_cancellable`. With `wait`, it gives the controller a moment to act."""
    if row.is_operated:
        cancel_operated(actor, row)
        return row
    with reaching_cluster() as cluster:
        live = _fetch(cluster, row)
        if live["metadata"]["uid"] != (seen_uid or row.uid):
            raise _replaced(row.name)
        if _phase(live) not in (unfinished := (*SUSPENDABLE, *RESUMABLE)):
            raise WrongState(f"Job {row.name} has ended already.")
        if wait:
            return _command(cluster, live, "cancel", "TerminateJob", actor, leaves=unfinished).row
        after, _ = send_command(cluster, JOB, live, "TerminateJob", actor=actor, done=lambda _: True)
    _record(actor, "cancel", live, _values(live), _values(after))
    return row


def mirror_job(actor: User, cluster: Cluster, document: Json) -> Job:
    """Stores a Job that the cluster has just answered with, ahead of the watch."""
    return _mirror(actor, document, _tenancy(cluster))


def _own_row(actor: User, namespace: str, name: str, seen_uid: str, verb: str) -> Job:
    if not may_submit(actor):
        raise PermissionDenied(f"Only an admin or a member of the job's tenant can {verb} jobs.")
    row = get_job(actor=actor, namespace=namespace, name=name)
    _require_own_job(actor, row, verb)
    if row.is_operated and seen_uid not in ("", row.uid):
        raise _replaced(row.title)
    return row


@contextmanager
def _live_job(actor: User, row: Job, seen_uid: str) -> Iterator[tuple[Cluster, Json]]:
    with reaching_cluster() as cluster:
        live = _fetch(cluster, row)
        _mirror(actor, live, _tenancy(cluster))
        if seen_uid and seen_uid != live["metadata"]["uid"]:
            raise _replaced(row.name)
        yield cluster, live


def _require_own_job(actor: User, row: Job, verb: str) -> None:
    require_tenant_member(actor, row.namespace, f"{verb} jobs")
    if row.kind != JobKind.JOB and not row.is_operated:
        maker = row.owner or "whatever made its pods"
        raise WrongState(f"Pumice cannot {verb} {row.title}, a {row.kind}. Change {maker} with kubectl.")


def _fetch(cluster: Cluster, row: Job) -> Json:
    try:
        return cluster.get(JOB, row.namespace, row.name)
    except NotFound:
        _drop_row(row.key, row.uid)
        raise Job.DoesNotExist(f"Job {row.name} has been deleted.") from None


def _drop_row(key: str, uid: str, by: str = "") -> None:
    """The publisher may have been faster."""
    keep_deleted(Job.objects.filter(key=key, uid=uid).first(), uid, by)
    tables.write(Job, [], gone=[key])


def _command(
    cluster: Cluster, live: Json, verb: str, action: str, actor: User, *, leaves: Collection[str]
) -> Commanded[Job]:
    tenancy = _tenancy(cluster)
    after, done = send_command(cluster, JOB, live, action, actor=actor, done=lambda job: _phase(job) not in leaves)
    _record(actor, verb, live, _values(live), _values(after))
    return Commanded(_mirror(actor, after, tenancy), done)


def _values(job: Json) -> Values:
    """Not the whole manifest, whose variables and arguments may hold secrets."""
    row = _row(job, Tenancy((), current_scope().default_queue))
    return {"uid": row["uid"], "phase": _phase(job), "queue": (job.get("spec") or {}).get("queue"), "gpus": row["gpus"]}


def _record(actor: User, action: str, job: Json, before: Values | None, after: Values | None) -> None:
    meta = job["metadata"]
    name, tenant = f"{meta['namespace']}/{meta['name']}", tenant_of_namespace(meta["namespace"])
    record_change(actor=actor, action=action, kind="Job", name=name, tenant=tenant, before=before, after=after)


def _phase(job: Json) -> str:
    return str(((job.get("status") or {}).get("state") or {}).get("phase") or "Pending")


def _replaced(name: str) -> StaleEdit:
    return StaleEdit(f"Job {name} was deleted, and another has its name now. Look at that one before you act on it.")


def _refusal(problems: Iterable[ManifestError]) -> ValidationError:
    by_field: dict[str, list[str]] = {}
    for each in problems:
        sentence = each.problem if each.problem.endswith((".", "?")) else f"{each.problem}."
        by_field.setdefault(each.field or NON_FIELD_ERRORS, []).append(sentence)
    return ValidationError(by_field)


def _tenancy(cluster: Cluster) -> Tenancy:
    return Tenancy(Lookups(cluster, None).queues().values(), current_scope().default_queue)


def _row(document: Json, tenancy: Tenancy) -> tables.Row:
    job = cast("batch.Job | Unreadable", read(JOB, document))
    meta, key = job.metadata, row_key(JobKind.JOB, job.key)
    parts = JobParts(meta.namespace, f"{meta.name}-{meta.uid}", job, None, None)
    return job_row(parts, tenancy, stored_jobs([key]).get(key), timezone.now())


def _mirror(actor: User, document: Json, tenancy: Tenancy) -> Job:
    """The publisher also knows the job's group and reasons, so its row stays unless the phase has moved on."""
    row = _row(document, tenancy)
    stored = Job.objects.filter(key=row["key"]).first()
    if stored and stored.uid != row["uid"]:
        keep_deleted(stored, stored.uid)
    if not (stored and (stored.uid, stored.phase) == (row["uid"], row["phase"])):
        tables.write(Job, [row], keep=("priority",), only_newer=True)
    # Through the selector, since its reasons may name other tenants.
    return list_jobs(actor=actor).defer(None).filter(key=row["key"]).first() or Job(**row)
