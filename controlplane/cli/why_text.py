"""An explanation, laid out for a terminal."""

from collections.abc import Iterator
from datetime import datetime

import click
import msgspec

from controlplane.cli.terminal import paragraph, printable
from controlplane.offline.answer import Offer, Why
from scheduler.explain.answers import JobRef
from scheduler.reasons.base import counted, listed
from scheduler.reasons.life import Suspended

MOST_NAMED = 5

_PROOFS = {
    "placed": "Verified: with this, the engine placed the job.",
    "admitted": "Only admission was verified, since the job has no pods yet.",
    "unverified": "Unverified: the extender was not asked.",
}
_ACTIONS = {
    "apply": "You can apply it on the job's page, or over REST as remedy {}.",
    "request": "You can request the quota on the job's page, or over REST as remedy {}.",
    "none": "",
}


class Start(msgspec.Struct):
    earliest: datetime | None
    likely: datetime | None
    latest: datetime | None
    basis: str


class Answer(Why, frozen=True, kw_only=True):
    expected_start: Start | None = None


def lines_of(why: Answer, now: datetime, width: int) -> Iterator[str]:
    headline, colour = _headline(why)
    yield click.style(paragraph(f"{why.namespace}/{why.name} {headline}", width=width), bold=True, fg=colour)
    age = _span((now - why.snapshot_at).total_seconds())
    yield click.style(printable(f"Queue {why.queue or '-'}. The cluster as it was {age} ago."), dim=True)
    if why.reasons:
        yield _heading("Why")
    for reason in why.reasons:
        yield click.style(
            printable(f"  {reason['title']} ({reason['stage']})"), fg="red" if reason["permanent"] else None
        )
        yield paragraph(reason["message"], "    ", width)
    if why.starts or not why.reasons:
        return
    if when := list(_when(why, now)):
        yield _heading("When")
        yield from (paragraph(each, "  ", width) for each in when)
    yield _heading("What would start it")
    for number, offer in enumerate(why.remedies, 1):
        yield from _remedy(number, offer, width)
    if not why.complete:
        yield paragraph("The search ran out of time, so there may be more remedies.", "  ", width)
    elif not why.remedies:
        yield paragraph("None of the changes that Pumice tries would start it.", "  ", width)


def _headline(why: Why) -> tuple[str, str]:
    if any(reason["code"] == Suspended.__name__ for reason in why.reasons):
        return "is suspended.", "yellow"
    if why.never:
        return "can never run here as written.", "red"
    if not why.starts:
        return ("is waiting.", "yellow") if why.reasons else ("is not waiting to be scheduled.", "green")
    return (
        ("is placed, but not all of it runs.", "yellow") if why.reasons else ("has started, or is about to.", "green")
    )


def _when(why: Answer, now: datetime) -> Iterator[str]:
    if why.place:
        yield why.place.message
    if not (start := why.expected_start):
        return
    earliest, likely, latest = (
        each and _span((each - now).total_seconds()) for each in (start.earliest, start.likely, start.latest)
    )
    if not (likely or earliest):
        yield f"Its start is unknown. {start.basis}"
    elif not latest:
        yield f"Expected to start in {f'about {likely}' if likely else f'{earliest} at best'}, or later. {start.basis}"
    else:
        spread = f" ({earliest} to {latest})" if earliest != latest else ""
        yield f"Expected to start in about {likely}{spread}. {start.basis}"


def _remedy(number: int, offer: Offer, width: int) -> Iterator[str]:
    if number > 1:
        yield ""
    yield paragraph(offer.message, f"  {number}. ", width)
    notes = [_PROOFS[offer.proof], offer.who]
    if offer.resubmits:
        notes.append("The job is submitted again, and loses its place in line.")
    yield click.style(paragraph(" ".join(notes), "     ", width), dim=True)
    if words := offer.obstacle or _ACTIONS[offer.action].format(offer.id):
        yield paragraph(words, "     ", width)
    if offer.evicts:
        yield click.style(paragraph(f"It evicts {_jobs(offer.evicts)}.", "     ", width), fg="yellow")
    for line in offer.by_hand:
        yield click.style(f"     {printable(line)}", fg="cyan")


def _jobs(jobs: tuple[JobRef, ...]) -> str:
    named = [each for each in jobs if each.name][:MOST_NAMED]
    words = [f"{counted(each.pods, 'pod')} of {each.namespace}/{each.name}" for each in named]
    if others := len(jobs) - len(named):
        pods = sum(each.pods for each in jobs) - sum(each.pods for each in named)
        words.append(f"{counted(pods, 'pod')} of {counted(others, 'other job')}")
    return listed(words)


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)


def _span(seconds: float) -> str:
    whole = max(0, round(seconds))
    if whole < 90:
        return f"{whole} s"
    if (minutes := round(whole / 60)) < 90:
        return f"{minutes} min"
    return f"{minutes // 60} h {minutes % 60} min" if minutes < 48 * 60 else f"{round(minutes / 1440)} days"
