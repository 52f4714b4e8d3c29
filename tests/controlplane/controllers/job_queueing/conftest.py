import pytest

from controlplane.cluster.cache import Cache
from controlplane.controllers.job_queueing.controller import QueueingController
from scheduler.job_queueing.config import parse_queueing


@pytest.fixture
def queueing(sandbox):
    """Starts a controller, with `jobQueueing` settings, on the sandbox or on a stand-in for it."""
    started = []

    def start(cluster=sandbox, **settings):
        cache, config = Cache(sandbox), parse_queueing(settings)
        started.extend([QueueingController(cluster, cache, lambda: config), cache])
        started[-2].start()
        return started[-2]

    yield start
    for each in started:
        each.stop()
