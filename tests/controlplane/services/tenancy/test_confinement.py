import json

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from controlplane.admission.guards.pod_security import baseline_problems
from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror.models import Job
from controlplane.services.tenancy.quotas import create_quota, delete_quota
from controlplane.services.tenancy.recovery import recover_queues
from controlplane.services.tenancy.tenants import delete_tenant, update_tenant
from controlplane.services.workloads.jobs import delete_job, submit_job, suspend_job
from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.manifests.kinds import JOB, NAMESPACE_QUEUE, PRIORITY_CLASS, QUEUE
from tests.support.builders import NOW, gang, nodes
from tests.support.builders import cluster as state_of
from tests.support.commanded import controllers_on
from tests.support.pod_security import ALLOWED, FORBIDDEN
from tests.support.submissions import job_document, pod_spec, task

POD = "spec.tasks[0].template.spec"
MARKED = {"metadata": {"annotations": {"pumice.dev/evicted-at": "0"}}, "spec": pod_spec()}


def job(pod=None, metadata=None, **spec):
    return job_document(task(spec=pod), metadata={"namespace": "", **(metadata or {})}, **spec)


def refusal_of(actor, document):
    with pytest.raises(ValidationError) as refusal:
        submit_job(actor=actor, documents=document)
    return refusal.value.message_dict


def test_a_member_submits_into_their_namespace_after_a_dry_run(teams, cluster):
    submit_job(actor=teams.member, documents=job(), dry_run=True)
    assert cluster.list(JOB).items == [] and not AuditEntry.objects.exists()

    row = submit_job(actor=teams.member, documents=job()).row

    assert (row.namespace, row.tenant, row.queue) == ("vision", "vision", "vision")
    entry = AuditEntry.objects.get(tenant=teams.tenant)
    assert (entry.actor, entry.action, entry.name) == ("mateo", "submit", "vision/train")


@pytest.mark.parametrize(
    ("document", "field"),
    [
        (job(metadata={"namespace": "default"}), "metadata.namespace"),
        (job(metadata={"namespace": ["vision"]}), "metadata.namespace"),
        (job(metadata={"finalizers": ["x/y"]}), "metadata.finalizers[0]"),
        (job(metadata={"annotations": {"pumice.dev/drain": "x"}}), "metadata.annotations.pumice.dev/drain"),
        (
            job_document(task() | {"template": MARKED}, metadata={"namespace": ""}),
            "spec.tasks[0].template.metadata.annotations.pumice.dev/evicted-at",
        ),
        (job(queue="speech"), "spec.queue"),
        (job(priorityClassName="hero"), "spec.priorityClassName"),
        (job(schedulerName="default-scheduler"), "spec.schedulerName"),
        (
            job(volumes=[{"mountPath": "/d", "volumeClaim": {"volumeName": "pv"}}]),
            "spec.volumes[0].volumeClaim.volumeName",
        ),
        (job(pod_spec(priorityClassName="hero")), f"{POD}.priorityClassName"),
        (job(pod_spec(schedulerName="default-scheduler")), f"{POD}.schedulerName"),
        (job(pod_spec(nodeName="n1")), f"{POD}.nodeName"),
        (job(pod_spec(serviceAccountName="deployer")), f"{POD}.serviceAccountName"),
        (job(pod_spec(serviceAccount="deployer")), f"{POD}.serviceAccount"),
        (job(pod_spec(hostPID=True)), f"{POD}.hostPID"),
    ],
)
def test_a_member_cannot_step_outside_the_tenant(teams, cluster, document, field):
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": "hero"}, "value": 9})
    assert field in refusal_of(teams.member, document)
    assert cluster.list(JOB).items == []


@pytest.mark.parametrize("naming", [lambda name: job(queue=name), lambda name: job(metadata={"namespace": name})])
def test_a_refusal_does_not_tell_what_another_tenant_has(teams, naming):
    real, unreal = (str(refusal_of(teams.member, naming(name))) for name in ("speech", "nobody"))
    assert real.replace("speech", "nobody") == unreal


def test_what_an_admin_has_allowed_is_taken(teams, cluster):
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 9})
    cluster.create(NAMESPACE_QUEUE, {"metadata": {"namespace": "vision", "name": "exp"}, "spec": {}})
    settings = {"priority_classes": ["high"], "service_accounts": ["trainer"]}
    update_tenant(actor=teams.admin, name="vision", settings=settings, seen_version="1")

    document = job(pod_spec(serviceAccountName="trainer"), priorityClassName="high", queue="namespace/exp")

    assert submit_job(actor=teams.member, documents=document).row.queue == "vision/exp"


def test_a_tenant_with_no_quota_cannot_submit(teams):
    delete_quota(actor=teams.admin, name="vision")
    assert "no quota" in refusal_of(teams.member, job())["spec.queue"][0]


def test_an_admin_is_not_confined(teams):
    document = job(pod_spec(hostNetwork=True), metadata={"namespace": "vision"})
    assert submit_job(actor=teams.admin, documents=document).row.name == "train"


def test_only_its_own_tenant_acts_on_a_job(teams, cluster):
    submit_job(actor=teams.owner, documents=job())
    train = {"namespace": "vision", "name": "train"}
    teams.other_tenant.memberships.create(user=teams.viewer)
    for actor, error in ((teams.other_owner, Job.DoesNotExist), (teams.viewer, PermissionDenied)):
        with pytest.raises(error):
            delete_job(actor=actor, **train)

    with controllers_on(cluster):
        suspend_job(actor=teams.member, **train)
    delete_job(actor=teams.member, **train)

    assert [each.action for each in AuditEntry.objects.filter(tenant=teams.tenant)] == ["delete", "suspend", "submit"]


@pytest.mark.parametrize("field", FORBIDDEN)
def test_the_baseline_rules_name_the_field(field):
    assert [each.field for each in baseline_problems(FORBIDDEN[field], "")] == [field]


@pytest.mark.parametrize("template", [ALLOWED, {"spec": {"containers": 3, "volumes": [None], "securityContext": "x"}}])
def test_the_baseline_rules_pass_the_rest(template):
    assert list(baseline_problems(template, "")) == []


def test_a_tenant_with_no_quota_is_confined_until_it_has_one(teams, cluster):
    def outcome():
        queues = [
            each for each in map(json.loads, cluster.list(QUEUE).items) if each["metadata"]["name"].endswith("vision")
        ]
        state = state_of(nodes(1), *queues, gang("j", namespace="vision"))
        return [each["metadata"]["name"] for each in queues], len(schedule(state, default_config(), NOW).bindings)

    delete_quota(actor=teams.admin, name="vision")
    assert outcome() == (["no-quota.vision"], 0)

    cluster.delete(QUEUE, "", "no-quota.vision")
    assert recover_queues(cluster) == []
    assert outcome() == (["no-quota.vision"], 0)

    create_quota(actor=teams.admin, tenant="vision", name="vision", settings={})
    assert outcome() == (["vision"], 1)


def test_waiting_work_does_not_keep_a_tenant_with_no_quota(teams, cluster):
    delete_quota(actor=teams.admin, name="vision")
    cluster.create(JOB, job(metadata={"namespace": "vision"}))

    delete_tenant(actor=teams.admin, name="vision")

    assert not [each for each in cluster.list(QUEUE).items if b"vision" in bytes(each)]
