"""Runs the engine until nothing changes, standing in for the controllers and the kubelets."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from msgspec.structs import replace

from scheduler.engine.assume import assume
from scheduler.engine.schedule import is_stuck, schedule
from scheduler.framework.memo import Memo
from scheduler.framework.setup import Config
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import kind_of
from scheduler.manifests.kubernetes.apps import PodOwner
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import Pod, Volume
from scheduler.manifests.meta import Manifest, ManifestError, ObjectMeta, Unreadable
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.scheduling import PodGroup, Queue
from scheduler.plan.plan import Plan
from scheduler.plugins.books import BOOKS
from scheduler.plugins.dra.book import ClaimBook
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.sums import Touched
from scheduler.state.tasks import Status
from scheduler.workloads.dependencies import startable_tasks
from scheduler.workloads.jobs import pod_group_of, pod_manifest, pod_name, total_replicas, with_defaults
from scheduler.workloads.ledger import read_ledger
from scheduler.workloads.pod_sets import pod_sets_of
from scheduler.workloads.pods import group_of_pod, needs_group, owner_key
from scheduler.workloads.slots import Slot

MAX_SESSIONS = 100
_LIVE_PHASES = (None, "Pending", "Running", "Restarting")


def state_of(objects: Iterable[Manifest], state: State | None = None) -> State:
    """The state once the controllers have seen these objects: with the built-in queues, and a group for every pod."""
    state = state or State(BOOKS)
    state.book(ClaimBook).stands_in = True
    for name in (names.ROOT_QUEUE, names.DEFAULT_QUEUE, state.scope.default_queue):
        state.put(Queue(ObjectMeta(name=name)))
    pods, owners = [], {}
    for obj in objects:
        if isinstance(obj, Pod):
            pods.append(obj)
        elif isinstance(obj, PodOwner):
            owners[kind_of(obj).api_version, kind_of(obj).name, obj.key] = obj
        else:
            state.put(obj)
    coming = {pod.key for pod in pods}
    for job in list(state.jobs.values()):
        if job.owner and not job.group and job.owner.status.state.phase in _LIVE_PHASES:
            state.put(group_for(state, job.owner, coming))
    # Stored pods come first, since they show what the cluster would add to the others.
    for pod in sorted(pods, key=lambda each: not each.metadata.resource_version):
        add_pod(state, pod, owners.get(owner_key(pod)) if owners else None)
    return state


def group_for(state: State, owner: batch.Job, coming: Container[str] = ()) -> PodGroup:
    """`coming` has the keys of pods that the state is about to get. Raises ManifestError."""
    priorities = {name: each.value for name, each in state.priority_classes.items()}
    return _as_old_as(owner, pod_group_of(owner, priorities, _gone(owner, state.tasks, coming)))


def lacks_pods(job: Job) -> bool:
    """Whether it is a Volcano Job or a queued job whose controller has more pods to make, now or later."""
    if job.is_queued:
        return bool(job.templates) and not any(job.tasks)
    if not ((owner := job.owner) and owner.status.state.phase in _LIVE_PHASES):
        return False
    absent = total_replicas(owner) - sum(map(len, job.tasks))
    return absent > 0 and absent > len(_gone(owner, *job.tasks))


def _gone(owner: batch.Job, *present: Container[str]) -> set[Slot]:
    """The pods that have succeeded, and whose keys are in none of those."""
    keys = {slot: f"{owner.key}-{slot.task}-{slot.number}" for slot in read_ledger(owner.status).succeeded}
    return {slot for slot, key in keys.items() if not any(key in each for each in present)}


def settle(
    state: State, config: Config, now: float, memo: Memo | None = None, run: Callable[[], Plan] | None = None
) -> Plan:
    """Changes the state. Returns all the moves that were made, and the reasons that are left.

    `run` runs each session, in place of `schedule`.
    """
    whole, memo = Plan(), memo or Memo()
    for _ in range(MAX_SESSIONS):
        _make_pods(state)
        plan = run() if run else schedule(state, config, now, memo)
        assume(state, plan, now)
        config.after_session(state, now)
        for key, phase in plan.phases.items():
            if group := state.jobs[key].group:
                state.put(replace(group, status=replace(group.status, phase=phase)))
        gone = [task for tasks in state.leaving.values() for task in tasks if not is_stuck(task, now)]
        for task in gone:
            state.drop(task.pod)
        for each in plan.ungatings:
            pod = state.tasks[f"{each.namespace}/{each.name}"].pod
            state.put(replace(pod, spec=replace(pod.spec, scheduling_gates=())))
        _write_drains(state, plan)
        whole.drain_steps += [step for step in plan.drain_steps if step not in whole.drain_steps]
        whole.bindings += plan.bindings
        whole.evictions += plan.evictions
        whole.nominations += plan.nominations
        whole.phases |= plan.phases
        whole.hopeless |= plan.hopeless
        whole.kept = plan.kept
        whole.reasons, whole.drains, whole.wake_at = plan.reasons, plan.drains, plan.wake_at
        if not (plan.changes_anything or plan.marks or plan.ungatings or plan.postponed or gone):
            break
    return whole


def _make_pods(state: State) -> None:
    """For the jobs that something has happened to since the last time."""
    touched, state.touched = state.touched, Touched()
    for job in filter(None, map(state.jobs.get, sorted(touched.jobs))):
        if job.owner and job.group and job.admitted and lacks_pods(job):
            for pod in _missing_pods(state, job, with_defaults(job.owner, state.scope)):
                add_pod(state, _without_unmade_claims(state, job.owner, pod))
        elif job.is_queued and job.group and job.admitted and lacks_pods(job):
            for pod in _pods_to_come(state, job.group):
                add_pod(state, pod)


def _pods_to_come(state: State, group: PodGroup) -> Iterator[Pod]:
    """The engine places them in the stead of whichever scheduler they name."""
    namespace, name = group.metadata.namespace, group.metadata.name
    templates = (each.template for each in pod_sets_of(group) for _ in range(each.count))
    for index, each in enumerate(templates):
        annotations = each.metadata.annotations | {names.GROUP_NAME: name}
        meta = replace(each.metadata, namespace=namespace, name=f"{name}-{index}", annotations=annotations)
        yield Pod(metadata=meta, spec=replace(each.spec, scheduler_name=state.scope.scheduler_names[0]))


def _without_unmade_claims(state: State, owner: batch.Job, pod: Pod) -> Pod:
    """A claim that would be made along with the pod is taken to be no obstacle."""
    if not pod.spec.volumes:
        return pod
    named = {each.volume_claim_name for each in owner.spec.volumes if each.volume_claim is None}
    makes_claims = any(each.volume_claim is not None for each in owner.spec.volumes)

    def is_unmade(volume: Volume) -> bool:
        source = volume.persistent_volume_claim
        name = source.claim_name if source else f"{pod.metadata.name}-{volume.name}"
        is_own = (
            (makes_claims and name not in named and name.startswith(owner.metadata.name))
            if source
            else volume.ephemeral is not None
        )
        return is_own and f"{pod.metadata.namespace}/{name}" not in state.storage.claims

    return replace(pod, spec=replace(pod.spec, volumes=tuple(each for each in pod.spec.volumes if not is_unmade(each))))


def _write_drains(state: State, plan: Plan) -> None:
    for step in plan.drain_steps:
        if group := state.jobs[step.job].group:
            state.put(replace(group, metadata=_annotated(group.metadata, dict(step.annotations))))
    for mark in plan.marks:
        if node := state.nodes.records[mark.node].manifest:
            taints = [each for each in node.spec.taints if each.key != names.DRAIN_TAINT]
            taints += [Taint(names.DRAIN_TAINT, mark.queue, "NoSchedule")] * bool(mark.owner)
            meta = _annotated(node.metadata, {names.DRAIN_OWNER: mark.owner})
            state.put(replace(node, metadata=meta, spec=replace(node.spec, taints=tuple(taints))))
    # A drain ends when its hero's binds have landed.
    for key in (key for key, report in plan.drains.items() if report.state == "placed"):
        for task in list(state.jobs[key].tasks[Status.BOUND].values()):
            state.put(replace(task.pod, spec=replace(task.pod.spec, node_name=task.node)))


def _annotated(meta: ObjectMeta, patch: Mapping[str, str | None]) -> ObjectMeta:
    kept = {key: value for key, value in meta.annotations.items() if key not in patch}
    return replace(meta, annotations=kept | {key: value for key, value in patch.items() if value})


def _missing_pods(state: State, job: Job, owner: batch.Job) -> Iterator[Pod]:
    gone = _gone(owner, state.tasks)
    for task in startable_tasks(owner, Counter(job.placed_roles) + Counter(slot.task for slot in gone)):
        for index in range(task.replicas):
            if f"{job.namespace}/{pod_name(owner, task, index)}" not in state.tasks and (task.name, index) not in gone:
                yield convert(pod_manifest(owner, task, index), Pod)


def add_pod(state: State, pod: Pod, owner: PodOwner | None = None) -> None:
    meta, spec = pod.metadata, pod.spec
    if spec.priority is None and (named := state.priority_classes.get(spec.priority_class_name)):
        pod = replace(pod, spec=replace(spec, priority=named.value, preemption_policy=named.preemption_policy))
    if not (meta.resource_version or spec.node_name):
        try:  # noqa: SIM105  `suppress` would take as long as the rest
            pod = replace(pod, spec=state.as_admitted(meta, pod.spec))
        except ManifestError:
            pass  # the state sets such a pod aside
    if needs_group(pod, state.scope):
        try:
            group = group_of_pod(pod, owner)
        except ManifestError as error:
            state.put(Unreadable(meta, Pod, str(error)))
            return
        if group.key not in state.jobs or not state.jobs[group.key].group:
            state.put(_as_old_as(pod, group))
        pod = replace(
            pod, metadata=replace(meta, annotations=meta.annotations | {names.GROUP_NAME: group.metadata.name})
        )
    state.put(pod)


def _as_old_as(owner: Manifest, group: PodGroup) -> PodGroup:
    return replace(group, metadata=replace(group.metadata, creation_timestamp=owner.metadata.creation_timestamp))
