"""Whether each NamespaceQueue is Authorized and Ready. Messages name nothing of another namespace."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.manifests.scheduling import NamespaceQueue, Queue
from scheduler.quantity import to_text
from scheduler.resources import Amounts, add_to
from scheduler.sharing.amounts import QueueAmounts
from scheduler.sharing.references import is_namespaced
from scheduler.sharing.tenancy import Tenancy, allows

MAX_DEPTH = 5
READY = "Ready"
OVERDRAWN = "ParentConstraintViolation"


@dataclass(frozen=True, slots=True)
class Standing:
    #: The key of the queue that its `parent` means.
    parent: str
    authorized: bool
    #: The reason of its Ready condition: `Ready`, or why it is not.
    reason: str
    message: str

    @property
    def ready(self) -> bool:
        return self.reason == READY


def standings(queues: Mapping[str, Queue], namespace_queues: Iterable[NamespaceQueue]) -> dict[str, Standing]:
    """By key. Where siblings compete, the older wins. `queues` are the cluster's, by name."""
    return _Judge(queues, namespace_queues).run()


class _Judge:
    def __init__(self, queues: Mapping[str, Queue], namespace_queues: Iterable[NamespaceQueue]) -> None:
        self._tenancy = Tenancy(queues.values())
        self._queues = queues
        self._own = {each.key: each for each in namespace_queues}
        self._parents = {key: each.spec.parent or ROOT_QUEUE for key, each in queues.items() if key != ROOT_QUEUE}
        for key, each in self._own.items():
            self._parents[key] = self._tenancy.parent_for(each.metadata.namespace, each.spec.parent)
        self._amounts: dict[str, QueueAmounts] = {}
        self._unreadable: dict[str, str] = {}
        for key, queue in {**queues, **self._own}.items():
            try:
                self._amounts[key] = QueueAmounts.of(queue)
            except ManifestError as error:
                self._amounts[key], self._unreadable[key] = QueueAmounts({}, {}, {}), str(error)
        self._standings: dict[str, Standing] = {}
        self._attached: dict[tuple[str, str], str] = {}
        self._given: dict[tuple[str, str], Amounts] = {}
        for key in queues:
            self._give(key)

    def run(self) -> dict[str, Standing]:
        chains = {key: self._chain(key) for key in self._own}
        for key in sorted(chains, key=lambda key: (len(chains[key]), self._own[key].metadata.created, key)):
            top = chains[key][-1]
            namespace = self._own[key].metadata.namespace
            authorized = top in self._queues and top != ROOT_QUEUE and allows(self._queues[top], namespace)
            authorized = authorized and self._tenancy.may_use(namespace, [top, *self._ancestors(top)])
            reason, message = self._fault(key, chains[key], authorized) or (READY, "The queue takes work.")
            self._standings[key] = Standing(self._parents[key], authorized, reason, message)
            if reason == READY:
                self._give(key)
        return self._standings

    def _chain(self, key: str) -> list[str]:
        """From the queue up to its cluster Queue, or to where the links break, loop or go too deep."""
        chain = [key]
        while chain[-1] in self._own and chain[-1] not in chain[:-1] and len(chain) <= 2 * MAX_DEPTH:
            chain.append(self._parents[chain[-1]])
        return chain

    def _ancestors(self, key: str) -> Iterator[str]:
        seen = {key}
        while (key := self._parents.get(key, "")) in self._amounts and key not in seen:
            seen.add(key)
            yield key

    def _fault(self, key: str, chain: list[str], authorized: bool) -> tuple[str, str] | None:
        queue, parent, top = self._own[key], self._parents[key], chain[-1]
        namespace = queue.metadata.namespace
        if top in chain[:-1]:
            return "HierarchyCycle", f"Its parents form a cycle: {' -> '.join(chain)}."
        if len(chain) - 1 > MAX_DEPTH:
            return "HierarchyDepthExceeded", f"It is more than {MAX_DEPTH} levels below its cluster Queue."
        if parent not in self._amounts:
            return "ParentNotFound", f"Its parent {parent} was not found."
        if not authorized and top in self._queues:
            return "ParentNotAuthorized", f"Queue {top} does not allow namespace {namespace} (allowedNamespaces)."
        if not is_namespaced(parent) and (first := self._attached.setdefault((namespace, parent), key)) != key:
            return "DuplicateClusterAttachment", f"Its namespace is attached to Queue {parent} through {first} already."
        if queue.spec.state == "Closed":
            closed = queue.status.state == "Closed"
            return ("QueueClosed", "It is closed.") if closed else ("QueueClosing", "It is closing.")
        if is_namespaced(parent) and not self._standings[parent].ready:
            return "ParentNotReady", f"Its parent {parent} is not Ready ({self._standings[parent].reason})."
        if not is_namespaced(parent) and (state := self._queues[parent].status.state or "Open") != "Open":
            return "ParentNotReady", f"Its parent, Queue {parent}, is {state}."
        return next(((OVERDRAWN, message) for message in self._overdrafts(key, parent)), None)

    def _overdrafts(self, key: str, parent: str) -> Iterator[str]:
        own = self._amounts[key]
        if key in self._unreadable:
            yield f"Its amounts cannot be read: {self._unreadable[key]}."
        for ancestor in self._ancestors(key):
            for resource, most in self._amounts[ancestor].capability.items():
                if own.capability.get(resource, 0) > most:
                    wanted, limit = to_text(resource, own.capability[resource]), to_text(resource, most)
                    yield f"Its capability of {wanted} {resource} is above the {limit} of its ancestor {ancestor}."
        for field in ("guarantee", "deserved"):
            has, given = getattr(self._amounts[parent], field), self._given.get((parent, field), {})
            for resource, amount in getattr(own, field).items():
                if amount > (left := max(0, has.get(resource, 0) - given.get(resource, 0))):
                    yield (
                        f"Its {field} of {to_text(resource, amount)} {resource} is above the {to_text(resource, left)} "
                        f"that its parent {parent} has left of {to_text(resource, has.get(resource, 0))}."
                    )

    def _give(self, key: str) -> None:
        for field in ("guarantee", "deserved") if key in self._parents else ():
            add_to(self._given.setdefault((self._parents[key], field), {}), getattr(self._amounts[key], field))
