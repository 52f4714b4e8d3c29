"""The pods that a queued job is to have, as its PodGroup tells of them before there are any."""

import json
from collections.abc import Iterator, Sequence

import msgspec

from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod, PodTemplate
from scheduler.manifests.meta import Count, Manifest, ManifestError, ObjectMeta, Part
from scheduler.manifests.names import JOINED, POD_SETS, QUEUEING
from scheduler.manifests.scope import Scope
from scheduler.manifests.volcano.scheduling import PodGroup

#: A job with more pods, or longer templates, is admitted by its `minResources` alone.
MOST_PODS, MOST_CHARACTERS = 10_000, 64 * 1024
FIELD = f"metadata.annotations[{POD_SETS}]"
#: The labels by which operators name a pod's job, where that does not own the pod itself.
_NAMED_BY = {
    "jobset.sigs.k8s.io/jobset-name": ("JobSet", "TrainJob"),
    "sparkoperator.k8s.io/app-name": ("SparkApplication",),
}


class PodsToCome(Part, frozen=True):
    count: Count = 0
    template: PodTemplate = PodTemplate()


def pod_sets_text(sets: Sequence[PodsToCome]) -> str:
    text = json.dumps(plain(list(sets)), sort_keys=True, separators=(",", ":"))
    return text if len(text) <= MOST_CHARACTERS and sum(each.count for each in sets) <= MOST_PODS else "[]"


def pod_sets_of(group: PodGroup) -> list[PodsToCome]:
    """Raises ManifestError."""
    text = group.metadata.annotations.get(POD_SETS, "[]")
    try:
        sets = convert(msgspec.json.decode(text[:MOST_CHARACTERS]), list[PodsToCome], FIELD)
    except (msgspec.DecodeError, RecursionError):
        raise ManifestError(FIELD, "it cannot be read; leave this annotation to Pumice") from None
    if sum(each.count for each in sets) > MOST_PODS:
        raise ManifestError(FIELD, f"it counts over {MOST_PODS:,} pods; leave this annotation to Pumice")
    return sets


def is_for_queueing(group: Manifest) -> bool:
    return group.metadata.labels.get(QUEUEING) == "true"


def has_joined(pod: Pod, group: PodGroup | None) -> bool:
    """For another scheduler's pod and the group that it names. Anyone can mark a pod, and only a queued job pays."""
    return JOINED in pod.metadata.annotations and group is not None and is_for_queueing(group)


def places_any(sets: Sequence[PodsToCome], scope: Scope) -> bool:
    return any(each.template.spec.scheduler_name in scope.scheduler_names for each in sets)


def runs_elsewhere(group: PodGroup, scope: Scope) -> bool:
    """Whether it is a queued job's, of whose pods Pumice places none."""
    if POD_SETS not in group.metadata.annotations:
        return False
    try:
        return not places_any(pod_sets_of(group), scope)
    except ManifestError:
        return False


def makers_of(pod: ObjectMeta) -> Iterator[tuple[str, str]]:
    """The kinds and names of the jobs that a pod may be part of, by what it says itself."""
    yield from ((owner.kind, owner.name) for owner in pod.owner_references)
    for label, kinds in _NAMED_BY.items():
        yield from ((kind, pod.labels[label]) for kind in kinds if label in pod.labels)
    if cluster := pod.labels.get("ray.io/cluster"):
        yield "RayJob", cluster.rpartition("-")[0]
