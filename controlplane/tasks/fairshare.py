"""Keeps the engine's fairshare ledger in the database, with its history."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from django.db import transaction
from django.utils import timezone
from msgspec.structs import asdict

from controlplane.db.usage.models import HISTORY, SAMPLE_INTERVAL_S, LedgerAccount, LedgerSample, LedgerSave
from scheduler.plan.fairshare import Account
from scheduler.plan.reports import FairshareReport


class LedgerKeeper:
    """`report` is `Runtime.fairshare`, which restores a new engine's ledger before it tells of it."""

    def __init__(
        self,
        report: Callable[[Callable[[], list[Account]]], FairshareReport | None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._report, self._clock = report, clock
        self._saved_at: float | None = None
        #: Until the ledger has an account, the first one is saved at once.
        self._pause = 0.0

    def keep_ledger(self) -> None:
        """Saves once in each flush interval, however often it is called."""
        now = self._clock()
        if self._saved_at is not None and abs(now - self._saved_at) < self._pause:
            return
        if (report := self._report(saved_accounts)) is None:
            return
        if report.accounts or self._saved_at is None or abs(now - self._saved_at) >= report.flush_interval:
            save(report, now)
            self._saved_at, self._pause = now, report.flush_interval if report.accounts else 0.0


def saved_accounts() -> list[Account]:
    return [Account(*row) for row in LedgerAccount.objects.values_list(*Account.__struct_fields__)]


def save(report: FairshareReport, now: float) -> None:
    """Replaces the saved ledger. The first save in each sample interval is kept as history."""
    usage: dict[str, dict[str, float]] = {}
    for account in report.accounts:
        if not account.user:
            usage.setdefault(account.queue, {})[account.namespace] = round(account.usage, 2)
    arguments = {"half_life": report.half_life, "flush_interval": report.flush_interval}
    with transaction.atomic():
        # This row's lock makes two savers take turns.
        LedgerSave.objects.update_or_create(id=1, defaults={"at": datetime.fromtimestamp(now, UTC), **arguments})
        LedgerAccount.objects.all().delete()
        LedgerAccount.objects.bulk_create(LedgerAccount(**asdict(account)) for account in report.accounts)
        slot = datetime.fromtimestamp(now - now % SAMPLE_INTERVAL_S, UTC)
        LedgerSample.objects.get_or_create(at=slot, defaults={"usage": usage})


def prune_history() -> None:
    LedgerSample.objects.filter(at__lt=timezone.now() - HISTORY).delete()
