import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from controlplane.cluster.timestamps import timestamp
from controlplane.runtime.volcano import VolcanoGuard
from scheduler.manifests.kinds import DEPLOYMENT, LEASE, VALIDATING_WEBHOOKS
from tests.support.waiting import eventually

HELD = {"holderIdentity": "them", "leaseDurationSeconds": 3600}
SCHEDULER = {"metadata": {"name": "theirs", "labels": {"app": "volcano-scheduler"}}, "spec": {"replicas": 1}}


class Door:
    """The way to a cluster, which can refuse everybody."""

    def __init__(self, cluster):
        self.cluster, self.lists, self._shut, self._watches = cluster, 0, False, []

    def list(self, kind, **options):
        self._check()
        self.lists += 1
        return self.cluster.list(kind, **options)

    def watch(self, kind, version, **options):
        self._check()
        self._watches.append(watch := self.cluster.watch(kind, version, **options))
        return watch

    def shut(self, shut=True):
        self._shut = shut
        for watch in self._watches:
            watch.close()

    def _check(self):
        if self._shut:
            raise Refused(403, "forbidden")


@pytest.fixture
def cache(sandbox):
    cache = Cache(Door(sandbox))
    yield cache
    cache.stop()


@pytest.mark.parametrize(
    ("kind", "name", "app", "spec", "live"),
    [
        (DEPLOYMENT, "any-release", "volcano-scheduler", {"replicas": 1}, True),
        (DEPLOYMENT, "any-release", "volcano-scheduler", {"replicas": 0}, False),
        (DEPLOYMENT, "volcano-photos", "gallery", {"replicas": 1}, False),
        (LEASE, "volcano", "", HELD | {"renewTime": timestamp()}, True),
        (LEASE, "volcano", "", HELD | {"renewTime": timestamp(0)}, False),
        (VALIDATING_WEBHOOKS, "volcano-admission-service-jobs-validate", "", {}, True),
        (VALIDATING_WEBHOOKS, "pumice", "", {}, False),
    ],
)
def test_signs_of_a_live_volcano(sandbox, cache, kind, name, app, spec, live):
    metadata = {"name": name, "labels": {"app": app}} | ({"namespace": "default"} if kind.namespaced else {})
    sandbox.create(kind, {"metadata": metadata, "spec": spec})
    guard = VolcanoGuard(cache)
    assert not guard.clear

    guard.look()

    assert guard.clear != live
    assert any(name in problem for problem in guard.problems) == live


@pytest.mark.parametrize("seen_before", [True, False])
def test_a_refusal_is_not_taken_for_the_absence_of_volcano(sandbox, cache, seen_before):
    sandbox.create(DEPLOYMENT, SCHEDULER)
    guard = VolcanoGuard(cache)
    if seen_before:
        guard.look()
    cache.cluster.shut()

    for _ in range(3):
        guard.look()
        assert not guard.clear and guard.problems

    sandbox.delete(DEPLOYMENT, "default", "theirs")
    cache.cluster.shut(False)
    eventually(lambda: guard.look() or guard.clear)
    assert not guard.problems


@pytest.mark.parametrize(
    ("kind", "sign"),
    [(DEPLOYMENT, SCHEDULER), (LEASE, {"metadata": {"name": "volcano"}, "spec": HELD | {"renewTime": timestamp()}})],
)
def test_a_volcano_that_starts_later_is_seen_without_listing(sandbox, cache, kind, sign):
    guard = VolcanoGuard(cache)
    guard.look()
    assert cache.wait_synced(10)
    lists = cache.cluster.lists
    sandbox.create(LEASE, {"metadata": {"name": "a-node"}, "spec": HELD | {"renewTime": timestamp()}})
    guard.look()
    assert guard.clear

    sandbox.create(kind, sign)

    eventually(lambda: guard.look() or not guard.clear)
    assert cache.cluster.lists == lists
    assert "a-node" not in guard.problems[0]
