import pytest

from controlplane.cluster.cache import Store
from controlplane.runtime.health import trouble_of
from scheduler.manifests.kinds import QUEUE, RESOURCE_CLAIM


@pytest.mark.parametrize(("kind", "is_problem"), [(QUEUE, True), (RESOURCE_CLAIM, False)])
def test_a_missing_kind_is_a_problem_only_if_pumice_can_supply_it(kind, is_problem):
    store = Store(kind)
    store.served = False

    assert bool(trouble_of(store)) == is_problem
