"""Checks the file given as `--controller-config`."""

import logging
from pathlib import Path

import msgspec

from controlplane.files import InputError, read_documents
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError

log = logging.getLogger(__name__)


class ControllerConfig(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    network_topology_discovery: list[Json] = []
    job_queueing: Json = {}


def check_controller_config(path: Path | None) -> None:
    """Raises InputError. Settings that no controller acts on are named in the log."""
    for document in read_documents(path) if path else ():
        try:
            config = convert(document or {}, ControllerConfig)
        except ManifestError as error:
            raise InputError(f"{path}: {error}") from None
        if any(source.get("enabled") for source in config.network_topology_discovery):
            log.warning("%s: networkTopologyDiscovery is not supported, and has no effect", path)
        if config.job_queueing:
            log.warning("%s: jobQueueing is not supported, and has no effect", path)
