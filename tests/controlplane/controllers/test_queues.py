import pytest

from controlplane.controllers.queues import counts_by_phase, next_change
from scheduler.manifests.kinds import COMMAND, POD_GROUP, QUEUE
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupStatus, Queue, QueueSpec, QueueStatus
from tests.support.submissions import queue_document
from tests.support.waiting import eventually


@pytest.mark.parametrize(
    ("status", "phases", "changes"),
    [
        ({}, [], {"state": "Open"}),
        ({"state": "Open", "running": 1}, ["Running"], {}),
        ({"state": "Open", "running": 1}, [None, "Pending", "Inqueue"], {"pending": 2, "inqueue": 1, "running": 0}),
        ({"state": "Closing"}, ["Running"], {"running": 1}),
        ({"state": "Closing"}, ["Completed"], {"state": "Closed", "completed": 1}),
        ({"state": "Closed"}, ["Pending"], {"pending": 1}),
    ],
)
def test_status_changes(status, phases, changes):
    groups = [PodGroup(status=PodGroupStatus(phase=phase)) for phase in phases]
    queue = Queue(spec=QueueSpec(parent="root"), status=QueueStatus(**status))

    assert next_change(queue, None, counts_by_phase(groups)).get("status", {}) == changes


def test_built_in_queues_are_made_and_made_again(stage):
    eventually(lambda: stage.names(QUEUE) == ["default", "root"])

    stage.cluster.delete(QUEUE, "", "default")

    eventually(lambda: "default" in stage.names(QUEUE) and stage.status(QUEUE, "default").get("state") == "Open")


def test_a_queue_opens_counts_its_groups_and_closes_when_they_go(stage):
    stage.cluster.create(QUEUE, queue_document("lab"))
    stage.cluster.create(POD_GROUP, {"metadata": {"name": "g", "namespace": "default"}, "spec": {"queue": "lab"}})
    eventually(lambda: stage.status(QUEUE, "lab").items() >= {"state": "Open", "pending": 1}.items())
    eventually(lambda: stage.cluster.get(QUEUE, "", "lab")["spec"].get("parent") == "root")

    stage.cluster.patch(QUEUE, "", "lab", {"status": {"state": "Closing", "allocated": {"cpu": "1"}}}, status=True)
    stage.cluster.delete(POD_GROUP, "default", "g")

    eventually(lambda: stage.status(QUEUE, "lab") == {"state": "Closed", "pending": 0, "allocated": {"cpu": "1"}})


def test_only_the_children_that_closed_with_their_parent_reopen(stage):
    def run(action, name, states):
        command = {"metadata": {"generateName": "c-"}, "action": action, "target": {"kind": "Queue", "name": name}}
        stage.cluster.create(COMMAND, command)
        eventually(lambda: not stage.names(COMMAND))
        eventually(lambda: [stage.status(QUEUE, each).get("state") for each in ("org", "a", "b")] == states.split())

    for name, parent in (("org", "root"), ("a", "org"), ("b", "org")):
        stage.cluster.create(QUEUE, queue_document(name, parent=parent))

    run("CloseQueue", "ghost", "Open Open Open")
    run("CloseQueue", "root", "Open Open Open")
    run("CloseQueue", "a", "Open Closed Open")
    run("CloseQueue", "org", "Closed Closed Closed")
    run("OpenQueue", "b", "Closed Closed Closed")
    run("OpenQueue", "org", "Open Closed Open")
