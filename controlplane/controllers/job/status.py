"""A Job's counts, the phase that they lead to, and why it waits. Pure."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from controlplane.controllers.job.roster import Roster
from scheduler.manifests.duration import format_duration
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.names import EXPECTED_START
from scheduler.manifests.volcano.batch import FINISHED, Job, JobCondition, JobPhase, JobState, JobStatus, TaskState
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.dependencies import awaited_tasks, needs_any
from scheduler.workloads.jobs import task_minimum, total_replicas
from scheduler.workloads.slots import Slot

MAX_CONDITIONS = 20
MAX_NAMED_TASKS = 5
MAX_QUOTED = 300
_NO_ROOM = "NotEnoughResources"


def with_counts(status: JobStatus, roster: Roster, leaving: Collection[Slot] = ()) -> JobStatus:
    phases = {slot: pod.status.phase for slot, pod in roster.staying.items()}
    phases |= dict.fromkeys(roster.remembered, "Succeeded")
    tally = Counter((slot.task, phase) for slot, phase in phases.items() if slot not in leaving)
    by_task: dict[str, dict[str, int]] = {}
    totals: Counter[str] = Counter()
    for (task, phase), count in tally.items():
        by_task.setdefault(task, {})[phase] = count
        totals[phase] += count
    return replace(
        status,
        min_available=roster.job.spec.min_available,
        pending=totals["Pending"],
        running=totals["Running"],
        succeeded=totals["Succeeded"],
        failed=totals["Failed"],
        unknown=totals["Unknown"],
        terminating=len(roster.surplus) + sum(slot in leaving or slot not in phases for slot in roster.placed),
        task_status_count={task: TaskState(counts) for task, counts in by_task.items()},
    )


def with_reason(status: JobStatus, reason: str, message: str) -> JobStatus:
    return replace(status, state=replace(status.state, reason=reason, message=message))


def in_phase(job: Job, status: JobStatus, phase: JobPhase, now: datetime) -> JobStatus:
    """Keeps the reason."""
    if phase == status.state.phase:
        return status
    now = now.replace(microsecond=0)
    state = JobState(phase, status.state.reason, status.state.message, now)
    conditions = (*status.conditions, JobCondition(phase, now))[-MAX_CONDITIONS:]
    ended = phase in (*FINISHED, "Aborted") and job.metadata.created
    duration = format_duration(max(0.0, now.timestamp() - job.metadata.created)) if ended else ""
    return replace(status, state=state, conditions=conditions, running_duration=duration)


def has_enough_successes(job: Job, counts: JobStatus) -> bool:
    return job.spec.min_success is not None and counts.succeeded >= job.spec.min_success


def judge(job: Job, counts: JobStatus) -> tuple[JobPhase, str]:
    """The phase that the counts lead to, and what fell short if it is a failure."""
    spec, replicas = job.spec, total_replicas(job)
    ended = counts.succeeded + counts.failed
    if has_enough_successes(job, counts):
        return "Completed", ""
    if replicas and ended == replicas:
        shortfall = _shortfall(job, counts)
        return "Failed" if shortfall else "Completed", shortfall
    if counts.running + ended >= spec.min_available:
        return "Running", ""
    if job.status.state.phase == "Running" and counts.pending <= replicas - spec.min_available:
        return "Running", ""
    return "Pending", ""


def scheduler_reason(roster: Roster, group: PodGroup | None) -> tuple[str, str] | None:
    # As in Volcano, the condition may stay on a group that has since started.
    if group is None or group.status.phase in ("Running", "Completed"):
        return None
    for condition in group.status.conditions:
        if condition.type == "Unschedulable" and condition.status == "True":
            specific = condition.reason not in ("", _NO_ROOM)
            reason = condition.reason if specific else _closer_reason(roster, group)
            start = (each.message for each in group.status.conditions if each.type == EXPECTED_START)
            return (reason, " ".join((condition.message, *start))) if reason else None
    return None


def dependency_reason(roster: Roster) -> tuple[str, str] | None:
    for name, needs in awaited_tasks(roster.job, roster.ready()).items():
        if roster.absent(name):
            joint = " or " if needs_any(roster.tasks[name]) else " and "
            wanted = [f"{task_minimum(roster.tasks[each])} of {each}" for each in needs[:MAX_NAMED_TASKS]]
            message = f"Task {name} starts once these pods are ready or have succeeded: {joint.join(wanted)}"
            failed = (slot for slot, pod in roster.staying.items() if pod.status.phase == "Failed")
            if first := min((slot for slot in failed if slot.task in needs), default=None):
                message += f". Pod {roster.name(first)} has failed; delete it to have it run again"
            return "WaitingForTasks", message
    return None


def kubelets_word(pod: Pod | None) -> str:
    """Why the kubelet rejected or evicted the pod, in brackets after a space, or ""."""
    if not (pod and pod.status.reason):
        return ""
    return f" ({': '.join(filter(None, (pod.status.reason, pod.status.message.strip())))[:MAX_QUOTED]})"


def kubelets_failure(roster: Roster) -> str:
    """A sentence about the first pod that the kubelet has failed, or ""."""
    failed = (slot for slot, pod in roster.staying.items() if pod.status.reason and pod.status.phase == "Failed")
    first = min(failed, default=None)
    return f"Pod {roster.name(first)} failed{kubelets_word(roster.staying[first])}" if first else ""


def _closer_reason(roster: Roster, group: PodGroup) -> str:
    """A PodGroup's condition has one reason for every wait, as in Volcano. Its phase and its pods tell more."""
    if group.status.phase in (None, "Pending"):
        return "NotAdmitted"
    conditions = (pod.condition("PodScheduled") for pod in roster.staying.values() if not pod.spec.node_name)
    reasons = {each.reason for each in conditions if each and each.status == "False"}
    if group.status.phase == "Inqueue" and not reasons:
        # The condition is left from the wait for admission.
        return ""
    return min(reasons - {"", "Unschedulable"}, default=_NO_ROOM)


def _shortfall(job: Job, counts: JobStatus) -> str:
    spec = job.spec
    needed = max(spec.min_available, spec.min_success or 0)
    if counts.succeeded < needed:
        return f"{counts.succeeded} of {total_replicas(job)} pods succeeded, and the Job needs {needed}"
    if spec.min_available >= sum(task_minimum(task) for task in spec.tasks):
        for task in spec.tasks:
            succeeded = counts.task_status_count.get(task.name, TaskState()).phase.get("Succeeded", 0)
            if succeeded < (minimum := task_minimum(task)):
                return f"{succeeded} of {task.replicas} pods of task {task.name} succeeded, and it needs {minimum}"
    return ""
