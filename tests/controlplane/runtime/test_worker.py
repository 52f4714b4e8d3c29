"""The whole runtime, with the real engine, on the sandbox."""

import json
import threading
import time

import pytest

from controlplane.cluster.port import NotFound, Refused, Unavailable
from controlplane.controllers.limits.stopwatch import server_time
from controlplane.runtime import leadership, worker
from controlplane.runtime.binding import server_clock
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.reporting import forecasts, reporter
from controlplane.runtime.worker import Runtime
from scheduler.engine.live import Engine
from scheduler.manifests.kinds import DEPLOYMENT, EVENT, LEASE, POD, POD_GROUP, PRIORITY_CLASS, QUEUE, RESERVATION
from scheduler.manifests.names import EXPECTED_RUNTIME, GPU
from tests.support.reservations import reservation
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node, node_of

CONFIG = "actions: enqueue, {}\ntiers:\n- plugins: [{{name: gang}}, {{name: predicates}}]\n"


@pytest.fixture
def start(sandbox, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.05)
    monkeypatch.setattr(worker, "RELOAD_S", 0.02)
    monkeypatch.setattr(reporter, "SETTLE_S", 0.05)
    add_node(sandbox, "n1", gpus=8)
    started = []

    def start(identity="a", config=None, **options):
        started.append(runtime := Runtime(sandbox, identity=identity, config_file=ConfigFile(config), **options))
        runtime.start()
        return runtime

    yield start
    for runtime in started:
        runtime.stop()


def status(cluster, kind, name):
    return cluster.get(kind, "default" if kind.namespaced else "", name).get("status", {})


def condition(cluster, kind, name, type):
    return next((each for each in status(cluster, kind, name).get("conditions", []) if each["type"] == type), {})


def events(cluster, name, reason):
    found = cluster.list(EVENT, fields={"involvedObject.name": name, "reason": reason})
    return [json.loads(bytes(raw)) for raw in found.items]


def test_a_gang_is_bound_and_reported(sandbox, start):
    add_gang(sandbox, "train", pods=2, gpus=3)
    runtime = start()

    (event,) = eventually(lambda: events(sandbox, "train-1", "Scheduled"))
    assert event["message"] == "Successfully assigned default/train-1 to n1"
    assert event["source"] == {"component": "volcano"}
    eventually(lambda: status(sandbox, POD_GROUP, "train").get("phase") == "Running")
    eventually(lambda: status(sandbox, QUEUE, "default").get("allocated", {}).get(GPU) == "6")
    assert runtime.metrics.registry.get_sample_value("pumice_binds_total", {"result": "success"}) == 2

    for pod in ("train-0", "train-1"):
        sandbox.patch(POD, "default", pod, {"status": {"phase": "Succeeded"}}, status=True)
    eventually(lambda: not status(sandbox, QUEUE, "default").get("allocated"))
    eventually(lambda: status(sandbox, POD_GROUP, "train").get("succeeded") == 2)


def test_a_reservation_gets_its_status_and_evicts_by_the_clusters_clock(sandbox, start, monkeypatch):
    readings = []
    monkeypatch.setattr(server_clock, "ASK_EVERY_S", 0.0)
    monkeypatch.setattr(server_clock, "server_time", lambda *_: readings.append(0) or 0.0)
    add_gang(sandbox, "train", pods=2, gpus=3)
    runtime = start()
    eventually(lambda: status(sandbox, POD_GROUP, "train").get("phase") == "Running")

    sandbox.create(RESERVATION, reservation("firmware", 0, now=time.time(), nodeSelector={}, count=1, evict=True))

    eventually(lambda: status(sandbox, RESERVATION, "firmware") and len(readings) > 1)
    told = status(sandbox, RESERVATION, "firmware")
    assert (told["phase"], told["nodes"], told["jobsInTheWay"]) == ("Active", ["n1"], ["default/train"])
    gauge = "pumice_reservation_jobs_in_the_way", {"reservation": "firmware"}
    assert runtime.metrics.registry.get_sample_value(*gauge) == 1
    assert not events(sandbox, "train-0", "Evict")
    monkeypatch.setattr(server_clock, "server_time", server_time)
    assert "firmware" in eventually(lambda: events(sandbox, "train-0", "Evict"))[0]["message"]


def test_a_cluster_without_the_reservation_crd_is_scheduled_without_complaint(sandbox, start, monkeypatch):
    def list_others(kind, *args, list_any=sandbox.list, **options):
        if kind is RESERVATION:
            raise NotFound(404, "the server could not find the requested resource")
        return list_any(kind, *args, **options)

    monkeypatch.setattr(sandbox, "list", list_others)
    add_gang(sandbox, "train", pods=1, gpus=1)
    runtime = start()

    eventually(lambda: node_of(sandbox, "train-0"))
    assert not runtime.cache.store(RESERVATION).served
    assert not [each for each in runtime.problems() if "eservation" in each]


def test_a_waiting_gang_is_told_why_and_starts_when_a_node_comes(sandbox, start):
    add_node(sandbox, "small", gpus=4)
    add_gang(sandbox, "train", pods=2, gpus=5)
    runtime = start()

    eventually(lambda: events(sandbox, "train-0", "FailedScheduling") and events(sandbox, "train", "Unschedulable"))
    eventually(lambda: condition(sandbox, POD, "train-0", "PodScheduled")["reason"] == "Unschedulable")
    assert GPU in condition(sandbox, POD_GROUP, "train", "Unschedulable")["message"]
    assert runtime.metrics.registry.get_sample_value("volcano_unschedule_job_count") == 1

    add_node(sandbox, "n2")

    eventually(lambda: condition(sandbox, POD_GROUP, "train", "Unschedulable")["status"] == "False")
    assert {node_of(sandbox, "train-0"), node_of(sandbox, "train-1")} == {"n1", "n2"}


def test_admission_is_written_while_binds_wait(sandbox, start, monkeypatch):
    bind, release = sandbox.bind, threading.Event()
    monkeypatch.setattr(sandbox, "bind", lambda *args: release.wait() and bind(*args))
    add_gang(sandbox, "slow")
    runtime = start()
    eventually(runtime.binds_waiting)

    add_gang(sandbox, "podless", pods=0, minResources={GPU: "1"})

    eventually(lambda: status(sandbox, POD_GROUP, "podless").get("phase") == "Inqueue")
    release.set()
    eventually(lambda: status(sandbox, POD_GROUP, "slow").get("phase") == "Running")


def test_the_rate_limit_delays_only_reasons_and_loses_none(sandbox, start, monkeypatch):
    monkeypatch.setattr(reporter, "BURST_S", 0.002)
    monkeypatch.setattr(reporter, "REFILL_S", 3600)
    stuck = [f"stuck-{number}" for number in range(4)]
    for name in stuck:
        add_gang(sandbox, name, pods=2, gpus=5)
    start(status_rate=1000)

    def told():
        return sum(len(sandbox.list(EVENT, fields={"reason": r}).items) for r in ("Unschedulable", "FailedScheduling"))

    eventually(lambda: told() == 2)
    add_gang(sandbox, "podless", pods=0, minResources={GPU: "1"})
    add_gang(sandbox, "train", gpus=1)
    eventually(lambda: status(sandbox, POD_GROUP, "podless").get("phase") == "Inqueue")
    eventually(lambda: events(sandbox, "train-0", "Scheduled") and events(sandbox, "train", "Scheduled"))
    assert told() == 2

    monkeypatch.setattr(reporter, "REFILL_S", 0)
    for name in stuck:
        eventually(lambda name=name: events(sandbox, name, "Unschedulable"))
        eventually(lambda name=name: all(events(sandbox, f"{name}-{pod}", "FailedScheduling") for pod in (0, 1)))


def test_a_waiting_job_that_has_its_pods_gets_phase_and_reason_in_one_write(sandbox, start, monkeypatch):
    patch, written = sandbox.patch, []

    def noting(kind, namespace, name, merge, **options):
        written.extend([set(merge["status"])] if kind is POD_GROUP else [])
        return patch(kind, namespace, name, merge, **options)

    monkeypatch.setattr(sandbox, "patch", noting)
    add_gang(sandbox, "train", pods=2, gpus=5)
    start()

    eventually(lambda: events(sandbox, "train-1", "FailedScheduling"))
    assert status(sandbox, POD_GROUP, "train")["phase"] == "Inqueue"
    assert written == [{"phase", "conditions"}]

    sandbox.patch(POD_GROUP, "default", "train", {"status": {"conditions": []}})
    eventually(lambda: condition(sandbox, POD_GROUP, "train", "Unschedulable"))


@pytest.mark.parametrize("applied", [False, True])
def test_an_event_outlasts_a_passing_fault_and_is_stored_once(sandbox, start, monkeypatch, applied):
    create, tries = sandbox.create, []

    def fail_once(kind, body, **options):
        if kind is EVENT and body["involvedObject"]["kind"] == "Pod":
            tries.append(body["metadata"]["name"])
            if len(tries) == 1:
                if applied:
                    create(kind, body)
                raise Unavailable(503, "busy")
        return create(kind, body, **options)

    monkeypatch.setattr(sandbox, "create", fail_once)
    add_gang(sandbox, "train")
    start()

    eventually(lambda: len(tries) == 2 and events(sandbox, "train-0", "Scheduled"))
    assert [event["metadata"]["name"] for event in events(sandbox, "train-0", "Scheduled")] == list(set(tries))


@pytest.mark.parametrize(
    ("error", "applied", "errors"),
    [
        pytest.param(Unavailable(503, "busy"), False, 0, id="a passing fault is retried"),
        pytest.param(Unavailable(0, "no answer"), True, 0, id="a lost answer is no failure"),
        pytest.param(Refused(403, "denied by policy"), False, 1, id="a refusal is placed again"),
    ],
)
def test_a_failed_bind(sandbox, start, monkeypatch, error, applied, errors):
    bind = sandbox.bind

    def fail_once(*args):
        monkeypatch.setattr(sandbox, "bind", bind)
        if applied:
            bind(*args)
        raise error

    monkeypatch.setattr(sandbox, "bind", fail_once)
    add_gang(sandbox, "train", gpus=8)
    runtime = start()

    eventually(lambda: events(sandbox, "train-0", "Scheduled"))
    assert node_of(sandbox, "train-0") == "n1"
    assert runtime.metrics.registry.get_sample_value("pumice_binds_total", {"result": "error"}) == errors


def test_a_victims_quota_goes_to_nobody_until_its_eviction_has_landed(sandbox, start, monkeypatch):
    add_node(sandbox, "n2", gpus=8)
    sandbox.create(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 10})
    sandbox.create(QUEUE, {"metadata": {"name": "lab"}, "spec": {"capability": {GPU: 8}}})
    add_gang(sandbox, "low", gpus=8, queue="lab")
    start()
    eventually(lambda: events(sandbox, "low-0", "Scheduled"))
    evict, bound_meanwhile = sandbox.evict, []

    def fail_at_first(*args, **why):
        bound_meanwhile.append(node_of(sandbox, "high-0"))
        if len(bound_meanwhile) < 4:
            raise Unavailable(503, "busy")
        evict(*args, **why)

    monkeypatch.setattr(sandbox, "evict", fail_at_first)
    add_gang(sandbox, "high", gpus=8, queue="lab", priorityClassName="high")

    eventually(lambda: node_of(sandbox, "high-0") and len(bound_meanwhile) == 4)
    assert not any(bound_meanwhile)


def test_a_pod_is_told_that_its_bind_is_refused(sandbox, start, monkeypatch):
    def refuse(*_):
        raise Refused(403, "denied by policy")

    monkeypatch.setattr(sandbox, "bind", refuse)
    add_gang(sandbox, "train")
    start()

    eventually(lambda: condition(sandbox, POD, "train-0", "PodScheduled").get("reason") == "SchedulerError")
    assert "denied by policy" in condition(sandbox, POD, "train-0", "PodScheduled")["message"]


def test_a_worker_that_loses_its_lease_stops_and_resumes_when_it_is_free(sandbox, start):
    runtime = start()
    eventually(lambda: runtime.caught_up)

    sandbox.patch(LEASE, "kube-system", "pumice-scheduler", {"spec": {"holderIdentity": "usurper"}})
    eventually(lambda: runtime.not_leading() == ["Lease pumice-scheduler is held by usurper."])
    add_gang(sandbox, "train")
    eventually(lambda: runtime.cache.store(POD).get("default/train-0") and not runtime.caught_up)
    runtime.tick()
    assert not node_of(sandbox, "train-0")

    sandbox.delete(LEASE, "kube-system", "pumice-scheduler")
    eventually(lambda: node_of(sandbox, "train-0"))


def test_a_standby_takes_over_and_still_charges_what_runs(sandbox, start):
    add_gang(sandbox, "old", gpus=6)
    first = start("a")
    eventually(lambda: node_of(sandbox, "old-0"))
    second = start("b")
    eventually(lambda: "Lease pumice-scheduler is held by a." in second.not_leading())

    first.stop()
    add_gang(sandbox, "big", gpus=4)
    add_gang(sandbox, "small", gpus=2)

    eventually(lambda: node_of(sandbox, "small-0") and condition(sandbox, POD_GROUP, "big", "Unschedulable"))
    assert not node_of(sandbox, "big-0")


def test_nothing_is_scheduled_beside_volcano(sandbox, start):
    metadata = {"namespace": "default", "name": "volcano-scheduler", "labels": {"app": "volcano-scheduler"}}
    sandbox.create(DEPLOYMENT, {"metadata": metadata, "spec": {"replicas": 1}})
    add_gang(sandbox, "train")
    runtime = start()

    eventually(lambda: "Volcano is running" in " ".join(runtime.health().problems))
    assert not sandbox.list(LEASE).items

    sandbox.patch(DEPLOYMENT, "default", "volcano-scheduler", {"spec": {"replicas": 0}})
    eventually(lambda: node_of(sandbox, "train-0"))


def test_the_config_is_reloaded_and_a_bad_edit_keeps_the_last_good_one(sandbox, start, tmp_path):
    def write(actions):
        (tmp_path / "draft").write_text(CONFIG.format(actions))
        return (tmp_path / "draft").replace(tmp_path / "scheduler.conf")

    add_gang(sandbox, "first")
    runtime = start(config=write("backfill"))
    eventually(lambda: status(sandbox, POD_GROUP, "first").get("phase") == "Inqueue")
    assert not node_of(sandbox, "first-0")

    write("allocate")
    eventually(lambda: node_of(sandbox, "first-0"))

    write("alocate")
    eventually(lambda: "alocate" in " ".join(runtime.problems()))
    add_gang(sandbox, "second")
    eventually(lambda: node_of(sandbox, "second-0"))


def test_an_engine_that_raises_is_rebuilt(sandbox, start, monkeypatch):
    session = Engine.session

    def fail_once(*_):
        monkeypatch.setattr(Engine, "session", session)
        raise ZeroDivisionError

    monkeypatch.setattr(Engine, "session", fail_once)
    add_gang(sandbox, "train")
    runtime = start()

    eventually(lambda: node_of(sandbox, "train-0"))
    assert "ZeroDivisionError" in " ".join(runtime.problems())


def test_an_object_that_breaks_the_engine_stops_no_other(sandbox, start, monkeypatch):
    put = Engine.put

    def choke(engine, obj):
        if isinstance(obj, POD.struct) and obj.key == "default/poison-0":
            raise ZeroDivisionError
        put(engine, obj)

    monkeypatch.setattr(Engine, "put", choke)
    add_gang(sandbox, "poison")
    add_gang(sandbox, "train")
    start()

    eventually(lambda: node_of(sandbox, "train-0"))
    assert not node_of(sandbox, "poison-0")


class Mirror:
    """Stands in for the database, which can be down."""

    def __init__(self):
        self.up, self.attempts, self.pending, self.rows = False, 0, {}, {}

    def offer(self, changes):
        self.pending |= changes.jobs

    def flush(self, health, keep_going):
        self.attempts += 1
        if not self.up:
            raise ConnectionError("the database is down")
        if keep_going():
            self.rows |= self.pending

    def close(self):
        pass


def test_pods_bind_while_the_database_is_down_and_are_published_later(sandbox, start):
    runtime, mirror = start(), Mirror()
    runtime.publish_with(lambda cache: mirror)
    eventually(lambda: mirror.attempts)

    add_gang(sandbox, "train")
    eventually(lambda: node_of(sandbox, "train-0"))

    mirror.up = True
    eventually(lambda: "default/train" in mirror.rows)


def test_a_standby_publishes_no_rows(sandbox, start):
    add_gang(sandbox, "train")
    start("a")
    eventually(lambda: node_of(sandbox, "train-0"))
    mirror = Mirror()
    mirror.up, mirror.pending = True, {"default/train": None}

    start("b").publish_with(lambda cache: mirror)

    eventually(lambda: mirror.attempts)
    assert not mirror.rows


def test_a_waiting_job_is_told_its_expected_start_until_it_starts(sandbox, start, monkeypatch):
    monkeypatch.setattr(forecasts, "SHORTEST_REST_S", 0.02)
    monkeypatch.setattr(forecasts, "DUTY", 1)
    add_gang(sandbox, "runs", gpus=5)
    sandbox.patch(POD_GROUP, "default", "runs", {"metadata": {"annotations": {EXPECTED_RUNTIME: "2h"}}})
    value = start().metrics.registry.get_sample_value
    eventually(lambda: node_of(sandbox, "runs-0"))

    add_gang(sandbox, "large", gpus=8)

    eventually(lambda: condition(sandbox, POD_GROUP, "large", "ExpectedStart").get("reason") == "RoomKeptForIt")
    assert (value("pumice_kept_room_jobs"), value("pumice_kept_room_idle_gpus")) == (1, 3)
    assert condition(sandbox, POD_GROUP, "large", "KeepsRoom")["status"] == "True"

    sandbox.delete(POD, "default", "runs-0", at_once=True)

    eventually(lambda: condition(sandbox, POD_GROUP, "large", "Scheduled").get("status") == "True")
    assert not condition(sandbox, POD_GROUP, "large", "ExpectedStart")
    assert (value("pumice_kept_room_jobs"), value("pumice_kept_room_idle_gpus")) == (0, 0)
