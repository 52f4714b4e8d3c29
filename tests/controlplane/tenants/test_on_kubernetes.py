"""A real API server judges the RBAC that tenants get, and Pumice's copy of the Pod Security rules."""

import pytest

from controlplane.cluster.connection import use_cluster
from controlplane.cluster.port import Refused
from controlplane.services.jobs import submit_job
from controlplane.services.tenants import create_tenant, delete_tenant, update_tenant
from scheduler.manifests.kinds import NAMESPACE, NAMESPACE_QUEUE, POD, Kind
from scheduler.manifests.names import GPU
from tests.support.pod_security import ALLOWED, FORBIDDEN
from tests.support.submissions import job_document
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

    settings = {"namespaces": ["geo", "geo-dev"], "groups": ["geo-team"], "priority_classes": ["low"]}
    tenant = create_tenant(actor=cast.admin, name="geo", settings=settings, quota={"capability": {GPU: 8}})
    eventually(lambda: may_update("geo") and may_update("geo-dev"))
    assert not (may_update("default") or may_update("geo", subresource="status") or may_update("", resource="queues"))

    tenant.memberships.create(user=cast.outsider)
    job = job_document(metadata={"namespace": "geo"})
    assert submit_job(actor=cast.outsider, documents=job, dry_run=True).row.queue == "geo"

    settings = {"namespaces": ["geo"], "groups": ["new-team"], "priority_classes": []}
    update_tenant(actor=cast.admin, name="geo", settings=settings, seen_version=tenant.resource_version)
    eventually(lambda: may_update("geo", "new-team") and not (may_update("geo") or may_update("geo-dev")))

    delete_tenant(actor=cast.admin, name="geo")
    eventually(lambda: not may_update("geo", "new-team"))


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
