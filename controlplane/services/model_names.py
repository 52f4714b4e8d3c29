"""Models of GPU as people type them: `H100` is the one model of the cluster that contains it."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches

from django.core.exceptions import ValidationError

from controlplane.db.mirror.models import Queue
from controlplane.selectors.gpu_models import cluster_models
from scheduler.manifests.gpus import is_model, models_like
from scheduler.manifests.names import MODEL_KEY

_SUGGESTED = 8


def model_names() -> list[str]:
    return sorted(cluster_models())


def find_model(text: str, models: Collection[str]) -> str | None:
    """Raises ValidationError if several contain it. No number is cut short: `A10` does not stand for an A100."""
    whole = re.compile(rf"{re.escape(text)}(?!(?<=\d)\d)", re.IGNORECASE)
    found = [each for each in models_like(text, models) if whole.search(each)] if text else []
    if len(found) > 1:
        raise ValidationError(f"{text!r} is part of several GPU models; write {_one_of(found)}.")
    return found[0] if found else None


def parse_model(text: str, models: Collection[str]) -> str:
    """Raises ValidationError with the likely fix."""
    if found := find_model(text, models):
        return found
    raise ValidationError(f"No node has the GPU model {text[:80]!r}{likely_model(text, models) or _choices(models)}")


def likely_model(text: str, models: Collection[str]) -> str:
    """The end of a sentence, or ""."""
    words = [(word, each) for each in models for word in (each.upper(), *re.split(r"[-_.]", each.upper()))]
    close = get_close_matches(text[:80].upper(), [word for word, _ in words], n=1, cutoff=0.7)
    likely = models_like(text, models) or sorted({each for word, each in words if word in close})
    return f"; did you mean {_one_of(likely)}?" if likely and text else ""


def with_known_models(quantities: Mapping[str, str], stored: Collection[str]) -> dict[str, str]:
    """With each model's whole name. Raises ValidationError, with a message for each that is wrong.

    A model's nodes may be away, so the queue's own `stored` keys stand, and so does one that an admin's Queue names.
    """
    models = model_names() if any(is_model(key) and key not in stored for key in quantities) else []
    known, errors = {}, []
    for typed, quantity in quantities.items():
        try:
            key = _known(typed, models) if is_model(typed) and typed not in stored else typed
        except ValidationError as error:
            errors += error.messages
            continue
        if key in known:
            errors.append(named_twice(key))
        known[key] = quantity
    if errors:
        raise ValidationError(errors)
    return known


def named_twice(key: str) -> str:
    return f"{key.removeprefix(MODEL_KEY)} is named twice. Keep one."


def _known(key: str, models: Collection[str]) -> str:
    name = key.removeprefix(MODEL_KEY)
    if not find_model(name, models) and any(key in each.named for each in Queue.objects.filter(namespace="")):
        return key
    return MODEL_KEY + parse_model(name, models)


def _choices(models: Collection[str]) -> str:
    return f"; choose {_one_of(models)}." if models else ", or any other: no node has a label that names its model."


def _one_of(models: Collection[str]) -> str:
    return " or ".join(sorted(models)[:_SUGGESTED]) + (" or another" if len(models) > _SUGGESTED else "")
