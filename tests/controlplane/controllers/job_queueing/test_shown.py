import pytest

from controlplane.cluster.cache import Cache
from controlplane.db.mirror.models import Job, JobQueue
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.mirror import MirrorWriter
from scheduler.manifests.kinds import BATCH_JOB, ELASTIC_QUOTA_TREE, EVENT, NAMESPACE, QUEUE, QUEUE_UNIT
from tests.support.queueing import held_job, quota_tree
from tests.support.rest import Rest
from tests.support.waiting import eventually

HEALTH = Health(
    identity="worker",
    leading=True,
    sandbox=True,
    last_session_at=None,
    last_session_seconds=None,
    sessions=0,
    binds_waiting=0,
    problems=(),
)


@pytest.fixture
def mine(cast, cluster, queueing):
    """The member's namespace. Its job `train` waits, since a job of another namespace has the tree's one CPU."""
    tenant = cast.tenant
    own = tenant.namespaces.get().name
    labels, spec = {"pumice.dev/tenant": tenant.name}, {"allowedNamespaces": [own]}
    cluster.create(QUEUE, {"metadata": {"name": "own", "labels": labels}, "spec": spec})
    for name in (own, "rivals"):
        cluster.create(NAMESPACE, {"metadata": {"name": name}})
    leaves = {"name": "ours", "namespaces": [own], "max": {"cpu": 1}}, {"name": "theirs", "namespaces": ["rivals"]}
    cluster.create(ELASTIC_QUOTA_TREE, quota_tree(*leaves, max={"cpu": 1}))
    cluster.create(BATCH_JOB, held_job("secret", namespace="rivals"))
    queueing()
    publisher = MirrorWriter(cache := Cache(cluster))

    def mirrored(rows):
        eventually(lambda: publisher.flush(HEALTH, lambda: True) or rows.exists())

    mirrored(Job.objects.filter(phase="Dequeued"))
    cluster.create(BATCH_JOB, held_job("train", namespace=own))
    mirrored(Job.objects.filter(reason_code="QueueLimit"))
    mirrored(JobQueue.objects.filter(name="root-ours", waiting=1))
    mirrored(JobQueue.objects.filter(name="root-theirs"))
    yield own
    publisher.close()
    cache.stop()


def test_why_gives_the_reason_and_verified_remedies(cast, mine):
    why = Rest(cast.api("admin")).get(f"jobs/{mine}/train/why/")

    assert why["reasons"][0]["summary"] == "Needs 1 cpu; queue root has 0 of 1 left"
    wait, more = why["remedies"]
    assert [job["name"] for job in wait["steps"][0]["jobs"]] == ["secret"]
    assert more["message"] == "In ElasticQuotaTree tree, raise the max of root to 2 cpu."


def test_a_tenant_sees_its_own_job_and_quota_and_no_others(cast, mine):
    job = f"/jobs/{mine}/job-train/?kind=QueueUnit"
    pages = {"/jobs/": "train", "/queues/": ">ours<", f"{job}&answer=now": "Wait for 1 released job", job: "0 of 1"}
    routes = {"jobs/": "train", "job-queues/": "quota:ours", f"jobs/{mine}/train/why/": "of a quota above yours"}
    browser, api = cast.browser("member"), Rest(cast.api("member"))

    shown = [(browser.get(path).content.decode(), own) for path, own in pages.items()]
    shown += [(str(api.get(route)), own) for route, own in routes.items()]

    for text, own in shown:
        assert own in text
        assert not any(name in text for name in ("root-", "rivals", "theirs", ">secret", "/secret", "'secret"))
    api.get("jobs/rivals/secret/why/", status=404)


def test_a_quota_above_the_tenants_is_named_nowhere(cast, cluster, mine):
    leaves = [{"name": "ours", "namespaces": [mine], "max": {"cpu": 1}}, {"name": "theirs", "namespaces": ["rivals"]}]
    tree = quota_tree({"name": "skunkworks", "max": {"cpu": 1}, "children": leaves}, max={"cpu": 9})
    cluster.patch(ELASTIC_QUOTA_TREE, tree["metadata"]["namespace"], "tree", {"spec": tree["spec"]})
    publisher = MirrorWriter(cache := Cache(cluster))

    def why(who):
        return str(Rest(cast.api(who)).get(f"jobs/{mine}/train/why/"))

    def settled():
        publisher.flush(HEALTH, lambda: True)
        return (
            Job.objects.filter(reasons__0__details__queue="(in use)").exists()
            and JobQueue.objects.filter(name__contains="skunk").count() == 2
        )

    eventually(settled)
    publisher.close()
    cache.stop()

    assert "queue root-skunkworks has" in why("admin")
    assert "queue (in use) has" in why("member") and "root-skunkworks " not in why("member")
    written = b"".join(bytes(each) for kind in (QUEUE_UNIT, EVENT) for each in cluster.list(kind, mine).items)
    assert b"queue (in use)" in written and b"root-skunkworks:" not in written


def test_a_tenants_own_quota_does_not_spell_those_above_it(cast, cluster, mine):
    ours = {"name": "ours", "namespaces": [mine], "max": {"cpu": "500m"}}
    tree = quota_tree({"name": "skunkworks", "children": [ours]})
    cluster.patch(ELASTIC_QUOTA_TREE, tree["metadata"]["namespace"], "tree", {"spec": tree["spec"]})
    publisher = MirrorWriter(cache := Cache(cluster))

    def settled():
        publisher.flush(HEALTH, lambda: True)
        own = JobQueue.objects.filter(name="root-skunkworks-ours")
        return own.exists() and Job.objects.filter(reasons__0__details__queue="ours").exists()

    eventually(settled)
    publisher.close()
    cache.stop()

    why = Rest(cast.api("member")).get(f"jobs/{mine}/train/why/")
    assert why["remedies"][0]["message"] == "In ElasticQuotaTree tree, raise the max of ours to 1 cpu."
    assert "skunkworks" not in str(why)
    assert b"skunkworks" not in b"".join(map(bytes, cluster.list(QUEUE_UNIT, mine).items))
    found = {"admin": ("root-skunkworks-ours", 1), "member": ("root-skunkworks-ours", 0), "owner": ("ours", 1)}
    for who, (name, count) in found.items():
        assert Rest(cast.api(who)).get(f"jobs/?queue=quota:{name}")["count"] == count
