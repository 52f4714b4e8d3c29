"""What can be set of a Reservation, and the spec that it gives."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, TypedDict

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.utils import timezone

from controlplane.services.checks import Problems, checked_text
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.time.reservation import ReservationSpec
from scheduler.times.bookings import spec_errors

MOST_NAMES = 10_000


class ReservationSettings(TypedDict, total=False):
    """One of the first three says which nodes. An empty value unsets a setting."""

    nodes: Sequence[str]
    #: A Kubernetes label selector, such as `{"matchLabels": {"rack": "a"}}`. `{}` picks every node, and None unsets it.
    node_selector: Json | None
    hyper_node: str
    count: int | None
    start: datetime
    end: datetime
    #: Keys. None of them means maintenance.
    queues: Sequence[str]
    lead_time: str
    evict: bool


SPEC_NAMES = dict(zip(ReservationSpec.__struct_fields__, ReservationSpec.__struct_encode_fields__, strict=True))
_WAYS = ("nodes", "node_selector", "hyper_node")
_FIELD_IN_MESSAGE = re.compile(r"\bspec(?:\.(\w+)\S*)?: (.*)", re.DOTALL)


def spec_with(settings: Mapping[str, Any], spec: Json | None = None) -> Json:
    """A new way of saying which nodes replaces the old. Raises ValidationError for what no cluster would take."""
    if unknown := sorted(settings.keys() - SPEC_NAMES.keys()):
        raise ValidationError(f"A reservation has no setting {unknown[0][:80]!r}. Use: {', '.join(SPEC_NAMES)}.")
    given = {}
    with Problems() as problems:
        for field, value in settings.items():
            with problems.field(field):
                given[field] = _as_json(field, value)
    if any(given.get(field) is not None for field in _WAYS):
        given = dict.fromkeys(_WAYS) | given
    wanted = (spec or {}) | {SPEC_NAMES[field]: value for field, value in given.items()}
    try:
        typed = convert({name: value for name, value in wanted.items() if value is not None}, ReservationSpec, "spec")
    except ManifestError as error:
        raise refusal_of(str(error)) from None
    if errors := [refusal_of(str(each)) for each in spec_errors(typed)]:
        raise ValidationError({field: found for each in errors for field, found in each.message_dict.items()})
    assert typed.end
    if "end" in settings and typed.end <= timezone.now():
        raise ValidationError({"end": "That time has passed. To end a reservation now, delete it."})
    checked: Json = plain(typed)
    return checked


def refusal_of(text: str) -> ValidationError:
    """Admission's words, beside the setting that they blame."""
    if not (found := _FIELD_IN_MESSAGE.search(text)):
        return ValidationError({NON_FIELD_ERRORS: text})
    field = next((field for field, name in SPEC_NAMES.items() if name == found[1]), NON_FIELD_ERRORS)
    return ValidationError({field: f"{found[2][:1].upper()}{found[2][1:].rstrip('.')}."})


def _as_json(field: str, value: Any) -> Any:
    if field == "node_selector":
        return _checked_selector(value)
    if isinstance(value, datetime):
        return (value.astimezone(UTC) if value.tzinfo and 1 < value.year < 9999 else value).isoformat()
    if isinstance(value, str):
        return checked_text(value, 253) or None
    if isinstance(value, list | tuple):
        if len(value) > MOST_NAMES:
            raise ValidationError(f"Give at most {MOST_NAMES:,} names.")
        return sorted({checked_text(each, 320) for each in value} - {""}) or None
    return value


def _checked_selector(selector: Any) -> Any:
    """A mistyped field would be dropped, and the selector would then pick every node."""
    if isinstance(selector, Mapping) and selector.keys() - {"matchLabels", "matchExpressions"}:
        raise ValidationError('Give matchLabels or matchExpressions, as in {"matchLabels": {"rack": "a"}}.')
    if selector is not None and re.search(r"\\(x00|ud[89a-f])", ascii(selector)):
        raise ValidationError("It holds a control character. Remove that.")
    return selector
