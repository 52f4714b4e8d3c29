"""The samples behind the Overview's trend, which beat asks for."""

from django.db.models import Count, Q, Sum
from django.utils import timezone

from controlplane.db.mirror.models import HEALTH_LIFETIME, Job, JobState, Node, SchedulerHealth, TrendSample
from controlplane.db.mirror.twins import once_each
from scheduler.manifests.gpus import whole_gpus


def sample_trend() -> None:
    """Records this minute, once. Without a live leader the mirror may be old, so the minute stays a gap."""
    now = timezone.now()
    if not SchedulerHealth.objects.filter(
        leading=True, for_kueue=False, reported_at__gte=now - HEALTH_LIFETIME
    ).exists():
        return
    nodes = Node.objects.aggregate(
        total=Sum("thousandths", default=0), allocated=Sum("thousandths_allocated", default=0)
    )
    waiting = Q(state=JobState.WAITING)
    jobs = once_each(Job.objects.all()).aggregate(
        gpus_pending=Sum("gpus_pending", filter=waiting, default=0),
        jobs_waiting=Count("key", filter=waiting),
        jobs_running=Count("key", filter=Q(state=JobState.RUNNING)),
    )
    figures = {"gpus": whole_gpus(nodes["total"]), "gpus_allocated": whole_gpus(nodes["allocated"]), **jobs}
    TrendSample.objects.get_or_create(at=now.replace(second=0, microsecond=0), defaults=figures)
