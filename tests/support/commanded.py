"""The real controllers on a sandbox, so that Commands are carried out."""

from contextlib import contextmanager

from controlplane.cluster.cache import Cache
from controlplane.controllers import Controllers
from controlplane.sandbox import STAND_INS
from scheduler.manifests.kinds import QUEUE
from tests.support.waiting import eventually


@contextmanager
def controllers_on(cluster):
    cache = Cache(cluster)
    controllers = Controllers(cluster, cache, STAND_INS)
    controllers.start()
    try:
        eventually(lambda: len(cluster.list(QUEUE).items) >= 2)
        yield
    finally:
        controllers.stop()
        cache.stop()
