import pytest

from scheduler.manifests.codec import convert
from scheduler.manifests.names import GPU, MODEL_KEY, READY_TIMEOUT, REPAIR_TIMEOUT, USER_CAPABILITY
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.warnings import warnings_of

H100, A100 = MODEL_KEY + "NVIDIA-H100-80GB", MODEL_KEY + "NVIDIA-A100"
OFFERED = {GPU, H100, A100}


def queue(*keys, limit="", kind=Queue):
    metadata = {"name": "lab", "annotations": {USER_CAPABILITY: limit}}
    amounts = dict.fromkeys(keys, 1)
    return convert({"metadata": metadata, "spec": {"capability": amounts, "deserved": amounts}}, kind)


@pytest.mark.parametrize("kind", [Queue, NamespaceQueue])
@pytest.mark.parametrize(
    ("key", "advice"),
    [
        (MODEL_KEY + "h100", f"did you mean {H100}?"),
        (MODEL_KEY + "NVIDIA-A10O", f"did you mean {A100}?"),
        (MODEL_KEY + "T4", "the cluster has NVIDIA-A100, NVIDIA-H100-80GB"),
        ("nvidia.com/gpuu", f"did you mean {GPU}?"),
        ("nvidia.com/h100", f"did you mean {H100}?"),
        ("amd.com/gpu", "check its spelling"),
    ],
)
def test_a_key_that_no_node_offers_is_named_once_with_its_fix(kind, key, advice):
    [warning] = warnings_of(queue(key, kind=kind), OFFERED, None)

    assert warning.startswith(f"spec.capability.{key}: ") and warning.endswith(advice)


def test_what_is_offered_claimed_or_unknown_gets_no_warning():
    assert warnings_of(queue("cpu", GPU, H100, "deviceclass/gpu.nvidia.com"), OFFERED, ()) == []
    assert warnings_of(queue(GPU), {H100, "nvidia.com/mig-1g.10gb"}, ()) == []
    assert warnings_of(queue(MODEL_KEY + "T4", limit='{"cpu": 1}'), None, None) == []


@pytest.mark.parametrize(
    ("limit", "plugin", "words"),
    [("8", "capacity", "a JSON object"), ('{"gpu": 8}', "capacity", GPU), ('{"cpu": 8}', "gang", "capacity is off")],
)
def test_a_limit_for_users_that_would_not_work_is_named(limit, plugin, words):
    [warning] = warnings_of(queue(limit=limit), OFFERED, [plugin])

    assert USER_CAPABILITY in warning and words in warning


@pytest.mark.parametrize("kind", [Queue, NamespaceQueue])
@pytest.mark.parametrize("key", [REPAIR_TIMEOUT, READY_TIMEOUT])
def test_a_timeout_that_cannot_be_read_is_named(kind, key):
    def warnings(value):
        return warnings_of(convert({"metadata": {"name": "lab", "annotations": {key: value}}}, kind), None, None)

    (warning,) = warnings("five minutes")

    assert key in warning and "its parent's timeouts" in warning
    assert warnings("5m") == warnings("0") == []
