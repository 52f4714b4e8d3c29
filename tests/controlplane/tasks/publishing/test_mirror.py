from collections import defaultdict
from dataclasses import replace
from itertools import count

import pytest
from django.db import OperationalError, connection
from django.db.models.signals import post_save
from django.test.utils import CaptureQueriesContext

from controlplane.cluster.cache import Store
from controlplane.db.mirror.models import LARGEST_COUNT, Job, Node, Pod, Queue, Revision, SchedulerHealth
from controlplane.runtime.health import Health
from controlplane.tasks.publishing import mirror as publishing
from controlplane.tasks.publishing.mirror import MirrorWriter
from scheduler.manifests.amounts import pod_request
from scheduler.manifests.codec import read
from scheduler.manifests.gpus import Holding
from scheduler.manifests.kinds import JOB, NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import GPU, GROUP_NAME, TASK_SPEC
from scheduler.plan.reports import Changes, JobReport, NodeReport, QueueReport
from scheduler.reasons.gang import GroupMissing, PodsBeingMade, TooFewPods
from scheduler.reasons.health import GangBroken
from tests.support.mirror import job_row, node_row, queue_row
from tests.support.workloads import pod_spec

pytestmark = pytest.mark.django_db

HEALTH = Health("worker", True, False, 1_700_000_000.0, 0.01, 3, 0, ())
OWNER = {"apiVersion": JOB.api_version, "kind": "Job", "name": "train", "uid": "u-train", "controller": True}
JOB_SPEC = {"queue": "ml", "minAvailable": 2, "tasks": [{"replicas": 2, "template": {"spec": pod_spec(8)}}]}


class World:
    """Real stores, filled by hand rather than by watches."""

    def __init__(self):
        self.stores, self.versions = {}, count(10)
        self.publisher = MirrorWriter(self)

    def store(self, kind):
        if kind not in self.stores:
            self.stores[kind] = Store(kind)
            self.stores[kind].replace([])
        return self.stores[kind]

    def put(self, kind, name, meta=None, **fields):
        metadata = {"name": name, "uid": f"u-{name}", "resourceVersion": str(next(self.versions))}
        metadata |= {"namespace": "team" * kind.namespaced, "creationTimestamp": "2025-01-01T00:00:00Z"}
        obj = read(kind, {"metadata": metadata | (meta or {}), **fields})
        self.stores[kind].put(obj)
        if kind is POD and getattr(obj, "spec", None) and obj.spec.node_name:
            holding = Holding.of(pod_request(obj.spec), {}, "")
            self.publisher.offer(Changes(holdings={obj.metadata.uid: holding}))
        return obj

    def report(self, name, **fields):
        blank = defaultdict(int, namespace="team", name=name, uid=f"u-{name}", queue="ml", phase="Pending")
        blank |= {"min_member": 2, "waiting_pods": (), "allocated": {}, "pending": {}, "reasons": ()}
        blank |= {
            "user": "",
            "gpus": {"": gpus * 1000} if (gpus := fields.get("allocated", {}).get(GPU)) else {},
        } | fields
        report = JobReport(*(blank[field] for field in JobReport.__struct_fields__))
        self.publisher.offer(Changes(jobs={f"team/{name}": report}))

    def flush(self, keep_going=lambda: True):
        self.publisher.flush(HEALTH, keep_going)

    def job(self):
        self.flush()
        return Job.objects.get()


@pytest.fixture
def world():
    world = World()
    yield world
    world.publisher.close()


def test_a_job_and_its_group_are_one_row_that_outlives_the_group(world):
    group = world.put(POD_GROUP, "train-u-train", {"ownerReferences": [OWNER]})
    world.flush()
    world.put(JOB, "train", spec=JOB_SPEC)
    world.report("train-u-train", pending={GPU: 16}, reasons=(TooFewPods(1, 2),))
    job = world.job()
    assert (job.name, job.kind, job.state, job.queue, job.gpus) == ("train", "Job", "waiting", "ml", 16)
    assert (job.reason_code, job.reasons) == ("TooFewPods", [TooFewPods(1, 2).as_data()])
    assert job.manifest["spec"] == JOB_SPEC

    ran = {"conditions": [{"status": "Running", "lastTransitionTime": "2025-01-01T00:01:00Z"}]}
    world.put(JOB, "train", spec=JOB_SPEC, status=ran | {"state": {"phase": "Running"}})
    world.report("train-u-train", started=True, ready=2, allocated={GPU: 16})
    job = world.job()
    assert (job.state, job.ready, job.gpus_held, job.wait.seconds, job.reasons) == ("running", 2, 16, 60, [])

    state = {"phase": "Completed", "lastTransitionTime": "2025-01-01T01:00:00Z"}
    done = world.put(JOB, "train", spec=JOB_SPEC, status={"state": state, "succeeded": 2})
    world.stores[POD_GROUP].remove(group)
    world.report("train-u-train", uid="", succeeded=2, ready=2)
    job = world.job()
    assert (job.state, job.gpus, job.gpus_held, job.ended_at.hour, job.wait.seconds) == ("succeeded", 16, 0, 1, 60)
    assert [(each["state"], each["note"]) for each in job.timeline] == [
        ("waiting", "Gang is incomplete"),
        ("running", ""),
        ("succeeded", ""),
    ]

    world.stores[JOB].remove(done)
    world.publisher.offer(Changes(jobs={"team/train-u-train": None}))
    world.flush()
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("report", "state"),
    [
        ({"waiting_pods": ("a",)}, "waiting"),
        ({"started": True, "ready": 2, "running": 1, "succeeded": 1}, "running"),
        ({"started": True, "ready": 2, "succeeded": 2, "phase": "Completed"}, "succeeded"),
        ({"failed": 2, "reasons": (TooFewPods(0, 2),)}, "failed"),
        ({"failed": 1, "waiting_pods": ("a",)}, "waiting"),
    ],
)
def test_a_bare_group_takes_its_state_from_its_pods(world, report, state):
    world.put(POD_GROUP, "gang", spec={"minMember": 2})
    world.report("gang", **report)
    assert world.job().state == state


@pytest.mark.parametrize(
    ("fields", "state", "code", "words"),
    [
        ({"spec": {"minAvailable": "two"}}, "waiting", "SetAside", "spec.minAvailable"),
        ({"status": {"state": {"reason": "InvalidJob", "message": "no tasks"}}}, "waiting", "HeldBack", "no tasks"),
        ({"status": {"state": {"phase": "Aborted"}}}, "suspended", "", ""),
    ],
)
def test_a_job_that_the_scheduler_never_sees_is_shown_too(world, fields, state, code, words):
    world.put(JOB, "train", **fields)
    job = world.job()
    assert (job.state, job.reason_code) == (state, code)
    assert words in "".join(reason["message"] for reason in job.reasons)


@pytest.mark.parametrize(("said", "leading"), [("FailedCreate", "HeldBack"), ("NotEnoughResources", "TooFewPods")])
def test_the_controllers_own_reason_leads_but_its_echo_does_not(world, said, leading):
    world.put(JOB, "train", spec=JOB_SPEC, status={"state": {"reason": said, "message": "words"}})
    world.put(POD_GROUP, "train-u-train", {"ownerReferences": [OWNER]})
    world.report("train-u-train", reasons=(TooFewPods(0, 2),))
    assert world.job().reason_code == leading


def test_pods_without_their_group_are_a_job(world):
    world.put(POD, "p", {"annotations": {GROUP_NAME: "lost", TASK_SPEC: "worker"}}, spec=pod_spec(4, nodeName="n"))
    world.put(POD, "of-another-scheduler")
    world.report("lost", uid="", reasons=(GroupMissing("lost"),))

    job = world.job()

    assert (job.name, job.reason_code, job.manifest) == ("lost", "GroupMissing", {})
    assert Pod.objects.values_list("group", "task", "node", "gpus").get() == (job.group, "worker", "n", 4)


def test_a_job_and_a_bare_group_may_share_a_name(world):
    world.put(JOB, "train", spec=JOB_SPEC)
    world.put(POD_GROUP, "train")
    world.flush()
    assert sorted(Job.objects.values_list("kind", flat=True)) == ["Job", "PodGroup"]


@pytest.mark.parametrize(
    ("spec", "allocatable", "expected"),
    [
        ({}, 8, ("ready", 5, 0)),
        ({}, 7, ("ready", 4, 1)),
        ({"unschedulable": True}, 8, ("cordoned", 0, 5)),
        ({}, "many", ("unreadable", 0, 5)),
    ],
)
def test_a_nodes_spare_gpus_are_free_or_unavailable(world, spec, allocatable, expected):
    world.put(NODE, "n", spec=spec, status={"capacity": {GPU: 8}, "allocatable": {GPU: allocatable}})
    usable = 8000 if allocatable == "many" else int(allocatable) * 1000
    report = NodeReport("n", {GPU: 8}, {GPU: 3}, True, False, gpus=usable, gpus_held=3000)
    world.publisher.offer(Changes(nodes={"n": report}))
    world.flush()
    assert Node.objects.values_list("state", "gpus_free", "gpus_unavailable").get() == expected


def test_huge_amounts_and_odd_text_are_stored(world):
    odd = "a\0b" + "".join(map(str, range(3000)))
    world.put(QUEUE, "ml", spec={"capability": {"cpu": "8E"}})
    world.publisher.offer(Changes(queues={"ml": QueueReport("ml", {}, {}, {GPU: 2**70}, {})}))
    world.put(POD_GROUP, "gang", {"annotations": {"note": "\0 \\u0000"}}, spec={"queue": odd})
    world.put(POD, "p", {"annotations": {GROUP_NAME: odd}})
    world.report("gang", pending={GPU: 2**70})

    job = world.job()

    assert (job.gpus, job.requested) == (LARGEST_COUNT, {GPU: 2**70})
    assert job.manifest["metadata"]["annotations"] == {"note": "\ufffd \\u0000"}
    assert Queue.objects.values_list("capability", "pending").get() == ({"cpu": 8 * 10**21}, {GPU: 2**70})


def test_the_first_flush_removes_what_went_meanwhile_but_only_after_the_listings(world):
    queue_row("old"), node_row("old"), job_row("old")
    world.stores[POD].synced.clear()
    world.flush()
    assert Queue.objects.exists()

    world.stores[POD].synced.set()
    world.flush()
    assert not (Queue.objects.exists() or Node.objects.exists() or Job.objects.exists())


def test_a_listing_that_comes_in_during_a_flush_is_not_taken_for_written(world):
    def list_groups(**_):
        world.put(POD_GROUP, "hero")
        world.stores[POD_GROUP].synced.set()

    world.stores[POD_GROUP].synced.clear()
    post_save.connect(list_groups, sender=SchedulerHealth)
    try:
        world.flush()
    finally:
        post_save.disconnect(list_groups, sender=SchedulerHealth)

    assert not world.publisher.caught_up
    assert world.job().name == "hero" and world.publisher.caught_up


@pytest.mark.parametrize(("uid", "weight"), [("u-ml", 9), ("of-an-earlier-cluster", 2)])
def test_a_newer_version_of_the_same_object_stays(world, uid, weight):
    queue_row("ml", uid=uid, version=500, weight=9)
    world.put(QUEUE, "ml", spec={"weight": 2})
    world.flush()
    assert Queue.objects.get().weight == weight


def test_only_a_real_change_raises_the_revision(world, django_assert_num_queries, monkeypatch):
    monkeypatch.setattr("controlplane.tasks.publishing.health.INTERVAL_S", 3600)
    world.put(POD_GROUP, "gang")
    world.report("gang")
    world.flush()
    revision = Revision.objects.get().number
    with django_assert_num_queries(0):
        world.flush()
    world.report("gang")
    world.flush()
    assert Revision.objects.get().number == revision

    world.report("gang", ready=1)
    world.flush()
    assert Revision.objects.get().number > revision


def test_a_flush_that_stops_or_fails_loses_nothing(world):
    def down(*_):
        raise OperationalError("down")

    for index in range(600):
        world.put(NODE, f"n{index}")
    world.flush(iter([True, False]).__next__)
    assert Node.objects.count() == publishing.BATCH_ROWS
    with connection.execute_wrapper(down), pytest.raises(OperationalError):
        world.flush()

    with CaptureQueriesContext(connection) as queries:
        world.flush()
    assert Node.objects.count() == 600
    assert len(queries) < 20


def test_an_emptied_database_is_filled_again(world, monkeypatch):
    monkeypatch.setattr("controlplane.tasks.publishing.health.INTERVAL_S", 0)
    world.put(NODE, "n")
    world.flush()
    Node.objects.all().delete(), SchedulerHealth.objects.all().delete()

    world.flush()
    world.publisher.flush(replace(HEALTH, problems=("Slow.",)), lambda: True)

    assert Node.objects.exists()
    assert SchedulerHealth.objects.get().problems == ["Slow."]


@pytest.mark.parametrize(
    ("name", "kind", "owner", "shown"),
    [
        ("podgroup-o", "ReplicaSet", "web-5d8f7c9b6d", ("web", "Deployment/web")),
        ("podgroup-o", "ReplicaSet", "web-server", ("web-server", "ReplicaSet/web-server")),
        ("podgroup-o", "StatefulSet", "db", ("db", "StatefulSet/db")),
        ("spark-pi-pg", "SparkApplication", "pi", ("pi", "SparkApplication/pi")),
        ("ray-train-pg", "RayJob", "train", ("train", "RayJob/train")),
        ("stage-2", "Workflow", "nightly", ("stage-2", "Workflow/nightly")),
    ],
)
def test_a_generated_group_goes_by_its_owners_name(world, name, kind, owner, shown):
    world.put(POD_GROUP, name, {"ownerReferences": [{"kind": kind, "name": owner, "uid": "o", "controller": True}]})
    job = world.job()
    assert (job.title, job.owner) == shown


def test_a_job_has_its_maker_retries_and_tasks(world):
    status = {
        "state": {"phase": "Restarting"},
        "retryCount": 1,
        "taskStatusCount": {"default0": {"phase": {"Failed": 1}}},
    }
    world.put(
        JOB,
        "train",
        {"ownerReferences": [OWNER | {"kind": "CronJob", "name": "nightly"}]},
        spec=JOB_SPEC,
        status=status,
    )
    job = world.job()
    assert (job.state, job.owner, job.retries, job.max_retry) == ("restarting", "CronJob/nightly", 1, 3)
    assert job.tasks == [{"name": "default0", "replicas": 2, "minimum": 2, "depends_on": [], "pods": {"Failed": 1}}]


def test_making_pods_is_no_entry_in_the_timeline(world):
    world.put(POD_GROUP, "train")
    for reason in (TooFewPods(0, 2), PodsBeingMade(1, 2)):
        world.report("train", reasons=(reason,))
        assert [entry["note"] for entry in world.job().timeline] == [TooFewPods.title]


@pytest.mark.parametrize(("effect", "tainted"), [("NoSchedule", 8), ("PreferNoSchedule", 0)])
def test_free_gpus_behind_a_taint_are_counted(world, effect, tainted):
    status = {"allocatable": {GPU: 8}, "conditions": [{"type": "Ready", "status": "True"}]}
    world.put(NODE, "n", spec={"taints": [{"key": "k", "effect": effect}]}, status=status)
    world.flush()
    assert Node.objects.values_list("gpus_free", "gpus_tainted").get() == (8, tainted)


def test_a_restart_that_was_too_quick_to_see_is_in_the_timeline(world):
    for retries in (0, 1, 1):
        world.put(
            JOB, "train", spec=JOB_SPEC, status={"state": {"phase": "Running"}, "running": 2, "retryCount": retries}
        )
        timeline = world.job().timeline
    assert [(each["state"], each["note"]) for each in timeline[1:]] == [
        ("running", ""),
        ("restarting", "Retry 1"),
        ("running", ""),
    ]


def test_that_a_gang_is_broken_leads_its_reasons():
    world = World()
    world.put(POD_GROUP, "train", spec={"minMember": 2})
    world.report("train", reasons=(TooFewPods(1, 2), GangBroken(1, 2, 0)))

    assert [each["code"] for each in world.job().reasons] == ["GangBroken", "TooFewPods"]


@pytest.mark.parametrize(("owners", "state"), [([], "failed"), ([OWNER | {"apiVersion": "batch/v1"}], "waiting")])
def test_a_group_whose_evicted_pods_nobody_makes_again_has_failed_until_it_gets_new_ones(world, owners, state):
    world.put(POD_GROUP, "train", spec={"minMember": 2})
    meta = {"annotations": {GROUP_NAME: "train"}, "ownerReferences": owners}
    evicted = world.put(POD, "w", meta, status={"conditions": [{"type": "DisruptionTarget", "status": "True"}]})
    world.stores[POD].remove(evicted)
    world.report("train", reasons=(TooFewPods(0, 2),))
    assert world.job().state == state

    world.publisher = MirrorWriter(world)
    world.report("train", reasons=(TooFewPods(0, 2),))
    assert world.job().state == state

    world.put(POD, "again", meta)
    world.report("train", waiting_pods=("again",), reasons=(TooFewPods(1, 2),))
    assert world.job().state == "waiting"


def test_a_job_that_asks_for_less_as_its_pods_succeed_keeps_its_size(world):
    world.put(POD_GROUP, "sweep", spec={"minResources": {GPU: "8"}})
    world.report("sweep", ready=4, allocated={GPU: 8})
    world.flush()

    world.put(POD_GROUP, "sweep", spec={"minResources": {GPU: "2"}})
    world.report("sweep", ready=4, succeeded=3, allocated={GPU: 2})
    world.flush()

    assert Job.objects.get().gpus == 8
