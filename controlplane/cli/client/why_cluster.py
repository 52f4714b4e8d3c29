"""`pumice why` with no server: it reads a cluster, and runs the engine in this process."""

import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from click import ClickException

from controlplane.cli.client.answers import Job, Outcome
from controlplane.cluster.device_config import config_map_of, fetch_text, parse_device_config
from controlplane.cluster.port import Cluster, ClusterError, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.inputs.files import InputError, load_scheduler_config
from controlplane.offline.answer import Why, moment, why_as_json, why_of
from scheduler.engine.live import Engine
from scheduler.explain.explanation import explain
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from scheduler.manifests.codec import decode
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.volcano import batch
from scheduler.manifests.volcano.scheduling import PodGroup

_ENDS = {"Completed": "succeeded", "Failed": "failed", "Terminated": "terminated"}
_KINDS = {"succeeded": "completed", "failed": "failed", "terminated": "cancelled"}


def from_kubeconfig(
    kubeconfig: Path | None, scheduler_config: Path | None, namespace: str, name: str
) -> tuple[Json, Job | None]:
    """The answer, and the job if it has ended."""
    from controlplane.cluster.kubernetes import KubernetesCluster

    try:
        config = load_scheduler_config(scheduler_config)
        with closing(KubernetesCluster(kubeconfig)) as cluster:
            now, objects = time.time(), _everything(cluster)
            if address := config_map_of(config):
                objects.append(parse_device_config(fetch_text(cluster, *address)))
    except InputError as error:
        raise ClickException(str(error)) from None
    except ClusterError as error:
        raise ClickException(
            f"Cannot read the cluster: {error}\nTo ask Pumice's API instead, run `pumice login URL`."
        ) from None
    if ended := _ended(objects, namespace, name):
        idle = Why(
            namespace=namespace,
            name=name,
            queue=ended.queue,
            starts=False,
            never=False,
            reasons=(),
            place=None,
            remedies=(),
            snapshot_at=moment(now),
        )
        return why_as_json(idle, None) | {"outcome": msgspec.to_builtins(ended.outcome)}, ended
    world = World(objects, config, now, scope=current_scope())
    if not (key := world.find(namespace, name) or _group_made_for(objects, namespace, name)):
        raise ClickException(f"There is no job {name} in namespace {namespace}.")
    explanation = explain(world, key)
    return why_as_json(why_of(explanation, now), None if explanation.starts else expected_start(world, key)), None


def _group_made_for(objects: list[Manifest], namespace: str, name: str) -> str | None:
    """The key of the PodGroup of an owner of that name. Of several, one that waits."""
    groups = (each for each in objects if isinstance(each, PodGroup) and each.metadata.namespace == namespace)
    owned = [each for each in groups if (owner := each.metadata.controller) and owner.name == name]
    return min(owned, key=lambda each: each.status.phase in ("Running", "Completed")).key if owned else None


def _ended(objects: list[Manifest], namespace: str, name: str) -> Job | None:
    """In the words of the Job's own status."""
    for job in objects:
        if (
            isinstance(job, batch.Job)
            and job.key == f"{namespace}/{name}"
            and (state := _ENDS.get(job.status.state.phase or ""))
        ):
            outcome = Outcome(_KINDS[state], job.status.state.message)
            return Job(namespace, name, job.metadata.uid, state, "", job.spec.queue, 0, None, None, None, outcome)
    return None


def _everything(cluster: Cluster) -> list[Manifest]:
    """A kind that the cluster does not serve has no objects."""
    objects: list[Manifest] = []
    for kind in (each for each in Engine.KINDS if not each.derived):
        with suppress(NotFound):
            objects += [decode(kind, item) for item in cluster.list(kind).items]
    return objects
