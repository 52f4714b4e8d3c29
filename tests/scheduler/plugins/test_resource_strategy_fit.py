import random

import pytest

from scheduler.engine.config import ConfigError
from scheduler.engine.schedule import schedule
from scheduler.framework.nodes import placer
from scheduler.manifests.names import STRATEGY_TYPE, STRATEGY_WEIGHTS
from tests.support.builders import GPU, NOW, cluster, config, gang, node, placed, pod, why

MOST, LEAST = {"type": "MostAllocated"}, {"type": "LeastAllocated"}
#: `gpu` is the fuller in GPUs and `cpu` in CPUs. `any` wins a tie by its name.
FLEET = [
    *(node(name) for name in ("any", "cpu", "gpu", "idle")),
    *(pod("p", on="any", cpu=2, gpus=1), pod("q", on="cpu", cpu=20, gpus=1), pod("r", on="gpu", cpu=2, gpus=5)),
]


def using(**arguments):
    return config(plugins=["gang", "predicates", {"name": "resource-strategy-fit", "arguments": arguments}])


def proportional(cpu, memory):
    return {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": cpu, f"{GPU}.memory": memory}}


@pytest.mark.parametrize(
    ("arguments", "best"),
    [
        pytest.param({}, "idle", id="spreads by default"),
        pytest.param({"resourceStrategyFitWeight": 0}, "any", id="no weight"),
        pytest.param({"resources": {"nvidia.com/*": MOST}}, "gpu", id="prefix"),
        pytest.param({"resources": {"nvidia.*": MOST, "nvidia.com/*": LEAST}}, "idle", id="longest prefix"),
        pytest.param({"resources": {GPU: MOST, f"{GPU}*": LEAST}}, "gpu", id="exact name"),
        pytest.param({"resources": {GPU: MOST, "cpu": MOST}}, "cpu", id="equal weights"),
        pytest.param({"resources": {GPU: MOST | {"weight": 2}, "cpu": MOST}}, "gpu", id="weights"),
    ],
)
def test_each_resource_has_its_strategy(arguments, best):
    assert placed(schedule(cluster(FLEET, gang("a", gpus=1)), using(**arguments), NOW)) == {"a-0": best}


@pytest.mark.parametrize(
    ("kind", "weights", "best"),
    [
        ("MostAllocated", '{"cpu": 1}', "cpu"),
        ("MostAllocated", f'{{"cpu": 1, "{GPU}": 5}}', "gpu"),
        ("MostAllocated", "", "any"),
        ("MostAllocated", '{"cpu": "much"}', "any"),
        ("Fullest", '{"cpu": 1}', "any"),
    ],
)
def test_a_pod_overrides_the_config_for_itself_alone(kind, weights, best):
    own = gang("a", gpus=1, annotations={STRATEGY_TYPE: kind, STRATEGY_WEIGHTS: weights})

    assert placed(schedule(cluster(FLEET, own, gang("b", gpus=1)), using(), NOW)) == {"a-0": best, "b-0": "idle"}


@pytest.mark.parametrize(("enable", "best"), [(True, "plain"), (False, "gpu")])
def test_sra_keeps_other_work_off_scarce_nodes(enable, best):
    sra = {"enable": enable, "resources": f"{GPU}, example.com/fpga", "weight": 10, "resourceWeight": {GPU: 2}}

    plan = schedule(cluster(node("gpu"), node("plain", gpus=0), gang("a"), gang("b", gpus=1)), using(sra=sra), NOW)

    assert placed(plan) == {"a-0": best, "b-0": "gpu"}


@pytest.mark.parametrize(
    ("rates", "gpus_used", "fit"), [((3, 0), 0, 4), ((3, 0), 2, 7), ((0, 16), 0, 7), ((5, 0), 0, 0)]
)
def test_proportional_keeps_cpu_and_memory_for_idle_gpus(rates, gpus_used, fit):
    state = cluster(node("n"), pod("old", on="n", cpu=0, gpus=gpus_used), gang("a", 20, minimum=1, cpu=2))

    plan = schedule(state, using(proportional=proportional(*rates)), NOW)

    assert len(plan.bindings) == fit
    assert f"1 keeping CPU and memory free for idle {GPU}" in why(plan, "a")


def test_proportional_does_not_limit_a_gpu_pod():
    plan = schedule(cluster(node("n"), gang("a", cpu=30, gpus=1)), using(proportional=proportional(4, 8)), NOW)

    assert placed(plan) == {"a-0": "n"}


@pytest.mark.parametrize("seed", range(30))
def test_a_shape_at_a_time_equals_pod_by_pod(seed, monkeypatch):
    draw = random.Random(seed)
    fleet = [node(f"n{i}", gpus=draw.choice([0, 4, 8]), cpu=draw.choice([16, 32, 96])) for i in range(12)]
    jobs = [gang(f"j{i}", draw.randint(1, 25), gpus=draw.randint(0, 1), cpu=draw.randint(1, 6)) for i in range(5)]
    setup = using(
        resources={name: draw.choice([MOST, LEAST]) | {"weight": draw.randint(1, 3)} for name in (GPU, "cpu")},
        sra={"enable": True, "resources": GPU, "weight": draw.randint(0, 2)},
        proportional=proportional(draw.randint(0, 4), 8),
    )
    state = cluster(fleet, jobs)

    together = schedule(state, setup, NOW)
    monkeypatch.setattr(placer, "MATRIX_SIZE", 1)

    assert schedule(state, setup, NOW).bindings == together.bindings != []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"resources": {"*": MOST}}, "prefix"),
        ({"resources": {"*/gpu": MOST}}, "prefix"),
        ({"resources": {"cpu": {"type": "Most"}}}, "resources: cpu: type: expected MostAllocated"),
        ({"sra": {"enabled": True}}, "did you mean 'enable'"),
        ({"proportional": proportional(-1, 1)}, "at least 0"),
    ],
)
def test_a_bad_argument_is_named(arguments, words):
    with pytest.raises(ConfigError, match=words):
        using(**arguments)
