"""Django's admin as one more caller of the services."""

from functools import partial
from typing import Any, cast

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import ObjectDoesNotExist, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect
from django.template.response import TemplateResponse
from django.urls import reverse

from controlplane.db.accounts.models import User
from controlplane.selectors.scope import visible
from controlplane.services.errors import ClusterDown, Effect, StaleEdit, Unconfirmed, WrongState
from controlplane.services.sharing.previews import carry_out, preview

REFUSALS = (ValidationError, StaleEdit, WrongState, ClusterDown, ObjectDoesNotExist)


class AdminRequest(HttpRequest):
    refusal: ValidationError | None
    #: What the new object's page shows once.
    secret: str


def actor_of(request: HttpRequest) -> User:
    return cast("User", request.user)


def as_validation_error(refusal: Exception) -> ValidationError:
    return refusal if isinstance(refusal, ValidationError) else ValidationError(str(refusal))


class _OnlyTried(Exception):
    """Its argument is the Preview."""


def _showing(request: HttpRequest, shown: Effect, note: str) -> dict[str, Any]:
    messages.warning(request, f"Nothing was saved. {note}")
    # An error is what keeps Django from saving. With `errors` empty, it is not shown as the user's.
    cast("AdminRequest", request).refusal = ValidationError(note)
    return {"preview": shown, "errors": []}


class ServiceForm(forms.ModelForm):  # type: ignore[type-arg]
    #: What the service said to this same input, if it refused it.
    refusal: ValidationError | None = None

    def clean(self) -> None:
        """It leaves uniqueness to the service too, so that the wording is the same everywhere."""
        if self.refusal:
            for field, errors in self.refusal.update_error_dict({}).items():
                self.add_error(field if field in self.fields else None, ValidationError(errors))

    def changed(self, *fields: str) -> Any:
        """Those of the fields that the user has changed, with their values."""
        return {field: self.cleaned_data[field] for field in fields if field in self.changed_data}


class ServiceAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Its views skip the transaction that Django opens around them, since none may span a call to the cluster."""

    form = ServiceForm
    actions = None

    def remove(self, actor: User, obj: Any) -> None:
        """Calls the service that deletes it."""
        raise NotImplementedError

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return visible(self.model, actor_of(request))

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form = cast("type[ServiceForm]", super().get_form(request, obj, change, **kwargs))
        form.refusal = getattr(request, "refusal", None)
        return form

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        view = super()._changeform_view  # type: ignore[misc]
        try:
            return cast("HttpResponse", view(request, object_id, form_url, extra_context))
        except REFUSALS as error:
            cast("AdminRequest", request).refusal = as_validation_error(error)
        except Unconfirmed as error:
            extra_context = _showing(request, error.preview, f"{error} Accept that below to go ahead.")
        except _OnlyTried as tried:
            extra_context = _showing(request, tried.args[0], "This is only a preview.")
        # Shows the form again, with what was typed and why it was refused.
        return cast("HttpResponse", view(request, object_id, form_url, extra_context))

    def response_add(self, request: HttpRequest, obj: Any, post_url_continue: str | None = None) -> HttpResponse:
        if not (secret := getattr(request, "secret", "")):
            return super().response_add(request, obj, post_url_continue)
        # A page of its own, because a message would put the secret in a cookie.
        context = {"title": str(obj), "secret": secret, "opts": self.opts, "list_url": self._list_url()}
        return TemplateResponse(request, "admin/secret_issued.html", self.admin_site.each_context(request) | context)

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        try:
            return cast("HttpResponse", super()._delete_view(request, object_id, extra_context))  # type: ignore[misc]
        except REFUSALS as error:
            messages.error(request, " ".join(as_validation_error(error).messages))
        return redirect(self._list_url())

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """What goes with an object needs no permission of its own."""
        listed, counts, _, protected = super().get_deleted_objects(objs, request)
        return listed, counts, set(), protected

    def log_deletions(self, request: HttpRequest, queryset: Any) -> Any:
        """Django logs before it deletes, but a refused deletion must leave no entry."""

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        self.remove(actor_of(request), obj)
        super().log_deletions(request, [obj])  # type: ignore[arg-type]

    def _list_url(self) -> str:
        return reverse(f"admin:{self.opts.app_label}_{self.opts.model_name}_changelist")


class PreviewedAdmin(ServiceAdmin):
    """For queues, quotas and tenants: the form can be tried, and a harmful change is shown before it is made."""

    change_form_template = "admin/previewed_form.html"
    delete_confirmation_template = "admin/previewed_deletion.html"

    def save(self, actor: User, obj: Any, form: Any, change: bool) -> Any:
        """Calls the services that save it, and returns its key. It is rehearsed first, so it must not change `obj`."""
        raise NotImplementedError

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        save = partial(self.save, actor_of(request), obj, form, change)
        if "_preview" in request.POST:
            raise _OnlyTried(preview(actor_of(request), save))
        obj.pk = carry_out(actor_of(request), save, request.POST.get("confirm", ""))

    def delete_model(self, request: HttpRequest, obj: Any) -> None:
        carry_out(actor_of(request), partial(self.remove, actor_of(request), obj), request.POST.get("confirm", ""))
        admin.ModelAdmin.log_deletions(self, request, [obj])  # type: ignore[arg-type]

    def delete_view(self, request: HttpRequest, object_id: str, extra_context: Any = None) -> HttpResponse:
        try:
            return super().delete_view(request, object_id, extra_context)
        except Unconfirmed as error:
            messages.error(request, f"Nothing was deleted. {error}")
            request.POST = QueryDict()
            return super().delete_view(request, object_id, {"preview": error.preview})


class ReadOnlyAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    actions = None
    show_full_result_count = False

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return visible(self.model, actor_of(request))

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
