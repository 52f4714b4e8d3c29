"""What the forms in front of services share. They only parse: the rules are the services'."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, Self, cast

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from django.http import QueryDict

from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import EACH_USER
from controlplane.services.errors import ClusterDown, StaleEdit, Unconfirmed, WrongState
from controlplane.services.model_names import model_names
from controlplane.web.fields import AmountField
from scheduler.manifests.amounts import CPU, MEMORY, format_amounts, is_gpu
from scheduler.manifests.gpus import is_model
from scheduler.manifests.names import GPU, MODEL_KEY

#: From the least to the most.
LIMITS = ("guarantee", "deserved", "capability")
UNSET_LIMITS = {"guarantee": "none", "deserved": "none", "capability": "no limit", EACH_USER: "no limit"}
#: What is set on a queue. A request asks only for LIMITS.
COLUMNS = (*LIMITS, EACH_USER)
#: For each column, resource names to quantities.
Limits = dict[str, dict[str, str]]

_RESOURCE_LABELS = {GPU: "GPUs", CPU: "CPUs", MEMORY: "Memory"}


def resource_label(resource: str) -> str:
    return _RESOURCE_LABELS.get(resource, resource.removeprefix(MODEL_KEY))


def column_label(column: str) -> str:
    return "Each user" if column == EACH_USER else column.capitalize()


def in_row_order(resources: Iterable[str]) -> list[str]:
    """All GPUs, then their models, then the rest."""
    return sorted(resources, key=lambda each: (not is_gpu(each), not is_model(each), each))


def labelled(key: str, message: str) -> str:
    """A service's refusal of one column, for the top of a form."""
    return f"{column_label(key)}: {message}" if key in COLUMNS and key not in message.lower() else message


def name_input(placeholder: str = "") -> forms.TextInput:
    return forms.TextInput(attrs={"placeholder": placeholder, "autocapitalize": "none", "spellcheck": "false"})


def prose_input(placeholder: str = "") -> forms.Textarea:
    return forms.Textarea(attrs={"rows": 3, "class": "prose-input", "placeholder": placeholder})


def yaml_input(*, rows: int) -> forms.Textarea:
    return forms.Textarea(attrs={"rows": rows, "spellcheck": "false", "autocapitalize": "none", "wrap": "off"})


def keyed_messages(error: ValidationError) -> Iterator[tuple[str, str]]:
    """Each message of a service's refusal, after the field or path that it is about."""
    for key, errors in error.update_error_dict({}).items():
        yield from ((key, message) for message in ValidationError(errors).messages)


class NamesField(forms.CharField):
    """Names between commas. It starts from a list, and cleans to one without repeats."""

    def __init__(self, *, placeholder: str = "", spaces_separate: bool = True, **options: Any) -> None:
        super().__init__(required=False, widget=name_input(placeholder), **options)
        self._separator = r"[,\s]" if spaces_separate else ","

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        names = map(str.strip, re.split(self._separator, super().clean(value)))
        return list(dict.fromkeys(filter(None, names)))


class RivalEdit(NamedTuple):
    """What someone else did to a field while the form was open."""

    label: str
    value: str
    #: Whether the user has typed something else there.
    contested: bool


class ServiceForm(forms.Form):
    """An edit has a hidden `seen_version`, and `initial` holds the object as it is now."""

    def __init__(self, data: QueryDict | None, **options: Any) -> None:
        super().__init__(data, **options)
        self.stale = False
        #: For templates/what_if/confirm.html.
        self.unconfirmed: Unconfirmed | None = None
        self.changes: list[RivalEdit] = []

    @contextmanager
    def showing_refusal(self) -> Iterator[None]:
        """Around a service's call: what it refuses appears in the form, which keeps what was typed."""
        try:
            yield
        except ValidationError as error:
            for key, message in keyed_messages(error):
                self.refuse(key, message)
        except Unconfirmed as error:
            self.unconfirmed = error
        except (ClusterDown, WrongState) as error:
            self.add_error(None, str(error))
        except StaleEdit as error:
            self.stale = "seen_version" in self.data
            if not self.stale:
                self.add_error(None, str(error))

    def refuse(self, key: str, message: str) -> None:
        self.add_error(key if key in self.fields and not self[key].is_hidden else None, message)

    def wrong_fields(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.errors]

    def seen(self) -> str:
        """For a hidden input: the values that the user started from, which tell their changes from someone else's."""
        return self.data.get("seen", "") if self.is_bound else json.dumps(self._texts())

    def rebased(self, form_for: Callable[[QueryDict | None], Self]) -> Self:
        """After a stale edit: the user's changes on top of the object as it is now, which `form_for` starts from."""
        current, mine, seen, changes = form_for(None), self._texts(), {}, []
        with suppress(msgspec.DecodeError):
            seen = msgspec.json.decode(self.seen(), type=dict[str, str])
        data = cast("QueryDict", self.data).copy()
        data["seen"], data["seen_version"] = current.seen(), current["seen_version"].value()
        for name, theirs in current._texts().items():
            if theirs != (before := seen.get(name, "")):
                changes.append(RivalEdit(str(current[name].label), theirs, mine.get(name, "") not in (before, theirs)))
                if mine.get(name, "") == before:
                    data[name] = theirs
        merged = form_for(data)
        merged.stale, merged.changes = True, changes
        return merged

    def _texts(self) -> dict[str, str]:
        return {each.name: str(each.value() or "") for each in self.visible_fields() if not each.field.disabled}


class LimitsForm(ServiceForm):
    """Adds a table of amounts, with a row for each resource."""

    columns: tuple[str, ...] = LIMITS

    def __init__(
        self, data: QueryDict | None, *, resources: Sequence[str], amounts: Limits | None = None, **options: Any
    ) -> None:
        super().__init__(data, **options)
        self.resources = resources
        for resource in resources:
            for limit in self.columns:
                what = "Each user's limit" if limit == EACH_USER else limit.capitalize()
                label = f"{what} of {resource_label(resource)}"
                widget = forms.TextInput(attrs={"aria-label": label, "placeholder": UNSET_LIMITS[limit]})
                initial = (amounts or {}).get(limit, {}).get(resource, "")
                self.fields[f"{limit}-{resource}"] = AmountField(resource, label=label, widget=widget, initial=initial)

    def show_beside(self, now: Limits) -> None:
        """For a table in which an empty cell keeps what is set now."""
        for resource in self.resources:
            for limit in LIMITS:
                field = self.fields[f"{limit}-{resource}"]
                field.help_text = f"Now: {now[limit].get(resource, UNSET_LIMITS[limit])}"
                del field.widget.attrs["placeholder"]

    def headings(self) -> list[str]:
        return [column_label(each) for each in self.columns]

    def has_models(self) -> bool:
        return any(map(is_model, self.resources))

    def amount_rows(self) -> list[tuple[str, bool, list[forms.BoundField]]]:
        """Each with whether it is of a GPU model."""
        return [
            (resource_label(each), is_model(each), [self[f"{limit}-{each}"] for limit in self.columns])
            for each in self.resources
        ]

    def limits(self) -> Limits:
        """The cells that are filled."""
        return {
            limit: {each: typed for each in self.resources if (typed := self.cleaned_data[f"{limit}-{each}"])}
            for limit in self.columns
        }

    def refuse(self, key: str, message: str) -> None:
        super().refuse(key, labelled(key, message))


def limits_of(queue: Queue | None) -> Limits:
    return {limit: format_amounts(getattr(queue, limit)) if queue else {} for limit in COLUMNS}


def settable(queue: Queue | None, others: Sequence[Queue]) -> list[str]:
    """The rows of a quota's form: the usual resources, GPU models, the kinds that `others` can have, and those set."""
    names = {GPU, CPU, MEMORY, *(name for each in others for name in each.limit if is_gpu(name))}
    return in_row_order(names.union((MODEL_KEY + each for each in model_names()), queue.named if queue else ()))


def on_top_of(queue: Queue | None, given: Limits) -> Limits:
    """The queue's settings for amounts that are given only where they change."""
    now = limits_of(queue)
    return {limit: now[limit] | amounts for limit, amounts in given.items() if amounts}
