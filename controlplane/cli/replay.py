"""`pumice replay`."""

import io
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import click
from click.core import ParameterSource

from controlplane.cli import options
from controlplane.cli.process import database, load_django, plain_errors
from controlplane.cli.replay_report import render_report
from controlplane.cli.terminal import paragraph, printable
from controlplane.inputs.files import load_scheduler_config
from controlplane.offline.replay import results
from controlplane.offline.replay.failures import read_failures
from controlplane.offline.replay.fleets import read_fleet
from controlplane.offline.replay.logs import LoadedTrace
from controlplane.offline.replay.sources import read_jobs
from scheduler.engine.config import Config
from scheduler.manifests.duration import parse_duration
from scheduler.reasons.base import counted
from scheduler.replay import fill as filling
from scheduler.replay.failures import Failure, at_rate
from scheduler.replay.stage import fit_for
from scheduler.replay.timed import play
from scheduler.replay.trace import WHOLE, Fleet, ReplayError, TraceJob

HISTORY, DEFAULT_CONFIG = "history", "default"
DEFAULT_REPORT = Path("pumice-replay.html")
MAX_FILL = 10
UNFINISHED_SHOWN = 3


@click.command()
@click.argument("trace")
@click.option("--nodes", type=click.Path(path_type=Path), help="A CSV file, or `kubectl get nodes -o yaml`.")
@click.option(
    "--scheduler-config",
    "configs",
    multiple=True,
    metavar="PATH",
    help=f"A volcano-scheduler.conf, or the word {DEFAULT_CONFIG}. Give it twice to compare two.",
)
@click.option(
    "--fill",
    type=float,
    metavar="RATIO",
    help="Ignore times: offer shuffled pods, which never end, until they ask for this many times the GPUs.",
)
@click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="For --fill and --failure-rate.")
@click.option("--failures", type=click.Path(path_type=Path), help="A CSV file of node failures: node, at, duration.")
@click.option("--failure-rate", type=float, metavar="PER_DAY", help="Let so many nodes a day fail, at random.")
@click.option("--downtime", default="4h", show_default=True, help="How long a failed node stays down.")
@click.option("--days", type=click.IntRange(1, 36500), default=30, show_default=True, help="How much history.")
@options.data_dir
@click.option(
    "--report",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help=f"Where to write the HTML report.  [default: {DEFAULT_REPORT}; none with JSON]",
)
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True)
@plain_errors()
def replay(
    *,
    trace: str,
    nodes: Path | None,
    configs: tuple[str, ...],
    fill: float | None,
    seed: int,
    failures: Path | None,
    failure_rate: float | None,
    downtime: str,
    days: int,
    data_dir: Path,
    report: Path | None,
    output: str,
) -> None:
    """Play a trace of jobs through the engine, and report on GPUs, waits, fairness and evictions.

    TRACE is a CSV file, the output of Slurm's `sacct --parsable2`, a log in the Standard Workload Format, or the word
    history for the usage in Pumice's database.
    """
    report = report or (DEFAULT_REPORT if output == "text" else None)
    if len(configs) > 2:
        raise click.UsageError("Give --scheduler-config at most twice.")
    if fill is not None and not 0 < fill <= MAX_FILL:
        raise click.UsageError(f"--fill is a ratio above 0 and up to {MAX_FILL}; for 130%, write 1.3.")
    if failure_rate is not None and not failure_rate > 0:
        raise click.UsageError("--failure-rate is a number of failures a day, above 0.")
    if fill and (failures or failure_rate):
        raise click.UsageError("--fill ignores times, so no node can fail in it.")
    if report and not report.parent.is_dir():
        raise click.UsageError(f"--report: there is no folder {report.parent}.")
    if (
        report
        and report.exists()
        and any(_is_same(report, each) for each in (trace, nodes, failures, *configs) if each)
    ):
        raise click.UsageError(f"--report: {report} is an input, which the report would replace.")
    _note_if_given("seed", unless=bool(fill or failure_rate), needs="--fill or --failure-rate")
    _note_if_given("downtime", unless=bool(failures or failure_rate), needs="--failures or --failure-rate")
    _note_if_given("days", unless=trace == HISTORY, needs=f"the trace {HISTORY}")
    loaded = [(name, _config(name)) for name in configs or [DEFAULT_CONFIG]]
    log = _history(nodes, days, data_dir) if trace == HISTORY else read_jobs(Path(trace), nodes, timed=fill is None)
    jobs, fleet, notes = log.jobs, log.fleet, list(log.notes())
    for note in notes:
        click.echo(printable(f"Note: {note}"), err=True)
    cluster = f"{counted(len(fleet.machines), 'node')} with {counted(fleet.gpus // WHOLE, 'GPU')}"
    subtitle = f"{counted(len(jobs), 'job')} by their own times, on {cluster}."
    if fill:
        try:
            jobs = filling.pods_to_offer(jobs, fleet, fill, seed)
        except ReplayError as error:
            raise click.ClickException(f"{trace}: {error}") from None
        subtitle = f"Pods shuffled with seed {seed} until they ask for {fill:.0%} of {cluster}."
    failing = _failures(jobs, fleet, failures, failure_rate, downtime, seed) if failures or failure_rate else None
    found = [_result(name, config, jobs, fleet, failing, fills=bool(fill)) for name, config in loaded]
    if output == "json":
        documents = [each.as_json() | ({"left_out": log.left_out} if log.left_out else {}) for each in found]
        click.echo(json.dumps(documents[0] if len(found) == 1 else {"configs": documents}))
    else:
        click.echo("\n".join([subtitle, "", *_lines(found)]))
    if report:
        page = render_report(f"Replay of {Path(trace).name}", subtitle, found, notes)
        report.write_text(page, "utf-8", errors="replace")
        click.echo(printable(f"The report is in {report}."), err=True)


def _is_same(file: Path, other: Path | str) -> bool:
    return Path(other).exists() and file.samefile(other)


def _note_if_given(option: str, *, unless: bool, needs: str) -> None:
    if not unless and click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE:
        click.echo(f"Note: --{option} does nothing without {needs}.", err=True)


def _config(name: str) -> Config:
    config = load_scheduler_config(None if name == DEFAULT_CONFIG else Path(name))
    for sentence in config.inert:
        click.echo(printable(f"Note: {name}: {sentence}."), err=True)
    return config


def _history(nodes: Path | None, days: int, data_dir: Path) -> LoadedTrace:
    load_django(data_dir)
    from controlplane.selectors.billing.past_runs import booked_jobs, mirrored_fleet, within_models_of

    with database():
        jobs, fleet = booked_jobs(days), read_fleet(nodes) if nodes else mirrored_fleet()
    return LoadedTrace(fleet, within_models_of(fleet, jobs))


def _failures(
    jobs: list[TraceJob], fleet: Fleet, file: Path | None, rate: float | None, downtime: str, seed: int
) -> list[Failure]:
    try:
        seconds = parse_duration(downtime)
    except ValueError as error:
        raise click.UsageError(f"--downtime: {error}.") from None
    try:
        drawn = at_rate(jobs, fleet, rate, seconds, seed) if rate else []
    except ReplayError as error:
        raise click.UsageError(f"--failure-rate: {error}.") from None
    return [*(read_failures(file, fleet, seconds) if file else ()), *drawn]


def _result(
    name: str, config: Config, jobs: list[TraceJob], fleet: Fleet, failures: list[Failure] | None, *, fills: bool
) -> results.Result:
    config, notes = fit_for(config, jobs)
    for note in notes:
        click.echo(printable(f"Note: {name}: {note}."), err=True)
    label = printable(f"{'Pods offered' if fills else 'Jobs ended'} with {name}")
    screen = sys.stderr if sys.stderr.isatty() else io.StringIO()
    with click.progressbar(length=len(jobs), label=label, show_pos=True, show_eta=False, file=screen) as bar:
        if fills:
            return results.of_fill(name, filling.fill(jobs, fleet, config, lambda: bar.update(1)))
        return results.of_play(name, play(jobs, fleet, config, lambda: bar.update(1), failures=failures))


def _lines(found: Sequence[results.Result]) -> Iterator[str]:
    heads = [*(printable(each.config) for each in found), *[results.LOGGED] * bool(found[0].logged)]
    rows = [["", *heads], *results.summary(found)]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *values in rows:
        yield "  ".join([label.ljust(first), *map(str.rjust, values, widths)]).rstrip()
    for each in found:
        if each.unfinished:
            yield printable(f"With {each.config}, {counted(len(each.unfinished), 'job')} never finished:")
        for run in each.unfinished[:UNFINISHED_SHOWN]:
            yield paragraph(f"{run.job.name}: {run.reason}", "  - ")
