import pytest

from controlplane.cluster.guard import Fenced, FencedCluster
from controlplane.cluster.lease import DURATION_S, TRUSTED_S, Lease
from scheduler.manifests.kinds import NAMESPACE


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def renewed(sandbox, clock):
    def make(identity):
        lease = Lease(sandbox, "kube-system", "pumice-scheduler", identity, clock)
        lease.renew()
        return lease

    return make


def test_a_lease_that_is_renewed_is_never_taken(renewed, clock):
    first, second = renewed("a"), renewed("b")
    for _ in range(10):
        clock.now += TRUSTED_S - 1
        first.renew()
        second.renew()

        assert (first.term, second.term, second.holder) == (1, None, "a")


def test_a_silent_holder_gives_up_before_another_takes_over(renewed, clock):
    first, second = renewed("a"), renewed("b")

    clock.now += TRUSTED_S
    second.renew()
    assert (first.term, second.term) == (None, None)

    clock.now = DURATION_S + 1
    second.renew()
    first.renew()
    assert (first.term, second.term) == (None, 1)


def test_the_same_identity_resumes_at_once(renewed):
    renewed("a")

    assert renewed("a").term


def test_a_released_lease_is_taken_at_once(renewed):
    first = renewed("a")
    first.release()

    assert renewed("b").term
    assert first.term is None


def test_releasing_late_leaves_the_new_holder_alone(renewed, clock):
    first, second = renewed("a"), renewed("b")
    clock.now = DURATION_S + 1
    second.renew()

    first.release()

    assert renewed("c").holder == "b"


@pytest.mark.parametrize(
    "write",
    [
        lambda cluster: cluster.create(NAMESPACE, {"metadata": {"name": "lab"}}),
        lambda cluster: cluster.patch(NAMESPACE, "", "default", {}),
        lambda cluster: cluster.delete(NAMESPACE, "", "lab"),
        lambda cluster: cluster.bind("default", "pod", "uid", "node"),
        lambda cluster: cluster.evict("default", "pod", "uid", reason="Why", message="Because"),
    ],
)
def test_work_begun_before_a_pause_is_fenced_even_if_the_lease_comes_back(sandbox, renewed, clock, write):
    lease = renewed("a")
    term = lease.term
    cluster = FencedCluster(sandbox, lambda: lease.term == term)

    clock.now += TRUSTED_S
    lease.renew()

    assert lease.term
    assert cluster.get(NAMESPACE, "", "default")
    with pytest.raises(Fenced):
        write(cluster)
