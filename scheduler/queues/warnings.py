"""What a queue sets that has no effect, or not the one that was meant. None of it keeps the queue from being stored."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from itertools import islice

from scheduler.manifests.amounts import CPU, DEVICE_CLASS, MEMORY, PODS, is_gpu
from scheduler.manifests.gpus import is_model, model_of, models_like
from scheduler.manifests.health import Timeouts
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import GPU, HERO_ENABLED, HIERARCHY, MODEL_KEY, USER_CAPABILITY
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.amounts import user_capability

MAX_WARNINGS = 10
_USER_LIMIT = f"metadata.annotations.{USER_CAPABILITY}"
#: Each is read by these plugins alone.
_READERS = {
    ("annotations", USER_CAPABILITY): ("capacity", "proportion"),
    ("annotations", HIERARCHY): ("drf",),
    ("annotations", "volcano.sh/nodegroup-resource-limits"): ("nodegroup",),
    ("labels", HERO_ENABLED): ("hero",),
}


def offered_by(nodes: Iterable[Node]) -> set[str]:
    """The keys of amounts that mean something on these nodes."""
    keys: set[str] = set()
    for node in nodes:
        keys.update(node.status.allocatable)
        if model := model_of(node.metadata.labels):
            keys.add(MODEL_KEY + model)
    return keys


def warnings_of(
    queue: Queue | NamespaceQueue, offered_keys: Collection[str] | None, plugins_on: Collection[str] | None
) -> list[str]:
    """Each names a field and the likely fix. `offered_keys` is as from `offered_by`. None is for what is not known."""
    return [str(each) for each in islice(_findings(queue, offered_keys, plugins_on), MAX_WARNINGS)]


def _findings(
    queue: Queue | NamespaceQueue, offered: Collection[str] | None, plugins_on: Collection[str] | None
) -> Iterator[ManifestError]:
    spec = queue.spec
    named: dict[str, Iterable[str]] = {
        "spec.capability": spec.capability,
        "spec.deserved": spec.deserved,
        "spec.guarantee.resource": spec.guarantee.resource,
    }
    try:
        named[_USER_LIMIT] = user_capability(queue.metadata)
    except ManifestError as error:
        yield ManifestError(error.field, f"{error.problem.removesuffix('.')}. The queue's jobs wait until it is mended")
    try:
        Timeouts.read(queue.metadata, Timeouts())
    except ManifestError as error:
        problem = f"{error.problem.removesuffix('.')}. The queue has its parent's timeouts until it is mended"
        yield ManifestError(error.field, problem)
    for (part, key), readers in _READERS.items():
        is_set = getattr(queue.metadata, part).get(key, "") not in ("", "false")
        if is_set and plugins_on is not None and not any(each in plugins_on for each in readers):
            problem = f"it has no effect, since the plugin {readers[0]} is off; add that to the scheduler config"
            yield ManifestError(f"metadata.{part}.{key}", problem)
    said: set[str] = set()
    for field, keys in named.items():
        for key in keys:
            if offered is not None and key not in said and not _is_offered(key, offered):
                said.add(key)
                yield ManifestError(f"{field}.{key[:120]}", _advice(key[:120], offered))


def _is_offered(key: str, offered: Collection[str]) -> bool:
    # Devices that are claimed are in no node's `allocatable`.
    if key in offered or key in (CPU, MEMORY, PODS) or DEVICE_CLASS in key:
        return True
    # Where cards are only shared, sliced or claimed, they still count towards a whole-GPU key.
    only_parts = not any(map(is_gpu, offered)) and any(is_model(each) or "gpu" in each for each in offered)
    return is_gpu(key) and only_parts


def _advice(key: str, offered: Collection[str]) -> str:
    models = sorted(each.removeprefix(MODEL_KEY) for each in offered if is_model(each))
    if not is_model(key):
        meant = [GPU] if key.lower() in ("gpu", "gpus") else get_close_matches(key, sorted(offered), 1, 0.8)
        meant = meant or [MODEL_KEY + each for each in models_like(key.rpartition("/")[2] or key, models)[:3]]
        return "no node offers it; " + (f"did you mean {' or '.join(meant)}?" if meant else "check its spelling")
    model = key.removeprefix(MODEL_KEY)
    if meant := models_like(model, models)[:3] or get_close_matches(model, models, 1):
        return f"no node has this model; did you mean {' or '.join(MODEL_KEY + each for each in meant)}?"
    if models:
        return f"no node has this model; the cluster has {', '.join(models[:5])}{' and more' * (len(models) > 5)}"
    return "no node has a label that names its GPUs' model; install GPU feature discovery, or label the nodes"
