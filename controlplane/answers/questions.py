"""What can be asked of the engine. A question and its answer are plain data, so both can cross between processes."""

from collections.abc import Iterator
from typing import ClassVar

import msgspec
from msgspec.structs import replace

from controlplane.answers.encoding import SnapshotContents, SnapshotHeader, decode_part, encode_part
from controlplane.answers.question import Papers, Question
from controlplane.answers.room import RoomQuestion
from controlplane.db.mirror.models import Job
from controlplane.db.mirror.queues import queue_kind
from controlplane.inputs.documents import parse_documents
from controlplane.inputs.files import config_document
from controlplane.offline.answer import NotYet, WhatIf, Why, moment, why_of
from controlplane.offline.by_hand import patches_to_write
from scheduler.engine.config import Config, parse_config
from scheduler.explain.answers import ExpectedStart, Explanation, Harm, Patch
from scheduler.explain.changes.time import limit_patches
from scheduler.explain.explanation import drafts
from scheduler.explain.timetable import expected_start, timetable
from scheduler.explain.what_if import what_if
from scheduler.manifests.codec import convert, plain, read
from scheduler.manifests.kinds import NAMESPACE_QUEUE, QUEUE
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Json, Manifest, Unreadable, object_key
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.manifests.time.reservation import Reservation
from scheduler.plan.reservations import ReservationReport
from scheduler.plan.timetable import Timetable
from scheduler.reasons.redaction import Redactor
from scheduler.times.standings import rehearse

#: A why question's deadlines in a crowded world: once it has a remedy, and in any case. They leave time for the reply.
WITHIN_S, LATEST_S = 0.7, 2.6
#: Its deadline in any other world, and the longest that can be asked for.
THOROUGH_S = 20.0
_QUEUES = (QUEUE.name, NAMESPACE_QUEUE.name)
_SCHEDULED_METADATA = ("name", "namespace", "labels", "annotations", "creationTimestamp", "deletionTimestamp")
_LATE = ExpectedStart(None, None, None, "It was not worked out in time. Ask again in a few seconds.")


class Subject(msgspec.Struct, frozen=True):
    """The job that a question is about, as the mirror knows it."""

    kind: str
    namespace: str
    name: str
    group: str
    uid: str

    @classmethod
    def of(cls, job: Job) -> "Subject":
        return cls(job.kind, job.namespace, job.name, job.group, job.uid)

    def key_in(self, papers: Papers) -> str:
        known = papers.replica.get(self.kind, object_key(self.namespace, self.name))
        if not self.uid or (known and known.metadata.uid == self.uid):
            # The group first, since a Job and a PodGroup may share a name.
            if (group := object_key(self.namespace, self.group)) in papers.world.state.jobs:
                return group
            if key := papers.world.find(self.namespace, self.name):
                return key
        raise NotYet("The job is not in the scheduler's snapshot yet. Ask again in a few seconds.")


class Grounded(msgspec.Struct, frozen=True):
    why: Why
    #: `objects`, in the snapshot's own encoding. Only a click on a remedy decodes them.
    encoded: bytes = b""
    #: If it was asked for, and the job waits.
    start: ExpectedStart | None = None

    @property
    def objects(self) -> dict[tuple[str, str], Manifest]:
        """Those that its remedies would change, as the snapshot has them, by kind's name and key."""
        by_kind = decode_part(self.encoded).objects if self.encoded else {}
        return {(kind, key): obj for kind, objects in by_kind.items() for key, obj in objects.items() if obj}


class WhyQuestion(Question[Grounded], frozen=True):
    """The answer's `snapshot_at` is for the asker to fill in."""

    answer_type: ClassVar[type] = Grounded

    job: Subject
    remedies: bool
    redactor: Redactor | None
    with_start: bool = False
    #: In a crowded world: after so many seconds, an answer that has a remedy will do.
    within: float = WITHIN_S
    #: The id of a remedy with which any answer will do.
    wanted: str = ""

    def drafts(self, papers: Papers) -> Iterator[tuple[Grounded, float]]:
        world, key = papers.world, self.job.key_in(papers)
        usual, latest = (self.within, max(self.within, LATEST_S)) if world.is_crowded else (THOROUGH_S, THOROUGH_S)
        start = _LATE if self.with_start else None
        for number, explanation in enumerate(drafts(world, key, remedies=self.remedies, redactor=self.redactor)):
            if explanation.starts:
                start = None
            elif start is _LATE and number:
                yield self._grounded(papers, replace(explanation, complete=False), start), latest
                start = expected_start(world, key)
            found = self._grounded(papers, explanation, start)
            is_last = explanation.complete or any(each.id == self.wanted for each in found.why.remedies)
            yield found, 0.0 if is_last else usual if explanation.remedies else latest

    def _grounded(self, papers: Papers, explanation: Explanation, start: ExpectedStart | None) -> Grounded:
        objects: dict[str, dict[str, Manifest]] = {}
        for step in (step for remedy in explanation.remedies for step in remedy.steps):
            for patch in patches_to_write(step):
                if found := papers.replica.get(patch.kind, object_key(patch.namespace, patch.name)):
                    objects.setdefault(patch.kind, {})[found.key] = found
        encoded = b"".join(encode_part(SnapshotContents(SnapshotHeader({}), objects)))
        return Grounded(why_of(explanation, 0, self.job.uid), encoded, start)


class StartQuestion(Question[ExpectedStart], frozen=True):
    answer_type: ClassVar[type] = ExpectedStart

    job: Subject

    def answer(self, papers: Papers) -> ExpectedStart:
        return expected_start(papers.world, self.job.key_in(papers))


class Tried(msgspec.Struct, frozen=True):
    effects: WhatIf
    harms: tuple[Harm, ...]


class WhatIfQuestion(Question[Tried], frozen=True):
    """The answer's `snapshot_at` is for the asker to fill in. Raises ManifestError."""

    answer_type: ClassVar[type] = Tried

    #: The queues that would be written, each as its key and its manifest, or None if it would be deleted.
    queues: tuple[tuple[str, Json | None], ...]
    patches: tuple[Patch, ...]
    #: Empty for the config in force. Otherwise `tried_config` must accept it.
    config: bytes
    redactor: Redactor | None
    #: Jobs, each with the time limit that it would have, in seconds.
    limits: tuple[tuple[Subject, int], ...] = ()
    #: With `queues`: all that the cluster has now, by key. The snapshot may be a few edits behind.
    stored: dict[str, Json] = {}

    def answer(self, papers: Papers) -> Tried:
        known = {key: plain(each) for kind in _QUEUES for key, each in _readable(papers, kind).items()}
        behind = sorted(known.keys() | self.stored.keys()) if self.queues else []
        given = [_queue_patch(key, known.get(key), self.stored.get(key)) for key in behind]
        patches = [*filter(None, (_queue_patch(key, self.stored.get(key), new) for key, new in self.queues))]
        patches += self.patches
        for job, seconds in self.limits:
            patches += limit_patches(papers.world, papers.world.state.jobs[job.key_in(papers)], seconds)
        config = tried_config(self.config) if self.config else None
        effects = what_if(papers.world, patches, given=[*filter(None, given)], config=config, redactor=self.redactor)
        shown = WhatIf(
            starts=effects.starts,
            held_back=effects.held_back,
            evicts=effects.evicts,
            put_off=effects.put_off,
            submitted=tuple(why_of(each, 0) for each in effects.submitted),
            verified=effects.verified,
            snapshot_at=moment(0),
            stranded=effects.stranded,
            queues=effects.queues,
            limits=effects.limits,
            coverage=effects.coverage,
            complete=effects.complete,
        )
        return Tried(shown, effects.harms)


class ReservationQuestion(Question[ReservationReport], frozen=True):
    """Where a Reservation would stand, in place of any of its name."""

    answer_type: ClassVar[type] = ReservationReport
    document: Json

    def answer(self, papers: Papers) -> ReservationReport:
        return rehearse(papers.world.state, convert(self.document, Reservation), papers.world.now)


class TimetableQuestion(Question[Timetable], frozen=True):
    """All users share its answer, so it is for the asker to hide other tenants' names."""

    answer_type: ClassVar[type] = Timetable
    is_polled: ClassVar[bool] = True

    def answer(self, papers: Papers) -> Timetable:
        return timetable(papers.world)


AnyQuestion = ReservationQuestion | TimetableQuestion | WhyQuestion | StartQuestion | WhatIfQuestion | RoomQuestion


def tried_config(text: bytes) -> Config:
    """Raises ConfigError or InputError."""
    return parse_config(config_document(parse_documents(text)))


def scheduled_part(queue: Json) -> Json:
    """Without the counts and versions, which change all the time and decide nothing."""
    meta, status = queue["metadata"], queue.get("status") or {}
    return {
        "metadata": {field: meta[field] for field in _SCHEDULED_METADATA if meta.get(field)},
        "spec": queue.get("spec") or {},
        "status": {field: status[field] for field in ("state", "conditions") if status.get(field)},
    }


def _readable(papers: Papers, kind: str) -> dict[str, Manifest]:
    return {key: each for key, each in papers.replica.all(kind).items() if not isinstance(each, Unreadable)}


def _queue_patch(key: str, old: Json | None, new: Json | None) -> Patch | None:
    namespace, _, name = key.rpartition("/")
    kind = queue_kind(namespace)
    if new is None:
        return Patch(kind.name, namespace, name, delete=True) if old else None
    if old is None and key not in (ROOT_QUEUE, DEFAULT_QUEUE):
        return Patch(kind.name, namespace, name, create=new)
    # As structs, so that a default which is spelt out is no difference.
    before, after = (read(kind, scheduled_part(each)) for each in (old or {"metadata": {"name": name}}, new))
    if isinstance(before, Unreadable) or isinstance(after, Unreadable):
        return None if before == after else Patch(kind.name, namespace, name, create=new)
    return Patch(kind.name, namespace, name, merge=difference(plain(before), plain(after))) if before != after else None
