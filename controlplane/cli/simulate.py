"""`pumice simulate`."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import click

from controlplane.cli import cluster_options
from controlplane.cli.terminal import paragraph, printable, table
from controlplane.cluster.scope import current_scope
from controlplane.inputs.files import InputError, load_scheduler_config
from controlplane.offline import simulation
from controlplane.offline.answer import Offer
from controlplane.offline.manifest_files import read_manifests
from scheduler.reasons.base import counted

_CAVEATS = {"placed": "", "admitted": " Only its admission was verified.", "unverified": " The extender was not asked."}


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path, allow_dash=True))
@click.option("--scheduler-config", type=click.Path(path_type=Path), help="A volcano-scheduler.conf.")
@click.option(
    "--remedies",
    type=click.IntRange(0),
    metavar="N",
    help="Look for remedies for the first N waiting jobs.  [default: fewer, the larger the input]",
)
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True)
@cluster_options.scope
def simulate(files: tuple[Path, ...], scheduler_config: Path | None, remedies: int | None, output: str) -> None:
    """Schedule manifests without a cluster, and say why each job waits.

    FILES are YAML or JSON files, folders of them, or - for standard input. Lists from `kubectl get -o yaml` work too.
    """
    try:
        config = load_scheduler_config(scheduler_config)
        manifests = read_manifests(files)
        result = simulation.simulate(manifests, config, time.time(), remedies)
    except InputError as error:
        raise click.ClickException(str(error)) from None
    for sentence in config.inert:
        click.echo(printable(f"Note: {scheduler_config}: {sentence}."), err=True)
    if manifests.skipped:
        kinds = ", ".join(f"{count} {kind}" for kind, count in sorted(manifests.skipped.items()))
        click.echo(printable(f"Note: passed over objects that the scheduler does not read: {kinds}."), err=True)
    if names := ", ".join(result.unknown_classes):
        click.echo(printable(f"Note: no PriorityClass is given for {names}; the default priority applies."), err=True)
    if result.left_alone:
        ours = " or ".join(current_scope().scheduler_names)
        click.echo(f"Note: left {counted(result.left_alone, 'pod')} alone: schedulerName is not {ours}.", err=True)
    if remedies is None and (skipped := sum(job.remedies is None for job in result.jobs.values())):
        note = f"Note: the input is large, so no remedies were sought for {counted(skipped, 'job')}; see --remedies."
        click.echo(note, err=True)
    click.echo(json.dumps(result.as_json(), indent=2) if output == "json" else "\n".join(_lines(result)))


def _lines(result: simulation.Simulation) -> Iterator[str]:
    rows = [("JOB", "QUEUE", "PHASE", "READY")]
    rows += [(key, job.queue or "-", job.phase, f"{job.ready}/{job.minimum}") for key, job in result.jobs.items()]
    for line, job in zip(table(rows), [None, *result.jobs.values()], strict=True):
        yield line
        for reason in job.reasons if job else ():
            yield paragraph(reason.message, "  - ")
        for remedy in (job and job.remedies) or ():
            yield paragraph(remedy.message + _CAVEATS[remedy.proof] + _evictions(remedy), "  + ")
    if result.evictions:
        yield f"\n{counted(len(result.evictions), 'pod')} evicted:"
    for each in result.evictions:
        yield paragraph(f"{each.namespace}/{each.name}, from {each.node}. {each.message}", "  - ")
    nodes = Counter(node for node in result.pods.values() if node)
    yield f"\n{nodes.total()} of {counted(len(result.pods), 'pod')} placed, on {counted(len(nodes), 'node')}."


def _evictions(remedy: Offer) -> str:
    pods = sum(each.pods for each in remedy.evicts)
    return f" That evicts {counted(pods, 'pod')} of {counted(len(remedy.evicts), 'job')}." if pods else ""
