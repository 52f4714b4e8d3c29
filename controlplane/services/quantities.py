"""Amounts as people type them: what is accepted, and the likely fix for what is not."""

from collections.abc import Mapping

from django.core.exceptions import ValidationError

from controlplane.admission.amounts import MAX_RESOURCES, fraction_problem, name_problem
from scheduler.manifests.quantity import LARGEST, QuantityError, is_bytes, parse_quantity, to_amount, to_quantity


def parse_resource(text: str) -> str:
    """Raises ValidationError for a name that no pod could ask for, since a limit on it would limit nothing."""
    name = text.strip()
    if problem := name_problem(name):
        raise ValidationError(problem)
    return name


def parse_amount(resource: str, text: object) -> str:
    """The canonical quantity. Raises ValidationError with the likely fix."""
    resource, typed = parse_resource(resource), str(text).strip()
    try:
        amount, exact = to_amount(resource, typed), parse_quantity(typed)
    except QuantityError as error:
        raise ValidationError(str(error) if str(error).endswith("?") else f"{error}.") from None
    if exact >= LARGEST:
        raise ValidationError(f"{typed} is more than Kubernetes can count; leave it out for no limit.")
    if is_bytes(resource) and exact and typed.endswith("m"):
        raise ValidationError(f"{typed} means thousandths of a byte; did you mean {typed[:-1]}Mi?")
    if problem := fraction_problem(resource, typed):
        raise ValidationError(problem)
    return to_quantity(resource, amount)


def parse_quantities(amounts: Mapping[str, object]) -> dict[str, str]:
    """`parse_amount` of each. Raises one ValidationError with a message for each that is wrong."""
    if len(amounts) > MAX_RESOURCES:
        raise ValidationError(f"Name at most {MAX_RESOURCES} resources.")
    quantities, errors = {}, []
    for name, text in amounts.items():
        prefix = ""
        try:
            resource = parse_resource(name)
            prefix = f"{resource}: "
            quantities[resource] = parse_amount(resource, text)
        except ValidationError as error:
            errors.append(prefix + error.messages[0])
    if errors:
        raise ValidationError(errors)
    return quantities
