"""What every source's controller shares: it keeps the source's HyperNodes equal to its latest result."""

import logging
from collections.abc import Callable

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.controllers.controller import Controller, Retry
from controlplane.controllers.discovery.domains import Domains, Writes, is_owned, patch_for, writes_for
from scheduler.manifests.codec import decode, to_json
from scheduler.manifests.kinds import HYPER_NODE, Kind
from scheduler.manifests.meta import Manifest
from scheduler.manifests.volcano.topology import HyperNode

log = logging.getLogger(__name__)

#: The key under which the result is written.
APPLY = "apply"
#: How long changes are gathered before they are acted on together.
DEBOUNCE_S = 0.5


class Discoverer(Controller):
    """Serves one version of one source's settings. Once stopped it writes nothing, even if a reply then comes."""

    def __init__(self, cluster: Cluster, cache: Cache, source: str) -> None:
        super().__init__(cluster, cache)
        self._source = source
        self._stored: Store[HyperNode] = self.watch(HYPER_NODE, self._stored_changed)
        #: Why the source's HyperNodes may be out of date, as a sentence, or "".
        self.problem = ""

    def schedule_apply(self) -> None:
        self.work.add(APPLY, DEBOUNCE_S)

    def apply(self, domains: Domains, second_look: Callable[[], Domains] | None = None) -> None:
        """Nothing is deleted that `second_look` still finds."""
        try:
            # The cache may say that all is well, but only the cluster may say what to write.
            if writes_for(self._source, domains, self._stored.all()):
                stored = self.listed(HYPER_NODE)
                writes = writes_for(self._source, domains, stored)
                if writes.deletions and second_look:
                    confirmed = {each.key for each in writes_for(self._source, second_look(), stored).deletions}
                    if any(each.key not in confirmed for each in writes.deletions):
                        raise Retry
                self._write(writes)
        except (Conflict, NotFound):
            raise
        except ClusterError as error:
            self.complain(f"Discovery from {self._source} cannot update its HyperNodes: {error}")
            raise Retry from error
        self.problem = ""

    def listed(self, kind: Kind) -> list[Manifest]:
        return [decode(kind, item) for item in self.cluster.list(kind).items]

    def complain(self, problem: str) -> None:
        if problem != self.problem and not self._stopping.is_set():
            log.warning("%s", problem)
        self.problem = problem

    def _write(self, writes: Writes) -> None:
        refusal = None
        for wanted, current in writes.puts:
            try:
                if current:
                    self.writer.patch(APPLY, current, patch_for(wanted, current), if_unchanged=True)
                else:
                    self.writer.create(APPLY, HYPER_NODE, to_json(wanted))
            except Refused as error:
                refusal = refusal or error
        # The old domains stay until all that replace them are stored.
        if refusal:
            raise refusal
        for spare in writes.deletions:
            self.writer.delete(APPLY, spare)
        if writes:
            counts = len(writes.puts), len(writes.deletions)
            log.info("Discovery from %s wrote %d and deleted %d HyperNodes", self._source, *counts)

    def _stored_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        before, after = (
            (each.spec, each.metadata.labels) if isinstance(each, HyperNode) and is_owned(each, self._source) else None
            for each in (old, new)
        )
        if before != after:
            self.schedule_apply()
