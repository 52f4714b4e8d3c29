"""Making a reservation, asking for one, and deciding on that."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import islice
from typing import Any, cast

from django import forms
from django.http import QueryDict
from django.utils import timezone

from controlplane.db.mirror.models import Reservation
from controlplane.services.tenancy.deciding import MAX_TEXT
from controlplane.services.time.reservation_settings import MOST_NAMES, ReservationSettings
from dashboard.forms.base import NamesField, ServiceForm, name_input, prose_input
from dashboard.forms.tenants import DecisionForm
from scheduler.manifests.meta import Json

#: Each but the last is named after the field that goes with it.
WAYS = {"hyper_node": "A domain", "nodes": "By name", "node_selector": "By label", "all": "Every node"}
_MINUTE = "%Y-%m-%dT%H:%M"
_NAME = re.compile(r"(?:[^,\s\[]|\[[^\[\]]*\]|\[)+")
_HOST_LIST = re.compile(r"([^\[\]]*)\[(\d{1,9}(?:-\d{1,9})?(?:, ?\d{1,9}(?:-\d{1,9})?)*)\]([^\[\]]*)")


class NodesField(NamesField):
    """Also takes Slurm's ranges, as in `gpu-[01-04,09]`."""

    def clean(self, value: Any) -> list[str]:
        given = _NAME.findall(forms.CharField.clean(self, value))
        names = list(islice((name for each in given for name in _expanded(each)), MOST_NAMES + 1))
        if len(names) > MOST_NAMES:
            raise forms.ValidationError(f"Give at most {MOST_NAMES:,} nodes.")
        return list(dict.fromkeys(names))


class SelectorField(forms.CharField):
    """`key=value` between commas, or a whole label selector as JSON."""

    def prepare_value(self, value: Any) -> Any:
        return selector_text(value) if isinstance(value, dict) else value

    def clean(self, value: Any) -> Json | None:
        if not (text := super().clean(value)):
            return None
        if text.startswith("{"):
            try:
                return dict(json.loads(text))
            except (ValueError, RecursionError):
                raise forms.ValidationError("It begins like JSON, but is not.") from None
        pairs = [re.fullmatch(r"\s*([^\s=!]+)\s*==?\s*([^\s=]*)\s*", each) for each in text.split(",")]
        if not all(pairs):
            raise forms.ValidationError("Give key=value pairs between commas, or a label selector as JSON.")
        return {"matchLabels": {pair[1]: pair[2] for pair in pairs if pair}}


def selector_text(selector: Json) -> str:
    if selector.get("matchExpressions"):
        return json.dumps(selector)
    return ", ".join(f"{key}={value}" for key, value in selector.get("matchLabels", {}).items())


def _time_field(label: str) -> forms.DateTimeField:
    return forms.DateTimeField(label=label, widget=forms.DateTimeInput(attrs={"type": "datetime-local"}))


def _lead_time_field() -> forms.CharField:
    advice = "For this long before the start, others' jobs that have no limit are kept off."
    return forms.CharField(label="Lead time", required=False, widget=name_input("24h"), help_text=advice)


def _evict_field() -> forms.BooleanField:
    advice = "Otherwise those in the way run on, and are only listed."
    return forms.BooleanField(label="Evict jobs at the start", required=False, help_text=advice)


class NodesAndTimesForm(ServiceForm):
    way = forms.ChoiceField(label="Which nodes", choices=list(WAYS.items()), widget=forms.RadioSelect)
    hyper_node = forms.CharField(label="Domain", required=False, widget=name_input())
    nodes = NodesField(label="Nodes", placeholder="gpu-01, gpu-[04-07]")
    node_selector = SelectorField(label="Labels", required=False, widget=name_input("nvidia.com/gpu.product=H100"))
    count = forms.IntegerField(
        label="How many of them",
        required=False,
        min_value=1,
        max_value=MOST_NAMES,
        widget=forms.NumberInput(attrs={"placeholder": "All"}),
        help_text="Pumice chooses those that are free soonest.",
    )
    start = _time_field("Start (UTC)")
    end = _time_field("End (UTC)")

    def __init__(self, data: QueryDict | None, *, initial: dict[str, Any]) -> None:
        super().__init__(data, initial=initial)
        self.fields["hyper_node"].widget.attrs["list"] = "domains"

    def clean(self) -> None:
        """Only the chosen way's field counts."""
        way = self.cleaned_data.get("way")
        for unused in WAYS.keys() - {way}:
            self.errors.pop(unused, None)
        if way in self.fields and way not in self.errors and not self.cleaned_data[way]:
            self.add_error(way, "Say which nodes.")

    def settings(self) -> ReservationSettings:
        given, way = self.cleaned_data, self.cleaned_data["way"]
        where = {"node_selector": {}} if way == "all" else {way: given[way]}
        return cast("ReservationSettings", where | {name: given[name] for name in ("count", "start", "end")})

    def refuse(self, key: str, message: str) -> None:
        super().refuse("" if key in WAYS and key != self.data.get("way") else key, message)


class ReservationForm(NodesAndTimesForm):
    name = forms.CharField(label="Name", widget=name_input("firmware-upgrade"))
    queues = NamesField(
        label="Queues that may run there",
        placeholder="None: maintenance",
        help_text="Names between commas. The queues below them may too.",
    )
    lead_time = _lead_time_field()
    evict = _evict_field()
    seen_version = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(
        self, data: QueryDict | None, *, edited: Reservation | None = None, suggested: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(data, initial=_as_it_is(edited) if edited else starting_values(suggested or {}))
        self._edited = edited
        self.fields["name"].disabled = bool(edited)
        self.fields["queues"].widget.attrs["list"] = "queues"

    def settings(self) -> ReservationSettings:
        settings: Any = super().settings() | {
            name: self.cleaned_data[name] for name in ("queues", "lead_time", "evict")
        }
        for name in ("start", "end") if self._edited else ():
            # The field has no seconds, which a time that was left alone keeps.
            if _minute(settings[name]) == self.initial[name]:
                del settings[name]
        return cast("ReservationSettings", settings)


class AskForReservationForm(NodesAndTimesForm):
    quota = forms.ChoiceField(label="For the queue of quota")
    reason = forms.CharField(label="Reason", max_length=MAX_TEXT, widget=prose_input("What it is for, and why then"))

    def __init__(self, data: QueryDict | None, *, quotas: Sequence[str], suggested: Mapping[str, str]) -> None:
        super().__init__(data, initial=starting_values(suggested))
        self.fields["quota"].choices = [(each, each) for each in quotas]  # type: ignore[attr-defined]


class ReservationDecisionForm(DecisionForm):
    lead_time = _lead_time_field()
    evict = _evict_field()


def starting_values(suggested: Mapping[str, str]) -> dict[str, Any]:
    """From the address that the timetable gives. Without times, it is four hours of tomorrow."""
    start = (timezone.now() + timedelta(days=1, hours=1)).replace(minute=0)
    given = {name: suggested[name] for name in ("hyper_node", "nodes", "start", "end") if suggested.get(name)}
    times = {"start": _minute(start), "end": _minute(start + timedelta(hours=4))}
    return times | given | {"way": "nodes" if "nodes" in given else "hyper_node"}


def _as_it_is(row: Reservation) -> dict[str, Any]:
    spec = row.spec
    where = {"hyper_node": spec.get("hyperNode"), "nodes": spec.get("nodes"), "node_selector": spec.get("nodeSelector")}
    unsaid = "all" if where["node_selector"] is not None else "hyper_node"
    return where | {
        "way": next((way for way, value in where.items() if value), unsaid),
        "count": spec.get("count"),
        "start": row.start and _minute(row.start),
        "end": row.end and _minute(row.end),
        "name": row.name,
        "queues": row.queues,
        "lead_time": row.lead_time,
        "evict": row.evict,
        "seen_version": row.resource_version,
    }


def _minute(moment: datetime) -> str:
    return moment.strftime(_MINUTE)


def _expanded(text: str) -> Iterator[str]:
    if "[" not in text:
        yield text
        return
    if not (found := _HOST_LIST.fullmatch(text)):
        raise forms.ValidationError(f"{text[:80]} is no name, nor one range such as gpu-[01-04,09].")
    for part in found[2].split(","):
        first, _, last = part.strip().partition("-")
        if int(last or first) < int(first):
            raise forms.ValidationError(f"The range {part.strip()} runs backwards.")
        yield from (f"{found[1]}{at:0{len(first)}}{found[3]}" for at in range(int(first), int(last or first) + 1))
