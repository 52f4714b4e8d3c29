"""The pods that a claim may take, ranked and priced at best."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, Protocol

import numpy as np

from scheduler.eviction.running import MOST_GPUS, footprints, numbered
from scheduler.framework.bundles import Listing, Rough
from scheduler.state.arrays import Ints
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeTable
from scheduler.state.tasks import Task


class Lister(Protocol):
    def roughly(self, job: Job) -> Iterable[tuple[Sequence[Task], Rough]]: ...
    def price(self, job: Job, is_whole: bool, gpus: int) -> int: ...


def listed(nodes: NodeTable, victims: Lister, jobs: Sequence[Job], turns: Iterable[int]) -> Listing:
    """Job by job."""
    # Flat lists, by run: an object for each would have the garbage collector walk the whole state.
    tasks: list[Task] = []
    roughs: list[Rough] = []
    flat: list[int] = []
    costs: list[float] = []
    for number, (job, turn) in enumerate(zip(jobs, turns, strict=True)):
        least, count = math.inf, 0
        for run, rough in victims.roughly(job):
            price = victims.price(job, rough.is_whole, rough.gpus)
            least = min(least, price * rough.gpus / (run[0].holding.thousandths or 1))
            tasks += run
            roughs.append(rough)
            flat += len(run), price, turn, number
            count += 1
        costs += [least] * count
    sizes, prices, turns_of, numbers = np.array(flat, np.int64).reshape(-1, 4).T
    run_of = np.arange(len(sizes)).repeat(sizes)
    kinds, kind = numbered(roughs)
    pods, gpus, _ = spread(kinds, kind[run_of])
    return Listing(
        tasks=tasks,
        ranks=[each.rank for each in kinds],
        footprints=footprints(nodes, tasks),
        rank=kind[run_of],
        pods=pods,
        gpus=gpus,
        price=prices[run_of],
        cost=np.array(costs)[run_of],
        turn=turns_of[run_of],
        job=numbers[run_of],
        is_presumed=np.zeros(len(tasks), bool),
    )


def spread(kinds: Sequence[Rough], kind: Ints) -> tuple[Ints, Ints, Ints]:
    """For pods of those kinds: how many pods and GPUs go with each, and whether that is a whole gang."""
    table = [(each.pods, min(each.gpus, MOST_GPUS), each.is_whole) for each in kinds]
    pods, gpus, is_whole = np.array(table, np.int64).reshape(-1, 3)[kind].T
    return pods, gpus, is_whole


def joined(first: Listing, second: Listing) -> Listing:
    if not (first.tasks and second.tasks):
        return first if first.tasks else second
    second = second._replace(rank=second.rank + len(first.ranks), job=second.job + first.job.max() + 1)
    arrays: list[Any] = [np.concatenate(both) for both in zip(first[2:], second[2:], strict=True)]
    return Listing(first.tasks + second.tasks, first.ranks + second.ranks, *arrays)
