import pytest

from controlplane.controllers.namespace_queues import FINALIZER, status_changes
from scheduler.manifests.kinds import COMMAND, NAMESPACE, NAMESPACE_QUEUE, POD_GROUP, QUEUE
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupStatus
from scheduler.queues.standing import SHUT, Standing
from tests.support.queues import by_key, own_queue, pool
from tests.support.waiting import eventually

GOOD = Standing("pool", True, "Ready", "Fine.", "pool")


def changes(standing=GOOD, own=(), below=(), status=None, now="2026-01-01T00:00:00Z", generation=1, **spec):
    document = own_queue("a/x", **spec) | {"status": status}
    document["metadata"]["generation"] = generation
    groups = ([PodGroup(status=PodGroupStatus(phase=phase)) for phase in phases] for phases in (own, below))
    return status_changes(by_key(document)["a/x"], standing, *groups, now)


def reasons(stage, name):
    return [each["reason"] for each in stage.status(NAMESPACE_QUEUE, name).get("conditions", ())]


def add_group(stage, queue, namespace="default"):
    stage.cluster.create(POD_GROUP, {"metadata": {"name": "g", "namespace": namespace}, "spec": {"queue": queue}})


@pytest.mark.parametrize(
    ("own", "below", "state"),
    [([], [], "Closed"), (["Completed"], ["Pending"], "Closed"), ([None], [], "Closing"), ([], ["Running"], "Closing")],
)
def test_it_is_closing_until_its_work_has_ended(own, below, state):
    status = changes(Standing("pool", True, *SHUT["Closing"], "pool"), own, below, state="Closed")
    assert (status["state"], status["conditions"][1]["reason"]) == (state, f"Queue{state}")


def test_conditions_are_written_on_change_and_keep_their_time():
    first, later = changes(), "2026-02-02T00:00:00Z"
    assert changes(status=first, now=later) == {}

    lost = Standing("pool", True, "ParentNotReady", "No.", "pool")
    conditions = changes(lost, status=first, now=later, generation=2)["conditions"]

    assert [(each["status"], each["observedGeneration"], each["lastTransitionTime"]) for each in conditions] == [
        ("True", 2, "2026-01-01T00:00:00Z"),
        ("False", 2, later),
    ]


def test_conditions_follow_the_parent_down_the_tree(stage):
    stage.cluster.create(NAMESPACE_QUEUE, own_queue("default/top"))
    stage.cluster.create(NAMESPACE_QUEUE, own_queue("default/leaf", "top"))
    eventually(lambda: reasons(stage, "top") == ["ParentNotFound", "ParentNotFound"])

    stage.cluster.create(QUEUE, pool("pool", "other"))
    eventually(lambda: reasons(stage, "leaf") == ["NamespaceNotAllowed", "ParentNotAuthorized"])

    stage.cluster.patch(QUEUE, "", "pool", {"spec": {"allowedNamespaces": ["default"]}})
    eventually(lambda: reasons(stage, "leaf") == ["NamespaceAllowed", "Ready"])
    eventually(lambda: stage.events("ParentNotFound") == ["Its parent pool was not found."])


def test_one_deleted_unchecked_stays_for_its_work_and_its_child(stage):
    stage.cluster.create(NAMESPACE_QUEUE, own_queue("default/top", "cluster/default"))
    stage.cluster.create(NAMESPACE_QUEUE, own_queue("default/leaf", "top"))
    add_group(stage, "namespace/leaf")
    eventually(lambda: stage.status(NAMESPACE_QUEUE, "leaf").get("pending") == 1 and reasons(stage, "top"))
    assert [each["metadata"]["finalizers"] for each in stage.all(NAMESPACE_QUEUE)] == [[FINALIZER]] * 2

    for name in ("top", "leaf"):
        stage.cluster.delete(NAMESPACE_QUEUE, "default", name)
    eventually(lambda: [each["status"]["state"] for each in stage.all(NAMESPACE_QUEUE)] == ["Closing", "Closed"])

    stage.cluster.delete(POD_GROUP, "default", "g")
    eventually(lambda: not stage.names(NAMESPACE_QUEUE))


def test_a_deleted_namespace_takes_even_a_cycle_along(stage):
    stage.cluster.create(NAMESPACE, {"metadata": {"name": "a"}})
    for name, parent in ("xy", "yx"):
        stage.cluster.create(NAMESPACE_QUEUE, own_queue(f"a/{name}", parent))
    eventually(lambda: all("status" in each for each in stage.all(NAMESPACE_QUEUE)))

    stage.cluster.delete(NAMESPACE, "", "a")

    eventually(lambda: "a" not in stage.names(NAMESPACE))


def test_a_tenants_queue_counts_its_work_in_default(stage):
    def pending():
        return {each["metadata"]["name"]: each.get("status", {}).get("pending") for each in stage.all(QUEUE)}

    stage.cluster.create(NAMESPACE, {"metadata": {"name": "t"}})
    add_group(stage, "default")
    add_group(stage, "default", "t")
    eventually(lambda: pending().get("default") == 2)

    stage.cluster.create(QUEUE, pool("ours", "t", tenant="team"))
    eventually(lambda: pending() == {"default": 1, "ours": 1, "root": None})

    stage.cluster.delete(POD_GROUP, "t", "g")
    eventually(lambda: pending()["ours"] == 0)


def test_a_queue_is_closing_while_work_runs_in_its_namespace_queues(stage):
    stage.cluster.create(QUEUE, pool("pool", "default"))
    stage.cluster.create(NAMESPACE_QUEUE, own_queue("default/top"))
    add_group(stage, "namespace/top")
    stage.cluster.patch(POD_GROUP, "default", "g", {"status": {"phase": "Running"}}, status=True)
    eventually(lambda: stage.status(NAMESPACE_QUEUE, "top").get("running") == 1)

    target = {"apiVersion": QUEUE.api_version, "kind": "Queue", "name": "pool", "uid": ""}
    command = {"metadata": {"name": "c", "namespace": "default"}, "action": "CloseQueue", "target": target}
    stage.cluster.create(COMMAND, command)
    eventually(lambda: not stage.names(COMMAND))

    assert stage.cluster.get(QUEUE, "", "pool")["status"]["state"] == "Closing"
    stage.cluster.delete(POD_GROUP, "default", "g")
    eventually(lambda: stage.cluster.get(QUEUE, "", "pool")["status"]["state"] == "Closed")
