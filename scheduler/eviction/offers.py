"""The cheapest victims that make room for one pod on one node."""

import heapq
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from scheduler.eviction.victims import Bundle, Rank, Victims
from scheduler.resources import Amounts, add_to, excess, gpus_in
from scheduler.state.tasks import Status, Task, requests_of


class Candidate(NamedTuple):
    """They sort cheapest first."""

    rank: Rank
    #: Unique: by the job's place in order, then the pod's.
    place: int
    task: Task
    #: How many pods go with it, at the least.
    size: int


class Cost(NamedTuple):
    """By the dearest victim's rank, then by the harm in all."""

    rank: Rank
    harm: tuple[int, int]
    place: int
    gpus: int = 0


class NodeOffer(NamedTuple):
    cost: Cost
    bundles: list[Bundle]


class _Pick(NamedTuple):
    bundle: Bundle
    place: int
    frees: Amounts
    #: Whether it must go whatever room there is.
    clashes: bool


def least_cost(victims: Victims, candidates: Sequence[Candidate], lack: Amounts) -> Cost | None:
    """No offer from these candidates, which are in order, costs less. None if they cannot cover the lack."""
    left = dict(lack)
    for last in candidates:
        left = excess(left, last.task.shape.request)
        if not left:
            useful = [each for each in candidates if each.rank <= last.rank]
            largest = {name: max(each.task.shape.request.get(name, 0) for each in useful) for name in lack}
            fewest = max((-(-amount // largest[name]) for name, amount in lack.items()), default=1)
            pods = max(fewest, min(each.size for each in useful if each.rank == last.rank))
            return Cost(last.rank, victims.harm(pods, gpus_in(lack)), min(each.place for each in useful))
    return None


def best_offer(
    victims: Victims, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]
) -> NodeOffer | None:
    """The candidates are on one node, and in order. Those `clashing` must go."""
    picks = _cover(victims, candidates, lack, clashing)
    if not picks:
        return None
    for pick in sorted(picks, key=lambda each: (each.bundle.rank, each.place), reverse=True):
        others = [each for each in picks if each is not pick]
        if others and not pick.clashes and not _left(lack, others):
            picks = others
    offer = _offer(victims, picks)
    for candidate in candidates if len(picks) > 1 and not clashing else ():
        alone = not excess(lack, candidate.task.shape.request) and candidate.rank <= offer.cost.rank
        if alone and (bundle := victims.bundle(candidate.task, ())):
            single = _offer(victims, [_Pick(bundle, candidate.place, {}, False)])
            if single.cost < offer.cost and single.cost.gpus <= offer.cost.gpus:
                offer = single
    return offer


def _cover(victims: Victims, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]) -> list[_Pick]:
    """Takes victims in order until the lack is covered. Empty if it cannot be."""
    picks: list[_Pick] = []
    going: dict[Task, None] = {}
    left = lack
    must = [each for each in candidates if each.task in clashing]
    if len(must) < len(clashing):
        return []
    others = [each for each in candidates if each.task not in clashing]
    while must or (left and others):
        clashes = bool(must)
        candidate = must.pop() if clashes else heapq.heappop(others)
        task = candidate.task
        if task in going or not (clashes or left.keys() & task.shape.request.keys()):
            continue
        bundle = victims.bundle(task, list(going))
        if not bundle:
            if clashes:
                return []
        elif bundle.rank > candidate.rank and not clashes:
            heapq.heappush(others, candidate._replace(rank=bundle.rank))
        else:
            members = set(bundle.tasks)
            moot = [each for each in picks if each.bundle.tasks[0] in members]
            frees = requests_of(each for each in bundle.tasks if each.node == task.node)
            pick = _Pick(bundle, candidate.place, frees, clashes or any(each.clashes for each in moot))
            picks = [*(each for each in picks if each not in moot), pick]
            going.update(dict.fromkeys(bundle.tasks))
            left = _left(lack, picks)
    return [] if left else picks


def _left(lack: Amounts, picks: Iterable[_Pick]) -> Amounts:
    freed: Amounts = {}
    for pick in picks:
        add_to(freed, pick.frees)
    return excess(lack, freed)


def _offer(victims: Victims, picks: Sequence[_Pick]) -> NodeOffer:
    tasks = [task for pick in picks for task in pick.bundle.tasks]
    rank, place = max(pick.bundle.rank for pick in picks), min(pick.place for pick in picks)
    gpus = gpus_in(requests_of(tasks))
    return NodeOffer(Cost(rank, victims.harm(len(tasks), gpus), place, gpus), [pick.bundle for pick in picks])


def still_there(candidates: Iterable[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.task.status is Status.BOUND]
