from collections import Counter

import pytest

from controlplane.cluster.port import NotFound
from controlplane.db.mirror.models import Queue
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queues import create_queue, delete_queue, update_queue
from dashboard.panels.queue_tree import queue_rows, resources_of
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU
from tests.support.mirror import queue_row


def sent_by(form):
    fields = [*form, *form.amounts.management_form, *(cell for row in form.amounts for cell in row)]
    return {field.html_name: field.value() for field in fields if field.value() is not None}


def filled(client, path, changes):
    """What a browser would send from that page's form, after the changes."""
    return sent_by(client.get(path).context["form"]) | changes


@pytest.fixture
def research(cast):
    settings = {"capability": {GPU: "8", "memory": "1024Gi"}}
    return create_queue(actor=cast.admin, name="research", settings=settings)


def test_children_follow_their_parent_and_siblings_share_a_scale():
    queues = [
        Queue(name="a", capability={GPU: 16}, deserved={GPU: 4}, allocated={GPU: 6}, inqueue={GPU: 2}),
        Queue(name="b", capability={GPU: 1000}, limit={GPU: 32}),
        Queue(name="c", parent="a", capability={GPU: 8}, allocated={GPU: 4}),
        Queue(name="unused", limit={GPU: 200}),
        Queue(name="loop", parent="loop"),
        Queue(name="root"),
    ]

    for queue in queues:
        queue.key = queue.name

    rows = {row.queue.name: row for row in queue_rows(queues, GPU, {})}

    assert [(name, row.depth) for name, row in rows.items()] == [
        ("root", 0),
        ("a", 1),
        ("c", 2),
        ("b", 1),
        ("unused", 1),
        ("loop", 0),
    ]
    assert [(part.kind, part.x, part.width) for part in rows["a"].bar.parts] == [
        ("allocated", "0.00%", "12.50%"),
        ("borrowed", "12.50%", "6.25%"),
        ("inqueue", "18.75%", "6.25%"),
    ]
    assert [(tick.kind, tick.x) for tick in rows["b"].bar.ticks] == [("limit", "100.00%")]
    assert rows["c"].bar.parts[0].width == "50.00%"


def test_the_picker_chooses_the_resource(viewer):
    queue_row("research", capability={GPU: 8}, allocated={"memory": 3 * 2**30})
    assert "no limit" not in viewer.get("/queues/").text
    page = viewer.get("/queues/?resource=memory").text
    assert "3Gi" in page
    assert "no limit" in page


@pytest.mark.parametrize("path", ["/queues/new/", "/queues/research/edit/", "/queues/research/delete/"])
def test_a_viewer_changes_nothing(viewer, research, path):
    assert (viewer.get(path).status_code, viewer.post(path).status_code) == (403, 403)
    assert path not in viewer.get("/queues/").text


def test_an_admin_creates_a_queue_in_the_cluster(admin, cluster):
    changes = {"name": "new", "amounts-0-capability": "8", "amounts-3-resource": "pods", "amounts-3-deserved": "5"}

    page = admin.post("/queues/new/", filled(admin, "/queues/new/", changes), follow=True).text

    spec = cluster.get(QUEUE, "", "new")["spec"]
    assert (spec["capability"], spec["deserved"]) == ({GPU: "8"}, {"pods": "5"})
    assert "Queue new is created" in page


def test_an_edit_leaves_other_amounts_as_they_were_spelt(admin, cluster, research):
    path = "/queues/research/edit/"
    queue_store.mirror(cluster.patch(QUEUE, "", "research", {"spec": {"capability": {"memory": "1024Gi"}}}))
    admin.post(path, filled(admin, path, {"amounts-0-capability": ""}))
    assert cluster.get(QUEUE, "", "research")["spec"]["capability"] == {"memory": "1024Gi"}


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"name": "Not Valid"}, "Use at most 253"),
        ({"name": "research"}, "exists already"),
        ({"amounts-2-capability": "16GB"}, "did you mean 16Gi?"),
        ({"amounts-1-capability": "1,5"}, "decimal point, as in 1.5"),
        ({"amounts-3-resource": "gpu", "amounts-3-deserved": "1"}, f"did you mean {GPU}?"),
        ({"allowed_namespaces": "a, Not-Valid"}, "neither a namespace"),
        ({"amounts-0-deserved": "99"}, "above the capability"),
        ({"amounts-3-capability": "1"}, "Name the resource"),
        ({"amounts-3-resource": GPU, "amounts-3-deserved": "1"}, "has two rows"),
        ({"amounts-TOTAL_FORMS": "999999999"}, "at most 100"),
        ({"parent": "nowhere"}, "create the parent first"),
    ],
)
def test_a_refusal_says_why_and_keeps_the_input(admin, research, changes, complaint):
    data = filled(admin, "/queues/new/", {"name": "new", "amounts-0-capability": "77"} | changes)

    page = admin.post("/queues/new/", data).text

    assert complaint in page
    assert 'value="77"' in page
    assert Queue.objects.count() == 1


def test_a_conflict_merges_both_edits_and_says_where_they_clash(admin, cast, cluster, research):
    path = "/queues/research/edit/"
    mine = filled(admin, path, {"amounts-0-capability": "77", "weight": 4})
    theirs = {"capability": {GPU: "12", "pods": "9"}, "priority": 5, "reclaimable": False}
    update_queue(actor=cast.admin, name="research", settings=theirs, seen_version=research.resource_version)

    conflict = admin.post(path, mine)

    assert "they changed 8 to 12. <strong>You typed 77" in conflict.text
    assert [change.label for change in conflict.context["changes"] if change.mine] == [f"Capability {GPU}"]
    assert cluster.get(QUEUE, "", "research")["spec"]["capability"][GPU] == "12"
    admin.post(path, sent_by(conflict.context["form"]))
    spec = cluster.get(QUEUE, "", "research")["spec"]
    assert spec["capability"] == {GPU: "77", "pods": "9"}
    assert (spec["weight"], spec["priority"], spec["reclaimable"]) == (4, 5, False)


def test_input_outlives_a_queue_that_is_deleted_meanwhile(admin, cast, research):
    path = "/queues/research/edit/"
    mine = filled(admin, path, {"amounts-0-capability": "77"})
    delete_queue(actor=cast.admin, name="research")

    page = admin.post(path, mine).text

    assert "was deleted while you edited it" in page
    assert 'value="77"' in page
    assert admin.get(path).status_code == 404


def test_deleting_asks_first_and_shows_a_refusal(admin, cast, cluster, research):
    create_queue(actor=cast.admin, name="child", settings={"parent": "research"})

    assert "cannot be undone" in admin.get("/queues/child/delete/").text
    assert "it has child queues (child)" in admin.post("/queues/research/delete/").text
    assert admin.post("/queues/child/delete/").url == "/queues/"

    with pytest.raises(NotFound):
        cluster.get(QUEUE, "", "child")


def test_a_quotas_queue_offers_nothing_that_would_be_refused(admin, research):
    queue_row("vision", tenant="vision")

    owned, free = (admin.get(f"/queues/{name}/edit/") for name in ("vision", "research"))

    assert "readonly" in str(owned.context["form"]["allowed_namespaces"])
    assert "/quotas/vision/delete/" in owned.text and "/queues/vision/delete/" not in owned.text
    assert "readonly" not in free.text and "/queues/research/delete/" in free.text


def test_a_parent_counts_the_jobs_below_it():
    queues = [Queue(key=name, name=name, parent=parent) for name, parent in {"a": "", "b": "a", "c": "b"}.items()]

    rows = queue_rows(queues, GPU, {"b": Counter(running=1), "c": Counter(running=2, waiting=4)})

    assert [(row.jobs["running"], row.jobs["waiting"]) for row in rows] == [(3, 4), (3, 4), (2, 4)]


def test_the_page_opens_on_the_kind_of_gpu_that_matters_most():
    assert resources_of([Queue(key="root", limit={"amd.com/gpu": 8, GPU: 64})])[:2] == [GPU, "amd.com/gpu"]
