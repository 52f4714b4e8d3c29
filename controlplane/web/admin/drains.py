"""The history of drains in Django's admin, to read only."""

from django.contrib import admin

from controlplane.db.drains.models import Drain
from controlplane.web.admin.base import ReadOnlyAdmin


@admin.register(Drain)
class DrainAdmin(ReadOnlyAdmin):
    list_display = ("title", "namespace", "tenant", "domain", "outcome", "gpus", "pods", "started_at", "ended_at")
    list_filter = ("outcome", "tenant", "queue")
    search_fields = ("title", "namespace", "domain")
