"""Searching for small sets of changes with which the engine places a job."""

from collections import deque
from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.engine.planning.outlook import waiting_helps
from scheduler.explain.answers import Proof, Remedy, Step, StepCode
from scheduler.explain.changes.base import Change
from scheduler.explain.changes.blockers import planned_before
from scheduler.explain.changes.proposals import Proposer
from scheduler.explain.changes.rivals import claimants_on
from scheduler.explain.changes.room import WaitForJobs
from scheduler.explain.outcomes import (
    Settlement,
    baseline,
    baseline_for,
    can_only_be_admitted,
    has_started,
    more_evicted,
    reasons_in,
    ref_of,
    settled,
)
from scheduler.explain.timetable import stays_by_job
from scheduler.explain.world import World
from scheduler.manifests.meta import ManifestError
from scheduler.reasons.base import counted
from scheduler.reasons.kept import clock_text
from scheduler.reasons.redaction import Redactor
from scheduler.state.jobs import Job

MAX_STEPS, MAX_ROUNDS, MAX_TRIALS = 4, 8, 60
#: Longer combinations are looked for only until this many remedies are known.
ENOUGH = 2
#: With more waiting jobs than this, a change is first tried without those that stand still anyway.
FEW_WAITING = 30
#: In waiting jobs looked at. Past the first, the search ends once it has a remedy; past the second, in any case.
ENOUGH_EFFORT, MAX_EFFORT = 1_500, 15_000
_EFFORT = {"job-owner": 0, "tenant-owner": 1, "time": 2, "admin": 3}

Changes = tuple[Change, ...]


class _Lead(NamedTuple):
    changes: Changes
    rounds: int
    #: Whether every waiting job has to be looked at in full.
    in_full: bool


class _Result(NamedTuple):
    remedy: Remedy | None
    #: If it does not work: what might be added to it.
    further: Sequence[Change] = ()
    #: Whether nothing happens to any other job that would not anyway.
    is_quiet: bool = False


class RemedySearch:
    def __init__(self, world: World, key: str, max_trials: int = MAX_TRIALS, redactor: Redactor | None = None) -> None:
        self._redactor = redactor
        self._world, self._key, self._baseline = world, key, baseline_for(world, key)
        self._failed: set[frozenset[Change]] = {frozenset()}
        self._trials_left, self._effort_before = max_trials, world.state.effort
        self._is_crowded = world.is_crowded
        self._focus: frozenset[str] | None = None
        if self._is_crowded or len(self._baseline.reasons) > FEW_WAITING:
            self._focus = frozenset({key}) if self._is_crowded else self._baseline.moved | {key}

    def run(self) -> Iterator[list[Remedy]]:
        """All that are known, whenever one is found.

        Breadth first: a change that is not enough is extended by what the job then waits for.
        """
        found: dict[Changes, Remedy] = {}
        line: deque[_Lead] = deque([_Lead((), 0, False)])
        if self._focus and (turn := self._wait_for_its_turn()):
            found[turn[0]] = turn[1]
            yield self._ranked(found)
        seen: set[frozenset[Change]] = set()
        #: In a crowded world, what only a trial in full can prove comes last.
        unproven: deque[_Lead] = deque()
        while (line or unproven) and self._may_go_on(found):
            changes, rounds, in_full = (line or unproven).popleft()
            is_needless = any(
                _targets(each) <= _targets(changes) for each in found if not _is_alternative(each, changes)
            )
            if is_needless or (len(found) >= ENOUGH and len(changes) > max(map(len, found))):
                continue
            in_full = in_full or self._focus is None
            result = self._try(changes, in_full, propose=rounds < MAX_ROUNDS)
            if result.remedy and changes:
                if not (in_full and self._is_crowded):
                    changes, result = self._shrunk(changes, result, in_full)
                if self._is_crowded and not in_full:
                    if not (result.is_quiet and self._try(changes, False, against_claimants=True).remedy):
                        unproven.append(_Lead(changes, MAX_ROUNDS, True))
                        continue
                elif not in_full:
                    in_full, result = True, self._try(changes, True, propose=rounds < MAX_ROUNDS)
                if result.remedy:
                    found[changes] = self._dated(result.remedy, changes)
                    yield self._ranked(found)
            for change in result.further:
                longer = _extended(changes, change)
                if len(longer) <= MAX_STEPS and frozenset(longer) not in seen:
                    seen.add(frozenset(longer))
                    # The same changes, only larger, are as short as before and go first, unless that is dear.
                    is_dear = self._is_crowded or (in_full and self._focus)
                    goes_first = len(longer) == len(changes) and not is_dear
                    (line.appendleft if goes_first else line.append)(_Lead(longer, rounds + 1, in_full))

    def _ranked(self, found: dict[Changes, Remedy]) -> list[Remedy]:
        remedies = list({each.message: each for each in found.values()}.values())
        if any(_has(each, StepCode.LIMIT_RUNTIME) and not _has(each, StepCode.ADD_NODES) for each in remedies):
            remedies = [each for each in remedies if not _has(each, StepCode.ADD_NODES)]  # idle ones would do
        return sorted(remedies, key=_disruption)

    def _wait_for_its_turn(self) -> tuple[Changes, Remedy] | None:
        """On a long line, room that comes free goes to others first. So the plan over time says what to wait for."""
        world, job = self._world, self._world.state.jobs[self._key]
        reasons = reasons_in(self._baseline, job)
        if not waiting_helps(job, reasons) or job.queue not in world.state.queues.records:
            return None
        stays = stays_by_job(world, self._key)
        start = stay.start if (stay := stays.get(self._key)) else None
        awaited = planned_before(world.state, job, stays, reasons) if start else []
        change = WaitForJobs(tuple(map(ref_of, awaited)), in_turn=True)
        for _ in range(MAX_ROUNDS):
            remedy, further, _ = self._try((change,), not self._is_crowded, propose=True)
            if remedy:
                (step,) = remedy.steps
                if not (step.jobs or step.ahead):
                    return None
                is_as_planned = len(change.jobs) == len(awaited)
                return (change,), self._dated(remedy, (change,), start, is_as_planned=is_as_planned)
            was = change
            for each in further:
                change = each.after(change) if isinstance(each, WaitForJobs) else change
            if change == was:
                break
        return None

    def _dated(
        self, remedy: Remedy, changes: Changes, start: float | None = None, is_as_planned: bool = False
    ) -> Remedy:
        """Says when the jobs to wait for are expected to have ended, which is not before `start`."""
        refs = [ref for each in changes if isinstance(each, WaitForJobs) for ref in each.jobs]
        stays = stays_by_job(self._world, self._key) if refs else {}
        ends = [stay.end if (stay := stays.get(f"{ref.namespace}/{ref.group}")) else None for ref in refs]
        if any(step.ahead for step in remedy.steps) or start:
            ends = [start] if is_as_planned else [start, *ends]
        if not ends or None in ends:
            return remedy
        until = int(max(filter(None, ends)))
        steps = (
            replace(step, message=f"{step.message} That should be by about {clock_text(until)}.", until=until)
            if step.code is StepCode.WAIT_FOR_JOBS
            else step
            for step in remedy.steps
        )
        return replace(remedy, steps=tuple(steps))

    def _may_go_on(self, found: dict[Changes, Remedy]) -> bool:
        spent = self._world.state.effort - self._effort_before
        has_enough = self._focus and any(not step.ahead for each in found.values() for step in each.steps)
        return self._trials_left > 0 and spent < (ENOUGH_EFFORT if has_enough else MAX_EFFORT)

    def _try(self, changes: Changes, in_full: bool, propose: bool = False, against_claimants: bool = False) -> _Result:
        world, key = self._world, self._key
        self._trials_left -= 1
        before = baseline(world) if in_full else self._baseline
        with world.trial(only=None if in_full else self._focus, told={key}, sifted=not in_full):
            if (steps := self._apply(changes)) is None:
                return _Result(None)
            outcome = settled(world)
            if not (job := world.state.jobs.get(key)):
                return _Result(None)
            if against_claimants and has_started(job) and (rivals := claimants_on(world.session(), job)):
                world.awake = {each.key for each in rivals}
                world.settle()
            gets_pods = any(step.code is StepCode.MAKE_PODS for step in steps) and not has_started(job)
            only_admitted = gets_pods or (bool(steps) and can_only_be_admitted(job))
            if has_started(job) or (only_admitted and job.admitted and _only_lacks_pods(outcome, job, gets_pods)):
                proof: Proof = "unverified" if world.asks_outside else "admitted" if only_admitted else "placed"
                others, evicts = (
                    len(outcome.started.keys() - before.started.keys() - {key}),
                    more_evicted(outcome, before),
                )
                return _Result(
                    Remedy(tuple(_with_those_ahead(steps, others)), proof, evicts), (), not (others or evicts)
                )
            self._failed.add(frozenset(changes))
            return _Result(None, Proposer(world.session(), job).changes(reasons_in(outcome, job)) if propose else ())

    def _apply(self, changes: Changes) -> list[Step] | None:
        world, steps = self._world, []
        ordered = sorted(changes, key=lambda each: each.turn(world))
        for change in ordered:
            job = world.state.jobs[self._key]
            try:
                if not (step := change.step(world, job, change.redacted(self._redactor))):
                    return None
                for patch in step.patches:
                    world.apply(patch)
            except ManifestError:
                return None
            steps.append(step)
        group = world.state.jobs[self._key].group
        if group and group.metadata.resource_version and any(step.resubmits for step in steps):
            # Submitted again, it starts at the back of the line.
            meta = replace(group.metadata, creation_timestamp=datetime.fromtimestamp(world.now, UTC))
            world.state.drop(group)
            world.state.put(replace(group, metadata=meta, status=replace(group.status, phase="Pending")))
        job = world.state.jobs[self._key]
        return [change.complete(world, job, step) for change, step in zip(ordered, steps, strict=True)]

    def _shrunk(self, changes: Changes, result: _Result, in_full: bool) -> tuple[Changes, _Result]:
        """Leaves out what is not needed, and makes the rest as small as still works."""

        def works(others: Changes) -> bool:
            nonlocal changes, result
            better = _Result(None) if frozenset(others) in self._failed else self._try(others, in_full)
            if better.remedy:
                changes, result = others, better
            return better.remedy is not None

        def leave_out(targets: list[Hashable]) -> None:
            for target in targets:
                works(tuple(each for each in changes if each.target != target))

        implied = {part.target: part for each in changes for part in each.implied(self._world)}
        if spelt_out := tuple(part for target, part in implied.items() if target not in _targets(changes)):
            works((*changes, *spelt_out))
        # A child's limit that is still too high would hide that its parent's is needed.
        nested = [each.target for each in changes if each.turn(self._world)]
        nested = nested if len(nested) > 1 else []
        leave_out([each.target for each in changes if each.target not in nested])
        for i in range(len(changes)):
            too_small, size = 0, changes[i].size - 1
            while size > too_small:
                if not works((*changes[:i], changes[i].resized(size), *changes[i + 1 :])):
                    too_small = size
                size = (too_small + changes[i].size) // 2
            while any(works((*changes[:i], each, *changes[i + 1 :])) for each in changes[i].parts_left_out()):
                pass
        leave_out(sorted(nested, key=lambda target: target not in implied))
        return changes, result


def _with_those_ahead(steps: list[Step], others: int) -> list[Step]:
    """Says why a change may be larger than the job."""
    last = steps[-1] if steps and others else None
    if not last or last.code not in (StepCode.ADD_NODES, StepCode.RAISE_LIMIT, StepCode.UNCORDON):
        return steps
    return [*steps[:-1], replace(last, message=f"{last.message} That starts {counted(others, 'other job')} too.")]


def _has(remedy: Remedy, code: StepCode) -> bool:
    return any(step.code is code for step in remedy.steps)


def _only_lacks_pods(outcome: Settlement, job: Job, gets_pods: bool) -> bool:
    reasons = outcome.reasons.get(job.key, ())
    if gets_pods:
        return not any(reason.permanent for reason in reasons)
    return not job.hopeless and all(reason.stage == "gang" for reason in reasons)


def _targets(changes: Changes) -> set[Hashable]:
    return {each.target for each in changes}


def _is_alternative(known: Changes, changes: Changes) -> bool:
    """Another queue, or another spelling, is worth showing beside the first."""
    return len(known) == len(changes) == 1 and changes[0].has_alternatives


def _extended(changes: Changes, change: Change) -> Changes:
    if change.target not in _targets(changes):
        return (*changes, change)
    return tuple(change.after(each) if each.target == change.target else each for each in changes)


def _disruption(remedy: Remedy) -> tuple[object, ...]:
    return bool(remedy.evicts), len(remedy.steps), max(_EFFORT[step.actor] for step in remedy.steps)
