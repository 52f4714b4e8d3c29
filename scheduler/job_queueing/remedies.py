"""What would release a waiting unit. A remedy is given only if `decide`, rerun with it, does."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from scheduler.explain.answers import Explanation, JobRef, Patch, Place, Remedy, Step, StepCode
from scheduler.job_queueing.decision import decide, in_order
from scheduler.job_queueing.ledger import Entry, Ledger
from scheduler.job_queueing.names import LARGEST_PRIORITY, MAX_JOBS, PRIORITY, ROUND, UNIT_GROUP
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.manifests.amounts import Amounts, excess, format_amounts, gpus_in, larger_of, total_of
from scheduler.manifests.kinds import ELASTIC_QUOTA, RESOURCE_QUOTA
from scheduler.reasons.base import amounts_text, counted, listed
from scheduler.reasons.redaction import Redactor, redact

MOST_JOBS_NAMED = 20


def explain_unit(
    ledger: Ledger, key: str, now: float, *, redactor: Redactor | None = None, remedies: bool = True
) -> Explanation:
    """The unit waits, with no obstacle, in a namespace that has a quota. The ledger is left as it was."""
    entry = ledger.entries[key]
    queue = ledger.queue_of(entry.namespace)
    reason = decide(ledger, now).reasons.get(key)
    line = in_order(ledger, queue)
    ahead = line[: line.index(entry)]
    steps: list[Step | None] = []
    if reason and remedies:
        steps = [
            _wait(ledger, entry, now, redactor),
            _go_first(ledger, entry, ahead, now),
            _raise(ledger, entry, ahead, now, redactor),
        ]
    return Explanation(
        entry.namespace,
        entry.name,
        ledger.quotas[queue].name,
        starts=not reason,
        reasons=(redact(reason, ledger.redactor_in(entry.namespace, redactor)),) if reason else (),
        place=_place(ledger, entry, ahead, len(line), redactor),
        remedies=tuple(Remedy((step,), "admitted") for step in steps if step),
    )


def _place(ledger: Ledger, entry: Entry, ahead: list[Entry], of: int, redactor: Redactor | None) -> Place:
    message = f"It is number {len(ahead) + 1} of {of} in its queue."
    if not ahead:
        return Place(1, of, None, "", message)
    before = ahead[-1]
    if ledger.policy(ledger.queue_of(entry.namespace)) == ROUND and before.parked != entry.parked:
        rule = "it was parked first"
    elif before.priority != entry.priority:
        rule = "its priority is higher"
    else:
        rule = "it is older" if before.created != entry.created else "its name sorts first"
    return Place(len(ahead) + 1, of, _reference(before, redactor), rule, message)


def _reference(entry: Entry, redactor: Redactor | None) -> JobRef:
    known = redactor is None or entry.namespace in redactor.namespaces
    names = (entry.namespace, entry.name, UNIT_GROUP + entry.key.partition("/")[2]) if known else ("", "", "")
    return JobRef(*names, queue="", pods=0, gpus=gpus_in(entry.request))


def _releases(ledger: Ledger, key: str, now: float, changes: dict[str, Entry | None]) -> bool:
    before = {each: ledger.entries[each] for each in changes}
    for each, changed in changes.items():
        ledger.put(each, changed)
    released = key in decide(ledger, now).released
    for each, old in before.items():
        ledger.put(each, old)
    return released


def _wait(ledger: Ledger, entry: Entry, now: float, redactor: Redactor | None) -> Step | None:
    """The oldest released jobs, those that share the nearest quota first."""
    path = [quota.key for quota in ledger.path(ledger.queue_of(entry.namespace))]
    ranked = []
    for each in ledger.entries.values():
        if each.active and (queue := ledger.queue_of(each.namespace)):
            shared = [path.index(quota.key) for quota in ledger.path(queue) if quota.key in path]
            if shared:
                ranked.append((shared[0], each.created, each.key))
    keys = [key for *_, key in sorted(ranked)]

    def enough(ended: list[str]) -> bool:
        return _releases(ledger, entry.key, now, dict.fromkeys(ended))

    if not (keys and enough(keys)):
        return None
    needed = keys[: bisect_left(range(len(keys)), True, key=lambda count: enough(keys[:count]))]
    for key in needed[:-1] if len(needed) <= MOST_JOBS_NAMED else ():
        if enough(fewer := [each for each in needed if each != key]):
            needed = fewer
    jobs = tuple(_reference(ledger.entries[key], redactor) for key in needed[:MOST_JOBS_NAMED])
    return Step(
        StepCode.WAIT_FOR_JOBS, f"Wait for {counted(len(needed), 'released job')} to end.", "time", (), jobs=jobs
    )


def _go_first(ledger: Ledger, entry: Entry, ahead: list[Entry], now: float) -> Step | None:
    priority = max((each.priority for each in ahead), default=LARGEST_PRIORITY) + 1
    if priority > LARGEST_PRIORITY or not _releases(
        ledger, entry.key, now, {entry.key: replace(entry, priority=priority)}
    ):
        return None
    patch = Patch(entry.kind, entry.namespace, entry.name, {"metadata": {"annotations": {PRIORITY: str(priority)}}})
    return Step(StepCode.RAISE_PRIORITY, f"Set the job's annotation {PRIORITY} to {priority}.", "job-owner", (patch,))


def _raise(ledger: Ledger, entry: Entry, ahead: list[Entry], now: float, redactor: Redactor | None) -> Step | None:
    """For it alone or, if others would take that room first, for all that are ahead of it too."""
    queue = ledger.queue_of(entry.namespace)
    for group in ([entry], [*ahead, entry])[: 1 + bool(ahead)]:
        raised = dict(_raised(ledger, queue, total_of(each.request | {MAX_JOBS: 1} for each in group)))
        quotas = {
            key: msgspec.structs.replace(each, max=each.max | raised.get(key, {}))
            for key, each in ledger.quotas.items()
        }
        if raised and entry.key in decide(ledger.with_quotas(quotas.values()), now).released:
            by_name = {ledger.quotas[key].name: more for key, more in raised.items()}
            return _raising(ledger.quotas[queue], by_name, redactor)
    return None


def _raised(ledger: Ledger, queue: str, needs: Amounts) -> Iterator[tuple[str, Amounts]]:
    """The new `max` of each quota that lacks room, and of each ancestor that would then be below a child."""
    below: Amounts = {}
    for quota in ledger.path(queue):
        used = ledger.usage(quota.key).allocated
        least = {name: math.ceil((used.get(name, 0) + amount) / quota.rate(name)) for name, amount in needs.items()}
        least = {name: amount for name, amount in larger_of(least, below).items() if name in quota.max}
        if more := {name: least[name] for name in excess(least, quota.max)}:
            yield quota.key, more
            below = larger_of(below, more)


def _raising(quota: UnitQuota, raised: dict[str, Amounts], redactor: Redactor | None) -> Step:
    """A tenant is not told the names of the quotas above its own."""
    told = {quota.name: quota.own_name}
    changes = listed(
        f"of {name if redactor is None else told.get(name, 'a quota above yours')} to {amounts_text(amounts)}"
        for name, amounts in raised.items()
    )
    quantities = format_amounts(raised.get(quota.name, {}))
    # A merge patch cannot change one node of a tree without giving all the others.
    specs = {
        ELASTIC_QUOTA.name: {"max": quantities},
        RESOURCE_QUOTA.name: {"hard": _as_hard(quantities)},
    }
    patches = (
        [Patch(quota.kind, quota.namespace, quota.source, {"spec": specs[quota.kind]})] if quota.kind in specs else []
    )
    return Step(
        StepCode.RAISE_QUOTA, f"In {quota.kind} {quota.source}, raise the max {changes}.", "admin", tuple(patches)
    )


def _as_hard(quantities: dict[str, str]) -> dict[str, str | None]:
    """Kubernetes has two spellings of a request's limit, and holds pods to both. This leaves one."""
    counts = {name: amount for name, amount in quantities.items() if name == MAX_JOBS}
    requests = {name: amount for name, amount in quantities.items() if name != MAX_JOBS}
    return {**counts, **dict.fromkeys(requests), **{f"requests.{name}": amount for name, amount in requests.items()}}
