"""Which nodes each Reservation gets, or why it is refused. The engine, admission and the services share these rules."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.selectors import requirements_of
from scheduler.manifests.time.reservation import Reservation, ReservationSpec
from scheduler.reasons.base import counted, listed
from scheduler.reasons.reservations import span_text
from scheduler.state.arrays import Floats, Mask
from scheduler.state.network.fabric import Fabric
from scheduler.state.nodes.table import NodeTable
from scheduler.workloads.placement_fields import selector_problems

#: Times are refused outside these years, so that every zone can show them.
FIRST_YEAR, LAST_YEAR = 1971, 9000


class Window(NamedTuple):
    """A Reservation that holds. Times are in Unix seconds."""

    name: str
    nodes: Mask
    start: float
    end: float
    #: Who may run there meanwhile, with the queues below them. Empty for maintenance.
    queues: frozenset[str]
    lead_time: float
    evict: bool
    #: The names of its nodes. One that has left the cluster may still be among them.
    hosts: tuple[str, ...]
    #: Whether a new node that is like its own would be reserved too.
    grows: bool

    def closes_at(self, limit: float) -> float:
        """From when others' work with that much time left is kept off."""
        return self.start - (self.lead_time if limit == np.inf else max(limit, 0.0))

    @property
    def span(self) -> str:
        return span_text(self.start, self.end)


class Ground(NamedTuple):
    """The cluster, as far as Reservations speak of it."""

    nodes: NodeTable
    fabric: Fabric
    queues: Container[str]
    #: By column, for choosing: the nodes that can take no work, and when each is expected to be free.
    outlook: Callable[[], tuple[Mask, Floats]] | None = None


class Held(NamedTuple):
    """What a Reservation was last given."""

    hosts: tuple[str, ...]
    #: Whether that was for its present spec. If so, it outlives a node or a queue that it names.
    is_current: bool

    @classmethod
    def by_status(cls, reservation: Reservation) -> "Held":
        status = reservation.status
        is_current = status.observed_generation == reservation.metadata.generation
        return cls(status.nodes, is_current and status.phase not in ("", "Refused"))


def spec_errors(spec: ReservationSpec) -> Iterator[ManifestError]:
    """What is wrong with it, whatever other objects exist."""
    ways = {"nodes": spec.nodes, "nodeSelector": spec.node_selector, "hyperNode": spec.hyper_node}
    given = [name for name, value in ways.items() if value]
    if len(given) != 1:
        found = f", not {listed(given)}" if given else ""
        yield ManifestError("spec", f"give exactly one of nodes, nodeSelector and hyperNode{found}")
    yield from selector_problems(spec.node_selector, "spec.nodeSelector")
    times = [_time_error(spec.start, "spec.start"), _time_error(spec.end, "spec.end")]
    yield from filter(None, times)
    if spec.start and spec.end and not any(times) and spec.end <= spec.start:
        yield ManifestError("spec.end", f"{spec.end.isoformat()} is not after the start, {spec.start.isoformat()}")
    try:
        parse_duration(spec.lead_time)
    except ValueError as error:
        yield ManifestError("spec.leadTime", str(error))


def _time_error(moment: datetime | None, field: str) -> ManifestError | None:
    if not moment or not moment.tzinfo:
        return ManifestError(field, "give a time with its zone, such as 2030-01-15T09:00:00Z")
    if not FIRST_YEAR <= moment.year <= LAST_YEAR:
        return ManifestError(field, f"the year must be between {FIRST_YEAR} and {LAST_YEAR}")
    return None


def oldest_first(reservations: Iterable[Reservation]) -> list[Reservation]:
    """Ages are whole seconds, so within one second it counts which was accepted first."""
    return sorted(reservations, key=lambda each: (each.metadata.created, not Held.by_status(each).is_current, each.key))


def allot(
    reservations: Sequence[Reservation], ground: Ground, now: float, held: Mapping[str, Held] | None = None
) -> dict[str, Window | ManifestError]:
    """By name. Of two that overlap, the earlier in the sequence wins. `held` is newer than their statuses."""
    found: dict[str, Window | ManifestError] = {}
    asks: list[_Ask] = []
    for each in reservations:
        try:
            asks.append(_Ask(each, ground, (held or {}).get(each.key) or Held.by_status(each)))
        except ManifestError as error:
            found[each.key] = error
    starts, ends = np.array([each.start for each in asks]), np.array([each.end for each in asks])
    for i, ask in enumerate(asks):
        meanwhile = np.flatnonzero((starts < ask.end) & (ends > ask.start)).tolist()
        older = [won for j in meanwhile if j < i and isinstance(won := found[asks[j].name], Window)]
        try:
            found[ask.name] = ask.window(older, [asks[j] for j in meanwhile if j > i], now)
        except ManifestError as error:
            found[ask.name] = error
    return found


def allot_last(
    reservation: Reservation,
    stored: Iterable[Reservation],
    ground: Ground,
    now: float,
    held: Mapping[str, Held] | None = None,
) -> Window | ManifestError:
    """For one that is about to be made or edited: it gives way to all the others."""
    others = {each.key: each for each in stored}
    held = {name: Held.by_status(each) for name, each in others.items()} | dict(held or {})
    others.pop(name := reservation.key, None)
    held[name] = Held(held[name].hosts if name in held else (), is_current=False)
    return allot([*oldest_first(others.values()), reservation], ground, now, held)[name]


class _Ask:
    """Raises ManifestError if the Reservation could not hold even as the only one."""

    def __init__(self, reservation: Reservation, ground: Ground, held: Held) -> None:
        self.name, self._spec, self._ground, self._held = reservation.key, reservation.spec, ground, held
        spec = self._spec
        if error := next(spec_errors(spec), None):
            raise error
        assert spec.start
        assert spec.end
        self.start, self.end = spec.start.timestamp(), spec.end.timestamp()
        self._matching = self._match()
        if not held.is_current:
            self._check_names()
        #: The nodes that it needs, as opposed to those that it could choose.
        self.claimed = self._named(held.hosts) & self._matching if spec.count else self._matching

    def window(self, older: Sequence[Window], younger: Sequence["_Ask"], now: float) -> Window:
        spec, nodes = self._spec, self._matching
        is_final = self._held.is_current and now >= (self.end if spec.queues else self.start)
        if spec.count and not is_final:
            nodes = self._choose(spec.count, older, younger, now)
        elif spec.count:
            nodes = self._named(self._held.hosts)
        if clashes := [each for each in older if (each.nodes & nodes).any()]:
            shared = _some(self._names_of(clashes[0].nodes & nodes))
            raise ManifestError(
                "spec", f"it overlaps reservation {clashes[0].name}, which has {shared} {clashes[0].span}"
            )
        hosts = self._held.hosts if spec.count and is_final else self._names_of(nodes)
        grows = not (spec.nodes or spec.count)
        lead_time = parse_duration(spec.lead_time)
        return Window(
            self.name, nodes, self.start, self.end, frozenset(spec.queues), lead_time, spec.evict, hosts, grows
        )

    def _match(self) -> Mask:
        spec, nodes = self._spec, self._ground.nodes
        if spec.node_selector:
            return nodes.labels.matching(requirements_of(spec.node_selector)) & nodes.exists
        if spec.hyper_node:
            return nodes.mask_of(self._ground.fabric.members.get(spec.hyper_node, ()))
        return self._named(spec.nodes)

    def _check_names(self) -> None:
        spec, ground = self._spec, self._ground
        if missing := sorted(set(spec.nodes) - set(self._names_of(self._matching))):
            raise ManifestError("spec.nodes", f"the cluster has no node named {_some(missing, 'or')}")
        if missing := sorted(each for each in set(spec.queues) if each not in ground.queues):
            raise ManifestError("spec.queues", f"there is no queue named {_some(missing, 'or')}")
        if spec.hyper_node and spec.hyper_node not in ground.fabric.members:
            raise ManifestError("spec.hyperNode", f"there is no valid HyperNode named {spec.hyper_node}")
        if spec.hyper_node and not self._matching.any():
            raise ManifestError("spec.hyperNode", f"HyperNode {spec.hyper_node} holds no node")
        if not self._matching.any():
            raise ManifestError("spec.nodeSelector", "it matches no node")

    def _choose(self, count: int, older: Sequence[Window], younger: Sequence["_Ask"], now: float) -> Mask:
        """It keeps what it has. For a node that has died it takes another, but never a younger Reservation's."""
        nodes, nothing = self._ground.nodes, np.zeros(self._ground.nodes.size, bool)
        wanted = np.logical_or.reduce([nothing, *(each.claimed for each in younger)])
        pool = self._matching & ~np.logical_or.reduce([nothing, *(each.nodes for each in older)])
        if self._held.is_current:
            pool &= self.claimed | ~wanted
        elif (free := int(pool.sum())) < count:
            names = [each.name for each in older if (each.nodes & self._matching).any()]
            if names and int(self._matching.sum()) >= count:
                problem = f"it overlaps reservation {_some(names)}, which leaves {counted(free, 'node')} of its {count}"
                raise ManifestError("spec.count", problem)
            raise ManifestError("spec.count", f"it is {count}, of only {counted(int(self._matching.sum()), 'node')}")
        unfit, free_at = self._ground.outlook() if self._ground.outlook else (nothing, np.zeros(nodes.size))
        if not self._spec.queues and now >= self.start:
            # A node that is down for its maintenance has not died, and one in its place would be emptied for nothing.
            unfit = unfit & ~self.claimed
        order = np.lexsort((nodes.rank, free_at, ~self.claimed, unfit, wanted & ~self.claimed))
        return nodes.mask_of(order[pool[order]][:count])

    def _named(self, names: Iterable[str]) -> Mask:
        nodes = self._ground.nodes
        return nodes.mask_of(nodes.records[name].index for name in names if name in nodes.records) & nodes.exists

    def _names_of(self, mask: Mask) -> tuple[str, ...]:
        names = self._ground.nodes.names
        return tuple(sorted(names[column] for column in np.flatnonzero(mask).tolist()))


def _some(names: Sequence[str], joiner: str = "and") -> str:
    return listed(names if len(names) <= 5 else [*names[:4], f"{len(names) - 4} more"], joiner)
