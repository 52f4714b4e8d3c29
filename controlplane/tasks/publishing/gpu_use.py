"""Stores the poller's GPU report, for the pages."""

from datetime import UTC, datetime

from django.db import transaction

from controlplane.db.load.models import GpuUse, IdleHolding
from controlplane.runtime.load.gpus import GpuReport


class GpuUseWriter:
    def __init__(self) -> None:
        self._written: GpuReport | None = None

    def write(self, report: GpuReport | None) -> None:
        """Without a report, the stored one stays and grows stale."""
        if report is None or report is self._written:
            return
        with transaction.atomic():
            GpuUse.objects.all().delete()
            IdleHolding.objects.all().delete()
            if report.nodes:
                # PostgreSQL's JSON cannot hold a NUL, and no node's name has one.
                nodes = {name: [use.gpus, round(use.busy, 3)] for name, use in report.nodes.items() if "\0" not in name}
                GpuUse.objects.create(id=1, measured_at=datetime.fromtimestamp(report.at, UTC), nodes=nodes)
                IdleHolding.objects.bulk_create((IdleHolding(**each._asdict()) for each in report.idle), batch_size=500)
        self._written = report
