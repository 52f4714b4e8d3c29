"""Where `pumice why` gets its answer: from Pumice's API, or from a cluster and the engine in this process."""

import json
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote

import urllib3
from click import ClickException

from controlplane.cli.terminal import printable
from controlplane.cluster.device_config import config_map_of, fetch_text, parse_device_config
from controlplane.cluster.port import Cluster, ClusterError, NotFound
from controlplane.cluster.scope import current_scope
from controlplane.inputs.files import InputError, load_scheduler_config
from controlplane.offline.answer import why_as_json, why_of
from scheduler.engine.live import Engine
from scheduler.explain.explanation import explain
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from scheduler.manifests.codec import decode
from scheduler.manifests.meta import Json, Manifest

TIMEOUT = urllib3.Timeout(connect=10, read=90)


def from_api(server: str, token: str, namespace: str, name: str) -> Json:
    """It follows no redirect, so the token goes only to the server that was named."""
    if not (token.isascii() and token.isprintable()):
        raise ClickException("The token has characters that no token has. Get one with: pumice token")
    url = f"{server.rstrip('/')}/api/v1/jobs/{quote(namespace, safe='')}/{quote(name, safe='')}/why/"
    try:
        response = urllib3.request(
            "GET", url, headers={"Authorization": f"Bearer {token}"}, retries=False, timeout=TIMEOUT
        )
    except urllib3.exceptions.HTTPError as error:
        raise ClickException(f"Cannot reach {server}: {error.__cause__ or error}") from None
    try:
        body = json.loads(response.data)
    except ValueError:
        body = None
    if isinstance(body, dict) and response.status == 200:
        return body
    detail = body.get("detail") if isinstance(body, dict) else None
    raise ClickException(
        printable(str(detail or f"{server} answered {response.status}, and not as Pumice's API does."))
    )


def from_kubeconfig(kubeconfig: Path | None, scheduler_config: Path | None, namespace: str, name: str) -> Json:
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
        raise ClickException(f"Cannot read the cluster: {error}\nTo ask Pumice's API instead, give --token.") from None
    world = World(objects, config, now, scope=current_scope())
    if not (key := world.find(namespace, name)):
        raise ClickException(f"There is no job {name} in namespace {namespace}.")
    explanation = explain(world, key)
    return why_as_json(why_of(explanation, now), None if explanation.starts else expected_start(world, key))


def _everything(cluster: Cluster) -> list[Manifest]:
    """A kind that the cluster does not serve has no objects."""
    objects: list[Manifest] = []
    for kind in (each for each in Engine.KINDS if not each.derived):
        with suppress(NotFound):
            objects += [decode(kind, item) for item in cluster.list(kind).items]
    return objects
