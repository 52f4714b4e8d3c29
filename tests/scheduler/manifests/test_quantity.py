import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.manifests.duration import format_duration, parse_duration
from scheduler.manifests.quantity import LARGEST, QuantityError, to_amount, to_quantity, to_text


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "500m", 500),
        ("cpu", 1.5, 1500),
        ("cpu", 0.1, 100),
        ("cpu", " 2 ", 2000),
        ("cpu", "1n", 1),
        ("cpu", "1E", 10**21),
        ("memory", "1.5Ti", 3 * 2**39),
        ("memory", "1e3", 1000),
        ("memory", "1E3", 1000),
        ("memory", "100m", 1),
        ("memory", "7Ei", 7 * 2**60),
        ("memory", "9007199254740993", 2**53 + 1),
        ("memory", "1e999999999", LARGEST),
        ("memory", "1e-999999999", 1),
    ],
)
def test_quantities_are_exact(resource, quantity, amount):
    assert to_amount(resource, quantity) == amount


@pytest.mark.parametrize(
    ("text", "hint"),
    [("16GB", "16Gi"), ("1,5", "1.5"), ("1,000", "1000"), ("-1", "negative"), ("", "such as"), ("٣", "such as")],
)
def test_a_bad_quantity_gets_the_likely_fix(text, hint):
    with pytest.raises(QuantityError, match=hint):
        to_amount("memory", text)


@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), st.integers(0, LARGEST))
def test_an_amount_survives_being_written(resource, amount):
    assert to_amount(resource, to_quantity(resource, amount)) == amount


def test_amounts_read_well():
    assert [to_text("cpu", 1500), to_text("cpu", 10000), to_text("memory", 3 * 2**29)] == ["1.5", "10", "1.5Gi"]


def test_durations_are_gos():
    assert [parse_duration(text) for text in ("1h30m", "1.5s", "0", "250ms")] == [5400, 1.5, 0, 0.25]
    assert format_duration(5400) == "1h30m0s"
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration("90")
