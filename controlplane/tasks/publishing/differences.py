"""Stores an observer's findings, for the page and REST."""

from datetime import UTC, datetime

from django.db import transaction
from django.utils import timezone

from controlplane.db.adoption.models import Difference
from controlplane.runtime.observing.comparison import Finding

#: Of those that have ended, the latest.
MOST_KEPT = 10_000


class DifferenceWriter:
    def __init__(self) -> None:
        self._written: frozenset[Finding] | None = None

    def write(self, findings: frozenset[Finding]) -> None:
        if findings == self._written:
            return
        with transaction.atomic():
            if self._written is None:
                # Nobody has watched those of an earlier observer since it stopped.
                Difference.objects.filter(ended_at=None).update(ended_at=timezone.now())
            Difference.objects.bulk_create(
                {_identity(each): _row(each) for each in findings - (self._written or frozenset())}.values(),
                batch_size=500,
                update_conflicts=True,
                unique_fields=("would", "namespace", "name", "kind", "began_at"),
                update_fields=("queue", "detail", "ended_at"),
            )
            # When more end at once than the observer remembers, the rest are simply gone from its findings.
            for each in self._vanished(findings):
                rows = Difference.objects.filter(namespace=each.namespace, name=each.name, would=each.verdict)
                rows.filter(began_at=_time(each.began), ended_at=None).update(ended_at=timezone.now())
            ended = Difference.objects.exclude(ended_at=None)
            for last in ended.order_by("-began_at").values_list("began_at", flat=True)[MOST_KEPT : MOST_KEPT + 1]:
                ended.filter(began_at__lte=last).delete()
        self._written = findings

    def _vanished(self, findings: frozenset[Finding]) -> list[Finding]:
        known = set(map(_identity, findings))
        return [each for each in self._written or () if each.ended is None and _identity(each) not in known]


def _identity(found: Finding) -> tuple[object, ...]:
    return found.verdict, found.namespace, found.name, found.kind, found.began


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _row(found: Finding) -> Difference:
    return Difference(
        would=found.verdict.value,
        namespace=found.namespace,
        name=found.name,
        kind=found.kind,
        queue=found.queue.replace("\0", "\ufffd"),
        detail=found.detail.replace("\0", "\ufffd"),
        began_at=_time(found.began),
        ended_at=None if found.ended is None else _time(found.ended),
    )
