"""A queue's settings, as services take them, turned into its manifest."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from django.core.exceptions import ValidationError

from controlplane.db.mirror.models import Queue, quantities_of
from controlplane.db.mirror.models.queues import TIME_SETTINGS, times_of
from controlplane.db.mirror.queues import queue_kind, with_changes
from controlplane.db.tenants.models import AMOUNT_FIELDS, EACH_USER
from controlplane.selectors.sharing.queue_room import line_of
from controlplane.services.checks import Problems
from controlplane.services.model_names import with_known_models
from controlplane.services.quantities import parse_quantities, parse_time
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError, ResourceList
from scheduler.manifests.names import MODEL_KEY, USER_CAPABILITY
from scheduler.manifests.quantity import to_amount, to_text
from scheduler.manifests.volcano import scheduling
from scheduler.queues.references import parent_key

SPEC_NAMES = {"allowed_namespaces": "allowedNamespaces"}


def with_settings(queue: Json, settings: Mapping[str, Any]) -> Json:
    """Raises ValidationError, by field."""
    changed = with_changes(queue, changes_of(queue, settings))
    if EACH_USER in settings:
        _check_against_ancestors(changed, amounts_of(queue)[EACH_USER])
    return changed


def changes_of(queue: Json, settings: Mapping[str, Any]) -> Json:
    """As `with_changes` takes them. Raises ValidationError, by field."""
    namespaced = queue_kind(queue["metadata"].get("namespace", "")).namespaced
    shape = scheduling.NamespaceQueueSpec if namespaced else scheduling.QueueSpec
    stored = amounts_of(queue)
    spec: Json = {}
    annotations: dict[str, str | None] = {}
    with Problems() as problems:
        for field, value in settings.items():
            with problems.field(field):
                given = _amounts(value, field, stored) if field in stored else value
                if field in TIME_SETTINGS:
                    annotations |= _time_change(queue, field, value)
                elif field != EACH_USER:
                    name = SPEC_NAMES.get(field, field)
                    spec[name] = {"resource": given} if field == "guarantee" else given
                    _check_shape({name: spec[name]}, shape)
                elif given != stored[field] or (not given and _annotation(queue)):
                    annotations[USER_CAPABILITY] = json.dumps(given, sort_keys=True) if given else None
    return {"spec": spec, "annotations": annotations}


def amounts_of(queue: Json) -> dict[str, Json]:
    """By setting, as their author spelt them. A limit for users that cannot be read is empty."""
    each_user: Json = {}
    with suppress(msgspec.MsgspecError, RecursionError):
        each_user = dict(msgspec.json.decode(_annotation(queue), type=ResourceList))
    return quantities_of(queue.get("spec") or {}) | {EACH_USER: each_user}


def _time_change(queue: Json, field: str, value: object) -> dict[str, str | None]:
    if (text := str(value or "").strip()) == times_of(queue.get("metadata", {}))[field].strip():
        return {}
    if text:
        parse_time(TIME_SETTINGS[field], text)
    return {TIME_SETTINGS[field]: text or None}


def _annotation(queue: Json) -> str:
    return str((queue.get("metadata", {}).get("annotations") or {}).get(USER_CAPABILITY, ""))


def _check_shape(fields: Json, shape: type) -> None:
    try:
        convert(fields, shape)
    except ManifestError as error:
        raise ValidationError(error.problem) from None


def _amounts(typed: Mapping[str, object], field: str, stored: Mapping[str, Json]) -> Json:
    """An amount that stays the same keeps its spelling, so that a GitOps tool finds nothing to undo."""
    named = {resource for each in (*AMOUNT_FIELDS, EACH_USER) for resource in stored[each]}
    amounts: Json = dict(with_known_models(parse_quantities(typed), named))
    for resource in amounts.keys() & stored[field].keys():
        with suppress(ValidationError):
            if parse_quantities({resource: stored[field][resource]}).get(resource) == amounts[resource]:
                amounts[resource] = stored[field][resource]
    return amounts


def _check_against_ancestors(queue: Json, before: Json) -> None:
    """The engine holds each user to every limit above too, so a higher one here would only mislead."""
    raised = {name: each for name, each in amounts_of(queue)[EACH_USER].items() if each != before.get(name)}
    namespace, parent = queue["metadata"].get("namespace", ""), queue["spec"].get("parent", "")
    above = Queue.objects.filter(key=parent_key(namespace, parent) if namespace else parent).first() if raised else None
    line = line_of(above) if above else []
    with Problems() as problems:
        for resource, quantity in raised.items():
            limits = [each.user_capability[resource] for each in line if resource in each.user_capability]
            with problems.field(EACH_USER):
                if limits and to_amount(resource, quantity) > min(limits):
                    most, name = to_text(resource, min(limits)), resource.removeprefix(MODEL_KEY)
                    raise ValidationError(f"{name}: a queue above allows each user {most}. Give {most} or less.")
