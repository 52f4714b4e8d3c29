from contextlib import closing

import pytest

from controlplane.cluster.cache import Store
from controlplane.cluster.guard import FencedCluster
from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.cluster.port import Conflict, Refused, Unavailable
from controlplane.runtime.drains import marks
from controlplane.runtime.drains.marks import Marker, mark_patch
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import NODE
from scheduler.manifests.merging import merged
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT
from scheduler.plan.plan import Mark
from tests.support.waiting import eventually
from tests.support.workloads import add_node

RMA = {"key": "example.com/rma", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}
OURS = {"key": DRAIN_TAINT, "value": "flagship", "effect": "NoSchedule"}
SET, LIFT = Mark("n1", "flagship", "default/big"), Mark("n1", "", "")


def marks_of(cluster, name="n1"):
    node = cluster.get(NODE, "", name)
    return node.get("spec", {}).get("taints", []), node["metadata"].get("annotations", {}).get(DRAIN_OWNER)


@pytest.fixture
def nodes(sandbox):
    """A store that only the test updates, as if by a slow watch."""
    store = Store(NODE)
    for name in ("n1", "n2"):
        add_node(sandbox, name)
        store.put(read(NODE, sandbox.get(NODE, "", name)))
    return store


@pytest.fixture
def marker(sandbox, nodes, monkeypatch):
    # With one thread, a later node's write shows that the earlier ones are over.
    monkeypatch.setattr(marks, "THREADS", 1)
    monkeypatch.setattr(marks, "FIRST_RETRY_S", 0.005)
    marker = Marker(FencedCluster(sandbox, lambda: marker.leading), nodes)
    marker.leading = True
    marker.start()
    yield marker
    marker.stop()


@pytest.mark.parametrize(
    ("taints", "owner", "mark", "after"),
    [
        pytest.param([RMA], None, SET, [RMA, OURS], id="set beside another"),
        pytest.param([OURS, RMA], "default/big", LIFT, [RMA], id="lift beside another"),
        pytest.param([OURS | {"value": "old", "effect": "NoExecute"}], "default/big", SET, [OURS], id="replace"),
        pytest.param([], "default/gone", LIFT, None, id="only the annotation is left"),
        pytest.param([OURS], None, LIFT, None, id="only the taint is left"),
    ],
)
def test_one_write_changes_taint_and_annotation(taints, owner, mark, after):
    meta = {"resourceVersion": "7", "annotations": {DRAIN_OWNER: owner} if owner else None}

    merge = mark_patch({"metadata": meta, "spec": {"taints": taints}}, mark)

    assert (merge["metadata"]["resourceVersion"], merge["spec"]) == ("7", {"taints": after})
    assert merge["metadata"]["annotations"][DRAIN_OWNER] == (mark.owner or None)


def test_a_taint_that_comes_between_read_and_write_is_kept(sandbox, marker, monkeypatch):
    patch = sandbox.patch

    def after_a_rival(*args, **options):
        monkeypatch.setattr(sandbox, "patch", patch)
        patch(NODE, "", "n1", {"spec": {"taints": [RMA]}})
        return patch(*args, **options)

    monkeypatch.setattr(sandbox, "patch", after_a_rival)
    marker.submit([SET])

    eventually(lambda: marks_of(sandbox) == ([RMA, OURS], "default/big"))
    assert not marker.problem


def test_nothing_is_written_again_until_the_watch_has_caught_up(sandbox, nodes, marker):
    marker.submit([SET, SET._replace(node="n2")])
    eventually(lambda: marks_of(sandbox, "n2")[1])
    add_node(sandbox, "n3")

    marker.submit([LIFT, SET._replace(node="n3")])
    eventually(lambda: marks_of(sandbox, "n3")[1])
    assert marks_of(sandbox) == ([OURS], "default/big")

    nodes.put(read(NODE, sandbox.get(NODE, "", "n1")))
    marker.submit([LIFT])
    eventually(lambda: marks_of(sandbox) == ([], None))


@pytest.mark.parametrize("error", [Refused(403, "nodes is forbidden"), Unavailable(503, "nodes is forbidden")])
def test_a_failure_is_told_and_tried_again(sandbox, marker, monkeypatch, error):
    def fail(*_, **__):
        raise error

    with monkeypatch.context() as failing:
        failing.setattr(sandbox, "patch", fail)
        marker.submit([SET])
        problem = eventually(lambda: marker.problem)

    assert problem == "Cannot change the drain taint of 1 node, such as n1: nodes is forbidden"
    eventually(lambda: marks_of(sandbox)[1] and not marker.problem)


def test_a_worker_without_its_lease_writes_nothing(sandbox, marker, monkeypatch):
    get, asked = sandbox.get, []
    monkeypatch.setattr(sandbox, "get", lambda *args: asked.append(args[2]) or get(*args))
    marker.leading = False

    marker.submit([SET, LIFT._replace(node="n2")])

    eventually(lambda: "n2" in asked)
    assert marks_of(sandbox) == ([], None)


@pytest.mark.real
def test_kubernetes_takes_and_lifts_a_mark_and_keeps_other_taints_whole(api_server):
    with closing(KubernetesCluster(api_server.kubeconfig)) as cluster:
        cluster.create(NODE, {"metadata": {"name": "drained"}, "spec": {"taints": [RMA]}})
        try:
            others, _ = marks_of(cluster, "drained")
            stale = mark_patch(cluster.get(NODE, "", "drained"), SET)
            for mark, after in ((SET, ([*others, OURS], "default/big")), (LIFT, (others, None))):
                cluster.patch(NODE, "", "drained", mark_patch(cluster.get(NODE, "", "drained"), mark))
                assert marks_of(cluster, "drained") == after
                assert mark_patch(cluster.get(NODE, "", "drained"), mark) is None
            with pytest.raises(Conflict):
                cluster.patch(NODE, "", "drained", stale)
        finally:
            cluster.delete(NODE, "", "drained")


@pytest.mark.parametrize("own", [{}, {marks.NO_SCALE_DOWN[0]: "true"}, dict.fromkeys(marks.NO_SCALE_DOWN, "true")])
def test_autoscalers_leave_a_marked_node_alone_and_its_own_annotations_stay(own):
    node = {"metadata": {"resourceVersion": "1", "annotations": own}}

    node = merged(node, mark_patch(node, SET))
    assert [node["metadata"]["annotations"][key] for key in marks.NO_SCALE_DOWN] == ["true", "true"]
    assert mark_patch(node, SET) is None

    assert merged(node, mark_patch(node, LIFT))["metadata"]["annotations"] == own
