"""Finds the fields of a Job that a cluster would drop without a word, and what was probably meant."""

import re
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from functools import cache

from controlplane.cluster.crds.schema import schema_of
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano.batch import Job

#: The parts that the CRD leaves open, as the Kubernetes client's models name them.
_MODELS = {"metadata": "V1ObjectMeta", "template": "V1PodTemplateSpec", "volumeClaim": "V1PersistentVolumeClaimSpec"}
#: Metadata with only these keys needs no model, which saves loading them for Queues and PodGroups.
_USUAL_METADATA = {"name", "generateName", "namespace", "uid", "labels", "annotations", "creationTimestamp"}
_MODEL_IN_TYPE = re.compile(r"(?:[Ll]ist\[)?(V1\w+)")
_schema_of = cache(schema_of)


def unknown_fields(job: Json) -> Iterator[ManifestError]:
    return unknown_by_schema(job, _schema_of(Job), "")


def unknown_by_schema(value: object, schema: Json, path: str) -> Iterator[ManifestError]:
    if isinstance(value, list) and "items" in schema:
        for index, item in enumerate(value):
            yield from unknown_by_schema(item, schema["items"], f"{path}[{index}]")
    elif isinstance(value, dict) and (known := schema.get("properties")):
        for key, item in value.items():
            if key not in known:
                yield _unknown(path, key, known)
            elif key in _MODELS:
                yield from unknown_by_model(item, _MODELS[key], f"{path}.{key}")
            else:
                yield from unknown_by_schema(item, known[key], f"{path}.{key}")


def unknown_by_model(value: object, model: str, path: str) -> Iterator[ManifestError]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_by_model(item, model, f"{path}[{index}]")
    elif isinstance(value, dict):
        if model == "V1ObjectMeta" and value.keys() <= _USUAL_METADATA:
            return
        known = _fields_of(model)
        for key, item in value.items():
            if key not in known:
                yield _unknown(path, key, known)
            elif known[key]:
                yield from unknown_by_model(item, known[key], f"{path}.{key}")


@cache
def _fields_of(model: str) -> dict[str, str]:
    """Each field with the model of its value or items, or "" if that has no fixed fields."""
    from kubernetes import client  # It takes a second to load.

    described = getattr(client, model)
    inner = {name: _MODEL_IN_TYPE.match(type_name) for name, type_name in described.openapi_types.items()}
    return {described.attribute_map[name]: found[1] if found else "" for name, found in inner.items()}


def _unknown(path: str, key: str, known: Collection[str]) -> ManifestError:
    key, spellings = key[:64], {name.lower(): name for name in known}
    likely = get_close_matches(key.lower(), spellings, n=1, cutoff=0.7)
    advice = f"did you mean {spellings[likely[0]]}?" if likely else "remove it, or check its indentation"
    return ManifestError(f"{path}.{key}".lstrip("."), f"there is no such field; {advice}")
