"""`pumice why`."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import click
import msgspec
from click.core import ParameterSource

from controlplane.cli import options
from controlplane.cli.terminal import WIDTH
from controlplane.cli.why_sources import from_api, from_kubeconfig
from controlplane.cli.why_text import Answer, lines_of


def server_url(value: str) -> str:
    """A parameter type."""
    parts = urlsplit(value)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment:
        raise ValueError("write it like https://HOST[:PORT]")
    return value


@click.command()
@click.argument("job")
@click.option("--namespace", "-n", help="The job's namespace.  [default: default]")
@click.option(
    "--server",
    type=server_url,
    metavar="URL",
    envvar="PUMICE_SERVER",
    default=f"http://{options.LOOPBACK}:8000",
    show_default=True,
    help="Pumice's address.",
)
@click.option("--token", envvar="PUMICE_TOKEN", default="", help="An API token. PUMICE_TOKEN keeps it out of `ps`.")
@options.kubeconfig
@options.scope
@click.option("--scheduler-config", type=options.FILE, help="With a kubeconfig: the config that the scheduler runs.")
@click.option("--output", "-o", type=click.Choice(["text", "json"]), default="text", show_default=True)
def why(
    job: str,
    namespace: str | None,
    server: str,
    token: str,
    kubeconfig: Path | None,
    scheduler_config: Path | None,
    output: str,
) -> None:
    """Say why a job waits, what would start it, and when.

    JOB is NAME or NAMESPACE/NAME: a Volcano Job, a PodGroup or a lone pod. With a token it asks Pumice's API.
    Without one, or with --kubeconfig, it reads the cluster and runs the engine here.
    """
    namespace, name = _named(job, namespace)
    if _given("kubeconfig") and _given("server"):
        raise click.UsageError("Give --server or --kubeconfig, not both.")
    if _given("kubeconfig") or not (token or _given("server")):
        found = from_kubeconfig(kubeconfig, scheduler_config, namespace, name)
        if not scheduler_config:
            click.echo("Note: this takes the default scheduler config. Name another with --scheduler-config.", err=True)
    elif not token:
        raise click.UsageError("--server needs a token, in PUMICE_TOKEN or --token. Get one with: pumice token")
    elif scheduler_config:
        raise click.UsageError("--scheduler-config goes with --kubeconfig. The API uses the scheduler's own config.")
    else:
        found = from_api(server, token.strip(), namespace, name)
    try:
        answer = msgspec.convert(found, Answer)
    except msgspec.ValidationError as error:
        raise click.ClickException(f"The answer is not one that this version of Pumice knows: {error}") from None
    width = max(40, min(WIDTH, shutil.get_terminal_size((WIDTH, 0)).columns))
    click.echo(
        json.dumps(found, indent=2) if output == "json" else "\n".join(lines_of(answer, datetime.now(UTC), width))
    )


def _given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is ParameterSource.COMMANDLINE


def _named(job: str, namespace: str | None) -> tuple[str, str]:
    *path, name = job.split("/")
    if len(path) > 1 or not all((*path, name)):
        raise click.BadParameter("write NAME or NAMESPACE/NAME", param_hint="JOB")
    if path and namespace and path != [namespace]:
        raise click.UsageError(f"JOB names the namespace {path[0]}, and --namespace another.")
    return (path[0] if path else namespace or "default"), name
