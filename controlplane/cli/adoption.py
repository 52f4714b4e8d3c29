"""`pumice doctor` and `pumice release`."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from controlplane.cli import cluster_options, options
from controlplane.cli import release as releasing
from controlplane.cli.doctor import Note
from controlplane.cli.doctor.crds import check_crds
from controlplane.cli.doctor.flags import check_flags
from controlplane.cli.doctor.rights import check_rights
from controlplane.cli.doctor.stores import check_database, check_redis
from controlplane.cli.doctor.volcano import check_config, check_volcano
from controlplane.cli.doctor.webhooks import check_webhooks
from controlplane.cli.process import load_django, plain_errors
from controlplane.cli.terminal import paragraph, printable
from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.lease import DEFAULT_NAMESPACE, DURATION_S
from controlplane.cluster.port import ClusterError, Refused
from controlplane.cluster.rights import KUEUE_DRAINS, OBSERVER, RIGHTS, Place
from controlplane.cluster.scope import current_scope
from scheduler.reasons.base import counted

_Check = tuple[str, Callable[[], Iterable[Note]]]


def _namespaced(value: str) -> str:
    """A parameter type."""
    if not re.fullmatch(r"[a-z0-9][-a-z0-9]*/[a-z0-9][-.a-z0-9]*", value):
        raise ValueError("write it like NAMESPACE/NAME")
    return value


@click.command()
@cluster_options.kubeconfig
@options.scheduler_config
@cluster_options.scope
@click.option(
    "--role",
    "roles",
    type=click.Choice(list(RIGHTS)),
    multiple=True,
    help="Whose rights to check. May be repeated.  [default: all but observer and kueue-drains]",
)
@click.option(
    "--service-account", type=_namespaced, metavar="NAMESPACE/NAME", help="Check its rights, and not your own."
)
@click.option(
    "--volcano-config",
    type=_namespaced,
    metavar="NAMESPACE/NAME",
    help="The ConfigMap of Volcano's scheduler.  [default: the one that its Deployment mounts]",
)
@options.lease_namespace
@click.option(
    "--secret-namespace",
    envvar="PUMICE_SECRET_NAMESPACE",
    help=f"The namespace of admission's Secret.  [default: that of --service-account, or {DEFAULT_NAMESPACE}]",
)
@click.option("--output", type=click.Choice(["text", "json"]), default="text", show_default=True)
@plain_errors()
def doctor(
    kubeconfig: Path | None,
    scheduler_config: Path | None,
    roles: tuple[str, ...],
    service_account: str | None,
    volcano_config: str | None,
    lease_namespace: str,
    secret_namespace: str | None,
    output: str,
) -> None:
    """Check a cluster, the database, Redis and a config before the move from Volcano. It changes nothing.

    Exits with 1 if it finds an error, and with 0 if there are at most warnings.
    """
    secret_namespace = secret_namespace or (service_account or DEFAULT_NAMESPACE).partition("/")[0]
    namespaces: dict[Place, str] = {"leases": lease_namespace, "secret": secret_namespace}
    with closing(KubernetesCluster(kubeconfig)) as cluster:
        of_cluster: list[_Check] = [
            *(
                ("rights", partial(check_rights, cluster, role, service_account or "", namespaces))
                for role in dict.fromkeys(roles) or [each for each in RIGHTS if each not in (OBSERVER, KUEUE_DRAINS)]
            ),
            ("crds", partial(check_crds, cluster)),
            ("webhooks", partial(check_webhooks, cluster)),
            ("volcano", partial(check_volcano, cluster)),
            ("flags", partial(check_flags, cluster, current_scope())),
            ("config", partial(check_config, cluster, scheduler_config, volcano_config or "")),
        ]
        found = [*_run(of_cluster), *_run([("database", _database), ("redis", _redis)])]
    errors, warnings = (sum(note.level == level for _, note in found) for level in ("error", "warning"))
    if output == "json":
        findings = [{"check": check} | note._asdict() for check, note in found]
        click.echo(json.dumps({"ok": not errors, "findings": findings}, indent=2))
    else:
        for check, note in found:
            click.echo(paragraph(note.message, lead := f"{note.level:<8}{check:<10}"))
            if note.action:
                click.echo(f"{'':<{len(lead)}}-> {printable(note.action)}")
        click.echo(f"\n{counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    raise SystemExit(1 if errors else 0)


def _run(checks: Iterable[_Check]) -> Iterator[tuple[str, Note]]:
    """A cluster that does not answer ends them, since each would only wait for it again."""
    for name, check in checks:
        try:
            for note in check():
                yield name, note
        except Refused as error:
            # Rights that could not be checked are no pass. The rest needs rights that Pumice's own accounts lack.
            action = "Run doctor as an admin, with --service-account for Pumice's rights."
            yield name, Note("error" if name == "rights" else "warning", f"Not checked: {error}", action)
        except ClusterError as error:
            action = "Check --kubeconfig, and that the API server can be reached from here."
            yield "cluster", Note("error", f"Cannot use the cluster: {error}", action)
            return


def _database() -> Iterator[Note]:
    if not os.environ.get("DATABASE_URL"):
        yield Note("warning", "DATABASE_URL is not set, so Pumice would use SQLite.", "Set it, unless for `pumice up`.")
        return
    # Loading the settings may make a secret key in the data folder.
    with TemporaryDirectory() as folder:
        try:
            load_django(Path(folder))
        except click.ClickException as error:
            yield Note("error", error.message, "Mend the variable.")
        else:
            yield from check_database()


def _redis() -> Iterator[Note]:
    if url := os.environ.get("REDIS_URL"):
        yield from check_redis(url)
    else:
        yield Note("warning", "REDIS_URL is not set, and workers and beat need it.", "Set it, unless for `pumice up`.")


@click.command()
@cluster_options.kubeconfig
@click.option("--dry-run", is_flag=True, help="Say what would be removed, and remove nothing.")
@click.option("--force", is_flag=True, help="Go on although a worker seems to lead.")
@plain_errors()
def release(kubeconfig: Path | None, dry_run: bool, force: bool) -> None:
    """Remove Pumice's marks, webhooks and Leases, for the move back to Volcano. It touches no pod.

    Stop Pumice first. It is safe to run again.
    """
    with closing(KubernetesCluster(kubeconfig)) as cluster:
        if (leaders := releasing.leaders(cluster)) and not force:
            refusal = printable(
                f"Pumice still leads, and would put its marks back: {'; '.join(leaders)}. Stop it first. "
                f"A killed worker's Lease lapses in {DURATION_S} s. To go on all the same, give --force."
            )
            if not dry_run:
                raise click.ClickException(refusal)
            click.echo(refusal, err=True)
        steps, failures = list(releasing.steps(cluster)), 0
        for step in steps:
            try:
                if not dry_run:
                    step.take()
            except ClusterError as error:
                failures += 1
                click.echo(printable(f"Could not remove {step.what}: {error}"), err=True)
            else:
                click.echo(f"{'Would remove' if dry_run else 'Removed'} {step.what}.")
        if not steps:
            click.echo("Nothing of Pumice's is left to remove.")
        for caution in releasing.cautions(cluster):
            click.echo(paragraph(caution, "Note: "))
    if failures:
        raise click.ClickException(f"{counted(failures, 'step')} failed. Mend the cause and run it again.")
