import pytest

from controlplane.db.mirror.models import Queue
from controlplane.services.sharing.namespace_queues import create_namespace_queue
from dashboard.panels.queue_tree import tenant_tree
from scheduler.manifests.kinds import NAMESPACE_QUEUE
from scheduler.manifests.names import GPU
from tests.dashboard.test_queues import filled
from tests.support.teams import teams  # noqa: F401

pytestmark = pytest.mark.usefixtures("teams")
NEW = "/queues/new/namespaced/"
PARTIAL = {"HX-Request": "true", "HX-Request-Type": "partial"}


@pytest.fixture
def owner(cast):
    return cast.browser("owner")


def make(cast, name, **settings):
    return create_namespace_queue(actor=cast.owner, namespace="vision", name=name, settings=settings)


def parents(response):
    return [value for value, _ in response.context["form"].fields["parent"].widget.choices]


def test_an_owner_makes_one_with_the_parents_room_in_view(owner, cluster):
    page = owner.get(NEW)
    (room,) = page.context["room"]
    assert (parents(page), room.guarantee.left, room.deserved.left, room.capability) == (["cluster/vision"], 8, 16, 32)

    saved = owner.post(NEW, filled(owner, NEW, {"name": "lab", "amounts-0-deserved": "12"}), follow=True)

    assert "Queue vision/lab is created" in saved.text
    spec = cluster.get(NAMESPACE_QUEUE, "vision", "lab")["spec"]
    assert (spec["parent"], spec["deserved"]) == ("cluster/vision", {GPU: "12"})


def test_room_is_what_ready_siblings_leave(cast, owner):
    make(cast, "lab", deserved={GPU: 12})
    for name, gpus in (("a", 3), ("b", 4), ("greedy", 30)):
        make(cast, name, parent="lab", deserved={GPU: gpus})
    Queue.objects.filter(name="greedy").update(ready=False)

    chosen = owner.get(NEW, {"parent": "lab"}, headers=PARTIAL)

    assert chosen.text.startswith('<section id="placement"')
    assert (chosen.context["room"][0].deserved.left, chosen.context["room"][0].capability) == (5, 32)
    assert parents(chosen) == ["cluster/vision", "a", "b", "greedy", "lab"]
    assert owner.get("/queues/vision/a/edit/").context["room"][0].deserved.left == 8
    top = owner.get("/queues/vision/lab/edit/")
    assert (top.context["parent"].key, top.context["room"][0].deserved.left) == ("vision", 16)
    assert set(parents(top)) == {"cluster/vision", "cluster/default"}


def test_another_tenants_room_cannot_be_asked_for(owner):
    assert "speech" not in owner.get(NEW, {"namespace": "speech", "parent": "cluster/speech"}).text
    forged = owner.post(NEW, {"namespace": "speech", "parent": "cluster/speech"})
    assert forged.context["room"] == []
    assert owner.post(NEW, filled(owner, NEW, {"name": "x", "namespace": "speech"})).status_code == 403


def test_a_queue_that_is_not_ready_says_why(cast, owner):
    make(cast, "lab")
    Queue.objects.filter(name="lab").update(ready=False, ready_message="It asks too much.", authorized=True)

    for path in ("/queues/", "/queues/vision/lab/edit/"):
        assert "Not ready" in owner.get(path).text
        assert "It asks too much." in owner.get(path).text
    assert "Authorized" in owner.get("/queues/vision/lab/edit/").text


def test_a_tenant_sees_its_own_tree_and_the_rest_as_in_use(cast, owner):
    make(cast, "lab")
    Queue.objects.filter(tenant="vision").update(allocated={GPU: 20})
    Queue.objects.filter(tenant="speech").update(allocated={GPU: 7})

    page = owner.get("/queues/")

    tree = page.context["tree"]
    assert [(row.queue.key, row.depth, row.edit_url) for row in tree.rows] == [
        ("vision", 0, ""),
        ("vision/lab", 1, "/queues/vision/lab/edit/"),
    ]
    assert (tree.rows[0].quota.borrowed, tree.in_use_by_others) == (4, 7)
    assert "speech" not in page.text
    assert not tenant_tree(cast.member, cast.tenant).editable
    assert [row.queue.key for row in tenant_tree(cast.admin, cast.other_tenant).rows] == ["speech"]


def test_it_is_closed_before_it_is_deleted(cast, owner, cluster):
    make(cast, "lab")
    assert "Closed and drained" in owner.post("/queues/vision/lab/delete/").text
    assert "closed to new work" in owner.post("/queues/vision/lab/close/", follow=True).text
    cluster.patch(NAMESPACE_QUEUE, "vision", "lab", {"status": {"state": "Closed"}}, status=True)
    assert "Queue vision/lab is deleted" in owner.post("/queues/vision/lab/delete/", follow=True).text
