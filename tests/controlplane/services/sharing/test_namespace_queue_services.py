import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from controlplane.cluster.port import Refused
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import Queue
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.sharing import namespace_queues as services
from controlplane.services.sharing.queues import create_queue, delete_queue, update_queue
from scheduler.manifests.kinds import NAMESPACE_QUEUE
from scheduler.manifests.names import GPU
from tests.support.teams import teams  # noqa: F401

pytestmark = pytest.mark.usefixtures("teams")
LAB = {"namespace": "vision", "name": "lab"}
ROUTE = "/api/v1/namespace-queues/"


@pytest.fixture
def lab(cast):
    return services.create_namespace_queue(actor=cast.owner, settings={"deserved": {GPU: 4}}, **LAB)


def test_a_queue_without_a_parent_hangs_from_its_tenants_default(lab):
    assert (lab.key, lab.tenant, lab.parent, lab.ready) == ("vision/lab", "vision", "vision", None)


def test_every_step_of_its_life_is_audited_for_its_tenant(cast, cluster, lab):
    owner = {"actor": cast.owner} | LAB
    services.update_namespace_queue(settings={"deserved": {GPU: 6}}, seen_version=lab.resource_version, **owner)
    with pytest.raises(ValidationError, match="Closed and drained"):
        services.delete_namespace_queue(**owner)
    assert services.close_namespace_queue(**owner).is_shut
    with pytest.raises(WrongState):
        services.close_namespace_queue(**owner)
    cluster.patch(NAMESPACE_QUEUE, "vision", "lab", {"status": {"state": "Closed"}}, status=True)
    services.delete_namespace_queue(**owner)

    entries = list(AuditEntry.objects.order_by("pk"))
    assert [each.action for each in entries] == ["create", "update", "close", "delete"]
    assert {(each.actor, each.kind, each.name, each.tenant) for each in entries} == {
        ("olga", "NamespaceQueue", "vision/lab", cast.tenant)
    }
    assert (entries[1].before["deserved"], entries[1].after["deserved"]) == ({GPU: "4"}, {GPU: "6"})
    assert cluster.list(NAMESPACE_QUEUE).items == []


@pytest.mark.parametrize("who", ["member", "viewer", "other_owner", "outsider"])
def test_only_its_tenants_owners_and_admins_change_it(cast, lab, who):
    given = {"actor": getattr(cast, who)} | LAB
    for write in (
        lambda: services.create_namespace_queue(settings={}, **given),
        lambda: services.update_namespace_queue(settings={}, seen_version=lab.resource_version, **given),
        lambda: services.close_namespace_queue(**given),
        lambda: services.open_namespace_queue(**given),
        lambda: services.delete_namespace_queue(**given),
    ):
        with pytest.raises(PermissionDenied):
            write()


def test_an_edit_by_kubectl_is_never_lost(cast, cluster, lab):
    cluster.patch(NAMESPACE_QUEUE, "vision", "lab", {"spec": {"priority": 5}})
    with pytest.raises(StaleEdit):
        services.update_namespace_queue(
            actor=cast.owner, settings={"priority": 1}, seen_version=lab.resource_version, **LAB
        )
    assert Queue.objects.get(key=lab.key).priority == 5


@pytest.mark.parametrize(
    ("namespace", "name", "field", "words"),
    [("vision", "lab", "name", "exists already"), ("a/b", "x", "namespace", "lower-case"), ("vision", "", "name", "")],
)
def test_a_bad_name_is_refused_by_field(cast, lab, namespace, name, field, words):
    with pytest.raises(ValidationError) as caught:
        services.create_namespace_queue(actor=cast.admin, namespace=namespace, name=name, settings={})
    assert words in caught.value.message_dict[field][0]


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"parent": "cluster/speech"}, "parent"),
        ({"parent": "nowhere"}, "parent"),
        ({"parent": "lab", "deserved": {GPU: "9"}, "capability": {GPU: "8"}}, "deserved"),
    ],
)
def test_the_rules_answer_alike_by_kubectl_rest_admin_and_form(cast, cluster, lab, spec, field):
    with pytest.raises(Refused) as kubectl:
        cluster.create(NAMESPACE_QUEUE, {"metadata": {"namespace": "vision", "name": "x"}, "spec": spec})
    common = {"namespace": "vision", "name": "x", "parent": spec["parent"], "priority": 0, "weight": 1}
    amounts = {quota: spec[quota][GPU] for quota in spec.keys() - {"parent"}}
    table = {"amounts-TOTAL_FORMS": 1, "amounts-INITIAL_FORMS": 0, "amounts-0-resource": GPU}
    table |= {f"amounts-0-{quota}": amount for quota, amount in amounts.items()}
    lines = {quota: f"{GPU}: {amount}" for quota, amount in amounts.items()}

    rest = cast.api("owner").post(ROUTE, {"namespace": "vision", "name": "x"} | spec, content_type="application/json")
    admin = cast.browser("admin").post("/admin/mirror/queue/add/", common | lines).context["adminform"].form
    form = cast.browser("owner").post("/queues/new/namespaced/", common | table).context["form"]

    assert rest.json()["fields"] == admin.errors == {field: [str(kubectl.value)]}
    assert [message for messages in form.errors.values() for message in messages] == [str(kubectl.value)]


def test_rest_reads_writes_and_keeps_the_two_kinds_and_tenants_apart(cast, lab):
    api, path = cast.api("owner"), f"{ROUTE}vision/lab/"
    read = api.get(path).json()
    assert (read["parent"], read["parent_queue"], read["reference"]) == ("cluster/default", "vision", "namespace/lab")

    edit = read | {"capability": {"cpu": " 500m "}}
    assert api.patch(path, edit, content_type="application/json").json()["capability"] == {"cpu": "500m"}
    assert api.patch(path, edit, content_type="application/json").status_code == 409
    assert [api.post(f"{path}{verb}/").status_code for verb in ("close", "open", "open")] == [200, 200, 409]
    assert [each["name"] for each in api.get("/api/v1/queues/").json()["results"]] == ["vision"]
    assert [api.get(ROUTE, query).json()["count"] for query in ({"tenant": "vision"}, {"ready": "true"})] == [1, 0]
    assert cast.api("other_owner").get(ROUTE).json()["results"] == []
    assert cast.api("other_owner").get(path).status_code == 404


def test_the_admin_edits_one(cast, cluster, lab):
    browser, path = cast.browser("admin"), "/admin/mirror/queue/vision_2Flab/change/"
    form = browser.get(path).context["adminform"].form
    data = {field.name: field.value() for field in form} | {"priority": 3}

    assert browser.post(path, data).status_code == 302
    spec = cluster.get(NAMESPACE_QUEUE, "vision", "lab")["spec"]
    assert (spec["priority"], spec["deserved"]) == (3, {GPU: "4"})


def test_a_quotas_queue_keeps_its_tenant_and_its_namespaces(cast):
    given = {"actor": cast.admin, "name": "vision", "seen_version": Queue.objects.get(key="vision").resource_version}
    with pytest.raises(ValidationError, match="namespaces of tenant vision"):
        update_queue(settings={"allowed_namespaces": ["*"]}, **given)
    with pytest.raises(WrongState, match="quota of tenant vision"):
        delete_queue(**given)

    assert update_queue(settings={"priority": 2, "allowed_namespaces": ["vision"]}, **given).tenant == "vision"
    assert AuditEntry.objects.get().tenant == cast.tenant


def test_a_queue_that_moves_between_tenants_is_audited_for_admins_only(cast):
    child = create_queue(actor=cast.admin, name="child", settings={"parent": "vision"})
    moved = update_queue(actor=cast.admin, name="child", settings={"parent": "speech"}, seen_version=str(child.version))

    assert (child.tenant, moved.tenant) == ("vision", "speech")
    assert AuditEntry.objects.get(action="update").tenant is None
