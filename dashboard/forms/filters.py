"""The query strings of the list pages."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from html import escape
from typing import Any, cast

from django import forms
from django.core.validators import MaxValueValidator
from django.forms.utils import flatatt
from django.utils.html import format_html
from django.utils.safestring import SafeString

from controlplane.db.mirror.models import ENDED_STATES, LONGEST_NAME, NodeState
from controlplane.db.tenants.models import RequestState
from controlplane.selectors.hardware.nodes import GPU_FILTERS, NODE_ORDERINGS
from controlplane.selectors.workloads.jobs import JOB_GROUPS, JOB_ORDERINGS

#: Kubernetes allows no longer `namespace/name`.
MAX_SEARCH = 317


def search_field(label: str) -> forms.CharField:
    widget = forms.SearchInput(attrs={"placeholder": label, "aria-label": label})
    return forms.CharField(required=False, max_length=MAX_SEARCH, widget=widget)


class Picker(forms.Select):
    """Django's own renders two templates for each option, and a cluster has hundreds of queues."""

    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        chosen, choices = str(value or ""), cast("Iterable[tuple[str, str]]", self.choices)
        options = "".join(
            f'<option value="{escape(each)}"{" selected" * (each == chosen)}>{escape(label)}</option>'
            for each, label in choices
        )
        given = flatatt(self.build_attrs(self.attrs, attrs))
        return format_html('<select name="{}"{}>{}</select>', name, given, SafeString(options))


def select_field(label: str) -> forms.CharField:
    """Takes any value: what it offers comes and goes with the cluster, while links to it last."""
    return forms.CharField(label=label, required=False, widget=Picker(attrs={"aria-label": label}))


def carried_field(values: Iterable[str]) -> forms.ChoiceField:
    """Set by links in the table, and kept while the other filters change."""
    return forms.ChoiceField(required=False, choices=[(each, each) for each in values], widget=forms.HiddenInput)


def carried_name() -> forms.CharField:
    return forms.CharField(required=False, max_length=LONGEST_NAME, widget=forms.HiddenInput)


class Filters(forms.Form):
    default_ordering = ""

    def __init__(self, query: Any) -> None:
        super().__init__(query)
        self.full_clean()

    def value(self, name: str) -> str:
        return str(self.cleaned_data.get(name) or "")

    @property
    def ordering(self) -> str:
        return self.value("sort") or self.default_ordering

    @property
    def narrows(self) -> bool:
        return bool(self.errors) or any(self.value(name) for name in self.fields if name != "sort")

    def offer(self, name: str, choices: Iterable[str | tuple[str, str]], *, blank: str = "") -> None:
        """Fills a select. A choice is a value, or a value and its label."""
        field = self.fields[name]
        labels = dict((each, each) if isinstance(each, str) else each for each in choices)
        labels = {"": blank or f"Any {str(field.label).lower()}"} | labels
        labels.setdefault(self.value(name), self.value(name))
        field.widget.choices = list(labels.items())


class JobFilters(Filters):
    default_ordering = "-created"

    q = search_field("Filter by name")
    tenant = select_field("Tenant")
    queue = select_field("Queue")
    namespace = select_field("Namespace")
    user = select_field("User")
    reason = select_field("Reason")
    state = carried_field(JOB_GROUPS)
    sort = carried_field(JOB_ORDERINGS)


class PastJobFilters(Filters):
    q = search_field("Filter by name")
    tenant = select_field("Tenant")
    namespace = select_field("Namespace")
    user = select_field("User")
    state = select_field("State")

    def __init__(self, query: Any) -> None:
        super().__init__(query)
        self.offer("state", [(state.value, state.label) for state in ENDED_STATES])


class NodeFilters(Filters):
    default_ordering = "name"

    q = search_field("Filter by name")
    state = select_field("State")
    model = select_field("Model")
    gpus = select_field("GPUs")
    sort = carried_field(NODE_ORDERINGS)

    def __init__(self, query: Any) -> None:
        super().__init__(query)
        self.offer("state", [(state.value, state.label.capitalize()) for state in NodeState])
        labels = {state: f"With {state} GPUs" for state in GPU_FILTERS} | {"tainted": "Tainted, with free GPUs"}
        self.offer("gpus", labels.items(), blank="Any GPUs")


class QueueFilters(Filters):
    resource = select_field("Resource")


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
