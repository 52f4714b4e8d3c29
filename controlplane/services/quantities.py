"""Amounts as people type them: what is accepted, and the likely fix for what is not."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError

from controlplane.admission.amounts import MAX_RESOURCES, fraction_problem, name_problem
from controlplane.services.model_names import find_model, likely_model, model_names, named_twice
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import LARGEST, QuantityError, is_bytes, parse_quantity, to_amount, to_quantity
from scheduler.manifests.time.limits import seconds_in

#: No container starts with less memory than this.
_LEAST_BARE_BYTES = 4 * 2**20


def parse_resource(text: str) -> str:
    """A GPU model of the cluster gives its key.

    Raises ValidationError for a name that no pod could ask for, since a limit on it would limit nothing.
    """
    name = text.strip()
    if not (problem := name_problem(name)):
        return name
    # A name with a likely fix, such as "nvidia", is part of many models too.
    if "/" not in name and not problem.endswith("?") and (models := model_names()):
        if model := find_model(name, models):
            return MODEL_KEY + model
        problem = f"{name[:80]!r} is neither a resource name nor a GPU model of this cluster"
        problem += likely_model(name, models) or f", such as memory or {models[0]}."
    raise ValidationError(problem)


def parse_amount(resource: str, text: object) -> str:
    """The canonical quantity. Raises ValidationError with the likely fix."""
    resource, typed = parse_resource(resource), str(text).strip()
    try:
        amount, exact = to_amount(resource, typed), parse_quantity(typed)
    except QuantityError as error:
        raise ValidationError(str(error) if str(error).endswith("?") else f"{error}.") from None
    if exact >= LARGEST:
        raise ValidationError(f"{typed} is more than Kubernetes can count; leave it out for no limit.")
    if problem := unit_problem(resource, typed) or fraction_problem(resource, typed):
        raise ValidationError(problem)
    return to_quantity(resource, amount)


def unit_problem(resource: str, typed: str) -> str:
    """For a readable quantity. Kubernetes takes a bare number for bytes, where Slurm takes it for megabytes."""
    if not (is_bytes(resource) and (exact := parse_quantity(typed))):
        return ""
    if typed.endswith("m"):
        return f"{typed} means thousandths of a byte; did you mean {typed[:-1]}Mi?"
    if 0 < exact < _LEAST_BARE_BYTES and typed[-1].isdigit():
        return f"{typed} means {typed} bytes; did you mean {typed}{'Gi' if exact < 500 else 'Mi'}?"
    return ""


def parse_quantities(amounts: Mapping[str, object]) -> dict[str, str]:
    """`parse_amount` of each. Raises one ValidationError with a message for each that is wrong."""
    if len(amounts) > MAX_RESOURCES:
        raise ValidationError(f"Name at most {MAX_RESOURCES} resources.")
    quantities, errors = {}, []
    for name, text in amounts.items():
        prefix = ""
        try:
            resource = parse_resource(name)
            if resource in quantities:
                raise ValidationError(named_twice(resource))
            prefix = f"{resource}: "
            quantities[resource] = parse_amount(resource, text)
        except ValidationError as error:
            errors.append(prefix + error.messages[0])
    if errors:
        raise ValidationError(errors)
    return quantities


def parse_time(annotation: str, text: object) -> float:
    """The seconds of a duration that is meant for that annotation. Raises ValidationError."""
    try:
        return seconds_in(ObjectMeta(annotations={annotation: str(text)}), annotation) or 0.0
    except ManifestError as error:
        raise ValidationError(f"{error.problem[0].upper()}{error.problem[1:]}.") from None
