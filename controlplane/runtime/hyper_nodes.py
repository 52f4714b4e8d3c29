"""The `hypernodes` role: the status controller, and a discoverer for each source that the config enables."""

import threading
from functools import partial

from prometheus_client import CollectorRegistry, Gauge

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Cluster
from controlplane.controllers.discovery.config import LabelSource, Source, UfmSource
from controlplane.controllers.discovery.discoverer import Discoverer
from controlplane.controllers.discovery.labels import LabelDiscoverer
from controlplane.controllers.discovery.ufm import UfmDiscoverer
from controlplane.controllers.hyper_nodes import HyperNodeController
from controlplane.runtime.configs.controller_config import ControllerConfigFile
from scheduler.manifests.kinds import HYPER_NODE, NODE

CONFIG_POLL_S = 0.2

_Running = dict[str, tuple[Source, Discoverer]]


class HyperNodeDuty:
    KINDS = (HYPER_NODE, NODE)

    def __init__(self, cache: Cache, config_file: ControllerConfigFile, registry: CollectorRegistry) -> None:
        self._cache, self._config_file = cache, config_file
        self._running: _Running = {}
        failing = Gauge(
            "pumice_discovery_failing",
            "1 while a source's HyperNodes cannot be updated.",
            ["source"],
            registry=registry,
        )
        for source in (LabelSource.name, UfmSource.name):
            failing.labels(source).set_function(partial(self._is_failing, source))

    def problems(self) -> list[str]:
        return [discoverer.problem for _, discoverer in self._running.copy().values() if discoverer.problem]

    def run(self, cluster: Cluster, over: threading.Event) -> None:
        running: _Running = {}
        self._running = running
        statuses = HyperNodeController(cluster, self._cache)
        try:
            statuses.start()
            while not over.is_set():
                self._follow_config(cluster, running)
                over.wait(CONFIG_POLL_S)
        finally:
            statuses.stop()
            while running:
                running.popitem()[1][1].stop()

    def _follow_config(self, cluster: Cluster, running: _Running) -> None:
        wanted = self._config_file.config.discovery
        for name in [name for name, (source, _) in running.items() if wanted.get(name) != source]:
            running.pop(name)[1].stop()
        for name in wanted.keys() - running.keys():
            source = wanted[name]
            discoverer = (
                LabelDiscoverer(cluster, self._cache, source)
                if isinstance(source, LabelSource)
                else UfmDiscoverer(cluster, self._cache, source)
            )
            running[name] = source, discoverer
            discoverer.start()

    def _is_failing(self, source: str) -> bool:
        found = self._running.get(source)
        return bool(found and found[1].problem)
