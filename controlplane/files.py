"""Reading configs and manifests from files."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from controlplane import extender_client
from controlplane.documents import InputError, parse_documents
from scheduler.config import Config, ConfigError, default_config, parse_config

__all__ = ["InputError", "load_scheduler_config", "read_documents"]

MAX_FILE_BYTES = 512 * 2**20
STANDARD_INPUT = Path("-")
CONFIG_MAP_KEY = "volcano-scheduler.conf"


def read_documents(path: Path) -> list[Any]:
    """The documents of a YAML or JSON file, without the empty ones. Raises InputError."""
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
        return parse_documents(data)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_scheduler_config(path: Path | None) -> Config:
    """From a `volcano-scheduler.conf`, or the ConfigMap that holds one. None is the default. Raises InputError."""
    if path is None:
        return default_config()
    documents = read_documents(path)
    try:
        document = _only(documents)
        if isinstance(document, dict) and document.get("kind") == "ConfigMap":
            data = document.get("data")
            if not isinstance(data, dict) or not isinstance(data.get(CONFIG_MAP_KEY), str):
                raise InputError(f"the ConfigMap has no data.{CONFIG_MAP_KEY}")
            document = _only(parse_documents(data[CONFIG_MAP_KEY].encode()))
        return replace(parse_config(document), post=extender_client.post)
    except (ConfigError, InputError) as error:
        raise InputError(f"{path}: {error}") from None


def _only(documents: list[Any]) -> Any:
    if len(documents) != 1:
        raise InputError(f"expected one document with actions and tiers, but found {len(documents) or 'none'}")
    return documents[0]
