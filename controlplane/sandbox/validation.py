"""What an API server does to an object on its way in: prune, default, check."""

import re
from datetime import datetime
from functools import cache
from typing import Any

import msgspec

from controlplane.cluster.crds import is_custom
from controlplane.cluster.crds.schema import INT_OR_STRING, schema_of
from controlplane.cluster.port import Refused
from controlplane.sandbox.pods import check_pod_update, check_quantities, default_pod
from controlplane.sandbox.policies import check_budget, check_quota
from scheduler.manifests import merging
from scheduler.manifests.codec import convert
from scheduler.manifests.dns import is_dns_label, is_dns_subdomain
from scheduler.manifests.kinds import DISRUPTION_BUDGET, NAMESPACE, NODE, POD, RBAC, RESOURCE_QUOTA, ROLE_BINDING, Kind
from scheduler.manifests.meta import Json, ManifestError, ObjectMeta

MAX_BYTES = 3 * 1024 * 1024

_PATH_SEGMENT = re.compile(r"(?!\.\.?$)[^/%]+")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_TYPES: dict[str, type] = {"object": dict, "array": list, "string": str, "integer": int, "boolean": bool}

_schema_of = cache(schema_of)


def received(body: Json) -> Json:
    """A private copy of a request's body, as it would arrive over the wire."""
    try:
        raw = msgspec.json.encode(body)
        if len(raw) > MAX_BYTES:
            raise Refused(413, f"Request entity too large: limit is {MAX_BYTES}")
        return msgspec.json.decode(raw, type=Json)
    except (TypeError, ValueError, RecursionError, msgspec.MsgspecError) as error:
        raise Refused(400, f"The body is not a JSON object: {error}") from None


def merged(target: Json | None, body: Json) -> Any:
    try:
        return merging.merged(target, body)
    except ManifestError:
        raise Refused(400, f"The body is nested more than {merging.MAX_DEPTH} levels deep") from None


def checked(kind: Kind, document: Json, old: Json | None = None) -> Json:
    """The document as it would be stored; the one given may be changed. Raises Refused."""
    try:
        _check_metadata(kind, document["metadata"])
        if is_custom(kind):
            return dict(_conform(_schema_of(kind.struct), document, ""))
        convert(document, kind.struct)
        if kind is POD:
            default_pod(document)
            if old:
                check_pod_update(document, old)
        elif kind is RESOURCE_QUOTA:
            check_quota(document)
        elif kind is DISRUPTION_BUDGET:
            check_budget(document)
        elif kind is ROLE_BINDING and old and document.get("roleRef") != old.get("roleRef"):
            raise ManifestError("roleRef", "cannot change roleRef")
        elif kind is NODE and "status" in document:
            status = document["status"]
            for field in ("capacity", "allocatable"):
                check_quantities(status.get(field, {}), f"status.{field}")
            if "capacity" in status:
                status.setdefault("allocatable", status["capacity"])
        return document
    except ManifestError as error:
        raise Refused(422, f'{kind.name} "{document["metadata"].get("name", "")}" is invalid: {error}') from None


def _check_metadata(kind: Kind, metadata: Json) -> None:
    typed = convert(metadata, ObjectMeta, "metadata")
    if not typed.name:
        raise ManifestError("metadata.name", "Required value: name or generateName is required")
    if kind.api_version == RBAC:
        if not _PATH_SEGMENT.fullmatch(typed.name):
            raise ManifestError("metadata.name", "may not be '.' or '..', nor contain '/' or '%'")
    elif not (is_dns_label if kind is NAMESPACE else is_dns_subdomain)(typed.name):
        raise ManifestError("metadata.name", "must be a short name of lower case letters, digits and inner '-'")
    for key, value in typed.labels.items():
        if not _LABEL_VALUE.fullmatch(value):
            raise ManifestError(f"metadata.labels[{key}]", "must be at most 63 letters, digits and inner '-_.'")
    if not all(owner.uid for owner in typed.owner_references):
        raise ManifestError("metadata.ownerReferences.uid", "must not be empty")
    for field in ("labels", "annotations", "finalizers", "ownerReferences"):
        if not metadata.get(field):
            metadata.pop(field, None)


def _conform(schema: Json, value: Any, path: str) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if problem := _problem(schema, value):
        raise ManifestError(path.lstrip("."), problem)
    if "items" in schema:
        return [_conform(schema["items"], item, f"{path}[{index}]") for index, item in enumerate(value)]
    if "additionalProperties" in schema:
        return {key: _conform(schema["additionalProperties"], item, f"{path}.{key}") for key, item in value.items()}
    if "properties" not in schema:
        return value
    for key in schema.get("required", ()):
        if key not in value:
            raise ManifestError(f"{path}.{key}".lstrip("."), "Required value")
    return {
        key: _conform(part, value[key], f"{path}.{key}") if key in value else part["default"]
        for key, part in schema["properties"].items()
        if key in value or "default" in part
    }


def _problem(schema: Json, value: Any) -> str:
    allowed = ("integer", "string") if INT_OR_STRING in schema else (schema["type"],)
    if not any(type(value) is _TYPES[name] for name in allowed):
        return f"must be of type {' or '.join(allowed)}"
    if "enum" in schema and value not in schema["enum"]:
        return f"Unsupported value: supported values: {', '.join(schema['enum'])}"
    if isinstance(value, int):
        if value < schema.get("minimum", value):
            return f"should be greater than or equal to {schema['minimum']}"
        if value > schema.get("maximum", value):
            return f"should be less than or equal to {schema['maximum']}"
    elif isinstance(value, str):
        if len(value) > schema.get("maxLength", len(value)):
            return f"may not be more than {schema['maxLength']} bytes"
        if not re.search(schema.get("pattern", ""), value):
            return f"Invalid value: {value[:64]!r}: should match '{schema['pattern']}'"
        if schema.get("format") == "date-time" and not _is_time(value):
            return "must be of type date-time"
    elif isinstance(value, list) and len(value) < schema.get("minItems", 0):
        return f"should have at least {schema['minItems']} items"
    return ""


def _is_time(text: str) -> bool:
    try:
        msgspec.convert(text, datetime)
    except msgspec.ValidationError:
        return False
    return True
