"""What a worker serves at /metrics, and the settings that tune it, with the real engine on the sandbox."""

import json
import threading

import pytest
from django.db import OperationalError

from controlplane.runtime import leadership, publishing, worker
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from scheduler.manifests.kinds import NODE, POD, PRIORITY_CLASS, QUEUE
from scheduler.manifests.names import GPU, GPU_MODEL, MODEL_KEY
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node, node_of

CONFIG = "actions: enqueue, {}\ntiers:\n- plugins: [{{name: gang}}]\n"


@pytest.fixture
def start(sandbox, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.05)
    monkeypatch.setattr(worker, "RELOAD_S", 0.02)
    add_node(sandbox, "n1", gpus=8)
    started = []

    def start(identity="a", config=None, **options):
        started.append(runtime := Runtime(sandbox, identity=identity, config_file=ConfigFile(config), **options))
        runtime.start()
        return runtime

    yield start
    for runtime in started:
        runtime.stop()


def value(runtime, name, **labels):
    return runtime.metrics.registry.get_sample_value(name, labels)


def samples(runtime):
    return [sample for family in runtime.metrics.registry.collect() for sample in family.samples]


def test_gpus_by_model_follow_a_relabelled_node_and_go_back_to_nothing(sandbox, start):
    def label(model):
        for each in map(json.loads, sandbox.list(NODE).items):
            sandbox.patch(NODE, "", each["metadata"]["name"], {"metadata": {"labels": {GPU_MODEL: model}}})

    def in_statuses():
        statuses = (sandbox.get(QUEUE, "", name).get("status", {}).get("allocated", {}) for name in ("lab", "team"))
        return [{key: amount for key, amount in each.items() if key.startswith(MODEL_KEY)} for each in statuses]

    label("A100")
    sandbox.create(QUEUE, {"metadata": {"name": "lab"}, "spec": {}})
    sandbox.create(QUEUE, {"metadata": {"name": "team"}, "spec": {"parent": "lab"}})
    add_gang(sandbox, "train", pods=2, gpus=2, queue="team")
    runtime = start()

    for model in ("A100", "H100"):
        label(model)
        eventually(lambda model=model: in_statuses() == [{MODEL_KEY + model: "4"}] * 2)
        eventually(lambda model=model: value(runtime, "pumice_gpus_allocated", model=model) == 4)
    assert value(runtime, "pumice_queue_gpus_allocated", queue_name="lab", model="H100") == 4
    assert value(runtime, "pumice_gpus", model="A100") is None
    of_model = {"queue_name": "lab", "resource": MODEL_KEY + "H100"}
    assert value(runtime, "volcano_queue_allocated_scalar_resources", **of_model) == 4000

    for each in map(json.loads, sandbox.list(POD).items):
        sandbox.patch(
            POD,
            each["metadata"]["namespace"],
            each["metadata"]["name"],
            {"status": {"phase": "Succeeded"}},
            status=True,
        )
    eventually(lambda: in_statuses() == [{}, {}])


def test_a_queue_has_volcanos_series_in_its_units_until_it_is_deleted(sandbox, start):
    spec = {"capability": {GPU: "6", "cpu": "32"}, "deserved": {GPU: "2"}, "weight": 3}
    sandbox.create(QUEUE, {"metadata": {"name": "lab"}, "spec": spec})
    add_gang(sandbox, "train", pods=2, gpus=2, queue="lab", minResources={GPU: "4"})
    runtime = start()

    def of_lab(name, **labels):
        return value(runtime, name, queue_name="lab", **labels)

    eventually(lambda: of_lab("volcano_queue_pod_group_running_count"))
    add_gang(sandbox, "podless", pods=0, queue="lab", minResources={GPU: "1"})
    add_gang(sandbox, "large", gpus=5, queue="lab", minResources={GPU: "5"})
    add_gang(sandbox, "lost", queue="mistyped")

    words = ("allocated", "request", "inqueue", "deserved", "capacity", "real_capacity")
    eventually(lambda: of_lab("pumice_waiting_jobs", reason="QueueLimit") == 1)
    eventually(lambda: value(runtime, "volcano_unschedule_task_count") == 2)
    gpus = [of_lab(f"volcano_queue_{word}_scalar_resources", resource=GPU) for word in words]
    assert gpus == [4000, 10_000, 1000, 2000, 6000, 6000]
    eventually(lambda: of_lab("pumice_queue_state", state="Open") == 1)
    assert [of_lab(f"volcano_queue_{each}") for each in ("share", "overused", "weight")] == [2, 1, 3]
    assert [of_lab(f"volcano_queue_pod_group_{each}_count") for each in ("pending", "inqueue", "running")] == [1, 1, 1]
    assert (of_lab("volcano_queue_capacity_milli_cpu"), of_lab("volcano_queue_capacity_memory_bytes")) == (32e3, None)
    assert value(runtime, "volcano_schedule_attempts_total", result="success") == 2
    assert not {"train", "large", "mistyped"} & {text for each in samples(runtime) for text in each.labels.values()}

    sandbox.delete(QUEUE, "", "lab")

    eventually(lambda: all("lab" not in each.labels.values() for each in samples(runtime)))


def test_only_the_leader_reports_on_the_cluster(sandbox, start):
    leader = start("a")
    eventually(lambda: value(leader, "volcano_queue_weight", queue_name="default"))
    standby = start("b")
    eventually(lambda: not standby.unsynced())

    assert not [each for each in samples(standby) if "queue_name" in each.labels or "unschedule_" in each.name]
    leader.stop()
    eventually(lambda: value(standby, "volcano_queue_weight", queue_name="default"))
    assert value(leader, "volcano_queue_weight", queue_name="default") is None


def test_a_preemption_is_counted_and_a_start_is_timed(sandbox, start):
    sandbox.create(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 100})
    runtime = start()
    eventually(lambda: runtime.caught_up)
    add_gang(sandbox, "low", pods=2, gpus=4)
    eventually(lambda: value(runtime, "volcano_e2e_job_scheduling_latency_milliseconds_count") == 1)

    add_gang(sandbox, "urgent", gpus=8, priorityClassName="high")

    eventually(lambda: value(runtime, "pumice_evictions_total", result="success") == 2)
    assert value(runtime, "volcano_eviction_transactions_total", action="gangpreempt") == 1
    assert value(runtime, "volcano_pod_preemption_victims") == 2
    assert value(runtime, "volcano_total_preemption_attempts") >= 1


def test_a_mounted_config_map_is_reloaded_and_a_bad_one_shows(sandbox, start, tmp_path):
    def mount(version, actions):
        """As the kubelet does it: the file is a link through `..data`, which is swapped."""
        (tmp_path / version).mkdir()
        (tmp_path / version / "scheduler.conf").write_text(CONFIG.format(actions))
        (tmp_path / "..data_tmp").symlink_to(version)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    mount("..1", "backfill")
    (path := tmp_path / "scheduler.conf").symlink_to("..data/scheduler.conf")
    add_gang(sandbox, "train")
    runtime = start(config=path)
    first = value(runtime, "pumice_config_loaded_timestamp_seconds", config="scheduler")

    mount("..2", "alocate")
    eventually(lambda: value(runtime, "pumice_config_valid", config="scheduler") == 0)
    assert value(runtime, "pumice_config_loaded_timestamp_seconds", config="scheduler") == first
    assert not node_of(sandbox, "train-0")

    mount("..3", "allocate")
    eventually(lambda: node_of(sandbox, "train-0"))
    assert value(runtime, "pumice_config_valid", config="scheduler") == 1
    assert value(runtime, "pumice_config_loaded_timestamp_seconds", config="scheduler") > first


def test_the_database_gauge_follows_the_publisher(start, monkeypatch):
    monkeypatch.setattr(publishing, "FLUSH_S", 0.01)
    mended = threading.Event()

    class Flaky:
        offer = close = lambda *_: None

        def flush(self, health, keep_going):
            if not mended.is_set():
                raise OperationalError("down")

    runtime = start()
    assert value(runtime, "pumice_database_up") is None
    runtime.publish_with(lambda cache: Flaky())
    eventually(lambda: value(runtime, "pumice_database_up") == 0)
    mended.set()
    eventually(lambda: value(runtime, "pumice_database_up") == 1)


def test_as_many_binds_are_in_flight_as_there_are_binders(sandbox, start, monkeypatch):
    bind, together = sandbox.bind, threading.Barrier(12)
    monkeypatch.setattr(sandbox, "bind", lambda *arguments: (together.wait(30), bind(*arguments)))
    add_node(sandbox, "n2")
    add_gang(sandbox, "wide", pods=12)

    runtime = start(binders=12, api_rate=10_000)

    eventually(lambda: value(runtime, "pumice_binds_total", result="success") == 12)


def test_leases_and_watches_do_not_wait_for_the_api_rate(sandbox, start):
    runtime = start(api_rate=0.001)

    eventually(lambda: value(runtime, "pumice_api_wait_seconds_total") > 900)
    eventually(lambda: not runtime.not_leading())
    sandbox.create(QUEUE, {"metadata": {"name": "late"}})
    eventually(lambda: runtime.cache.store(QUEUE).get("late"))
