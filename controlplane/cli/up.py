"""`pumice up`: every role in one process."""

import fcntl
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Protocol, Unpack

import click

from controlplane.cli import cluster_options, options
from controlplane.cli.children.answering import answering_elsewhere
from controlplane.cli.logs import start_logging
from controlplane.cli.process import database, load_django, plain_errors, serving, stop_signal
from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.lease import new_identity
from controlplane.cluster.port import ClusterError
from controlplane.db import boot
from controlplane.http.probes import Probes, starting_site
from controlplane.sandbox import Sandbox, SandboxKubelet
from scheduler.manifests.kinds import NODE, POD, POD_GROUP

#: The longest that the dashboard waits for a first session, and then for the binds that it decided.
FIRST_SESSION_S = 10.0
BACKLOG_S = 30.0


class Service(Protocol):
    def start(self) -> None: ...

    def stop(self) -> None: ...


@click.command()
@click.option(
    "--kubeconfig",
    type=cluster_options.FILE,
    envvar="PUMICE_KUBECONFIG",
    help="The cluster to schedule. Without it, a sandbox in the data folder.",
)
@options.data_dir
@options.port
@options.runtime_options
@cluster_options.scope
@click.option(
    "--webhook-url",
    type=options.webhook_url,
    metavar="URL",
    envvar="PUMICE_WEBHOOK_URL",
    help="Serve and register admission at this https address.",
)
@options.trusted_accounts
@click.option("--demo", is_flag=True, help="Fill the sandbox with nodes, teams and a stream of jobs.")
@plain_errors()
def up(
    kubeconfig: Path | None,
    data_dir: Path,
    port: int,
    webhook_url: str | None,
    trusted: list[str],
    demo: bool,
    **given: Unpack[options.RuntimeOptions],
) -> None:
    """Run all of Pumice in one process, on loopback."""
    observe = given["observe"]
    if demo and kubeconfig:
        raise click.ClickException("--demo works only in the sandbox. Leave out --kubeconfig.")
    if webhook_url and not kubeconfig:
        raise click.ClickException("--webhook-url needs --kubeconfig. The sandbox has admission built in.")
    if observe and not kubeconfig:
        raise click.ClickException("--observe needs --kubeconfig: nothing else would schedule the sandbox.")
    if observe and webhook_url:
        raise click.ClickException("--observe registers no webhook. Leave out --webhook-url.")
    start_logging()
    stopping = stop_signal()
    make_runtime = options.runtime_maker(given)
    with ExitStack() as stack:

        def run(service: Service) -> None:
            service.start()
            stack.callback(service.stop)

        identity = stack.enter_context(_claim(data_dir))
        cluster = KubernetesCluster(kubeconfig) if kubeconfig else Sandbox(data_dir / "sandbox")
        stack.enter_context(closing(cluster))
        runtime = make_runtime(cluster, identity)
        awaited: dict[str, threading.Event] = {"The dashboard is starting.": (site_ready := threading.Event())}

        def unready() -> list[str]:
            late = [what for what, ready in list(awaited.items()) if not ready.is_set()]
            return runtime.unsynced() + runtime.not_leading() + late

        probes = Probes(unready, metrics=runtime.metrics.registry, site=starting_site)
        stack.enter_context(serving(probes, options.LOOPBACK, port))
        # The API server needs a while for the long lists, in which admission can be loaded.
        stack.callback(runtime.cache.stop)
        for kind in (POD, POD_GROUP, NODE):
            runtime.cache.store(kind)

        from controlplane.admission import Admission
        from controlplane.admission.guards.following import TenantFollower
        from controlplane.admission.registration import can_guard_without_webhooks, follow_tenants, register_policies

        admission = Admission(cluster, runtime.cache, trusted=trusted, scheduler_config=given["scheduler_config"])
        trust = admission.stamps.trust
        if isinstance(cluster, Sandbox):
            cluster.admission = admission.review
            run(SandboxKubelet(cluster))
        if webhook_url:
            from controlplane.admission.server import AdmissionServer

            run(server := AdmissionServer(cluster, admission, url=webhook_url, data_dir=data_dir))
            awaited["Admission is not yet in force."] = server.ready
            run(TenantFollower(cluster, runtime.cache, partial(follow_tenants, trust=trust)))
        elif kubeconfig and not observe:
            with suppress(ClusterError):
                if not can_guard_without_webhooks(cluster):
                    raise click.ClickException(
                        "Before Kubernetes 1.30, only webhooks guard quotas. Give --webhook-url."
                    )
            run(TenantFollower(cluster, runtime.cache, partial(register_policies, trust=trust)))
        run(runtime)

        # Loading and migrating Django takes seconds of the interpreter, which would halve the rate of binds.
        _wait(lambda: runtime.health().sessions > 0 or bool(runtime.problems()), FIRST_SESSION_S, stopping)
        _wait(lambda: runtime.caught_up or not runtime.health().sessions, BACKLOG_S, stopping)
        if stopping.is_set():
            return
        os.environ.update(
            PUMICE_LOCAL="1", PUMICE_OBSERVE=str(int(observe)), PUMICE_SANDBOX=str(int(cluster.is_sandbox))
        )
        load_django(data_dir)
        from controlplane.cluster.connection import use_cluster
        from controlplane.services.credentials import first_sign_in_path
        from controlplane.services.tenancy.recovery import recover_in_background
        from controlplane.tasks.worker import embedded
        from controlplane.wsgi import application

        with database():
            boot.migrate()
            sign_in_path = first_sign_in_path()
        use_cluster(runtime.cache.cluster)
        stack.enter_context(embedded(runtime))
        stack.enter_context(answering_elsewhere(data_dir))
        recover_in_background(stopping)
        if demo:
            from controlplane.cli.demo import Demo
            from controlplane.cli.demo.tenants import onboard_teams

            run(Demo(cluster, onboard=onboard_teams))
        probes.site = application
        site_ready.set()
        _greet(f"http://{options.LOOPBACK}:{port}", sign_in_path, kubeconfig)
        if observe:
            click.echo("It only observes, and writes nothing to the cluster.")
        stopping.wait()


@contextmanager
def _claim(data_dir: Path) -> Iterator[str]:
    """Locks the folder, and gives the Lease identity kept in it. The lock is what makes reusing that safe."""
    data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (data_dir / "identity").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            message = f"Another `pumice up` is using {data_dir}. Stop it, or give another --data-dir."
            raise click.ClickException(message) from None
        file.seek(0)
        if not (identity := file.read().strip()):
            identity = new_identity()
            print(identity, file=file, flush=True)
        yield identity


def _wait(done: Callable[[], bool], seconds: float, stopping: threading.Event) -> None:
    deadline = time.monotonic() + seconds
    while not done() and time.monotonic() < deadline and not stopping.wait(0.05):
        pass


def _greet(address: str, sign_in_path: str | None, kubeconfig: Path | None) -> None:
    click.echo(f"Pumice is at {address}/ on {f'the cluster of {kubeconfig}' if kubeconfig else 'its sandbox'}.")
    if sign_in_path:
        click.echo(f"Sign in with this link, which works once: {address}{sign_in_path}")
