"""Queues and NamespaceQueues."""

from collections import Counter, defaultdict

from django.db.models import Count, QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES, Job, Queue, as_gpus
from controlplane.db.tenants.models import Tenant
from controlplane.selectors.scope import matching, sees_all, teams_of, visible
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.manifests.gpus import ONE
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE


def list_queues(
    *,
    actor: User,
    namespaced: bool | None = None,
    namespace: str = "",
    tenant: str = "",
    state: str = "",
    ready: bool | None = None,
    parent: str = "",
    search: str = "",
) -> QuerySet[Queue]:
    """Queues by name, then NamespaceQueues by namespace and name. `namespaced` keeps only one of the two kinds."""
    queues = matching(visible(Queue, actor), namespace=namespace, tenant=tenant, state=state, parent=parent)
    if namespaced is not None:
        queues = queues.exclude(namespace="") if namespaced else queues.filter(namespace="")
    if ready is not None:
        queues = queues.filter(ready=ready)
    return matching(queues, name__icontains=search.strip()).order_by("namespace", "name")


def get_queue(*, actor: User, name: str, namespace: str = "") -> Queue:
    """A Queue, or with `namespace` a NamespaceQueue. Raises Queue.DoesNotExist."""
    if "\0" not in namespace + name and (queue := visible(Queue, actor).filter(namespace=namespace, name=name).first()):
        return queue
    raise Queue.DoesNotExist(f"There is no queue {name}{f' in namespace {namespace}' if namespace else ''}.")


def queue_job_counts(*, actor: User) -> defaultdict[str, Counter[str]]:
    """Queue key to job state to count, of the jobs directly in each queue."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for queue, state, count in visible(Job, actor).values_list("queue", "state").annotate(Count("state")):
        counts[queue][state] = count
    return counts


def in_use_by_others(*, actor: User) -> dict[str, float] | None:
    """What the queues that a tenant's member cannot see hold together. None for anyone else."""
    if sees_all(actor) or not teams_of(actor):
        return None
    tops = Queue.objects.filter(namespace="", parent__in=("", ROOT_QUEUE)).exclude(key=ROOT_QUEUE)
    mine = visible(Queue, actor).filter(namespace="")
    whole, own = map(_exactly_held, (tops, mine.exclude(parent__in=mine.values("key"))))
    rest = {resource: max(0, amount - own.get(resource, 0)) for resource, amount in whole.items()}
    return {resource: as_gpus(amount) for resource, amount in rest.items()}


def _exactly_held(queues: QuerySet[Queue]) -> Amounts:
    """In thousandths of each resource's unit."""
    rows = queues.values_list("allocated", "exactly")
    return total_of({key: amount * ONE for key, amount in allocated.items()} | exactly for allocated, exactly in rows)


def queues_above(*, actor: User, queue: Queue) -> list[Queue]:
    """The nearest first, as far up as the actor can see."""
    path = {queue.key: queue}
    while (key := queue.parent or ROOT_QUEUE) not in path and (parent := visible(Queue, actor).filter(key=key).first()):
        path[key] = queue = parent
    return list(path.values())[1:]


def jobs_under(*, actor: User, queue: Queue) -> QuerySet[Job]:
    """Those that the actor can see in it and in the queues below it, but for the ones that have ended."""
    return visible(Job, actor).filter(queue__in=keys_under(queue.key)).exclude(state__in=ENDED_STATES)


def keys_under(queue: str) -> list[str]:
    """The key, and those of all the queues below it. They are for a filter, since some may be other tenants'."""
    children: defaultdict[str, list[str]] = defaultdict(list)
    for key, parent in Queue.objects.exclude(key__in=(ROOT_QUEUE, queue)).values_list("key", "parent"):
        children[parent or ROOT_QUEUE].append(key)
    keys = [queue]
    for key in keys:
        keys += children.pop(key, ())
    return keys


def adoptable_queues(*, actor: User) -> QuerySet[Queue]:
    """The cluster Queues that are neither built in nor a tenant's."""
    queues = list_queues(actor=actor, namespaced=False).exclude(key__in=(ROOT_QUEUE, DEFAULT_QUEUE))
    return queues.exclude(tenant__in=Tenant.objects.values("name"))
