"""Splits a list of jobs by state, with the waiting jobs that can never run as a group of their own."""

from django.db.models import Count, Q, QuerySet

from controlplane.db.mirror.models import Job, JobState

#: Waiting jobs whose leading reason is permanent. They count as waiting too.
STUCK = "stuck"
_GROUPS = {state: Q(state=state) for state in JobState.values} | {
    STUCK: Q(state=JobState.WAITING, reasons__0__permanent=True)
}
JOB_GROUPS = tuple(_GROUPS)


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
