"""The options that `up` and `worker` share, and the runtime that they ask for."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, TypeVar

from controlplane.cli import options
from controlplane.cluster.port import Cluster
from controlplane.runtime.roles import ROLES

if TYPE_CHECKING:
    from controlplane.runtime.worker import Runtime

F = TypeVar("F", bound=Callable[..., None])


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
    for name in reversed(RuntimeOptions.__annotations__):
        command = getattr(options, name)(command)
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
            api_rate=given["api_rate"],
        )

    return make
