"""Finds what the cluster offers and which plugins are on, for the warnings about a queue that is written."""

import time
from contextlib import suppress
from pathlib import Path

from controlplane.admission.lookups import Lookups
from controlplane.cluster.port import ClusterError
from controlplane.inputs.files import InputError, load_scheduler_config
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.warnings import offered_by, warnings_of

#: Nodes are many and queues come in batches, so one list serves for this long.
REMEMBER_S = 10.0


class QueueWarnings:
    def __init__(self, lookups: Lookups, scheduler_config: Path | None) -> None:
        self._lookups, self._config = lookups, scheduler_config
        self._offered: tuple[float, set[str]] | None = None

    def of(self, queue: Queue | NamespaceQueue) -> list[str]:
        """What cannot be found out is not warned of."""
        names_devices = warnings_of(queue, (), None) != warnings_of(queue, None, None)
        has_marks = warnings_of(queue, None, ()) != warnings_of(queue, None, None)
        return warnings_of(queue, self._keys() if names_devices else None, self._plugins() if has_marks else None)

    def _keys(self) -> set[str] | None:
        if self._offered is None or time.monotonic() - self._offered[0] > REMEMBER_S:
            try:
                self._offered = time.monotonic(), offered_by(self._lookups.nodes())
            except ClusterError:
                return None
        return self._offered[1]

    def _plugins(self) -> set[str] | None:
        with suppress(InputError):
            return {each.plugin.name for each in load_scheduler_config(self._config).plugins}
        return None
