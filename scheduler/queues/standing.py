"""Whether each NamespaceQueue is Authorized and Ready. Messages name nothing of another namespace."""

from collections.abc import Iterator
from dataclasses import dataclass

from scheduler.manifests.amounts import Amounts, add_to, excess
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.quantity import to_text
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.amounts import QueueAmounts
from scheduler.queues.directory import MAX_DEPTH, Directory, is_closed
from scheduler.queues.references import is_namespaced

READY = "Ready"
OVERDRAWN = "ParentConstraintViolation"
#: By state, the reason and the message of a queue that is closed and has no other fault.
SHUT = {
    "Closing": ("QueueClosing", "It is closed, and its work has not all ended."),
    "Closed": ("QueueClosed", "It is closed."),
}
_SHARES = ("guarantee", "deserved")


@dataclass(frozen=True, slots=True)
class Standing:
    #: The key of the queue that its `parent` means.
    parent: str
    authorized: bool
    #: The reason of its Ready condition: `Ready`, or why it is not.
    reason: str
    message: str
    #: The cluster Queue that its parents lead to, or "" if they lead to none.
    anchor: str = ""

    @property
    def ready(self) -> bool:
        return self.reason == READY


def standings_in(directory: Directory) -> dict[str, Standing]:
    """By key. Where siblings compete, the older wins."""
    return _Judge(directory).run() if directory.namespace_queues else {}


def was_ready(queue: Queue | NamespaceQueue) -> bool:
    """What its stored condition says. Standings depend on this, so whoever keeps them must notice when it changes."""
    conditions = queue.status.conditions if isinstance(queue, NamespaceQueue) else ()
    return any((each.type, each.status) == (READY, "True") for each in conditions)


class _Judge:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._amounts: dict[str, QueueAmounts] = {}
        self._unreadable: dict[str, str] = {}
        for key, queue in directory.all.items():
            try:
                self._amounts[key] = QueueAmounts.of(queue)
            except ManifestError as error:
                self._amounts[key], self._unreadable[key] = QueueAmounts({}, {}, {}), str(error)
        self._standings: dict[str, Standing] = {}
        self._attached: dict[tuple[str, str], str] = {}
        self._given: dict[tuple[str, str], Amounts] = {}
        for key in directory.queues:
            self._give(key)

    def run(self) -> dict[str, Standing]:
        directory, own = self._directory, self._directory.namespace_queues
        chains = {key: directory.chain(key) for key in own}
        for key in sorted(chains, key=lambda key: (len(chains[key]), _age(own[key]))):
            anchor = top if (top := chains[key][-1]) in directory.queues else ""
            authorized = directory.may_attach(own[key].metadata.namespace, anchor)
            reason, message = self._fault(key, chains[key], authorized) or (READY, "The queue takes work.")
            self._standings[key] = Standing(directory.parents[key], authorized, reason, message, anchor)
            if reason == READY:
                self._give(key)
        return self._standings

    def _fault(self, key: str, chain: list[str], authorized: bool) -> tuple[str, str] | None:
        queue, queues = self._directory.namespace_queues[key], self._directory.queues
        namespace, parent, top = queue.metadata.namespace, chain[1], chain[-1]
        if top in chain[:-1]:
            return "HierarchyCycle", f"Its parents form a cycle: {' -> '.join(chain)}."
        if len(chain) - 1 > MAX_DEPTH:
            return "HierarchyDepthExceeded", f"It is more than {MAX_DEPTH} levels below its cluster Queue."
        if parent not in self._amounts:
            return "ParentNotFound", f"Its parent {parent} was not found."
        if not authorized and top in queues:
            return "ParentNotAuthorized", f"Namespace {namespace} is not allowed to attach to Queue {top}."
        attaches_once = not (is_namespaced(parent) or self._directory.is_tenants(parent))
        if attaches_once and (first := self._attached.setdefault((namespace, parent), key)) != key:
            return "DuplicateClusterAttachment", f"Its namespace is attached to Queue {parent} through {first} already."
        if is_namespaced(parent) and not self._standings[parent].ready:
            return "ParentNotReady", f"Its parent {parent} is not Ready ({self._standings[parent].reason})."
        if not is_namespaced(parent) and (state := queues[parent].status.state or "Open") != "Open":
            return "ParentNotReady", f"Its parent, Queue {parent}, is {state}."
        if is_closed(queue):
            return SHUT["Closed" if queue.status.state == "Closed" else "Closing"]
        return next(((OVERDRAWN, message) for message in self._overdrafts(key, parent)), None)

    def _overdrafts(self, key: str, parent: str) -> Iterator[str]:
        own, path = self._amounts[key], self._directory.path(key)
        if key in self._unreadable:
            yield f"Its amounts cannot be read: {self._unreadable[key]}."
        for resource in excess(own.guarantee, own.deserved):
            yield f"Its guarantee of {resource} is above what it deserves."
        for resource in excess(own.deserved, own.deserved | own.capability):
            yield f"It deserves more {resource} than its capability."
        # Every level binds anyway. Volcano stops such a queue, but a cut in a quota must not stop the whole team.
        is_tenants = self._directory.is_tenants(key)
        for ancestor in () if is_tenants else path[1:]:
            for resource, most in self._amounts[ancestor].capability.items():
                if own.capability.get(resource, 0) > most:
                    wanted, limit = to_text(resource, own.capability[resource]), to_text(resource, most)
                    yield f"Its capability of {wanted} {resource} is above the {limit} of its ancestor {ancestor}."
        # In Volcano a share that the parent leaves unset binds nobody. A tenant could then grant itself any share.
        for field in _SHARES:
            has, given = getattr(self._amounts[parent], field), self._given.get((parent, field), {})
            for resource, amount in getattr(own, field).items():
                left = max(0, has.get(resource, 0) - given.get(resource, 0))
                if amount > left and (resource in has or is_tenants):
                    yield (
                        f"Its {field} of {to_text(resource, amount)} {resource} is above the {to_text(resource, left)} "
                        f"that its parent {parent} has left of {to_text(resource, has.get(resource, 0))}."
                    )

    def _give(self, key: str) -> None:
        if parent := self._directory.parents.get(key):
            for field in _SHARES:
                add_to(self._given.setdefault((parent, field), {}), getattr(self._amounts[key], field))


def _age(queue: NamespaceQueue) -> tuple[float, bool, str]:
    """Creation times are whole seconds. Within one, a queue that is Ready already keeps its place."""
    return queue.metadata.created, not was_ready(queue), queue.key
