"""Reasons as the mirror and QueueUnits keep them, which is `Reason.as_data()`."""

import importlib
import pkgutil
from contextlib import suppress
from functools import cache
from typing import Any

from scheduler import reasons
from scheduler.manifests.meta import Json
from scheduler.reasons.base import Reason
from scheduler.reasons.redaction import Redactor, redact


@cache
def reason_types() -> dict[str, type[Reason]]:
    """By code, all that this package defines."""
    modules = (
        importlib.import_module(each.name) for each in pkgutil.iter_modules(reasons.__path__, f"{reasons.__name__}.")
    )
    return {
        each.__name__: each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, Reason) and each.message is not Reason.message
    }


def read_reason(data: Json) -> Reason | None:
    """None for one of another release, or one that somebody has written into a QueueUnit by hand."""
    try:
        return reason_types()[data["code"]].from_details(data["details"])
    except (LookupError, ValueError):
        return None


def redact_stored(data: Json, redactor: Redactor) -> Json:
    """It is worded anew from its details. One that cannot be is redacted word by word."""
    if reason := read_reason(data):
        shown = redact(reason, redactor)
        with suppress(LookupError, ValueError):
            return data if shown == reason else shown.as_data()
    return data | {key: _as_prose(data[key], redactor) for key in ("summary", "message", "details") if key in data}


def _as_prose(value: Any, redactor: Redactor) -> Any:
    if isinstance(value, dict):
        return {key: _as_prose(item, redactor) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_prose(item, redactor) for item in value]
    return redactor.prose(value) if isinstance(value, str) else value
