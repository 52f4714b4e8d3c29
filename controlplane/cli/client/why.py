"""`pumice why`."""

import os
from datetime import UTC, datetime
from pathlib import Path

import click
from click.core import ParameterSource

from controlplane.cli import cluster_options
from controlplane.cli.client import naming, options, why_text
from controlplane.cli.client.answers import Job, Why, read
from controlplane.cli.client.credentials import current_login, server_url, stored_login
from controlplane.cli.client.rest import Api, Json
from controlplane.cli.terminal import text_width


@click.command()
@naming.job
@naming.namespace()
@click.option("--server", type=server_url, metavar="URL", help="Pumice's address.  [default: your login's]")
@click.option("--token", help="An API token. `pumice login` and PUMICE_TOKEN keep it out of `ps`.")
@cluster_options.kubeconfig
@cluster_options.scope
@click.option(
    "--scheduler-config", type=cluster_options.FILE, help="With a kubeconfig: the config that the scheduler runs."
)
@options.output
def why(
    job: str,
    namespace: str | None,
    server: str | None,
    token: str | None,
    kubeconfig: Path | None,
    scheduler_config: Path | None,
    as_json: bool,
) -> None:
    """Say why a job failed or waits, what would start it, and when.

    JOB is NAME or NAMESPACE/NAME: a Volcano Job, an operator's job, a PodGroup or a lone pod. With a login or a token
    it asks Pumice's API. Without one, or with --kubeconfig, it reads the cluster and runs the engine here.
    """
    written = naming.as_written(job, namespace)
    is_direct = click.get_current_context().get_parameter_source("kubeconfig") is ParameterSource.COMMANDLINE
    if is_direct and server:
        raise click.UsageError("Give --server or --kubeconfig, not both.")
    if is_direct or not (server or token or os.environ.get("PUMICE_TOKEN") or stored_login()):
        from controlplane.cli.client.why_cluster import from_kubeconfig

        found, ended = from_kubeconfig(kubeconfig, scheduler_config, written.namespace or "default", written.name)
        if not scheduler_config:
            options.note("Note: this takes the default scheduler config. Name another with --scheduler-config.")
    elif scheduler_config:
        raise click.UsageError("--scheduler-config goes with --kubeconfig. The API uses the scheduler's own config.")
    else:
        api = Api(current_login(server, token))
        found, ended = _from_api(api, naming.located(api, written))
    now, width = datetime.now(UTC), text_width()
    lines = list(why_text.end_lines(ended, now, width) if ended else why_text.lines_of(read(found, Why), now, width))
    if as_json:
        options.show_json(found)
    else:
        options.show(lines)


def _from_api(api: Api, name: naming.Name) -> tuple[Json, Job | None]:
    """The answer, and the job if it has ended."""
    found = api.get(name.route("why"))
    # An outcome is also what last interrupted a job that goes on.
    row = naming.any_job(api, name) if read(found, Why).outcome else None
    return found, job if row and (job := read(row, Job)).has_ended else None
