"""Whoever may write a PodGroup can write anything in it. The engine is shown only the part that is theirs to say."""

import time
from collections import Counter
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from controlplane.cluster.cache import Store
from scheduler.framework.setup import Config
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import BOUND_IN_QUEUE, DEFAULT_QUEUE, DRAIN_OWNER, DRAIN_PREFIX, GROUP_NAME
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.plan import Binding, DrainStep
from scheduler.plugins.hero.heroes import HeroSettings
from scheduler.state.cluster import State
from scheduler.state.drains.book import NO_RECORD
from scheduler.state.drains.record import DrainRecord
from scheduler.state.tasks import Status
from scheduler.workloads.pods import is_live


class Vetting:
    """For whoever holds the session lock."""

    def __init__(self, nodes: Store[Node], config: Callable[[], Config]) -> None:
        self._nodes, self._config = nodes, config
        #: By uid: the drain record that was last believed, then those that the engine has decided since.
        self._records: dict[str, list[DrainRecord]] = {}
        #: By key, the queue that the engine was last told. It outlives a group that is deleted while its pods run.
        self._queues: dict[str, str] = {}
        #: By key, what to tell the engine once the job has stopped: the group as it is stored, or nothing.
        self._until_stopped: dict[str, PodGroup | None] = {}
        #: By key, how many pods each job has on nodes. Only until the first plan.
        self._bound: Counter[str] = Counter()

    def resume(self, pods: Iterable[Pod]) -> None:
        """Before any group is vetted, learns from the pods which queues their jobs started in."""
        self._bound.clear()
        for pod in (each for each in pods if each.spec.node_name and is_live(each)):
            notes = pod.metadata.annotations
            key = object_key(pod.metadata.namespace, notes.get(GROUP_NAME, ""))
            self._bound[key] += 1
            if queue := notes.get(BOUND_IN_QUEUE):
                self._queues[key] = queue
                self._until_stopped.setdefault(key, None)

    def with_queue(self, state: State, binding: Binding) -> Binding:
        if binding.job not in self._queues or not state.queues.tenancy.tenant_of(binding.namespace):
            return binding
        return binding._replace(queue=self._queues[binding.job] or DEFAULT_QUEUE)

    def vetted(self, group: PodGroup, *, resuming: bool) -> PodGroup:
        """`resuming` is for the groups that were there before this engine. A new queue waits for `take_stopped`."""
        group, key = self._with_true_record(group, resuming=resuming), group.key
        self._until_stopped.pop(key, None)
        queue = self._queues.setdefault(key, group.spec.queue)
        if queue != group.spec.queue:
            self._until_stopped[key] = group
            return replace(group, spec=replace(group.spec, queue=queue))
        return group

    def decided(self, steps: Iterable[DrainStep]) -> None:
        self._bound.clear()
        for step in steps:
            if step.annotations:
                record = DrainRecord.read({name: value for name, value in step.annotations if value})
                self._records.setdefault(step.uid, [NO_RECORD]).append(record)

    def gone(self, group: PodGroup) -> None:
        self._records.pop(group.metadata.uid, None)
        self._until_stopped[group.key] = None

    def take_stopped(self, state: State) -> list[PodGroup]:
        """The groups that may now have the queue that they name."""
        groups = []
        for key in [key for key in self._until_stopped if not _is_running_for_a_tenant(state, key)]:
            self._queues.pop(key, None)
            if group := self._until_stopped.pop(key):
                self._queues[key] = group.spec.queue
                groups.append(group)
        return groups

    def _with_true_record(self, group: PodGroup, *, resuming: bool) -> PodGroup:
        uid, annotations = group.metadata.uid, group.metadata.annotations
        if uid not in self._records and not any(name.startswith(DRAIN_PREFIX) for name in annotations):
            return group
        stored = DrainRecord.read(annotations)._replace(command="")
        if resuming:
            self._records[uid] = [stored if self._may_resume(group, stored) else stored._replace(domain="", started=0)]
        known = self._records.setdefault(uid, [NO_RECORD])
        if stored in known:
            del known[: known.index(stored)]
            return group
        merged = annotations | dict(known[0].patch(NO_RECORD))
        believed = {name: value for name, value in merged.items() if value is not None}
        return replace(group, metadata=replace(group.metadata, annotations=believed))

    def _may_resume(self, group: PodGroup, record: DrainRecord) -> bool:
        """Only those who may patch nodes can mark them. One that has timed out, or whose hero runs, can only end."""
        setup = self._config().setup_of("hero")
        timeout = setup.settings.timeout if setup and isinstance(setup.settings, HeroSettings) else 0.0
        is_over = not record.domain or record.started + timeout <= time.time()
        has_started = self._bound[group.key] >= max(1, group.spec.min_member)
        is_marked = (node.metadata.annotations.get(DRAIN_OWNER) == group.key for node in self._nodes.all())
        return is_over or has_started or any(is_marked)


def _is_running_for_a_tenant(state: State, key: str) -> bool:
    job = state.jobs.get(key)
    return bool(job and job.tasks[Status.BOUND] and state.queues.tenancy.tenant_of(job.namespace))
