"""Ordinary manifests cannot step around a tenant's quota."""

import pytest

from controlplane.admission.review import Admission
from controlplane.cluster.port import Refused
from controlplane.sandbox import Sandbox
from scheduler.job_queueing.built_in import BUILT_IN
from scheduler.manifests import kinds
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import ObjectMeta
from scheduler.manifests.names import GROUP_NAME, MAX_RUNTIME, POD_QUEUE_NAME, TENANT_QUEUE_SUSPENDED
from tests.support.builders import group, queue, volcano_job
from tests.support.queueing import gpu_job


@pytest.fixture
def admission():
    cluster = Sandbox()
    for name, team in (("first", "a"), ("second", "a"), ("theirs", "b")):
        cluster.create(kinds.QUEUE, queue(name, labels={"pumice.dev/tenant": team}, allowedNamespaces=[team]))
    cluster.patch(kinds.QUEUE, "", "first", {"metadata": {"annotations": {TENANT_QUEUE_SUSPENDED: "true"}}})
    return Admission(cluster)


@pytest.mark.parametrize(
    ("phase", "change", "words"),
    [
        ("Inqueue", {"queue": "theirs"}, "may not use queue theirs"),
        ("Running", {"queue": "second"}, "cannot change its queue while it runs"),
        ("Inqueue", {"priorityClassName": "top"}, "top is not allowed"),
    ],
)
def test_a_group_is_judged_again_when_its_queue_or_class_changes(admission, phase, change, words):
    old = group("g", namespace="a", queue="first", phase=phase)

    with pytest.raises(Refused, match=words):
        admission.review(kinds.POD_GROUP, "UPDATE", old | {"spec": old["spec"] | change}, old)


def test_a_waiting_group_may_move_to_another_queue_of_its_tenant(admission):
    old = group("g", namespace="a", queue="first", phase="Inqueue")
    new = old | {"spec": old["spec"] | {"queue": "second"}}

    assert admission.review(kinds.POD_GROUP, "UPDATE", new, old) == new


def test_a_tenants_job_cannot_name_its_node(admission):
    job = volcano_job("j", queue="first")
    job["metadata"]["namespace"] = "a"
    job["spec"]["tasks"][0]["template"]["spec"]["nodeName"] = "n"

    with pytest.raises(Refused, match=r"nodeName: a tenant's pods must be scheduled"):
        admission.review(kinds.JOB, "CREATE", job, None)


def test_a_tenants_workload_of_any_kind_names_only_a_queue_that_it_may_use(admission):
    def naming(namespace, name):
        return ObjectMeta(name="etl", namespace=namespace, labels={"scheduling.volcano.sh/queue-name": name})

    for namespace, name in (("a", "second"), ("a", "default"), ("no-tenants", "missing")):
        admission.review_workload({"kind": "Job"}, naming(namespace, name))
    for name in ("theirs", "secnod"):
        with pytest.raises(Refused, match=f"Job etl: scheduling.volcano.sh/queue-name: .*may not use queue {name}"):
            admission.review_workload({"kind": "Job"}, naming("a", name))


@pytest.mark.parametrize(
    ("template", "words"),
    [
        ({"metadata": {"annotations": {POD_QUEUE_NAME: "theirs"}}}, "queue-name: .*may not use queue theirs"),
        ({"metadata": {"labels": {POD_QUEUE_NAME: "secnod"}}}, "queue-name: .*may not use queue secnod"),
        ({"spec": {"priorityClassName": "top"}}, "priorityClassName top: .*not allowed"),
        ({"metadata": {"annotations": {MAX_RUNTIME: "banana"}}}, "max-runtime.*banana"),
    ],
)
def test_a_job_that_would_get_a_group_is_judged_by_its_templates_too(admission, template, words):
    def create(namespace, scheduler="default-scheduler", suspend=True):
        job = merged(gpu_job("etl", pod={"schedulerName": scheduler}), {"spec": {"template": template}})
        job["spec"]["suspend"] = suspend
        admission.review_workload(job, ObjectMeta(name="etl", namespace=namespace))

    for given in ({}, {"scheduler": "volcano", "suspend": False}):
        with pytest.raises(Refused, match=f"Job etl: .*{words}"):
            create("a", **given)
    create("a", suspend=False)
    create("b")
    create("no-tenants", "volcano")


def test_a_jobs_time_limit_is_judged_by_the_queue_that_it_would_go_to():
    cluster = Sandbox()
    for name, most in (("first", "1h"), ("long", "48h")):
        marks = {"labels": {"pumice.dev/tenant": "a"}, "annotations": {MAX_RUNTIME: most}}
        cluster.create(kinds.QUEUE, queue(name, allowedNamespaces=["a"], **marks))

    def create(**template):
        job = merged(gpu_job("etl", pod={"schedulerName": "volcano"}), {"spec": {"template": template}})
        meta = ObjectMeta(name="etl", namespace="a", annotations={MAX_RUNTIME: "10h"})
        Admission(cluster).review_workload(job, meta)

    with pytest.raises(Refused, match="more than the 1h"):
        create()
    create(metadata={"annotations": {GROUP_NAME: "its-own"}})
    cluster.create(kinds.NAMESPACE, {"metadata": {"name": "a", "annotations": {POD_QUEUE_NAME: "long"}}})
    create()


@pytest.mark.parametrize("kind", BUILT_IN, ids=lambda kind: f"{kind.api_version}/{kind.name}")
@pytest.mark.parametrize("spec", [None, {"suspend": True, "runPolicy": {"suspend": True}}, {"replicatedJobs": "x"}])
def test_a_job_whose_pods_cannot_be_read_is_judged_by_its_own_label(admission, kind, spec):
    document = {"apiVersion": kind.api_version, "kind": kind.name, "spec": spec}

    admission.review_workload(document, ObjectMeta(name="etl", namespace="a"))
    with pytest.raises(Refused, match="may not use queue theirs"):
        admission.review_workload(document, ObjectMeta(name="etl", namespace="a", labels={POD_QUEUE_NAME: "theirs"}))
