"""The mirror and the history of drains in Django's admin, to read only. For queues, see `queues`."""

from collections.abc import Callable
from typing import Any

from django.contrib import admin

from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import HyperNode, Job, Node, Pod, Queue, SchedulerHealth, TrendSample, as_gpus
from controlplane.web.admin.base import ReadOnlyAdmin
from controlplane.web.admin.queues import QueueAdmin

admin.site.register(Queue, QueueAdmin)


def _exact(heading: str, column: str) -> Callable[[Any], str]:
    def gpus(row: Any) -> str:
        return str(as_gpus(getattr(row, column)))

    gpus.__name__ = column
    return admin.display(gpus, description=heading, ordering=column)


@admin.register(Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = (
        *("name", "namespace", "tenant", "user", "kind", "queue", "state"),
        *("gpus", "held", "reason_summary", "created_at"),
    )
    list_filter = ("state", "kind", "reason_code", "tenant", "user", "queue", "namespace")
    search_fields = ("name", "namespace", "group", "user")
    ordering = ("-created_at",)

    @admin.display(description="GPUs held", ordering="thousandths")
    def held(self, job: Job) -> str:
        return ", ".join(f"{as_gpus(held)} {model}".strip() for model, held in sorted(job.by_model.items()))


@admin.register(Pod)
class PodAdmin(ReadOnlyAdmin):
    list_display = ("name", "namespace", "group", "task", "node", "phase", _exact("GPUs", "thousandths"), "gpu_model")
    list_filter = ("phase", "gpu_model", "namespace")
    search_fields = ("name", "group", "node")
    ordering = ("key",)


@admin.register(Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = (
        "name",
        "state",
        "gpu_model",
        _exact("GPUs", "thousandths"),
        *(_exact(f"GPUs {state}", f"thousandths_{state}") for state in ("allocated", "free", "unavailable")),
    )
    list_filter = ("state", "gpu_model")
    search_fields = ("name",)
    ordering = ("name",)


@admin.register(HyperNode)
class HyperNodeAdmin(ReadOnlyAdmin):
    list_display = ("name", "tier", "tier_name", "parent", "node_count", "source", "fault")
    list_filter = ("tier", "source", "fault")
    search_fields = ("name",)
    ordering = ("-tier", "name")


@admin.register(SchedulerHealth)
class SchedulerHealthAdmin(ReadOnlyAdmin):
    list_display = ("identity", "leading", "reported_at", "last_session_at", "sessions", "binds_waiting")
    list_filter = ("leading", "for_kueue")
    search_fields = ("identity",)
    ordering = ("-reported_at",)


@admin.register(TrendSample)
class TrendSampleAdmin(ReadOnlyAdmin):
    list_display = ("at", "gpus", "gpus_allocated", "gpus_pending", "jobs_running", "jobs_waiting")
    list_filter = ("at",)
    ordering = ("-at",)


@admin.register(Drain)
class DrainAdmin(ReadOnlyAdmin):
    list_display = ("title", "namespace", "tenant", "domain", "outcome", "gpus", "pods", "started_at", "ended_at")
    list_filter = ("outcome", "tenant", "queue")
    search_fields = ("title", "namespace", "domain")
