from datetime import timedelta

import pytest
from django.contrib.auth.models import AnonymousUser
from django.utils import timezone

from controlplane.cluster.port import Unavailable
from controlplane.db.mirror.models import Job
from controlplane.selectors.hardware.nodes import GpuCounts, gpu_totals, gpus_by_model, list_nodes
from controlplane.selectors.overview import longest_waits, pending_demand, scheduler_health
from controlplane.selectors.sharing.queues import list_queues, queue_job_counts
from controlplane.selectors.workloads.events import job_events
from controlplane.selectors.workloads.jobs import (
    Placement,
    get_job,
    group_counts,
    job_facets,
    job_placement,
    job_pods,
    list_jobs,
)
from scheduler.manifests.kinds import EVENT
from scheduler.reasons.gang import GroupMissing, TooFewPods
from tests.support.mirror import health_row, job_row, node_row, pod_row, queue_row


@pytest.fixture
def jobs(db):
    job_row("new", age=10, gpus=4, reasons=[TooFewPods(1, 2)])
    job_row("old", age=500, queue="ml", reasons=[TooFewPods(0, 2)])
    job_row("lost", age=100, namespace="lab", gpus=1, reasons=[GroupMissing("lost")])
    job_row("busy", age=900, state="running", gpus=2, waited=timedelta(seconds=50))
    job_row("cancelled", age=999, state="terminated", gpus=3, ended_at=timezone.now())


@pytest.mark.parametrize(
    ("filters", "names"),
    [
        ({}, "new lost old busy cancelled"),
        ({"state": "waiting", "namespace": "team"}, "new old"),
        ({"queue": "ml"}, "old"),
        ({"reason": "GroupMissing"}, "lost"),
        ({"search": " LAB/lo"}, "lost"),
        ({"search": "%"}, ""),
        ({"queue": "a\0"}, ""),
        ({"ordering": "-wait"}, "old lost busy new cancelled"),
        ({"ordering": "gpus"}, "lost busy cancelled new old"),
        ({"ordering": "manifest"}, "new lost old busy cancelled"),
    ],
)
def test_jobs_are_filtered_and_ordered(cast, jobs, filters, names):
    assert [job.name for job in list_jobs(actor=cast.viewer, **filters)] == names.split()


def test_waiting_jobs_are_summed_by_reason_and_queue(cast, jobs):
    actor = cast.viewer
    demand = [(each.code, each.jobs, each.gpus) for each in pending_demand(actor=actor)]
    assert demand == [("TooFewPods", 2, 12), ("GroupMissing", 1, 1)]
    assert [job.name for job in longest_waits(actor=actor, limit=2)] == ["old", "lost"]
    assert group_counts(list_jobs(actor=actor))["waiting"] == 3
    assert queue_job_counts(actor=actor)["ml"] == {"waiting": 1}
    assert job_facets(actor=actor).namespaces == ["lab", "team"]


def test_gpus_are_summed_by_model(cast):
    node_row("a", allocated=3), node_row("b", state="cordoned", allocated=1), node_row("c", gpus=2, gpu_model="T4")
    node_row("cpu", gpus=0, gpu_model="")
    assert gpu_totals(actor=cast.viewer) == GpuCounts(4, 18, 4, 7, 7)
    assert gpus_by_model(actor=cast.viewer) == [
        GpuCounts(2, 16, 4, 5, 7, "H100"),
        GpuCounts(1, 2, 0, 2, 0, "T4"),
    ]
    assert [node.name for node in list_nodes(actor=cast.viewer, gpus="unavailable")] == ["b"]


def test_pods_are_in_natural_order_and_summed_by_node(cast):
    job = job_row("train")
    pod_row(job, "w-10", node="a", gpus=2), pod_row(job, "w-2", node="a", gpus=2), pod_row(job, "w-3")
    assert [pod.name for pod in job_pods(actor=cast.viewer, job=job)] == ["w-2", "w-3", "w-10"]
    assert job_placement(actor=cast.viewer, job=job) == [Placement("a", 2, 4)]


def test_the_live_leaders_health_wins(cast):
    health_row("dead", age=300), health_row("leader", age=3), health_row("standby", leading=False)
    assert scheduler_health(actor=cast.viewer).identity == "leader"


def test_strangers_and_deactivated_users_see_nothing(cast, jobs):
    queue_row("ml"), node_row("n")
    cast.admin.is_active = False
    for actor in (AnonymousUser(), cast.admin):
        for selector in (list_jobs, list_queues, list_nodes, pending_demand):
            assert not selector(actor=actor)
        with pytest.raises(Job.DoesNotExist):
            get_job(actor=actor, namespace="team", name="old")


def test_events_come_from_the_cluster_which_may_be_down(cast, cluster, monkeypatch):
    job = job_row("train", namespace="default", group="train-1")
    subjects = [("Job", "train", job.uid), ("PodGroup", "train-1", "g"), ("Job", "train", "earlier")]
    for index, subject in enumerate(subjects):
        event = {"involvedObject": dict(zip(("kind", "name", "uid"), subject, strict=True)), "reason": f"R{index}"}
        metadata = {"namespace": "default", "name": f"e{index}"}
        cluster.create(EVENT, event | {"metadata": metadata, "lastTimestamp": f"2025-01-01T00:00:0{index}Z"})
    assert [event.reason for event in job_events(actor=cast.viewer, job=job).events] == ["R1", "R0"]

    def down(*_, **__):
        raise Unavailable(0, "connection refused")

    monkeypatch.setattr(cluster, "list", down)
    assert "connection refused" in job_events(actor=cast.viewer, job=job).error
