"""Queues and NamespaceQueues in Django's admin, which writes them only through their services."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue, as_gpus
from controlplane.selectors.sharing.queues import list_queues
from controlplane.services.sharing.namespace_queues import (
    NamespaceQueueSettings,
    create_namespace_queue,
    delete_namespace_queue,
    update_namespace_queue,
)
from controlplane.services.sharing.queues import QueueSettings, create_queue, delete_queue, update_queue
from controlplane.web.admin.base import PreviewedAdmin, ServiceForm, actor_of
from controlplane.web.fields import AmountsField
from controlplane.web.time_fields import TimeFields
from scheduler.manifests.gpus import as_requested
from scheduler.reasons.base import amounts_text


class NamespacesField(forms.CharField):
    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def has_changed(self, initial: Any, data: Any) -> bool:
        return list(initial or ()) != self.clean(data)

    def clean(self, value: Any) -> list[str]:
        return str(super().clean(value)).replace(",", " ").split()


class QueueForm(ServiceForm, TimeFields):
    name = forms.CharField()
    namespace = forms.CharField(required=False, help_text="Give one for a NamespaceQueue, and none for a Queue.")
    parent = forms.CharField(
        required=False, help_text="A NamespaceQueue's is “cluster/NAME”, or the name of one in its own namespace."
    )
    allowed_namespaces = NamespacesField(required=False, help_text="Those that may attach a NamespaceQueue, or “*”.")
    capability = AmountsField("The most that it may use.")
    deserved = AmountsField("Its share; beyond this it borrows.")
    guarantee = AmountsField("Kept for it even when idle.")
    user_capability = AmountsField("The most that each user may use.", label="Each user")
    seen_version = forms.CharField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial |= {"seen_version": self.instance.resource_version, "parent": self.instance.named_parent}  # type: ignore[operator]
        self.initial.update(self.instance.times)
        for field in ("name", "namespace"):
            self.fields[field].disabled = bool(self.instance.key)

    def clean(self) -> None:
        if self.cleaned_data.get("namespace"):
            for field in QueueSettings.__annotations__.keys() - NamespaceQueueSettings.__annotations__.keys():
                if field in self.changed_data and field in self.cleaned_data:
                    self.add_error(field, "A NamespaceQueue has no such setting.")
        super().clean()


class QueueAdmin(PreviewedAdmin):
    show_full_result_count = False
    form = QueueForm
    list_display = ("key", "kind", "tenant", "state", "ready", "parent", "priority", "limits", "in_use", "problem")
    list_filter = ("state", "ready", "tenant", "namespace", "reclaimable")
    search_fields = ("key", "parent", "tenant")
    ordering = ("key",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Queue]:
        return list_queues(actor=actor_of(request))

    def get_fields(self, request: HttpRequest, obj: Queue | None = None) -> Any:
        settings = NamespaceQueueSettings if obj and obj.namespace else QueueSettings
        return ("name", "namespace", *settings.__annotations__, "seen_version")

    @admin.display(description="capability")
    def limits(self, queue: Queue) -> str:
        return amounts_text(queue.capability) if queue.capability else "no limit"

    @admin.display(description="allocated")
    def in_use(self, queue: Queue) -> str:
        held = [f"{as_gpus(each)} {model or 'unlabelled'}" for model, each in sorted(queue.by_model.items())]
        return amounts_text(as_requested(queue.allocated)) + (f" (GPUs: {', '.join(held)})" if held else "")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        if obj and obj.namespace:
            del form.base_fields["allowed_namespaces"], form.base_fields["min_runtime"]
        return form

    def save(self, actor: User, obj: Queue, form: QueueForm, change: bool) -> str:
        given = {"actor": actor, "name": obj.name, "settings": form.changed(*QueueSettings.__annotations__)}
        if change:
            given["seen_version"] = form.cleaned_data["seen_version"]
        if obj.namespace:
            saved = (update_namespace_queue if change else create_namespace_queue)(namespace=obj.namespace, **given)
        else:
            saved = (update_queue if change else create_queue)(**given)
        return saved.key

    def remove(self, actor: User, obj: Queue) -> None:
        if obj.namespace:
            delete_namespace_queue(actor=actor, namespace=obj.namespace, name=obj.name)
        else:
            delete_queue(actor=actor, name=obj.name)
