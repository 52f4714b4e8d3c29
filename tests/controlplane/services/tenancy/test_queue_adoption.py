import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import OperationalError

from controlplane.db.audit.models import AuditEntry
from controlplane.db.tenants.models import Tenant
from controlplane.services.errors import WrongState
from controlplane.services.sharing import queue_store
from controlplane.services.tenancy import queue_adoption
from controlplane.services.tenancy.queue_adoption import ShutsOutWork, adopt_queue, suggest_adoption
from scheduler.manifests.kinds import JOB, NAMESPACE, NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU, GROUP_NAME, TENANT
from tests.support.rest import Rest
from tests.support.submissions import job_document, pod_document, queue_document

SPEC = {"capability": {GPU: "16", "memory": "1024Gi"}, "deserved": {GPU: "8"}, "weight": 3, "reclaimable": False}


@pytest.fixture
def legacy(teams, cluster):
    """The queue `legacy`, with a Job in `lab` and a running PodGroup in `lab-dev`."""
    for name in ("lab", "lab-dev", "elsewhere"):
        cluster.create(NAMESPACE, {"metadata": {"name": name}})
    queue_store.mirror(cluster.create(QUEUE, queue_document("legacy", allowedNamespaces=["*"], **SPEC)))
    submit(cluster, "train", "lab", queue="legacy", priorityClassName="high")
    group = {"spec": {"queue": "legacy", "minMember": 1}, "status": {"phase": "Running"}}
    cluster.create(POD_GROUP, {"metadata": {"name": "serve", "namespace": "lab-dev"}, **group})
    metadata = {"namespace": "lab-dev", "annotations": {GROUP_NAME: "serve"}}
    cluster.create(POD, pod_document("serve-0", metadata, nodeName="n0"))
    return teams


def submit(cluster, name, namespace, **spec):
    cluster.create(JOB, job_document(name=name, metadata={"namespace": namespace}, **spec))


def adopt(cast, queue="legacy", name="lab", force=False, **settings):
    settings.setdefault("namespaces", suggest_adoption(actor=cast.admin, queue=queue).settings["namespaces"])
    return adopt_queue(actor=cast.admin, queue=queue, name=name, settings=settings, force=force)


def work(cluster):
    return [cluster.list(kind).items for kind in (JOB, POD_GROUP, POD)]


def test_an_adopted_queue_keeps_its_amounts_children_and_work(legacy, cluster):
    child = cluster.create(QUEUE, queue_document("legacy-night", parent="legacy"))
    submit(cluster, "nightly", "elsewhere", queue="legacy-night")
    was, untouched = cluster.get(QUEUE, "", "legacy"), work(cluster)

    tenant = adopt(legacy)

    queue = cluster.get(QUEUE, "", "legacy")
    assert (tenant.namespace_names, tenant.priority_classes) == (["elsewhere", "lab", "lab-dev"], ["high"])
    assert queue["spec"] == was["spec"] | {"allowedNamespaces": tenant.namespace_names}
    assert (queue["metadata"]["uid"], queue["metadata"]["labels"]) == (was["metadata"]["uid"], {TENANT: "lab"})
    assert (cluster.get(QUEUE, "", "legacy-night"), work(cluster)) == (child, untouched)
    assert [(each.name, each.is_default) for each in tenant.quotas.all()] == [("legacy", True)]
    entry = AuditEntry.objects.get(action="adopt")
    assert (entry.actor, entry.name, entry.before["allowedNamespaces"]) == ("admin", "legacy", ["*"])


@pytest.mark.parametrize(
    ("settings", "other_job", "named"),
    [
        ({"namespaces": ["lab"]}, None, "lab-dev/serve: Its namespace, lab-dev, is not"),
        ({"priority_classes": []}, None, "lab/train: .*high"),
        ({}, {"queue": "shared"}, "lab/other: It is in the queue shared"),
    ],
)
def test_shutting_work_out_takes_force(legacy, cluster, settings, other_job, named):
    cluster.create(QUEUE, queue_document("shared"))
    if other_job:
        submit(cluster, "other", "lab", **other_job)
    was = cluster.get(QUEUE, "", "legacy")

    with pytest.raises(ShutsOutWork, match=named):
        adopt(legacy, **settings)

    assert cluster.get(QUEUE, "", "legacy") == was
    assert adopt(legacy, force=True, **settings).name == "lab"
    assert AuditEntry.objects.get(action="adopt").after["jobs_shut_out"] == 1


@pytest.mark.parametrize("has_child", [False, True])
def test_work_in_default_joins_the_queue_unless_that_is_a_parent(legacy, cluster, has_child):
    submit(cluster, "stray", "lab")
    if has_child:
        cluster.create(QUEUE, queue_document("legacy-night", parent="legacy"))

    affected = suggest_adoption(actor=legacy.admin, queue="legacy").affected

    assert [(each.work.name, each.shut_out) for each in affected] == [("stray", has_child)]


def test_an_attached_namespace_queue_is_suggested_and_never_cut_off(legacy, cluster):
    metadata = {"name": "side", "namespace": "elsewhere"}
    cluster.create(NAMESPACE_QUEUE, {"metadata": metadata, "spec": {"parent": "cluster/legacy"}})

    assert "elsewhere" in suggest_adoption(actor=legacy.admin, queue="legacy").settings["namespaces"]
    with pytest.raises(ValidationError, match="elsewhere/side"):
        adopt(legacy, force=True, namespaces=["lab", "lab-dev"])


@pytest.mark.parametrize(
    ("given", "error", "advice"),
    [
        ({"queue": "default"}, WrongState, "built in"),
        ({"queue": "vision"}, WrongState, "quota of the tenant vision"),
        ({"queue": "below"}, WrongState, "do not nest"),
        ({"queue": "labelled"}, ValidationError, "labelled for the tenant gitops"),
        ({"name": "vision"}, ValidationError, "exists already"),
        ({"namespaces": ["speech"]}, ValidationError, "belongs to the tenant speech"),
    ],
)
def test_a_refused_adoption_changes_nothing(legacy, cluster, given, error, advice):
    cluster.create(QUEUE, queue_document("below", parent="vision"))
    cluster.create(QUEUE, {"metadata": {"name": "labelled", "labels": {TENANT: "gitops"}}})
    queues = cluster.list(QUEUE).items

    with pytest.raises(error, match=advice):
        adopt(legacy, **given)

    assert (cluster.list(QUEUE).items, Tenant.objects.count()) == (queues, 2)


@pytest.mark.parametrize("given", [{}, {"namespaces": []}])
def test_an_adoption_takes_no_namespace_that_it_was_not_given(legacy, given):
    answer = legacy.api("admin").post("/api/v1/queues/legacy/adoption/", {"name": "lab"} | given, "application/json")

    assert (answer.status_code, "namespaces" in answer.text) == (400, True)
    with pytest.raises(ValidationError, match="Name the tenant's namespaces"):
        adopt_queue(actor=legacy.admin, queue="legacy", name="lab", settings=given)


def test_only_an_admin_adopts(legacy):
    with pytest.raises(PermissionDenied):
        suggest_adoption(actor=legacy.owner, queue="legacy")
    with pytest.raises(PermissionDenied):
        adopt_queue(actor=legacy.viewer, queue="legacy", name="lab", settings={})


def test_the_queue_is_given_back_if_the_database_fails(legacy, cluster, monkeypatch):
    def fail(*_, **__):
        raise OperationalError

    monkeypatch.setattr(queue_adoption, "store_quota", fail)
    was = cluster.get(QUEUE, "", "legacy")

    with pytest.raises(OperationalError):
        adopt(legacy)

    queue = cluster.get(QUEUE, "", "legacy")
    assert queue["spec"] == was["spec"]
    assert not (queue["metadata"].get("labels") or queue["metadata"].get("annotations"))
    assert not Tenant.objects.filter(name="lab")


def test_there_and_back_by_rest(legacy, cluster):
    api, untouched = Rest(legacy.api("admin")), work(cluster)
    suggestion = api.get("queues/legacy/adoption/")

    assert suggestion == {
        "name": "legacy",
        "namespaces": ["lab", "lab-dev"],
        "priority_classes": ["high"],
        "affected": [],
    }
    assert "shut out 1 unfinished job" in str(
        api.post("queues/legacy/adoption/", suggestion | {"namespaces": ["lab"]}, 400)
    )
    assert api.post("queues/legacy/adoption/", suggestion, 201)["quotas"] == ["legacy"]
    api.get("queues/nowhere/adoption/", 404)
    api.delete("tenants/legacy/", 400)
    api.delete("tenants/legacy/?keep_queues=true")

    queue = cluster.get(QUEUE, "", "legacy")
    assert not (queue["metadata"].get("labels") or queue["metadata"].get("annotations"))
    assert (queue["spec"]["capability"], work(cluster)) == (SPEC["capability"], untouched)
    assert api.get("queues/legacy/")["tenant"] == ""


def test_there_and_back_by_page(legacy, cluster):
    browser, page = legacy.browser("admin"), "/tenants/_adopt/?queue=legacy"
    typed = {"name": "lab", "namespaces": "lab", "priority_classes": "high"}

    listing = browser.get("/tenants/_adopt/").text
    assert "?queue=legacy" in listing and "?queue=vision" not in listing
    assert 'value="lab, lab-dev"' in browser.get(page).text
    assert "shut out 1 job" in browser.post(page, typed).text
    assert browser.post(page, typed | {"force": "on"}).url == "/tenants/lab/members/"
    assert "quota of the tenant lab already" in browser.get(page, follow=True).text
    assert browser.post("/tenants/lab/delete/", {"keep_queues": "on"}).url == "/tenants/"
    assert not cluster.get(QUEUE, "", "legacy")["metadata"].get("labels")
