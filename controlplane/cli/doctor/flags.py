"""Whether Pumice is given the pods, the nodes and the default queue that Volcano's scheduler has."""

import re
from collections.abc import Iterator

from controlplane.cli.doctor import Note
from controlplane.cluster.listing import key_of, objects
from controlplane.cluster.port import Cluster
from scheduler.manifests.kinds import DEPLOYMENT
from scheduler.manifests.meta import Json
from scheduler.manifests.scope import USUAL_SCOPE, Scope, node_label

_EFFECTS = ("they serve other pods", "they use other nodes", "work that names no queue goes elsewhere")


def check_flags(cluster: Cluster, ours: Scope) -> Iterator[Note]:
    """A Deployment that is scaled to zero counts too, since it still says what ran. Raises ClusterError."""
    for deployment in objects(cluster, DEPLOYMENT, labels="app=volcano-scheduler"):
        theirs, title = _scope_of(deployment), f"Volcano's Deployment {key_of(deployment)}"
        flags = zip(_flags(theirs), _flags(ours), _EFFECTS, strict=True)
        differences = [(old, new, effect) for old, new, effect in flags if set(old) != set(new)]
        for old, new, effect in differences:
            wanted = " ".join(old)
            yield Note(
                "warning",
                f"{title} has {wanted or 'no --node-selector'}, and Pumice has {' '.join(new) or 'none'}: {effect}.",
                f"Give {wanted} to doctor and to every role." if old else "Leave --node-selector out.",
            )
        if not differences:
            yield Note("ok", f"{title} has the same scheduler names, node selector and default queue.")
        if theirs.default_queue == ours.default_queue != USUAL_SCOPE.default_queue:
            yield Note(
                "warning",
                f"Work that names the queue default will count against {ours.default_queue}, unlike in Volcano.",
                "Leave --default-queue out if such work must stay in the queue default.",
            )


def _flags(scope: Scope) -> tuple[list[str], ...]:
    return (
        [f"--scheduler-name={each}" for each in scope.scheduler_names],
        [f"--node-selector={key}:{value}" for key, value in scope.node_labels],
        [f"--default-queue={scope.default_queue}"],
    )


def _scope_of(deployment: Json) -> Scope:
    # As one line, since the command may be given to a shell.
    containers = deployment["spec"]["template"]["spec"]["containers"]
    line = " ".join(word for each in containers for word in (*each.get("command", ()), *each.get("args", ())))

    def values(flag: str) -> list[str]:
        return [each.strip("'\"") for each in re.findall(rf"(?<!\S)--{flag}[=\s]+(?!-)(\S+)", line)]

    labels = (node_label(each) for value in values("node-selector") for each in value.split(","))
    return Scope(
        tuple(values("scheduler-name")) or USUAL_SCOPE.scheduler_names,
        tuple(filter(None, labels)),
        [USUAL_SCOPE.default_queue, *values("default-queue")][-1],
    )
