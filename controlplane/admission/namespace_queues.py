"""Why a NamespaceQueue may not be stored, deleted or cut off from its Queue. Pure.

Amounts that do not fit the parent's are admitted. The queue is then not Ready, and its condition says why.
"""

from collections.abc import Iterator

from controlplane.admission.amounts import amount_problems
from controlplane.admission.queues import some
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.directory import MAX_DEPTH, Directory, is_closed
from scheduler.queues.references import IN_CLUSTER, is_namespaced

MAX_IN_NAMESPACE = 500

_DRAIN_FIRST = "set spec.state to Closed, and wait for its work to end"


def namespace_queue_problems(queue: NamespaceQueue, stored: Directory) -> list[ManifestError]:
    """`stored` has every Queue, and the namespace's NamespaceQueues as they are before this write."""
    old, namespace = stored.namespace_queues.get(queue.key), queue.metadata.namespace
    if old is None and len(stored.namespace_queues) >= MAX_IN_NAMESPACE:
        return [ManifestError("", f"a namespace may have {MAX_IN_NAMESPACE} NamespaceQueues; delete one first")]
    try:
        problems = amount_problems(queue, old)
    except ManifestError as error:
        return [error]
    # Whatever has become of its parent, a queue that stays there can be changed and closed.
    if old and stored.parents[old.key] == stored.tenancy.parent_for(namespace, queue.spec.parent):
        return problems
    if old and not is_drained(old):
        problem = f"it can change only while the queue is Closed and drained; {_DRAIN_FIRST}"
    else:
        problem = _parent_problem(queue, stored.with_queue(queue.key, queue))
    return [*problems, ManifestError("spec.parent", problem)] if problem else problems


def undrained_problems(queue: NamespaceQueue) -> list[ManifestError]:
    """Why its state keeps it from being deleted."""
    problem = f"it can be deleted only once it is Closed and drained; {_DRAIN_FIRST}"
    return [] if is_drained(queue) else [ManifestError("", problem)]


def revocation_problems(queue: Queue, stored: Directory) -> list[ManifestError]:
    """Why a Queue may not have its new `allowedNamespaces`. `stored` has every queue of both kinds."""
    if not (cut_off := list(_cut_off(stored, stored.with_queue(queue.key, queue), queue.key))):
        return []
    problem = (
        "it must allow the namespace of each attached NamespaceQueue that is not Closed and drained "
        f"({some(cut_off)}); close that first, and wait for its work to end"
    )
    return [ManifestError("spec.allowedNamespaces", problem)]


def is_drained(queue: NamespaceQueue) -> bool:
    return is_closed(queue) and queue.status.state == "Closed"


def _cut_off(before: Directory, after: Directory, changed: str) -> Iterator[str]:
    """A tenant's Queue also decides for the Queues below it."""
    for key, queue in before.namespace_queues.items():
        namespace, parent = queue.metadata.namespace, before.parents[key]
        loses = before.may_attach(namespace, parent) and not after.may_attach(namespace, parent)
        if loses and changed in before.path(parent) and not is_drained(queue):
            yield key


def _parent_problem(queue: NamespaceQueue, directory: Directory) -> str:
    chain = directory.chain(queue.key)
    parent, top = chain[1], chain[-1]
    if not is_namespaced(parent):
        if problem := _attachment_problem(queue, parent, directory):
            return problem
    elif parent not in directory.all:
        name, namespace = queue.spec.parent[:253], queue.metadata.namespace
        fix = "create the parent first"
        if directory.may_attach(namespace, name):
            fix = f"for the cluster Queue, write {IN_CLUSTER}{name}"
        return f"there is no NamespaceQueue {name!r} in namespace {namespace}; {fix}"
    elif top in chain[:-1]:
        return f"a queue cannot be below itself (the cycle {' -> '.join(chain)}); choose another parent"
    if (depth := len(chain) - 1 + len(directory.levels_below(queue.key))) > MAX_DEPTH:
        return f"the tree would have a depth of {depth} levels and may have {MAX_DEPTH}; choose a higher parent"
    return ""


def _attachment_problem(queue: NamespaceQueue, parent: str, directory: Directory) -> str:
    namespace = queue.metadata.namespace
    if parent == ROOT_QUEUE:
        return "no NamespaceQueue attaches to root; choose a Queue below it"
    # This comes before the look-up, so that a tenant cannot learn which Queues others have.
    own = directory.tenancy.default_queues.get(namespace)
    if own and not directory.tenancy.may_use(namespace, directory.path(parent)):
        return f"namespace {namespace} is allowed to attach only to its tenant's Queues, such as {IN_CLUSTER}{own}"
    if parent not in directory.queues:
        return f"there is no queue {parent[:253]!r}; create the parent first"
    if not directory.may_attach(namespace, parent):
        return f"Queue {parent} does not allow namespace {namespace}; ask an admin to add it to allowedNamespaces"
    for key in () if directory.is_tenants(parent) else directory.children(parent):
        if key != queue.key and (other := directory.all[key].metadata).namespace == namespace:
            name = other.name
            return f"namespace {namespace} is attached to Queue {parent} through {name} already; use {name} as parent"
    return ""
