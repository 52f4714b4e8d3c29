"""Ordinary manifests cannot step around a tenant's quota."""

import pytest

from controlplane.admission.review import Admission
from controlplane.cluster.port import Refused
from controlplane.sandbox import Sandbox
from scheduler.manifests import kinds
from scheduler.manifests.meta import ObjectMeta
from tests.support.builders import group, queue, volcano_job


@pytest.fixture
def admission():
    cluster = Sandbox()
    for name, team in (("first", "a"), ("second", "a"), ("theirs", "b")):
        cluster.create(kinds.QUEUE, queue(name, labels={"pumice.dev/tenant": team}, allowedNamespaces=[team]))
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
        admission.require_queue("Job", naming(namespace, name))
    for name in ("theirs", "secnod"):
        with pytest.raises(Refused, match=f"Job etl: scheduling.volcano.sh/queue-name: .*may not use queue {name}"):
            admission.require_queue("Job", naming("a", name))
