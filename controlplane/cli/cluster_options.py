"""Flags that say which cluster, and which part of it. They load no engine, since `pumice why` has them too."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TypeVar

import click
from msgspec.structs import replace

from controlplane.cluster.scope import current_scope, use_scope
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.names import ROOT_QUEUE
from scheduler.manifests.scope import USUAL_SCOPE, node_label

F = TypeVar("F", bound=Callable[..., None])

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

kubeconfig = click.option(
    "--kubeconfig",
    type=FILE,
    envvar="PUMICE_KUBECONFIG",
    help="The cluster.  [default: the pod's service account, or your own kubeconfig]",
)


def comma_separated(values: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(part.strip() for value in values for part in value.split(",") if part.strip()))


def _set_names(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    names = tuple(comma_separated(values)) or USUAL_SCOPE.scheduler_names
    if not all(map(is_dns_subdomain, names)):
        raise click.BadParameter("write each name like volcano or batch-scheduler")
    use_scope(replace(current_scope(), scheduler_names=names))


def _set_nodes(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> None:
    labels = [node_label(each) for each in comma_separated(values)]
    # Volcano passes over such an entry, and so schedules on every node.
    if None in labels:
        raise click.BadParameter("write each label like volcano.sh/role:train")
    use_scope(replace(current_scope(), node_labels=tuple(filter(None, labels))))


def _set_queue(context: click.Context, option: click.Parameter, value: str) -> None:
    if value == ROOT_QUEUE or not is_dns_subdomain(value):
        raise click.BadParameter("give the name of a Queue other than root")
    use_scope(replace(current_scope(), default_queue=value))


def scope(command: F) -> F:
    """Gives a command Volcano's three flags, which set the scope of the process."""
    option = partial(click.option, expose_value=False)
    command = option(
        "--default-queue",
        default=USUAL_SCOPE.default_queue,
        envvar="PUMICE_DEFAULT_QUEUE",
        callback=_set_queue,
        show_default=True,
        help="The queue of work that names none, outside tenants' namespaces.",
    )(command)
    command = option(
        "--node-selector",
        multiple=True,
        metavar="KEY:VALUE",
        envvar="PUMICE_NODE_SELECTOR",
        callback=_set_nodes,
        help="Use only nodes with one of these labels. May be repeated.  [default: all nodes]",
    )(command)
    return option(
        "--scheduler-name",
        multiple=True,
        envvar="PUMICE_SCHEDULER_NAME",
        callback=_set_names,
        help="The schedulerName of the pods to schedule. May be repeated.  [default: volcano]",
    )(command)
