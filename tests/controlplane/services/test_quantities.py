import pytest
from django.core.exceptions import ValidationError

from controlplane.services.quantities import parse_amount, parse_quantities
from scheduler.manifests.names import GPU


@pytest.mark.parametrize(
    ("resource", "typed", "quantity"),
    [(GPU, "64", "64"), (GPU, 8.0, "8"), (GPU, "0", "0"), ("memory", "1.5Ti", "1536Gi"), ("cpu", " 500m ", "500m")],
)
def test_an_amount_becomes_its_canonical_quantity(resource, typed, quantity):
    assert parse_amount(resource, typed) == quantity


@pytest.mark.parametrize(
    ("resource", "typed", "advice"),
    [
        ("memory", "16GB", "did you mean 16Gi?"),
        ("cpu", "1,5", "decimal point, as in 1.5"),
        ("memory", "512m", "did you mean 512Mi?"),
        ("memory", "16", "16 means 16 bytes; did you mean 16Gi?"),
        ("memory", 64000, "did you mean 64000Mi?"),
        (GPU, "1.5", "did you mean 1 or 2?"),
        ("gpu", "8", f"did you mean {GPU}?"),
        ("cpu", "-1", "negative"),
        ("cpu", "1e30", "leave it out"),
        ("cpu", "", "write a number"),
        ("a b", "1", "not a resource name"),
    ],
)
def test_a_slip_is_refused_with_its_likely_fix(db, resource, typed, advice):
    with pytest.raises(ValidationError) as caught:
        parse_amount(resource, typed)
    assert advice in caught.value.messages[0]


def test_every_wrong_amount_is_named():
    with pytest.raises(ValidationError) as caught:
        parse_quantities({"cpu": "x", GPU: "1", "memory": "16GB"})
    assert [message.partition(":")[0] for message in caught.value.messages] == ["cpu", "memory"]
