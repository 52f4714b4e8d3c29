"""The audit log in Django's admin, where nobody can change it."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.html import format_html_join

from controlplane.audit.models import AuditEntry


@admin.register(AuditEntry)
class AuditEntryAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    fields = ("at", "actor", "action", "kind", "name", "tenant_name", "changes", "before", "after")
    readonly_fields = ("changes",)
    list_display = ("at", "actor", "action", "kind", "name", "tenant_name")
    list_filter = ("kind", "action", "tenant_name", "at")
    search_fields = ("actor", "name", "tenant_name")
    show_full_result_count = False

    def changes(self, entry: AuditEntry) -> str:
        rows = (["none" if part is None else part for part in each] for each in entry.differences)
        return format_html_join("", "<p>{}: {} → {}</p>", rows)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False
