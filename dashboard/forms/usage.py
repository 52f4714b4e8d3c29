"""The filters of the Usage and Fairshare pages, and the form of a price."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from controlplane.selectors.billing.usage import UsageQuery, usage_query
from dashboard.forms.filters import Filters, select_field


def _day(label: str, **options: Any) -> forms.DateField:
    widget = forms.DateInput(format="%Y-%m-%d", attrs={"type": "date", "aria-label": label})
    errors = {"invalid": "Write the day as YYYY-MM-DD."}
    return forms.DateField(label=label, input_formats=["%Y-%m-%d"], widget=widget, error_messages=errors, **options)


class UsageFilters(Filters):
    start = _day("First day", required=False)
    end = _day("Last day", required=False)
    tenant = select_field("Tenant")
    namespace = select_field("Namespace")
    queue = select_field("Queue")
    gpu_model = select_field("GPU model")
    user = select_field("User")

    #: None if the filters are not valid.
    query: UsageQuery | None = None

    def clean(self) -> None:
        if self.errors:
            return
        try:
            self.query = usage_query(**self.cleaned_data)
        except ValidationError as error:
            self.add_error(None, error)
        else:
            # The date fields show the days that are meant, also where none were given.
            self.data = {name: getattr(self.query, name) for name in self.fields}

    @property
    def narrows(self) -> bool:
        return bool(self.errors) or any(self.cleaned_data.values())


class FairshareFilters(Filters):
    queue = select_field("Queue")


class PriceForm(forms.Form):
    gpu_model = forms.CharField(
        label="GPU model",
        required=False,
        max_length=63,
        widget=forms.TextInput(attrs={"list": "gpu-models", "autocomplete": "off"}),
        help_text="As the Nodes page names it. Empty for nodes that name no model.",
    )
    per_hour = forms.DecimalField(
        label="Price per GPU-hour",
        max_digits=12,
        decimal_places=4,
        widget=forms.TextInput(attrs={"inputmode": "decimal"}),
        error_messages={"invalid": "Write a plain number with a point and no currency, such as 2.50."},
    )
    valid_from = _day("From", help_text="A UTC day. A model's earliest price also covers the days before it.")
    seen_version = forms.CharField(required=False, widget=forms.HiddenInput)
