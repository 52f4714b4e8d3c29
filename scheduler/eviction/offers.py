"""The cheapest victims that make room for one pod on one node."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from scheduler.eviction.candidates import Candidate, Cost
from scheduler.framework.bundles import Bundle, Choice
from scheduler.manifests.amounts import Amounts, add_to, excess, gpus_in, total_of
from scheduler.manifests.gpus import measure
from scheduler.state.cluster import State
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
    state: State, victims: Choice, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]
) -> NodeOffer | None:
    """The candidates are on one node, and in order. Those `clashing` must go."""
    picks = _cover(victims, candidates, lack, clashing)
    if not picks:
        return None
    picks = _without_needless(picks, lack) if len(picks) > 1 else picks
    offer = _offer(state, victims, picks)
    lacks_gpus = gpus_in(lack)
    # One victim that frees enough by itself may cost less than several that each cost less for what they free.
    for _, own in groupby(candidates if not clashing else (), lambda each: each.task.job):
        pods = list(own)
        if len(pods) == 1 and pods[0].task.shape.gpus < lacks_gpus:
            continue
        frees = requests_of(each.task for each in pods) if len(pods) > 1 and pods[0].rank.breaks_gang else {}
        alone = next((each for each in pods if not excess(lack, frees or each.task.shape.request)), None)
        if not alone or alone.rank > offer.cost.rank or (len(picks) == 1 and alone.place == picks[0].place):
            continue
        job = state.jobs[alone.task.job]
        least = alone.task.holding.thousandths * victims.price(job, False, measure(job.allocated))
        if (alone.rank, (least, 1)) < offer.cost[:2] and (bundle := victims.bundle(alone.task, ())):
            here = requests_of(each for each in bundle.tasks if each.node == alone.task.node)
            single = _offer(state, victims, [_Pick(bundle, alone.place, {}, False)])
            if single.cost < offer.cost and not excess(lack, here):
                offer = single
    return offer


def _cover(victims: Choice, candidates: Sequence[Candidate], lack: Amounts, clashing: Sequence[Task]) -> list[_Pick]:
    """Takes victims in order until the lack is covered. Empty if it cannot be."""
    picks, left = ([], lack) if clashing else _first_runs(victims, candidates, lack)
    going = dict.fromkeys(pick.bundle.tasks[0] for pick in picks)
    must = [each for each in candidates if each.task in clashing] if clashing else []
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
            moot, frees = [], task.shape.request
            if len(bundle.tasks) > 1:
                members = set(bundle.tasks)
                moot = [each for each in picks if each.bundle.tasks[0] in members]
                frees = requests_of([each for each in bundle.tasks if each.node == task.node])
                clashes = clashes or any(each.clashes for each in moot)
            pick = _Pick(bundle, candidate.place, frees, clashes)
            picks = [*(each for each in picks if each not in moot), pick] if moot else [*picks, pick]
            going.update(dict.fromkeys(bundle.tasks))
            left = _left(lack, picks) if moot else excess(left, frees)
    return [] if left else picks


def _first_runs(victims: Choice, candidates: Sequence[Candidate], lack: Amounts) -> tuple[list[_Pick], Amounts]:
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
    if any(over.get(name, 0) < min(pick.frees.get(name, 0) for pick in picks) for name in lack):
        return picks
    for pick in sorted(picks, key=lambda each: (each.bundle.rank, each.place), reverse=True):
        if len(picks) > 1 and not pick.clashes and all(pick.frees.get(name, 0) <= over.get(name, 0) for name in lack):
            picks = [each for each in picks if each is not pick]
            add_to(over, pick.frees, -1)
    return picks


def _left(lack: Amounts, picks: Iterable[_Pick]) -> Amounts:
    return excess(lack, total_of(pick.frees for pick in picks))


def price_of(state: State, victims: Choice, bundle: Bundle) -> int:
    gpus = bundle.gpus
    return gpus and gpus * victims.price(state.jobs[bundle.tasks[0].job], bundle.is_whole, gpus)


def _offer(state: State, victims: Choice, picks: Sequence[_Pick]) -> NodeOffer:
    bundles = [pick.bundle for pick in picks]
    harm = sum([price_of(state, victims, each) for each in bundles]), sum([len(each.tasks) for each in bundles])
    return NodeOffer(Cost(max(each.rank for each in bundles), harm, min(pick.place for pick in picks)), bundles)
