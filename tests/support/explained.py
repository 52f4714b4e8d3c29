"""A sandbox whose mirror and snapshot are written when a test asks, so that jobs can be explained."""

import time
from contextlib import closing, contextmanager

from controlplane.answers.encoding import SnapshotHeader
from controlplane.cluster.cache import Cache
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.mirror import MirrorWriter
from controlplane.tasks.publishing.snapshot import SnapshotWriter
from scheduler.engine.config import DEFAULT
from scheduler.engine.live import Engine
from scheduler.manifests.kinds import find_kind
from tests.support.builders import flatten


@contextmanager
def synced_cache(cluster):
    cache = Cache(cluster)
    try:
        for kind in Engine.KINDS:
            cache.store(kind)
        assert cache.wait_synced(10)
        yield cache
    finally:
        cache.stop()


def publish_snapshot(cluster, config=DEFAULT, age=0, past_runs=()):
    with synced_cache(cluster) as cache:
        _snapshot(cache, config, age, past_runs)


def publish(cluster, config=DEFAULT, age=0):
    """The mirror too, without the scheduler's reports. `age` is the snapshot's, in seconds."""
    with synced_cache(cluster) as cache, closing(MirrorWriter(cache)) as mirror:
        assert cache.wait_synced(10)
        mirror.flush(Health("worker", True, True, time.time(), 0, 1, 0, ()), lambda: True)
        _snapshot(cache, config, age)


def create(cluster, *documents):
    """What `builders` makes, with its status."""
    for document in flatten(documents):
        kind, meta = find_kind(document["apiVersion"], document["kind"]), document["metadata"]
        cluster.create(kind, document)
        if kind.has_status and "status" in document:
            cluster.patch(kind, meta.get("namespace") or "", meta["name"], {"status": document["status"]}, status=True)


def _snapshot(cache, config, age, past_runs=()):
    header = SnapshotHeader(config, past_runs=tuple(past_runs))
    with closing(SnapshotWriter(cache, lambda: header, lambda: time.time() - age)) as writer:
        writer.flush(lambda: True)
