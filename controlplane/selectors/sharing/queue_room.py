"""Where a queue can hang, and what its parent has left for it."""

from dataclasses import dataclass

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import TenantNamespace
from controlplane.selectors.scope import visible
from controlplane.selectors.sharing.queues import list_queues
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.queues.tenancy import ANY_NAMESPACE
from scheduler.reasons.base import scarcest_first


@dataclass(frozen=True, slots=True)
class Allotment:
    """A parent's guarantee or deserved amount, which its children divide."""

    total: int
    #: To its other children.
    given: int

    @property
    def left(self) -> int:
        return max(0, self.total - self.given)


@dataclass(frozen=True, slots=True)
class ParentRoom:
    resource: str
    #: These two are None where the parent sets no bound.
    guarantee: Allotment | None
    deserved: Allotment | None
    #: The lowest of the parent and its ancestors, or None.
    capability: int | None


def parent_room(*, actor: User, parent: Queue, namespaced: bool, child: Queue | None = None) -> list[ParentRoom]:
    """One for each resource that the parent sets or inherits a limit for. What `child` has itself counts as left."""
    if parent.key == ROOT_QUEUE or not visible(Queue, actor).filter(key=parent.key).exists():
        return []
    # A NamespaceQueue that is not Ready reserves nothing.
    siblings = list(
        Queue.objects.filter(parent=parent.key).exclude(key=child.key if child else "").exclude(ready=False)
    )
    guaranteed, deserved = total_of(each.guarantee for each in siblings), total_of(each.deserved for each in siblings)
    ceilings: dict[str, int] = {}
    for ancestor in line_of(parent):
        for resource, most in ancestor.ceilings.items():
            ceilings[resource] = min(most, ceilings.get(resource, most))

    def share(resource: str, has: Amounts, given: Amounts) -> Allotment | None:
        """What the parent leaves out counts as 0, except for a NamespaceQueue outside any tenant."""
        bound = resource in has or parent.tenant or not namespaced
        return Allotment(has.get(resource, 0), given.get(resource, 0)) if bound else None

    return [
        ParentRoom(
            resource,
            share(resource, parent.guarantee, guaranteed),
            share(resource, parent.deserved, deserved),
            ceilings.get(resource),
        )
        for resource in sorted({*parent.guarantee, *parent.deserved, *ceilings}, key=scarcest_first)
    ]


def possible_parents(*, actor: User, namespace: str, child: Queue | None = None) -> list[Queue]:
    """For a Queue, or with `namespace` a NamespaceQueue. Admission has the last word."""
    queues = list(list_queues(actor=actor).filter(namespace__in=("", namespace)))
    barred = {child.key} if child else set()
    while below := {each.key for each in queues if each.parent in barred} - barred:
        barred |= below
    if namespace:
        tenant = TenantNamespace.objects.filter(name=namespace).values_list("tenant__name", flat=True).first() or ""
        # A namespace attaches only once to a Queue that is no tenant's.
        attached = {each.parent for each in queues if each.namespace and each != child and not tenant}
        barred |= {
            each.key
            for each in queues
            if not each.namespace and (each.key in attached or each.tenant != tenant or not _lets_in(each, namespace))
        }
    return [each for each in queues if each.key not in barred or (child and each.key == child.parent)]


def _lets_in(queue: Queue, namespace: str) -> bool:
    return queue.key != ROOT_QUEUE and not {namespace, ANY_NAMESPACE}.isdisjoint(queue.allowed_namespaces)


def line_of(queue: Queue) -> list[Queue]:
    """It and its ancestors below root. Queues that were stored unchecked may form a cycle."""
    line = [queue]
    while (above := Queue.objects.filter(key=line[-1].parent).exclude(key=ROOT_QUEUE).first()) and above not in line:
        line.append(above)
    return line
