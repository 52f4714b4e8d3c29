"""What becomes of a job that has just been sent: whether it starts, and how it ends."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime

import click

from controlplane.cli.client import options, why_text
from controlplane.cli.client.answers import Job, WhatIf, Why, read
from controlplane.cli.client.naming import Name
from controlplane.cli.client.rest import Api, Json, Missing, patiently, route
from controlplane.cli.terminal import paragraph, printable, text_width

#: A job that fits is seen running well before the snapshot has it, from which `why/` answers.
GLANCE_S = 1.5
POLL_S = 2.0
#: How long the record of a job's end may trail the end itself.
RECORD_S = 10.0
_INTERRUPTED = 130


def report(api: Api, made: Json, *, dry_run: bool, wait: bool, as_json: bool) -> None:
    job = read(made, Job)
    if dry_run:
        _report_trial(api, made, job, as_json)
        return
    if not as_json:
        click.echo(printable(f"Submitted {job.path} to queue {job.queue}."))
    try:
        made, why = _start_of(api, made, job)
        if not as_json and not (wait and read(made, Job).has_ended):
            options.show(_start_lines(read(made, Job), why))
        if wait:
            made = _end_of(api, job)
    except KeyboardInterrupt:
        click.echo(err=True)
        options.note(f"{job.path} goes on. To stop it: pumice cancel {job.path}")
        raise click.exceptions.Exit(_INTERRUPTED) from None
    job = read(made, Job)
    if as_json:
        options.show_json(made | {"why": why})
    elif wait:
        options.show(why_text.end_lines(job, datetime.now(UTC), text_width()))
    if wait and job.state != "succeeded":
        code = job.outcome.exit_code if job.outcome else None
        raise click.exceptions.Exit(code if code and 0 < code < 256 else 1)


def _report_trial(api: Api, made: Json, job: Job, as_json: bool) -> None:
    if not as_json:
        click.echo(printable(f"{job.path} would be accepted by queue {job.queue}. Nothing was submitted."))
    found = api.post("what-if/", {"job": made["manifest"]})
    effects, width = read(found, WhatIf), text_width()
    if as_json:
        options.show_json(made | {"why": next(iter(found["submitted"]), None), "evicts": found["evicts"]})
    for why in () if as_json else effects.submitted:
        options.show(why_text.start_lines(why, datetime.now(UTC), width, is_trial=True))
        if effects.evicts:
            click.echo(paragraph(f"It would evict {why_text.victims(effects.evicts)}.", width=width))
    if any(why.never for why in effects.submitted):
        raise click.exceptions.Exit(1)


def _start_of(api: Api, made: Json, job: Job) -> tuple[Json, Json | None]:
    """The job as it is now, and why if it waits. It was submitted, so no failure here is the command's."""
    name, deadline = Name(job.namespace, job.name), time.monotonic() + GLANCE_S
    try:
        while read(made, Job).state == "waiting":
            if time.monotonic() >= deadline:
                return made, api.get(name.route("why"), remedies="false")
            time.sleep(GLANCE_S / 6)
            made = api.get(name.route())
    except click.ClickException as error:
        options.note(f"Whether it starts is not known yet: {error.message}")
    return made, None


def _start_lines(job: Job, found: Json | None) -> Iterator[str]:
    if job.has_ended:
        yield from why_text.end_lines(job, datetime.now(UTC), text_width())
        return
    why = found and read(found, Why)
    if why:
        yield from why_text.start_lines(why, datetime.now(UTC), text_width())
    elif job.state != "waiting":
        yield click.style(printable(f"It is {job.state}."), fg="green")
    if why.starts if why else job.state == "running":
        yield printable(f"Its output: pumice logs -f {job.path}")
    else:
        yield printable(f"What would start it: pumice why {job.path}")


def _end_of(api: Api, job: Job) -> Json:
    """By its uid, since another job may take its name."""
    deadline, state = None, ""
    while True:
        found = patiently(lambda: current(api, job))
        now = read(found, Job) if found else None
        if now and not now.has_ended:
            if state and now.state != state:
                options.note(f"{job.path} is {now.state}.")
            deadline, state = None, now.state
        else:
            deadline = deadline or time.monotonic() + RECORD_S
            if found and now and (now.outcome or time.monotonic() >= deadline):
                return found
            if time.monotonic() >= deadline:
                raise Missing(f"{job.path} is gone, and how it ended is not known.")
        time.sleep(POLL_S)


def current(api: Api, job: Job) -> Json | None:
    """From the cluster, or else from the record of past jobs."""
    found = api.find(Name(job.namespace, job.name).route())
    return found if found and found.get("uid") == job.uid else api.find(route("past-jobs", job.uid))
