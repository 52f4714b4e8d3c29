"""`pumice jobs`."""

import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime

import click

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import ENDED_STATES, Job, read
from controlplane.cli.client.rest import Api, Json, patiently
from controlplane.cli.terminal import counted, table

STATES = ("waiting", "running", "restarting", "suspended", "succeeded", "failed", "terminated")
#: Lists that have ended jobs grow without end.
USUAL_LIMIT = 100
WATCH_S = 2.0
#: What marks a user of the dashboard who has no Kubernetes user.
_LOCAL = "pumice:"


@click.command()
@click.option("--all", "-a", "everything", is_flag=True, help="Everybody's that you can see, and finished ones too.")
@click.option("--everyone", "-e", is_flag=True, help="Everybody's that you can see.")
@click.option("--ended", is_flag=True, help="Those that have ended or were deleted, with how they ended.")
@naming.namespace("Only this namespace's.")
@click.option("--user", "-u", help="Only this user's.")
@click.option("--state", type=click.Choice(STATES), metavar="STATE", help=f"Only those that are: {', '.join(STATES)}.")
@click.option("--queue", help="Only this queue's.")
@options.labels("Only those with this label.")
@click.option("--search", metavar="TEXT", help="Only those with this in their names.")
@click.option(
    "--limit",
    type=click.IntRange(0),
    metavar="N",
    help=f"Only the newest N; 0 is all.  [default: {USUAL_LIMIT} with --all or --ended, or else all]",
)
@click.option("--watch", "-w", is_flag=True, help="Keep the list up to date, until Ctrl-C.")
@options.output
def jobs(
    everything: bool,
    everyone: bool,
    ended: bool,
    labels: list[str],
    limit: int | None,
    watch: bool,
    as_json: bool,
    **filters: str | None,
) -> None:
    """List your unfinished jobs, or others, newest first."""
    if ended and (labels or filters["queue"]):
        raise click.UsageError(
            "--ended does not go with --label or --queue. --all does, for jobs that are not deleted."
        )
    mine = not (everything or everyone or filters["user"])
    unfinished = not (everything or ended or filters["state"] in ENDED_STATES)
    query: Json = {**filters, "mine": mine, "labels": ",".join(labels), "finished": unfinished and "false"}
    in_place = watch and not as_json and sys.stdout.isatty()
    api, last = options.connect(), None

    def fetch() -> tuple[list[Json], int]:
        usual = max(1, shutil.get_terminal_size().lines - 4) if in_place else 0 if unfinished else USUAL_LIMIT
        return _fetch(api, "past-jobs/" if ended else "jobs/", (usual if limit is None else limit) or None, query)

    with suppress(*[KeyboardInterrupt] * watch):
        while True:
            rows, count = fetch() if last is None else patiently(fetch)
            found = read(rows, list[Job])
            # A pipe gets the list again only when more than the clock has moved.
            seen = [(job.uid, job.state, job.ready, [each.code for each in job.reasons]) for job in found]
            if in_place:
                click.clear()
            if in_place or seen != last:
                if as_json:
                    options.show_json(rows, one_line=watch)
                elif found:
                    options.show(_lines(found, ended, mine))
                else:
                    options.note(_nothing(query, ended))
                if count > len(rows) and limit != 0 and (in_place or limit or not unfinished):
                    options.note(f"The newest {len(rows):,} of {counted(count, 'job')}. --limit 0 lists them all.")
            if not watch:
                return
            last = seen
            time.sleep(WATCH_S * (1 + len(rows) // 500))


def _fetch(api: Api, path: str, most: int | None, query: Json) -> tuple[list[Json], int]:
    rows, count = api.listed(path, most, **query)
    if not rows and query["user"] and ":" not in query["user"]:
        rows, count = api.listed(path, most, **query | {"user": _LOCAL + query["user"]})
    # A new job pushes a row onto the next page, where it comes again.
    return list({(row.get("kind"), row.get("uid"), row.get("name")): row for row in rows}.values()), count


def _nothing(query: Json, ended: bool) -> str:
    if any(value for key, value in query.items() if key not in ("mine", "finished")) or not query["mine"]:
        return "No job matches." if not query["mine"] else "None of your jobs matches. --all looks at everybody's."
    if ended:
        return "None of your jobs has ended."
    return "You have no unfinished jobs. --ended lists those that have ended, and --all everybody's."


def _lines(found: list[Job], ended: bool, mine: bool) -> Iterator[str]:
    now = datetime.now(UTC)
    rows = [
        {"JOB": f"{job.namespace}/{job.title or job.name}"}
        | ({} if mine else {"USER": job.user.removeprefix(_LOCAL) or "-"})
        | (_past(job, now) if ended else _present(job, now))
        for job in found
    ]
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    header, *lines = table([list(rows[0]), *(list(row.values()) for row in rows)], width)
    yield click.style(header, bold=True)
    yield from lines


def _present(job: Job, now: datetime) -> dict[str, str]:
    since = job.created_at if job.state == "waiting" else job.started_at
    return {
        "STATE": job.state,
        "QUEUE": job.queue or "-",
        "GPUS": f"{job.gpus:g}",
        "PODS": f"{job.ready}/{job.min_member}",
        "TIME": _clock(((job.ended_at or now) - since).total_seconds()) if since and job.state != "suspended" else "-",
        "LIMIT": _clock(job.time_limit.seconds) if job.time_limit else "-",
        "START": f"~{_clock((job.expected_start - now).total_seconds())}" if job.expected_start else "-",
        "NOTE": _remark(job),
    }


def _remark(job: Job) -> str:
    if job.reasons and not job.has_ended:
        first = job.reasons[0]
        return "Can never run: " * (first.permanent and job.state == "waiting") + first.summary
    if job.has_ended:
        return job.outcome.message if job.outcome else job.message
    return ", ".join(filter(None, job.gpus_by_model))


def _past(job: Job, now: datetime) -> dict[str, str]:
    return {
        "STATE": job.state if job.state in ENDED_STATES else "deleted",
        "GPUS": f"{job.gpus:g}",
        "TIME": _clock((job.ended_at - job.started_at).total_seconds()) if job.started_at and job.ended_at else "-",
        "AGO": _clock((now - job.ended_at).total_seconds()) if job.ended_at else "-",
        "GPU-HOURS": "-" if job.gpu_hours is None else f"{job.gpu_hours:.2f}",
        "COST": "-" if job.cost is None else f"{job.cost:.2f}",
        "OUTCOME": job.outcome.message if job.outcome else "",
    }


def _clock(seconds: float) -> str:
    """One word, so that `awk` finds the columns."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    parts = ((minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "m"), (rest, "s"))
    first = next((index for index, (amount, _) in enumerate(parts) if amount), len(parts))
    return "".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount) or "0s"
