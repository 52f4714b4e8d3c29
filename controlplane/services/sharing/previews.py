"""The one dry run of a change to queues, quotas or tenants, and the confirmation that a harmful one needs.

A change is a function that calls their services. It is rehearsed, and the engine then tries the queues that it wrote.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac
from msgspec.structs import replace

from controlplane.answers.desk import desk
from controlplane.answers.questions import Tried, WhatIfQuestion, scheduled_part
from controlplane.db.accounts.models import Role, User
from controlplane.db.mirror.models import ENDED_STATES, Job, Queue
from controlplane.offline.answer import NoAnswer, WhatIf, moment
from controlplane.selectors.redaction import redactor_for
from controlplane.selectors.scope import sees_all
from controlplane.selectors.sharing.queue_room import line_of
from controlplane.services.errors import Unconfirmed
from controlplane.services.sharing.rehearsal import Rehearsal, rehearsed
from scheduler.explain.answers import Harm, Patch
from scheduler.manifests.dns import DNS_SUBDOMAIN
from scheduler.manifests.meta import Json, ManifestError
from scheduler.reasons.base import counted, listed

T = TypeVar("T")

#: More harms than this are confirmed by queue and cause, since a busy line is never the same twice.
MOST_NAMED = 50
_MARK = 8
#: Of a change that the engine could not try.
UNKNOWN_HARM = Harm("unknown", "unknown")


@dataclass(frozen=True, slots=True)
class Preview:
    #: None if the engine was not asked or could not answer. `untried` then says why.
    effects: WhatIf | None
    untried: str = ""
    harms: Sequence[Harm] = ()
    #: What the change writes, so that a confirmation holds for no other.
    subject: str = ""
    #: The change in words, if its maker has not written it.
    cause: str = ""

    @property
    def confirmation(self) -> str:
        """What to send back to go ahead. "" if the change is harmless."""
        marks = {self._mark(each.exactly if len(self.harms) <= MOST_NAMED else each.broadly) for each in self.harms}
        return "".join(sorted(marks)) if len(marks) <= MOST_NAMED else self._mark_of_all()

    def require(self, confirmation: str) -> None:
        """Raises Unconfirmed."""
        if not self.is_confirmed_by(confirmation):
            raise Unconfirmed(self, asked_before=bool(confirmation))

    def is_confirmed_by(self, confirmation: str) -> bool:
        """A harm that has gone since it was shown needs no second look. A new one does."""
        marks = {confirmation[at : at + _MARK] for at in range(0, len(confirmation), _MARK)}
        return self._mark_of_all() in marks or all(
            self._mark(each.exactly) in marks or self._mark(each.broadly) in marks for each in self.harms
        )

    @property
    def summary(self) -> str:
        """Of its harms, in a sentence."""
        if not (effects := self.effects):
            return f"What this would do to unfinished jobs is not known. {self.untried}"
        squeezed = {each.queue for each in effects.limits if each.harmful}
        queues = {each.queue for each in effects.queues if each.harmful}
        parts = {
            f"evict pods of {counted(len(effects.evicts), 'job')}": effects.evicts,
            f"leave {counted(len(effects.stranded), 'job')} unable ever to run": effects.stranded,
            f"change what work {counted(len(queues), 'queue')} can take": queues,
            f"limit {counted(len(squeezed), 'other queue')} to less than is deserved": squeezed,
            "guarantee more than the cluster has": any(each.harmful for each in effects.coverage),
        }
        return f"This would {listed([text for text, holds in parts.items() if holds] or ['affect other queues'])}."

    def _mark_of_all(self) -> str:
        return self._mark("\n".join(sorted({each.broadly for each in self.harms})))

    def _mark(self, text: str) -> str:
        """Keyed, so that a tenant cannot test guesses at others' names against it."""
        return salted_hmac("confirmation", f"{self.subject}\n{text}", algorithm="sha256").hexdigest()[:_MARK]


def preview(actor: User, change: Callable[[], object]) -> Preview:
    """Writes nothing. Raises what `change` would."""
    rehearsal = rehearsed(change)
    if not (written := _written(rehearsal)):
        return Preview(None, "This changes no queue, so no job would start or stop.")
    edits = [(key, each and (each["spec"], each["metadata"].get("annotations"))) for key, each in written]
    subject = msgspec.json.encode(edits, order="deterministic").decode()
    try:
        found = tried(WhatIfQuestion((), (), b"", redactor_for(actor)), rehearsal)
    except NoAnswer as error:
        # Queues must stay editable while no scheduler runs: an edit may be what brings it back.
        has_work = Job.objects.exclude(state__in=ENDED_STATES).exists()
        return Preview(None, str(error), [UNKNOWN_HARM] * has_work, subject)
    return Preview(found.effects, "", found.harms, subject)


def preview_patches(actor: User, patches: Sequence[Patch], subject: str) -> Preview:
    """For a change that is not of queues alone."""
    try:
        found = tried(WhatIfQuestion((), tuple(patches), b"", redactor_for(actor)), None)
    except (NoAnswer, ValidationError) as error:
        why = " ".join(error.messages) if isinstance(error, ValidationError) else str(error)
        return Preview(None, why, [UNKNOWN_HARM], subject)
    return Preview(found.effects, "", found.harms, subject)


def carry_out(actor: User, change: Callable[[], T], confirmation: str = "") -> T:
    """Raises Unconfirmed, and what `change` does."""
    preview(actor, change).require(confirmation)
    return change()


def tried(question: WhatIfQuestion, rehearsal: Rehearsal | None) -> Tried:
    """With the queues that the rehearsal wrote. Raises NoAnswer or ValidationError."""
    if rehearsal:
        stored = {key: scheduled_part(each) for key, each in rehearsal.stored.items()}
        question = replace(question, queues=_written(rehearsal), stored=stored)
    try:
        found, taken_at = desk.ask(question)
    except ManifestError as error:
        raise ValidationError(f"That change cannot be tried: {error}.") from None
    submitted = tuple(replace(each, snapshot_at=moment(taken_at)) for each in found.effects.submitted)
    return replace(found, effects=replace(found.effects, submitted=submitted, snapshot_at=moment(taken_at)))


def as_admin(actor: User) -> User:
    """Within a rehearsal alone: for those who may ask about a change that only an admin can make."""
    admin = copy(actor)
    admin.role = Role.ADMIN
    return admin


@contextmanager
def told_to(actor: User, queue: str) -> Iterator[None]:
    """Around a change rehearsed `as_admin`. What the queues above a quota have left is not a tenant's to know."""
    try:
        yield
    except ValidationError as error:
        row = Queue.objects.filter(key=queue, namespace="").first()
        above = {each.key for each in line_of(row)[1:]} if row and not sees_all(actor) else set()
        # The refusal may be the API server's, which is only text.
        if not above.isdisjoint(word[0] for word in re.finditer(DNS_SUBDOMAIN, " ".join(error.messages))):
            raise ValidationError(
                "It does not fit the queue above this quota, so an admin must raise that too."
            ) from None
        raise


def _written(rehearsal: Rehearsal) -> tuple[tuple[str, Json | None], ...]:
    def part(queue: Json | None) -> Json | None:
        return queue and scheduled_part(queue)

    written = sorted(rehearsal.written.items())
    return tuple((key, part(each)) for key, each in written if part(each) != part(rehearsal.stored.get(key)))
