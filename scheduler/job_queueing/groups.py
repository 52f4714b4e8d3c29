"""The PodGroup by which a suspended job waits for a tenant's quota. The engine admits it like any other."""

import hashlib
import json
from collections.abc import Sequence

from msgspec.structs import replace

from scheduler.job_queueing.job_kinds import PodSet
from scheduler.job_queueing.jobs import QueuedJob
from scheduler.job_queueing.names import ASKED, QUEUEING, REPLACED
from scheduler.job_queueing.writes import owned_by
from scheduler.manifests import names
from scheduler.manifests.amounts import PODS, Amounts, add_to, format_amounts, gpus_in, larger_of
from scheduler.manifests.codec import plain
from scheduler.manifests.kubernetes.pod import Container, PodSpec, PodTemplate, ResourceRequirements
from scheduler.manifests.meta import Json, Manifest, ObjectMeta
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from scheduler.manifests.time.limits import durations_of
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.inheritance import eviction_annotations, eviction_labels, queue_named, user_of, with_user
from scheduler.workloads.pod_sets import PodsToCome, pod_sets_text
from scheduler.workloads.pods import GROUP_PREFIX
from scheduler.workloads.sizing import first_members, most_members, stages


def group_name(job: QueuedJob) -> str:
    """The one that the job's own pods would be given."""
    return GROUP_PREFIX + job.metadata.uid


def is_replaced(group: Manifest) -> bool:
    return isinstance(group, PodGroup) and REPLACED in group.metadata.annotations


def has_our_pods(job: QueuedJob, scope: Scope) -> bool:
    return any(each.pods and _is_ours(each, scope) for each in job.pod_sets)


def has_only_our_pods(job: QueuedJob, scope: Scope) -> bool:
    """Whether Pumice places all that ask for anything, so that none can start without quota."""
    return has_our_pods(job, scope) and all(_is_ours(each, scope) for each in _asking(job))


def names_own_group(job: QueuedJob, scope: Scope) -> bool:
    """Whether all its pods will wait for quota in a PodGroup that somebody else has made."""
    return has_only_our_pods(job, scope) and all(
        each.template and each.template.metadata.annotations.get(names.GROUP_NAME) for each in _asking(job)
    )


def _asking(job: QueuedJob) -> list[PodSet]:
    sets = [each for each in job.pod_sets if each.pods]
    return [each for each in sets if any(amount for name, amount in each.request.items() if name != PODS)] or sets


def _is_ours(pods: PodSet, scope: Scope) -> bool:
    return pods.template is not None and pods.template.spec.scheduler_name in scope.scheduler_names


def _stages(job: QueuedJob, scope: Scope) -> list[list[PodSet]]:
    """The pods that must run at once. Only Pumice starts an elastic job with fewer than all."""
    found, most = [], most_members(job.metadata.annotations)
    for positions in stages([(each.name, each.needs) for each in job.pod_sets]):
        sets = [job.pod_sets[at] for at in positions]
        ours = [each for each in sets if _is_ours(each, scope)]
        counts = first_members((each.pods if each.least is None else each.least for each in ours), most)
        sets = [each._replace(pods=next(counts)) if _is_ours(each, scope) else each for each in sets]
        found.append([each for each in sets if each.pods])
    return found


def _request(sets: Sequence[PodSet]) -> Amounts:
    total: Amounts = {}
    for each in sets:
        add_to(total, each.request, each.pods)
    return total | {PODS: sum(each.pods for each in sets)}


def group_of(job: QueuedJob, priority_class: str, scope: Scope = USUAL_SCOPE) -> Json:
    """Its annotation ASKED changes whenever anything else of it does.

    Beside pods that Pumice places, others are no members, though the group holds their quota.
    """
    meta, is_gang, steps = job.metadata, has_our_pods(job, scope), _stages(job, scope)

    def members(sets: Sequence[PodSet]) -> list[PodSet]:
        return [each for each in sets if each.pods and (not is_gang or _is_ours(each, scope))]

    request: Amounts = {}
    for step in steps:
        request = larger_of(request, _request(step))
    largest = max(steps, key=lambda step: (gpus_in(_request(step)), bool(members(step)), _request(step)[PODS]))
    # The state tells by the pod sets whether Pumice places any of the job's pods.
    listed = largest if members(largest) else [*largest, *(each._replace(pods=0) for each in members(job.pod_sets))]
    text = pod_sets_text([PodsToCome(each.pods, _template(each)) for each in listed])
    sources = [*(_template(each).metadata for each in job.pod_sets if each.pods), meta]
    labels, annotations = {QUEUEING: "true"}, {names.POD_SETS: text}
    for each in sources:
        labels |= eviction_labels(each)
        annotations |= durations_of(each) | eviction_annotations(each)
    if not is_gang and (limit := annotations.pop(names.MAX_RUNTIME, "")):
        annotations.setdefault(names.EXPECTED_RUNTIME, limit)  # Nothing would end it at that limit.
    spec = {
        "minMember": max(1, sum(each.pods for each in members(largest))) if text != "[]" else 1,
        "minResources": dict(format_amounts(request)),
        "queue": queue_named([_template(each).metadata for each in members(job.pod_sets)], [meta]),
        "priorityClassName": priority_class,
    }
    annotations[ASKED] = hashlib.sha256(json.dumps([labels, annotations, spec], sort_keys=True).encode()).hexdigest()[
        :16
    ]
    metadata = {
        "namespace": meta.namespace,
        "name": group_name(job),
        "labels": labels,
        "annotations": with_user(annotations, user_of(meta)),
        "ownerReferences": owned_by(job.kind.api_version, job.kind.name, meta),
    }
    return {"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}}


def following(group: PodGroup, wanted: Json, *, released: bool) -> Json:
    """The merge patch after an edit of the job, or {}. Once it is released, only its size follows."""
    meta, spec = wanted["metadata"], wanted["spec"]
    if group.metadata.annotations.get(ASKED) == meta["annotations"][ASKED]:
        return {}
    size = {"minResources": dict.fromkeys(plain(group.spec.min_resources)) | spec["minResources"]}
    annotations = {key: value for key, value in meta["annotations"].items() if key != names.USER}
    return {
        "metadata": {"labels": meta["labels"], "annotations": annotations},
        "spec": size if released else spec | size,
    }


def _template(pods: PodSet) -> PodTemplate:
    """With only what decides where its pods fit. Claims for volumes may be made together with the pods."""
    given = pods.template or PodTemplate()
    spec: PodSpec = replace(given.spec, volumes=(), scheduling_gates=())
    if not spec.containers:
        amounts = dict(format_amounts(pods.request))
        spec = replace(spec, containers=(Container("main", resources=ResourceRequirements(requests={**amounts})),))
    meta = ObjectMeta(labels=given.metadata.labels, annotations=with_user(given.metadata.annotations, ""))
    return PodTemplate(meta, spec)
