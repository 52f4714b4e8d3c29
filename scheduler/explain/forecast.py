"""When a job will start: the engine is run forward, while the jobs that run end one after another."""

import heapq
import math

from msgspec.structs import replace

from scheduler.explain.answers import ExpectedStart
from scheduler.explain.outcomes import baseline, can_only_be_admitted, has_started
from scheduler.explain.remedies import reasons_in
from scheduler.explain.run_times import History, RunTime
from scheduler.explain.world import World
from scheduler.reasons.base import listed
from scheduler.reasons.causes import CauseCode
from scheduler.state.jobs import Job

#: After so many steps of one job each, ever more jobs end in each step.
EXACT_STEPS, MAX_STEPS = 20, 80


def expected_start(world: World, key: str, history: History | None = None) -> ExpectedStart:
    """Jobs that are submitted later, and may go first, are not foreseen."""
    outcome = baseline(world)
    job = world.state.jobs[key]
    reasons = reasons_in(outcome, job)
    if has_started(job) or key in outcome.started:
        return ExpectedStart(world.now, world.now, world.now, "It has its room, or gets it as soon as that is free.")
    if not reasons or any(each.permanent or each.stage in ("gang", "manifest") for each in reasons):
        return ExpectedStart(None, None, None, "Waiting alone will not start it.")
    run = _Forward(world, key, history)
    earliest, likely, latest = (run.start_in(case) for case in range(3))
    causes = {each.cause.code for reason in reasons for each in getattr(reason, "causes", ())}
    if likely is None and CauseCode.LOAD in causes:
        return ExpectedStart(None, None, None, "It waits for the nodes' measured load to fall, which is not foreseen.")
    if likely is None:
        return ExpectedStart(None, None, None, "It waits for jobs that declare no run time and have no history.")
    what = "admitted" if can_only_be_admitted(world.state.jobs[key]) else "placed"
    sources = listed(sorted(run.bases)) if run.bases else "the scheduler's own timers"
    basis = f"It is {what} then if other jobs end as expected, going by {sources}"
    # An earlier end can let another job in first, so the cases need not come out in order.
    known = [each for each in (earliest, likely, latest) if each is not None]
    return ExpectedStart(min(known), likely, latest and max(known), f"{basis}, and no new job goes ahead of it.")


class _Forward:
    def __init__(self, world: World, key: str, history: History | None) -> None:
        self._world, self._key, self._history = world, key, history
        self._run_times: dict[str, RunTime] = {}
        self.bases: set[str] = set()

    def start_in(self, case: int) -> float | None:
        world, now = self._world, self._world.now
        with world.trial(told=()):
            jobs = world.state.jobs
            self._let_pods_come_up()
            ends = {
                key: self._end(job, case, min(_began(job) or now, now), now)
                for key, job in jobs.items()
                if job.allocated
            }
            line = sorted((end, key) for key, end in ends.items() if end < math.inf)
            for step in range(MAX_STEPS):
                plan = world.settle(now)
                target = jobs[self._key]
                if has_started(target) or (can_only_be_admitted(target) and target.admitted):
                    return now
                for key in {each.job for each in plan.evictions if not has_started(jobs[each.job])}:
                    ends.pop(key, None)
                for key in sorted({each.job for each in plan.bindings} - ends.keys()):
                    ends[key] = self._end(jobs[key], case, now, now)
                    if ends[key] < math.inf:
                        heapq.heappush(line, (ends[key], key))
                line = [each for each in line if ends.get(each[1]) == each[0]] if plan.evictions else line
                heapq.heapify(line)
                now = self._advance(line, step, now, plan.wake_at)
                if now == math.inf:
                    break
        return None

    def _let_pods_come_up(self) -> None:
        """No kubelet starts them here, so their gangs would pass the ready timeout. One in trouble still does."""
        state = self._world.state
        for job in [each for each in state.jobs.values() if each.is_coming_up and not each.troubled]:
            for pod in [task.pod for task in job.placed_tasks() if task.pod.spec.node_name and not task.running]:
                state.put(replace(pod, status=replace(pod.status, phase="Running")))

    def _advance(self, line: list[tuple[float, str]], step: int, now: float, wake_at: float | None) -> float:
        """Ends the next jobs, and returns the time. The engine's own alarms count for the first few steps."""
        if wake_at and wake_at > now and step < EXACT_STEPS and not (line and line[0][0] <= wake_at):
            return wake_at
        ending, now = int(1.25 ** max(0, step - EXACT_STEPS)), now if line else math.inf
        while line and (ending > 0 or line[0][0] <= now):
            end, key = heapq.heappop(line)
            ending, now = ending - 1, max(now, end)
            self._world.remove(self._world.state.jobs[key])
            self.bases.add(self._run_times[key].basis)
        return now

    def _end(self, job: Job, case: int, began: float, now: float) -> float:
        if job.key not in self._run_times:
            self._run_times[job.key] = RunTime.of(job, self._history)
        return math.inf if job.key == self._key else began + self._run_times[job.key].total(case, max(0.0, now - began))


def _began(job: Job) -> float:
    return min(
        task.pod.status.start_time.timestamp() if task.pod.status.start_time else task.bound_at
        for task in job.placed_tasks()
    )
