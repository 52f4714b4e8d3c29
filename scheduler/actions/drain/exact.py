"""The very cheapest victims in a small domain, by branch and bound."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from scheduler.eviction.victims import Victims
from scheduler.framework.bundles import Bundle
from scheduler.framework.session import Session
from scheduler.framework.site import Site
from scheduler.manifests.amounts import add_to, on_nodes
from scheduler.placement.bounds import Need
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task, thousandths_of

#: A domain with more possible victims keeps its greedy choice, and so does a search that takes more steps.
MAX_CANDIDATES, MAX_STEPS = 24, 2000


def cheapest_victims(
    session: Session,
    victims: Victims,
    candidates: Sequence[Task],
    needs: Sequence[Need],
    site: Site,
    job: Job,
    *,
    to_beat: Sequence[Task] | None,
    suffices: Callable[[Sequence[Bundle]], bool],
) -> list[Bundle] | None:
    """None unless some that suffice cost less than those `to_beat`."""
    if len(candidates) > MAX_CANDIDATES or to_beat == []:
        return None
    is_enough = _counter(session, job, needs, site, {task.node for task in candidates})
    bound, steps = None if to_beat is None else _cost(to_beat), 0
    best: list[Bundle] | None = None

    def visit(position: int, chosen: list[Bundle]) -> None:
        nonlocal best, bound, steps
        steps += 1
        going = [task for bundle in chosen for task in bundle.tasks]
        if steps > MAX_STEPS or (bound and _cost(going) >= bound):
            return
        if is_enough(going) and suffices(chosen):
            best, bound = chosen, _cost(going)
            return
        passed = set()
        for place in range(position, len(candidates)):
            task = candidates[place]
            kind = task.job, task.shape, task.node, task.role, tuple(task.pod.metadata.labels.items())
            if not is_enough({*going, *candidates[place:]}):
                return
            if task not in going and kind not in passed and (bundle := victims.bundle(task, going)):
                passed.add(kind)
                visit(place + 1, [*(each for each in chosen if each.tasks[0] not in bundle.tasks), bundle])

    visit(0, [])
    return best


def _cost(tasks: Sequence[Task]) -> tuple[int, int]:
    return thousandths_of(tasks), len(tasks)


def _counter(
    session: Session, job: Job, needs: Sequence[Need], site: Site, hosts: set[str]
) -> Callable[[Collection[Task]], bool]:
    """Tells whether the counts would allow the job, were those pods to go."""
    nodes, placer = session.state.nodes, session.placer
    shapes = {shape for need in needs for shape in need.pods}
    asked = {shape: on_nodes(shape.request) for shape in shapes}
    columns = {name: nodes.records[name].index for name in hosts}
    free = {
        name: dict(zip(nodes.rows, nodes.free(site.room)[:, index].tolist(), strict=True))
        for name, index in columns.items()
    }
    others = ~nodes.mask_of(columns.values())
    elsewhere = {shape: int(np.sum(placer.most_slots(job.queue, shape, site), where=others)) for shape in shapes}
    usable = {shape: [name for name in hosts if placer.allowed(job.queue, shape)[columns[name]]] for shape in shapes}

    def is_enough(going: Collection[Task]) -> bool:
        then = {name: dict(amounts) for name, amounts in free.items()}
        for task in going:
            if task.node in then:
                add_to(then[task.node], task.shape.request)
        slots = {
            shape: elsewhere[shape]
            + sum(
                max(0, min(then[name].get(key, 0) // amount for key, amount in asked[shape].items()))
                for name in usable[shape]
            )
            for shape in shapes
        }
        return all(sum(min(count, slots[shape]) for shape, count in pods.items()) >= least for pods, least in needs)

    return is_enough
