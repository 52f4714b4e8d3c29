"""An engine that is fed a trace's nodes and jobs as a cluster would show them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace as changed
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.engine.config import Config, default_config, parse_config
from scheduler.engine.live import Engine
from scheduler.explain.world import without_outside_calls
from scheduler.manifests import names
from scheduler.manifests.amounts import CPU, MEMORY, PODS, parse_amounts
from scheduler.manifests.kubernetes.core import PriorityClass
from scheduler.manifests.kubernetes.node import Node, NodeCondition, NodeStatus
from scheduler.manifests.kubernetes.pod import (
    Affinity,
    Container,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    Pod,
    PodSpec,
    ResourceRequirements,
)
from scheduler.manifests.meta import Manifest, ObjectMeta, OwnerReference, Requirement, ResourceList
from scheduler.manifests.volcano.devices import Nvidia
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupSpec, Queue, QueueSpec
from scheduler.plan.plan import Binding
from scheduler.plugins.deviceshare.book import shares_of
from scheduler.plugins.deviceshare.cards import NVIDIA, SOFT, VGPU_REGISTER
from scheduler.plugins.deviceshare.settings import VGPU, DeviceSettings
from scheduler.replay.trace import WHOLE, Fleet, Machine, Needs, TraceJob
from scheduler.state.jobs import Job
from scheduler.times.limits import LimitBook
from scheduler.times.past import past_run
from scheduler.workloads.pods import GROUP_PREFIX

#: The engine's time when a trace begins: midnight UTC, in Unix seconds.
START = 946_684_800.0
_SHARED = Nvidia()


def shares_cards(jobs: Sequence[TraceJob]) -> bool:
    """A node serves whole GPUs or shared ones. So one pod that wants part of a card makes all cards shared."""
    return any(job.needs.cards and job.needs.part < WHOLE for job in jobs)


def fit_for(config: Config, jobs: Sequence[TraceJob]) -> tuple[Config, list[str]]:
    """The config with what the trace cannot do without, and a sentence for each change."""
    notes, wanted = ["the extender is not asked"] * config.asks_outside, []
    sharing = config.setup_of("deviceshare")
    if shares_cards(jobs) and not (sharing and isinstance(sharing.settings, DeviceSettings) and sharing.settings.vgpu):
        wanted.append({"name": "deviceshare", "arguments": {VGPU: True}})
        notes.append(f"deviceshare with {VGPU} is added, since pods ask for parts of GPUs")
    if any(job.needs.models for job in jobs) and not config.setup_of("predicates"):
        wanted.append({"name": "predicates"})
        notes.append("predicates is added, since pods name GPU models")
    added = parse_config({"actions": "allocate", "tiers": [{"plugins": wanted}]}).plugins
    kept = [each for each in config.plugins if all(each.plugin is not new.plugin for new in added)]
    tier = max((each.tier for each in kept), default=0)
    return without_outside_calls(changed(config, plugins=(*kept, *(changed(each, tier=tier) for each in added)))), notes


class ReplayedCluster:
    """Jobs are known by numbers, so that a trace's names may be any text."""

    def __init__(self, fleet: Fleet, jobs: Sequence[TraceJob], config: Config) -> None:
        if len({(job.queue, job.priority) for job in jobs}) == 1 and _is_like_the_default(config):
            config = changed(config, job_cache=config.job_cache._replace(only_room_matters=True))
        self.engine = Engine(config)
        self._shared = shares_cards(jobs)
        self._queue_names = {each.key: each.key for each in fleet.queues}
        self._objects: dict[int, list[Manifest]] = {}
        classes = (PriorityClass(ObjectMeta(name=f"p{value}"), value) for value in {job.priority for job in jobs})
        nodes = (self._node(number, machine) for number, machine in enumerate(fleet.machines))
        for obj in (*self._queues(fleet, jobs), *classes, *nodes, *fleet.hyper_nodes):
            self.engine.put(obj)

    def submit(self, number: int, job: TraceJob) -> None:
        name, created = f"{GROUP_PREFIX}j{number}", datetime.fromtimestamp(START + job.submitted, UTC)
        meta = ObjectMeta(name=name, namespace=job.namespace.replace("/", "-"), creation_timestamp=created)
        group = PodGroupSpec(
            min_member=job.pods,
            min_resources=self._request(job.needs, job.pods),
            queue=self._queue_names[job.queue],
            priority_class_name=f"p{job.priority}",
        )
        spec = PodSpec(
            scheduler_name=names.SCHEDULER_NAME,
            priority=job.priority,
            containers=(Container(resources=ResourceRequirements(limits=self._limits(job.needs))),),
            affinity=_on_models(job.needs.models) if job.needs.models else None,
        )
        member = replace(meta, annotations={names.GROUP_NAME: name})
        pods = (Pod(replace(member, name=f"{name}-{i}"), spec) for i in range(job.pods))
        limit = {names.MAX_RUNTIME: f"{job.limit:.3f}s"} if job.limit else {}
        # As in a cluster, the name by which like jobs are told is that of the group's owner.
        owners = (OwnerReference(kind="TraceJob", name=job.name, controller=True),)
        own = replace(meta, annotations={names.USER: job.user} | limit, owner_references=owners)
        self._objects[number] = [PodGroup(own, group), *pods]
        for obj in self._objects[number]:
            self.engine.put(obj)

    def limit_of(self, number: int) -> float:
        """Its own, or its queue's. Infinite if it has none."""
        return self.engine.state.book(LimitBook).limit_of(self._job(number))

    def learn_from(self, number: int, seconds: float) -> None:
        self.engine.learn(past_run(self.engine.state, self._job(number), seconds))

    def remove(self, number: int) -> None:
        for obj in reversed(self._objects.pop(number)):
            self.engine.drop(obj)

    def set_ready(self, name: str, is_ready: bool) -> None:
        node = self.engine.state.nodes.records[name].manifest
        assert node
        ready = NodeCondition("Ready", "True" if is_ready else "Unknown")
        self.engine.put(replace(node, status=replace(node.status, conditions=(ready,))))

    def jobs_on(self, name: str) -> set[int]:
        return {number_of(task.job) for task in self.engine.state.nodes.records[name].tasks.values()}

    def _job(self, number: int) -> Job:
        return self.engine.state.jobs[self._objects[number][0].key]

    def _node(self, number: int, machine: Machine) -> Node:
        has: ResourceList = {CPU: f"{machine.cpu}m", MEMORY: machine.memory, PODS: machine.pods}
        annotations = {}
        if self._shared and machine.gpus:
            # A card has one unit of memory, and one slot, for each of its thousandths.
            cards = (f"{number}-{i},{WHOLE},{WHOLE},{NVIDIA},true,{SOFT}:" for i in range(machine.gpus))
            annotations[VGPU_REGISTER] = "".join(cards)
            resources = _SHARED.resource_count_name, _SHARED.resource_memory_name, _SHARED.resource_core_name
            has |= dict.fromkeys(resources, machine.gpus * WHOLE)
        elif machine.gpus:
            has[names.GPU] = machine.gpus
        meta = ObjectMeta(name=machine.name, labels=machine.labels, annotations=annotations)
        return Node(meta, status=NodeStatus(allocatable=has, conditions=(NodeCondition("Ready", "True"),)))

    def _queues(self, fleet: Fleet, jobs: Sequence[TraceJob]) -> Iterator[Queue]:
        """Those that the fleet does not define deserve equal parts of the GPUs that no other deserves."""
        yield from (Queue(ObjectMeta(name=name)) for name in (names.ROOT_QUEUE, names.DEFAULT_QUEUE))
        left = fleet.gpus // WHOLE
        for queue in fleet.queues:
            spec = queue.spec
            if spec.parent in ("", names.ROOT_QUEUE) and queue.key != names.ROOT_QUEUE:
                left -= _gpus_of(spec.deserved)
            yield queue
        undefined = sorted({job.queue for job in jobs} - self._queue_names.keys())
        for number, name in enumerate(undefined):
            is_usable = name.replace("-", "").replace("_", "").isalnum() and name != names.ROOT_QUEUE
            own = self._queue_names[name] = name if is_usable else f"replay.{number}"
            deserved: ResourceList = {names.GPU: max(left, 0) // len(undefined)}
            yield Queue(ObjectMeta(name=own), QueueSpec(deserved=deserved))

    def _limits(self, needs: Needs) -> ResourceList:
        limits = self._request(needs, 1)
        return limits | {_SHARED.resource_memory_name: needs.part} if self._shared and needs.cards else limits

    def _request(self, needs: Needs, pods: int) -> ResourceList:
        gpus = {_SHARED.resource_count_name: needs.cards, _SHARED.resource_memory_name: needs.gpus}
        amounts = {CPU: needs.cpu, MEMORY: needs.memory, **(gpus if self._shared else {names.GPU: needs.cards})}
        return {name: f"{each * pods}m" if name == CPU else each * pods for name, each in amounts.items() if each}


def _is_like_the_default(config: Config) -> bool:
    """Under it, jobs of one queue and priority never evict each other."""
    own, usual = (
        ({each.name for each in one.actions}, {each.plugin for each in one.plugins})
        for one in (config, default_config())
    )
    return own[0] <= usual[0] and own[1] <= usual[1]


def number_of(job_key: str) -> int:
    return int(job_key.rpartition("-j")[2])


def cards_of(binding: Binding) -> list[int]:
    """The indexes of the shared cards that the engine gave the pod."""
    return sorted(int(share.card.partition("-")[2]) for share in shares_of(binding.grants, NVIDIA))


def _gpus_of(amounts: ResourceList) -> int:
    return parse_amounts(amounts, "spec").get(names.GPU, 0)


def _on_models(models: tuple[str, ...]) -> Affinity:
    term = NodeSelectorTerm(match_expressions=(Requirement(names.GPU_MODEL, "In", models),))
    return Affinity(NodeAffinity(NodeSelector((term,))))
