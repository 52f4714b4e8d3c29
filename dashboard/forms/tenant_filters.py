"""The query strings of the lists of tenants, quota requests and changes."""

from datetime import UTC, date, datetime, time, timedelta

from django import forms
from django.core.validators import MaxValueValidator

from controlplane.db.tenants.models import RequestState
from dashboard.forms.filters import Filters, carried_field, search_field, select_field


def _day(label: str) -> forms.DateField:
    widget = forms.DateInput(attrs={"type": "date"})
    return forms.DateField(
        label=label, required=False, widget=widget, validators=[MaxValueValidator(date.max - timedelta(days=1))]
    )


class TenantFilters(Filters):
    q = search_field("Filter by name or namespace")


class RequestFilters(Filters):
    tenant = select_field("Tenant")
    state = carried_field(RequestState.values)


class AuditFilters(Filters):
    q = search_field("Filter by name")
    tenant = select_field("Tenant")
    by = select_field("Who")
    action = select_field("Action")
    kind = select_field("Kind")
    first = _day("From")
    last = _day("To")

    def period(self) -> tuple[datetime | None, datetime | None]:
        """From the start of the first day to the end of the last."""
        first, last = self.cleaned_data.get("first"), self.cleaned_data.get("last")
        return (
            datetime.combine(first, time.min, UTC) if first else None,
            datetime.combine(last + timedelta(days=1), time.min, UTC) if last else None,
        )
