"""The settings of a Queue or NamespaceQueue as a form. It only parses: the rules are the services'."""

import json
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from controlplane.db.mirror.models import TIME_SETTINGS, Queue, quantities_of
from controlplane.db.tenants.models import EACH_USER
from controlplane.services.errors import Unconfirmed
from controlplane.services.model_names import model_names
from controlplane.services.quantities import parse_amount, parse_resource
from controlplane.web.fields import MAX_AMOUNT_ROWS
from controlplane.web.time_fields import TimeFields
from dashboard.forms.base import COLUMNS, NamesField, column_label, in_row_order, keyed_messages, labelled
from scheduler.manifests.amounts import CPU, MEMORY, format_amounts
from scheduler.manifests.meta import Json
from scheduler.manifests.names import GPU, MODEL_KEY

_AMOUNTS = "amounts"
#: Settings as text, by field or by `quota resource`. What is unset is absent.
Texts = dict[str, str]


def _cell(label: str, placeholder: str) -> forms.CharField:
    widget = forms.TextInput(attrs={"aria-label": label, "placeholder": placeholder})
    return forms.CharField(required=False, widget=widget)


class AmountRowForm(forms.Form):
    resource = _cell("Resource", "another resource")
    guarantee = _cell("Guarantee", "none")
    deserved = _cell("Deserved", "none")
    capability = _cell("Capability", "no limit")
    user_capability = _cell("Each user", "no limit")

    def __init__(self, *args: Any, known: Collection[str], **options: Any) -> None:
        """`known` has the keys of the models that are shown by their names alone."""
        super().__init__(*args, **options)
        self._known = known

    def clean(self) -> None:
        data = self.cleaned_data
        if self.errors or not (filled := [quota for quota in COLUMNS if data[quota]]):
            return
        if not data["resource"]:
            raise ValidationError({"resource": "Name the resource that these amounts are of."})
        try:
            key = MODEL_KEY + data["resource"]
            data["resource"] = key if key in self._known else parse_resource(data["resource"])
        except ValidationError as error:
            raise ValidationError({"resource": error}) from None
        for quota in filled:
            try:
                parse_amount(data["resource"], data[quota])
            except ValidationError as error:
                self.add_error(quota, error)


AmountsFormSet = forms.formset_factory(
    AmountRowForm, extra=1, max_num=MAX_AMOUNT_ROWS, absolute_max=MAX_AMOUNT_ROWS, validate_max=True
)


@dataclass(frozen=True, slots=True)
class RivalSetting:
    """What someone else did to one setting while the form was open."""

    label: str
    before: str
    theirs: str
    #: What the user typed in its place. None if they left it alone, or agree.
    mine: str | None


class BaseQueueForm(TimeFields):
    """`queue` is None for a new one."""

    #: The fields that are settings of the queue, beside its amounts.
    scalars: tuple[str, ...] = ("parent", "priority", "reclaimable")

    name = forms.CharField(help_text="Lower-case letters, digits, “-” and “.”.")
    parent = forms.CharField(required=False, widget=forms.Select)
    priority = forms.IntegerField(initial=0, help_text="Queues with a higher one are served first.")
    reclaimable = forms.BooleanField(
        initial=True, required=False, help_text="What it uses above its deserved amount may be taken back."
    )
    seen_version = forms.CharField(required=False, widget=forms.HiddenInput)
    #: The settings that the user started from, as JSON, which tell their changes from someone else's.
    seen = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: QueryDict | None, *, queue: Queue | None) -> None:
        super().__init__(data, initial=self._initial_of(queue) if queue else {})
        self.queue = queue
        self.unconfirmed: Unconfirmed | None = None
        for name in {"name", "namespace"} & self.fields.keys() if queue else ():
            self.fields[name].disabled = True
        # Without initial values a bound row always counts as changed, so that none escapes its checks.
        self._known = {MODEL_KEY + each for each in model_names()} | (queue.named if queue else set())
        rows = _amount_rows(self._texts_of(queue) if queue else {}, self._known) if data is None else None
        self.amounts = AmountsFormSet(data, initial=rows, prefix=_AMOUNTS, form_kwargs={"known": self._known})

    def offer(self, name: str, choices: Iterable[tuple[str, str]]) -> None:
        """Fills a select. What was chosen stays among its choices."""
        labels = dict(choices)
        if chosen := self[name].value():
            labels.setdefault(chosen, chosen)
        self.fields[name].widget.choices = list(labels.items())

    def clean(self) -> dict[str, Any]:
        if not self.amounts.is_valid():
            raise ValidationError([*self.amounts.non_form_errors()] or "Nothing was saved. Correct the amounts below.")
        named = [row["resource"] for row in self._filled_rows()]
        if doubled := [resource for resource in named if named.count(resource) > 1]:
            raise ValidationError(f"{doubled[0].removeprefix(MODEL_KEY)} has two rows. Keep one.")
        return self.cleaned_data

    def settings(self) -> Any:
        rows = self._filled_rows()
        quotas = {quota: {row["resource"]: row[quota] for row in rows if row[quota]} for quota in COLUMNS}
        return {name: self.cleaned_data[name] for name in self._plain_names()} | quotas

    def general_fields(self) -> list[forms.BoundField]:
        return [each for each in self.visible_fields() if each.name not in ("parent", "namespace", *TIME_SETTINGS)]

    def refuse(self, error: ValidationError) -> None:
        """Shows a service's refusal beside its field, or on top if it is about the table."""
        for field, message in keyed_messages(error):
            self.add_error(field if field in self.fields else None, labelled(field, message))

    def merged_with(self, newer: Queue) -> tuple[Self, list[RivalSetting]]:
        """After a conflict: a form with the user's changes on top of the queue as it is now, and what else changed."""
        mine, theirs, seen = _texts(self.settings()), self._texts_of(newer), {}
        with suppress(msgspec.DecodeError):
            seen = msgspec.json.decode(self.cleaned_data["seen"], type=Texts)
        typed = {key: mine.get(key, "") for key in mine | seen if mine.get(key) != seen.get(key)}
        changes = [
            RivalSetting(_label(key), before, now, typed[key] if typed.get(key, now) != now else None)
            for key in sorted(theirs | seen)
            if (before := seen.get(key, "")) != (now := theirs.get(key, ""))
        ]
        merged = theirs | typed
        rows = [*_amount_rows(merged, self._known), {}][:MAX_AMOUNT_ROWS]
        data = QueryDict(mutable=True)
        data.update({name: merged.get(name, "") for name in self._plain_names()})
        data.update({"seen": json.dumps(theirs), "seen_version": newer.resource_version})
        data.update({f"{_AMOUNTS}-TOTAL_FORMS": str(len(rows)), f"{_AMOUNTS}-INITIAL_FORMS": "0"})
        data.update({f"{_AMOUNTS}-{at}-{cell}": text for at, row in enumerate(rows) for cell, text in row.items()})
        return type(self)(data, queue=newer), changes

    def _settings_of(self, queue: Queue) -> Json:
        return {name: getattr(queue, name) for name in self.scalars} | {"parent": queue.named_parent} | queue.times

    def _plain_names(self) -> list[str]:
        return [*self.scalars, *(name for name in TIME_SETTINGS if name in self.fields)]

    def _texts_of(self, queue: Queue) -> Texts:
        return _texts(
            self._settings_of(queue) | quantities_of(queue.spec) | {EACH_USER: format_amounts(queue.user_capability)}
        )

    def _initial_of(self, queue: Queue) -> Json:
        seen = {"seen_version": queue.resource_version, "seen": json.dumps(self._texts_of(queue))}
        return self._settings_of(queue) | seen | {"name": queue.name, "namespace": queue.namespace}

    def _filled_rows(self) -> list[Json]:
        return [row for row in self.amounts.cleaned_data if any(row.get(quota) for quota in COLUMNS)]


class QueueForm(BaseQueueForm):
    scalars = (*BaseQueueForm.scalars, "weight", "allowed_namespaces")
    field_order = ("name", "priority", "weight", "allowed_namespaces")

    weight = forms.IntegerField(initial=1, help_text="Counts only where queues share by weight.")
    allowed_namespaces = NamesField(help_text="Those that may attach a NamespaceQueue to it, or “*” for all.")

    def leave_namespaces_to(self, tenant: str) -> None:
        field = self.fields["allowed_namespaces"]
        field.widget.attrs["readonly"] = True
        field.help_text = f"Those of tenant {tenant}. Change them in its settings."


class NamespaceQueueForm(BaseQueueForm):
    min_runtime = None  # type: ignore[assignment]
    namespace = forms.CharField(help_text="Jobs there name this queue as namespace/NAME.")
    priority = forms.IntegerField(initial=0, help_text="Among its siblings, those with a higher one are served first.")


def _texts(settings: Mapping[str, Any]) -> Texts:
    texts: Texts = {}
    for name, value in settings.items():
        if name in COLUMNS:
            texts |= {f"{name} {resource}": str(quantity) for resource, quantity in value.items()}
        elif isinstance(value, bool):
            texts[name] = str(value).lower()
        elif text := ", ".join(value) if isinstance(value, list) else str(value):
            texts[name] = text
    return texts


def _label(key: str) -> str:
    setting, _, resource = key.partition(" ")
    return f"{column_label(setting).replace('_', ' ')} {resource.removeprefix(MODEL_KEY)}".strip()


def _amount_rows(texts: Texts, known: Collection[str]) -> list[Texts]:
    resources = {GPU, CPU, MEMORY, *known} | {
        key.partition(" ")[2] for key in texts if key.partition(" ")[0] in COLUMNS
    }
    return [
        {"resource": resource.removeprefix(MODEL_KEY)}
        | {quota: texts.get(f"{quota} {resource}", "") for quota in COLUMNS}
        for resource in in_row_order(resources)
    ]
