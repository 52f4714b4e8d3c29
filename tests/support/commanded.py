"""The real controllers on a sandbox, so that Commands are carried out."""

import threading
from contextlib import contextmanager

from controlplane.cluster.cache import Cache
from controlplane.controllers import Controllers
from controlplane.sandbox import STAND_INS
from scheduler.manifests.kinds import QUEUE
from tests.support.waiting import eventually


@contextmanager
def controllers_on(cluster):
    """After the block, no write of theirs is still under way."""
    cache = Cache(cluster)
    controllers = Controllers(cluster, cache, STAND_INS)
    others = set(threading.enumerate())
    controllers.start()
    workers = [each for each in threading.enumerate() if each not in others and "-controller-" in each.name]
    try:
        eventually(lambda: len(cluster.list(QUEUE).items) >= 2)
        yield
    finally:
        controllers.stop()
        cache.stop()
        eventually(lambda: not any(each.is_alive() for each in workers))
