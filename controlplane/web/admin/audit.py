"""The audit log in Django's admin, where nobody can change it."""

from django.contrib import admin
from django.utils.html import format_html_join

from controlplane.db.audit.models import AuditEntry
from controlplane.web.admin.base import ReadOnlyAdmin


@admin.register(AuditEntry)
class AuditEntryAdmin(ReadOnlyAdmin):
    fields = ("at", "actor", "action", "kind", "name", "tenant_name", "changes", "before", "after")
    readonly_fields = ("changes",)
    list_display = ("at", "actor", "action", "kind", "name", "tenant_name")
    list_filter = ("kind", "action", "tenant_name", "at")
    search_fields = ("actor", "name", "tenant_name")

    def changes(self, entry: AuditEntry) -> str:
        rows = (["none" if part is None else part for part in (each.label, *each[1:])] for each in entry.differences)
        return format_html_join("", "<p>{}: {} → {}</p>", rows)
