import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.listing import objects
from controlplane.runtime.reporting.outbox import Outbox
from scheduler.manifests.kinds import EVENT, POD_GROUP


@pytest.fixture
def tell(sandbox):
    for name in "ab":
        sandbox.create(POD_GROUP, {"metadata": {"name": name}, "spec": {"minMember": 1}})
    cache = Cache(sandbox)
    groups, outbox = cache.store(POD_GROUP), Outbox(sandbox, cache)
    assert cache.wait_synced(10)

    def tell(name, message):
        outbox.add(POD_GROUP, groups.get(f"default/{name}").metadata, "Warning", "Unschedulable", message)
        outbox.send_one()

    yield tell
    cache.stop()


def told(cluster):
    return sorted((each["involvedObject"]["name"], each["message"], each["count"]) for each in objects(cluster, EVENT))


def test_a_reworded_reason_updates_its_event(sandbox, tell):
    for name, message in [("a", "3 short"), ("b", "9 short"), ("a", "2 short"), ("a", "1 short")]:
        tell(name, message)

    assert told(sandbox) == [("a", "1 short", 3), ("b", "9 short", 1)]


def test_an_event_that_has_expired_is_made_again(sandbox, tell):
    tell("a", "3 short")
    sandbox.delete(EVENT, "default", objects(sandbox, EVENT)[0]["metadata"]["name"])

    tell("a", "2 short")

    assert told(sandbox) == [("a", "2 short", 1)]
