"""The roles of `pumice up`, each as a process of its own."""

import os
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Unpack
from urllib.parse import urlsplit

import click

from controlplane.cli import cluster_options, options
from controlplane.cli.logs import start_logging
from controlplane.cli.process import load_django, plain_errors, serving, stop_signal
from controlplane.cluster.guard import ReadOnlyCluster
from controlplane.cluster.lease import DEFAULT_NAMESPACE, new_identity
from controlplane.db import boot
from controlplane.http.probes import Probes, no_site
from controlplane.runtime.roles import ALL_ROLES, HYPERNODES, KUEUE_DRAINS, ROLES, SCHEDULER


@click.command()
@cluster_options.kubeconfig
@options.data_dir
@options.host
@options.port
@click.option(
    "--processes",
    type=click.IntRange(1, 64),
    default=2,
    envvar="PUMICE_WEB_PROCESSES",
    show_default=True,
    help="How many processes serve requests. One more runs the engine for explanations.",
)
@options.observe
@cluster_options.scope
@plain_errors()
def web(kubeconfig: Path | None, data_dir: Path, host: str, port: int, processes: int, observe: bool) -> None:
    """Serve the dashboard, the admin and the REST API."""
    from controlplane.cluster.connection import use_cluster
    from controlplane.cluster.kubernetes import KubernetesCluster

    start_logging()
    with closing(KubernetesCluster(kubeconfig)) as cluster:
        use_cluster(ReadOnlyCluster(cluster) if observe else cluster)
        os.environ["PUMICE_OBSERVE"] = str(int(observe))
        load_django(data_dir)
        from controlplane.cli.children.web import serve_in_processes
        from controlplane.wsgi import application

        serve_in_processes(Probes(_database_unready, metrics=None, site=application), host, port, processes)


@click.command()
@click.option(
    "--role",
    "roles",
    type=click.Choice(ALL_ROLES),
    multiple=True,
    help="May be repeated.  [default: all but kueue-drains]",
)
@cluster_options.kubeconfig
@options.data_dir
@options.runtime_options
@cluster_options.scope
@options.host
@click.option(
    "--metrics-port",
    type=options.PORT,
    default=8080,
    envvar="PUMICE_METRICS_PORT",
    show_default=True,
    help="The internal port for /metrics, /healthz and /readyz.",
)
@plain_errors()
def worker(
    roles: tuple[str, ...],
    kubeconfig: Path | None,
    data_dir: Path,
    host: str,
    metrics_port: int,
    **given: Unpack[options.RuntimeOptions],
) -> None:
    """Schedule pods and run the controllers, as a Celery worker.

    With --role hypernodes alone, it needs no database or Redis. Nor does --role kueue-drains, which drains
    domains for Kueue's heroes, and shows them on the Drains page if DATABASE_URL is set.
    """
    from controlplane.cluster.kubernetes import KubernetesCluster

    start_logging()
    if given["observe"] and roles and SCHEDULER not in roles:
        raise click.ClickException("--observe runs no controller. Give --role scheduler, or no role.")
    if KUEUE_DRAINS in roles and len(set(roles)) > 1:
        raise click.ClickException("--role kueue-drains runs alone. Start another worker for the other roles.")
    broker_url = None if set(roles) in ({HYPERNODES}, {KUEUE_DRAINS}) else _broker_url()
    shows_heroes = KUEUE_DRAINS in roles and bool(os.environ.get("DATABASE_URL"))
    make_runtime = options.runtime_maker(given, roles or ROLES)
    with closing(KubernetesCluster(kubeconfig)) as cluster:
        if broker_url or shows_heroes:
            load_django(data_dir)
        runtime = make_runtime(cluster, new_identity())
        token = os.environ.get("PUMICE_METRICS_TOKEN", "").strip()
        probes = Probes(runtime.unsynced, metrics=runtime.metrics.registry, site=no_site, token=token)
        with serving(probes, host, metrics_port):
            if broker_url:
                from controlplane.tasks.worker import run_worker

                run_worker(broker_url, runtime)
            else:
                stopping = stop_signal()
                runtime.start()
                if shows_heroes:
                    from controlplane.tasks.publishing.kueue_heroes import kueue_publishers_for

                    runtime.publish_with(kueue_publishers_for(runtime))
                stopping.wait()
                runtime.stop()


@click.command()
@click.option(
    "--webhook-url",
    type=options.webhook_url,
    metavar="URL",
    required=True,
    envvar="PUMICE_WEBHOOK_URL",
    help="The https address at which the API server reaches this process.",
)
@cluster_options.kubeconfig
@click.option(
    "--secret-namespace",
    default=DEFAULT_NAMESPACE,
    envvar="PUMICE_SECRET_NAMESPACE",
    show_default=True,
    help="The namespace of the Secret in which replicas share their certificate authority.",
)
@options.host
@click.option("--port", type=options.PORT, help="The port to listen on.  [default: that of --webhook-url]")
@options.trusted_accounts
@options.scheduler_config
@cluster_options.scope
@plain_errors()
def admission(
    webhook_url: str,
    kubeconfig: Path | None,
    secret_namespace: str,
    host: str,
    port: int | None,
    trusted: list[str],
    scheduler_config: Path | None,
) -> None:
    """Serve and register the admission webhooks. The same port serves /healthz and /readyz."""
    from controlplane.admission import Admission
    from controlplane.admission.guards.following import TenantFollower
    from controlplane.admission.registration import follow_tenants
    from controlplane.admission.server import AdmissionServer
    from controlplane.cluster.cache import Cache
    from controlplane.cluster.kubernetes import KubernetesCluster

    start_logging()
    stopping = stop_signal()
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(KubernetesCluster(kubeconfig)))
        cache = Cache(cluster)
        stack.callback(cache.stop)
        listen = (host, port or urlsplit(webhook_url).port or 443)
        rules = Admission(cluster, cache, secret_namespace, trusted=trusted, scheduler_config=scheduler_config)
        server = AdmissionServer(
            cluster,
            rules,
            url=webhook_url,
            namespace=secret_namespace,
            listen=listen,
        )
        server.start()
        stack.callback(server.stop)
        follower = TenantFollower(cluster, cache, partial(follow_tenants, trust=rules.stamps.trust))
        follower.start()
        stack.callback(follower.stop)
        stopping.wait()


@click.command()
def beat() -> None:
    """Send the workers their ticks and upkeep. Run one."""
    from controlplane.tasks.app import create_app

    app = create_app(_broker_url())
    start_logging()
    app.Beat(quiet=True).run()


def _broker_url() -> str:
    url = os.environ.get("REDIS_URL", "")
    if not url.startswith(("redis://", "rediss://")):
        raise click.ClickException("Set REDIS_URL to an address such as redis://redis:6379/0, or use `pumice up`.")
    return url


def _database_unready() -> list[str]:
    return [] if boot.database_ready() else ["The database is down, or needs `pumice migrate`."]
