import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from controlplane.cluster.port import Unavailable
from controlplane.db.mirror.models import Queue
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.sharing.queues import create_queue, delete_queue, update_queue
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU
from tests.support.workloads import add_gang


@pytest.fixture
def queue(cast, cluster):
    return create_queue(actor=cast.admin, name="ml", settings={"capability": {GPU: 8, "cpu": " 500m "}})


def update(actor, queue, **settings):
    return update_queue(actor=actor, name=queue.name, settings=settings, seen_version=queue.resource_version)


def test_an_update_replaces_what_is_given_and_keeps_the_rest(cast, cluster, queue):
    assert queue.capability == {GPU: 8, "cpu": 500}
    Queue.objects.update(allocated={GPU: 4})
    queue.version = cluster.patch(QUEUE, "", "ml", {"spec": {"type": "gitops"}})["metadata"]["resourceVersion"]

    updated = update(cast.admin, queue, capability={GPU: "16"})

    spec = cluster.get(QUEUE, "", "ml")["spec"]
    assert (spec["capability"], spec["type"]) == ({GPU: "16"}, "gitops")
    assert (updated.capability, updated.allocated) == ({GPU: 16}, {GPU: 4})
    assert update(cast.admin, updated, capability={}).capability == {}


def test_a_change_of_status_alone_makes_no_edit_stale(cast, cluster, queue):
    cluster.patch(QUEUE, "", "ml", {"status": {"running": 1}}, status=True)
    assert update(cast.admin, queue, weight=3).weight == 3


def test_someone_elses_edit_is_never_lost(cast, cluster, queue):
    cluster.patch(QUEUE, "", "ml", {"spec": {"weight": 5}})
    for _mirror_has_caught_up in (False, True):
        with pytest.raises(StaleEdit):
            update(cast.admin, queue, weight=3)
    with pytest.raises(StaleEdit):
        delete_queue(actor=cast.admin, name="ml", seen_version=queue.resource_version)
    assert Queue.objects.get().weight == cluster.get(QUEUE, "", "ml")["spec"]["weight"] == 5


@pytest.mark.parametrize(
    ("name", "settings", "field", "words"),
    [
        ("ml", {}, "name", "exists already"),
        ("a/b", {}, "name", "lower-case"),
        ("q", {"weight": 0}, "weight", "at least 1"),
        ("q", {"priority": 2**64}, "priority", "at most 2147483647"),
        ("q", {"capability": {"memory": "16GB"}}, "capability", "16Gi"),
        ("q", {"guarantee": {"cpu": -1}}, "guarantee", "negative"),
        ("q", {"deserved": {"a b": 1}}, "deserved", "not a resource name"),
        ("q", {"parent": "nowhere"}, "parent", "no queue"),
        ("q", {"deserved": {GPU: 9}, "capability": {GPU: 8}}, "deserved", "above the capability"),
    ],
)
def test_a_refusal_names_its_field(cast, queue, name, settings, field, words):
    with pytest.raises(ValidationError) as caught:
        create_queue(actor=cast.admin, name=name, settings=settings)
    assert words in caught.value.message_dict[field][0]
    assert Queue.objects.count() == 1


def test_a_viewer_changes_nothing(cast, queue):
    with pytest.raises(PermissionDenied):
        create_queue(actor=cast.viewer, name="q", settings={})
    with pytest.raises(PermissionDenied):
        update(cast.viewer, queue, weight=2)
    with pytest.raises(PermissionDenied):
        delete_queue(actor=cast.viewer, name="ml")


def test_a_queue_with_work_cannot_be_deleted(cast, cluster, queue):
    add_gang(cluster, "train", queue="ml")
    with pytest.raises(ValidationError, match="unfinished work"):
        delete_queue(actor=cast.admin, name="ml")


def test_a_queue_that_kubectl_deleted_leaves_the_mirror(cast, cluster, queue):
    cluster.delete(QUEUE, "", "ml")
    with pytest.raises(Queue.DoesNotExist):
        update(cast.admin, queue, weight=2)
    assert not Queue.objects.exists()


def test_the_mirror_is_untouched_while_the_cluster_is_down(cast, cluster, queue, monkeypatch):
    def down(*_, **__):
        raise Unavailable(0, "connection refused")

    monkeypatch.setattr(cluster, "patch", down)
    with pytest.raises(ClusterDown):
        update(cast.admin, queue, weight=2)
    assert Queue.objects.get().weight == 1
