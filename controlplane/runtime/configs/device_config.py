"""Keeps the cache's device config equal to its ConfigMap."""

import logging
import threading
from collections.abc import Callable

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.device_config import config_map_of, fetch_text, parse_device_config
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.inputs.documents import InputError
from scheduler.engine.config import Config
from scheduler.manifests.kinds import DEVICE_CONFIG
from scheduler.manifests.volcano.devices import DeviceConfig

log = logging.getLogger(__name__)

PERIOD_S = 3.0


class DeviceConfigFollower:
    """It asks for that one ConfigMap alone, and for nothing unless `deviceshare` is on."""

    def __init__(self, cluster: Cluster, cache: Cache, config: Callable[[], Config]) -> None:
        self._cluster, self._config = cluster, config
        self._store: Store[DeviceConfig] = cache.store(DEVICE_CONFIG)
        self._parsed: tuple[str | None, DeviceConfig] = None, DeviceConfig()
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self.problem = ""

    def start(self) -> None:
        """Returns after the first look, so that no pod gets a device by the wrong config."""
        self.look()
        threading.Thread(target=self._run, name="device-config", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def look(self) -> None:
        """A config that cannot be read leaves the last good one in force. Without one, pods that need it wait."""
        with self._lock:
            if not (address := config_map_of(self._config())):
                self.problem = ""
                self._store.replace([])
                return
            old, problem = next(iter(self._store.all()), None), ""
            try:
                if (text := fetch_text(self._cluster, *address)) != self._parsed[0]:
                    self._parsed = text, parse_device_config(text)
                new = self._parsed[1]
            except (ClusterError, InputError) as error:
                cause = f"the device config in ConfigMap {'/'.join(address)} cannot be read ({error})"
                new = old if old and not old.problem else DeviceConfig(problem=cause)
                outcome = "Pods that ask for shared devices wait" if new.problem else "The last good one stays in force"
                problem = f"{cause[0].upper()}{cause[1:]}. {outcome}."
            if problem and problem != self.problem:
                log.warning("%s", problem)
            self.problem = problem
            if new != old:
                self._store.put(new)

    def _run(self) -> None:
        while not self._stopping.wait(PERIOD_S):
            try:
                self.look()
            except Exception:
                log.exception("Could not look at the device config")
