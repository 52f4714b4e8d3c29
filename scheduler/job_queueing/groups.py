"""The PodGroup by which a suspended job waits for a tenant's quota. The engine admits it like any other."""

import hashlib
import json

from msgspec.structs import replace

from scheduler.job_queueing.job_kinds import PodSet
from scheduler.job_queueing.jobs import QueuedJob
from scheduler.job_queueing.names import ASKED, QUEUEING
from scheduler.job_queueing.writes import owned_by
from scheduler.manifests import names
from scheduler.manifests.amounts import PODS, format_amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.kubernetes.pod import Container, PodSpec, PodTemplate, ResourceRequirements
from scheduler.manifests.meta import Json, ObjectMeta
from scheduler.manifests.scope import Scope
from scheduler.manifests.time.limits import durations_of
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.inheritance import eviction_annotations, eviction_labels, user_of, with_user
from scheduler.workloads.pod_sets import PodsToCome, pod_sets_text
from scheduler.workloads.pods import GROUP_PREFIX


def group_name(job: QueuedJob) -> str:
    """The one that the job's own pods would be given."""
    return GROUP_PREFIX + job.metadata.uid


def is_for_queueing(group: PodGroup) -> bool:
    return group.metadata.labels.get(QUEUEING) == "true"


def names_own_group(job: QueuedJob, scope: Scope) -> bool:
    """Whether its pods will wait for quota in a PodGroup that somebody else has made."""
    templates = [each.template for each in job.pod_sets if each.template]
    return any(
        names.GROUP_NAME in each.metadata.annotations and each.spec.scheduler_name in scope.scheduler_names
        for each in templates
    )


def group_of(job: QueuedJob, priority_class: str) -> Json:
    """Its annotation ASKED changes whenever anything else of it does."""
    meta, sets = job.metadata, [PodsToCome(each.pods, _template(each)) for each in job.pod_sets if each.pods]
    sources, text = [*(each.template.metadata for each in sets), meta], pod_sets_text(sets)
    queues = [given.get(names.POD_QUEUE_NAME) for each in sources for given in (each.annotations, each.labels)]
    labels, annotations = {QUEUEING: "true"}, {names.POD_SETS: text}
    for each in sources:
        labels |= eviction_labels(each)
        annotations |= durations_of(each) | eviction_annotations(each)
    pods = sum(each.count for each in sets)
    spec = {
        "minMember": pods if text != "[]" else 1,
        "minResources": dict(format_amounts(job.request | {PODS: pods})),
        "queue": next(filter(None, reversed(queues)), names.DEFAULT_QUEUE),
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
