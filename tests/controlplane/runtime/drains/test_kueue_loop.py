"""The role `kueue-drains` on the sandbox, where the test plays Kueue."""

import pytest

from controlplane.cli import release
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Conflict
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job, SchedulerHealth
from controlplane.runtime import leadership, publishing
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.drains import kueue_loop
from controlplane.runtime.drains.workload_status import requeue
from controlplane.runtime.worker import Runtime
from controlplane.tasks.publishing.kueue_heroes import kueue_publishers_for
from scheduler.kueue.manifests import NOTE, REMINDER, WORKLOAD
from scheduler.kueue.view import VIEWED
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import NODE, POD
from tests.support import kueue
from tests.support.rest import Rest
from tests.support.waiting import eventually


def create(cluster, *documents):
    for each in documents:
        kind = next(kind for kind in VIEWED if kind.name == each["kind"])
        meta = cluster.create(kind, each)["metadata"]
        if kind is WORKLOAD:
            cluster.patch(kind, meta["namespace"], meta["name"], {"status": each["status"]}, status=True)


def told(cluster, name):
    return kueue.told(cluster.get(WORKLOAD, "default", name))


def tainted(cluster):
    return kueue.tainted(objects(cluster, NODE))


def admit_the_hero(cluster):
    cluster.patch(WORKLOAD, "default", "on-b", {"status": {"admission": None}}, status=True)
    admission = kueue.admission("flagship", 8, ["b0", "b1"])
    cluster.patch(WORKLOAD, "default", "big", {"status": {"admission": admission}}, status=True)
    for host in ("b0", "b1"):
        cluster.create(POD, kueue.pod_of("big", 8, host))


@pytest.fixture
def run(sandbox, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.05)
    monkeypatch.setattr(publishing, "FLUSH_S", 0.02)
    monkeypatch.setattr(kueue_loop, "REST_S", 0.01)
    monkeypatch.setattr(kueue_loop, "SETTLE_S", 0.03)
    create(sandbox, *kueue.rack_nodes(), *kueue.kueue_setup(), kueue.hero())
    create(sandbox, kueue.admitted("on-a", 4, "a0"), kueue.admitted("on-b", 2, "b0"))
    runtimes = []

    def run(cluster=sandbox, role="kueue-drains"):
        runtimes.append(runtime := Runtime(cluster, identity="a", config_file=ConfigFile(None), roles=[role]))
        runtime.start()
        return runtime

    yield run
    for runtime in runtimes:
        runtime.stop()


def test_a_drain_survives_a_kill_after_each_write(sandbox, run):
    def one_write():
        runtime = run(mortal := kueue.Mortal(sandbox))
        eventually(lambda: mortal.is_dead)
        runtime.stop()

    while not told(sandbox, "on-b"):
        one_write()
    assert tainted(sandbox) == ["b0", "b1"]
    admit_the_hero(sandbox)
    while tainted(sandbox) or told(sandbox, "big"):
        one_write()

    assert told(sandbox, "on-a") == {}
    assert all(each["spec"].get("active", True) for each in objects(sandbox, WORKLOAD))


def test_kueue_is_reminded_by_a_node_that_changes_and_changes_back(sandbox, run):
    sandbox.delete(WORKLOAD, "default", "on-b")
    changes = iter(watch := sandbox.watch(NODE, sandbox.list(NODE).version))

    run()

    seen = [REMINDER.encode() in bytes(next(changes).object) for _ in range(2)]
    watch.close()
    assert (seen, tainted(sandbox)) == ([True, False], [])


def test_kueue_is_reminded_of_the_victims_when_the_hero_has_ended(sandbox, run):
    run()
    eventually(lambda: told(sandbox, "on-b"))
    admit_the_hero(sandbox)
    eventually(lambda: not (tainted(sandbox) or told(sandbox, "big")))
    eventually(lambda: not any(each["metadata"].get("annotations") for each in objects(sandbox, NODE)))
    before = [each["metadata"]["resourceVersion"] for each in objects(sandbox, NODE)]

    sandbox.delete(WORKLOAD, "default", "big")

    eventually(lambda: before != [each["metadata"]["resourceVersion"] for each in objects(sandbox, NODE)])


def test_a_hero_that_goes_while_no_worker_runs_leaves_no_taint(sandbox, run):
    runtime = run()
    eventually(lambda: tainted(sandbox))
    runtime.stop()
    sandbox.delete(WORKLOAD, "default", "big")

    run()

    eventually(lambda: not tainted(sandbox))


def test_the_schedulers_janitor_leaves_its_taints_and_release_lifts_them(sandbox, run):
    runtime = run()
    eventually(lambda: told(sandbox, "on-b") and NOTE in told(sandbox, "big"))
    runtime.stop()
    scheduler = run(role="scheduler")
    eventually(lambda: scheduler.caught_up)
    assert scheduler.metrics.registry.get_sample_value("hero_drain_marks_waiting") == 0
    scheduler.stop()
    assert tainted(sandbox) == ["b0", "b1"]

    for step in release.steps(sandbox):
        step.take()

    assert (tainted(sandbox), told(sandbox, "big")) == ([], {})
    assert not any(each["metadata"].get("annotations") for each in objects(sandbox, NODE))


def test_a_victim_that_its_user_has_deactivated_meanwhile_is_left_alone(sandbox, run):
    seen = read(WORKLOAD, sandbox.get(WORKLOAD, "default", "on-b"))
    sandbox.patch(WORKLOAD, "default", "on-b", {"spec": {"active": False}})

    with pytest.raises(Conflict):
        requeue(sandbox, seen, "Evicted.")

    assert told(sandbox, "on-b") == {}


@pytest.mark.django_db(transaction=True)
def test_with_a_database_an_admin_sees_the_drain_and_cancels_it(sandbox, run, cast, cluster):
    api, pages = Rest(cast.api("admin")), cast.browser("admin")
    runtime = run()
    runtime.publish_with(kueue_publishers_for(runtime))
    eventually(lambda: Job.objects.filter(drain_state="evicting") and Drain.objects.filter(gpus=2))

    (listed,) = api.get("drains/")["results"]
    assert (listed["kind"], listed["gpus"], listed["drain"]["domain"]) == ("Workload", 16, "gpu/b")
    assert "default/on-b" in pages.get("/drains/").text
    assert SchedulerHealth.objects.get().for_kueue
    assert "gpu/b is being drained" in pages.get("/jobs/default/big/?kind=Workload").text

    answer = cast.api("admin").post("/api/v1/drains/default/big/cancel/")

    assert answer.status_code in (200, 202)
    eventually(lambda: not tainted(sandbox) and Drain.objects.get().outcome == "cancelled")
