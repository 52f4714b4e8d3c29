"""The fairshare ledger as it was last saved."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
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
from scheduler.plan.fairshare import SHARED_USER

#: How long after its due time a save counts as missed.
GRACE = timedelta(seconds=30)

_USAGE = msgspec.json.Decoder(dict[str, dict[str, float]])


@dataclass(frozen=True, slots=True)
class UserStanding:
    """As a `FairshareStanding`, within one namespace."""

    #: "" for the one user that all unstamped work shares.
    user: str
    position: int
    usage: float
    share: float
    running: float
    waiting_jobs: int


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
    #: In the order in which they are served. Empty if none of its work names a user.
    users: tuple[UserStanding, ...] = ()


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
    accounts = matching(visible(LedgerAccount, actor), queue=queue)
    if not sees_all(actor):
        # A namespace's account may be older than its tenant's hold on it.
        accounts = accounts.filter(queue__in=visible(Queue, actor).values("key"))
    by_queue: defaultdict[str, dict[str, LedgerAccount]] = defaultdict(dict)
    by_namespace: defaultdict[tuple[str, str], dict[str, LedgerAccount]] = defaultdict(dict)
    for account in accounts:
        if account.user:
            by_namespace[account.queue, account.namespace]["" if account.user == SHARED_USER else account.user] = (
                account
            )
        else:
            by_queue[account.queue][account.namespace] = account
    jobs = visible(Job, actor).filter(state=JobState.WAITING, other_scheduler="", queue__in=accounts.values("queue"))
    waiting: defaultdict[str, Counter[str]] = defaultdict(Counter)
    waiting_users: defaultdict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for key, name, user, count in jobs.values_list("queue", "namespace", "user").annotate(Count("key")):
        waiting[key][name] += count
        waiting_users[key, name][user] = count
    standings = []
    for key, own in sorted(by_queue.items()):
        resource = next(iter(own.values())).resource
        for name, position, usage, share, running, count in _in_order(own, waiting[key]):
            if namespace in ("", name):
                users = tuple(
                    UserStanding(*each) for each in _in_order(by_namespace[key, name], waiting_users[key, name])
                )
                named = users if any(each.user for each in users) else ()
                standings.append(FairshareStanding(key, name, position, resource, usage, share, running, count, named))
    return standings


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


def _in_order(
    accounts: Mapping[str, LedgerAccount], waiting: Mapping[str, int]
) -> Iterator[tuple[str, int, float, float, float, int]]:
    """Each name with its position, usage, share, what it runs and how many of its jobs wait."""
    total = sum(account.usage for account in accounts.values())
    held = dict.fromkeys(waiting, (0.0, 0.0)) | {name: (each.usage, each.running) for name, each in accounts.items()}
    # The plugin compares whole resource-seconds.
    ordered = sorted((int(usage), running, name, usage) for name, (usage, running) in held.items())
    for position, (_, running, name, usage) in enumerate(ordered, 1):
        yield name, position, usage, usage / total if total else 0.0, running, waiting.get(name, 0)
