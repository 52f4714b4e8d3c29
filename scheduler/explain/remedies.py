"""Searching for small sets of changes with which the engine places a job."""

from collections import deque
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from scheduler.explain.answers import Proof, Remedy, Step
from scheduler.explain.changes.base import Change
from scheduler.explain.changes.proposals import Proposer
from scheduler.explain.outcomes import Outcome, baseline, can_only_be_admitted, has_started, more_evicted, settled
from scheduler.explain.world import World
from scheduler.manifests.meta import ManifestError
from scheduler.reasons import Reason
from scheduler.reasons.life import Suspended
from scheduler.state.jobs import Job

MAX_STEPS, MAX_ROUNDS, MAX_TRIALS = 4, 8, 60
#: Longer combinations are looked for only until this many remedies are known.
ENOUGH = 2
_SUSPENDED_PHASES = ("Aborting", "Aborted")
_EFFORT = {"job-owner": 0, "tenant-owner": 1, "time": 2, "admin": 3}

Changes = tuple[Change, ...]


class _Result(NamedTuple):
    remedy: Remedy | None
    #: If it does not work: what might be added to it.
    further: Sequence[Change] = ()


def reasons_in(outcome: Outcome, job: Job) -> tuple[Reason, ...]:
    if job.owner and job.owner.status.state.phase in _SUSPENDED_PHASES:
        return (Suspended(),)
    return outcome.reasons.get(job.key, ())


class RemedySearch:
    def __init__(self, world: World, key: str, max_trials: int = MAX_TRIALS) -> None:
        self._world, self._key, self._baseline = world, key, baseline(world)
        self._trials_left = max_trials

    def run(self) -> list[Remedy]:
        """Breadth first: a change that is not enough is extended by what the job then waits for."""
        found: dict[Changes, Remedy] = {}
        line: deque[tuple[Changes, int]] = deque([((), 0)])
        seen: set[frozenset[Change]] = set()
        while line and self._trials_left > 0:
            changes, rounds = line.popleft()
            is_needless = any(
                _targets(each) <= _targets(changes) for each in found if not _is_alternative(each, changes)
            )
            if is_needless or (len(found) >= ENOUGH and len(changes) > max(map(len, found))):
                continue
            result = self._try(changes, propose=rounds < MAX_ROUNDS)
            if result.remedy and changes:
                changes, remedy = self._shrunk(changes, result.remedy)
                found[changes] = remedy
            for change in result.further:
                longer = _extended(changes, change)
                if len(longer) <= MAX_STEPS and frozenset(longer) not in seen:
                    seen.add(frozenset(longer))
                    # The same changes, only larger, are as short as before and go first.
                    (line.appendleft if len(longer) == len(changes) else line.append)((longer, rounds + 1))
        remedies = {remedy.message: remedy for remedy in found.values()}
        return sorted(remedies.values(), key=_disruption)

    def _try(self, changes: Changes, propose: bool = False) -> _Result:
        world = self._world
        self._trials_left -= 1
        with world.trial():
            if (steps := self._apply(changes)) is None:
                return _Result(None)
            outcome = settled(world)
            if not (job := world.state.jobs.get(self._key)):
                return _Result(None)
            only_admitted = can_only_be_admitted(job)
            if has_started(job) or (
                only_admitted and job.admitted and not job.hopeless and _only_lacks_pods(outcome, job)
            ):
                proof: Proof = "unverified" if world.has_extender else "admitted" if only_admitted else "placed"
                return _Result(Remedy(tuple(steps), proof, more_evicted(outcome, self._baseline)))
            return _Result(None, Proposer(world.session(), job).changes(reasons_in(outcome, job)) if propose else ())

    def _apply(self, changes: Changes) -> list[Step] | None:
        world, steps = self._world, []
        for change in changes:
            job = world.state.jobs[self._key]
            try:
                if not (step := change.step(world, job)):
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
        return steps

    def _shrunk(self, changes: Changes, remedy: Remedy) -> tuple[Changes, Remedy]:
        """Leaves out what is not needed, and makes the rest as small as still works."""

        def works(others: Changes) -> bool:
            nonlocal changes, remedy
            if better := self._try(others).remedy:
                changes, remedy = others, better
            return better is not None

        for change in changes[:-1]:
            works(tuple(each for each in changes if each is not change))
        for i in range(len(changes)):
            too_small, size = 0, changes[i].size - 1
            while size > too_small:
                if not works((*changes[:i], changes[i].resized(size), *changes[i + 1 :])):
                    too_small = size
                size = (too_small + changes[i].size) // 2
            while any(works((*changes[:i], each, *changes[i + 1 :])) for each in changes[i].parts_left_out()):
                pass
        return changes, remedy


def _only_lacks_pods(outcome: Outcome, job: Job) -> bool:
    return all(reason.stage == "gang" for reason in outcome.reasons.get(job.key, ()))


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
