"""An explanation, laid out for a terminal."""

from collections.abc import Iterator
from datetime import datetime

import click

from controlplane.cli.client.answers import Job, JobRef, Offer, Outcome, Why
from controlplane.cli.terminal import counted, harmless, paragraph, printable, span

MOST_NAMED = 5
LOG_LINES = 20

_PROOFS = {
    "placed": "Verified: with this, the engine placed the job.",
    "admitted": "Only admission was verified, since the job has no pods yet.",
    "unverified": "Unverified: the extender was not asked.",
}
_ACTIONS = {
    "apply": "You can apply it on the job's page, or over REST as remedy {}.",
    "request": "You can request the quota on the job's page, or over REST as remedy {}.",
}
_ENDS = {
    "completed": ("has completed.", "green"),
    "failed": ("has failed.", "red"),
    "timed-out": ("ran out of time.", "red"),
    "evicted": ("was evicted, and has ended.", "red"),
    "cancelled": ("was cancelled.", "yellow"),
    "deleted": ("was deleted.", "yellow"),
    "requeued": ("was queued again.", "yellow"),
}
_INTERRUPTIONS = {"evicted": "It was evicted", "failed": "It failed", "timed-out": "It ran out of time"}


def end_lines(job: Job, now: datetime, width: int) -> Iterator[str]:
    kind = job.outcome.kind if job.outcome else job.state.replace("succeeded", "completed")
    headline, colour = _ENDS.get(kind, ("has ended.", "yellow"))
    yield click.style(
        paragraph(f"{job.namespace}/{job.title or job.name} {headline}", width=width), bold=True, fg=colour
    )
    ended_at = job.ended_at or (job.outcome and job.outcome.at)
    facts = [f"It ended {span((now - ended_at).total_seconds())} ago."] if ended_at else []
    if job.deleted and kind not in ("deleted", "cancelled", "requeued"):
        facts.append("It has been deleted since.")
    if facts:
        yield click.style(" ".join(facts), dim=True)
    if job.outcome:
        yield from _outcome(job.outcome, width)
    if kind != "completed":
        yield ""
        # Cancelling deletes the pods, and their logs with them.
        if not job.deleted and job.started_at and kind != "cancelled":
            yield printable(f"Its log:      pumice logs {job.path}")
        if job.kind == "Job":
            yield printable(f"Run it again: pumice rerun {job.path}")


def start_lines(why: Why, now: datetime, width: int, is_trial: bool = False) -> Iterator[str]:
    """In short, for a job that has just been submitted or is only tried."""
    if why.outcome:
        yield from _outcome(why.outcome, width)
        if not why.reasons:
            return
    if why.starts:
        yield click.style("It would start now." if is_trial else "It starts now.", fg="green")
        return
    waits = "It would wait." if is_trial else "It waits."
    never = f"It {'could' if is_trial else 'can'} never run here as written."
    yield click.style(never if why.never else waits, bold=True, fg="red" if why.never else "yellow")
    yield from (paragraph(reason.message, "  ", width) for reason in why.reasons)
    if not why.never:
        yield from (paragraph(each, "  ", width) for each in _when(why, now))


def _outcome(outcome: Outcome, width: int) -> Iterator[str]:
    if outcome.message:
        yield paragraph(outcome.message, "  ", width)
    if outcome.log.strip() and outcome.kind != "completed":
        yield _heading(printable(f"The last lines of {outcome.pod or 'its log'}"))
        yield from (f"  {line}" for line in harmless(outcome.log).rstrip().split("\n")[-LOG_LINES:])


def lines_of(why: Why, now: datetime, width: int) -> Iterator[str]:
    headline, colour = _headline(why)
    yield click.style(paragraph(f"{why.namespace}/{why.name} {headline}", width=width), bold=True, fg=colour)
    age = span((now - why.snapshot_at).total_seconds())
    yield click.style(printable(f"Queue {why.queue or '-'}. The cluster as it was {age} ago."), dim=True)
    if last := why.outcome:
        ago = f" {span((now - last.at).total_seconds())} ago" if last.at else ""
        yield _heading(_INTERRUPTIONS.get(last.kind, "It was interrupted") + ago)
        yield from _outcome(last, width)
    if why.reasons:
        yield _heading("Why it waits" if last else "Why")
    for reason in why.reasons:
        yield click.style(printable(f"  {reason.title} ({reason.stage})"), fg="red" if reason.permanent else None)
        yield paragraph(reason.message, "    ", width)
    if why.starts or not why.reasons or (_is_suspended(why) and not why.remedies):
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


def _is_suspended(why: Why) -> bool:
    return any(reason.code == "Suspended" for reason in why.reasons)


def _headline(why: Why) -> tuple[str, str]:
    if _is_suspended(why):
        return "is suspended.", "yellow"
    if why.never:
        return "can never run here as written.", "red"
    if why.outcome and why.starts and not why.reasons:
        return "runs again, or is about to.", "green"
    if not why.starts:
        return ("is waiting.", "yellow") if why.reasons else ("is not waiting to be scheduled.", "green")
    return (
        ("is placed, but not all of it runs.", "yellow") if why.reasons else ("has started, or is about to.", "green")
    )


def _when(why: Why, now: datetime) -> Iterator[str]:
    if why.place:
        yield why.place.message
    if not (start := why.expected_start):
        return
    earliest, likely, latest = (
        each and span((each - now).total_seconds()) for each in (start.earliest, start.likely, start.latest)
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
    notes = [_PROOFS.get(offer.proof, ""), offer.who]
    if offer.resubmits:
        notes.append("The job is submitted again, and loses its place in line.")
    yield click.style(paragraph(" ".join(notes), "     ", width), dim=True)
    if words := offer.obstacle or _ACTIONS.get(offer.action, "").format(offer.id):
        yield paragraph(words, "     ", width)
    if offer.evicts:
        yield click.style(paragraph(f"It evicts {victims(offer.evicts)}.", "     ", width), fg="yellow")
    for line in offer.by_hand:
        yield click.style(f"     {printable(line)}", fg="cyan")


def victims(jobs: list[JobRef]) -> str:
    named = [each for each in jobs if each.name][:MOST_NAMED]
    words = [f"{counted(each.pods, 'pod')} of {each.namespace}/{each.name}" for each in named]
    if others := len(jobs) - len(named):
        pods = sum(each.pods for each in jobs) - sum(each.pods for each in named)
        words.append(f"{counted(pods, 'pod')} of {counted(others, 'other job')}")
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def _heading(text: str) -> str:
    return "\n" + click.style(text, bold=True)
