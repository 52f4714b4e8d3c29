import json
from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.connection import current_cluster
from controlplane.db.notices.models import Delivery, Webhook
from controlplane.runtime import publishing
from controlplane.runtime.binding.sparing import Evictor
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.receipts.drawer import EVICTIONS, Drawer
from controlplane.runtime.worker import Runtime
from controlplane.services.tenancy.webhooks import create_webhook
from controlplane.tasks.publishing import notices
from controlplane.tasks.publishing.notices import Noticer
from controlplane.tasks.publishing.publishers import publishers_for
from scheduler.manifests.kinds import CONFIG_MAP, EVENT, NAMESPACE, POD, POD_GROUP, PRIORITY_CLASS
from scheduler.manifests.names import GPU, RUNTIME_ATTEMPT, RUNTIME_IDLE
from scheduler.manifests.time.attempts import Attempt
from scheduler.plan.plan import Eviction
from scheduler.plan.reports import Changes
from tests.support.mirror import job_row
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node


@pytest.fixture
def webhook(cast, cluster):
    return create_webhook(actor=cast.owner, tenant="vision", url="https://hooks.example/", wait_minutes=10)


def told(event):
    return [json.loads(each.body) for each in Delivery.objects.filter(event=event).order_by("created_at")]


def receipts_in(cache):
    return Drawer(cache.cluster, cache, "kube-system", EVICTIONS)


def notice(changes=None):
    """As a worker that has just started."""
    cache = Cache(current_cluster())
    cache.store(POD)
    cache.store(POD_GROUP)
    assert cache.wait_synced(10)
    eventually(lambda: receipts_in(cache).names() is not None)
    fresh = Noticer(cache, receipts_in(cache))
    fresh.offer(changes or Changes())
    fresh.flush(lambda: True)
    cache.stop()


def timeline(*entries):
    """Each is a state, and how many minutes ago it began."""
    return [{"state": state, "at": (timezone.now() - timedelta(minutes=ago)).isoformat()} for state, ago in entries]


def own_job(name, **columns):
    return job_row(name, namespace="vision", tenant="vision", **columns)


def test_a_long_wait_is_told_once_without_another_tenants_names(webhook):
    job = own_job("stuck", age=700)
    job.reasons = [{"code": "Behind", "message": "It waits for speech/asr in queue speech, not queue vision."}]
    job.save()
    own_job("fresh", age=500)
    own_job("running", age=700, state="running")
    own_job("just-evicted", age=7000, timeline=timeline(("waiting", 110), ("running", 100), ("waiting", 2)))
    job_row("asr", namespace="speech", tenant="speech", age=700)

    notice()
    notice()

    (body,) = told("job.waiting")
    assert (body["tenant"], body["job"]["name"], body["waited_seconds"] >= 700) == ("vision", "stuck", True)
    assert body["reason"] == {"code": "Behind", "message": "It waits for (in use) in queue (in use), not queue vision."}


def test_a_second_wait_is_told_too_but_not_again_when_the_timeline_forgets(webhook):
    job = own_job("train", age=7000)
    notice()
    job.started_at, job.timeline = timezone.now(), timeline(("running", 100), ("waiting", 50), ("waiting", 20))
    for _ in range(2):
        job.save()
        notice()
        del job.timeline[0]

    assert [body["waited_seconds"] // 600 for body in told("job.waiting")] == [11, 5]


def test_a_wait_that_outlasts_its_delivery_is_not_told_again(webhook):
    Webhook.objects.update(created_at=timezone.now() - timedelta(days=30))
    own_job("forever", age=9 * 86400)

    notice()

    assert not told("job.waiting")


def test_an_eviction_goes_only_to_its_tenant_and_to_those_who_asked(cast, webhook):
    create_webhook(actor=cast.owner, tenant="vision", url="https://hooks.example/", events=["job.started"])
    pods = [
        Eviction(namespace, "gone-0", f"uid-{namespace}", "n1", f"{namespace}/gone", "Why", "For job speech/asr.")
        for namespace in ("vision", "speech")
    ]

    notice(Changes(evictions=[(0.0, pod) for pod in pods]))

    (body,) = told("job.evicted")
    assert (body["job"]["namespace"], body["reason"]["message"]) == ("vision", "For job (in use).")


@pytest.mark.django_db(transaction=True)
def test_starts_evictions_and_waits_are_told_once_across_a_restart(cast, cluster, webhook, monkeypatch):
    monkeypatch.setattr(publishing, "FLUSH_S", 0.02)
    cast.tenant.priority_classes = ["high"]
    cast.tenant.save()
    cast.onboard(capability={GPU: 16})
    add_node(cluster, "n1")
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 100})

    def run_until(check):
        runtime = Runtime(cluster, identity="a", config_file=ConfigFile(None))
        runtime.start()
        runtime.publish_with(publishers_for(runtime))
        try:
            eventually(check)
        finally:
            runtime.stop()

    def started():
        return [body["job"]["name"] for body in told("job.started")]

    add_gang(cluster, "low", pods=2, gpus=3, namespace="vision")
    add_gang(cluster, "theirs", namespace="speech")
    run_until(started)
    add_gang(cluster, "small", namespace="vision", priorityClassName="high")
    run_until(lambda: "small" in started())
    assert started() == ["low", "small"]

    add_gang(cluster, "urgent", gpus=6, namespace="vision", priorityClassName="high")
    run_until(lambda: sum(body["pod_count"] for body in told("job.evicted")) == 2)
    assert {pod for body in told("job.evicted") for pod in body["pods"]} == {"low-0", "low-1"}
    assert "Preempted by job" in told("job.evicted")[0]["reason"]["message"]

    Webhook.objects.update(wait_minutes=0)
    add_gang(cluster, "huge", gpus=99, namespace="vision")
    run_until(lambda: "huge" in [body["job"]["name"] for body in told("job.waiting")])


def test_a_removed_owners_webhook_is_owed_nothing(cast, webhook):
    own_job("stuck", age=700)
    cast.owner.memberships.all().delete()

    notice()

    assert told("job.waiting") == []


def test_the_next_leader_tells_once_of_an_eviction_that_landed_untold(cast, cluster, webhook, monkeypatch):
    cast.onboard()
    add_gang(cluster, "low", pods=2, namespace="vision")
    uids = {name: cluster.get(POD, "vision", name)["metadata"]["uid"] for name in ("low-0", "low-1")}
    landed, unsent = (Eviction("vision", *each, "n1", "vision/low", "Why", "For another.") for each in uids.items())
    evictor = Evictor(cluster, Store(POD), receipts_in(Cache(cluster)))
    evictor.expect([landed, unsent])
    evictor.evict(landed)
    assert not cluster.list(EVENT).items  # which the cluster would drop after an hour

    notice()
    monkeypatch.setattr(notices, "RECEIPTS_KEPT_S", 0)
    notice()

    assert not cluster.list(CONFIG_MAP, labels=EVICTIONS.label).items

    assert [body["pods"] for body in told("job.evicted")] == [["low-0"]]


def test_limits_and_idleness_are_told_once_and_only_to_the_jobs_tenant(webhook, cluster):
    now = int(timezone.now().timestamp())
    marks = {
        ("vision", "early"): {RUNTIME_ATTEMPT: Attempt(now, 600, 600).as_text()},
        ("vision", "late"): {RUNTIME_ATTEMPT: Attempt(now - 550, 600, 600, warned=True).as_text()},
        ("vision", "over"): {RUNTIME_ATTEMPT: Attempt(now - 600, 600, 600, warned=True, over=now).as_text()},
        ("vision", "book"): {RUNTIME_IDLE: str(now)},
        ("default", "other"): {RUNTIME_IDLE: str(now)},
    }
    cluster.create(NAMESPACE, {"metadata": {"name": "vision"}})
    for (namespace, name), annotations in marks.items():
        cluster.create(POD_GROUP, {"metadata": {"namespace": namespace, "name": name, "annotations": annotations}})

    notice()
    notice()

    events = ("job.ending", "job.timed_out", "job.idle")
    assert [sorted(each["job"]["name"] for each in told(event)) for event in events] == [
        ["late", "over"],
        ["over"],
        ["book"],
    ]
