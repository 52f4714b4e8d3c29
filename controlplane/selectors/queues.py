"""Queues."""

from collections import Counter, defaultdict

from django.db.models import Count, QuerySet

from controlplane.accounts.models import User
from controlplane.mirror.models import Job, Queue
from controlplane.selectors.scope import matching, visible


def list_queues(*, actor: User, state: str = "", parent: str = "", search: str = "") -> QuerySet[Queue]:
    return matching(visible(Queue, actor), state=state, parent=parent, name__icontains=search.strip()).order_by("name")


def get_queue(*, actor: User, name: str) -> Queue:
    """Raises Queue.DoesNotExist."""
    if name and (queue := matching(visible(Queue, actor), key=name).first()):
        return queue
    raise Queue.DoesNotExist(f"There is no queue {name}.")


def queue_job_counts(*, actor: User) -> defaultdict[str, Counter[str]]:
    """Queue name to job state to count, of the jobs directly in each queue."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for queue, state, count in visible(Job, actor).values_list("queue", "state").annotate(Count("state")):
        counts[queue][state] = count
    return counts
