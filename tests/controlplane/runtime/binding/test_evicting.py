import pytest

from controlplane.runtime.binding.evicting import EvictionsInDoubt
from scheduler.engine.assume import assume
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU
from scheduler.plan.plan import Binding, Eviction, Plan
from scheduler.state.cluster import State
from tests.support.workloads import add_gang, add_node


@pytest.fixture
def decided(sandbox):
    """A plan has evicted `victim` from a full queue, and bound `heir` on its quota and `stranger` on another's."""
    add_node(sandbox, "n", gpus=64)
    for name in ("lab", "other"):
        sandbox.create(QUEUE, {"metadata": {"name": name}, "spec": {"capability": {GPU: 8}}})
    for name, queue in {"victim": "lab", "heir": "lab", "stranger": "other"}.items():
        add_gang(sandbox, name, gpus=8, queue=queue)
    moves = {
        name: (
            "default",
            f"{name}-0",
            sandbox.get(POD, "default", f"{name}-0")["metadata"]["uid"],
            "n",
            f"default/{name}",
        )
        for name in ("victim", "heir", "stranger")
    }
    sandbox.bind(*moves["victim"][:4])
    state, doubt = State(()), EvictionsInDoubt()
    for kind in (NODE, QUEUE, POD_GROUP, POD):
        for item in sandbox.list(kind).items:
            state.put(decode(kind, item))
    plan = Plan(
        evictions=[Eviction(*moves["victim"], "Why", "")],
        bindings=[Binding(*moves["heir"]), Binding(*moves["stranger"])],
    )
    assume(state, plan, 0.0)
    doubt.expect(state, plan.evictions, plan.bindings)
    return state, doubt, plan.evictions[0]


def names(bindings):
    return [each.name for each in bindings]


def test_a_victims_quota_is_given_only_once_it_is_evicted(decided):
    state, doubt, eviction = decided

    assert names(doubt.take_free(state)) == ["stranger-0"]
    assert doubt.take_free(state) == []
    doubt.landed(eviction.uid)
    assert names(doubt.take_free(state)) == ["heir-0"]


def test_a_refused_eviction_takes_back_what_rested_on_it(decided):
    state, doubt, eviction = decided

    assert names(doubt.take_void(state, eviction)) == ["heir-0"]
    assert names(doubt.take_free(state)) == ["stranger-0"]
