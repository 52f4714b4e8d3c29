import pytest

from tests.support.builders import gang, node, why
from tests.support.device_claims import (
    ATTRIBUTE,
    DRIVER,
    ask,
    claim,
    device,
    device_class,
    devices_on,
    given,
    selectors,
    taint_rule,
    using,
)
from tests.support.live import Live

H100 = f'{ATTRIBUTE}.model == "h100"'
CLASSES = [device_class(), device_class("h100", H100)]
DEVICES = devices_on("n", [device("g0", model="h100"), device("g1", model="t4")])


def waiting(*objects, **asked):
    return Live(node("n"), *objects, claim("c", ask(**asked)), gang("j", **using("c")))


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("rule", "chosen"),
    [
        (taint_rule(None), "g0"),
        (taint_rule({}), None),
        (taint_rule({}, "NoExecute"), None),
        (taint_rule({}, "None"), "g0"),
        (taint_rule({"driver": DRIVER, "pool": "n", "device": "g0"}), "g1"),
        (taint_rule({"driver": "other.example.com"}), "g0"),
        (taint_rule({"pool": "other"}), "g0"),
        (taint_rule({"deviceClassName": "h100"}), "g1"),
        (taint_rule({"deviceClassName": "missing"}), "g0"),
        (taint_rule({"selectors": selectors(H100)}), "g1"),
        (taint_rule({"selectors": selectors(f"{ATTRIBUTE}.missing")}), None),
    ],
)
def test_a_rule_taints_the_devices_that_it_picks(rule, chosen, order):
    plan = waiting([rule, DEVICES, CLASSES][::order]).at(0)

    assert given(plan) == ({"j-0": [f"n/{chosen}"]} if chosen else {})
    assert chosen or "claim c" in why(plan, "j")


def test_a_claim_may_tolerate_it():
    live = waiting(CLASSES, DEVICES, taint_rule({}), tolerations=[{"key": "repair", "operator": "Exists"}])

    assert given(live.at(0)) == {"j-0": ["n/g0"]}


def test_a_pod_starts_once_the_rule_has_gone():
    live = waiting(CLASSES, DEVICES, taint_rule({}))
    assert live.at(0).bindings == []

    live.drop(taint_rule({}))

    assert given(live.at(1)) == {"j-0": ["n/g0"]}
