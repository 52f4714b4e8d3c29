"""Amounts as fields of forms and of REST. `services.quantities` has the rules."""

from collections.abc import Mapping
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from controlplane.admission.amounts import MAX_RESOURCES
from controlplane.services.quantities import parse_amount, parse_quantities
from scheduler.manifests.amounts import format_amounts
from scheduler.manifests.names import GPU

#: A table of amounts has a row for each resource.
MAX_AMOUNT_ROWS = MAX_RESOURCES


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
        help_text = (
            f"{meaning} One resource or GPU model a line, such as “{GPU}: 64”, “H100: 16” or “memory: 1.5Ti”.".strip()
        )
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
