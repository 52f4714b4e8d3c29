"""Jobs and their pods."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from django.db.models import Case, Count, F, Q, QuerySet, Sum, TextField, Value, When
from django.db.models.fields.json import KeyTextTransform, KeyTransform
from django.db.models.functions import Cast, Concat, Length
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import QUOTA_PREFIX, Job, JobQueue, JobState, Pod, as_gpus
from controlplane.db.mirror.models.jobs import JobKind
from controlplane.db.mirror.twins import once_each, spare_twin
from controlplane.selectors.redaction import LazyRedactor, own_victims, redacted
from controlplane.selectors.scope import UNSET, matching, sees_all, visible
from controlplane.selectors.sharing.queues import keys_under
from scheduler.manifests.kinds import OPERATED_KINDS
from scheduler.reasons.nodes import NodesUnfit
from scheduler.reasons.stored import redact_stored
from scheduler.reasons.topology import TopologyUnfit

_COLUMNS = {"created": "created_at", "wait": "wait_so_far", "name": "shown_name"} | {
    name: name for name in ("namespace", "tenant", "user", "queue", "state", "gpus", "priority", "expected_start")
}
#: What `list_jobs` can order by. A leading `-` reverses it.
JOB_ORDERINGS = tuple(sign + name for name in _COLUMNS for sign in ("", "-"))

#: Waiting jobs whose leading reason is permanent. They count as waiting too.
STUCK = "stuck"
_GROUPS = {state: Q(state=state) for state in JobState.values} | {
    STUCK: Q(state=JobState.WAITING, reasons__0__permanent=True)
}
JOB_GROUPS = tuple(_GROUPS)
_LACK_OF_ROOM = [reason.__name__ for reason in (TopologyUnfit, NodesUnfit)]


@dataclass(frozen=True, slots=True)
class JobFacets:
    """The values that the filters can take."""

    queues: list[str]
    namespaces: list[str]
    tenants: list[str]
    users: list[str]
    #: Code and title.
    reasons: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Placement:
    node: str
    pods: int
    gpus: float


def list_jobs(
    *,
    actor: User,
    state: str = "",
    queue: str = "",
    namespace: str = "",
    tenant: str = "",
    user: str = "",
    reason: str = "",
    search: str = "",
    ordering: str = "",
    finished: bool | None = None,
    labels: Mapping[str, str] | None = None,
) -> QuerySet[Job]:
    """Newest first by default. Manifests are left out.

    `user` and `reason` may be UNSET. `search` is part of `namespace/name`, or an owner's whole `Kind/name`.
    `queue` takes in the queues below it.
    A queued job's unit and PodGroup are one job, unless they are asked for by queue or by owner.
    """
    jobs = matching(_jobs(actor), state=state, namespace=namespace, tenant=tenant)
    if queue.startswith(QUOTA_PREFIX) and sees_all(actor):
        jobs = matching(jobs, queue=queue) | jobs.filter(_by_own_name(queue))
    elif queue:
        jobs = jobs.filter(queue__in=keys_under(queue))
    if finished is not None:
        jobs = jobs.filter(ended_at__isnull=not finished)
    for place, (key, value) in enumerate((labels or {}).items()):
        label = KeyTextTransform(key, KeyTransform("labels", KeyTransform("metadata", "manifest")))
        jobs = jobs.alias(**{f"label_{place}": Cast(label, TextField())}).filter(**{f"label_{place}": value})
    jobs = jobs.defer("manifest", "timeline", "waits", "tasks").alias(
        shown_name=Case(When(known_as="", then="name"), default="known_as"),
        path=Concat("namespace", Value("/"), "shown_name", output_field=TextField()),
    )
    if user:
        jobs = jobs.filter(user="" if user == UNSET else user)
    if reason:
        jobs = jobs.filter(reason_code="" if reason == UNSET else reason)
    search = search.strip()
    if not queue:
        jobs = jobs.filter(~spare_twin() | Q(owner__iexact=search)) if search else once_each(jobs)
    if search:
        jobs = jobs.filter(Q(path__icontains=search) | Q(name__icontains=search) | Q(owner__iexact=search))
    ordering = ordering if ordering in JOB_ORDERINGS else "-created"
    column = F(_COLUMNS[ordering.lstrip("-")])
    if ordering.endswith("wait"):
        now = Value(timezone.now())
        again = When(waiting_since__isnull=False, then=now - F("waiting_since"))
        wait = Case(again, When(waited=None, ended_at=None, then=now - F("created_at")), default="waited")
        jobs = jobs.alias(wait_so_far=wait)
    return jobs.order_by(column.desc(nulls_last=True) if ordering[0] == "-" else column.asc(nulls_last=True), "key")


def _by_own_name(queue: str) -> Q:
    """The units of tenants name their quota without its path. A tenant must not find a path out by trying it."""
    found = Q(pk__in=())
    for each in JobQueue.objects.filter(name=queue.removeprefix(QUOTA_PREFIX)):
        found |= Q(queue=QUOTA_PREFIX + each.own_name, namespace__in=each.namespaces)
    return found


def waiting_for_room(*, actor: User) -> QuerySet[Job]:
    """Heroes and those that wait for a domain first, then the largest. Room would not help those that can never run."""
    jobs = list_jobs(actor=actor, state=JobState.WAITING)
    jobs = jobs.filter(Q(reason_code__in=_LACK_OF_ROOM) | ~Q(drain_state=""))
    jobs = jobs.exclude(key__in=in_group(visible(Job, actor), STUCK).values("key"))
    return jobs.annotate(anywhere=Q(reason_code=NodesUnfit.__name__)).order_by("anywhere", "-gpus_pending", "key")


def find_job(*, actor: User, key: str) -> Job | None:
    """Its manifest is left out."""
    return _jobs(actor).defer("manifest", "timeline", "waits", "tasks").filter(key=key).first()


def names_known_by(*, actor: User, keys: Collection[str]) -> dict[str, str]:
    """By key, for the jobs that their users know by another name than their own."""
    return dict(visible(Job, actor).filter(key__in=keys).exclude(known_as="").values_list("key", "known_as"))


def get_job(*, actor: User, namespace: str, name: str, kind: str = "") -> Job:
    """Raises Job.DoesNotExist. Without `kind`, a Volcano Job wins over a bare PodGroup of the same name.

    Failing those, `name` is the one under which a job is listed, or a LeaderWorkerSet's for its replica that waits.
    """
    found = namespace and name and matching(_jobs(actor), namespace=namespace, name=name, kind=kind)
    if found:
        return min(found, key=lambda job: job.kind)
    if namespace and name:
        named = Q(known_as=name) | Q(owner__in=[f"{each.name}/{name}" for each in OPERATED_KINDS])
        jobs = matching(_jobs(actor), namespace=namespace, kind=kind).filter(named).exclude(kind=JobKind.JOB)
        first = Q(ended_at=None), Q(state=JobState.WAITING)
        for each in once_each(jobs).order_by(*(Case(When(test, then=0), default=1) for test in first), "known_as")[:1]:
            return each
    raise Job.DoesNotExist(f"There is no job {name} in namespace {namespace}.")


def rows_of_workload(*, actor: User, namespace: str, owner: str) -> QuerySet[Job]:
    """Those that are listed for an operator's object, which is given as `Kind/name`. Manifests are left out."""
    return (
        list_jobs(actor=actor, namespace=namespace).filter(owner=owner).exclude(kind=JobKind.JOB).order_by("known_as")
    )


def job_facets(*, actor: User) -> JobFacets:
    jobs = visible(Job, actor)
    found = list(jobs.values_list("queue", "namespace", "tenant", "user", "reason_code", "reason_title").distinct())
    titles = {code: title for *_, code, title in found if code}
    return JobFacets(
        queues=sorted({row[0] for row in found} - {""}),
        namespaces=sorted({row[1] for row in found}),
        tenants=sorted({row[2] for row in found} - {""}),
        users=sorted({row[3] for row in found} - {""}),
        reasons=sorted(titles.items(), key=lambda pair: pair[1]),
    )


def job_pods(*, actor: User, job: Job) -> QuerySet[Pod]:
    """By task, with `worker-2` before `worker-10`. A job can have many thousands: page or slice them."""
    return visible(Pod, actor).filter(namespace=job.namespace, group=job.group).order_by("task", Length("name"), "name")


def job_placement(*, actor: User, job: Job) -> list[Placement]:
    """The nodes on which its pods hold room, by name."""
    bound = job_pods(actor=actor, job=job).exclude(node="").exclude(phase__in=("Succeeded", "Failed")).order_by("node")
    rows = bound.values_list("node").annotate(Count("key"), Sum("thousandths"))
    return [Placement(node, pods, as_gpus(held)) for node, pods, held in rows]


def _jobs(actor: User) -> QuerySet[Job]:
    return redacted(visible(Job, actor), actor, _hide_others)


def _hide_others(job: Job, lazy: LazyRedactor) -> None:
    attempt = job.timing.get("attempt", {})
    if attempt.get("problem"):
        attempt["problem"] = lazy().for_queue(job.queue).prose(attempt["problem"])
    if not (job.reasons or job.drain or job.message):
        return
    redactor = lazy().for_queue(job.queue)
    job.message = redactor.prose(job.message)
    if (reasons := [redact_stored(each, redactor) for each in job.reasons]) != job.reasons:
        job.reasons, job.reason_summary = reasons, reasons[0]["summary"]
    for choice in job.drain["choices"] if job.drain else ():
        choice["victims"] = own_victims(choice["victims"], job.namespace, redactor)


def in_group(jobs: QuerySet[Job], group: str) -> QuerySet[Job]:
    """All of them if `group` is ""."""
    return jobs.filter(_GROUPS[group]) if group else jobs


def group_counts(jobs: QuerySet[Job]) -> dict[str, int]:
    """Has every group, and `all`."""
    counts = dict.fromkeys(("all", *_GROUPS), 0)
    sums = {"all": Count("state"), STUCK: Count("state", filter=_GROUPS[STUCK])}
    for state, count, stuck in jobs.order_by().values_list("state").annotate(**sums):
        counts |= {state: count, "all": counts["all"] + count, STUCK: counts[STUCK] + stuck}
    return counts
