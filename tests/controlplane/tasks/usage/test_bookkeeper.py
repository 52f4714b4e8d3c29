from contextlib import suppress
from datetime import date
from itertools import count
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Refused, Unavailable
from controlplane.cluster.timestamps import timestamp
from controlplane.db.accounts.models import Role, User
from controlplane.db.usage.models import DAY_S, Coverage, JobWait, PodRun
from controlplane.runtime.receipts.deleting import ReceiptingCluster
from controlplane.runtime.receipts.drawer import USAGE, Drawer
from controlplane.runtime.receipts.sightings import Sighting
from controlplane.selectors.billing.usage import UsageReport, usage_query
from controlplane.tasks.publishing import usage as bookkeeper
from controlplane.tasks.publishing.usage import Bookkeeper
from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.manifests import names
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import CONFIG_MAP, JOB, NODE, POD, POD_GROUP, QUEUE
from scheduler.manifests.meta import Unreadable
from tests.support.waiting import eventually
from tests.support.workloads import pod_spec

pytestmark = pytest.mark.django_db

T0 = 1_750_000_000


class World:
    """Real stores, filled by hand, and a real engine. Times are seconds after T0."""

    def __init__(self):
        self.drawer, self.unsubscribers = None, []
        self.stores = {kind: Store(kind) for kind in (POD, POD_GROUP, NODE, QUEUE)}
        self.versions, self.now = count(1), 100
        for store in self.stores.values():
            store.replace([])
        self.put(NODE, "n1", {"labels": {names.GPU_MODEL: "H100"}})
        self.tenant("vision")
        self.group("train")
        self.start()

    def store(self, kind):
        return self.stores[kind]

    def start(self):
        while self.unsubscribers:
            self.unsubscribers.pop()()
        self.engine = engine = Engine(default_config())
        for store in self.stores.values():
            self.unsubscribers.append(store.subscribe(lambda old, new: engine.put(new) if new else engine.drop(old)))
        engine.session(T0 + self.now)
        self.keeper = Bookkeeper(self, self.measure, self.drawer, lambda: T0 + self.now)

    def measure(self, pods):
        return {pod.metadata.uid: self.engine.state.holding_of(pod) for pod in pods}

    def make(self, kind, name, meta=None, **fields):
        metadata = {"name": name, "uid": f"u-{name}", "resourceVersion": str(next(self.versions))}
        metadata |= {"namespace": "vision" * kind.namespaced, "creationTimestamp": timestamp(T0)}
        return read(kind, {"metadata": metadata | (meta or {}), **fields})

    def put(self, kind, *parts, **fields):
        self.stores[kind].put(obj := self.make(kind, *parts, **fields))
        return obj

    def tenant(self, name):
        self.put(QUEUE, f"{name}-q", {"labels": {names.TENANT: name}}, spec={"allowedNamespaces": [name]})

    def group(self, name, queue="default", **meta):
        return self.put(POD_GROUP, name, meta, spec={"queue": queue})

    def pod(self, name="p", *, start=10, ends=(), phase=None, gpus=8, by="volcano", group="train", node="n1", **meta):
        states = [{"state": {"terminated": {"finishedAt": end and timestamp(T0 + end)}}} for end in ends]
        status = {"phase": phase or ("Succeeded" if ends else "Running"), "containerStatuses": states}
        if start is not None:
            status["conditions"] = [
                {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(T0 + start)}
            ]
        meta["annotations"] = meta.get("annotations", {}) | ({names.GROUP_NAME: group} if group else {})
        spec = pod_spec(gpus) | {"nodeName": node, "schedulerName": by}
        if isinstance(gpus, dict):
            spec["containers"][0]["resources"]["limits"] = gpus
        return self.make(POD, name, meta, spec=spec, status=status)

    def see(self, *names, **fields):
        self.stores[POD].put(self.pod(*names, **fields))

    def delete(self, *names, **fields):
        self.stores[POD].remove(self.pod(*names, **fields))

    def booked(self, now=None):
        self.now = now or self.now
        self.keeper.offer(self.engine.changes())
        self.keeper.flush(lambda: True)
        return [
            (run.started - T0, run.ended and run.ended - T0, run.estimated) for run in PodRun.objects.order_by("uid")
        ]


@pytest.fixture
def world():
    return World()


def test_a_run_takes_the_pods_own_times_and_outlives_it(world):
    world.see()
    assert world.booked() == [(10, None, False)]

    world.see(ends=[60, 70])
    assert world.booked(500) == [(10, 70, False)]

    world.delete(ends=[60, 70])
    assert world.booked(900) == [(10, 70, False)]
    run = PodRun.objects.get()
    assert (run.tenant, run.queue, run.gpu_model, run.gpus, run.job) == ("vision", "vision-q", "H100", 8, "train")


def test_a_new_leader_books_what_it_saw_end_while_nobody_led(world):
    world.see()
    world.keeper.flush(lambda: False)
    world.see(ends=[60])
    world.delete(ends=[60])
    (standby := world.keeper).close()

    world.start()
    world.keeper.inherit(standby, leading=True)

    assert world.booked() == [(10, 60, False)]


def test_a_job_that_comes_and_goes_between_two_flushes_counts_with_its_queue_and_model(world):
    group = world.group("short", "namespace/mine")
    world.see(group="short")
    world.stores[POD_GROUP].remove(group)
    world.stores[NODE].replace([])
    world.see(group="short", ends=[11])
    world.delete(group="short", ends=[11])

    assert world.booked() == [(10, 11, False)]
    assert PodRun.objects.values_list("queue", "gpu_model").get() == ("vision/mine", "H100")


def test_a_restart_doubles_nothing_and_books_what_ended_meanwhile(world):
    world.see("a", ends=[20]), world.see("b"), world.see("c")
    world.booked()
    world.keeper.close()
    world.see("b", ends=[300]), world.see("d", start=200, ends=[210])
    world.now = 1000
    world.start()

    assert world.booked() == [(10, 20, False), (10, 300, False), (10, None, False), (200, 210, False)]


@pytest.mark.parametrize(
    ("meanwhile", "seconds", "estimated"),
    [
        pytest.param(lambda world: None, 4 * DAY_S, 0, id="runs on"),
        pytest.param(lambda world: world.see(gpus=1, ends=[DAY_S]), DAY_S, 0, id="turns out to have ended long ago"),
        pytest.param(lambda world: world.see("late", start=0, gpus=1), 8 * DAY_S, 0, id="another is seen late"),
        pytest.param(lambda world: world.stores[POD].replace([]), 3 * DAY_S, 3 * DAY_S, id="vanishes"),
    ],
)
@pytest.mark.parametrize("restarts", [False, True])
def test_the_kept_sums_of_past_days_follow_late_news(world, meanwhile, seconds, estimated, restarts):
    admin, days = User(role=Role.ADMIN), usage_query(start=date(2025, 6, 1), end=date(2025, 6, 30))
    world.see(start=0, gpus=1)
    for _ in range(4):
        world.booked(3 * DAY_S)
    assert Coverage.objects.get().summed_until == (T0 // DAY_S + 3) * DAY_S
    if restarts:
        world.keeper.close()
    meanwhile(world)
    if restarts:
        world.start()

    for _ in range(5):
        world.booked(4 * DAY_S)
        [total] = UsageReport(actor=admin, query=days).split([])
        assert (total.gpu_seconds, total.estimated_ms / 1000) == (seconds, estimated)
    assert Coverage.objects.get().summed_until == (T0 // DAY_S + 4) * DAY_S


def test_a_pod_made_again_under_its_name_is_a_new_run(world):
    world.see(uid="1"), world.delete(uid="1"), world.see(uid="2", start=100)

    assert world.booked() == [(10, 100, False), (100, None, False)]


def test_a_pod_that_went_while_pumice_was_down_ends_at_its_last_sighting(world):
    world.see()
    world.booked(400)
    world.keeper.close()
    world.delete()
    world.now = 9000
    world.start()

    assert world.booked() == [(10, 400, True)]


def test_a_pod_that_went_while_the_watch_was_broken_ends_at_its_last_sighting(world):
    world.see()
    world.booked(400)
    world.stores[POD].trouble = "Connection refused"
    world.booked(800)
    assert Coverage.objects.get().until == T0 + 400
    world.stores[POD].replace([])

    assert world.booked(900) == [(10, 400, True)]


def test_an_estimate_gives_way_to_the_truth(world):
    world.see()
    world.booked(400)
    world.stores[POD].replace([])
    assert world.booked(500) == [(10, 400, True)]

    world.see(ends=[450])

    assert world.booked() == [(10, 450, False)]


def test_nothing_is_closed_before_the_pods_are_listed(world):
    world.see()
    world.booked()
    world.stores[POD] = Store(POD)
    world.start()

    assert world.booked(900) == [(10, None, False)]


@pytest.mark.parametrize(
    ("watched", "run"),
    [pytest.param(True, (10, 100, False), id="seen to end"), pytest.param(False, (10, 40, True), id="found ended")],
)
def test_a_pod_that_failed_without_saying_when(world, watched, run):
    if watched:
        world.see()
    world.see(phase="Failed", ends=[40, None])
    assert world.booked() == [run]

    world.now = 700
    world.see(phase="Failed", ends=[40, None])
    assert world.booked() == [run]


def test_a_pod_that_turns_unreadable_is_booked_until_it_goes(world):
    world.see()
    broken = Unreadable(world.pod().metadata)
    world.stores[POD].put(broken)
    assert world.booked(200) == [(10, None, False)]

    world.stores[POD].remove(broken)

    assert world.booked() == [(10, 200, False)]


@pytest.mark.parametrize(
    "pod",
    [
        pytest.param({"gpus": 0}, id="no GPU"),
        pytest.param({"node": ""}, id="not bound"),
        pytest.param({"start": None}, id="not taken up by its node"),
        pytest.param({"by": "default-scheduler", "namespace": "other"}, id="another scheduler's, of no tenant"),
    ],
)
def test_what_is_not_booked(world, pod):
    world.see(**pod)

    assert world.booked() == []


def test_another_schedulers_pod_is_charged_to_the_default_queue_once_its_namespace_has_a_tenant(world):
    world.group("elsewhere", "cheap", namespace="speech")
    world.see(by="default-scheduler", namespace="speech", group="elsewhere")
    assert world.booked() == []

    world.tenant("speech")

    assert world.booked() == [(10, None, False)]
    charged = PodRun.objects.values_list("tenant", "queue", "other_scheduler").get()
    assert charged == ("speech", "speech-q", "default-scheduler")
    assert not JobWait.objects.exists()


@pytest.mark.parametrize(("labels", "payer"), [({names.QUEUEING: "true"}, ("cheap", "ada")), ({}, ("vision-q", ""))])
def test_only_a_queued_jobs_group_pays_for_another_schedulers_pod_that_names_it(world, labels, payer):
    world.group("adas", "cheap", labels=labels, annotations={names.USER: "ada"})
    world.see(by="default-scheduler", group="adas", annotations={names.JOINED: "true"})
    world.booked()

    assert PodRun.objects.values_list("queue", "user").get() == payer


def test_a_run_stays_with_the_tenant_that_started_it(world):
    world.see()
    world.booked()
    world.stores[QUEUE].replace([])
    world.see(ends=[50])

    assert world.booked() == [(10, 50, False)]
    assert PodRun.objects.get().tenant == "vision"


def test_a_job_waits_once_however_often_it_restarts(world):
    owners = [{"apiVersion": JOB.api_version, "kind": "Job", "name": "j", "uid": "u-j", "controller": True}]
    world.group("first", ownerReferences=owners), world.group("again", ownerReferences=owners)
    world.see("a", start=35, group="first")
    world.booked()
    world.see("b", start=30, group="first"), world.see("c", start=90, group="again")
    world.booked()

    assert JobWait.objects.get().seconds == 30


def test_what_the_database_refused_is_booked_later(world, monkeypatch):
    def fail(runs):
        raise OperationalError

    world.see(), world.delete()
    with monkeypatch.context() as patch, pytest.raises(OperationalError):
        patch.setattr(bookkeeper, "write_runs", fail)
        world.booked()

    assert world.booked(600) == [(10, 100, False)]


def test_a_standby_writes_nothing(world):
    world.see()
    world.keeper.flush(lambda: False)

    assert not PodRun.objects.exists()
    assert not Coverage.objects.exists()


def test_an_emptied_database_gets_the_running_pods_again(world):
    world.see()
    world.booked()
    PodRun.objects.all().delete(), Coverage.objects.all().delete()
    world.booked(200)

    assert world.booked() == [(10, None, False)]


def charges():
    rows = PodRun.objects.order_by("started")
    return [(run.gpu_model, run.thousandths, run.started - T0, run.ended and run.ended - T0) for run in rows]


@pytest.mark.parametrize(
    ("limits", "thousandths"),
    [
        pytest.param({"amd.com/gpu": "2"}, 2000, id="another vendor's"),
        pytest.param({"nvidia.com/mig-3g.40gb": "1"}, 428, id="a MIG slice"),
        pytest.param({"rdma/hca": "1"}, None, id="no GPU"),
    ],
)
def test_a_run_has_the_engines_measure_and_its_groups_user(world, limits, thousandths):
    world.group("train", annotations={names.USER: "ada"})
    world.see(gpus=limits)
    world.booked()

    booked = [*PodRun.objects.values_list("thousandths", "user"), *JobWait.objects.values_list("user")]
    assert booked == ([(thousandths, "ada"), ("ada",)] if thousandths else [])


@pytest.mark.parametrize("restarts", [False, True])
def test_a_relabelled_node_moves_the_charge_from_then_on(world, restarts):
    world.see()
    world.booked()
    world.put(NODE, "n1", {"labels": {names.GPU_MODEL: "H200"}})
    if restarts:
        world.keeper.close()
        world.start()
    world.booked(200)
    world.see()
    world.booked(250)
    world.see(ends=[300])
    world.booked(400)

    assert charges() == [("H100", 8000, 10, 200), ("H200", 8000, 200, 300)]


class TestReceipts:
    @pytest.fixture(autouse=True)
    def _drawer(self, world, sandbox):
        self.cluster, self.cache = sandbox, Cache(sandbox)
        world.keeper.close()
        world.drawer = Drawer(sandbox, self.cache, "kube-system", USAGE)
        eventually(lambda: world.drawer.names() == [])
        world.start()
        yield
        self.cache.stop()

    def restart(self, world, now, receipts):
        """Every pod has gone, and so has all that was in memory."""
        world.keeper.close()
        world.stores[POD].replace([]), world.stores[POD_GROUP].replace([])
        world.now = now
        world.start()
        eventually(lambda: len(world.drawer.names()) == receipts)

    def deleter(self, world):
        behind = Mock(create=self.cluster.create)
        return ReceiptingCluster(behind, world, "kube-system"), behind

    def test_what_the_database_refused_outlives_the_worker(self, world, monkeypatch):
        def fail_at(now):
            with monkeypatch.context() as patch, pytest.raises(OperationalError):
                patch.setattr(bookkeeper, "write_runs", Mock(side_effect=OperationalError))
                patch.setattr(world.drawer, "names", list)
                world.booked(now)

        world.see()
        fail_at(100), fail_at(110)
        world.put(NODE, "n1", {"labels": {names.GPU_MODEL: "H200"}})
        fail_at(200)
        world.see(ends=[260])
        fail_at(300)
        self.restart(world, 900, receipts=3)

        assert not any(estimated for *_, estimated in world.booked())
        assert charges() == [("H100", 8000, 10, 200), ("H200", 8000, 200, 260)]
        assert not self.cluster.list(CONFIG_MAP, labels=USAGE.label).items

    def test_a_gang_gets_one_receipt_before_its_first_pod_goes(self, world):
        world.group("train", "namespace/mine", annotations={names.USER: "ada"})
        world.see("a", ends=[40]), world.see("b", ends=[50]), world.see("cpu", gpus={"cpu": "1"}, group="other")
        deleter, behind = self.deleter(world)
        for name in ("a", "b", "cpu"):
            deleter.delete(POD, "vision", name)
        world.stores[NODE].replace([])
        self.restart(world, 900, receipts=1)

        assert behind.delete.call_count == 3
        assert world.booked() == [(10, 40, False), (10, 50, False)]
        assert set(PodRun.objects.values_list("queue", "user", "gpu_model")) == {("vision/mine", "ada", "H100")}

    @pytest.mark.parametrize("goes", [True, False])
    def test_an_eviction_that_nobody_saw_through_is_booked_up_to_its_time(self, world, monkeypatch, goes):
        world.see()
        world.booked()
        with monkeypatch.context() as patch:
            patch.setattr("controlplane.runtime.receipts.deleting.time", Mock(time=lambda: T0 + 500, monotonic=float))
            self.deleter(world)[0].evict("vision", "p", "u-p", reason="Preempted", message="")
        if goes:
            self.restart(world, 900, receipts=1)
        eventually(world.drawer.names)

        assert world.booked(900) == [(10, 500, True) if goes else (10, None, False)]

    @pytest.mark.parametrize(("error", "deletes"), [(Unavailable(503, "down"), 0), (Refused(403, "quota"), 1)])
    def test_a_deletion_waits_for_its_receipt_unless_a_refusal_lasts(self, world, monkeypatch, error, deletes):
        world.see(ends=[40])
        behind = Mock(create=Mock(side_effect=error))
        deleter = ReceiptingCluster(behind, world, "kube-system")
        with pytest.raises(Unavailable):
            deleter.delete(POD, "vision", "p")
        monkeypatch.setattr("controlplane.runtime.receipts.drawer.PATIENCE_S", 0)
        with suppress(Unavailable):
            deleter.delete(POD, "vision", "p")

        assert behind.delete.call_count == deletes

    def test_a_lost_pod_is_still_removed_at_once(self, world):
        world.see()
        deleter, behind = self.deleter(world)

        deleter.delete(POD, "vision", "p", uid="u-p", at_once=True)

        behind.delete.assert_called_once_with(POD, "vision", "p", uid="u-p", version="", at_once=True)

    def test_a_damaged_receipt_is_dropped_and_one_elsewhere_is_not_read(self, world):
        Drawer(self.cluster, self.cache, "default", USAGE).keep([Sighting(world.pod("stray", ends=[40]))])
        metadata = {"namespace": "kube-system", "name": "damaged", "labels": {USAGE.label: "1"}}
        self.cluster.create(CONFIG_MAP, {"metadata": metadata, "data": {"sightings": "AAAA"}})
        eventually(world.drawer.names)
        world.see()

        assert world.booked() == [(10, None, False)]
        assert not self.cluster.list(CONFIG_MAP, "kube-system", labels=USAGE.label).items


DELETED_AT_60 = {"deletionTimestamp": timestamp(T0 + 90), "deletionGracePeriodSeconds": 30}


def set_ready(world, status, at):
    ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(T0 + at)}
    world.put(NODE, "n1", {"labels": {names.GPU_MODEL: "H100"}}, status={"conditions": [ready]})


@pytest.mark.parametrize("removed_at_once", [False, True])
def test_a_pod_on_a_dead_node_is_billed_until_its_deletion_starts(world, removed_at_once):
    world.see()
    set_ready(world, "Unknown", 20)
    assert world.booked() == [(10, None, False)]

    world.see(**DELETED_AT_60)
    if removed_at_once:
        world.delete(**DELETED_AT_60)
    assert world.booked(500) == [(10, 60, False)]

    set_ready(world, "True", 600)
    world.start()
    assert world.booked(700) == [(10, 60, False)]


def test_a_pod_that_is_shutting_down_is_billed_until_its_node_dies(world):
    world.see(**DELETED_AT_60)
    assert world.booked() == [(10, None, False)]

    set_ready(world, "Unknown", 120)

    assert world.booked(500) == [(10, 120, False)]
