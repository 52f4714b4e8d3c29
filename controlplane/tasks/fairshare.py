"""Keeps the engine's fairshare ledger in the database, with its history."""

import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from msgspec.structs import asdict, replace

from controlplane.db.usage.models import HISTORY, SAMPLE_INTERVAL_S, LedgerAccount, LedgerSample, LedgerSave, PodRun
from scheduler.manifests.names import GPU
from scheduler.plan.fairshare import SHARED_USER, Account
from scheduler.plan.reports import FairshareReport


class LedgerKeeper:
    """`report` is `Runtime.fairshare`, which restores a new engine's ledger before it tells of it."""

    def __init__(
        self,
        report: Callable[[Callable[[float], list[Account]]], FairshareReport | None],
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
        if (report := self._report(accounts_until)) is None:
            return
        if report.accounts or self._saved_at is None or abs(now - self._saved_at) >= report.flush_interval:
            save(report, now)
            self._saved_at, self._pause = now, report.flush_interval if report.accounts else 0.0


def saved_accounts() -> list[Account]:
    return [Account(*row) for row in LedgerAccount.objects.values_list(*Account.__struct_fields__)]


def accounts_until(moment: float) -> list[Account]:
    """The saved ledger, with the GPU time that was booked between its saving and `moment`.

    A run that is still open counts as running since then, and the engine believes that as far as it sees it run.
    """
    accounts = {(each.queue, each.namespace, each.user): each for each in saved_accounts()}
    if not (last := LedgerSave.objects.first()) or (saved_at := last.at.timestamp()) >= moment:
        return list(accounts.values())
    since = Q(ended=None) | Q(ended__gt=saved_at)
    runs = list(PodRun.objects.filter(since, started__lt=moment, thousandths__gt=0))
    with_users = {key[:2] for key in accounts if key[2]} | {(run.queue, run.namespace) for run in runs if run.user}
    spells: dict[tuple[str, str, str], list[PodRun]] = defaultdict(list)
    for run in runs:
        spells[run.queue, run.namespace, ""].append(run)
        if (run.queue, run.namespace) in with_users:
            spells[run.queue, run.namespace, run.user or SHARED_USER].append(run)
    found = [each for key, each in accounts.items() if each.resource != GPU or key not in spells]
    for (queue, namespace, user), own in spells.items():
        idle = Account(queue, namespace, GPU, 0, 0, saved_at, user)
        if (before := accounts.get((queue, namespace, user), idle)).resource == GPU:
            found += [replace(before, running=0), *(_spell(idle, run, moment, last.half_life) for run in own)]
    return found


def _spell(idle: Account, run: PodRun, moment: float, half_life: float) -> Account:
    begun = replace(idle, running=run.exact_gpus, at=max(idle.at, run.started))
    return begun if run.ended is None else replace(begun.as_of(min(run.ended, moment), half_life), running=0)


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
