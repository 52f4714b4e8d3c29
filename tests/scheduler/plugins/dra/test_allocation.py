import json

import pytest

from scheduler.engine.schedule import schedule
from tests.support.builders import NOW, cluster, codes, config, gang, node, nodes, placed, why
from tests.support.device_claims import (
    ATTRIBUTE,
    DRIVER,
    ask,
    claim,
    claim_grants,
    device,
    device_class,
    devices_on,
    given,
    own,
    template,
    using,
)

H100 = f'{ATTRIBUTE}.model == "h100"'
SAME_BUS, OTHER_BUS = ({kind: f"{DRIVER}/bus"} for kind in ("matchAttribute", "distinctAttribute"))
RACK_A = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": ["a"]}]}]}


def decide(*objects, settings=None):
    return schedule(cluster(device_class(), *objects), settings or config(), NOW)


def on_buses(*buses):
    return [device(f"g{i}", bus=bus) for i, bus in enumerate(buses)]


def written(plan):
    return json.loads(claim_grants(plan.bindings[0])[0].document)


@pytest.mark.parametrize(
    ("devices", "wanted", "chosen"),
    [
        pytest.param(3, claim("c", ask(2)), [0, 1], id="a count"),
        pytest.param(3, claim("c", ask("All")), [0, 1, 2], id="all"),
        pytest.param(0, claim("c", ask("All")), None, id="all of none"),
        pytest.param(33, claim("c", ask("All")), None, id="all of too many"),
        pytest.param(16, claim("c", ask(9), ask(8)), None, id="one too few for two requests"),
        pytest.param(on_buses(0, 1, 1), claim("c", ask(), ask(), constraints=[SAME_BUS]), [1, 2], id="backtracks"),
        pytest.param(on_buses(0, 0, 1), claim("c", ask(2), constraints=[OTHER_BUS]), [0, 2], id="distinct"),
        pytest.param(2, claim("c", ask(), constraints=[SAME_BUS]), None, id="the attribute is missing"),
        pytest.param(
            [device("g0", model="h100"), device("g1", model="t4")],
            claim("c", ask(), ask(1, H100)),
            [1, 0],
            id="leaves the rare device to the later request",
        ),
        pytest.param(2, claim("c", [ask(3), ask(2), ask(1)]), [0, 1], id="the first entry that fits"),
        pytest.param(2, claim("c", [ask(2), ask(1)], ask()), [0, 1], id="an entry gives way to a later request"),
        pytest.param([device("g0", memory="8Gi"), device("g1", memory="80Gi")], claim("c", ask(memory="9Gi")), [1]),
        pytest.param([device("g0", spec={"taints": [{"key": "hot", "effect": "NoSchedule"}]})], claim("c"), None),
        pytest.param(
            [device("g0", spec={"taints": [{"key": "hot", "effect": "NoExecute"}]})],
            claim("c", ask(tolerations=[{"key": "hot", "operator": "Exists"}])),
            [0],
        ),
    ],
)
def test_a_claim_gets_the_first_devices_that_meet_all_of_it(devices, wanted, chosen):
    plan = decide(node("n"), devices_on("n", devices), wanted, gang("j", **using("c")))

    assert given(plan) == ({"j-0": [f"n/g{i}" for i in chosen]} if chosen else {})
    assert chosen or "without the devices that claim c asks for" in why(plan, "j")


@pytest.mark.parametrize(
    ("objects", "words"),
    [
        ([], "c was not found"),
        ([claim("c", ask(of="tpu"))], "DeviceClass tpu, which is missing"),
        ([claim("c", ask(2**63 - 1))], "asks for 9223372036854775807 devices, and a claim can hold at most 32"),
        ([claim("c", ask(-1))], "the count -1 is negative"),
        ([claim("c", ask(memory="lots"))], "capacity.requests.memory"),
        ([claim("c", ask(allocationMode="Some"))], "'Some' is no allocationMode"),
        ([claim("c", ask(1, H100))], "a device selector of claim c fails (no such member in mapping: 'model')"),
        ([claim("c"), claim("other", holds=["g0"], pool="n")], "too few free devices for claim c"),
        ([claim("c"), claim("unreadable", ask(allocationMode="New"), holds=["g0"], pool="n")], "too few free devices"),
        ([claim("c", holds=["g0"], pool="elsewhere")], "out of reach of the devices that claim c holds"),
    ],
)
def test_a_pod_waits_for_its_claim_and_says_why(objects, words):
    plan = decide(node("n"), devices_on("n", 1), objects, gang("j", **using("c")), gang("fine"))

    assert placed(plan) == {"fine-0": "n"}
    assert words in why(plan, "j")


@pytest.mark.parametrize(
    "plugins", [["gang"], [{"name": "predicates", "arguments": {"predicate.DynamicResourceAllocationEnable": False}}]]
)
def test_no_pod_is_bound_without_its_devices_when_the_rule_is_off(plugins):
    plan = decide(node("n"), devices_on("n", 1), claim("c"), gang("j", **using("c")), settings=config(plugins=plugins))

    assert (plan.bindings, codes(plan, "j")) == ([], ["UnsupportedRule"])


def test_a_search_that_is_too_long_gives_up_and_says_so():
    hard = claim("c", ask(13), constraints=[OTHER_BUS])

    plan = decide(node("n"), devices_on("n", on_buses(*[*range(12)] * 5)), hard, gang("j", **using("c")))

    assert "too many ways to try" in why(plan, "j")


def test_a_gang_that_does_not_fit_leaves_its_devices_to_the_next():
    objects = nodes(2), devices_on("n0", 2), devices_on("n1", 1), template("one"), claim("two", ask(2))
    mixed = gang("mixed", 2, age=9, **own("one"))
    mixed[2]["spec"]["nodeSelector"] = {"kubernetes.io/hostname": "n0"}
    mixed[2]["spec"]["resourceClaims"] += using("two")["resourceClaims"]

    plan = decide(objects, mixed, gang("large", 4, age=8, **own("one")), gang("fits", 3, **own("one")))

    assert sorted(each for devices in given(plan).values() for each in devices) == ["n0/g0", "n0/g1", "n1/g0"]
    assert {each.job for each in plan.bindings} == {"default/fits"}
    assert "room for 3 of 4 pods" in why(plan, "large")
    assert plan.reasons["default/large"][0].permanent


def test_pods_that_share_a_claim_follow_its_devices():
    plan = decide(
        nodes(2), devices_on("n0", 1), devices_on("n1", 1), claim("c"), gang("j", 3, minimum=1, cpu=16, **using("c"))
    )

    assert given(plan) == {"j-0": ["n0/g0"], "j-1": ["n0/g0"]}


def test_the_node_with_the_earlier_entry_wins_over_packing():
    slices = devices_on("n0", [device("g", model="t4")]), devices_on("n1", [device("g", model="h100")])
    packing = config(plugins=["gang", "predicates", "binpack"])

    plan = decide(
        nodes(2),
        slices,
        gang("filler", on=["n0"], cpu=4),
        claim("c", [ask(1, H100), ask()]),
        gang("j", **using("c")),
        settings=packing,
    )

    assert placed(plan) == {"j-0": "n1"}
    assert written(plan)["devices"]["results"][0]["request"] == "r0/e0"


def test_devices_of_a_rack_serve_its_nodes_once():
    racks = node("n0"), node("n1", labels={"rack": "a"}), node("n2", labels={"rack": "a"})
    fabric = devices_on(None, 1, pool="fabric", nodeSelector=RACK_A)

    plan = decide(
        racks, fabric, claim("c"), claim("d"), gang("j", 2, age=1, cpu=20, **using("c")), gang("k", **using("d"))
    )

    assert placed(plan) == {"j-0": "n1", "j-1": "n2"}
    assert written(plan)["nodeSelector"] == RACK_A


@pytest.mark.parametrize(
    ("slices", "wanted", "devices"),
    [
        pytest.param([devices_on("n", 2, name="old"), devices_on("n", [device("new")], generation=2)], 1, ["n/new"]),
        pytest.param([devices_on("n", 1, slices=2)], "All", None, id="all of a pool that is not whole"),
        pytest.param([devices_on("n", 1, name=name, slices=2) for name in "ab"], 1, None, id="a name twice"),
        pytest.param([devices_on("n", [device("g", memory="lots")]), devices_on("n", 1, pool="p")], 1, ["p/g0"]),
    ],
)
def test_only_the_newest_sound_slices_of_a_pool_count(slices, wanted, devices):
    plan = decide(node("n"), slices, claim("c", ask(wanted)), gang("j", **using("c")))

    assert given(plan).get("j-0") == devices


@pytest.mark.parametrize(
    ("policy", "memory", "consumed", "pods"),
    [
        ({}, "10Gi", "10Gi", 4),
        ({}, None, "40Gi", 1),
        ({"default": "8Gi"}, None, "8Gi", 5),
        ({"default": "5Gi", "validValues": ["5Gi", "20Gi"]}, "6Gi", "20Gi", 2),
        ({"default": "4Gi", "validRange": {"min": "4Gi", "step": "3Gi"}}, "11Gi", "13Gi", 3),
        ({"default": "4Gi", "validRange": {"min": "4Gi", "max": "8Gi"}}, "9Gi", None, 0),
    ],
)
def test_claims_draw_on_a_shared_device_by_its_policy(policy, memory, consumed, pods):
    card = devices_on("n", [device("g", memory="40Gi", policy=policy)])

    plan = decide(node("n"), card, template("t", ask(memory=memory)), gang("j", 6, minimum=1, **own("t")))

    results = [json.loads(claim_grants(each)[0].document)["devices"]["results"][0] for each in plan.bindings]
    assert [each["consumedCapacity"] for each in results] == [{"memory": consumed}] * pods
    assert len({each["shareID"] for each in results}) == pods


def test_partitions_of_a_card_share_its_counters():
    def part(name, slices):
        return device(name, spec={"consumesCounters": [{"counterSet": "card", "counters": {"n": {"value": slices}}}]})

    counters = [{"name": "card", "counters": {"n": {"value": 7}}}]
    card = devices_on("n", [part("a", 4), part("whole", 7), part("b", 4), part("c", 3)], sharedCounters=counters)

    plan = decide(node("n"), card, template("t"), gang("j", 4, minimum=1, **own("t")))

    assert given(plan) == {"j-0": ["n/a"], "j-1": ["n/c"]}


def test_admin_access_neither_waits_for_a_device_nor_takes_it():
    watchers = [gang(name, age=age, **own("admin")) for name, age in (("before", 2), ("after", 0))]

    plan = decide(
        node("n"),
        devices_on("n", 1),
        template("admin", ask(adminAccess=True)),
        watchers,
        claim("c"),
        gang("j", age=1, **using("c")),
    )

    assert len(plan.bindings) == 3


def test_the_allocation_carries_the_config_of_the_class_and_of_the_chosen_requests():
    def opaque(word):
        return {"opaque": {"driver": DRIVER, "parameters": {"word": word}}}

    configs = [opaque("all"), opaque("unused") | {"requests": ["r0/e0"]}, opaque("used") | {"requests": ["r0"]}]
    wanted = claim("c", [ask(2), ask()], config=configs)

    plan = decide(
        device_class(config=[opaque("class")]), node("n"), devices_on("n", 1), wanted, gang("j", **using("c"))
    )

    assert written(plan) == {
        "devices": {
            "results": [{"request": "r0/e1", "driver": DRIVER, "pool": "n", "device": "g0"}],
            "config": [
                opaque("class") | {"source": "FromClass", "requests": ["r0/e1"]},
                opaque("all") | {"source": "FromClaim"},
                opaque("used") | {"source": "FromClaim", "requests": ["r0"]},
            ],
        },
        "nodeSelector": {
            "nodeSelectorTerms": [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]}]
        },
    }
