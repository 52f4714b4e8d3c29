import pytest

from scheduler.engine.schedule import schedule
from scheduler.manifests.kubernetes.pod import REQUIRED
from scheduler.manifests.names import HOSTNAME, TENANT
from tests.support.builders import NOW, cluster, config, gang, node, placed, pod, queue, typed

EVERYWHERE, BY_NAME = {"namespaceSelector": {}}, {"namespaces": ["a1", "a2", "b", "free"]}
A = queue("a", labels={TENANT: "a"}, allowedNamespaces=["a1", "a2"])
B = queue("b", labels={TENANT: "b"}, allowedNamespaces=["b"])


def shunning(reach):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": {}, **reach}]}}


def starts(state):
    return bool(placed(schedule(state, config(), NOW)))


@pytest.mark.parametrize("reach", [EVERYWHERE, BY_NAME])
@pytest.mark.parametrize(
    ("owner", "other", "barred"), [("a1", "b", False), ("a1", "free", False), ("a1", "a2", True), ("free", "b", True)]
)
def test_a_tenants_anti_affinity_bars_only_its_own_pods(reach, owner, other, barred):
    squatter = pod("squatter", namespace=owner, on="n", schedulerName="other", affinity=shunning(reach))

    assert starts(cluster(node("n"), A, B, squatter, gang("j", namespace=other))) != barred


def test_a_term_follows_its_namespace_into_a_tenant_and_out():
    neighbour = pod("neighbour", namespace="b", on="n", schedulerName="other")
    state = cluster(node("n"), neighbour, gang("j", namespace="a1", affinity=shunning(EVERYWHERE)))
    assert not starts(state)

    state.put(typed(A))
    assert starts(state)

    state.drop(typed(A))
    assert not starts(state)
