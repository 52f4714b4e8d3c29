import pytest

from scheduler.plugins.dra import selection
from scheduler.plugins.dra.devices import Device
from scheduler.plugins.dra.selection import Selector
from tests.support.builders import typed
from tests.support.device_claims import ATTRIBUTE as A
from tests.support.device_claims import CAPACITY as C
from tests.support.device_claims import device, devices_on


def read(made):
    spec = typed(devices_on("n", [made])).spec
    return Device.read(spec.devices[0], spec, "")


CARD = read(
    device("g", memory="80Gi", model="H100", cores=132, ecc=True, cuda={"version": "12.4.0-rc.2"}, **{"x.io/bus": 3})
)


@pytest.mark.parametrize(
    ("expression", "verdict"),
    [
        ('device.driver == "gpu.example.com" && !device.allowMultipleAllocations', True),
        (f'{A}.model in ["A100", "H100"] && {A}.cores > 100 && {A}.ecc', True),
        (f'{A}["model"].lowerAscii().matches("^h[0-9]+$")', True),
        ('device.attributes["x.io"].bus == 4', False),
        ('has(device.attributes["other.io"].bus) || "bus" in device.attributes["other.io"]', False),
        (f'{C}.memory.compareTo(quantity("80Gi")) == 0 && {C}.memory == quantity("81920Mi")', True),
        (f'{C}.memory.isGreaterThan(quantity("86G"))', False),
        (f'{C}.memory.sub(quantity("79Gi")).add(1).asInteger() == 1073741825', True),
        ('isQuantity("1.5Gi") && !isQuantity("lots") && !quantity("1m").isInteger()', True),
        (f'{A}.cuda.isLessThan(semver("12.4.0")) && {A}.cuda.isLessThan(semver("12.4.0-rc.10"))', True),
        (f'{A}.cuda.minor() == 4 && semver("v12.04", true) == semver("12.4.0+build") && !isSemver("1.2")', True),
        (f"cel.bind(d, {A}, d.ecc && d.cores == 132)", True),
        (f'{A}.?vendor.orValue("none") == "none" && {A}.?model.hasValue() && ".?x".size() == 3', True),
        (f'{A}.exists(name, name.startsWith("cor"))', True),
        (f"{A}.missing == 1 || true", True),
        (f'{A}.model.replace("0", "9") == "H199" && "aaa".replace("a", "b", 2) == "bba"', True),
        (f'{A}.model.find("[0-9]+") == "100" && "a1b22".findAll("[0-9]+") == ["1", "22"] && "a".find("b") == ""', True),
        (f'sets.contains(["H100", "T4"], [{A}.model]) && !sets.intersects([1], [2])', True),
        ('sets.equivalent([1, 2, 2], [2, 1]) && !sets.contains([1], [1, 2]) && "sets.x([?".size() == 9', True),
        (f'{A}[?"vendor"].orValue("none") == "none" && {A}[?["model"][0]].value() == "H100"', True),
        ('device.attributes[?"x.io"][?"bus"].hasValue() && ![1][?3].hasValue() && [1][?0].value() == 1', True),
        (f"{A}.?vendor.or(optional.of(2)).value() == 2 && !optional.none().hasValue()", True),
        ('"a-b-c".split("-", 2).join("+") == "a+b-c" && "abab".lastIndexOf("a") == 2 && "ab".charAt(1) == "b"', True),
        (
            "[1, 2].sum() == 3 && [1, 2].isSorted() && [3, 1].min() == 1 && [3, 1].max() == 3 && [3].indexOf(3) == 0",
            True,
        ),
    ],
)
def test_selectors_speak_kubernetes_cel(expression, verdict):
    assert Selector(expression).judge(CARD) is verdict


@pytest.mark.parametrize(
    ("expression", "fault"),
    [
        (f"{A}.missing == 1", "no such member in mapping: 'missing'"),
        (f"{A}.model", "neither true nor false"),
        ("device.driver ==", "cannot be parsed"),
        (f'cel.bind(s, "{"x" * 999}", s.replace("", s) == "")', "too large"),
        ("device.driver.shout()", "undeclared reference to 'shout'"),
        (f'{C}.memory.isLessThan(quantity("80 GB"))', "fails"),
        ("true || " * 2000 + "true", "longer than"),
        ("(" * 3000 + "true" + ")" * 3000, "nests too deeply"),
        ("[0,1,2,3,4,5,6,7,8,9].all(x, " * 9 + "true" + ")" * 9 + " || true", "steps"),
        ('cel.bind(s, "0123456789", ' + "cel.bind(s, s + s, " * 50 + 's == ""' + ")" * 51, "steps"),
    ],
    ids=lambda value: value[:30],
)
def test_a_selector_that_cannot_be_run_says_why(expression, fault):
    assert fault in Selector(expression).judge(CARD)


@pytest.mark.parametrize("expression", [f"{A}.n == 1", "cel.bind(d, device, d.attributes['gpu.example.com'].n == 1)"])
def test_a_remembered_verdict_is_never_given_for_a_device_that_differs(expression):
    selector = Selector(expression)

    assert [selector.judge(read(device("g", n=n))) for n in (1, 2, 1)] == [True, False, True]


def test_the_limit_over_all_devices_counts_only_those_that_a_selector_tells_apart(monkeypatch):
    monkeypatch.setattr(selection, "MAX_TOTAL_STEPS", 200)
    cards = [read(device("g", model="t4", uuid=str(n))) for n in range(20)]

    assert set(map(Selector(f'{A}.model == "t4"').judge, cards)) == {True}
    assert "over all devices" in list(map(Selector(f'{A}.uuid == "0"').judge, cards))[-1]


def test_a_garbled_attribute_spoils_no_selector_that_does_not_read_it():
    assert Selector(f"{A}.n == 1").judge(read(device("g", n=1, cuda={"version": "twelve"}))) is True
