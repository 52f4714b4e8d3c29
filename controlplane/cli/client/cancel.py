"""`pumice cancel`."""

import click
import msgspec

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import Cancelled, Refusal, read
from controlplane.cli.client.rest import Api, Missing
from controlplane.cli.terminal import counted, printable

#: Jobs in one request, so that each is answered soon.
BATCH = 100
MOST_NAMED = 20


@click.command()
@click.argument("jobs", nargs=-1, metavar="[JOB]...", shell_complete=naming.live_jobs)
@naming.namespace("The jobs' namespace.")
@click.option("--label", "-l", "labels", multiple=True, metavar="KEY=VALUE", help="Your jobs with it. May be repeated.")
@click.option("--everyone", "-e", is_flag=True, help="With --label: other people's too.")
@click.option("--yes", "-y", is_flag=True, help="With --label: do not ask first.")
@click.option("--dry-run", is_flag=True, help="Only say which would be cancelled.")
@options.output
def cancel(
    jobs: tuple[str, ...],
    namespace: str | None,
    labels: tuple[str, ...],
    everyone: bool,
    yes: bool,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Cancel jobs, by name or by label. `pumice rerun` can submit them again.

    JOB is NAME or NAMESPACE/NAME. The exit status is 1 if any could not be cancelled.
    """
    if bool(jobs) == bool(labels):
        raise click.UsageError("Name some jobs, or give --label; one or the other.")
    written, api = [naming.as_written(each, namespace) for each in jobs], options.connect()
    chosen = _labelled(api, labels, namespace, everyone) if labels else _named(api, written)
    if labels and chosen.cancelled and not (yes or dry_run):
        _confirm(chosen.cancelled)
    # By name and uid, so that a job which has come since the question is left alone.
    done = Cancelled([], chosen.refused)
    for start in range(0, len(chosen.cancelled), BATCH):
        names = chosen.cancelled[start : start + BATCH]
        uids = {name: chosen.uids[name] for name in names if name in chosen.uids}
        batch = read(api.post("jobs/cancel/", {"jobs": names, "uids": uids, "dry_run": dry_run}), Cancelled)
        done = Cancelled(done.cancelled + batch.cancelled, done.refused + batch.refused)
        for name in () if as_json else batch.cancelled:
            click.echo(printable(f"{'Would cancel' if dry_run else 'Cancelled'} {name}."))
    if as_json:
        options.show_json({"cancelled": done.cancelled, "refused": msgspec.to_builtins(done.refused)})
    for each in () if as_json else done.refused:
        options.note(f"Cannot cancel {each.job}: {each.detail}")
    if not (done.cancelled or done.refused):
        whose = "No job has" if everyone else "None of your jobs has"
        options.note(
            f"{whose} the label {','.join(labels)}." + " --everyone takes other people's too." * (not everyone)
        )
    if done.refused:
        raise click.exceptions.Exit(1)


def _labelled(api: Api, labels: tuple[str, ...], namespace: str | None, everyone: bool) -> Cancelled:
    choice = {"labels": ",".join(labels), "mine": not everyone} | ({"namespace": namespace} if namespace else {})
    return read(api.post("jobs/cancel/", choice | {"dry_run": True}), Cancelled)


def _named(api: Api, written: list[naming.Name]) -> Cancelled:
    found, refused = [], []
    for each in written:
        try:
            found.append(str(naming.located(api, each)))
        except Missing as error:
            refused.append(Refusal(each.name, error.message))
    return Cancelled(list(dict.fromkeys(found)), refused)


def _confirm(names: list[str]) -> None:
    for name in names[:MOST_NAMED]:
        options.note(f"  {name}")
    if len(names) > MOST_NAMED:
        options.note(f"  and {len(names) - MOST_NAMED:,} more, which --dry-run lists")
    try:
        click.confirm(f"Cancel {counted(len(names), 'job')}?", abort=True, err=True)
    except click.Abort:
        raise click.ClickException("Nothing was cancelled. --yes cancels without asking.") from None
