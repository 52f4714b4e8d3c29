"""Sends a Command, as `vcctl` does, and gives its controller a moment to carry it out."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from controlplane.cluster.port import Cluster
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Mirrored
from scheduler.manifests.kinds import COMMAND, Kind
from scheduler.manifests.meta import Json

M = TypeVar("M", bound=Mirrored)
T = TypeVar("T")

PATIENCE_S = 2.0
_LOOK_EVERY_S = 0.05


@dataclass(frozen=True, slots=True)
class Commanded(Generic[M]):
    row: M
    #: False if the Command is stored, and its controller has yet to act on it.
    done: bool


def send_command(
    cluster: Cluster, kind: Kind, live: Json, action: str, *, actor: User, done: Callable[[Json], bool]
) -> tuple[Json, bool]:
    """The object as last seen, and whether it was `done` by then. Raises ClusterError."""
    meta = live["metadata"]
    namespace, name = meta.get("namespace", ""), meta["name"]
    target = {"apiVersion": kind.api_version, "kind": kind.name, "name": name, "uid": meta["uid"]}
    # Owned by its target, so that it goes with it and never reaches a later object of the same name.
    metadata = {"namespace": namespace or "default", "generateName": f"{action.lower()}-", "ownerReferences": [target]}
    message = f"Asked for by {actor.get_username()}"
    cluster.create(COMMAND, {"metadata": metadata, "action": action, "target": target, "message": message})
    return wait_for(lambda: cluster.get(kind, namespace, name), done)


def wait_for(look: Callable[[], T], done: Callable[[T], bool]) -> tuple[T, bool]:
    """What was last seen, and whether that was `done`. It waits only a moment, so that the next page shows it."""
    deadline = time.monotonic() + PATIENCE_S
    while not done(seen := look()):
        if time.monotonic() >= deadline:
            return seen, False
        time.sleep(_LOOK_EVERY_S)
    return seen, True
