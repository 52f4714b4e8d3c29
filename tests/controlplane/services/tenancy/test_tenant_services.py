import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.cluster.port import Refused, Unavailable
from controlplane.db.audit.models import AuditEntry
from controlplane.db.drains.models import Drain
from controlplane.db.tenants.models import Tenant
from controlplane.db.usage.days import sum_next_day
from controlplane.db.usage.models import DAY_S, Coverage, DayUsage, JobRecord, PodRun
from controlplane.selectors.audit import audit_facets, list_audit
from controlplane.selectors.drains import drain_history
from controlplane.selectors.scope import visible
from controlplane.selectors.tenants import get_tenant, list_tenants
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.tenancy import provisioning
from controlplane.services.tenancy.tenants import create_tenant, delete_tenant, update_tenant
from controlplane.services.writing import find_object
from scheduler.manifests.kinds import JOB, NAMESPACE, QUEUE, ROLE, ROLE_BINDING
from scheduler.manifests.names import GPU, TENANT, TENANT_DEFAULT_QUEUE, TENANT_PRIORITY_CLASSES, TENANT_QUEUE_SUSPENDED
from tests.support.builders import priority_class
from tests.support.explained import create
from tests.support.submissions import job_document

SETTINGS = {"namespaces": ["bio", "bio-dev"], "groups": ["Bio team"], "priority_classes": ["low", "high"]}


@pytest.fixture(autouse=True)
def classes(cluster):
    create(cluster, priority_class("low", 1), priority_class("high", 2))


def onboard(cast, name="bio", quota=None, **settings):
    quota = quota or {"capability": {GPU: " 16 "}}
    return create_tenant(actor=cast.admin, name=name, settings=SETTINGS | settings, quota=quota)


def edit(cast, version="1", **settings):
    return update_tenant(actor=cast.admin, name="bio", settings=settings, seen_version=version)


def grants(cluster):
    bindings = provisioning.labelled(cluster, ROLE_BINDING, f"{TENANT}=bio")
    return {each["metadata"]["namespace"]: [one["name"] for one in each["subjects"]] for each in bindings}


def test_a_new_tenant_gets_its_queue_namespaces_and_rbac(cast, cluster):
    tenant = onboard(cast)

    queue = cluster.get(QUEUE, "", "bio")
    assert queue["metadata"]["labels"] == {TENANT: "bio"}
    assert queue["metadata"]["annotations"] == {
        TENANT_DEFAULT_QUEUE: "true",
        TENANT_PRIORITY_CLASSES: "high,low",
        TENANT_QUEUE_SUSPENDED: "true",
    }
    assert (queue["spec"]["allowedNamespaces"], queue["spec"]["capability"]) == (["bio", "bio-dev"], {GPU: "16"})
    assert grants(cluster) == {"bio": ["Bio team"], "bio-dev": ["Bio team"]}
    assert cluster.get(ROLE, "bio", "pumice-tenant-bio")["rules"][0]["resources"] == ["namespacequeues"]
    assert tenant.quotas.get().queue.tenant == "bio"
    assert AuditEntry.objects.get(kind="Quota", tenant=tenant).after["capability"] == {GPU: "16"}


@pytest.mark.parametrize(
    ("given", "field", "advice"),
    [
        ({"name": "Bio Lab"}, "name", "lower-case"),
        ({"name": "vision"}, "name", "exists already"),
        ({"name": "default"}, "name", "built in"),
        ({"name": "legacy"}, "name", "hand it over"),
        ({"namespaces": ["speech"]}, "namespaces", "belongs to the tenant speech"),
        ({"namespaces": ["kube-system"]}, "namespaces", "reserved"),
        ({"namespaces": ["*"]}, "namespaces", "lower-case"),
        ({"namespaces": ["claimed"]}, "namespaces", "listed by the Queue gitops"),
        ({"namespaces": [f"n{each}" for each in range(101)]}, "namespaces", "at most 100"),
        ({"groups": ["system:authenticated"]}, "groups", "everybody"),
        ({"priority_classes": ["a,b"]}, "priority_classes", "lower-case"),
        ({"display_name": "a\0"}, "display_name", "control character"),
        ({"quota": {"capability": {"memory": "16GB"}}}, "capability", "16Gi"),
        ({"quota": {"capability": {GPU: 1}, "deserved": {GPU: 2}}}, "deserved", "above the capability"),
        ({"quota": {"parent": "vision"}}, "parent", "another tenant"),
    ],
)
def test_a_refused_tenant_leaves_nothing_behind(cast, cluster, given, field, advice):
    cluster.create(QUEUE, {"metadata": {"name": "legacy"}})
    gitops = {"metadata": {"name": "gitops", "labels": {TENANT: "ops"}}, "spec": {"allowedNamespaces": ["claimed"]}}
    cluster.create(QUEUE, gitops)

    with pytest.raises(ValidationError) as refusal:
        onboard(cast, **given)

    [message] = refusal.value.message_dict[field]
    assert advice in message
    assert (Tenant.objects.count(), len(cluster.list(QUEUE).items)) == (2, 2)
    assert find_object(cluster, NAMESPACE, "bio") is None


@pytest.mark.parametrize("failing_write", range(7))
def test_onboarding_can_be_repeated_after_any_unconfirmed_write(cast, cluster, monkeypatch, failing_write):
    create, answers = cluster.create, iter(range(100))

    def losing_one_answer(kind, body, dry_run=False):
        created = create(kind, body, dry_run=dry_run)
        if not dry_run and next(answers) == failing_write:
            raise Unavailable(0, "timed out")
        return created

    monkeypatch.setattr(cluster, "create", losing_one_answer)
    with pytest.raises(ClusterDown):
        onboard(cast)
    assert grants(cluster) == {} and not Tenant.objects.filter(name="bio")

    assert onboard(cast).quotas.get().queue.allowed_namespaces == ["bio", "bio-dev"]
    assert grants(cluster).keys() == {"bio", "bio-dev"}


def test_a_labelled_queue_is_taken_over_and_a_failed_attempt_leaves_it_alone(cast, cluster, monkeypatch):
    metadata = {"name": "bio", "labels": {TENANT: "bio"}, "annotations": {TENANT_PRIORITY_CLASSES: "low"}}
    before = cluster.create(QUEUE, {"metadata": metadata, "spec": {"allowedNamespaces": ["bio"], "weight": 3}})

    def forbidden(*_):
        raise Refused(403, "namespaces is forbidden")

    with monkeypatch.context() as patch, pytest.raises(ValidationError, match="forbidden"):
        patch.setattr(cluster, "create", forbidden)
        onboard(cast)
    assert cluster.get(QUEUE, "", "bio") == before

    queue = onboard(cast).quotas.get().queue
    assert (queue.uid, queue.weight, queue.capability) == (before["metadata"]["uid"], 3, {GPU: 16})


def test_an_edit_moves_access_and_keeps_what_kubectl_added(cast, cluster):
    onboard(cast)
    by_kubectl = {"annotations": {TENANT_PRIORITY_CLASSES: "hero"}}
    cluster.patch(QUEUE, "", "bio", {"metadata": by_kubectl, "spec": {"allowedNamespaces": ["bio", "bio-dev", "x"]}})

    tenant = edit(cast, namespaces=["bio", "bio-prod"], groups=["other"])

    queue = cluster.get(QUEUE, "", "bio")
    assert queue["spec"]["allowedNamespaces"] == ["bio", "bio-prod", "x"]
    assert queue["metadata"]["annotations"][TENANT_PRIORITY_CLASSES] == "hero"
    assert grants(cluster) == {"bio": ["other"], "bio-prod": ["other"]}
    assert AuditEntry.objects.first().differences == [
        ("groups", ["Bio team"], ["other"]),
        ("namespaces", ["bio", "bio-dev"], ["bio", "bio-prod"]),
    ]
    edit(cast, tenant.resource_version, priority_classes=[], groups=[])
    assert TENANT_PRIORITY_CLASSES not in cluster.get(QUEUE, "", "bio")["metadata"]["annotations"]
    assert grants(cluster) == {} and cluster.list(ROLE).items == []


def test_a_stale_edit_changes_nothing(cast, cluster):
    onboard(cast)
    edit(cast, display_name="Biology")
    with pytest.raises(StaleEdit):
        edit(cast, groups=["late"])
    assert grants(cluster)["bio"] == ["Bio team"]


def test_the_loser_of_two_edits_at_once_is_taken_back(cast, cluster, monkeypatch):
    onboard(cast)

    def overtaken(*_):
        monkeypatch.undo()
        edit(cast, groups=["winner"])

    monkeypatch.setattr(provisioning, "check_namespaces", overtaken)
    with pytest.raises(StaleEdit):
        edit(cast, namespaces=["elsewhere"], groups=["loser"])

    assert grants(cluster) == {"bio": ["winner"], "bio-dev": ["winner"]}
    assert cluster.get(QUEUE, "", "bio")["spec"]["allowedNamespaces"] == ["bio", "bio-dev"]


def test_a_tenant_is_deleted_once_its_work_has_gone(cast, cluster):
    onboard(cast)
    cluster.create(JOB, job_document(metadata={"namespace": "bio"}))
    with pytest.raises(ValidationError, match="unfinished work"):
        delete_tenant(actor=cast.admin, name="bio")
    assert grants(cluster)

    cluster.delete(JOB, "bio", "train")
    delete_tenant(actor=cast.admin, name="bio")

    assert grants(cluster) == {} and cluster.list(QUEUE).items == []
    assert find_object(cluster, NAMESPACE, "bio")
    assert AuditEntry.objects.first().before["quotas"]["bio"]["capability"] == {GPU: "16"}


def test_a_later_tenant_of_the_same_name_reads_neither_the_old_log_nor_the_old_usage(cast, cluster):
    onboard(cast, display_name="First")
    PodRun.objects.create(uid="u", tenant="bio", namespace="bio", started=0, ended=60, thousandths=1000)
    Coverage.objects.create(id=1, since=0, until=2 * DAY_S)
    sum_next_day()
    delete_tenant(actor=cast.admin, name="bio")
    onboard(cast, display_name="Second").memberships.create(user=cast.outsider)

    assert [each.after["display_name"] for each in list_audit(actor=cast.outsider, kind="Tenant")] == ["Second"]
    assert list_audit(actor=cast.viewer, tenant="bio", kind="Tenant").count() == 3
    assert audit_facets(actor=cast.owner).tenants == []
    assert not visible(PodRun, cast.outsider) and visible(PodRun, cast.admin).get().tenant.startswith("bio (deleted")
    assert DayUsage.objects.get().tenant == PodRun.objects.get().tenant


def test_a_later_tenant_of_the_same_name_does_not_read_the_old_drains(cast, cluster):
    onboard(cast).memberships.create(user=cast.outsider)
    Drain.objects.create(uid="u", tenant="bio", namespace="bio", started_at=timezone.now())
    assert drain_history(actor=cast.outsider).count() == 1

    delete_tenant(actor=cast.admin, name="bio")
    onboard(cast).memberships.create(user=cast.outsider)

    assert not drain_history(actor=cast.outsider)
    assert drain_history(actor=cast.admin).get().tenant.startswith("bio (deleted")


@pytest.mark.parametrize(
    ("who", "error"), [("viewer", PermissionDenied), ("owner", PermissionDenied), ("other_owner", Tenant.DoesNotExist)]
)
def test_only_admins_change_tenants(cast, who, error):
    actor = getattr(cast, who)
    with pytest.raises(PermissionDenied):
        create_tenant(actor=actor, name="bio", settings={})
    with pytest.raises(error):
        update_tenant(actor=actor, name="vision", settings={"priority_classes": ["hero"]}, seen_version="1")
    with pytest.raises(error):
        delete_tenant(actor=actor, name="vision")


def test_a_member_finds_only_their_tenant(cast):
    assert list(list_tenants(actor=cast.member, search="s")) == [cast.tenant]
    for name in ("speech", "", "a\0"):
        with pytest.raises(Tenant.DoesNotExist):
            get_tenant(actor=cast.member, name=name)


def test_kubectl_and_ipc_lock_are_marked_on_queues_and_granted_only_while_they_are_on(cast, cluster):
    def granted():
        rules = cluster.get(ROLE, "bio-dev", "pumice-tenant-bio")["rules"]
        return {resource: set(rule["verbs"]) for rule in rules for resource in rule["resources"]}

    def marks():
        annotations = cluster.get(QUEUE, "", "bio")["metadata"]["annotations"]
        return [annotations.get(f"pumice.dev/{key}") for key in ("kubectl", "ipc-lock", "service-accounts")]

    tenant = create_tenant(actor=cast.admin, name="bio", settings=SETTINGS, quota={})
    assert (set(granted()), marks()) == ({"namespacequeues"}, [None, None, None])
    tenant = edit(cast, tenant.resource_version, kubectl=True, ipc_lock=True, service_accounts=["b", "a"])
    assert marks() == ["true", "true", "a,b"]
    read = {"get", "list", "watch"}
    assert granted().items() >= {"pods": read, "podgroups": read, "events": read, "pods/log": {"get"}}.items()
    assert granted()["jobs"] == read | {"create", "delete", "submit-confined"}
    assert granted()["commands"] == {"create"}
    edit(cast, tenant.resource_version, kubectl=False)
    assert (set(granted()), marks()) == ({"namespacequeues"}, [None, "true", "a,b"])


def test_a_later_tenant_of_the_same_name_sees_no_past_job_of_the_first(cast, cluster):
    cast.onboard()
    JobRecord.objects.create(uid="u", tenant="vision", namespace="vision", name="old", created_at=timezone.now())

    delete_tenant(actor=cast.admin, name="vision")
    Tenant.objects.create(name="vision").memberships.create(user=cast.outsider)

    assert not visible(JobRecord, cast.outsider)
    assert visible(JobRecord, cast.admin).get().tenant.startswith("vision (deleted")
