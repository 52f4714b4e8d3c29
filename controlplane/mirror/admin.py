"""The mirror in Django's admin. Only queues can be edited, and only through their services."""

from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from controlplane.accounts.models import User
from controlplane.mirror.models import Job, Node, Pod, Queue, SchedulerHealth, TrendSample
from controlplane.selectors.scope import visible
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.queues import QueueSettings, create_queue, delete_queue, update_queue
from scheduler.reasons.base import amounts_text
from scheduler.resources import format_amounts


class MirrorAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    show_full_result_count = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return visible(self.model, cast("User", request.user))


class ReadOnlyAdmin(MirrorAdmin):
    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ("name", "namespace", "kind", "queue", "state", "gpus", "reason_summary", "created_at")
    list_filter = ("state", "kind", "reason_code", "queue", "namespace")
    search_fields = ("name", "namespace", "group")
    ordering = ("-created_at",)


@admin.register(Pod)
class PodAdmin(ReadOnlyAdmin):
    list_display = ("name", "namespace", "group", "task", "node", "phase", "gpus")
    list_filter = ("phase", "namespace")
    search_fields = ("name", "group", "node")
    ordering = ("key",)


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = ("name", "state", "gpu_model", "gpus", "gpus_allocated", "gpus_free", "gpus_unavailable")
    list_filter = ("state", "gpu_model")
    search_fields = ("name",)
    ordering = ("name",)


@admin.register(SchedulerHealth)
class SchedulerHealthAdmin(ReadOnlyAdmin):
    list_display = ("identity", "leading", "reported_at", "last_session_at", "sessions", "binds_waiting")
    list_filter = ("leading",)
    search_fields = ("identity",)
    ordering = ("-reported_at",)


@admin.register(TrendSample)
class TrendSampleAdmin(ReadOnlyAdmin):
    list_display = ("at", "gpus", "gpus_allocated", "gpus_pending", "jobs_running", "jobs_waiting")
    list_filter = ("at",)
    ordering = ("-at",)


class AmountsField(forms.CharField):
    """One `resource: quantity` on each line. The services check both."""

    def __init__(self, meaning: str) -> None:
        help_text = f"{meaning} One resource a line, such as “nvidia.com/gpu: 64” or “memory: 1.5Ti”."
        super().__init__(required=False, help_text=help_text, widget=forms.Textarea({"rows": 3}))

    def prepare_value(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return "\n".join(f"{resource}: {quantity}" for resource, quantity in format_amounts(value).items())

    def has_changed(self, initial: Any, data: Any) -> bool:
        return str(self.prepare_value(initial) or "").split() != str(data or "").split()

    def clean(self, value: Any) -> dict[str, str]:
        amounts = {}
        for line in filter(str.strip, super().clean(value).splitlines()):
            resource, colon, quantity = (part.strip() for part in line.partition(":"))
            if not colon or resource in amounts:
                raise ValidationError(f"Write each resource once, as “resource: quantity”; not {line[:80]!r}.")
            amounts[resource] = quantity
        return amounts


class QueueForm(forms.ModelForm):  # type: ignore[type-arg]
    name = forms.CharField()
    parent = forms.CharField(required=False)
    capability = AmountsField("The most that it may use.")
    deserved = AmountsField("Its share; beyond this it borrows.")
    guarantee = AmountsField("Kept for it even when idle.")
    seen_version = forms.CharField(widget=forms.HiddenInput, required=False)

    #: What the service said to this same input, if it refused it.
    refusal: ValidationError | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["seen_version"] = self.instance.resource_version

    def clean(self) -> None:
        if self.refusal:
            for field, errors in self.refusal.update_error_dict({}).items():
                self.add_error(field if field in self.fields else None, ValidationError(errors))

    def changed_settings(self) -> QueueSettings:
        """Settings that were left alone keep the spelling that their author gave them."""
        changed = QueueSettings.__annotations__.keys() & set(self.changed_data)
        return cast("QueueSettings", {field: self.cleaned_data[field] for field in changed})


class QueueRequest(HttpRequest):
    refusal: ValidationError | None


@admin.register(Queue)
class QueueAdmin(MirrorAdmin):
    """Its views skip the transaction that Django opens around them, since none may span a call to the cluster."""

    form = QueueForm
    fields = ("name", *QueueSettings.__annotations__, "seen_version")
    list_display = ("name", "state", "parent", "weight", "priority", "limits", "in_use", "problem")
    list_filter = ("state", "reclaimable")
    search_fields = ("name", "parent")
    ordering = ("name",)

    @admin.display(description="capability")
    def limits(self, queue: Queue) -> str:
        return amounts_text(queue.capability) if queue.capability else "no limit"

    @admin.display(description="allocated")
    def in_use(self, queue: Queue) -> str:
        return amounts_text(queue.allocated)

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = cast("type[QueueForm]", super().get_form(request, obj, change, **kwargs))
        form.refusal = getattr(request, "refusal", None)
        form.base_fields["name"] = forms.CharField(disabled=obj is not None)
        return form

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        view = super()._changeform_view  # type: ignore[misc]
        try:
            return cast("HttpResponse", view(request, object_id, form_url, extra_context))
        except ValidationError as error:
            cast("QueueRequest", request).refusal = error
        except (StaleEdit, ClusterDown, Queue.DoesNotExist) as error:
            cast("QueueRequest", request).refusal = ValidationError(str(error))
        # Shows the form again, with what was typed and why it was refused.
        return cast("HttpResponse", view(request, object_id, form_url, extra_context))

    def save_model(self, request: HttpRequest, obj: Queue, form: QueueForm, change: bool) -> None:
        actor, settings = cast("User", request.user), form.changed_settings()
        if change:
            update_queue(actor=actor, name=obj.key, settings=settings, seen_version=form.cleaned_data["seen_version"])
        else:
            obj.key = create_queue(actor=actor, name=obj.name, settings=settings).key

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        try:
            return cast("HttpResponse", super()._delete_view(request, object_id, extra_context))  # type: ignore[misc]
        except ValidationError as error:
            messages.error(request, " ".join(error.messages))
        except (StaleEdit, ClusterDown, Queue.DoesNotExist) as error:
            messages.error(request, str(error))
        return redirect("admin:mirror_queue_changelist")

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """Django logs before it deletes, but a refused deletion must leave no entry."""

    def delete_model(self, request: HttpRequest, obj: Queue) -> None:
        delete_queue(actor=cast("User", request.user), name=obj.key)
        super().log_deletions(request, [obj])  # type: ignore[arg-type]
