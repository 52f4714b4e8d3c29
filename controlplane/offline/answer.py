"""Answers as pages, REST, `pumice why` and `pumice simulate` all give them. No Django here."""

import hashlib
from datetime import UTC, datetime
from typing import Literal

import msgspec

from controlplane.offline.by_hand import by_hand
from scheduler.explain.answers import (
    Actor,
    ExpectedStart,
    Explanation,
    JobRef,
    LimitChange,
    Patch,
    Place,
    Promises,
    Proof,
    QueueEffect,
    Remedy,
    Step,
    Stranded,
)
from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json
from scheduler.reasons.base import listed

#: What one click does for the asker: apply the remedy, send a quota request for it, or nothing.
Action = Literal["apply", "request", "none"]

_ACTORS: dict[Actor, str] = {
    "job-owner": "whoever may change the job",
    "tenant-owner": "an owner of its tenant",
    "admin": "an admin",
}


class NoAnswer(Exception):
    """The question cannot be answered now, and may be shortly. The message says why, to the user."""


class NotYet(NoAnswer):
    """The next snapshot should have what this one lacks."""


class Offer(msgspec.Struct, frozen=True, kw_only=True):
    """A remedy, and what the asker can do about it."""

    #: It changes with the job, the steps and the victims, so a stale click finds nothing to apply.
    id: str
    message: str
    proof: Proof
    steps: tuple[Step, ...]
    patches: tuple[Patch, ...]
    evicts: tuple[JobRef, ...]
    #: Whether the job is deleted and submitted again, and so loses its place in line.
    resubmits: bool
    #: A sentence: who may apply it.
    who: str
    action: Action = "none"
    #: A sentence: why `action` is "none". "" if there is nothing to do but wait.
    obstacle: str = ""
    #: Shell commands and `#` comments that do the same.
    by_hand: tuple[str, ...] = ()


class Why(msgspec.Struct, frozen=True, kw_only=True):
    namespace: str
    name: str
    queue: str
    #: Whether it has its minimum, or will in the next few sessions with no change at all.
    starts: bool
    #: Whether it can never run here as written, as opposed to waiting for room.
    never: bool
    #: `Reason.as_data()` of each, the leading one first.
    reasons: tuple[Json, ...]
    place: Place | None
    remedies: tuple[Offer, ...]
    #: When the cluster was last known to be as the answer takes it.
    snapshot_at: datetime
    #: False if the deadline came first, so that there may be more remedies.
    complete: bool = True


class WhatIf(msgspec.Struct, frozen=True, kw_only=True):
    """As `Effects`. Jobs that the asker may not see have no names."""

    starts: tuple[JobRef, ...]
    held_back: tuple[JobRef, ...]
    evicts: tuple[JobRef, ...]
    put_off: tuple[JobRef, ...]
    submitted: tuple[Why, ...]
    verified: bool
    snapshot_at: datetime
    stranded: tuple[Stranded, ...] = ()
    queues: tuple[QueueEffect, ...] = ()
    limits: tuple[LimitChange, ...] = ()
    coverage: tuple[Promises, ...] = ()
    complete: bool = True


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def why_of(explanation: Explanation, taken_at: float, uid: str = "") -> Why:
    return Why(
        namespace=explanation.namespace,
        name=explanation.name,
        queue=explanation.queue,
        starts=explanation.starts,
        never=explanation.never,
        reasons=tuple(reason.as_data() for reason in explanation.reasons),
        place=explanation.place,
        remedies=tuple(offer_of(remedy, uid) for remedy in explanation.remedies),
        snapshot_at=moment(taken_at),
        complete=explanation.complete,
    )


def why_as_json(why: Why, start: ExpectedStart | None) -> Json:
    """What REST serves and `pumice why --output json` prints."""
    found: Json = plain(why) | {"expected_start": plain(start)}
    for field in ("earliest", "likely", "latest") if start else ():
        if (seconds := getattr(start, field)) is not None:
            found["expected_start"][field] = plain(moment(round(seconds)))
    return found


def offer_of(remedy: Remedy, uid: str = "") -> Offer:
    """`uid` is the job's."""
    # The jobs to wait for come and go, and a click writes nothing to them.
    changes = [(step.code, () if step.actor == "time" else step.patches) for step in remedy.steps]
    meaning = [uid, changes, remedy.evicts]
    actors = [words for actor, words in _ACTORS.items() if any(step.actor == actor for step in remedy.steps)]
    return Offer(
        id=hashlib.sha256(msgspec.json.encode(meaning, order="deterministic")).hexdigest()[:20],
        message=remedy.message,
        proof=remedy.proof,
        steps=remedy.steps,
        patches=tuple(remedy.patches),
        evicts=remedy.evicts,
        resubmits=any(step.resubmits for step in remedy.steps),
        who=f"It takes {listed(actors)}." if actors else "It takes only time.",
        by_hand=tuple(line for step in remedy.steps for line in by_hand(step)),
    )
