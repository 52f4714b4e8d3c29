"""Everything that a worker writes to the database from the publishing thread, in order."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from controlplane.answers.encoding import SnapshotHeader
from controlplane.cluster.cache import Cache
from controlplane.cluster.scope import current_scope
from controlplane.db.reconnecting import reconnecting_after_error
from controlplane.runtime.health import Health
from controlplane.runtime.observing.observer import Observer
from controlplane.runtime.receipts.drawer import EVICTIONS, USAGE
from controlplane.runtime.worker import Runtime
from controlplane.tasks.fairshare import LedgerKeeper, accounts_until
from controlplane.tasks.history import store_runs, stored_runs
from controlplane.tasks.publishing.differences import DifferenceWriter
from controlplane.tasks.publishing.drains import Historian
from controlplane.tasks.publishing.fence import Term, within_term
from controlplane.tasks.publishing.gpu_use import GpuUseWriter
from controlplane.tasks.publishing.mirror import MirrorWriter
from controlplane.tasks.publishing.notices import Noticer
from controlplane.tasks.publishing.records import Recorder
from controlplane.tasks.publishing.snapshot import SnapshotWriter
from controlplane.tasks.publishing.usage import Bookkeeper
from scheduler.manifests.kinds import POD, QUEUE
from scheduler.plan.reports import Changes, FairshareReport
from scheduler.queues.tenancy import Tenancy

KeepGoing = Callable[[], bool]


@dataclass(frozen=True, slots=True, eq=False)
class Sink:
    flush: Callable[[Health, KeepGoing], None]
    offer: Callable[[Changes], None] | None = None
    close: Callable[[], None] | None = None
    #: The earlier sinks whose rows it reads. It sits out a round in which one of them fails.
    needs: tuple["Sink", ...] = ()


class Publishers:
    """A flush that begins as the leader's ends with its term. A standby's writes only its own health."""

    def __init__(self, sinks: Sequence[Sink], term: Term) -> None:
        self._sinks, self._term = sinks, term

    def offer(self, changes: Changes) -> None:
        for sink in self._sinks:
            if sink.offer:
                sink.offer(changes)

    def flush(self, health: Health, keep_going: KeepGoing) -> None:
        """Raises the first failure, once the other sinks have had their turn."""
        failures: dict[Sink, Exception] = {}
        with within_term(self._term) if health.leading else nullcontext():
            for sink in self._sinks:
                if not failures.keys().isdisjoint(sink.needs):
                    continue
                try:
                    with reconnecting_after_error():
                        sink.flush(health, keep_going)
                except Exception as error:
                    failures[sink] = error
        if failures:
            raise next(iter(failures.values()))

    def close(self) -> None:
        for sink in self._sinks:
            if sink.close:
                sink.close()


def publishers_for(runtime: Runtime) -> Callable[[Cache], Publishers]:
    """What makes the publishers anew for each engine."""
    last: Bookkeeper | None = None

    def make(cache: Cache) -> Publishers:
        nonlocal last
        before, last = last, Bookkeeper(cache, runtime.holdings_of, runtime.receipts(USAGE))
        if before:
            last.inherit(before, leading=runtime.term() is not None)
        return Publishers(_sinks(runtime, cache, last), runtime.term)

    return make


def _sinks(runtime: Runtime, cache: Cache, bookkeeper: Bookkeeper) -> list[Sink]:
    noticer = Noticer(cache, runtime.receipts(EVICTIONS))
    recorder = Recorder(cache, noticer.offer_ends)
    fairshare = partial(runtime.fairshare, partial(accounts_until, cache.store(POD)))
    snapshots = SnapshotWriter(cache, lambda: _header(runtime, fairshare()))
    mirror = MirrorWriter(cache, recorder.keep_ends)
    gpu_use, differences, queues = GpuUseWriter(), DifferenceWriter(), cache.store(QUEUE)
    historian = Historian(lambda namespace: Tenancy(queues.all()).tenant_of(namespace))
    ledger = LedgerKeeper(fairshare)

    def write_ledger(_: Health, keep_going: KeepGoing) -> None:
        if keep_going():
            ledger.keep_ledger()

    def write_history(_: Health, keep_going: KeepGoing) -> None:
        if keep_going():
            runtime.keep_history(stored_runs, store_runs)

    def write_gpu_use(_: Health, keep_going: KeepGoing) -> None:
        if (load := runtime.load) and keep_going():
            gpu_use.write(load.gpu_report)

    def write_differences(_: Health, keep_going: KeepGoing) -> None:
        if keep_going():
            differences.write(runtime.comparison.findings if isinstance(runtime, Observer) else frozenset())

    def write_setbacks(health: Health, keep_going: KeepGoing) -> None:
        recorder.flush(keep_going, leading=health.leading, mirror_is_whole=mirror.caught_up)

    def write_notices(_: Health, keep_going: KeepGoing) -> None:
        if mirror.caught_up:
            noticer.flush(keep_going)

    mirrored = Sink(mirror.flush, mirror.offer, mirror.close)
    return [
        # These cost little, and behind a mirror that lags they would never have a turn.
        Sink(write_history),
        Sink(lambda _, keep_going: snapshots.flush(keep_going), close=snapshots.close),
        Sink(write_gpu_use),
        Sink(write_differences),
        Sink(write_ledger),
        mirrored,
        Sink(write_setbacks, close=recorder.close, needs=(mirrored,)),
        Sink(lambda _, keep_going: bookkeeper.flush(keep_going), bookkeeper.offer, bookkeeper.close),
        Sink(lambda _, keep_going: historian.flush(keep_going), historian.offer, needs=(mirrored,)),
        Sink(write_notices, noticer.offer, noticer.close, needs=(mirrored,)),
    ]


def _header(runtime: Runtime, ledger: FairshareReport | None) -> SnapshotHeader:
    load = runtime.load
    return SnapshotHeader(
        runtime.config_document,
        tuple(ledger.accounts) if ledger else (),
        load.measurement if load else None,
        current_scope(),
        runtime.past_runs(),
        kept=runtime.kept_rooms(),
    )
