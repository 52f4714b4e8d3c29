"""`pumice suspend` and `pumice resume`."""

import click

from controlplane.cli.client import naming, options
from controlplane.cli.client.answers import Job, read
from controlplane.cli.terminal import printable

_job = click.argument("job", shell_complete=naming.live_jobs)


@click.command()
@_job
@naming.namespace()
@options.output
def suspend(job: str, namespace: str | None, as_json: bool) -> None:
    """Delete a job's pods, and keep it out of its queue until `pumice resume`.

    JOB is NAME or NAMESPACE/NAME: a Volcano Job, a batch Job or an operator's job, with all its replicas.
    """
    _ask("suspend", "suspended", naming.as_written(job, namespace), as_json)


@click.command()
@_job
@naming.namespace()
@options.output
def resume(job: str, namespace: str | None, as_json: bool) -> None:
    """Put a suspended job back in its queue. It starts again with new pods.

    JOB is NAME or NAMESPACE/NAME.
    """
    _ask("resume", "resumed", naming.as_written(job, namespace), as_json)


def _ask(verb: str, outcome: str, written: naming.Name, as_json: bool) -> None:
    api = options.connect()
    found = api.post(naming.located(api, written).route(verb), None)
    if as_json:
        options.show_json(found)
        return
    job = read(found, Job)
    is_done = (job.state == "suspended") == (verb == "suspend")
    name = f"{job.namespace}/{job.served_as or job.title or job.name}"
    click.echo(printable(f"{outcome.capitalize()} {name}." if is_done else f"{name} is being {outcome}."))
