import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.queues.directory import Directory
from scheduler.queues.standing import OVERDRAWN, standings_in
from tests.support.queues import by_key, own_queue, pool

POOL = pool("pool", "a", "b", "c", capability={"cpu": 10}, deserved={"cpu": 6})


def judge(*documents):
    return standings_in(Directory(by_key(*documents)))


def reasons(*documents):
    return {key: each.reason for key, each in judge(*documents).items()}


@pytest.mark.parametrize(
    ("queues", "reason", "authorized"),
    [
        ([own_queue("a/x")], "Ready", True),
        ([own_queue("a/x", "cluster/gone")], "ParentNotFound", False),
        ([own_queue("b/up"), own_queue("a/x", "up")], "ParentNotFound", False),
        ([own_queue("z/x")], "ParentNotAuthorized", False),
        ([own_queue("z/up"), own_queue("z/x", "up")], "ParentNotAuthorized", False),
        ([pool("root", "*"), own_queue("a/x", "cluster/root")], "ParentNotAuthorized", False),
        ([pool("mine", "a", tenant="t"), own_queue("a/x")], "ParentNotAuthorized", False),
        ([own_queue("a/up", "x"), own_queue("a/x", "up")], "HierarchyCycle", False),
        ([own_queue("a/z"), own_queue("a/x", born=1)], "DuplicateClusterAttachment", True),
        ([own_queue("a/x", state="Closed")], "QueueClosing", True),
        ([own_queue("a/x", state="Closed") | {"status": {"state": "Closed"}}], "QueueClosed", True),
        ([own_queue("a/up", state="Closed"), own_queue("a/x", "up")], "ParentNotReady", True),
        ([POOL | {"status": {"state": "Closing"}}, own_queue("a/x")], "ParentNotReady", True),
        ([own_queue("a/up"), own_queue("a/x", "up", capability={"cpu": 11})], OVERDRAWN, True),
        ([pool("sub", parent="pool", deserved={"cpu": 4}), own_queue("a/x", deserved={"cpu": 3})], OVERDRAWN, True),
        ([own_queue("a/x", capability={"cpu": "-1"})], OVERDRAWN, True),
        ([own_queue("a/x", capability={"cpu": 1}, deserved={"cpu": 2})], OVERDRAWN, True),
        ([own_queue("a/x", guarantee={"resource": {"cpu": 1}})], OVERDRAWN, True),
    ],
)
def test_the_standing_of_the_last(queues, reason, authorized):
    standing = judge(POOL, *queues)["{namespace}/{name}".format(**queues[-1]["metadata"])]
    assert (standing.reason, standing.authorized) == (reason, authorized)


def test_five_levels_are_ready():
    found = reasons(POOL, own_queue("a/l1"), *(own_queue(f"a/l{n}", f"l{n - 1}") for n in range(2, 40)))
    assert [found[f"a/l{n}"] for n in (5, 6, 39)] == ["Ready", "HierarchyDepthExceeded", "HierarchyDepthExceeded"]


def test_only_the_siblings_that_do_not_fit_lose_and_hear_of_no_other():
    found = judge(
        POOL,
        own_queue("c/old", born=0, deserved={"cpu": 4}),
        own_queue("a/big", born=1, deserved={"cpu": 3}),
        own_queue("b/new", born=2, deserved={"cpu": 2}),
    )

    assert {key for key, each in found.items() if not each.ready} == {"a/big"}
    assert found["a/big"].message == "Its deserved of 3 cpu is above the 2 that its parent pool has left of 6."


def test_within_one_second_the_queue_that_is_ready_stays_so():
    first = own_queue("b/x", deserved={"cpu": 4}) | {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
    assert reasons(POOL, first, own_queue("a/x", deserved={"cpu": 4})) == {"b/x": "Ready", "a/x": OVERDRAWN}


@pytest.mark.parametrize(("tenant", "reason"), [("", "Ready"), ("t", OVERDRAWN)])
def test_a_share_that_the_parent_leaves_unset_binds_only_a_tenant(tenant, reason):
    assert reasons(pool("pool", "a", tenant=tenant), own_queue("a/x", deserved={"cpu": 4})) == {"a/x": reason}


NAMES = st.sampled_from("pqrst")
SPECS = st.tuples(NAMES | st.just("cluster/pool"), st.integers(0, 2), st.integers(0, 7))


@given(st.dictionaries(st.tuples(st.sampled_from("abz"), NAMES), SPECS, max_size=12))
def test_in_any_tangle_ready_queues_fit_their_parent_whatever_the_order(specs):
    queues = [own_queue("/".join(key), up, born, deserved={"cpu": n}) for key, (up, born, n) in specs.items()]
    deserved = {"pool": 6} | {"/".join(key): n for key, (_, _, n) in specs.items()}

    found = judge(POOL, *queues)

    assert found == judge(*reversed(queues), POOL)
    for parent, has in deserved.items():
        ready = [key for key, each in found.items() if each.ready and each.parent == parent]
        assert sum(deserved[key] for key in ready) <= has
        assert not ready or parent == "pool" or found[parent].ready
