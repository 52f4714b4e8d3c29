"""A Queue's defaults, and why it may not be stored or deleted. Pure."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from controlplane.admission.amounts import (
    CAPABILITY,
    DESERVED,
    GUARANTEE,
    above,
    amount_problems,
    quantities_of,
    readable,
)
from controlplane.admission.users.stamps import meta_of
from controlplane.cluster.scope import current_scope
from scheduler.manifests.amounts import Amounts, excess, total_of
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import DEFAULT_QUEUE, HIERARCHY, HIERARCHY_WEIGHTS, ROOT_QUEUE
from scheduler.manifests.quantity import to_quantity
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.directory import MAX_DEPTH, Directory
from scheduler.queues.tenancy import ANY_NAMESPACE

_NAMED = 3


def defaulted_queue(document: Json) -> Json:
    """The document with its defaults, and every field that Pumice does not know. Raises ManifestError."""
    spec = dict(convert(document.get("spec") or {}, Json, "spec"))
    spec["weight"] = spec.get("weight") or 1
    spec.setdefault("reclaimable", True)
    document = {**document, "spec": spec}

    annotations = meta_of(document).annotations
    path, weights = annotations.get(HIERARCHY), annotations.get(HIERARCHY_WEIGHTS)
    if path and weights and path.partition("/")[0] != ROOT_QUEUE:
        annotations = {**annotations, HIERARCHY: f"{ROOT_QUEUE}/{path}", HIERARCHY_WEIGHTS: f"1/{weights}"}
        document["metadata"] = {**document["metadata"], "annotations": annotations}
    return document


def judged_part(queue: Queue) -> object:
    """All that `queue_problems` reads of a Queue. An update that leaves it alone needs no judging."""
    spec, annotations = queue.spec, queue.metadata.annotations
    hierarchy = annotations.get(HIERARCHY), annotations.get(HIERARCHY_WEIGHTS)
    return _parent(queue), spec.capability, spec.deserved, spec.guarantee, hierarchy


def queue_problems(queue: Queue, old: Queue | None, stored: Mapping[str, Queue]) -> list[ManifestError]:
    """`old` is None for a new Queue, and `stored` is every Queue as it is before this write."""
    try:
        problems = [*amount_problems(queue, old), *_hierarchy_problems(queue, stored)]
    except ManifestError as error:
        return [error]
    if queue.key == ROOT_QUEUE:
        return [*problems, *_root_problems(queue, old)]
    tree = Directory({**stored, queue.key: queue})
    moved = old is None or _parent(old) != _parent(queue)
    misplaced = list(_parent_problems(queue, tree)) if moved else []
    return problems + (misplaced or list(_share_problems(queue, tree)))


def allowed_namespace_problems(queue: Queue) -> list[ManifestError]:
    listed = queue.spec.allowed_namespaces
    if ANY_NAMESPACE in listed and len(listed) > 1:
        problem = "the wildcard '*' must be the only entry; remove it, or the others"
    elif repeated := [name for name, count in Counter(listed).items() if count > 1]:
        problem = f"it has a duplicate ({some(repeated)}); list each namespace once"
    else:
        return []
    return [ManifestError("spec.allowedNamespaces", problem)]


def deletion_problems(name: str, directory: Directory, unfinished: Sequence[str]) -> list[ManifestError]:
    """For a queue of either kind. `unfinished` names the work that is still in the queue."""
    if name in (ROOT_QUEUE, DEFAULT_QUEUE, current_scope().default_queue):
        problem = "it is built in and cannot be deleted"
    elif children := [child for child in directory.children(name) if child != name]:
        problem = f"it cannot be deleted while it has child queues ({some(children)}); delete or move them first"
    elif unfinished:
        problem = f"it cannot be deleted while it has unfinished work ({some(unfinished)}); wait, or delete that first"
    else:
        return []
    return [ManifestError("", problem)]


def _root_problems(queue: Queue, old: Queue | None) -> Iterator[ManifestError]:
    if queue.spec.parent and not (old and old.spec.parent == queue.spec.parent):
        yield ManifestError("spec.parent", "root has no parent; remove it")
    for field in (CAPABILITY, DESERVED, GUARANTEE):
        if old and _amounts(old, field) != _amounts(queue, field):
            yield ManifestError(field, "root stands for the whole cluster and cannot be changed; edit a queue below it")


def _parent_problems(queue: Queue, tree: Directory) -> Iterator[ManifestError]:
    name, path = _parent(queue), _line(queue, tree)
    if name == ROOT_QUEUE:
        return
    if name not in tree.queues:
        yield ManifestError("spec.parent", f"there is no queue {name[:253]!r}; create the parent first")
    elif _parent(path[-1]) == queue.key:
        cycle = " -> ".join(each.key for each in (*path, queue))
        yield ManifestError("spec.parent", f"a queue cannot be below itself (the cycle {cycle}); choose another parent")
    elif (depth := len(path) + len(tree.levels_below(queue.key))) > MAX_DEPTH:
        problem = f"the tree would have a depth of {depth} levels and may have {MAX_DEPTH}; choose a higher parent"
        yield ManifestError("spec.parent", problem)
    elif tree.children(name) == [queue.key] and any(readable(tree.queues[name].status.allocated).values()):
        problem = f"{name} has allocated pods, and a parent runs none; wait for them to end, or choose another parent"
        yield ManifestError("spec.parent", problem)


def _share_problems(queue: Queue, tree: Directory) -> Iterator[ManifestError]:
    ancestors = _line(queue, tree)[1:]
    descendants = [tree.queues[key] for level in tree.levels_below(queue.key) for key in level]
    for lower, upper in [*((queue, each) for each in ancestors), *((each, queue) for each in descendants)]:
        for resource, amount, most in above(_amounts(lower, CAPABILITY), _amounts(upper, CAPABILITY)):
            problem = (
                f"the capability of {lower.key}, {amount}, exceeds that of its ancestor {upper.key}, {most}; "
                "lower the first or raise the second"
            )
            yield ManifestError(f"{CAPABILITY}.{resource}", problem)
    for parent in (*ancestors[:1], queue):
        for field in (GUARANTEE, DESERVED):
            shared = _amounts(parent, field)
            total = total_of(_amounts(tree.queues[child], field) for child in tree.children(parent.key))
            for resource in excess(total, shared):
                wanted, held = (to_quantity(resource, each.get(resource, 0)) for each in (total, shared))
                problem = (
                    f"the sum over the children of {parent.key}, {wanted}, exceeds their parent's {held}; "
                    f"lower a child's, or raise that of {parent.key}"
                )
                yield ManifestError(f"{field}.{resource}", problem)


def _hierarchy_problems(queue: Queue, stored: Mapping[str, Queue]) -> Iterator[ManifestError]:
    path, weights = (queue.metadata.annotations.get(key, "") for key in (HIERARCHY, HIERARCHY_WEIGHTS))
    if not (path or weights):
        return
    field = f"metadata.annotations.{HIERARCHY_WEIGHTS}"
    if not (path and weights) or path.count("/") != weights.count("/"):
        yield ManifestError(field, f"it must have the same length as {HIERARCHY}; give one weight for each level")
    elif not all(map(_is_positive, weights.split("/"))):
        yield ManifestError(field, f"{weights[:64]!r} is not all positive numbers; write it like 1/2/8")
    for other in stored.values():
        if other.key != queue.key and other.metadata.annotations.get(HIERARCHY, "").startswith(f"{path}/"):
            problem = f"the queue {other.key} lies below {path}, and a queue must be a leaf there; use a longer path"
            yield ManifestError(f"metadata.annotations.{HIERARCHY}", problem)
            return


def _is_positive(text: str) -> bool:
    try:
        return 0 < float(text) < math.inf
    except ValueError:
        return False


def _parent(queue: Queue) -> str:
    return queue.spec.parent or ROOT_QUEUE


def _line(queue: Queue, tree: Directory) -> list[Queue]:
    """It and its ancestors, without `root`."""
    return [tree.queues[key] for key in tree.path(queue.key) if key != ROOT_QUEUE]


def _amounts(queue: Queue, field: str) -> Amounts:
    return readable(quantities_of(queue)[field])


def some(names: Sequence[str]) -> str:
    """The first few, for a message."""
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(sorted(names)[:_NAMED]) + more
