"""A remedy's patches as writes through the services. Each refuses if its object's spec has left the snapshot's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, cast

from controlplane.admission import Admission
from controlplane.cluster.port import Cluster, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, quantities_of
from controlplane.db.tenants.models import EACH_USER
from controlplane.offline.by_hand import patches_to_write
from controlplane.selectors.sharing.queues import get_queue
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.services.audit import record_change
from controlplane.services.errors import StaleEdit
from controlplane.services.permissions import require_admin, require_tenant_member
from controlplane.services.sharing import namespace_queues, queues
from controlplane.services.sharing.queue_settings import amounts_of
from controlplane.services.workloads import jobs
from controlplane.services.workloads.resubmissions import checked_again, resubmit
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.explain.answers import Patch, Step, StepCode
from scheduler.manifests.codec import plain, read
from scheduler.manifests.kinds import NAMESPACE_QUEUE, NODE, QUEUE, kind_of
from scheduler.manifests.merging import difference, merged
from scheduler.manifests.meta import Json, Manifest, object_key
from scheduler.manifests.names import EXPECTED_RUNTIME, MAX_RUNTIME, USER_CAPABILITY

_QUEUES = (QUEUE.name, NAMESPACE_QUEUE.name)
#: The annotations that a remedy rests on as it does on a spec.
_JUDGED = (USER_CAPABILITY, MAX_RUNTIME, EXPECTED_RUNTIME)


@dataclass(frozen=True, slots=True)
class RemedyWrite:
    #: A sentence, in the past.
    summary: str
    run: Callable[[], object]


def prepared_writes(
    actor: User, job: Job, steps: list[Step], seen: Mapping[tuple[str, str], Manifest]
) -> list[RemedyWrite]:
    """One for each object, the job last. What can be refused ahead is refused here, before anything is written."""
    by_object: dict[tuple[str, str], list[tuple[Step, Patch]]] = {}
    for step in steps:
        for patch in patches_to_write(step):
            by_object.setdefault((patch.kind, object_key(patch.namespace, patch.name)), []).append((step, patch))
    writes: list[RemedyWrite] = []
    for (kind, key), edits in sorted(by_object.items(), key=lambda item: item[0][0] == job.kind):
        if edits[0][1].create:
            writes.append(
                RemedyWrite(f"Created queue {key}.", partial(_create_queue, actor, [each for _, each in edits]))
            )
            continue
        with reaching_cluster() as cluster:
            _live(cluster, obj := seen[kind, key])
        if kind in _QUEUES:
            writes += _queue_writes(actor, obj, edits)
        elif kind == NODE.name:
            require_admin(actor, "change nodes")
            writes.append(RemedyWrite(f"Changed node {key}.", partial(_patch, actor, obj, edits)))
        else:
            writes += _job_writes(actor, obj, edits)
    return writes


def _queue_writes(actor: User, queue: Manifest, edits: list[tuple[Step, Patch]]) -> list[RemedyWrite]:
    namespace, name = queue.metadata.namespace, queue.metadata.name
    where: dict[str, Any] = {"actor": actor, "name": name} | ({"namespace": namespace} if namespace else {})
    writes = []
    if patches := [patch for step, patch in edits if step.code != StepCode.OPEN_QUEUE]:
        fields = {field for patch in patches for field in (patch.merge or {}).get("spec", {})}
        wanted = _with(plain(queue), patches)
        settings = _settings(wanted["spec"], fields)
        if any(step.code == StepCode.RAISE_USER_LIMIT for step, _ in edits):
            settings[EACH_USER] = amounts_of(wanted)[EACH_USER]
        update = namespace_queues.update_namespace_queue if namespace else queues.update_queue

        def change() -> None:
            with reaching_cluster() as cluster:
                version = _live(cluster, queue)["metadata"]["resourceVersion"]
            update(**where, settings=settings, seen_version=version)

        get_queue(**where)
        writes.append(RemedyWrite(f"Changed queue {queue.key}.", change))
    if len(patches) < len(edits):
        reopen = namespace_queues.open_namespace_queue if namespace else queues.open_queue
        writes.append(RemedyWrite(f"Opened queue {queue.key}.", partial(reopen, **where)))
    return writes


def _create_queue(actor: User, patches: list[Patch]) -> None:
    first, *later = patches
    spec = _with(first.create or {}, later).get("spec") or {}
    settings = _settings(spec, set(spec))
    if first.namespace:
        namespace_queues.create_namespace_queue(
            actor=actor, namespace=first.namespace, name=first.name, settings=settings
        )
    else:
        queues.create_queue(actor=actor, name=first.name, settings=settings)


def _job_writes(actor: User, job: Manifest, edits: list[tuple[Step, Patch]]) -> list[RemedyWrite]:
    meta = job.metadata
    require_tenant_member(actor, meta.namespace, "change jobs")
    changes = [(step, patch) for step, patch in edits if step.code != StepCode.RESUME]
    if any(step.resubmits for step, _ in changes):
        # A new Job is not suspended, so it needs no resuming.
        with reaching_cluster() as cluster:
            document = checked_again(cluster, actor, _with(_live(cluster, job), [patch for _, patch in changes]))
        return [RemedyWrite(f"Submitted job {meta.name} again.", partial(_resubmit, actor, job, document, changes))]
    writes = [RemedyWrite(f"Changed job {meta.name}.", partial(_patch, actor, job, changes))] * bool(changes)
    resume = partial(jobs.resume_job, actor=actor, namespace=meta.namespace, name=meta.name, seen_uid=meta.uid)
    return writes + [RemedyWrite(f"Resumed job {meta.name}.", resume)] * (len(changes) < len(edits))


def _resubmit(actor: User, job: Manifest, document: Json, edits: list[tuple[Step, Patch]]) -> None:
    with reaching_cluster() as cluster:
        live = _live(cluster, job)
        if any((live.get("status") or {}).get(phase) for phase in ("running", "succeeded")):
            raise StaleEdit(f"Job {job.metadata.name} has just started, so it was left as it is.")
        created = resubmit(cluster, live, document)
        _record(actor, "resubmit", job, edits)
        jobs.mirror_job(actor, cluster, created)


def _patch(actor: User, obj: Manifest, edits: list[tuple[Step, Patch]]) -> None:
    kind, meta = kind_of(obj), obj.metadata

    def attempt() -> None:
        live = _live(cluster, obj)
        wanted = _with(live, [patch for _, patch in edits])
        if kind is not NODE:
            wanted = Admission(cluster, None).review(kind, "UPDATE", wanted, live) or wanted
        guard, spec = {"resourceVersion": live["metadata"]["resourceVersion"]}, live.get("spec") or {}
        marks = difference(live["metadata"], wanted["metadata"]) | guard
        cluster.patch(kind, meta.namespace, meta.name, {"metadata": marks, "spec": difference(spec, wanted["spec"])})

    with reaching_cluster() as cluster:
        despite_conflicts(attempt, _changed(obj))
    _record(actor, "update", obj, edits)


def _live(cluster: Cluster, seen: Manifest) -> Json:
    kind, meta = kind_of(seen), seen.metadata
    try:
        live = cluster.get(kind, meta.namespace, meta.name)
    except NotFound:
        raise _changed(seen) from None
    if _judged(read(kind, live)) != _judged(seen):
        raise _changed(seen)
    return live


def _judged(obj: Manifest) -> object:
    return obj.metadata.uid, plain(obj).get("spec"), [obj.metadata.annotations.get(key) for key in _JUDGED]


def _changed(obj: Manifest) -> StaleEdit:
    return StaleEdit(f"{kind_of(obj).name} {obj.key} has changed since the remedy was verified. Look again shortly.")


def _with(document: Json, patches: list[Patch]) -> Json:
    return cast("Json", reduce(merged, (patch.merge or {} for patch in patches), {"spec": {}} | document))


def _settings(spec: Json, fields: set[str]) -> Any:
    """Those fields of a spec, as the queue services take them."""
    whole = spec | quantities_of(spec) | {"allowed_namespaces": spec.get("allowedNamespaces")}
    wanted = {"allowed_namespaces" if field == "allowedNamespaces" else field for field in fields}
    return {field: whole[field] for field in queues.QueueSettings.__annotations__ if field in wanted}


def _record(actor: User, action: str, obj: Manifest, edits: list[tuple[Step, Patch]]) -> None:
    """The steps' words and not their patches, since a Job's variables and arguments may hold secrets."""
    meta = obj.metadata
    record_change(
        actor=actor,
        action=action,
        kind=kind_of(obj).name,
        name=obj.key,
        tenant=tenant_of_namespace(meta.namespace),
        before={"uid": meta.uid},
        after={"remedy": " ".join(dict.fromkeys(step.message for step, _ in edits))},
    )
