import threading

import pytest

from controlplane.cluster.guard import Fenced, FencedCluster
from controlplane.cluster.rate_limit import LimitedCluster, RateLimit, TokenBucket
from scheduler.manifests.kinds import QUEUE


def drain(bucket):
    bucket.refill(every=3)
    spent = 0
    while bucket.left >= 1:
        bucket.spend()
        spent += 1
    return spent


def test_a_bucket_gives_a_burst_then_its_rate_in_lumps_and_saves_no_more_than_a_burst():
    now = 0
    bucket = TokenBucket(10, 20, lambda: now)
    for now, given in [(0, 200), (1.5, 0), (3, 30), (10**6, 200)]:
        assert drain(bucket) == given, now


def test_a_seconds_worth_goes_at_once_and_the_rest_in_step_however_long_the_rest_before():
    now, counted = [0.0], []
    limit = RateLimit(4, counted.append, lambda: now[0])

    for now[0] in (0.0, 3600.0):
        assert [limit.take_turn() for _ in range(7)] == [0, 0, 0, 0, 0.25, 0.5, 0.75]
    assert sum(counted) == 3


def test_a_write_that_waited_through_the_loss_of_the_lease_is_not_sent(sandbox):
    class LosingWhileWaiting(threading.Event):
        def wait(self, timeout=None):
            self.set()

    over = LosingWhileWaiting()
    cluster = LimitedCluster(FencedCluster(sandbox, lambda: not over.is_set()), RateLimit(1, id, lambda: 0.0), over)
    cluster.create(QUEUE, {"metadata": {"name": "first"}})
    stored = len(sandbox.list(QUEUE).items)

    with pytest.raises(Fenced):
        cluster.create(QUEUE, {"metadata": {"name": "second"}})
    assert len(sandbox.list(QUEUE).items) == stored
