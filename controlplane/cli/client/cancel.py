"""`pumice cancel`."""

import click
import msgspec

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import Cancelled, Job, Refusal, read
from controlplane.cli.client.rest import Api, Missing
from controlplane.cli.terminal import counted, printable

#: Jobs in one request, so that each is answered soon.
BATCH = 100
MOST_NAMED = 20


@click.command()
@click.argument("jobs", nargs=-1, metavar="[JOB]...", shell_complete=naming.live_jobs)
@naming.namespace("The jobs' namespace.")
@options.labels("Your unfinished jobs with this label.")
@click.option("--all", "everything", is_flag=True, help="All your unfinished jobs.")
@click.option("--everyone", "-e", is_flag=True, help="With --label or --all: other people's too.")
@click.option("--yes", "-y", is_flag=True, help="With --label or --all: do not ask first.")
@click.option("--dry-run", is_flag=True, help="Only say which would be cancelled.")
@options.output
def cancel(
    jobs: tuple[str, ...],
    namespace: str | None,
    labels: list[str],
    everything: bool,
    everyone: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Cancel jobs, by name or by label. `pumice rerun` can submit Volcano Jobs again.

    JOB is NAME or NAMESPACE/NAME. A batch Job or an operator's job is deleted.
    The exit status is 1 if any could not be cancelled.
    """
    if bool(jobs) + bool(labels) + everything != 1:
        raise click.UsageError("Name some jobs, or give --label or --all; only one of the three.")
    written, api = [naming.as_written(each, namespace) for each in jobs], options.connect()
    if jobs:
        uids, refused = _named(api, written)
    else:
        rows, _ = api.listed("jobs/", labels=",".join(labels), namespace=namespace, mine=not everyone, finished="false")
        # With their uids, so that a job which takes one's name during the question is left alone.
        found = read(rows, list[Job])
        uids, refused = {job.path: job.uid for job in found}, []
        if not uids:
            options.note("No unfinished job matches." if everyone else "None of your unfinished jobs matches.")
        elif not (yes or dry_run):
            _confirm([f"{job.namespace}/{job.title or job.name}" for job in found])
    names, cancelled = list(uids), []
    for start in range(0, len(names), BATCH):
        batch = names[start : start + BATCH]
        body = {"jobs": batch, "uids": {name: uids[name] for name in batch if uids[name]}, "dry_run": dry_run}
        done = read(api.post("jobs/cancel/", body), Cancelled)
        cancelled += done.cancelled
        refused += done.refused
        for name in () if as_json else done.cancelled:
            click.echo(printable(f"{'Would cancel' if dry_run else 'Cancelled'} {done.titles.get(name, name)}."))
    if as_json:
        options.show_json({"cancelled": cancelled, "refused": msgspec.to_builtins(refused)})
    for each in () if as_json else refused:
        options.note(f"Cannot cancel {each.job}: {each.detail}")
    if refused:
        raise click.exceptions.Exit(1)


def _named(api: Api, written: list[naming.Name]) -> tuple[dict[str, str], list[Refusal]]:
    found, refused = {}, []
    for each in written:
        try:
            found[str(naming.located(api, each))] = ""
        except Missing as error:
            refused.append(Refusal(each.name, error.message))
    return found, refused


def _confirm(names: list[str]) -> None:
    for name in names[:MOST_NAMED]:
        options.note(f"  {name}")
    if len(names) > MOST_NAMED:
        options.note(f"  and {len(names) - MOST_NAMED:,} more, which --dry-run lists")
    try:
        click.confirm(f"Cancel {counted(len(names), 'job')}?", abort=True, err=True)
    except click.Abort:
        raise click.ClickException("Nothing was cancelled. --yes cancels without asking.") from None
