"""Tenants, their people and their quotas in Django's admin."""

from typing import Any, cast

from django.contrib import admin, messages
from django.http import HttpRequest
from django.urls import reverse

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models.queues import TIME_SETTINGS
from controlplane.db.tenants.models import (
    AMOUNT_FIELDS,
    Invitation,
    Membership,
    Quota,
    QuotaRequest,
    RequestState,
    Tenant,
)
from controlplane.selectors.tenants import with_queues
from controlplane.services.tenancy import members, quota_requests, quotas, tenants
from controlplane.services.tenancy.tenant_settings import TenantSettings
from controlplane.web.admin import tenant_forms as forms
from controlplane.web.admin.base import (
    REFUSALS,
    AdminRequest,
    PreviewedAdmin,
    ServiceAdmin,
    actor_of,
    as_validation_error,
)
from controlplane.web.admin.tenant_inlines import MembershipInline, QuotaInline, amounts
from scheduler.manifests.names import MODEL_KEY

_SETTINGS = tuple(TenantSettings.__annotations__)


@admin.display(description="asks for")
def asked(request: QuotaRequest) -> str:
    return "; ".join(
        f"{field} {quantity} {resource.removeprefix(MODEL_KEY)}"
        for field in AMOUNT_FIELDS
        for resource, quantity in getattr(request, field).items()
    )


@admin.register(Tenant)
class TenantAdmin(PreviewedAdmin):
    list_display = ("name", "display_name", "namespace_list", "created_at")
    list_filter = ("created_at", ("quotas", admin.EmptyFieldListFilter))
    search_fields = ("name", "display_name", "namespaces__name", "memberships__user__username")

    @admin.display(description="namespaces")
    def namespace_list(self, tenant: Tenant) -> str:
        return ", ".join(tenant.namespace_names)

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).prefetch_related("namespaces")

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs, form=forms.TenantForm if obj else forms.NewTenantForm)

    def get_fieldsets(self, request: HttpRequest, obj: Tenant | None = None) -> Any:
        if obj:
            return [(None, {"fields": ("name", *_SETTINGS, "seen_version")})]
        unset = "With all three empty it has no quota: its jobs wait until it gets one."
        quota = {"fields": AMOUNT_FIELDS, "description": unset}
        return [(None, {"fields": ("name", *_SETTINGS)}), ("Quota", quota)]

    def get_readonly_fields(self, request: HttpRequest, obj: Tenant | None = None) -> tuple[str, ...]:
        return ("name",) if obj else ()

    def get_inlines(self, request: HttpRequest, obj: Tenant | None = None) -> Any:
        return [MembershipInline, QuotaInline] if obj else [MembershipInline]

    def save(self, actor: User, obj: Tenant, form: forms.NewTenantForm, change: bool) -> int:
        settings = form.changed(*_SETTINGS)
        if change:
            seen = form.cleaned_data["seen_version"]
            return tenants.update_tenant(actor=actor, name=obj.name, settings=settings, seen_version=seen).pk
        quota = form.changed(*AMOUNT_FIELDS) or None
        return tenants.create_tenant(actor=actor, name=obj.name, settings=settings, quota=quota).pk

    def save_formset(self, request: HttpRequest, form: Any, formset: Any, change: bool) -> None:
        """The tenant is saved by now, so a member who is refused becomes a message."""
        formset.save(commit=False)
        if formset.model is not Membership:
            return
        actor, tenant = actor_of(request), form.instance.name
        stored = {each.pk: each for each in Membership.objects.filter(tenant=form.instance.pk)}
        changed = [each for each, _ in formset.changed_objects]
        replaced = [each for each in changed if each.pk in stored and each.user_id != stored[each.pk].user_id]
        try:
            for each in (*formset.deleted_objects, *replaced):
                if old := stored.pop(each.pk, None):
                    members.remove_member(actor=actor, tenant=tenant, username=old.user.username)
            for each in (*changed, *formset.new_objects):
                save = members.set_member_role if each.pk in stored else members.add_member
                save(actor=actor, tenant=tenant, username=each.user.username, role=each.role)
        except REFUSALS as error:
            messages.error(request, f"Not all members were saved. {' '.join(as_validation_error(error).messages)}")

    def remove(self, actor: User, obj: Tenant) -> None:
        tenants.delete_tenant(actor=actor, name=obj.name)


@admin.register(Membership)
class MembershipAdmin(ServiceAdmin):
    fields = ("tenant", "user", "role")
    autocomplete_fields = ("tenant", "user")
    list_display = ("user", "tenant", "role", "created_at")
    list_filter = ("role", "tenant")
    search_fields = ("user__username", "user__email", "tenant__name")

    def get_readonly_fields(self, request: HttpRequest, obj: Membership | None = None) -> tuple[str, ...]:
        return ("tenant", "user") if obj else ()

    def save_model(self, request: HttpRequest, obj: Membership, form: Any, change: bool) -> None:
        save = members.set_member_role if change else members.add_member
        obj.pk = save(actor=actor_of(request), tenant=obj.tenant.name, username=obj.user.username, role=obj.role).pk

    def remove(self, actor: User, obj: Membership) -> None:
        members.remove_member(actor=actor, tenant=obj.tenant.name, username=obj.user.username)


@admin.register(Invitation)
class InvitationAdmin(ServiceAdmin):
    fields = ("tenant", "role", "note")
    autocomplete_fields = ("tenant",)
    list_display = ("__str__", "role", "note", "invited_by", "expires_at")
    list_filter = ("role", "tenant")
    search_fields = ("note", "tenant__name", "invited_by__username")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def save_model(self, request: HttpRequest, obj: Invitation, form: Any, change: bool) -> None:
        made, secret = members.invite_member(
            actor=actor_of(request), tenant=obj.tenant.name, role=obj.role, note=obj.note
        )
        obj.pk, cast("AdminRequest", request).secret = (
            made.pk,
            request.build_absolute_uri(reverse("join", args=[secret])),
        )

    def remove(self, actor: User, obj: Invitation) -> None:
        members.revoke_invitation(actor=actor, pk=obj.pk)


@admin.register(Quota)
class QuotaAdmin(PreviewedAdmin):
    form = forms.QuotaForm
    fields = ("tenant", "name", "is_default", *forms.QUEUE_FIELDS, *TIME_SETTINGS, "seen_version")
    autocomplete_fields = ("tenant",)
    list_display = ("name", "tenant", "is_default", amounts)
    list_filter = ("is_default", "tenant")
    search_fields = ("name", "tenant__name")

    def get_changelist_instance(self, request: HttpRequest) -> Any:
        listing = super().get_changelist_instance(request)
        with_queues(listing.result_list)
        return listing

    def get_readonly_fields(self, request: HttpRequest, obj: Quota | None = None) -> tuple[str, ...]:
        return ("tenant", "name") if obj else ()

    def save(self, actor: User, obj: Quota, form: forms.QuotaForm, change: bool) -> int:
        name, settings = obj.name, form.changed(*forms.QUEUE_FIELDS, *TIME_SETTINGS)
        if change:
            seen = form.cleaned_data["seen_version"]
            saved = quotas.update_quota(actor=actor, name=name, settings=settings, seen_version=seen)
        else:
            saved = quotas.create_quota(actor=actor, tenant=obj.tenant.name, name=name, settings=settings)
        if form.changed("is_default"):
            quotas.make_default_quota(actor=actor, name=name)
        return saved.pk

    def remove(self, actor: User, obj: Quota) -> None:
        quotas.delete_quota(actor=actor, name=obj.name)


@admin.register(QuotaRequest)
class QuotaRequestAdmin(PreviewedAdmin):
    list_display = ("__str__", asked, "state", "requested_by", "created_at", "decided_by")
    list_filter = ("state", "quota__tenant", "created_at")
    list_select_related = ("quota", "requested_by", "decided_by")
    search_fields = ("quota__name", "quota__tenant__name", "reason", "requested_by__username")

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if request.method == "GET" and (asked := context["original"]) and _is_pending(asked):
            try:
                context["preview"] = quota_requests.preview_approval(actor=actor_of(request), pk=asked.pk)
            except REFUSALS as error:
                messages.warning(
                    request, f"It cannot be approved as it is. {' '.join(as_validation_error(error).messages)}"
                )
        return super().render_change_form(request, context, *args, **kwargs)

    def has_change_permission(self, request: HttpRequest, obj: QuotaRequest | None = None) -> bool:
        # A decision that comes too late is for the service to refuse, with its reason.
        return super().has_change_permission(request) and (not obj or _is_pending(obj) or request.method == "POST")

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return super().get_form(request, obj, change, **kwargs, form=forms.DecisionForm if obj else forms.AmountsForm)

    def get_readonly_fields(self, request: HttpRequest, obj: QuotaRequest | None = None) -> Any:
        if obj is None:
            return ()
        outcome = () if _is_pending(obj) else ("decided_by", "decided_at", "decision_note")
        return ("quota", asked, "reason", "requested_by", "created_at", "state", *outcome)

    def get_fields(self, request: HttpRequest, obj: QuotaRequest | None = None) -> Any:
        if obj is None:
            return ("quota", *AMOUNT_FIELDS, "reason")
        decision = ("decision", "note") if self.has_change_permission(request, obj) else ()
        return (*self.get_readonly_fields(request, obj), *decision)

    def save(self, actor: User, obj: QuotaRequest, form: Any, change: bool) -> int:
        typed = form.cleaned_data
        if not change:
            return quota_requests.ask_for_quota(actor=actor, **typed | {"quota": obj.quota.name}).pk
        decide = quota_requests.approve_request if typed["decision"] == "approve" else quota_requests.decline_request
        return decide(actor=actor, pk=obj.pk, note=typed["note"]).pk


def _is_pending(request: QuotaRequest) -> bool:
    return request.state == RequestState.PENDING
