"""The fairshare ledger as it was last saved."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec
from django.db.models import Count
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState, Queue
from controlplane.db.usage.models import HISTORY, LedgerAccount, LedgerSample, LedgerSave
from controlplane.selectors.json_columns import as_text
from controlplane.selectors.scope import matching, sees_all, visible

#: How long after its due time a save counts as missed.
GRACE = timedelta(seconds=30)

_USAGE = msgspec.json.Decoder(dict[str, dict[str, float]])


@dataclass(frozen=True, slots=True)
class FairshareStanding:
    """A namespace in a queue. Amounts are in whole units of the resource."""

    queue: str
    namespace: str
    #: From 1, in the order in which the queue's namespaces are served.
    position: int
    resource: str
    #: Decayed resource-seconds, and their part of the queue's, from 0 to 1.
    usage: float
    share: float
    running: float
    waiting_jobs: int


@dataclass(frozen=True, slots=True)
class LedgerState:
    saved_at: datetime
    half_life: timedelta
    flush_interval: timedelta

    @property
    def stale(self) -> bool:
        return timezone.now() - self.saved_at > self.flush_interval + GRACE


def ledger_state() -> LedgerState | None:
    """None if the ledger has never been saved."""
    if (row := LedgerSave.objects.first()) is None:
        return None
    longest = timedelta.max.total_seconds() / 2
    return LedgerState(row.at, *(timedelta(seconds=min(each, longest)) for each in (row.half_life, row.flush_interval)))


def list_standings(*, actor: User, queue: str = "", namespace: str = "") -> list[FairshareStanding]:
    """By queue, then in scheduling order. A namespace that only waits has used nothing, and so comes first."""
    accounts = matching(visible(LedgerAccount, actor), queue=queue).filter(user="")
    if not sees_all(actor):
        # A namespace's account may be older than its tenant's hold on it.
        accounts = accounts.filter(queue__in=visible(Queue, actor).values("key"))
    by_queue: defaultdict[str, dict[str, LedgerAccount]] = defaultdict(dict)
    for account in accounts:
        by_queue[account.queue][account.namespace] = account
    jobs = visible(Job, actor).filter(state=JobState.WAITING, other_scheduler="", queue__in=accounts.values("queue"))
    waiting: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for key, name, count in jobs.values_list("queue", "namespace").annotate(Count("key")):
        waiting[key][name] = count
    standings = [each for key in sorted(by_queue) for each in _in_order(key, by_queue[key], waiting[key])]
    return [each for each in standings if namespace in ("", each.namespace)]


def standing_history(standings: list[FairshareStanding]) -> dict[tuple[str, str], list[tuple[datetime, float]]]:
    """The last day of each standing's usage, oldest first, by queue and namespace."""
    rows = LedgerSample.objects.filter(at__gte=timezone.now() - HISTORY).order_by("at")
    samples = [(at, _USAGE.decode(text)) for at, text in rows.values_list("at", as_text("usage"))] if standings else []
    return {
        (each.queue, each.namespace): [
            (at, usage.get(each.queue, {}).get(each.namespace, 0.0)) for at, usage in samples
        ]
        for each in standings
    }


def _in_order(queue: str, accounts: dict[str, LedgerAccount], waiting: dict[str, int]) -> list[FairshareStanding]:
    resource = next(iter(accounts.values())).resource
    total = sum(account.usage for account in accounts.values())
    held = dict.fromkeys(waiting, (0.0, 0.0)) | {name: (each.usage, each.running) for name, each in accounts.items()}
    # The plugin compares whole resource-seconds.
    ordered = sorted((int(usage), running, name, usage) for name, (usage, running) in held.items())
    return [
        FairshareStanding(
            queue, name, position, resource, usage, usage / total if total else 0.0, running, waiting.get(name, 0)
        )
        for position, (_, running, name, usage) in enumerate(ordered, 1)
    ]
