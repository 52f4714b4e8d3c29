"""The form of the What-if page. It only parses: the rules are those of `try_changes`."""

from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import QueryDict

from controlplane.db.mirror.models import Queue
from controlplane.services.workloads.submissions import parse_manifest
from dashboard.forms.base import LimitsForm, NamesField, limits_of, name_input, on_top_of, settable, yaml_input

#: The fields of a reservation, by its settings.
RESERVATION_FIELDS = {
    "nodes": "reservation",
    "queues": "reserved_for",
    "start": "reserved_from",
    "end": "reserved_until",
}


def _yaml(label: str, help_text: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, strip=False, widget=yaml_input(rows=12), help_text=help_text)


def _moment(label: str) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, required=False, widget=forms.DateTimeInput({"type": "datetime-local"}))


class WhatIfForm(LimitsForm):
    queue = forms.ChoiceField(required=False)
    cordon = NamesField(placeholder="node-1, node-2", help_text="They take no new pods. Those on them stay.")
    uncordon = NamesField(help_text="They take pods again.")
    limited = forms.CharField(label="Waiting job", required=False, widget=name_input("namespace/name"))
    limit = forms.CharField(label="Time limit", required=False, widget=name_input("2h"))
    reservation = NamesField(label="Nodes", placeholder="node-1, node-2")
    reserved_for = NamesField(label="For queues", help_text="Leave it empty for maintenance.")
    reserved_from = _moment("From (UTC)")
    reserved_until = _moment("Until (UTC)")
    config = _yaml("Scheduler config", "A whole config, or the ConfigMap that holds one, in place of the one in force.")
    job = _yaml("Manifest", "One Volcano Job, as YAML or JSON.")

    def __init__(self, data: QueryDict | None, *, queues: Sequence[Queue], chosen: str, without: Sequence[str]) -> None:
        """`chosen` is a queue's key, and `without` are the fields that the user may not ask about."""
        self.chosen = next((each for each in queues if each.key == chosen), None)
        resources = settable(self.chosen, queues) if self.chosen else []
        super().__init__(data, resources=resources, initial={"queue": chosen})
        choices = [("", "None"), *((each.key, each.key) for each in queues)]
        self.fields["queue"] = forms.ChoiceField(required=False, choices=choices)
        self.show_beside(limits_of(self.chosen))
        for name in without:
            del self.fields[name]

    def clean_job(self) -> object:
        return parse_manifest(text) if (text := self.cleaned_data["job"]).strip() else None

    def refuse(self, key: str, message: str) -> None:
        """A Job's faults come by their paths in its manifest."""
        key = "limited" if key == "limits" else key
        in_manifest = "job" in self.fields and key.startswith(("spec", "metadata"))
        super().refuse("job" if in_manifest else key, f"{key}: {message}" if in_manifest else message)

    def changes_to_try(self) -> dict[str, Any]:
        """The arguments of `try_changes`."""
        changes = {name: self.cleaned_data.get(name) for name in ("cordon", "uncordon", "config", "job")}
        if self.chosen and (settings := on_top_of(self.chosen, self.limits())):
            changes["queues"] = {self.chosen.key: settings}
        if (job := self.cleaned_data.get("limited")) or self.cleaned_data.get("limit"):
            changes["limits"] = {job: self.cleaned_data["limit"]}
        booking = {setting: self.cleaned_data.get(field) for setting, field in RESERVATION_FIELDS.items()}
        changes["reservation"] = {setting: value for setting, value in booking.items() if value}
        return {name: change for name, change in changes.items() if change}
