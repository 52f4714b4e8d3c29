"""Jobs and their pods."""

from dataclasses import dataclass

from django.db.models import Case, Count, F, QuerySet, Sum, TextField, Value, When
from django.db.models.functions import Concat, Length
from django.utils import timezone

from controlplane.accounts.models import User
from controlplane.mirror.models import Job, JobState, Pod
from controlplane.selectors.scope import matching, visible

_COLUMNS = {"created": "created_at", "wait": "wait_so_far"} | {
    name: name for name in ("name", "namespace", "queue", "state", "gpus", "priority")
}
#: What `list_jobs` can order by. A leading `-` reverses it.
JOB_ORDERINGS = tuple(sign + name for name in _COLUMNS for sign in ("", "-"))


@dataclass(frozen=True, slots=True)
class JobFacets:
    """The values that the filters can take."""

    queues: list[str]
    namespaces: list[str]
    #: Code and title.
    reasons: list[tuple[str, str]]


@dataclass(frozen=True, slots=True)
class Placement:
    node: str
    pods: int
    gpus: int


def list_jobs(
    *,
    actor: User,
    state: str = "",
    queue: str = "",
    namespace: str = "",
    reason: str = "",
    search: str = "",
    ordering: str = "",
) -> QuerySet[Job]:
    """Newest first by default. `reason` is a code; `search` is part of `namespace/name`. Manifests are left out."""
    jobs = matching(
        visible(Job, actor).alias(path=Concat("namespace", Value("/"), "name", output_field=TextField())),
        state=state,
        queue=queue,
        namespace=namespace,
        reason_code=reason,
        path__icontains=search.strip(),
    ).defer("manifest", "timeline")
    ordering = ordering if ordering in JOB_ORDERINGS else "-created"
    column = F(_COLUMNS[ordering.lstrip("-")])
    if ordering.endswith("wait"):
        wait = Case(When(waited=None, ended_at=None, then=Value(timezone.now()) - F("created_at")), default="waited")
        jobs = jobs.alias(wait_so_far=wait)
    return jobs.order_by(column.desc(nulls_last=True) if ordering[0] == "-" else column.asc(nulls_last=True), "key")


def get_job(*, actor: User, namespace: str, name: str, kind: str = "") -> Job:
    """Raises Job.DoesNotExist. Without `kind`, a Volcano Job wins over a bare PodGroup of the same name."""
    found = namespace and name and matching(visible(Job, actor), namespace=namespace, name=name, kind=kind)
    if not found:
        raise Job.DoesNotExist(f"There is no job {name} in namespace {namespace}.")
    return min(found, key=lambda job: job.kind)


def job_state_counts(*, actor: User) -> dict[str, int]:
    """Has every state, with 0 if no job is in it."""
    counts = visible(Job, actor).values_list("state").annotate(Count("state"))
    return dict.fromkeys(JobState.values, 0) | dict(counts)


def job_facets(*, actor: User) -> JobFacets:
    jobs = visible(Job, actor)
    titles = dict(jobs.exclude(reason_code="").values_list("reason_code", "reason_title").distinct())
    return JobFacets(
        queues=sorted(jobs.exclude(queue="").values_list("queue", flat=True).distinct()),
        namespaces=sorted(jobs.values_list("namespace", flat=True).distinct()),
        reasons=sorted(titles.items(), key=lambda pair: pair[1]),
    )


def job_pods(*, actor: User, job: Job) -> QuerySet[Pod]:
    """By task, with `worker-2` before `worker-10`. A job can have many thousands: page or slice them."""
    return visible(Pod, actor).filter(namespace=job.namespace, group=job.group).order_by("task", Length("name"), "name")


def job_placement(*, actor: User, job: Job) -> list[Placement]:
    """The nodes that its pods were bound to, by name."""
    bound = job_pods(actor=actor, job=job).exclude(node="").order_by("node")
    return [Placement(*row) for row in bound.values_list("node").annotate(Count("key"), Sum("gpus"))]
