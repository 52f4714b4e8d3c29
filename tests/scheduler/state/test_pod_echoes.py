import pytest

from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.pod import Pod, only_conditions_differ

TOLD = {"conditions": [{"type": "PodScheduled", "status": "False"}]}


@pytest.mark.parametrize(
    ("metadata", "rest", "only"),
    [
        pytest.param({}, {"status": TOLD}, True, id="told why it waits"),
        pytest.param({}, {"status": TOLD | {"phase": "Failed"}}, False, id="ended"),
        pytest.param({}, {"status": TOLD | {"nominatedNodeName": "n1"}}, False, id="nominated"),
        pytest.param({}, {"spec": {"nodeName": "n1"}}, False, id="bound"),
        pytest.param({"labels": {"a": "b"}}, {}, False, id="relabelled"),
        pytest.param({"uid": "other"}, {}, False, id="replaced"),
    ],
)
def test_only_conditions_differ(metadata, rest, only):
    old = convert({"metadata": {"name": "p", "resourceVersion": "1"}}, Pod)
    new = convert({"metadata": {"name": "p", "resourceVersion": "2"} | metadata} | rest, Pod)

    assert only_conditions_differ(old, new) == only
