"""Why a job waits, and what would start it."""

from collections.abc import Iterator

from msgspec.structs import replace

from scheduler.explain.answers import Explanation, Remedy, Step, StepCode
from scheduler.explain.outcomes import as_seen, baseline, baseline_for, has_started, reasons_in, ref_of
from scheduler.explain.place import place_of
from scheduler.explain.remedies import MAX_TRIALS, RemedySearch
from scheduler.explain.world import World
from scheduler.reasons.redaction import Redactor, redact


def prepare(world: World) -> None:
    """Works out what all questions share, unless the world is crowded."""
    if not world.is_crowded:
        baseline(world)


def explain(
    world: World, key: str, *, remedies: bool = True, redactor: Redactor | None = None, max_trials: int = MAX_TRIALS
) -> Explanation:
    """For a key that `world.find` has given."""
    *_, last = drafts(world, key, remedies=remedies, redactor=redactor, max_trials=max_trials)
    return last


def drafts(
    world: World, key: str, *, remedies: bool = True, redactor: Redactor | None = None, max_trials: int = MAX_TRIALS
) -> Iterator[Explanation]:
    """Ever fuller explanations, so that whoever has a clock can stop at a deadline. The last is complete."""
    outcome = baseline_for(world, key)
    job = world.state.jobs[key]
    ref, reasons, starts = ref_of(job), reasons_in(outcome, job), has_started(job) or key in outcome.started
    redactor = redactor and redactor.for_queue(job.queue)
    draft = Explanation(ref.namespace, ref.name, ref.queue, starts, redact(reasons, redactor), None, (), complete=False)
    if not starts:
        yield draft
        yield (draft := replace(draft, place=place_of(world, key, redactor)))
    if remedies and reasons and not starts:
        for found in RemedySearch(world, key, max_trials, redactor).run():
            yield (draft := replace(draft, remedies=tuple(_as_seen(found, redactor) if redactor else found)))
    yield replace(draft, complete=True)


def _as_seen(remedies: list[Remedy], redactor: Redactor) -> Iterator[Remedy]:
    """Their messages are redacted already. What is left is their patches, and the jobs that they evict."""
    for remedy in remedies:
        if not any(_is_about_others(step, redactor) for step in remedy.steps):
            steps = tuple(_without_others_patches(step, redactor) for step in remedy.steps)
            yield Remedy(steps, remedy.proof, as_seen(remedy.evicts, redactor))


def _is_about_others(step: Step, redactor: Redactor) -> bool:
    others = (each for each in step.patches if each.namespace not in redactor.namespaces)
    return step.code is StepCode.LOWER_GUARANTEE and any(others)


def _without_others_patches(step: Step, redactor: Redactor) -> Step:
    # Nodes carry labels and taints that may name a tenant.
    if step.code in (StepCode.WAIT_FOR_JOBS, StepCode.ADD_NODES, StepCode.UNCORDON):
        own = tuple(each for each in step.patches if each.namespace in redactor.namespaces)
        return replace(step, patches=own, ahead=as_seen(step.ahead, redactor))
    return step
