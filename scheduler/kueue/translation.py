"""Workloads as PodGroups with their pods, and ClusterQueues as Queues. Quota stays Kueue's matter."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from scheduler.kueue import heroes
from scheduler.kueue.manifests import POD_SET, QUOTA_RESERVED, PodSet, Workload, WorkloadAdmission
from scheduler.kueue.nodes import domains, drain_taint, engine_node
from scheduler.kueue.quota import Usage
from scheduler.kueue.view import View
from scheduler.manifests.kubernetes.core import PriorityClass
from scheduler.manifests.kubernetes.pod import Pod, PodSpec, PodStatus
from scheduler.manifests.meta import Manifest, ManifestError, ObjectMeta
from scheduler.manifests.names import GROUP_NAME, HERO_ENABLED, HOSTNAME
from scheduler.manifests.scope import Scope
from scheduler.manifests.selectors import tolerates
from scheduler.manifests.volcano.scheduling import (
    NetworkTopology,
    Phase,
    PodGroup,
    PodGroupSpec,
    PodGroupStatus,
    Queue,
    QueueStatus,
)
from scheduler.state.drains.record import DrainRecord

#: No real pod can name this scheduler, so the engine can evict only what is translated here.
SCOPE = Scope(scheduler_names=("(kueue)",))
#: The deadline of a pod that its job's controller has yet to delete.
_SOME_TIME = datetime(9000, 1, 1, tzinfo=UTC)


class Translation:
    def __init__(self, view: View, priority_class: str, starting: Mapping[str, str]) -> None:
        """`starting` has, by hero and in order, the domain or flavor that it is about to get, which the view lacks."""
        self._view, self._class = view, priority_class
        self._waiting: dict[str, Workload] = {}
        self._promised: Usage = Counter()
        self.objects: list[Manifest] = [*map(engine_node, view.nodes.values()), *domains(view), *view.budgets.values()]
        #: By key, why a hero gets no drain whatever the nodes hold.
        self.obstacles: dict[str, str] = {}
        hero_class = view.priority_classes.get(priority_class)
        self._priorities = {priority_class: hero_class.value if hero_class else 0}
        self._queues = set(view.cluster_queues)
        self.objects += (pod for pod in view.bound_pods.get("", ()) if not pod.ended)
        for workload in view.workloads.values():
            self._add(workload)
        self._add_in_turn(starting)
        self.objects += (PriorityClass(ObjectMeta(name=name), value) for name, value in self._priorities.items())
        for name in self._queues:
            labels = {HERO_ENABLED: "true"} if name in view.opted_in else {}
            self.objects.append(Queue(ObjectMeta(name=name, labels=labels), status=QueueStatus("Open")))

    def _add(self, workload: Workload) -> None:
        is_hero = heroes.is_hero(self._view, workload, self._class)
        pods = [pod for pod in self._view.bound_pods.get(workload.key, ()) if not pod.ended]
        staying = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        self.objects += (pod for pod in pods if pod.metadata.deletion_timestamp)
        if admission := workload.admission:
            self._add_admitted(workload, admission, staying, is_hero)
            return
        self.objects += (replace(pod, metadata=replace(pod.metadata, deletion_timestamp=_SOME_TIME)) for pod in staying)
        if is_hero:
            self._waiting[workload.key] = workload
        elif workload.drain_record:
            self._add_group(workload, "Pending", [], PodGroupSpec())

    def _add_in_turn(self, starting: Mapping[str, str]) -> None:
        """Quota is held only for a hero that is about to get room, so one that cannot is in nobody's way."""
        records = {key: DrainRecord.read(each.drain_record) for key, each in self._waiting.items()}
        by_start = sorted(records, key=lambda key: (records[key].started, -self._waiting[key].spec.priority, key))
        domains = {key: records[key].domain for key in by_start if records[key].domain} | dict(starting)
        for key in dict.fromkeys([*domains, *self._waiting]):
            if hero := self._waiting.get(key):
                self._add_waiting(hero, domains.get(key, ""))

    def _add_waiting(self, hero: Workload, domain: str) -> None:
        try:
            demand = heroes.demand_of(self._view, hero, self._promised)
        except (heroes.NoDrain, ManifestError) as error:
            self.obstacles[hero.key] = str(error) if isinstance(error, heroes.NoDrain) else f"It is set aside: {error}."
            self._add_group(hero, "Pending", [], PodGroupSpec(network_topology=NetworkTopology()))
            return
        for resource, amount in heroes.request_of(heroes.required_sets(hero)).items() if domain else ():
            self._promised[self._view.queue_of(hero), domain.partition("/")[0], resource] += amount
        pods = [
            _stand_in(hero, each, str(index), each.template.spec, index // heroes.slice_size(each))
            for each in demand.pod_sets
            for index in range(each.count)
        ]
        spec = PodGroupSpec(network_topology=NetworkTopology("hard", demand.tier), sub_group_policy=demand.subgroups)
        self._add_group(hero, "Inqueue", pods, spec)

    def _add_admitted(self, workload: Workload, admission: WorkloadAdmission, real: list[Pod], is_hero: bool) -> None:
        """Kueue counts the room of its assignment as taken, whether or not the pods are there."""
        awaited = list(self._awaited(workload, admission, real))
        spec = PodGroupSpec(network_topology=NetworkTopology() if is_hero else None)
        if is_hero and workload.drain_record and awaited and not self._has_started(workload):
            # Its domain stays tainted until it is bound, or pods that are not Kueue's could take the room.
            self._add_group(workload, "Inqueue", [*real, *map(self._unbound, awaited)], spec)
        elif workload.drain_record or ((real or awaited) and self._may_be_evicted(workload, admission)):
            self._add_group(workload, "Running", [*real, *awaited], spec)
        else:
            self.objects += (*real, *awaited)

    def _awaited(self, workload: Workload, admission: WorkloadAdmission, real: list[Pod]) -> Iterator[Pod]:
        there = Counter((pod.metadata.labels.get(POD_SET), pod.spec.node_name) for pod in real)
        pod_sets = {each.name: each for each in workload.spec.pod_sets}
        for assignment in (each for each in admission.pod_set_assignments if each.name in pod_sets):
            pod_set = pod_sets[assignment.name]
            for host, count in assignment.topology_assignment.hosts():
                if node := self._view.node_of_host.get(host):
                    for index in range(there[pod_set.name, node], min(count, heroes.MOST_PODS)):
                        spec = replace(heroes.as_kueue_sees(pod_set.template.spec), node_name=node)
                        yield _stand_in(workload, pod_set, f"{node}/{index}", spec)

    def _has_started(self, hero: Workload) -> bool:
        pods = self._view.bound_pods.get(hero.key, ())
        bound = Counter(pod.metadata.labels.get(POD_SET) for pod in pods if not pod.metadata.deletion_timestamp)
        assigned = {each.name: each for each in hero.admission.pod_set_assignments} if hero.admission else {}
        return all(
            bound[each.name] >= sum(count for _, count in assigned[each.name].topology_assignment.hosts())
            for each in heroes.required_sets(hero)
            if each.name in assigned
        )

    def _unbound(self, pod: Pod) -> Pod:
        node = self._view.nodes[pod.spec.node_name]
        host = {HOSTNAME: node.metadata.labels.get(HOSTNAME, node.key)}
        flavors = self._view.flavors.values()
        tolerations = (*pod.spec.tolerations, *(each for flavor in flavors for each in flavor.spec.tolerations))
        spec = replace(pod.spec, node_name="", node_selector=host, tolerations=tolerations)
        return replace(pod, spec=spec, status=PodStatus(nominated_node_name=node.key))

    def _may_be_evicted(self, workload: Workload, admission: WorkloadAdmission) -> bool:
        """Nothing would stop one that has no job, and one that tolerates the taint would be put straight back."""
        view = self._view
        flavors = {name for each in admission.pod_set_assignments for name in each.flavors.values()}
        tolerations = [each for pod_set in workload.spec.pod_sets for each in pod_set.template.spec.tolerations]
        tolerations += (each for name in flavors & view.flavors.keys() for each in view.flavors[name].spec.tolerations)
        may_return = any(tolerates(tolerations, drain_taint(queue)) for queue in view.opted_in)
        return bool(workload.metadata.owner_references) and not may_return

    def _add_group(self, workload: Workload, phase: Phase, pods: Sequence[Pod], spec: PodGroupSpec) -> None:
        """Kueue evicts a Workload whole, so its minimum is all of its pods."""
        meta, queue = workload.metadata, self._view.queue_of(workload)
        priority_class = self._class if heroes.has_class(workload, self._class) else f"({workload.spec.priority})"
        self._priorities.setdefault(priority_class, workload.spec.priority)
        self._queues.update(filter(None, [queue]))
        spec = replace(spec, min_member=max(1, len(pods)), queue=queue, priority_class_name=priority_class)
        own = replace(_identity(meta), creation_timestamp=meta.creation_timestamp, annotations=workload.drain_record)
        self.objects.append(PodGroup(own, spec, PodGroupStatus(phase)))
        self.objects += (
            Pod(
                replace(pod.metadata, annotations={GROUP_NAME: meta.name}),
                replace(pod.spec, scheduler_name=SCOPE.scheduler_names[0]),
                pod.status,
            )
            for pod in pods
        )


def _stand_in(workload: Workload, pod_set: PodSet, suffix: str, spec: PodSpec, slice: int = 0) -> Pod:
    """For a pod that does not exist yet. No real pod can have its name, and each admission gives it a new uid."""
    meta, since = workload.metadata, workload.condition(QUOTA_RESERVED).last_transition_time
    name = f"{meta.name}/{pod_set.name}/{suffix}"
    labels = {heroes.SET: pod_set.name, heroes.SLICE: str(slice)}
    return Pod(ObjectMeta(name=name, namespace=meta.namespace, uid=f"{meta.uid}/{name}/{since}", labels=labels), spec)


def _identity(meta: ObjectMeta) -> ObjectMeta:
    return ObjectMeta(name=meta.name, namespace=meta.namespace, uid=meta.uid)
