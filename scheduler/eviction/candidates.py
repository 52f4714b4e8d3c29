"""The pods that one claim may take, as arrays, so that all nodes are sized up at once and few are looked at closely."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from scheduler.eviction.running import COLUMN, GPUS, MOST_GPUS, REQUEST, heads_of
from scheduler.eviction.stock import ROUNDED_UP, freed_on
from scheduler.framework.bundles import Choice, Rank
from scheduler.framework.session import Session
from scheduler.manifests.amounts import Amounts, is_gpu
from scheduler.manifests.gpus import ONE
from scheduler.state.arrays import INT64_MAX, Floats, Ints, Mask
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, Task

#: Domains are told apart by this many ranks of victims; all dearer ones count as the last.
COMPARED_RANKS = 6
#: In a session's allowance, this many pods that are listed on presumption count as one that is judged.
_PRESUMED_FOR_ONE = 4
#: A queue's pods are mostly offered or refused together, so a search for one that is offered first takes such strides.
_STRIDE = 61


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
    """Arrays are by row. A pod stays listed once it is evicted, but no longer counts.

    Rows are in the order of places, but for the jobs of a queue that cost the same. Those share the first of their
    places until a pod of that queue is looked at, which is before the queue can lose any.
    """

    def __init__(self, session: Session, victims: Choice, *, presumes: bool = False) -> None:
        """If it `presumes`, it may list pods that no plugin offers. Its bounds are then looser, and still hold."""
        self._nodes, self._jobs, self._victims = session.state.nodes, session.state.jobs, victims
        #: The least that one requested GPU is, in thousandths.
        self.unit = 0 if session.state.gpus.has_parts else ONE
        found = victims.listing(presumes)
        order = np.lexsort((found.turn, found.cost))
        self._tasks = list(map(found.tasks.__getitem__, order.tolist()))
        #: Cheapest first.
        self.ranks = sorted(set(found.ranks))
        numbers = {rank: number for number, rank in enumerate(self.ranks)}
        self._rank = np.array([numbers[each] for each in found.ranks], np.int64)[found.rank[order]]
        self._pods, self._gpus, self._price = found.pods[order], found.gpus[order], found.price[order]
        self._turn, self._job, self._is_presumed = found.turn[order], found.job[order], found.is_presumed[order]
        self._footprints = found.footprints[order]
        self._column = self._footprints[:, COLUMN].astype(np.int64)
        self._by_column = np.argsort(self._column * len(self.ranks) + self._rank, kind="stable")
        self._starts = np.searchsorted(self._column[self._by_column], np.arange(self._nodes.size + 1))
        self._on_node: dict[int, list[Candidate]] = {}
        begins = heads_of(found.cost[order]) | heads_of(self._turn)
        tie = begins.cumsum() - 1
        self._is_tied = np.bincount(tie, heads_of(self._job))[tie] > 1
        self._place = np.where(self._is_tied, np.flatnonzero(begins)[tie], np.arange(len(tie)))
        self._tied_turns = set(self._turn[self._is_tied].tolist())
        self.presumes = bool(self._is_presumed.any())
        self._has_any = self._any_offered(self._rank >= 0)

    def __bool__(self) -> bool:
        return self._has_any

    @property
    def weighed(self) -> int:
        """The work of listing them, in pods judged."""
        presumed = int(self._is_presumed.sum())
        return len(self._tasks) - presumed + math.ceil(presumed / _PRESUMED_FOR_ONE)

    @property
    def hosts(self) -> Mask:
        return np.diff(self._starts) > 0

    def on_node(self, column: int) -> list[Candidate]:
        """Those that are still there, cheapest first."""
        if column not in self._on_node:
            rows = self._by_column[self._starts[column] : self._starts[column + 1]]
            self._break_ties(self._tied_turns.intersection(self._turn[rows].tolist()))
            self._on_node[column] = sorted(self._at(rows))
        return still_there(self._on_node[column])

    @cached_property
    def in_order(self) -> list[Candidate]:
        self.break_all_ties()
        return self._at(np.lexsort((self._place, self._rank)))

    def break_all_ties(self) -> None:
        self._break_ties(self._tied_turns.copy())

    @cached_property
    def freed(self) -> Ints:
        """Resources by nodes."""
        return freed_on(self._nodes, self._footprints, self._rank >= 0)

    @cached_property
    def freed_by_rank(self) -> list[Ints]:
        """As `freed`: of the cheapest rank, of the two cheapest, and so on. The last counts all."""
        cheap = [self._rank <= rank for rank in range(min(len(self.ranks), COMPARED_RANKS) - 1)]
        return [*(freed_on(self._nodes, self._footprints, each) for each in cheap), self.freed]

    @cached_property
    def most_gpus(self) -> int:
        """Of any one pod."""
        return int(self._footprints[:, GPUS].max(initial=0))

    @cached_property
    def least_price(self) -> int:
        return int(self._price.min(where=self._gpus > 0, initial=INT64_MAX)) if self._gpus.any() else 0

    def has_larger_than(self, gpus: float) -> bool:
        """Whether any pod takes more GPUs than that along. To be asked before any is evicted."""
        return bool(gpus) and self._any_offered(self._gpus > gpus)

    def least_costs(self, columns: Ints, request: Amounts) -> Iterator[tuple[Cost, int]]:
        """For each of these nodes that its candidates could give room for the request: no offer there costs less.

        The least come first.
        """
        # Mostly it is asked about the node that has just been cleared.
        if len(columns) <= 2:
            left = [(each, column) for column in columns.tolist() if (each := self.on_node(column))]
            # Where pods go by gang its offer serves as its bound, and is quicker to find.
            if self.presumes or not left:
                yield from sorted((Cost(own[0].rank, (0, 0), min(each.place for each in own)), at) for own, at in left)
                return
        listed, there = self._rows_of(columns)
        if not there.any():
            return
        lack, frees = self._lack(columns, request), self._requests(request, listed) * there
        ranks, rows = self._rank[listed], np.arange(len(columns))
        covers = (frees.cumsum(axis=2) * ROUNDED_UP >= lack).all(axis=0) & there
        rank = ranks[rows, covers.argmax(axis=1)]
        useful = there & (ranks <= rank[:, None])
        frees *= useful
        fewest = np.ceil(lack[:, :, 0] / np.maximum(frees.max(axis=2) * ROUNDED_UP, 1)).max(axis=0)
        lacks_gpus = lack[[is_gpu(name) for name in request], :, 0].sum(axis=0) * self.unit
        is_needed = useful & (frees.sum(axis=2, keepdims=True) * ROUNDED_UP - frees < lack).any(axis=0)
        needed = self._one_of_each_bundle(listed, is_needed)
        dearest = useful & (ranks == rank[:, None])

        def least(of: Ints, by_lack: Floats, each: Ints | int = 1) -> Ints:
            alone = of[listed].min(axis=1, where=dearest, initial=INT64_MAX)
            together = (of[needed] * (needed >= 0)).sum(axis=1)
            most: Ints = np.max([alone, together, np.minimum(by_lack, MOST_GPUS).astype(np.int64) * each], axis=0)
            return most

        first = self._place[listed].min(axis=1, where=useful, initial=len(self._tasks))
        cheapest = self._price[listed].min(axis=1, where=useful, initial=2**31)
        price = least(self._gpus * self._price, lacks_gpus, cheapest)
        found = np.stack([columns, rank, price, least(self._pods, fewest), first], axis=1)
        found = found[covers.any(axis=1)]
        for each in found[np.lexsort(found.T[[0, 4, 3, 2, 1]])]:
            column, number, least_price, pods, place = each.tolist()
            yield Cost(self.ranks[number], (least_price, pods), place), column

    def _any_offered(self, among: Mask) -> bool:
        if (among & ~self._is_presumed).any():
            return True
        heads = np.flatnonzero(among & heads_of(self._job))
        return any(self._victims.is_offered(self._tasks[row]) for row in chain(heads[::_STRIDE], heads))

    def _break_ties(self, turns: set[int]) -> None:
        self._tied_turns -= turns
        for turn in turns:
            rows = np.flatnonzero(self._is_tied & (self._turn == turn))
            jobs = [self._jobs[self._tasks[row].job] for row in rows.tolist()]
            places = {job: place for place, job in enumerate(self._victims.in_order(list(dict.fromkeys(jobs))))}
            self._place[rows[np.lexsort((np.array([places[job] for job in jobs]), self._place[rows]))]] = rows

    def _rows_of(self, columns: Ints) -> tuple[Ints, Mask]:
        """For each node: the rows of its candidates, cheapest first, and which are still there."""
        at = self._starts[columns, None] + np.arange((self._starts[columns + 1] - self._starts[columns]).max())
        there = at < self._starts[columns + 1, None]
        listed, tasks, bound = self._by_column[at * there], self._tasks, Status.BOUND
        there[there.copy()] = [tasks[row].status is bound for row in listed[there].tolist()]
        return listed, there

    def _one_of_each_bundle(self, listed: Ints, among: Mask) -> Ints:
        """Those rows, with -1 for the others and for all but one of the pods that may go together."""
        kept = np.sort(np.where(among, listed, -1), axis=1)
        bundles = np.where(kept >= 0, self._bundle[kept], -1)
        kept[:, 1:][bundles[:, 1:] == bundles[:, :-1]] = -1
        return kept

    @cached_property
    def _bundle(self) -> Ints:
        """Equal for the pods of a job, unless each of them can go alone."""
        job, rows = self._job, np.arange(len(self._job))
        return np.where(np.bincount(job, self._pods > 1)[job] > 0, len(job) + job, rows)

    def _lack(self, columns: Ints, request: Amounts) -> Floats:
        """Resources by nodes by one."""
        rows, free = self._nodes.rows, self._nodes.free(Room.FUTURE)[:, columns].tolist()
        none = [0] * len(columns)
        lack = [[n - each for each in (free[rows[name]] if name in rows else none)] for name, n in request.items()]
        return np.array(lack, float).clip(min=0).reshape(len(request), -1, 1)

    def _requests(self, resources: Amounts, at: Ints) -> Floats:
        """Resources by those rows."""
        for name in resources.keys() - self._asked.keys():
            if (row := self._nodes.rows.get(name)) is None:
                self._asked[name] = np.array([task.shape.request.get(name, 0) for task in self._tasks], float)
            else:
                self._asked[name] = self._footprints[:, REQUEST + row].copy()
        return np.array([self._asked[name][at] for name in resources])

    @cached_property
    def _asked(self) -> dict[str, Floats]:
        return {}

    def _at(self, rows: Ints) -> list[Candidate]:
        found = zip(self._rank[rows].tolist(), self._place[rows].tolist(), rows.tolist(), strict=True)
        return [Candidate(self.ranks[rank], place, self._tasks[row]) for rank, place, row in found]


def still_there(candidates: Sequence[Candidate]) -> list[Candidate]:
    bound = Status.BOUND
    return [each for each in candidates if each.task.status is bound]
