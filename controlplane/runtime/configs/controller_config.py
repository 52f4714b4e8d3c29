"""The file given as `--controller-config`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from controlplane.controllers.discovery.config import Source, SourceEntry, enabled_sources
from controlplane.inputs.files import InputError, read_documents, unwrapped
from controlplane.runtime.configs.config_file import ReloadedFile
from scheduler.job_queueing.config import QueueingConfig, parse_queueing
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError

CONFIG_MAP_KEY = "volcano-controller.conf"


class _Document(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    network_topology_discovery: list[SourceEntry] = []
    job_queueing: Json = {}


@dataclass(frozen=True, slots=True)
class ControllerConfig:
    #: The enabled sources of HyperNodes, by name.
    discovery: Mapping[str, Source] = field(default_factory=dict)
    queueing: QueueingConfig = field(default_factory=QueueingConfig)


class ControllerConfigFile(ReloadedFile[ControllerConfig]):
    def __init__(self, path: Path | None) -> None:
        super().__init__(path, load_controller_config, "controller config")


def load_controller_config(path: Path | None) -> ControllerConfig:
    """From a `volcano-controller.conf`, or the ConfigMap that holds one. Raises InputError."""
    documents = read_documents(path) if path else []
    try:
        given = convert(_only(unwrapped(documents, CONFIG_MAP_KEY)), _Document)
        discovery = enabled_sources(given.network_topology_discovery, "networkTopologyDiscovery")
        queueing = parse_queueing(given.job_queueing)
    except (ManifestError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    return ControllerConfig(discovery, queueing)


def _only(documents: list[object]) -> object:
    if len(documents) > 1:
        raise InputError(f"expected one document, but found {len(documents)}")
    return documents[0] if documents else {}
