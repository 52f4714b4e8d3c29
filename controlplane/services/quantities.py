"""Amounts as people type them, for services, forms and REST alike."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controlplane.admission.amounts import MAX_RESOURCES, fraction_problem, name_problem
from scheduler.manifests.amounts import format_amounts
from scheduler.manifests.names import GPU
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


class AmountField(forms.CharField):
    """An amount of one resource. It cleans to the canonical quantity, or "" if left empty."""

    def __init__(self, resource: str, **options: Any) -> None:
        options.setdefault("required", False)
        super().__init__(**options)
        self.resource = resource

    def clean(self, value: Any) -> str:
        text = super().clean(value)
        return parse_amount(self.resource, text) if text else ""


class AmountsField(forms.CharField):
    """One `resource: quantity` on each line. It starts from quantities or stored amounts, and cleans to quantities."""

    def __init__(self, meaning: str = "", **options: Any) -> None:
        help_text = f"{meaning} One resource a line, such as “{GPU}: 64” or “memory: 1.5Ti”.".strip()
        defaults: dict[str, Any] = {"required": False, "help_text": help_text, "widget": forms.Textarea({"rows": 3})}
        super().__init__(**defaults | options)

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{resource}: {quantity}" for resource, quantity in _as_quantities(value).items())

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(self.prepare_value(initial) or "").split() != str(data or "").split()

    def clean(self, value: Any) -> dict[str, str]:
        amounts = {}
        for line in filter(str.strip, super().clean(self.prepare_value(value)).splitlines()):
            resource, colon, quantity = (part.strip() for part in line.partition(":"))
            if not colon or resource in amounts:
                raise ValidationError(f"Write each resource once, as “resource: quantity”; not {line[:80]!r}.")
            amounts[resource] = quantity
        return parse_quantities(amounts)


@extend_schema_field({"type": "object", "additionalProperties": {"type": "string"}, "example": {"memory": "64Gi"}})
class ApiAmountsField(serializers.Field[Mapping[str, Any], Any, dict[str, str], Any]):
    """Resource names to Kubernetes quantities. It shows quantities or stored amounts, and reads quantities."""

    def to_representation(self, value: Mapping[str, Any]) -> dict[str, str]:
        return _as_quantities(value)

    def to_internal_value(self, data: Any) -> dict[str, str]:
        if isinstance(data, dict) and all(type(each) in (str, int, float) for each in data.values()):
            return parse_quantities(data)
        raise serializers.ValidationError(f'Give an object of quantities, such as {{"{GPU}": "8"}}.')


def _as_quantities(values: Mapping[str, Any]) -> dict[str, str]:
    """The mirror stores integers, in the scheduler's units."""
    return format_amounts(values) if all(isinstance(each, int) for each in values.values()) else dict(values)
