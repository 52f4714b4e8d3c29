"""Quota by model, under the built-in config."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.explain.answers import Patch
from scheduler.explain.explanation import explain
from scheduler.explain.what_if import what_if
from scheduler.explain.world import World
from scheduler.manifests.names import QUEUE_GATE
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    flatten,
    gang,
    node,
    per_job,
    placed,
    queue,
    typed,
    volcano_job,
    why,
)
from tests.support.mixed_gpus import model_key, of_model

H100, A100 = model_key("H100"), model_key("A100")
ON_H100 = {"nodeSelector": of_model("H100")}
FLEET = [node(f"{model[0].lower()}{i}", labels=of_model(model)) for model in ("H100", "A100") for i in range(2)]


def settled(*objects):
    return settle(cluster(*objects), default_config(), NOW)


def world_of(*objects):
    return World(map(typed, flatten(objects)), default_config(), NOW)


def remedies(*objects):
    world = world_of(*objects)
    return [each.message for each in explain(world, world.find("default", "j")).remedies]


def test_a_job_that_takes_any_model_passes_over_one_that_is_used_up():
    lab = [queue("lab", capability={H100: 8}), gang("first", gpus=8, queue="lab", on=["h0"])]

    plan = settled(FLEET, lab, gang("pinned", gpus=8, queue="lab", **ON_H100), gang("any", 2, gpus=8, queue="lab"))

    assert placed(plan) == {"any-0": "a0", "any-1": "a1"}
    assert f"needs 8 {H100}; limit 8, allocated 8" in why(plan, "pinned")


def test_a_parents_limit_on_a_model_holds_for_its_children_together():
    tree = [queue("lab", capability={H100: 12}), queue("a", parent="lab"), queue("b", parent="lab")]

    plan = settled(FLEET, tree, [gang(each, 8, minimum=1, gpus=1, queue=each, **ON_H100) for each in "ab"])

    assert len(plan.bindings) == 12


@pytest.mark.parametrize(("deserved", "first"), [(H100, "h"), (A100, "a")])
def test_it_goes_first_where_its_queue_is_within_its_share(deserved, first):
    plan = settled(FLEET, queue("lab", deserved={deserved: 8}), gang("j", gpus=4, queue="lab"))

    assert placed(plan)["j-0"][0] == first


def test_a_gang_stays_on_one_model_if_one_can_hold_it():
    plan = settled(FLEET, gang("other", gpus=1, on=["a0"]), gang("j", 4, gpus=4))

    assert set(placed(plan).values()) == {"h0", "h1"}


def test_a_gang_that_no_model_could_hold_spans_them_within_their_limits():
    plan = settled(FLEET, queue("lab", capability={H100: 8}), gang("j", 3, gpus=8, queue="lab"))

    assert sorted(host[0] for host in placed(plan).values()) == ["a", "a", "h"]


def test_a_model_is_reclaimed_from_whoever_borrowed_that_model():
    queues = [queue("lab", deserved={H100: 8}), queue("other", deserved={A100: 16, H100: 8})]
    running = [gang(f"on-{host}", gpus=8, queue="other", on=[host]) for host in ("h0", "h1", "a0", "a1")]

    plan = settled(FLEET, queues, running, gang("j", gpus=8, queue="lab"))

    assert [each.node[0] for each in plan.evictions] == ["h"]
    assert per_job(plan.bindings) == {"j": 1}


def test_a_guarantee_keeps_that_model_free():
    plan = settled(FLEET, queue("lab", guarantee={H100: 12}, deserved={H100: 12}), gang("j", 32, minimum=1, gpus=1))

    assert sorted(host[0] for host in placed(plan).values()) == ["a"] * 16 + ["h"] * 4


def test_a_relabelled_node_moves_its_charge_and_evicts_nobody():
    engine = Engine(default_config())
    queues = [queue("root"), queue("lab", parent="root", capability={A100: 2, H100: 8})]
    for each in flatten([FLEET, queues, gang("j", gpus=8, queue="lab", on=["h0"])]):
        engine.put(typed(each))
    engine.session(NOW)
    assert engine.changes().queues["lab"].gpus == {"H100": 8000}

    engine.put(typed(node("h0", labels=of_model("A100"))))

    assert engine.session(NOW + 1).evictions == []
    changes = engine.changes()
    assert changes.queues["lab"].gpus == changes.jobs["default/j"].gpus == {"A100": 8000}
    assert changes.holdings["uid-j-0"].model == "A100"


def test_a_model_that_no_node_has_stops_no_queue():
    plan = settled(
        FLEET, queue("lab", capability={model_key("B200"): 8}), gang("j", gpus=8, queue="lab"), gang("k", gpus=8)
    )

    assert per_job(plan.bindings) == {"j": 1, "k": 1}


def test_another_model_is_a_way_out_of_a_models_limit():
    lab = [queue("lab", capability={H100: 8, A100: 12}), gang("first", gpus=8, queue="lab", on=["h0"])]
    job = volcano_job("j", gpus=4, queue="lab")
    job["spec"]["tasks"][0]["template"]["spec"] |= ON_H100

    assert remedies(FLEET, lab, job) == [
        "Use A100 GPUs, of which you have 12 free, instead of H100, if the job can.",
        "Use queue default instead.",
        "Wait for job default/first to end.",
        f"Raise the capability of queue lab by 4 {H100} (to 12).",
    ]


def test_and_out_of_a_model_that_is_all_in_use():
    running = [gang("first", 2, gpus=8, on=["h0", "h1"]), gang("second", gpus=3, on=["a0"])]

    found = remedies(FLEET, running, gang("j", gpus=4, **ON_H100))

    assert found[0] == "Use A100 GPUs, of which you have 13 free, instead of H100, if the job can."


def test_what_if_a_models_limit_were_raised():
    world = world_of(FLEET, queue("lab", capability={H100: 4, GPU: 32}), gang("j", gpus=8, queue="lab", **ON_H100))

    effects = what_if(world, [Patch("Queue", "", "lab", merge={"spec": {"capability": {H100: "8"}}})])

    assert [(each.name, each.gpus) for each in effects.starts] == [("j", 8)]


def test_a_model_is_reclaimed_across_a_tree_and_no_other_model_is():
    tree = [queue("org", deserved={H100: 8}), queue("lab", parent="org", deserved={H100: 8})]
    other = [
        queue("b", deserved={H100: 8, A100: 8}),
        [gang(n, gpus=8, queue="b", on=[n]) for n in ("h0", "h1", "a0", "a1")],
    ]

    plan = settled(FLEET, tree, other, gang("j", gpus=8, queue="lab"))

    assert placed(plan)["j-0"] in ("h0", "h1")
    assert [each.name for each in plan.evictions] == [f"{placed(plan)['j-0']}-0"]


def below_lab(**amounts):
    lab = queue("lab", capability={H100: 12}, deserved={H100: 8}, allowedNamespaces=["default"])
    return [lab, queue("team", namespace="default", parent="cluster/lab", **amounts)]


def test_a_namespace_queue_limits_a_model_and_reports_it():
    engine, work = Engine(default_config()), gang("j", 8, minimum=1, gpus=1, queue="namespace/team", **ON_H100)
    for each in flatten([FLEET, below_lab(capability={H100: 4}), work]):
        engine.put(typed(each))

    assert len(engine.session(NOW).bindings) == 4
    reports = engine.changes().queues
    assert [reports[key].allocated[H100] for key in ("default/team", "lab")] == [4000, 4000]


@pytest.mark.parametrize(
    ("amounts", "fault"),
    [
        ({"capability": {H100: "12500m"}}, f"Its capability of 12.5 {H100} is above the 12 of its ancestor lab."),
        ({"deserved": {H100: 9}}, f"Its deserved of 9 {H100} is above the 8 that its parent lab has left of 8."),
    ],
)
def test_a_namespace_queue_cannot_have_more_of_a_model_than_its_parent(amounts, fault):
    plan = settled(FLEET, below_lab(**amounts), gang("j", gpus=1, queue="namespace/team"))

    assert not plan.bindings
    assert fault in why(plan, "j")


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize(
    ("holder", "told"),
    [("lab", f"needs 4 {H100}; limit 16, allocated 16"), ("default", "2 of a model whose quota is too small for it")],
)
def test_a_job_that_is_kept_off_one_model_waits_for_the_other(holder, told, replicas):
    lab = [queue("lab", capability={H100: 16, A100: 0}), gang("first", 2, gpus=8, queue=holder, on=["h0", "h1"])]
    spare = [node("h2", labels=of_model("H100"))] * (holder == "lab")

    plan = settled(FLEET, spare, lab, gang("j", replicas, gpus=4, queue="lab"))

    assert told in why(plan, "j")
    assert not any(each.permanent for each in plan.reasons["default/j"])


def test_and_waiting_is_then_a_remedy():
    lab = [queue("lab", capability={H100: 16, A100: 0}), gang("first", 2, gpus=8, queue="lab", on=["h0", "h1"])]

    assert "Wait for job default/first to end." in remedies(FLEET, lab, gang("j", gpus=4, queue="lab"))


def test_volcanos_gate_is_lifted_only_as_far_as_the_models_limit_has_room():
    gated = gang("j", 4, minimum=1, gpus=2, queue="lab", schedulingGates=[{"name": QUEUE_GATE}], **ON_H100)

    plan = schedule(cluster(FLEET, queue("lab", capability={H100: 4}), gated), default_config(), NOW)

    assert [each.name for each in plan.ungatings] == ["j-0", "j-1"]
