"""Reads the events that lifecycle policies match from the stored objects, and says which action is due. Pure."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from controlplane.controllers.job.ledger import Incident, JobLedger, Slot
from controlplane.controllers.job.roster import Roster
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.kubernetes.pod import ContainerEnd, Pod
from scheduler.manifests.volcano.batch import LifecyclePolicy
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.jobs import partition_size
from scheduler.workloads.policies import matching_policy

#: These stand until a pod runs in their slot. The others stand for as long as they are true.
_STANDING = ("PodFailed", "PodEvicted")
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


@dataclass(frozen=True, slots=True)
class Order:
    """An action to take, and why."""

    action: str
    reason: str
    cause: str
    #: The pods that a partial restart replaces.
    slots: frozenset[Slot] = frozenset()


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
        return Findings(ledger)
    current = {slot: pod for slot, pod in roster.staying.items() if roster.is_current(pod)}
    gone = sorted(slot for slot in ledger.counted if roster.has(slot) and slot not in roster.placed)

    seen = dict(_true_now(roster, current, group)) | {Incident("PodEvicted", slot): math.inf for slot in gone}
    standing = [each for each in ledger.raised if each.event in _STANDING and _stands(roster, each.slot)]
    policies = {each: policy for each in (*seen, *standing) if (policy := _policy(roster, each))}
    raised = {each: ledger.raised.get(each, now) for each in policies if each.event != "PodPending"}

    watched = {task for task in roster.tasks if _policy(roster, Incident("PodEvicted", Slot(task, 0)))}
    # A pod that is already going counts only if it did before, which those that the controller deletes do not.
    counted = (slot for slot in roster.placed if slot.task in watched and (slot in current or slot in ledger.counted))
    ledger = replace(ledger, counted=frozenset(counted), raised=raised)
    evicted = next((roster.name(slot) for slot in gone if slot.task in watched), "")

    delays = {timeout: parse_duration(timeout or "0") for timeout in {each.timeout for each in policies.values()}}
    times = {
        each: (raised[each] if each in raised else seen[each]) + delays[policy.timeout]
        for each, policy in policies.items()
    }
    if not (due := [each for each, time in times.items() if time <= now]):
        return Findings(ledger, None, min(times.values(), default=math.inf), evicted)

    def turn(each: Incident) -> tuple[float, int, Incident]:
        # After an outage, things are taken in the order in which they happened.
        happened = seen.get(each, math.inf) + delays[policies[each].timeout]
        return min(happened, times[each]), _WIDEST_FIRST.index(policies[each].action), each

    first = min(due, key=turn)
    ledger = replace(ledger, raised={each: since for each, since in raised.items() if each != first})
    return Findings(ledger, _order(roster, first, policies[first]), evicted=evicted)


def restarts(pod: Pod) -> int:
    return sum(each.restart_count for each in (*pod.status.init_container_statuses, *pod.status.container_statuses))


def _true_now(roster: Roster, current: dict[Slot, Pod], group: PodGroup | None) -> Iterator[tuple[Incident, float]]:
    """Each incident that the objects show, with when it happened if they show that too."""
    restarted: Counter[str] = Counter()
    last_success: dict[str, float] = {}
    for slot, pod in current.items():
        if pod.status.phase == "Failed":
            yield Incident("PodFailed", slot, _end(pod).exit_code), _ended_at(pod)
        elif pod.status.phase == "Succeeded":
            last_success[slot.task] = max(last_success.get(slot.task, 0.0), _ended_at(pod))
        else:
            restarted[slot.task] += restarts(pod)
            if pod.status.phase == "Pending":
                yield Incident("PodPending", slot), pod.metadata.created + _ROUNDING_S
    succeeded = Counter(slot.task for slot, pod in roster.staying.items() if pod.status.phase == "Succeeded")
    for name, task in roster.tasks.items():
        if name in last_success and succeeded[name] == task.replicas:
            yield Incident("TaskCompleted", Slot(name, 0)), last_success[name]
        if restarted[name] >= task.max_retry:
            yield Incident("TaskFailed", Slot(name, 0)), math.inf
    if group and group.status.phase == "Unknown":
        yield Incident("Unknown"), math.inf


def _stands(roster: Roster, slot: Slot) -> bool:
    pod = roster.staying.get(slot)
    return roster.has(slot) and not (pod and pod.status.phase in ("Running", "Succeeded"))


def _policy(roster: Roster, incident: Incident) -> LifecyclePolicy | None:
    """The policy that matches, unless its action has nothing to act on."""
    task = roster.tasks.get(incident.slot.task)
    policy = matching_policy(roster.job, task, incident.event, incident.exit_code)
    if policy is None or policy.action not in _WIDEST_FIRST:
        return None
    if task is None:
        return None if policy.action in PARTIAL_RESTARTS else policy
    return None if policy.action == "RestartPartition" and not partition_size(task) else policy


def _order(roster: Roster, incident: Incident, policy: LifecyclePolicy) -> Order:
    slots: frozenset[Slot] = frozenset()
    if policy.action in PARTIAL_RESTARTS:
        task, number = roster.tasks[incident.slot.task], _culprit(roster, incident).number
        size = {"RestartTask": task.replicas, "RestartPartition": partition_size(task), "RestartPod": 1}[policy.action]
        first = number - number % size
        slots = frozenset(Slot(task.name, each) for each in range(first, first + size))
    return Order(policy.action, incident.event, _cause(roster, incident, policy), slots)


def _culprit(roster: Roster, incident: Incident) -> Slot:
    """For an event of a task, the pod that did most to bring it about."""
    pods = {slot: pod for slot, pod in roster.staying.items() if slot.task == incident.slot.task}
    if incident.event == "TaskFailed":
        return max(pods, key=lambda slot: (not pods[slot].ended, restarts(pods[slot]), slot))
    if incident.event == "TaskCompleted":
        return max(pods, key=lambda slot: (_ended_at(pods[slot]), slot))
    return incident.slot


def _cause(roster: Roster, incident: Incident, policy: LifecyclePolicy) -> str:
    event, slot, exit_code = incident
    match event:
        case "PodFailed":
            return f"Pod {roster.name(slot)} failed" + (f" with exit code {exit_code}" if exit_code else "")
        case "PodEvicted":
            return f"Pod {roster.name(slot)} was evicted or deleted"
        case "PodPending":
            return f"Pod {roster.name(slot)} was pending for {policy.timeout}"
        case "TaskCompleted":
            return f"Every pod of task {slot.task} succeeded"
        case "TaskFailed":
            return f"Container restarts in task {slot.task} reached its maxRetry, {roster.tasks[slot.task].max_retry}"
    return "Part of the gang runs and the rest cannot be placed"


def _end(pod: Pod) -> ContainerEnd:
    """How the first container ended. The kubelet sorts statuses by name, so it is looked up."""
    statuses, first = pod.status.container_statuses, pod.spec.containers[0].name if pod.spec.containers else ""
    status = next((each for each in statuses if each.name == first), None)
    return (status and status.state.terminated) or ContainerEnd()


def _ended_at(pod: Pod) -> float:
    finished = _end(pod).finished_at
    return finished.timestamp() if finished else math.inf
