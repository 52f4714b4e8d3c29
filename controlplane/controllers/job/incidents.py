"""Reads the events that lifecycle policies match from the stored objects, and says which action is due. Pure."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from controlplane.controllers.job.roster import Roster
from controlplane.controllers.job.status import kubelets_word
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.kubernetes.pod import ContainerEnd, Pod
from scheduler.manifests.volcano.batch import LifecyclePolicy
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.jobs import needs_of, partition_size, total_replicas
from scheduler.workloads.ledger import Incident, JobLedger
from scheduler.workloads.policies import deciding_code, matching_policy
from scheduler.workloads.slots import Slot

#: Of actions that are due at the same moment the widest goes first, since it may settle the others.
_WIDEST_FIRST = (
    "CompleteJob",
    "TerminateJob",
    "AbortJob",
    "RestartJob",
    "RestartTask",
    "RestartPartition",
    "RestartPod",
)
PARTIAL_RESTARTS = _WIDEST_FIRST[-3:]
#: A creation time is cut to the second, and a timeout must not end early.
_ROUNDING_S = 1.0
#: An eviction that the scheduler announced this long ago, of a pod that is still there, has failed.
NOTE_LIFE_S = 60.0


@dataclass(frozen=True, slots=True)
class Order:
    """An action to take, and why."""

    action: str
    reason: str
    cause: str
    #: The pods that a partial restart replaces.
    slots: frozenset[Slot] = frozenset()
    #: Whether the scheduler's eviction brought it about, so that it spends no retry.
    excused: bool = False


@dataclass(frozen=True, slots=True)
class Findings:
    ledger: JobLedger
    due: Order | None = None
    #: When the next delayed action is due.
    next_at: float = math.inf
    #: The name of a pod that is newly found to be evicted, if any is.
    evicted: str = ""


def examine(roster: Roster, group: PodGroup | None, ledger: JobLedger, now: float) -> Findings:
    job = roster.job
    if not (job.spec.policies or any(task.policies for task in job.spec.tasks)):
        return Findings(replace(ledger, taken=frozenset()))
    current = {slot: pod for slot, pod in roster.staying.items() if roster.is_current(pod)}
    gone = sorted(slot for slot in ledger.counted if roster.has(slot) and slot not in roster.staying)
    ledger = _follow_evictions(roster, ledger, gone, now)

    seen = dict(_true_now(roster, current, group, ledger)) | {Incident("PodEvicted", slot): math.inf for slot in gone}
    standing = [each for each in ledger.raised if _stands(roster, each)]
    policies = {each: policy for each in (*seen, *standing) if (policy := _policy(roster, each))}
    raised = {each: ledger.raised.get(each, now) for each in policies if each.event != "PodPending"}

    watched = {task for task in roster.tasks if _policy(roster, Incident("PodEvicted", Slot(task, 0)))}
    counted = (
        slot for slot, pod in current.items() if slot.task in watched and (slot in ledger.taken or _is_at_work(pod))
    )
    ledger = replace(ledger, counted=frozenset(counted), raised=raised)
    evicted = next((roster.name(slot) for slot in gone if slot.task in watched), "")

    delays = {timeout: parse_duration(timeout or "0") for timeout in {each.timeout for each in policies.values()}}
    times = {
        each: (raised[each] if each in raised else seen[each]) + delays[policy.timeout]
        for each, policy in policies.items()
    }
    if not (due := [each for each, time in times.items() if time <= now]):
        lapses = ledger.taken_at + NOTE_LIFE_S if ledger.taken else math.inf
        return Findings(ledger, None, min([lapses, *times.values()]), evicted)

    def turn(each: Incident) -> tuple[float, int, Incident]:
        # After an outage, things are taken in the order in which they happened.
        happened = seen.get(each, math.inf) + delays[policies[each].timeout]
        return min(happened, times[each]), _WIDEST_FIRST.index(policies[each].action), each

    first = min(due, key=turn)
    ledger = replace(ledger, raised={each: since for each, since in raised.items() if each != first})
    return Findings(ledger, _order(roster, first, policies[first], _is_excused(roster, ledger, first)), evicted=evicted)


def restarts(pod: Pod) -> int:
    return sum(each.restart_count for each in (*pod.status.init_container_statuses, *pod.status.container_statuses))


def _is_at_work(pod: Pod) -> bool:
    """Kubernetes marks the live pods of a deleted node as failed, just before it deletes them."""
    disruption = pod.condition("DisruptionTarget")
    return not pod.ended or bool(pod.status.phase == "Failed" and disruption and disruption.reason == "DeletionByPodGC")


def _follow_evictions(roster: Roster, ledger: JobLedger, gone: list[Slot], now: float) -> JobLedger:
    """Of the pods that the scheduler meant to evict, those that have gone are now displaced."""
    went = ledger.taken.difference(roster.staying)
    displaced = ledger.displaced.difference(gone) | went
    taken = ledger.taken - went - roster.succeeded if now < ledger.taken_at + NOTE_LIFE_S else frozenset()
    return replace(ledger, taken=taken, displaced=frozenset(slot for slot in displaced if _awaits_run(roster, slot)))


def _is_excused(roster: Roster, ledger: JobLedger, incident: Incident) -> bool:
    """The pods of a gang that an eviction has left short fail for want of their peers."""
    if incident.event == "PodEvicted":
        return incident.slot in ledger.displaced
    # A pod that waits for another task is not missed by it, or that task could fail for ever and spend nothing.
    missed = (slot for slot in ledger.displaced if slot in roster.placed or not needs_of(roster.tasks[slot.task]))
    lacking = len(ledger.taken.union(slot for slot in missed if not roster.has_node(slot)))
    is_short = total_replicas(roster.job) - lacking < roster.job.spec.min_available
    return is_short and incident.event in ("PodFailed", "TaskFailed", "Unknown")


def _true_now(
    roster: Roster, current: dict[Slot, Pod], group: PodGroup | None, ledger: JobLedger
) -> Iterator[tuple[Incident, float]]:
    """Each incident that the objects show, with when it happened if they show that too."""
    restarted: Counter[str] = Counter()
    last_success: dict[str, float] = {}
    for slot, pod in current.items():
        if pod.status.phase == "Succeeded":
            last_success[slot.task] = max(last_success.get(slot.task, 0.0), _ended_at(pod))
        elif slot in ledger.taken:
            continue
        elif pod.status.phase == "Failed":
            codes = [end.exit_code for end in _ends(pod)]
            yield Incident("PodFailed", slot, deciding_code(roster.job, roster.tasks[slot.task], codes)), _ended_at(pod)
        else:
            restarted[slot.task] += restarts(pod)
            if pod.status.phase == "Pending" and (since := _pending_since(pod, slot in ledger.displaced)) < math.inf:
                yield Incident("PodPending", slot), since + _ROUNDING_S
    succeeded = Counter(slot.task for slot in roster.succeeded)
    for name, task in roster.tasks.items():
        if name in last_success and succeeded[name] == task.replicas:
            yield Incident("TaskCompleted", Slot(name, 0)), last_success[name]
        if restarted[name] >= task.max_retry:
            yield Incident("TaskFailed", Slot(name, 0)), math.inf
    if group and group.status.phase == "Unknown" and _may_be_split(roster, current):
        yield Incident("Unknown"), math.inf


def _pending_since(pod: Pod, displaced: bool) -> float:
    """The time that an evicted pod waits in line is not held against it."""
    if not displaced:
        return pod.metadata.created
    scheduled = pod.condition("PodScheduled")
    bound_at = scheduled.last_transition_time if scheduled and pod.spec.node_name else None
    return bound_at.timestamp() if bound_at else math.inf


def _may_be_split(roster: Roster, current: dict[Slot, Pod]) -> bool:
    """A group's phase trails a restart that keeps it, and its minimum trails the going of a pod that succeeded."""
    if roster.gone and sum(map(roster.has_node, roster.slots())) >= roster.job.spec.min_available:
        return False
    return any(map(roster.has_node, current))


def _stands(roster: Roster, incident: Incident) -> bool:
    """Whether it holds although the objects may no longer show it."""
    event, slot, _ = incident
    if event == "TaskCompleted" and (task := roster.tasks.get(slot.task)):
        return sum(each.task == task.name for each in roster.succeeded) == task.replicas
    return event in ("PodFailed", "PodEvicted") and _awaits_run(roster, slot)


def _awaits_run(roster: Roster, slot: Slot) -> bool:
    pod = roster.staying.get(slot)
    return roster.has(slot) and slot not in roster.succeeded and not (pod and pod.status.phase == "Running")


def _policy(roster: Roster, incident: Incident) -> LifecyclePolicy | None:
    """The policy that matches, unless its action has nothing to act on."""
    task = roster.tasks.get(incident.slot.task)
    policy = matching_policy(roster.job, task, incident.event, incident.exit_code)
    if policy is None or policy.action not in _WIDEST_FIRST:
        return None
    if task is None:
        return None if policy.action in PARTIAL_RESTARTS else policy
    return None if policy.action == "RestartPartition" and not partition_size(task) else policy


def _order(roster: Roster, incident: Incident, policy: LifecyclePolicy, excused: bool) -> Order:
    slots: frozenset[Slot] = frozenset()
    if policy.action in PARTIAL_RESTARTS:
        task, number = roster.tasks[incident.slot.task], _culprit(roster, incident).number
        size = {"RestartTask": task.replicas, "RestartPartition": partition_size(task), "RestartPod": 1}[policy.action]
        first = number - number % size
        slots = frozenset(Slot(task.name, each) for each in range(first, first + size))
    return Order(policy.action, incident.event, _cause(roster, incident, policy), slots, excused)


def _culprit(roster: Roster, incident: Incident) -> Slot:
    """For an event of a task, the pod that did most to bring it about."""
    pods = {slot: pod for slot, pod in roster.staying.items() if slot.task == incident.slot.task}
    if incident.event == "TaskFailed":
        return max(pods, key=lambda slot: (not pods[slot].ended, restarts(pods[slot]), slot))
    if incident.event == "TaskCompleted":
        return max(pods, key=lambda slot: (_ended_at(pods[slot]), slot), default=incident.slot)
    return incident.slot


def _cause(roster: Roster, incident: Incident, policy: LifecyclePolicy) -> str:
    event, slot, exit_code = incident
    match event:
        case "PodFailed":
            code = f" with exit code {exit_code}" if exit_code else ""
            return f"Pod {roster.name(slot)} failed{code}{kubelets_word(roster.staying.get(slot))}"
        case "PodEvicted":
            return f"Pod {roster.name(slot)} was evicted or deleted"
        case "PodPending":
            return f"Pod {roster.name(slot)} was pending for {policy.timeout}"
        case "TaskCompleted":
            return f"Every pod of task {slot.task} succeeded"
        case "TaskFailed":
            return f"Container restarts in task {slot.task} reached its maxRetry, {roster.tasks[slot.task].max_retry}"
    return "Part of the gang runs and the rest cannot be placed"


def _ends(pod: Pod) -> list[ContainerEnd]:
    """How its containers ended, and then its init containers. The kubelet sorts their statuses by name."""
    statuses = (*pod.status.container_statuses, *pod.status.init_container_statuses)
    ends = {each.name: each.state.terminated for each in statuses}
    return [end for each in (*pod.spec.containers, *pod.spec.init_containers) if (end := ends.get(each.name))]


def _ended_at(pod: Pod) -> float:
    return max((end.finished_at.timestamp() for end in _ends(pod) if end.finished_at), default=math.inf)
