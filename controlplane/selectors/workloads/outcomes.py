"""Words how a job ended, or what last interrupted it, from its record."""

import re
import signal
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby

from controlplane.db.mirror.models import JobKind, JobState
from controlplane.db.usage.models import JobRecord
from controlplane.db.usage.records import CANCELLED, DELETED, REQUEUED
from controlplane.db.usage.setbacks import OUT_OF_MEMORY, TOGETHER_S, Setback, read_setbacks
from scheduler.manifests.duration import short_duration
from scheduler.manifests.time.attempts import TIME_LIMIT
from scheduler.reasons.base import counted

#: Hides other tenants' names in text that Pumice did not word for this reader.
Hide = Callable[[str], str]

KINDS = ("failed", "evicted", "timed-out", "cancelled", "completed", "deleted", "requeued")
_ASKER = re.compile(r"Asked for by (.+?)(?:\): |: |\)?$)")
_FROM_SIGNAL = 128
#: By the reasons that Kubernetes gives. Pumice's own evictions say who made them.
_EVICTORS = {
    "DeletionByTaintManager": "Kubernetes cleared node {node}, which was down or tainted.",
    "DeletionByPodGC": "Node {node} has gone, or is out of service.",
    "EvictionByEvictionAPI": "Someone drained node {node}, or asked Kubernetes for the eviction.",
    **dict.fromkeys(("TerminationByKubelet", "Evicted"), "The kubelet of node {node} did it."),
}


@dataclass(frozen=True, slots=True)
class Outcome:
    #: One of `KINDS`.
    kind: str
    message: str
    at: datetime
    pod: str = ""
    container: str = ""
    exit_code: int | None = None
    reason: str = ""
    log: str = ""

    @property
    def is_out_of_memory(self) -> bool:
        return self.reason == OUT_OF_MEMORY


@dataclass(frozen=True, slots=True)
class Attempt:
    number: int
    started_at: datetime | None
    ended_at: datetime
    outcome: Outcome


def outcome_of(record: JobRecord, hide: Hide) -> Outcome | None:
    setbacks = read_setbacks(record.setbacks)
    if not (at := record.ended_at):
        return _told(setbacks[-1], hide, for_good=record.state != JobState.RUNNING) if setbacks else None
    if record.state == JobState.SUCCEEDED:
        took = f" {_span((at - record.started_at).total_seconds())} after it started" if record.started_at else ""
        return Outcome("completed", f"It completed{took}.", at)
    if record.reason == TIME_LIMIT:
        return Outcome("timed-out", _sentence(record.message or "It reached its time limit"), at, reason=TIME_LIMIT)
    if record.reason == REQUEUED:
        return Outcome(
            "requeued", f"{_sentence(hide(record.message) or 'It was stopped')} It then got in line again.", at
        )
    if cause := _cause(record, setbacks):
        told = _told(cause, hide, for_good=True)
        if record.reason == DELETED or (cause.bare and cause.kind != "failed"):
            return told
        last = f" That was attempt {cause.attempt}, and no retry is left." * (record.reason == "MaxRetryReached")
        return replace(told, kind="failed", at=at, message=told.message + last)
    if record.reason == DELETED:
        who = f"{record.deleted_by} deleted it" if record.deleted_by else "It was deleted from the cluster"
        return Outcome("deleted", f"{who} before it {'ended' if record.started_at else 'started'}.", at)
    if record.state == JobState.TERMINATED and record.reason == CANCELLED:
        asker = _ASKER.search(record.message)
        return Outcome("cancelled", f"{hide(asker[1])} cancelled it." if asker else "It was cancelled.", at)
    said = _sentence(hide(record.message)) or "It failed."
    unseen = " Pumice has no record of the pod that failed." * (record.reason in ("", "TooFewSucceeded"))
    return Outcome("failed", said + unseen, at, reason=record.reason)


def attempts_of(record: JobRecord, hide: Hide) -> list[Attempt]:
    """Those that are over, oldest first. An attempt ends when pods fail or are evicted and others take their place."""
    setbacks, attempts = read_setbacks(record.setbacks), []
    for number, group in groupby(setbacks, lambda each: each.attempt):
        first = next(group)
        started = _moment(first.started) if first.started else None
        attempts.append(Attempt(number, started, _moment(first.at), _told(first, hide)))
    if not (record.ended_at and (outcome := outcome_of(record, hide))):
        return attempts
    if attempts and (_cause(record, setbacks) or setbacks[-1].kind == outcome.kind):
        return [*attempts[:-1], replace(attempts[-1], ended_at=record.ended_at, outcome=outcome)]
    if not attempts:
        return [Attempt(1, record.started_at, record.ended_at, outcome)] if record.started_at else []
    if outcome.kind == "completed" or ran_after(record, setbacks[-1]):
        started = max(record.last_started_at or record.created_at, attempts[-1].ended_at)
        attempts.append(Attempt(attempts[-1].number + 1, started, record.ended_at, outcome))
    return attempts


def _cause(record: JobRecord, setbacks: list[Setback]) -> Setback | None:
    """The one that ended the job."""
    if not (setbacks and record.ended_at) or record.state == JobState.SUCCEEDED:
        return None
    last = setbacks[-1]
    if record.reason == DELETED:
        # A PodGroup goes with its one bare pod, or with the owner that the failure has ended.
        at_once = record.ended_at.timestamp() - last.at <= 2 * TOGETHER_S and not ran_after(record, last)
        is_final = last.bare or last.kind != "evicted"
        return last if record.kind == JobKind.POD_GROUP and at_once and is_final else None
    if record.reason in (TIME_LIMIT, CANCELLED, REQUEUED, "PodPending"):
        return None
    failures = [each for each in setbacks if each.attempt == last.attempt and each.kind == "failed"]
    return failures[0] if failures else last


def ran_after(record: JobRecord, setback: Setback) -> bool:
    started = record.last_started_at.timestamp() if record.last_started_at else 0
    return started >= setback.at and started > (setback.started or 0)


def _told(setback: Setback, hide: Hide, *, for_good: bool = False) -> Outcome:
    words = _failure(setback, hide) if setback.kind == "failed" else _eviction(setback, hide)
    if for_good and setback.bare and setback.kind != "failed":
        words.append("Nothing makes its pods again, since they have no controller. Create them again to go on.")
    message, at = " ".join(filter(None, words)), _moment(setback.at)
    return Outcome(
        setback.kind, message, at, setback.pod, setback.container, setback.exit_code, setback.reason, _log(setback)
    )


def _failure(setback: Setback, hide: Hide) -> list[str]:
    pod, code, reason = f"Pod {setback.pod}", setback.exit_code, setback.reason
    if code is None:
        verb = "was rejected by" if reason.startswith(("OutOf", "UnexpectedAdmission")) else "failed on"
        first = f"{pod} {verb} node {setback.node}" if setback.node else f"{pod} failed"
        first += f" ({reason})." if reason else "."
    elif reason == OUT_OF_MEMORY:
        limit = f"Its memory limit is {setback.memory_limit}" if setback.memory_limit else "It has no memory limit"
        first = (
            f"{pod} ran out of memory: container {setback.container} was killed ({reason}, exit code {code}). {limit}."
        )
    else:
        notes = ", ".join(filter(None, (reason * (reason != "Error"), _signal_of(code))))
        first = f"{pod} failed: container {setback.container} exited with code {code}{f' ({notes})' * bool(notes)}."
    others = len(setback.pods) - 1
    detail = "" if "\n" in setback.detail and setback.container else _sentence(hide(setback.detail))
    return [first, detail, f"{counted(others, 'other pod')} failed too." * bool(others)]


def _eviction(setback: Setback, hide: Hide) -> list[str]:
    count = len(setback.pods)
    who = f"Pod {setback.pod} was" if count == 1 else f"{count:,} of its pods were"
    ran = f" after {_span(setback.at - setback.started)}" if setback.started else " before starting"
    used = f"the {setback.gpu_seconds / 3600:,.2f} GPU-hours used" if setback.gpu_seconds >= 18 else "the work done"
    lost = f"Of {used}, whatever was not saved is lost." if setback.started else ""
    by = _EVICTORS.get(setback.reason, "").format(node=setback.node)
    return [f"{who} evicted{ran}.", by, _sentence(hide(setback.detail or setback.reason * (not by))), lost]


def _log(setback: Setback) -> str:
    """With `terminationMessagePolicy: FallbackToLogsOnError`, the pod's status has its last lines too."""
    return setback.log or setback.detail * ("\n" in setback.detail and bool(setback.container))


def _signal_of(code: int) -> str:
    with suppress(ValueError):
        return signal.Signals(code - _FROM_SIGNAL).name
    return ""


def _sentence(text: str) -> str:
    return text and f"{text.rstrip('.')}."


def _span(seconds: float) -> str:
    return short_duration(max(0, round(seconds if seconds < 600 else seconds // 60 * 60)))


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
