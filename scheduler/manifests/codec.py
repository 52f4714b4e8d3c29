"""JSON to structs and back."""

import re
from functools import cache
from typing import Any, TypeVar

import msgspec

from scheduler.manifests.kinds import Kind, kind_of
from scheduler.manifests.meta import Json, Manifest, ManifestError, ObjectMeta, Unreadable

T = TypeVar("T")

_LOCATED = re.compile(r"(.*) - at (?:`key` in )?`\$\.?(.*)`", re.DOTALL)
#: What msgspec says, and the same for someone who writes YAML.
_WORDS = {
    r"^Object missing required field `(.*)`": r"\1 is missing",
    r"^Object contains unknown field `(.*)`": r"it has the unknown field \1",
    r"^Invalid enum value (.*)": r"\1 is not one of the values that it can have",
    r"^(Invalid RFC3339|Expected `datetime` with).*": "expected a time like 2030-01-31T09:00:00Z",
    r"^Expected `str` matching regex .*": "the text is not in the form that it must have",
}
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "str": "text",
    "bool": "true or false",
    "object": "a mapping",
    "array": "a list",
    "datetime": "a time",
    "null": "nothing",
}
_BOUNDS = {
    " of length >= ": " with a length of at least ",
    " of length <= ": " with a length of at most ",
    " >= ": " of at least ",
    " <= ": " of at most ",
    " > ": " above ",
    " < ": " below ",
    ", got ": ", not ",
}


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
        raise ManifestError(path, _in_words(problem)) from None


def to_json(obj: Manifest) -> Json:
    """The object as the API takes it. Fields that its struct does not declare are not in it."""
    kind = kind_of(obj)
    return {"apiVersion": kind.api_version, "kind": kind.name, **plain(obj)}


def plain(part: object) -> Any:
    """A struct as dicts, lists and scalars."""
    return msgspec.json.decode(msgspec.json.encode(part))


def _in_words(problem: str) -> str:
    for pattern, words in _WORDS.items():
        if re.match(pattern, problem):
            return re.sub(pattern, words, problem)
    if problem.startswith("Expected `"):
        problem = re.sub(r"`(.*?)`", lambda found: _type_names(found[1]), problem)
        for sign, words in _BOUNDS.items():
            problem = problem.replace(sign, words)
    return problem[0].lower() + problem[1:].replace("`", "")


def _type_names(union: str) -> str:
    """Null is never worth naming as a choice, and a whole number is a number."""
    names = union.split(" | ")
    worth = [name for name in names if name != "null" and not (name == "int" and "float" in names)]
    return " or ".join(_TYPES.get(name, name) for name in worth or names)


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
