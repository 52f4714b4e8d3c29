"""A real API server judges the RBAC that tenants get, and Pumice's copy of the Pod Security rules."""

from functools import partial

import pytest
from django.core.exceptions import ValidationError

from controlplane.cluster.connection import use_cluster
from controlplane.cluster.port import Refused
from controlplane.db.tenants.models import Tenant
from controlplane.services.sharing.previews import carry_out
from controlplane.services.sharing.rehearsal import rehearsed
from controlplane.services.tenancy.queue_adoption import ShutsOutWork, adopt_queue
from controlplane.services.tenancy.tenants import create_tenant, delete_tenant, update_tenant
from controlplane.services.workloads.jobs import submit_job
from scheduler.manifests.kinds import CRD, NAMESPACE, NAMESPACE_QUEUE, POD, POD_GROUP, QUEUE, Kind
from scheduler.manifests.names import GPU, GROUP_NAME, TENANT
from tests.support.builders import priority_class
from tests.support.explained import create
from tests.support.pod_security import ALLOWED, FORBIDDEN
from tests.support.submissions import job_document, pod_document, queue_document
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

ACCESS_REVIEW = Kind("authorization.k8s.io/v1", "SubjectAccessReview", "subjectaccessreviews", namespaced=False)


@pytest.fixture
def cluster(api_server):
    use_cluster(api_server.cluster)
    yield api_server.cluster
    use_cluster(None)


def test_a_tenants_groups_manage_only_its_namespace_queues(cast, cluster):
    def may_update(namespace, group="geo-team", **target):
        wanted = {"verb": "update", "group": NAMESPACE_QUEUE.group, "resource": NAMESPACE_QUEUE.plural} | target
        spec = {"user": "kim", "groups": [group], "resourceAttributes": wanted | {"namespace": namespace}}
        return cluster.create(ACCESS_REVIEW, {"metadata": {}, "spec": spec})["status"]["allowed"]

    create(cluster, priority_class("geo-low", 1))
    settings = {"namespaces": ["geo", "geo-dev"], "groups": ["geo-team"], "priority_classes": ["geo-low"]}
    onboard = partial(create_tenant, actor=cast.admin, name="geo", settings=settings, quota={"capability": {GPU: 8}})
    assert rehearsed(onboard).written["geo"]["spec"]["allowedNamespaces"] == ["geo", "geo-dev"]
    tenant = carry_out(cast.admin, onboard)
    eventually(lambda: may_update("geo") and may_update("geo-dev"))
    assert not (may_update("default") or may_update("geo", subresource="status") or may_update("", resource="queues"))

    tenant.memberships.create(user=cast.outsider)
    job = job_document(metadata={"namespace": "geo"})
    assert submit_job(actor=cast.outsider, documents=job, dry_run=True).row.queue == "geo"

    settings = {"namespaces": ["geo"], "groups": ["new-team"], "priority_classes": []}
    seen = tenant.resource_version
    carry_out(cast.admin, lambda: update_tenant(actor=cast.admin, name="geo", settings=settings, seen_version=seen))
    eventually(lambda: may_update("geo", "new-team") and not (may_update("geo") or may_update("geo-dev")))

    delete_tenant(actor=cast.admin, name="geo")
    eventually(lambda: not may_update("geo", "new-team"))


@pytest.fixture
def released_queue_crd(cluster):
    """As in Volcano's releases, it lacks `allowedNamespaces`."""
    name, probe = f"{QUEUE.plural}.{QUEUE.group}", queue_document("probe", allowedNamespaces=["a"])
    ours, theirs = (cluster.get(CRD, "", name)["spec"]["versions"] for _ in range(2))
    del theirs[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["allowedNamespaces"]

    def serve(versions, kept):
        cluster.patch(CRD, "", name, {"spec": {"versions": versions}})
        eventually(lambda: ("allowedNamespaces" in cluster.create(QUEUE, probe, dry_run=True)["spec"]) == kept)

    serve(theirs, False)
    yield
    serve(ours, True)


def test_no_tenant_is_made_while_the_crd_would_drop_its_namespaces(cast, cluster, released_queue_crd):
    before = cluster.create(QUEUE, queue_document("bio-old"))

    with pytest.raises(ValidationError, match=r"no spec\.allowedNamespaces"):
        adopt_queue(actor=cast.admin, queue="bio-old", name="bio", settings={"namespaces": ["bio"]})
    with pytest.raises(ValidationError, match=r"no spec\.allowedNamespaces"):
        create_tenant(actor=cast.admin, name="bio", settings={"namespaces": ["bio"]}, quota={})

    assert cluster.get(QUEUE, "", "bio-old") == before
    assert not cluster.list(QUEUE, labels=f"{TENANT}=bio").items
    assert not Tenant.objects.filter(name="bio").exists()
    cluster.delete(QUEUE, "", "bio-old")


def test_a_queue_is_adopted_and_given_back(cast, cluster):
    cluster.create(NAMESPACE, {"metadata": {"name": "astro"}})
    cluster.create(QUEUE, queue_document("astro-old", {"note": "kept"}, capability={"memory": "1Ti"}))
    cluster.create(POD_GROUP, {"metadata": {"name": "sky", "namespace": "astro"}, "spec": {"queue": "astro-old"}})
    pod = pod_document("sky-0", {"namespace": "astro", "annotations": {GROUP_NAME: "sky"}})
    pod["spec"]["priorityClassName"] = "system-cluster-critical"
    cluster.create(POD, pod)
    adoption = {"actor": cast.admin, "queue": "astro-old", "name": "astro"}

    with pytest.raises(ShutsOutWork, match=r"astro/sky: .*system-cluster-critical"):
        adopt_queue(**adoption, settings={"namespaces": ["astro"], "priority_classes": []})
    assert adopt_queue(**adoption, settings={"namespaces": ["astro"]}).namespace_names == ["astro"]
    assert cluster.get(QUEUE, "", "astro-old")["metadata"]["labels"] == {TENANT: "astro"}
    delete_tenant(actor=cast.admin, name="astro", keep_queues=True)

    queue = cluster.get(QUEUE, "", "astro-old")
    assert (queue["metadata"].get("labels"), queue["metadata"]["annotations"]) == (None, {"note": "kept"})
    assert queue["spec"]["capability"] == {"memory": "1Ti"}
    cluster.delete(POD, "astro", "sky-0")
    cluster.delete(POD_GROUP, "astro", "sky")


def test_kubernetes_draws_the_baseline_where_pumice_does(cluster):
    labels = {"pod-security.kubernetes.io/enforce": "baseline"}
    cluster.create(NAMESPACE, {"metadata": {"name": "baseline", "labels": labels}})

    def refusal(template):
        metadata = template.get("metadata", {}) | {"namespace": "baseline", "name": "pod"}
        try:
            cluster.create(POD, template | {"metadata": metadata}, dry_run=True)
        except Refused as error:
            return str(error)
        return ""

    assert refusal(ALLOWED) == ""
    for field, template in FORBIDDEN.items():
        # The API server's own validation refuses these three before Pod Security is asked.
        last = field.rpartition(".")[2]
        assert (last if last in ("privileged", "procMount", "hostProcess") else "PodSecurity") in refusal(template)
