"""A tenant, a quota, a request for more and a webhook, as forms."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from django import forms
from django.http import QueryDict

from controlplane.db.mirror.models import TIME_SETTINGS, Queue
from controlplane.db.notices.models import DEFAULT_WAIT_MINUTES, JobEvent
from controlplane.db.tenants.models import Quota, Tenant
from controlplane.services.sharing.queues import QueueSettings
from controlplane.services.tenancy.deciding import MAX_TEXT
from controlplane.services.tenancy.queue_adoption import Suggestion
from controlplane.services.tenancy.tenant_settings import TenantSettings
from controlplane.web.time_fields import TimeFields
from dashboard.forms.base import (
    COLUMNS,
    LimitsForm,
    NamesField,
    ServiceForm,
    limits_of,
    name_input,
    prose_input,
    settable,
)
from scheduler.manifests.amounts import format_amounts, is_gpu
from scheduler.manifests.gpus import is_model
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE


def _version() -> forms.CharField:
    return forms.CharField(required=False, widget=forms.HiddenInput)


class TenantFields(ServiceForm):
    name = forms.CharField(widget=name_input(), help_text="Lower-case letters, digits and “-”. It is final.")
    display_name = forms.CharField(required=False, help_text="What the pages call it.")
    namespaces = NamesField(placeholder="the same as its name", help_text="Between commas. Missing ones are made.")
    groups = NamesField(
        label="Kubernetes groups",
        placeholder="none",
        spaces_separate=False,
        help_text="They may manage its NamespaceQueues with kubectl.",
    )
    priority_classes = NamesField(placeholder="only the default", help_text="Those that its jobs may name.")
    service_accounts = NamesField(placeholder="only the default", help_text="Those that its submitted jobs may run as.")
    kubectl = forms.BooleanField(
        label="Let its groups use kubectl for its jobs",
        required=False,
        help_text="They can submit, watch and delete Jobs in its namespaces, and read pods, logs and events there.",
    )
    ipc_lock = forms.BooleanField(
        label="Let its jobs add IPC_LOCK", required=False, help_text="RDMA needs this capability, to pin memory."
    )
    queue_suspended = forms.BooleanField(
        label="Queue its suspended jobs",
        required=False,
        help_text="Jobs, JobSets and the like that were created suspended start when its quota has room.",
    )

    def identity(self) -> list[forms.BoundField]:
        return [self[name] for name in ("name", "display_name", "namespaces")]

    def access(self) -> list[forms.BoundField]:
        switches = "kubectl", "ipc_lock", "queue_suspended"
        return [self[name] for name in ("groups", "priority_classes", "service_accounts", *switches)]

    def settings(self) -> TenantSettings:
        return cast("TenantSettings", {name: self.cleaned_data[name] for name in TenantSettings.__annotations__})


class TenantForm(TenantFields):
    seen_version = _version()

    def __init__(self, data: QueryDict | None, *, tenant: Tenant) -> None:
        initial = {name: getattr(tenant, name, None) for name in self.base_fields}
        initial |= {"namespaces": tenant.namespace_names, "seen_version": tenant.resource_version}
        super().__init__(data, initial=initial)
        self.fields["name"].disabled = True
        self.fields["name"].help_text = ""


class AdoptForm(TenantFields):
    force = forms.BooleanField(label="Adopt it all the same", required=False)

    def __init__(self, data: QueryDict | None, *, suggestion: Suggestion) -> None:
        super().__init__(data, initial={"name": suggestion.name, **suggestion.settings})
        self.fields["namespaces"].widget.attrs.pop("placeholder", None)
        self.fields["namespaces"].help_text = "Those that use the queue now are filled in. Only these will be able to."
        self.fields["priority_classes"].help_text = "Those that its jobs may name. The ones in use are filled in."


class QuotaFields(LimitsForm):
    """`queues` are all that the cluster has, and `queue` is the quota's own if it has one."""

    parent = forms.CharField(
        label="Parent queue", required=False, widget=forms.Select, help_text="Its limits hold for this quota too."
    )
    only_named_models = forms.BooleanField(
        label="If only models have a capability, allow no others",
        required=False,
        help_text="Models whose rows are empty are then saved with a capability of 0.",
    )
    columns = COLUMNS

    def __init__(
        self, data: QueryDict | None, *, queues: Sequence[Queue], queue: Queue | None = None, **options: Any
    ) -> None:
        super().__init__(data, resources=settable(queue, queues), amounts=limits_of(queue), **options)
        free = {each.key for each in queues if not (each.namespace or each.tenant)} - {ROOT_QUEUE, DEFAULT_QUEUE}
        self.initial["parent"] = queue.parent if queue else ""
        # Once a quota limits models, one that is left empty is meant to be free.
        self.initial["only_named_models"] = not (queue and any(map(is_model, queue.capability)))
        if sum(map(is_model, self.resources)) < 2:
            del self.fields["only_named_models"]
        top = self.initial["parent"] if self.initial["parent"] == ROOT_QUEUE else ""
        parents = sorted((free | {self.initial["parent"]}) - {top})
        self.fields["parent"].widget.choices = [(top, "None: at the top"), *((name, name) for name in parents)]

    def quota(self) -> QueueSettings:
        limits = self.limits()
        most = limits["capability"]
        if self.cleaned_data.get("only_named_models") and any(map(is_model, most)) and not any(map(is_gpu, most)):
            # A model that is promised, or limited for each user, is meant to be used.
            unnamed = set(filter(is_model, self.resources)).difference(*limits.values())
            limits["capability"] = most | dict.fromkeys(sorted(unnamed), "0")
        return cast("QueueSettings", {"parent": self.cleaned_data["parent"], **limits})


class OnboardForm(TenantFields, QuotaFields):
    def __init__(self, data: QueryDict | None, *, queues: Sequence[Queue]) -> None:
        super().__init__(data, queues=queues)
        self.fields["name"].widget.attrs["autofocus"] = data is None
        self.initial["queue_suspended"] = True

    def access_is_set(self) -> bool:
        fields = (*self.access(), self["parent"])
        return any(bool(field.value()) != (field.name == "queue_suspended") or field.errors for field in fields)


class QuotaForm(QuotaFields, TimeFields):
    """`quota` is None for a new one."""

    name = forms.CharField(widget=name_input(), help_text="Its Queue has this name too.")
    is_default = forms.BooleanField(label="Default", required=False, help_text="It takes the jobs that name no queue.")
    seen_version = _version()

    def __init__(self, data: QueryDict | None, *, queues: Sequence[Queue], quota: Quota | None = None) -> None:
        super().__init__(data, queues=queues, queue=quota.queue if quota else None)
        if quota:
            self.initial.update(name=quota.name, is_default=quota.is_default, seen_version=quota.resource_version)
            self.initial.update(quota.queue.times if quota.queue else {})
            self.fields["name"].disabled = True
            self.fields["is_default"].disabled = quota.is_default
        else:
            del self.fields["seen_version"]

    def quota(self) -> QueueSettings:
        return cast("QueueSettings", {**super().quota(), **{name: self.cleaned_data[name] for name in TIME_SETTINGS}})

    def settings_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ("name", "parent", "is_default")]


class AskForm(LimitsForm):
    """`enough` is a capability to suggest."""

    reason = forms.CharField(
        max_length=MAX_TEXT,
        widget=prose_input("What it is for, and for how long"),
        help_text="The admin who decides reads this.",
    )

    def __init__(self, data: QueryDict | None, *, queue: Queue | None, enough: Mapping[str, int]) -> None:
        resources = settable(queue, [queue] if queue else [])
        super().__init__(data, resources=resources, amounts={"capability": format_amounts(enough)})
        self.show_beside(limits_of(queue))


class DecisionForm(ServiceForm):
    decision = forms.ChoiceField(choices=[("approve", "Approve"), ("decline", "Decline")], widget=forms.HiddenInput)
    note = forms.CharField(
        label="Note to the team", required=False, max_length=MAX_TEXT, widget=prose_input("Optional")
    )


class WebhookForm(ServiceForm):
    url = forms.CharField(label="URL", widget=forms.URLInput(attrs={"spellcheck": "false"}))
    events = forms.MultipleChoiceField(
        label="Send when",
        choices=JobEvent,
        initial=JobEvent.values,
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    wait_minutes = forms.IntegerField(label="Minutes that count as too long", initial=DEFAULT_WAIT_MINUTES)
