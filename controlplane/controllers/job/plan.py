"""What should exist for a Volcano Job, and what its status should say. Pure.

A plan that takes an action changes only the status. Pods are made and deleted by later plans, from what was stored, so
a controller that is killed between any two writes neither forgets the action nor takes it again.
"""

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from controlplane.controllers.job.commands import order_of
from controlplane.controllers.job.incidents import Findings, Order, examine
from controlplane.controllers.job.roster import Roster
from controlplane.controllers.job.status import (
    dependency_reason,
    has_enough_successes,
    in_phase,
    judge,
    kubelets_failure,
    scheduler_reason,
    with_counts,
    with_reason,
)
from scheduler.manifests.health import is_rejected
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Manifest
from scheduler.manifests.names import INVALID_JOB
from scheduler.manifests.time.attempts import TIME_LIMIT, Attempt
from scheduler.manifests.volcano.batch import FINISHED, Job, JobPhase, JobStatus, TaskSpec
from scheduler.manifests.volcano.bus import Command
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.workloads.dependencies import startable_tasks
from scheduler.workloads.jobs import pod_group_of, total_replicas
from scheduler.workloads.ledger import MOST_NODES, JobLedger, Rejections, read_ledger, with_ledger
from scheduler.workloads.pods import holds_room, placed_at
from scheduler.workloads.policies import policy_problems
from scheduler.workloads.validation import job_problems

ACTIVE_PHASES = (None, "Pending", "Running")
#: How old a rejected pod is before it is made again. The next one may find no other node.
REMAKE_AFTER_S = 30.0
_STOPS: dict[str, JobPhase] = {"AbortJob": "Aborting", "CompleteJob": "Completing", "TerminateJob": "Terminating"}
_ENDS: dict[str | None, JobPhase] = {"Aborting": "Aborted", "Completing": "Completed", "Terminating": "Terminated"}


@dataclass(frozen=True, slots=True)
class JobPlan:
    status: JobStatus
    #: The PodGroup as it should be. With None, neither it nor the plugins' objects are to be made or changed.
    group: PodGroup | None = None
    #: The pods to make, as each task with its missing indexes.
    missing: list[tuple[TaskSpec, list[int]]] = field(default_factory=list)
    #: What to delete, once the status is stored.
    unwanted: Sequence[Manifest] = ()
    #: Whether the plugins' objects are to go.
    release: bool = False
    #: When to look again though nothing changes, in Unix seconds.
    wake_at: float = math.inf
    #: The name of a pod whose absence the status takes for an eviction.
    evicted: str = ""
    #: Whether the status's message is the scheduler's, which the PodGroup's events already have.
    relayed: bool = False


def plan_job(
    job: Job,
    group: PodGroup | None,
    pods: Sequence[Pod],
    priorities: Mapping[str, int],
    now: datetime,
    command: Command | None = None,
    successes: Sequence[Pod] = (),
) -> JobPlan:
    """`job` has its defaults, `pods` are those that it owns, and `command` is one that it can take.

    `successes` are pods that were seen to succeed since its status was last stored, and that may be gone by now.
    """
    ledger, phase = read_ledger(job.status), job.status.state.phase
    roster = Roster(job, pods, ledger.succeeded, successes)
    succeeded = roster.succeeded
    if phase == "Restarting" and not ledger.resuming:
        succeeded = succeeded - ledger.restarting if ledger.restarting else frozenset()
    ledger = dataclasses.replace(ledger, succeeded=succeeded)
    if phase == "Restarting":
        plan = _plan_restart(roster, group, ledger, now)
        # A Command waits for the restart's deletions, or pods that it was to replace would stay.
        if not command or plan.unwanted or plan.status.state.phase == "Failed":
            return plan
    if command:
        ledger = dataclasses.replace(ledger, command=command.metadata.uid)
        return JobPlan(_act(roster, job.status, ledger, order_of(command), now))
    if phase not in ACTIVE_PHASES:
        return _plan_end(roster, group, ledger, now)
    attempt = Attempt.of(group.metadata) if group else None
    if attempt and any(holds_room(pod) and placed_at(pod) <= attempt.over for pod in pods):
        status = _act(roster, job.status, ledger, Order("TerminateJob", TIME_LIMIT, ""), now)
        return JobPlan(with_reason(status, TIME_LIMIT, attempt.verdict))
    if problems := job_problems(job):
        return _plan_invalid(roster, group, ledger, "; ".join(map(str, problems)), now)
    return _plan_active(roster, group, ledger, priorities, now)


def _plan_invalid(roster: Roster, group: PodGroup | None, ledger: JobLedger, problem: str, now: datetime) -> JobPlan:
    """Volcano starts some Jobs that Pumice refuses. Such a one may end, but no pod is made or restarted for it."""
    job = roster.job
    status = in_phase(job, job.status, job.status.state.phase or "Pending", now)
    status, found = with_counts(status, roster), Findings(ledger)
    if not (roster.pods or roster.gone):
        return JobPlan(with_reason(status, INVALID_JOB, problem))
    every_policy = (job.spec.policies, *(task.policies for task in job.spec.tasks))
    if not any(any(policy_problems(policies, "")) for policies in every_policy):
        found = examine(roster, group, ledger, now.timestamp())
    if found.due and not has_enough_successes(job, status):
        if found.due.action in _STOPS:
            return JobPlan(_act(roster, status, found.ledger, found.due, now), evicted=found.evicted)
        # The restart is still owed if the Job is repaired.
        return JobPlan(with_reason(status, INVALID_JOB, problem))
    phase, shortfall = judge(job, status)
    if phase == "Completed" or (phase == "Failed" and found.next_at == math.inf):
        return _plan_finish(in_phase(job, status, phase, now), ledger, shortfall)
    status = in_phase(job, with_ledger(status, found.ledger), "Pending" if phase == "Pending" else "Running", now)
    return JobPlan(with_reason(status, INVALID_JOB, problem), wake_at=found.next_at, evicted=found.evicted)


def _plan_active(
    roster: Roster, group: PodGroup | None, ledger: JobLedger, priorities: Mapping[str, int], now: datetime
) -> JobPlan:
    job = roster.job
    status = with_counts(job.status, roster)
    found = examine(roster, group, ledger, now.timestamp())
    if found.due and not has_enough_successes(job, status):
        return JobPlan(_act(roster, status, found.ledger, found.due, now), evicted=found.evicted)

    admitted = group is not None and group.status.phase not in (None, "Pending")
    phase, shortfall = judge(job, status) if admitted or roster.pods or roster.gone else ("Pending", "")
    if phase == "Failed" and found.next_at < math.inf:
        # A delayed action may yet restart the pods.
        phase = "Running"
    status = in_phase(job, status, phase, now)
    failure = kubelets_failure(roster) if status.failed else ""
    if phase in FINISHED:
        return _plan_finish(status, ledger, f"{shortfall}. {failure}" if shortfall and failure else shortfall)

    startable = startable_tasks(job, roster.ready()) if admitted else []
    missing = [(task, indexes) for task in startable if (indexes := roster.absent(task.name))]
    unwanted: list[Manifest] = [*roster.surplus]
    if group and _is_spent(group, roster):
        unwanted.append(group)
        missing = []
    # The pod is made again only once its eviction is stored, since the gap is the only evidence.
    if found.evicted:
        missing = []
    # No policy answers these, and the other pods would hold their GPUs while they wait for them.
    rejected = [pod for pod in roster.staying.values() if is_rejected(pod)] if found.next_at == math.inf else []
    remake_at = min((pod.metadata.created + REMAKE_AFTER_S for pod in rejected), default=math.inf)
    ledger = _with_failures(roster, found.ledger) if rejected else found.ledger
    if remake_at <= now.timestamp():
        unwanted += rejected
        remake_at, ledger = math.inf, _with_rejections(ledger, rejected, now)
    relayed = scheduler_reason(roster, group)
    reason = relayed or (dependency_reason(roster) if admitted else None) or ("PodFailed" if failure else "", failure)
    return JobPlan(
        with_reason(with_ledger(status, ledger), *reason),
        pod_group_of(job, priorities, roster.gone),
        missing,
        _undeleted(unwanted),
        wake_at=min(found.next_at, remake_at),
        evicted=found.evicted,
        relayed=relayed is not None,
    )


def _plan_finish(status: JobStatus, ledger: JobLedger, shortfall: str) -> JobPlan:
    status = with_ledger(status, _lasting(ledger))
    return JobPlan(with_reason(status, "TooFewSucceeded" if shortfall else "", shortfall))


def _lasting(ledger: JobLedger) -> JobLedger:
    """What outlives a run."""
    return JobLedger(command=ledger.command, succeeded=ledger.succeeded)


def _is_spent(group: PodGroup, roster: Roster) -> bool:
    """Whether the group is of an earlier run, so that new pods need a new one, admitted afresh."""
    return bool(group.metadata.deletion_timestamp) or (group.status.phase == "Completed" and not roster.pods)


def _act(roster: Roster, status: JobStatus, ledger: JobLedger, order: Order, now: datetime) -> JobStatus:
    """The status that records the action."""
    job, resuming = roster.job, order.action == "ResumeJob"
    if order.slots:
        ledger = dataclasses.replace(
            ledger,
            counted=ledger.counted - order.slots,
            raised={
                each: since
                for each, since in ledger.raised.items()
                if each.slot not in order.slots or not each.event.startswith("Pod")
            },
            restarting=order.slots,
            succeeded=ledger.succeeded - order.slots,
            taken=ledger.taken - order.slots,
            displaced=ledger.displaced - order.slots,
        )
    else:
        ledger = JobLedger(command=ledger.command) if order.action == "RestartJob" else _lasting(ledger)
        ledger = dataclasses.replace(ledger, resuming=resuming)
        status = replace(status, version=status.version + 1)
    ledger = _with_failures(roster, ledger)
    message, restarts = f"{order.cause}: {order.action}", not (resuming or order.action in _STOPS)
    if restarts and order.excused:
        ledger = dataclasses.replace(ledger, excused=True, displaced=ledger.displaced | (order.slots or roster.slots()))
        message += ", which spends no retry, since it follows an eviction by the scheduler"
    elif restarts:
        status = replace(status, retry_count=status.retry_count + 1)
        message += f", which brings retryCount to {status.retry_count} of maxRetry {job.spec.max_retry}"
    status = in_phase(job, status, _STOPS.get(order.action, "Restarting"), now)
    return with_reason(with_ledger(status, ledger), order.reason, message)


def _with_failures(roster: Roster, ledger: JobLedger) -> JobLedger:
    failed = sorted(pod.spec.node_name for pod in roster.staying.values() if pod.status.phase == "Failed")
    before = read_ledger(roster.job.status)
    failed_on = dict.fromkeys(filter(None, (*failed, *before.failed_on)))
    return dataclasses.replace(ledger, failed_on=tuple(failed_on), rejections=before.rejections)


def _with_rejections(ledger: JobLedger, pods: Sequence[Pod], now: datetime) -> JobLedger:
    before = ledger.rejections
    if before.times and any(pod.metadata.uid == before.pod for pod in pods):
        return ledger
    nodes = tuple(dict.fromkeys((*sorted(pod.spec.node_name for pod in pods), *before.nodes)))[:MOST_NODES]
    rejections = Rejections(before.times + 1, int(now.timestamp()), nodes, pods[-1].metadata.uid)
    return dataclasses.replace(ledger, rejections=rejections)


def _plan_restart(roster: Roster, group: PodGroup | None, ledger: JobLedger, now: datetime) -> JobPlan:
    job, whole = roster.job, not ledger.restarting
    if job.status.retry_count >= job.spec.max_retry and not (ledger.resuming or ledger.excused):
        status = in_phase(job, with_ledger(job.status, _lasting(ledger)), "Failed", now)
        message = f"{status.state.message}. No retry is left".removeprefix(". ")
        return JobPlan(with_reason(with_counts(status, roster), "MaxRetryReached", message))

    leaving = {
        slot: pod
        for slot, pod in roster.placed.items()
        if (whole or slot in ledger.restarting) and not (ledger.resuming and pod.ended)
    }
    status = with_counts(with_ledger(job.status, ledger), roster, leaving)
    # The group is the Job's place in line, which a victim keeps.
    stale_group = [group] if group and whole and not ledger.excused else []
    unwanted = _undeleted([*leaving.values(), *roster.surplus, *stale_group])
    # Pods that are slow to go hold up the Job only while it cannot reach its minimum without their names.
    if not (unwanted or stale_group) and (not leaving or total_replicas(job) - len(leaving) >= job.spec.min_available):
        ledger = dataclasses.replace(ledger, restarting=frozenset(), resuming=False, excused=False)
        status = with_reason(in_phase(job, with_ledger(status, ledger), "Pending", now), "", "")
    return JobPlan(status, unwanted=unwanted, release=whole)


def _plan_end(roster: Roster, group: PodGroup | None, ledger: JobLedger, now: datetime) -> JobPlan:
    job, status = roster.job, roster.job.status
    phase, live = status.state.phase, [pod for pod in roster.pods if not pod.ended]
    # Once nothing is live the counts are final, so that they outlast the pods.
    if live or phase in _ENDS or status.pending or status.running or status.terminating or status.unknown:
        status = with_counts(with_ledger(status, _lasting(ledger)), roster)
    if phase in _ENDS and not live:
        status = in_phase(job, status, _ENDS[phase], now)
    ttl, ended = job.spec.ttl_seconds_after_finished, status.state.last_transition_time
    expiry = ended.timestamp() + ttl if phase in FINISHED and ttl is not None and ended else math.inf
    if expiry <= now.timestamp():
        return JobPlan(job.status, unwanted=[job])
    return JobPlan(status, unwanted=_undeleted([*live, group] if group else live), release=True, wake_at=expiry)


def _undeleted(objects: Iterable[Manifest]) -> list[Manifest]:
    return [each for each in objects if not each.metadata.deletion_timestamp]
