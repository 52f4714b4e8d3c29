"""Why a job waits, and what would start it."""

from msgspec.structs import replace

from scheduler.explain.answers import Explanation, Remedy, Step
from scheduler.explain.changes.room import waiting_words
from scheduler.explain.outcomes import Sight, as_seen, baseline, has_started, ref_of
from scheduler.explain.place import place_of
from scheduler.explain.remedies import MAX_TRIALS, RemedySearch, reasons_in
from scheduler.explain.world import World


def explain(
    world: World, key: str, *, remedies: bool = True, sees: Sight = None, max_trials: int = MAX_TRIALS
) -> Explanation:
    """For a key that `world.find` has given. Each trial settles the whole world once."""
    outcome = baseline(world)
    job = world.state.jobs[key]
    ref, reasons, starts = ref_of(job), reasons_in(outcome, job), has_started(job) or key in outcome.started
    found = RemedySearch(world, key, max_trials).run() if remedies and reasons and not starts else []
    shown = [
        _as_seen(each, sees)
        for each in found
        if sees is None or not any(_is_about_others(step, sees) for step in each.steps)
    ]
    return Explanation(
        ref.namespace,
        ref.name,
        ref.queue,
        starts,
        reasons,
        None if starts else place_of(world, key, sees),
        tuple(shown),
    )


def _is_about_others(step: Step, sees: Sight) -> bool:
    return step.code == "LowerGuarantee" and sees is not None and any(p.namespace not in sees for p in step.patches)


def _as_seen(remedy: Remedy, sees: Sight) -> Remedy:
    if sees is None:
        return remedy
    steps = []
    for step in remedy.steps:
        if step.jobs:
            jobs = as_seen(step.jobs, sees)
            patches = tuple(each for each in step.patches if each.namespace in sees)
            steps.append(
                replace(
                    step,
                    message=step.message.replace(waiting_words(step.jobs), waiting_words(jobs)),
                    patches=patches,
                    jobs=jobs,
                )
            )
        else:
            # Nodes carry labels and taints that may name a tenant.
            steps.append(replace(step, patches=()) if step.code in ("AddNodes", "Uncordon") else step)
    return Remedy(tuple(steps), remedy.proof, as_seen(remedy.evicts, sees))
