"""The pods that one claim may take, as arrays, so that all nodes are sized up at once and few are looked at closely."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.eviction.stock import ROUNDED_UP, freed_on, numbered
from scheduler.framework.bundles import Choice, Rank, Rough
from scheduler.framework.session import Session
from scheduler.manifests.amounts import Amounts, is_gpu
from scheduler.manifests.gpus import ONE
from scheduler.state.arrays import INT64_MAX, Floats, Ints, Mask
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, Task

#: Domains are told apart by this many ranks of victims; all dearer ones count as the last.
COMPARED_RANKS = 6
#: Counts of GPUs stop here, which keeps the sums of their prices exact.
_MOST_GPUS = 2**25


class Candidate(NamedTuple):
    """They sort cheapest first."""

    rank: Rank
    #: Unique: by the job's place in order, then the pod's.
    place: int
    task: Task


class Cost(NamedTuple):
    """By the dearest victim's rank, then by the harm in all."""

    rank: Rank
    #: The price of their GPUs, then how many pods they are.
    harm: tuple[int, int]
    place: int


class Candidates:
    """Arrays are by place. A pod stays listed once it is evicted, but no longer counts."""

    def __init__(self, session: Session, victims: Choice) -> None:
        self._nodes = session.state.nodes
        #: The least that one requested GPU is, in thousandths.
        self.unit = 0 if session.state.gpus.has_parts else ONE
        # Flat lists, by run: an object for each would have the garbage collector walk the whole state.
        tasks: list[Task] = []
        roughs: list[Rough] = []
        sizes: list[int] = []
        prices: list[int] = []
        costs: list[float] = []
        for job in victims.jobs():
            least, count = math.inf, 0
            for run, rough in victims.roughly(job):
                price = victims.price(job, rough.is_whole, rough.gpus)
                if (cost := price * rough.gpus / (run[0].holding.thousandths or 1)) < least:
                    least = cost
                tasks += run
                roughs.append(rough)
                sizes.append(len(run))
                prices.append(price)
                count += 1
            # What it costs to free one GPU where the job's cheapest pod is. Its runs stay together.
            costs += [least] * count
        run_of = np.arange(len(sizes)).repeat(sizes)
        order = np.argsort(np.array(costs)[run_of], kind="stable")
        self._tasks, run_of = list(map(tasks.__getitem__, order.tolist())), run_of[order]
        kinds, kind = numbered(roughs)
        #: Cheapest first.
        self.ranks = sorted({each.rank for each in kinds})
        numbers = {rank: number for number, rank in enumerate(self.ranks)}
        table = [(numbers[each.rank], each.pods, min(each.gpus, _MOST_GPUS)) for each in kinds]
        self._rank, self._pods, self._gpus = np.array(table, np.int64).reshape(-1, 3)[kind[run_of]].T
        self._price = np.array(prices, np.int64)[run_of]
        self._shapes, self._shape = numbered([task.shape for task in self._tasks])
        records = self._nodes.records
        self._column = np.array([records[task.node].index for task in self._tasks], np.int64)
        self._by_column = np.lexsort((self._rank, self._column))
        self._starts = np.searchsorted(self._column[self._by_column], np.arange(self._nodes.size + 1))
        self._on_node: dict[int, list[Candidate]] = {}

    def __len__(self) -> int:
        return len(self._tasks)

    @property
    def hosts(self) -> Mask:
        return np.diff(self._starts) > 0

    def on_node(self, column: int) -> list[Candidate]:
        """Those that are still there, cheapest first."""
        if column not in self._on_node:
            self._on_node[column] = self._at(self._by_column[self._starts[column] : self._starts[column + 1]])
        return still_there(self._on_node[column])

    @cached_property
    def in_order(self) -> list[Candidate]:
        return self._at(np.argsort(self._rank, kind="stable"))

    @cached_property
    def freed_by_rank(self) -> list[Ints]:
        """Resources by nodes: of the cheapest rank, of the two cheapest, and so on. The last counts all."""
        cheap = [self._rank <= rank for rank in range(min(len(self.ranks), COMPARED_RANKS) - 1)]
        return [
            freed_on(self._nodes, self._column[at], self._shapes, self._shape[at]) for at in (*cheap, self._rank >= 0)
        ]

    @cached_property
    def most_gpus(self) -> int:
        """Of any one pod."""
        return max((shape.gpus for shape in self._shapes), default=0)

    @cached_property
    def least_price(self) -> int:
        return int(self._price.min(where=self._gpus > 0, initial=INT64_MAX)) if self._gpus.any() else 0

    def has_larger_than(self, gpus: float) -> bool:
        """Whether any pod takes more GPUs than that along."""
        return bool(gpus and (self._gpus > gpus).any())

    def least_costs(self, columns: Ints, request: Amounts) -> Iterator[tuple[Cost, int]]:
        """For each of these nodes that its candidates could give room for the request: no offer there costs less."""
        # Mostly it is asked about the node that has just been cleared.
        if len(columns) <= 2 and not any(map(self.on_node, columns.tolist())):
            return
        places, there = self._rows_of(columns)
        if not there.any():
            return
        lack, frees = self._lack(columns, request), self._requests(request)[:, self._shape[places]] * there
        ranks, rows = self._rank[places], np.arange(len(columns))
        covers = (frees.cumsum(axis=2) * ROUNDED_UP >= lack).all(axis=0) & there
        rank = ranks[rows, covers.argmax(axis=1)]
        useful = there & (ranks <= rank[:, None])
        frees *= useful
        fewest = np.ceil(lack[:, :, 0] / np.maximum(frees.max(axis=2) * ROUNDED_UP, 1)).max(axis=0)
        lacks_gpus = lack[[is_gpu(name) for name in request], :, 0].sum(axis=0) * self.unit
        is_needed = useful & (frees.sum(axis=2, keepdims=True) * ROUNDED_UP - frees < lack).any(axis=0)
        needed = self._one_of_each_bundle(places, is_needed)
        dearest = useful & (ranks == rank[:, None])

        def least(of: Ints, by_lack: Floats, each: Ints | int = 1) -> Ints:
            alone = of[places].min(axis=1, where=dearest, initial=INT64_MAX)
            together = (of[needed] * (needed >= 0)).sum(axis=1)
            most: Ints = np.max([alone, together, np.minimum(by_lack, _MOST_GPUS).astype(np.int64) * each], axis=0)
            return most

        first = places.min(axis=1, where=useful, initial=len(self))
        cheapest = self._price[places].min(axis=1, where=useful, initial=2**31)
        price = least(self._gpus * self._price, lacks_gpus, cheapest)
        found = np.stack([columns, rank, price, least(self._pods, fewest), first], axis=1)
        for column, number, least_price, pods, place in found[covers.any(axis=1)].tolist():
            yield Cost(self.ranks[number], (least_price, pods), place), column

    def _rows_of(self, columns: Ints) -> tuple[Ints, Mask]:
        """A row for each node: the places of its candidates, cheapest first, and which are still there."""
        at = self._starts[columns, None] + np.arange((self._starts[columns + 1] - self._starts[columns]).max())
        there = at < self._starts[columns + 1, None]
        places, tasks, bound = self._by_column[at * there], self._tasks, Status.BOUND
        there[there.copy()] = [tasks[place].status is bound for place in places[there].tolist()]
        return places, there

    def _one_of_each_bundle(self, places: Ints, among: Mask) -> Ints:
        """Those places, with -1 for the others and for all but one of the pods that may go together."""
        kept = np.sort(np.where(among, places, -1), axis=1)
        bundles = np.where(kept >= 0, self._bundle[kept], -1)
        kept[:, 1:][bundles[:, 1:] == bundles[:, :-1]] = -1
        return kept

    @cached_property
    def _bundle(self) -> Ints:
        """Equal for the pods of a job, unless each of them can go alone."""
        if (self._pods == 1).all():
            return np.arange(len(self))
        _, job = numbered([task.job for task in self._tasks])
        return np.where(np.bincount(job, self._pods > 1)[job] > 0, len(self) + job, np.arange(len(self)))

    def _lack(self, columns: Ints, request: Amounts) -> Floats:
        """Resources by nodes by one."""
        rows, free = self._nodes.rows, self._nodes.free(Room.FUTURE)[:, columns].tolist()
        none = [0] * len(columns)
        lack = [[n - each for each in (free[rows[name]] if name in rows else none)] for name, n in request.items()]
        return np.array(lack, float).clip(min=0).reshape(len(request), -1, 1)

    def _requests(self, resources: Amounts) -> Floats:
        """Resources by shapes."""
        for name in resources.keys() - self._asked.keys():
            self._asked[name] = np.array([shape.request.get(name, 0) for shape in self._shapes], float)
        return np.array([self._asked[name] for name in resources])

    @cached_property
    def _asked(self) -> dict[str, Floats]:
        return {}

    def _at(self, places: Ints) -> list[Candidate]:
        pairs = zip(self._rank[places].tolist(), places.tolist(), strict=True)
        return [Candidate(self.ranks[rank], place, self._tasks[place]) for rank, place in pairs]


def still_there(candidates: Sequence[Candidate]) -> list[Candidate]:
    bound = Status.BOUND
    return [each for each in candidates if each.task.status is bound]
