import pytest

from scheduler.engine.config import ConfigError
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from tests.support.builders import NOW, cluster, codes, config, flatten, node, placed, queue, typed, why
from tests.support.devices import (
    CORES,
    LEDGER,
    MEMORY,
    NUMBER,
    asking,
    card,
    device_config,
    given,
    gpu_node,
    holding,
    mig_card,
    mig_settings,
    sharing,
    vgpu,
    written,
)


def decide(*objects, **arguments):
    return schedule(cluster(*objects), sharing(**arguments), NOW)


def test_the_device_plugin_is_told_each_containers_cards():
    plan = decide(gpu_node("n"), asking("j", vgpu(1000, 10, number=2), {"cpu": 1}, {MEMORY: 500}))

    ledger = "nb,NVIDIA,1000,10:na,NVIDIA,1000,10:;nb,NVIDIA,500,0:"
    assert written(plan.bindings[0]) == {
        LEDGER: ledger,
        "volcano.sh/devices-to-allocate": ledger,
        "volcano.sh/vgpu-node": "n",
        "volcano.sh/vgpu-time": "1800000000",
        "volcano.sh/bind-time": "1800000000",
        "volcano.sh/bind-phase": "allocating",
    }


@pytest.mark.parametrize(
    ("held", "asked", "cause"),
    [
        pytest.param((10000, 0), vgpu(6001), "too little free memory", id="memory"),
        pytest.param((1, 0), vgpu(), "too little free memory", id="no memory means all"),
        pytest.param((1, 60), vgpu(1, 41), "too few free cores", id="cores"),
        pytest.param((1, 0), vgpu(1, 100), "too few free cores", id="100 cores need an empty card"),
        pytest.param((1, 100), vgpu(1), "too few free cores", id="a card at 100 takes nobody"),
        pytest.param((1, 0), vgpu(16001), "smaller than it asks", id="larger than a card"),
        pytest.param((1, 0), vgpu(1, number=3), "too few NVIDIA devices", id="distinct cards"),
        pytest.param((1, 0), vgpu(2**63, 2**63, 2**63), "too few NVIDIA devices", id="absurd amounts"),
    ],
)
def test_a_pod_waits_although_the_nodes_sums_would_do(held, asked, cause):
    holders = [holding(uuid, "n", uuid, *held) for uuid in ("na", "nb")]

    plan = decide(gpu_node("n"), holders, asking("j", asked))

    assert not plan.bindings
    assert cause in why(plan, "j")


def test_slots_count_containers():
    two = asking("two", vgpu(1), vgpu(1), on=["n"], annotations={LEDGER: "a,NVIDIA,1,0:;a,NVIDIA,1,0:"})

    plan = decide(gpu_node("n", card("a1"), card("a", slots=2)), two, asking("j", vgpu(1)))

    assert given(plan) == {"j-0": "a1,NVIDIA,1,0:"}


@pytest.mark.parametrize(
    ("annotations", "uuid"),
    [
        ({}, "v100"),
        ({"nvidia.com/use-gputype": "t4, h100"}, "t4"),
        ({"nvidia.com/nouse-gputype": "v100"}, "t4"),
        ({"nvidia.com/use-gputype": "v100", "nvidia.com/nouse-gputype": "v100"}, "v100"),
        ({"volcano.sh/vgpu-use-gpuuuid": " t4 ,x"}, "t4"),
        ({"volcano.sh/vgpu-use-gpuuuid": "t"}, None),
        ({"volcano.sh/vgpu-use-gpuuuid": "sick, amd"}, None),
        ({"volcano.sh/vgpu-use-gpuuuid": "t4", "volcano.sh/vgpu-nouse-gpuuuid": "t4"}, None),
        ({"volcano.sh/vgpu-mode": "mig"}, None),
    ],
)
def test_annotations_narrow_the_cards(annotations, uuid):
    cards = card("t4"), card("v100", model="NVIDIA-V100"), card("sick", healthy=False), card("amd", model="MI300")

    plan = decide(gpu_node("n", *cards), asking("j", vgpu(1), annotations=annotations))

    assert given(plan) == ({"j-0": f"{uuid},NVIDIA,1,0:"} if uuid else {})


def test_an_allow_list_finds_its_node_among_like_ones():
    job = asking("j", vgpu(1), annotations={"volcano.sh/vgpu-use-gpuuuid": "n2a"})

    assert placed(decide([gpu_node(f"n{i}") for i in range(4)], job)) == {"j-0": "n2"}


@pytest.mark.parametrize(("policy", "uuid"), [("binpack", "n1a"), ("spread", "n2a"), ("", "n0b")])
def test_the_policy_picks_the_node_and_the_card(policy, uuid):
    held = {"n0a": 1, "n0b": 1, "n1a": 9000, "n1b": 10, "n2b": 10}
    holders = [holding(each, each[:2], each, memory) for each, memory in held.items()]

    plan = decide(
        [gpu_node(f"n{i}") for i in range(3)], holders, asking("j", vgpu(5)), SchedulePolicy=policy, ScheduleWeight=1
    )

    assert given(plan) == {"j-0": f"{uuid},NVIDIA,5,0:"}


def test_a_group_that_spreads_has_one_pod_to_a_card():
    job = asking("j", vgpu(1), replicas=3, minimum=1, annotations={"volcano.sh/vgpu-podgroup-policy": "spread"})

    plan = decide(gpu_node("n"), job, asking("other", vgpu(1)))

    assert given(plan) == {"j-0": "nb,NVIDIA,1,0:", "j-1": "na,NVIDIA,1,0:", "other-0": "nb,NVIDIA,1,0:"}
    assert "pods that it may not share with" in why(plan, "j")


@pytest.mark.parametrize(("labels", "uuid"), [({"a": "1", "b": "2"}, "na"), ({"a": "1"}, "nb"), ({"c": "3"}, "nb")])
def test_only_pods_of_one_exclusive_rule_keep_apart(labels, uuid):
    holder = holding("old", "n", "nb", 1, labels={"a": "1", "b": "2"})
    rules = [{"a": "1", "b": "2"}, {"c": "3"}]

    plan = decide(gpu_node("n"), holder, asking("j", vgpu(1), labels=labels), GPUExclusiveRules=rules)

    assert given(plan) == {"j-0": f"{uuid},NVIDIA,1,0:"}


@pytest.mark.parametrize(
    "register",
    ["", "junk", "a,10,16000:", "a,ten,1,NVIDIA,true,mig:", "a,1,-5,NVIDIA,true,x:", "a,1,1,NVIDIA,1,x:" * 2],
)
def test_a_garbled_list_sets_aside_only_that_nodes_devices(register):
    jobs = asking("j", vgpu(), replicas=3, minimum=1), asking("plain", {"cpu": 1}, nodeSelector={"is": "bad"})

    plan = decide(gpu_node("bad", register=register, labels={"is": "bad"}), gpu_node("good"), jobs)

    assert placed(plan) == {"j-0": "good", "j-1": "good", "plain-0": "bad"}
    assert "1 whose list of NVIDIA devices is empty or unreadable" in why(plan, "j")


def test_a_node_without_a_list_or_without_cores_takes_no_share():
    unlisted, stopped = gpu_node("unlisted"), gpu_node("stopped")
    unlisted["metadata"]["annotations"], stopped["status"]["allocatable"][CORES] = {}, "0"

    plan = decide(unlisted, stopped, asking("j", vgpu(1)))

    assert "1 without NVIDIA devices to share, 1 with too few healthy NVIDIA devices" in why(plan, "j")


def test_a_gang_that_empty_cards_could_not_hold_is_not_admitted():
    plan = decide(gpu_node("n"), asking("j", vgpu(10000), replicas=3))

    assert plan.reasons["default/j"][0].permanent
    assert "room for 2 of 3 pods" in why(plan, "j")
    assert "no room for more on single NVIDIA devices" in why(plan, "j")


def test_a_gang_that_fails_gives_its_shares_back():
    spreads = {"volcano.sh/vgpu-podgroup-policy": "spread"}
    failing = asking("first", vgpu(8000), replicas=3, age=9, annotations=spreads)

    assert set(placed(decide(gpu_node("n"), failing, asking("j", vgpu(), replicas=2)))) == {"j-0", "j-1"}


def test_a_queue_is_charged_the_sum_over_cards():
    limited = queue("q", capability={MEMORY: 20000})
    whole = asking("whole", vgpu(), on=["n"], queue="q", annotations={LEDGER: "na,NVIDIA,16000,0:"})

    plan = decide(gpu_node("n"), gpu_node("m"), limited, whole, asking("j", vgpu(2001, number=2), queue="q"))

    (short,) = plan.reasons["default/j"][0].shortfalls
    assert (short.resource, short.needs, short.free) == (MEMORY, 4002, 4000)


@pytest.mark.parametrize(
    ("sizes", "ids"),
    [
        pytest.param([8000, 9000], ["a[small-0]", "a[small-1]"], id="the first layout that has one"),
        pytest.param([15000, 100, 100, 100], ["a[mixed-0]", "a[mixed-1]", "a[mixed-2]"], id="charged whole"),
        pytest.param([100, 15000], ["a[small-0]"], id="a layout stays while in use"),
        pytest.param([None], ["a[whole-0]"], id="all of the card"),
    ],
)
def test_a_mig_card_gives_the_smallest_instance_that_is_enough(sizes, ids):
    jobs = [asking(f"j{i}", vgpu(size), age=9 - i) for i, size in enumerate(sizes)]

    plan = decide(gpu_node("n", mig_card("a")), jobs, device_config(mig_settings()))

    assert [each.partition(",")[0] for each in given(plan).values()] == ids


def test_mig_requests_are_in_units_of_the_memory_factor():
    host = gpu_node("n", card("a", 4000, model="NVIDIA-A100", mode="mig"))

    plan = decide(host, asking("j", vgpu(1001)), device_config(mig_settings(gpuMemoryFactor=10)))

    assert given(plan) == {"j-0": "a[mixed-0],NVIDIA,1001,0:"}


def test_an_emptied_mig_card_changes_its_layout():
    engine, old = Engine(sharing()), holding("old", "n", "a[small-3]", 100)
    objects = device_config(mig_settings()), queue("default"), gpu_node("n", mig_card("a")), old, asking("j", vgpu(2e4))
    for each in flatten(objects):
        engine.put(typed(each))
    assert "no free MIG instance" in why(engine.session(NOW), "j")

    engine.drop(typed(old[1]))

    assert given(engine.session(NOW)) == {"j-0": "a[mixed-0],NVIDIA,20000,0:"}


def test_a_config_that_comes_last_renames_the_resources_of_pods_already_seen():
    host, names = (
        gpu_node("n", card("a")),
        {"resourceCountName": "x/n", "resourceMemoryPercentageName": "x/mem-percentage"},
    )
    host["status"]["allocatable"]["x/n"] = 10
    old = asking("old", {"x/n": 1}, on=["n"], annotations={LEDGER: "a,NVIDIA,9000,0:"})
    state = cluster(host, old, asking("j", {"x/n": 1, "x/mem-percentage": 25, MEMORY: 1}, replicas=2, minimum=1))
    assert "the device config does not name it" in why(schedule(state, sharing(), NOW), "j")

    state.put(typed(device_config({"nvidia": names})))

    assert given(schedule(state, sharing(), NOW)) == {"j-0": "a,NVIDIA,4000,0:"}


def test_a_leaving_pod_keeps_its_share():
    plan = decide(gpu_node("n", card("a")), holding("old", "n", "a", 1, leaving=True), asking("j", vgpu()))

    assert not plan.bindings


def test_a_pod_of_an_older_mode_or_with_an_asking_init_container_is_told_so():
    host = node("old", status={"allocatable": {"pods": 9, "volcano.sh/gpu-memory": 9000}})
    early = asking("early", vgpu(1), initContainers=[{"resources": {"limits": {NUMBER: 1}}}])

    plan = decide(host, gpu_node("n"), asking("j", {"volcano.sh/gpu-memory": 10}), early, GPUSharingEnable=True)

    assert codes(plan, "j") == codes(plan, "early") == ["DevicesUnserved"]
    assert "deviceshare.GPUSharingEnable is not supported" in why(plan, "j")
    assert "an init container" in why(plan, "early")


def test_without_the_plugin_the_resources_are_plain_counts():
    assert given(schedule(cluster(gpu_node("n"), asking("j", vgpu(1))), config(), NOW)) == {"j-0": None}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [({"SchedulePolicy": "binpak"}, "did you mean 'binpack'"), ({"GPUExclusiveRules": ["a=b"]}, "expected labels")],
)
def test_a_bad_argument_refuses_the_config(arguments, error):
    with pytest.raises(ConfigError, match=error):
        sharing(**arguments)


def test_binpack_counts_the_new_share_in_a_cards_fullness():
    fleet = gpu_node("large", card("l", 80000)), gpu_node("small", card("s")), holding("old", "large", "l", 4000)

    plan = schedule(cluster(fleet, asking("j", vgpu(8000))), sharing(SchedulePolicy="binpack", ScheduleWeight=10), NOW)

    assert given(plan) == {"j-0": "s,NVIDIA,8000,0:"}
