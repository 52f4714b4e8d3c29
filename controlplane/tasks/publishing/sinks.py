"""Puts the snapshot's writer on the thread that feeds the mirror."""

from collections.abc import Callable

from controlplane.answers.encoding import Header
from controlplane.cluster.cache import Cache
from controlplane.db.reconnecting import reconnecting_after_error
from controlplane.runtime.health import Health
from controlplane.runtime.observing.observer import Observer
from controlplane.runtime.worker import Runtime
from controlplane.tasks.fairshare import saved_accounts
from controlplane.tasks.publishing.differences import DifferenceWriter
from controlplane.tasks.publishing.drains_publisher import HistoryPublisher
from controlplane.tasks.publishing.gpu_use import GpuUseWriter
from controlplane.tasks.publishing.snapshot import SnapshotWriter


class SnapshotPublisher(HistoryPublisher):
    """The snapshot goes first: it costs little, and behind a mirror that lags it would never have a turn."""

    def __init__(self, runtime: Runtime, cache: Cache) -> None:
        super().__init__(cache)
        self._runtime = runtime
        self._snapshots = SnapshotWriter(cache, self._header)
        self._gpu_use = GpuUseWriter()
        self._differences = DifferenceWriter()

    def flush(self, health: Health, keep_going: Callable[[], bool]) -> None:
        try:
            with reconnecting_after_error():
                self._flush_own(keep_going)
        finally:
            super().flush(health, keep_going)

    def close(self) -> None:
        self._snapshots.close()
        super().close()

    def _flush_own(self, keep_going: Callable[[], bool]) -> None:
        runtime = self._runtime
        self._snapshots.flush(keep_going)
        if (load := runtime.load) and keep_going():
            self._gpu_use.write(load.gpu_report)
        if keep_going():
            self._differences.write(runtime.comparison.findings if isinstance(runtime, Observer) else frozenset())

    def _header(self) -> Header:
        ledger = self._runtime.fairshare(saved_accounts)
        accounts, load = tuple(ledger.accounts) if ledger else (), self._runtime.load
        return Header(self._runtime.config_document, accounts, load.measurement if load else None)
