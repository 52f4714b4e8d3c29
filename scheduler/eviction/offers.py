"""The cheapest victims that make room for one pod on one node."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from scheduler.eviction.candidates import Candidate, Cost
from scheduler.eviction.victims import Bundle, Victims
from scheduler.manifests.amounts import Amounts, add_to, excess, gpus_in, total_of
from scheduler.state.tasks import Task, requests_of


class NodeOffer(NamedTuple):
    cost: Cost
    bundles: list[Bundle]


class _Pick(NamedTuple):
    bundle: Bundle
    place: int
    frees: Amounts
    #: Whether it must go whatever room there is.
    clashes: bool


def best_offer(
    victims: Victims, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]
) -> NodeOffer | None:
    """The candidates are on one node, and in order. Those `clashing` must go."""
    picks = _cover(victims, candidates, lack, clashing)
    if not picks:
        return None
    picks = _without_needless(picks, lack) if len(picks) > 1 else picks
    offer = _offer(victims, picks)
    for candidate in candidates if len(picks) > 1 and not clashing else ():
        alone = candidate.rank <= offer.cost.rank and not excess(lack, candidate.task.shape.request)
        if alone and (bundle := victims.bundle(candidate.task, ())):
            single = _offer(victims, [_Pick(bundle, candidate.place, {}, False)])
            if single.cost < offer.cost and single.cost.gpus <= offer.cost.gpus:
                offer = single
    return offer


def _cover(victims: Victims, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]) -> list[_Pick]:
    """Takes victims in order until the lack is covered. Empty if it cannot be."""
    picks, left = ([], lack) if clashing else _first_runs(victims, candidates, lack)
    going = dict.fromkeys(pick.bundle.tasks[0] for pick in picks)
    must = [each for each in candidates if each.task in clashing]
    if len(must) < len(clashing):
        return []
    others = [each for each in candidates if each.task not in clashing and each.task not in going]
    while must or (left and others):
        clashes = bool(must)
        candidate = must.pop() if clashes else heapq.heappop(others)
        task = candidate.task
        if task in going or (not clashes and left.keys().isdisjoint(task.shape.request)):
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
            frees = requests_of([each for each in bundle.tasks if each.node == task.node])
            pick = _Pick(bundle, candidate.place, frees, clashes or any(each.clashes for each in moot))
            picks = [*(each for each in picks if each not in moot), pick] if moot else [*picks, pick]
            going.update(dict.fromkeys(bundle.tasks))
            left = _left(lack, picks) if moot else excess(left, frees)
    return [] if left else picks


def _first_runs(victims: Victims, candidates: Sequence[Candidate], lack: Amounts) -> tuple[list[_Pick], Amounts]:
    """The first picks, as far as like pods can be judged together, and what is lacking after those."""
    picks: list[_Pick] = []
    for (rank, _, shape), like in groupby(candidates, lambda each: (each.rank, each.task.job, each.task.shape)):
        run = list(like)
        needed = max((-(-lack[name] // each) for name in lack if (each := shape.request.get(name))), default=0)
        if min(needed, len(run)) < 2:
            break
        count = victims.go_singly([each.task for each in run[:needed]], [each.bundle.tasks[0] for each in picks], rank)
        picks += [_Pick(Bundle((each.task,), rank, False), each.place, shape.request, False) for each in run[:count]]
        lack = excess(lack, {name: each * count for name, each in shape.request.items()})
        if count < len(run):
            break
    return picks, lack


def _without_needless(picks: list[_Pick], lack: Amounts) -> list[_Pick]:
    """The dearest are the first to be left out."""
    over = total_of(pick.frees for pick in picks)
    add_to(over, lack, -1)
    for pick in sorted(picks, key=lambda each: (each.bundle.rank, each.place), reverse=True):
        if len(picks) > 1 and not pick.clashes and all(pick.frees.get(name, 0) <= over.get(name, 0) for name in lack):
            picks = [each for each in picks if each is not pick]
            add_to(over, pick.frees, -1)
    return picks


def _left(lack: Amounts, picks: Iterable[_Pick]) -> Amounts:
    return excess(lack, total_of(pick.frees for pick in picks))


def _offer(victims: Victims, picks: Sequence[_Pick]) -> NodeOffer:
    tasks = [task for pick in picks for task in pick.bundle.tasks]
    rank, place = max(pick.bundle.rank for pick in picks), min(pick.place for pick in picks)
    gpus = gpus_in(requests_of(tasks))
    return NodeOffer(Cost(rank, victims.harm(len(tasks), gpus), place, gpus), [pick.bundle for pick in picks])
