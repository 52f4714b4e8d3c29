"""A queue's settings as a form. It only parses: the rules are the services'."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from controlplane.mirror.models import Queue
from controlplane.services.queues import MAX_RESOURCES, QueueSettings
from scheduler.manifests.meta import Json
from scheduler.manifests.names import GPU
from scheduler.reasons.base import scarcest_first
from scheduler.resources import CPU, MEMORY

QUOTAS = ("guarantee", "deserved", "capability")


def _cell(label: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput(attrs={"aria-label": label, "placeholder": placeholder})
    return forms.CharField(required=False, widget=widget)


class AmountsForm(forms.Form):
    resource = _cell("Resource", "another resource")
    guarantee = _cell("Guarantee", "none")
    deserved = _cell("Deserved", "none")
    capability = _cell("Capability", "no limit")


AmountsFormSet = forms.formset_factory(
    AmountsForm, extra=1, max_num=MAX_RESOURCES, absolute_max=MAX_RESOURCES, validate_max=True
)


class QueueForm(forms.Form):
    """`queue` is None for a new one."""

    name = forms.CharField(help_text="Lower-case letters, digits, “-” and “.”.")
    parent = forms.CharField(required=False, widget=forms.Select)
    priority = forms.IntegerField(initial=0, help_text="Queues with a higher one are served first.")
    weight = forms.IntegerField(initial=1, help_text="Counts only where queues share by weight.")
    reclaimable = forms.BooleanField(
        initial=True, required=False, help_text="What it uses above its deserved amount may be taken back."
    )
    seen_version = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None, *, queue: Queue | None, queues: Sequence[Queue]) -> None:
        initial = {name: getattr(queue, name) for name in self.base_fields if hasattr(queue, name)}
        super().__init__(data.copy() if data is not None else None, initial=initial)
        if queue:
            self.initial["seen_version"] = queue.resource_version
            self.fields["name"].disabled = True
        parents = {each.name for each in queues if each != queue} | {queue.parent if queue else ""}
        self.fields["parent"].widget.choices = [(name, name or "None") for name in sorted(parents | {""})]
        self.amounts = AmountsFormSet(data, initial=amount_rows(queue), prefix="amounts")

    def clean(self) -> dict[str, Any]:
        if not self.amounts.is_valid():
            raise ValidationError([*self.amounts.non_form_errors()] or "The table of amounts has an error.")
        named = [row["resource"] for row in self._filled_rows()]
        if "" in named:
            raise ValidationError("Name the resource in each row that has an amount.")
        if doubled := [resource for resource in named if named.count(resource) > 1]:
            raise ValidationError(f"{doubled[0]} has two rows. Keep one.")
        return self.cleaned_data

    def settings(self) -> QueueSettings:
        data, rows = self.cleaned_data, self._filled_rows()
        quotas = {quota: {row["resource"]: row[quota] for row in rows if row[quota]} for quota in QUOTAS}
        return QueueSettings(
            parent=data["parent"],
            priority=data["priority"],
            weight=data["weight"],
            reclaimable=data["reclaimable"],
            guarantee=quotas["guarantee"],
            deserved=quotas["deserved"],
            capability=quotas["capability"],
        )

    def refuse(self, error: ValidationError) -> None:
        """Shows a service's refusal beside its field, or on top if it is about the table."""
        for field, messages in error.update_error_dict({}).items():
            for message in ValidationError(messages).messages:
                labelled = f"{field.capitalize()}: {message}" if field in QUOTAS and field not in message else message
                self.add_error(field if field in self.fields else None, labelled)

    def rebase(self, queue: Queue) -> None:
        """After a conflict: the user is shown the queue as it is now, so that saving again replaces it."""
        self.data["seen_version"] = queue.resource_version  # type: ignore[index]

    def _filled_rows(self) -> list[Json]:
        return [row for row in self.amounts.cleaned_data if any(row.get(quota) for quota in QUOTAS)]


def amount_rows(queue: Queue | None) -> list[Json]:
    """Quantities as the manifest spells them, so that saving rewrites none that was left alone."""
    spec = queue.spec if queue else {}
    quotas = {quota: spec.get(quota, {}) for quota in QUOTAS}
    quotas["guarantee"] = quotas["guarantee"].get("resource", {})
    resources = {GPU, CPU, MEMORY}.union(*quotas.values())
    return [
        {"resource": resource} | {quota: str(quotas[quota].get(resource, "")) for quota in QUOTAS}
        for resource in sorted(resources, key=scarcest_first)
    ]
