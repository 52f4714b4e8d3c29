"""Flags that several commands share, and the runtime that those of `up` and `worker` ask for."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict
from urllib.parse import urlsplit

import click

from controlplane.cli.cluster_options import FILE, F, comma_separated
from controlplane.cluster.lease import DEFAULT_NAMESPACE
from controlplane.cluster.port import Cluster
from controlplane.db.boot import default_data_dir
from controlplane.runtime.binding.binder import DEFAULT_BINDERS
from controlplane.runtime.reporting.pacing import DEFAULT_RATE
from controlplane.runtime.roles import ROLES

if TYPE_CHECKING:
    from controlplane.runtime.worker import Runtime

PORT = click.IntRange(1, 65535)
LOOPBACK = "127.0.0.1"


def webhook_url(value: str) -> str:
    """A parameter type. The API server takes no other form of address."""
    parts = urlsplit(value)
    if (
        parts.scheme != "https"
        or not parts.hostname
        or parts.port == 0
        or parts.query
        or parts.fragment
        or parts.username
    ):
        raise ValueError("write it like https://HOST:PORT")
    return value


data_dir = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, resolve_path=True, path_type=Path),
    envvar="PUMICE_DATA_DIR",
    default=default_data_dir,
    help="Where Pumice keeps its files.  [default: ~/.local/share/pumice]",
)
scheduler_config = click.option(
    "--scheduler-config",
    type=FILE,
    envvar="PUMICE_SCHEDULER_CONFIG",
    help="Actions and plugins, in Volcano's format. Reloaded when it changes.",
)
controller_config = click.option(
    "--controller-config",
    type=FILE,
    envvar="PUMICE_CONTROLLER_CONFIG",
    help="HyperNode discovery, in Volcano's format, and job queueing. Reloaded when it changes.",
)
lease_namespace = click.option(
    "--lease-namespace",
    default=DEFAULT_NAMESPACE,
    envvar="PUMICE_LEASE_NAMESPACE",
    show_default=True,
    help="The namespace of the Leases.",
)
status_rate = click.option(
    "--status-rate",
    type=click.IntRange(1, 100_000),
    default=DEFAULT_RATE,
    envvar="PUMICE_STATUS_RATE",
    show_default=True,
    help="How many waiting pods and PodGroups a second may have their reason written to the cluster.",
)
binders = click.option(
    "--binders",
    type=click.IntRange(1, 256),
    default=DEFAULT_BINDERS,
    envvar="PUMICE_BINDERS",
    show_default=True,
    help="How many binds and evictions may be in flight at once.",
)
api_rate = click.option(
    "--api-rate",
    type=click.IntRange(0, 100_000),
    default=0,
    envvar="PUMICE_API_RATE",
    help="How many requests a second the scheduler and controllers may make together.  [default: 0, no limit]",
)
observe = click.option(
    "--observe",
    is_flag=True,
    envvar="PUMICE_OBSERVE",
    help="Write nothing to the cluster: show and explain one that Volcano runs.",
)
observe_grace = click.option(
    "--observe-grace",
    type=click.IntRange(0, 86_400),
    default=30,
    envvar="PUMICE_OBSERVE_GRACE",
    metavar="SECONDS",
    show_default=True,
    help="How long a difference from Volcano must last to be reported.",
)
host = click.option(
    "--host", default=LOOPBACK, envvar="PUMICE_HOST", show_default=True, help="The address to listen on."
)
port = click.option("--port", type=PORT, default=8000, envvar="PUMICE_PORT", show_default=True, help="The HTTP port.")


trusted_accounts = click.option(
    "--trusted-account",
    "trusted",
    multiple=True,
    metavar="USER",
    envvar="PUMICE_TRUSTED_ACCOUNTS",
    callback=lambda context, option, values: comma_separated(values),
    help="A Kubernetes user that may say whose work it makes, such as a notebook hub's. May be repeated.",
)


class RuntimeOptions(TypedDict):
    scheduler_config: Path | None
    controller_config: Path | None
    lease_namespace: str
    status_rate: int
    binders: int
    api_rate: int
    observe: bool
    observe_grace: int


def runtime_options(command: F) -> F:
    """Gives a command an option for each key of RuntimeOptions."""
    shared = (scheduler_config, controller_config, lease_namespace, status_rate, binders, api_rate)
    for option in reversed((*shared, observe, observe_grace)):
        command = option(command)
    return command


def runtime_maker(given: RuntimeOptions, roles: Collection[str] = ROLES) -> Callable[[Cluster, str], "Runtime"]:
    """Reads the config files now, so that a bad one is refused before anything starts. Raises InputError."""
    from controlplane.runtime.configs.config_file import ConfigFile
    from controlplane.runtime.configs.controller_config import ControllerConfigFile
    from controlplane.runtime.observing.observer import Observer
    from controlplane.runtime.worker import Runtime

    config_file = ConfigFile(given["scheduler_config"])
    controller_config = ControllerConfigFile(given["controller_config"])

    def make(cluster: Cluster, identity: str) -> Runtime:
        if given["observe"]:
            return Observer(cluster, identity=identity, config_file=config_file, grace=given["observe_grace"])
        return Runtime(
            cluster,
            identity=identity,
            config_file=config_file,
            controller_config=controller_config,
            roles=roles,
            lease_namespace=given["lease_namespace"],
            status_rate=given["status_rate"],
            binders=given["binders"],
            keep_receipts=True,
            api_rate=given["api_rate"],
        )

    return make
