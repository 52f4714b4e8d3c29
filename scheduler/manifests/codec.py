"""JSON to structs and back."""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec

from scheduler.manifests.kinds import Kind, kind_of
from scheduler.manifests.meta import Json, Manifest, ManifestError, ObjectMeta, Unreadable

T = TypeVar("T")

_LOCATED = re.compile(r"(.*) - at (?:`key` in )?`\$\.?(.*)`", re.DOTALL)


@cache
def _decoder(manifest_type: type[Manifest]) -> msgspec.json.Decoder[Manifest]:
    return msgspec.json.Decoder(manifest_type)


def decode(kind: Kind, raw: bytes | msgspec.Raw) -> Manifest:
    """The object as its kind's struct, or an `Unreadable` that says which field is wrong."""
    try:
        return _decoder(kind.struct).decode(raw)
    except msgspec.ValidationError:
        return read(kind, msgspec.json.decode(raw))


def read(kind: Kind, document: Json) -> Manifest:
    """As `decode`, for JSON that is already parsed."""
    try:
        return convert(document, kind.struct)
    except ManifestError as error:
        return Unreadable(metadata=_salvage(document.get("metadata")), manifest_type=kind.struct, error=str(error))


def convert(value: object, into: type[T], field: str = "") -> T:
    """Raises ManifestError, whose field is below `field`. A null counts as absent, as it does in Kubernetes."""
    try:
        return msgspec.convert(_without_nulls(value), into)
    except msgspec.ValidationError as error:
        located = _LOCATED.fullmatch(str(error))
        problem, path = located.groups() if located else (str(error), "")
        path = f"{field}.{path}".strip(".").replace(".[", "[")
        raise ManifestError(path, problem[0].lower() + problem[1:].replace("`", "")) from None


def to_json(obj: Manifest) -> Json:
    """The object as the API takes it. Fields that its struct does not declare are not in it."""
    kind = kind_of(obj)
    return {"apiVersion": kind.api_version, "kind": kind.name, **plain(obj)}


def plain(part: object) -> Any:
    """A struct as dicts, lists and scalars."""
    return msgspec.json.decode(msgspec.json.encode(part))


def _without_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value


def _salvage(metadata: object) -> ObjectMeta:
    try:
        return convert(metadata, ObjectMeta)
    except ManifestError:
        given = metadata if isinstance(metadata, dict) else {}
        name, namespace, uid, version = (
            str(given.get(key) or "") for key in ("name", "namespace", "uid", "resourceVersion")
        )
        return ObjectMeta(name=name, namespace=namespace, uid=uid, resource_version=version)
