"""A queued job may have two rows, such as its unit's and its PodGroup's. One of them stands for it."""

from django.db.models import Q, QuerySet, TextField, Value
from django.db.models.functions import Concat
from django.db.models.lookups import In

from controlplane.db.mirror.models import Job, JobKind, JobState
from scheduler.job_queueing.names import ENDED, ENQUEUED

_OWNER = Concat("namespace", Value("/"), "owner", output_field=TextField())


def spare_twin() -> Q:
    """While the job is released, its PodGroup knows more. Before and after, only its unit knows the job's state."""
    groups, units = (Q(kind=kind) & ~Q(owner="") for kind in (JobKind.POD_GROUP, JobKind.QUEUE_UNIT))
    at_rest = Q(phase__in=(ENQUEUED, *ENDED))
    # The group that its operator wrote rests while a resumed job waits for its tenant's quota.
    superseded = groups & Q(state=JobState.SUSPENDED) & _shares_owner(groups & Q(state=JobState.WAITING))
    return units & ~at_rest & _shares_owner(groups) | groups & _shares_owner(units & at_rest) | superseded


def once_each(jobs: QuerySet[Job]) -> QuerySet[Job]:
    return jobs.filter(~spare_twin())


def _shares_owner(others: Q) -> Q:
    """Not a correlated subquery, which would read the namespace's jobs once for each of them."""
    return Q(In(_OWNER, Job.objects.filter(others).values_list(_OWNER)))
