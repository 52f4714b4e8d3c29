"""Which Commands a Job takes. Pure."""

from collections.abc import Iterable

from controlplane.controllers.job.incidents import PARTIAL_RESTARTS, Order
from scheduler.manifests.kinds import JOB, QUEUE
from scheduler.manifests.meta import object_key
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.bus import Command

_UNDER_WAY = ("Pending", "Running", "Restarting")
#: The phases in which each action can be taken.
_PHASES = {
    "AbortJob": _UNDER_WAY,
    "ResumeJob": ("Aborted", "Aborting"),
    "RestartJob": _UNDER_WAY,
    "TerminateJob": (*_UNDER_WAY, "Aborting", "Aborted"),
    "CompleteJob": _UNDER_WAY,
}
MAX_NOTE = 200


def target_keys(command: Command) -> tuple[str, ...]:
    """The key under which it is handled; none if it is a Queue's or is already going."""
    if command.target.kind == QUEUE.name or command.metadata.deletion_timestamp:
        return ()
    return (object_key(command.metadata.namespace, command.target.name),)


def oldest(commands: Iterable[Command]) -> Command | None:
    return min(commands, key=issue_order, default=None)


def issue_order(command: Command) -> tuple[float, int, str]:
    """Creation times are whole seconds. Versions, which are numbers, order the Commands within one."""
    version = command.metadata.resource_version
    return command.metadata.created, len(version), version


def objection(command: Command, job: Job | None) -> str:
    """Why the Command cannot run, or "" if it can."""
    action, target = command.action, command.target
    if target.kind != JOB.name:
        return f"target.kind: {target.kind[:64]!r} takes no Commands; use Job or Queue"
    if job is None:
        return f"target.name: namespace {command.metadata.namespace} has no Job {target.name[:253]!r}"
    if action not in _PHASES:
        problem = "needs the pod that a policy's event gives it" if action in PARTIAL_RESTARTS else "is unknown"
        return f"action: {action[:64]!r} {problem}; use one of {', '.join(_PHASES)}"
    if (phase := job.status.state.phase or "Pending") not in _PHASES[action]:
        return f"action: the Job is {phase}, and {action} is for one that is {' or '.join(_PHASES[action])}"
    return ""


def order_of(command: Command) -> Order:
    note = ": ".join(filter(None, (command.reason, command.message)))[:MAX_NOTE]
    return Order(command.action, "CommandIssued", note or "Asked for with kubectl or vcctl")
