"""A tenant's members and quotas on its page in Django's admin, with no query for each row."""

from typing import Any

from django.contrib import admin
from django.contrib.admin.widgets import AutocompleteSelect
from django.forms import BaseInlineFormSet
from django.http import HttpRequest

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import AMOUNT_FIELDS, Membership, Quota
from controlplane.selectors.tenants import with_queues
from scheduler.reasons.base import amounts_text


@admin.display(description="amounts")
def amounts(quota: Quota) -> str:
    if not (queue := quota.queue):
        return "Its Queue has been deleted. Save its amounts to make it again."
    parts = [f"{field} {amounts_text(given)}" for field in AMOUNT_FIELDS if (given := getattr(queue, field))]
    return "; ".join(parts) or "no limit"


class _MemberSelect(AutocompleteSelect):
    """Django's own looks up the chosen user again for each row."""

    member: User | None = None

    def optgroups(self, name: str, value: Any, attr: Any = None) -> Any:
        if self.member and value == [str(self.member.pk)]:
            return [(None, [self.create_option(name, self.member.pk, str(self.member), True, 0)], 0)]
        return super().optgroups(name, value, attr)


class _Members(BaseInlineFormSet):  # type: ignore[type-arg]
    def add_fields(self, form: Any, index: int | None) -> None:
        super().add_fields(form, index)
        if form.instance.pk:
            form.fields["user"].widget.widget.member = form.instance.user


class _Quotas(BaseInlineFormSet):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        with_queues(self.get_queryset())


class MembershipInline(admin.TabularInline):  # type: ignore[type-arg]
    model = Membership
    fields = ("user", "role")
    formset = _Members
    extra = 0

    def formfield_for_foreignkey(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        return super().formfield_for_foreignkey(db_field, request, widget=_MemberSelect(db_field, self.admin_site))

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).select_related("tenant", "user")


class QuotaInline(admin.TabularInline):  # type: ignore[type-arg]
    """Each is edited on its own page, against its Queue's own version."""

    model = Quota
    formset = _Quotas
    fields = readonly_fields = ("name", "is_default", amounts)  # type: ignore[assignment]
    show_change_link = True
    can_delete = False
    max_num = 0
