"""A queue's durations, as the dashboard, the admin and REST word them."""

from typing import Any

from django import forms
from rest_framework import serializers

#: By setting: its label, and what it means.
_WORDS = {
    "max_runtime": ("Longest run", "The most that a job may ask for."),
    "default_runtime": ("Default limit", "For a job that asks for none. If empty, the longest run."),
    "min_runtime": ("Least run time", "No job is evicted for another before it has run this long."),
    "idle_timeout": ("Idle timeout", "A job whose GPUs are idle this long is the first to be evicted."),
    "reserve_after": (
        "Keep room after",
        "Where run times are unknown, room is kept for a job that has waited this long.",
    ),
}


def _field(setting: str) -> forms.CharField:
    label, meaning = _WORDS[setting]
    widget = forms.TextInput(attrs={"placeholder": "not set", "autocapitalize": "none", "spellcheck": "false"})
    return forms.CharField(label=label, help_text=meaning, required=False, widget=widget)


def _api_field(setting: str) -> serializers.CharField:
    meaning = f'{_WORDS[setting][1]} A duration such as `90m` or `3d`, or "" for none.'
    return serializers.CharField(required=False, allow_blank=True, help_text=meaning)


class TimeFields(forms.Form):
    max_runtime = _field("max_runtime")
    default_runtime = _field("default_runtime")
    min_runtime = _field("min_runtime")
    idle_timeout = _field("idle_timeout")
    reserve_after = _field("reserve_after")

    def time_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in _WORDS if name in self.fields]


class TenantTimesInput(serializers.Serializer[Any]):
    """Those that a NamespaceQueue can have."""

    max_runtime = _api_field("max_runtime")
    default_runtime = _api_field("default_runtime")
    idle_timeout = _api_field("idle_timeout")
    reserve_after = _api_field("reserve_after")


class TimesInput(TenantTimesInput):
    min_runtime = _api_field("min_runtime")
