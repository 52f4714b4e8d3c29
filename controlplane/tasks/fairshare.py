"""Keeps the engine's fairshare ledger in the database, with its history."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from msgspec.structs import asdict, replace

from controlplane.cluster.cache import Store
from controlplane.db.usage.models import (
    HISTORY,
    SAMPLE_INTERVAL_S,
    Coverage,
    LedgerAccount,
    LedgerSample,
    LedgerSave,
    PodRun,
)
from controlplane.runtime.receipts.sightings import Sighting, end_of
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import GPU
from scheduler.plan.fairshare import SHARED_USER, Account
from scheduler.plan.reports import FairshareReport


class LedgerKeeper:
    """`report` restores a new engine's ledger before it tells of it."""

    def __init__(
        self,
        report: Callable[[], FairshareReport | None],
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
        if (report := self._report()) is None:
            return
        if report.accounts or self._saved_at is None or abs(now - self._saved_at) >= report.flush_interval:
            save(report, now)
            self._saved_at, self._pause = now, report.flush_interval if report.accounts else 0.0


def saved_accounts() -> list[Account]:
    return [Account(*row) for row in LedgerAccount.objects.values_list(*Account.__struct_fields__)]


def accounts_until(pods: Store[Pod], moment: float) -> list[Account]:
    """The saved ledger, with the GPU time that pods have held between its saving and `moment`."""
    accounts = {(each.queue, each.namespace, each.user): each for each in saved_accounts()}
    if not (last := LedgerSave.objects.first()) or (saved_at := last.at.timestamp()) >= moment:
        return list(accounts.values())
    since = Q(ended=None) | Q(ended__gt=saved_at)
    # As in the engine, another scheduler's pod counts only as part of a queued job, whose user it then has.
    is_a_jobs = Q(other_scheduler="") | ~Q(user="")
    runs = list(PodRun.objects.filter(since, is_a_jobs, started__lt=moment, thousandths__gt=0))
    sighted = Coverage.objects.values_list("until", flat=True).first() or 0
    with_users = {key[:2] for key in accounts if key[2]} | {(run.queue, run.namespace) for run in runs if run.user}
    gained: dict[tuple[str, str, str], float] = defaultdict(float)
    for run in runs:
        begun = Account(run.queue, run.namespace, GPU, 0, run.exact_gpus, max(saved_at, run.started))
        over = begun.as_of(min(_end_of(run, pods, sighted), moment), last.half_life)
        for user in ("", run.user or SHARED_USER) if (run.queue, run.namespace) in with_users else ("",):
            gained[run.queue, run.namespace, user] += replace(over, running=0).usage_at(moment, last.half_life)
    for (queue, namespace, user), usage in gained.items():
        before = accounts.get((queue, namespace, user)) or Account(queue, namespace, GPU, 0, 0, moment, user)
        if before.resource == GPU:
            faded = replace(before, running=0).as_of(moment, last.half_life)
            accounts[queue, namespace, user] = replace(faded, usage=faded.usage + usage)
    return list(accounts.values())


def _end_of(run: PodRun, pods: Store[Pod], sighted: float) -> float:
    """A run that is still open may have ended while no worker watched. It is closed only after the ledger is due."""
    if run.ended is not None:
        return run.ended
    pod = pods.get(object_key(run.namespace, run.pod))
    if not (pod and pod.metadata.uid == run.uid):
        return sighted
    return end_of(Sighting(pod), run.started)[0] or math.inf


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
