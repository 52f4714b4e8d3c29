"""Reading the device config from its ConfigMap."""

from collections.abc import Mapping

from controlplane.cluster.port import Cluster, NotFound
from controlplane.inputs.documents import InputError, parse_documents
from scheduler.engine.config import Config
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import CONFIG_MAP
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano.devices import DeviceConfig
from scheduler.plugins.deviceshare.settings import DeviceSettings

KEY = "device-config.yaml"


def config_map_of(config: Config) -> tuple[str, str] | None:
    """Its namespace and name, if the scheduler config has a use for it."""
    settings = setup.settings if (setup := config.setup_of("deviceshare")) else None
    return settings.config_map if isinstance(settings, DeviceSettings) and (settings.vgpu or settings.ascend) else None


def holds_device_config(document: Json) -> bool:
    data = document.get("data")
    return document.get("kind") == CONFIG_MAP.name and isinstance(data, Mapping) and KEY in data


def fetch_text(cluster: Cluster, namespace: str, name: str) -> str | None:
    """None if there is no such ConfigMap. Raises ClusterError and InputError."""
    try:
        data = cluster.get(CONFIG_MAP, namespace, name).get("data") or {}
    except NotFound:
        return None
    if KEY not in data:
        raise InputError(f"it has no data.{KEY}")
    return str(data[KEY])


def parse_device_config(text: str | None) -> DeviceConfig:
    """What is left out has its default. Raises InputError."""
    documents = parse_documents((text or "").encode()) or [{}]
    if len(documents) > 1 or not isinstance(documents[0], dict):
        raise InputError(f"{KEY}: expected one document with the keys nvidia and vnpus")
    try:
        return convert({key: documents[0].get(key) for key in ("nvidia", "vnpus")}, DeviceConfig)
    except ManifestError as error:
        raise InputError(f"{KEY}: {error}") from None
