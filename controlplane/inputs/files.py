"""Reading configs and manifests from files."""

import sys
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from controlplane.http import extender
from controlplane.inputs.documents import InputError, parse_documents, read_at_most
from scheduler.engine.config import DEFAULT, Config, ConfigError, parse_config
from scheduler.manifests.meta import Json

__all__ = ["InputError", "LoadedConfig", "config_document", "load_scheduler_config", "read_documents", "unwrapped"]

MAX_FILE_BYTES = 512 * 2**20
STANDARD_INPUT = Path("-")
CONFIG_MAP_KEY = "volcano-scheduler.conf"


@dataclass(frozen=True)
class LoadedConfig(Config):
    #: What it was made from, for another process to make it again.
    document: Json = field(default_factory=dict, compare=False)


def read_documents(path: Path) -> list[Any]:
    """The documents of a YAML or JSON file, without the empty ones. Raises InputError."""
    try:
        with sys.stdin.buffer if path == STANDARD_INPUT else path.open("rb") as file:
            return parse_documents(read_at_most(file, MAX_FILE_BYTES))
    except MemoryError:
        raise InputError(f"{path}: there is not enough memory to read it") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def load_scheduler_config(path: Path | None) -> LoadedConfig:
    """From a `volcano-scheduler.conf`, or the ConfigMap that holds one. None is the default. Raises InputError."""
    documents = read_documents(path) if path else [DEFAULT]
    try:
        document = config_document(documents)
        config = parse_config(document)
    except (ConfigError, InputError) as error:
        raise InputError(f"{path}: {error}") from None
    # `metrics` may hold a password, and no other process polls.
    kept = {key: value for key, value in document.items() if key != "metrics"}
    parts = {each.name: getattr(config, each.name) for each in fields(config) if each.name != "post"}
    return LoadedConfig(**parts, post=extender.post, document=kept)


def config_document(documents: list[Any]) -> Any:
    """The one document, or what it holds if it is a ConfigMap. Raises InputError."""
    documents = unwrapped(documents, CONFIG_MAP_KEY)
    if len(documents) != 1:
        raise InputError(f"expected one document with actions and tiers, but found {len(documents) or 'none'}")
    return documents[0]


def unwrapped(documents: list[Any], key: str) -> list[Any]:
    """Of a lone ConfigMap, the documents under its `key`. Any others are left as they are. Raises InputError."""
    match documents:
        case [{"kind": "ConfigMap", "data": dict(data)}] if isinstance(data.get(key), str):
            return parse_documents(data[key].encode())
        case [{"kind": "ConfigMap"}]:
            raise InputError(f"the ConfigMap has no data.{key}")
    return documents
