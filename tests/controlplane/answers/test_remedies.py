"""Applying remedies over REST, and so through their services."""

from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.cluster.port import Refused, Unavailable
from controlplane.db.audit.models import AuditEntry
from controlplane.db.explain.models import Resubmission
from controlplane.db.mirror.models import Job
from controlplane.offline.answer import NoAnswer
from controlplane.services.sharing import previews
from controlplane.services.sharing.queues import update_queue
from controlplane.services.workloads.resubmissions import restore_abandoned_jobs
from scheduler.manifests.kinds import COMMAND, JOB, NAMESPACE_QUEUE, NODE, POD, POD_GROUP, QUEUE
from tests.support.builders import GPU, gang, queue
from tests.support.explained import create, publish

TAINT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}


def limit(site):
    return str(site.cluster.get(QUEUE, "", "vision")["spec"]["capability"][GPU])


def live(site):
    return site.cluster.get(JOB, "vision", "train")


@pytest.fixture
def tolerate(site):
    site.cluster.patch(NODE, "", "n", {"spec": {"taints": [TAINT]}})
    site.submit(pod={"hostname": "kept"}, metadata={"labels": {"kept": "too"}})
    return site.remedy("Tolerate")


def refuse_creates(site, monkeypatch, *errors):
    """The next creates fail in turn. Dry runs do not."""
    left, real = list(errors), site.cluster.create

    def create(kind, body, *, dry_run=False):
        if left and not dry_run:
            raise left.pop(0)
        return real(kind, body, dry_run=dry_run)

    monkeypatch.setattr(site.cluster, "create", create)


def test_an_admin_raises_a_limit(site):
    site.submit(gpus=6)
    remedy = site.remedy("RaiseLimit", "admin")

    site.apply(remedy, "admin")

    assert limit(site) == "6"
    assert site.apply(remedy, "admin", 409)["code"] == "stale_edit"
    assert site.starts()
    assert {("update", "Queue"), ("remedy", "Job")} <= set(AuditEntry.objects.values_list("action", "kind"))


def test_a_change_of_queues_whose_effect_is_not_known_needs_the_confirmation(site, monkeypatch):
    def unanswered(*_):
        raise NoAnswer("Busy.")

    site.submit(gpus=6)
    remedy = site.remedy("RaiseLimit", "admin")
    monkeypatch.setattr(previews, "tried", unanswered)

    asked = site.apply(remedy, "admin", 409)
    assert (asked["code"], limit(site)) == ("unconfirmed", "4")

    site.api("admin").post(
        f"jobs/vision/train/remedies/?confirm={asked['preview']['confirm']}", {"remedy": remedy["id"]}
    )
    assert limit(site) == "6"


@pytest.mark.parametrize("step", ["RaiseDeserved", "OpenQueue"])
def test_a_remedy_whose_victim_could_never_run_again_needs_the_confirmation(site, step):
    create(site.cluster, queue("shrunk", capability={GPU: 4}), gang("victim", gpus=8, on=["n"], queue="shrunk"))
    create(
        site.cluster,
        queue("wants", deserved={GPU: 8 if step == "OpenQueue" else 1}),
        gang("train", gpus=8, queue="wants"),
    )
    if step == "OpenQueue":
        site.cluster.patch(QUEUE, "", "wants", {"status": {"state": "Closed"}}, status=True)
    publish(site.cluster)

    asked = site.apply(site.remedy(step, "admin", "default/train"), "admin", 409, "default/train")

    assert "leave 1 job unable ever to run" in asked["detail"]


def test_an_owner_turns_it_into_a_request_whose_approval_starts_the_job(site):
    site.submit(gpus=6)
    remedy = site.remedy("RaiseLimit", "owner")

    (request,) = site.apply(remedy, "owner")["quota_requests"]

    assert (remedy["action"], limit(site)) == ("request", "4")
    assert "vision/train" in site.api("admin").post(f"quota-requests/{request}/approve/")["reason"]
    assert site.starts()


@pytest.mark.parametrize(
    ("who", "status"), [("member", 403), ("viewer", 403), ("other_owner", 404), ("anonymous", 401)]
)
def test_nobody_else_can(site, who, status):
    site.submit(gpus=6)

    site.apply(site.remedy("RaiseLimit"), who, status)

    assert limit(site) == "4" and not site.api("admin").get("quota-requests/")["count"]


@pytest.mark.parametrize("published", [True, False], ids=["in the snapshot", "only in the cluster"])
def test_a_stale_click_applies_nothing(site, published):
    site.submit(gpus=6)
    remedy = site.remedy("RaiseLimit", "admin")
    site.cluster.patch(QUEUE, "", "vision", {"spec": {"capability": {GPU: "7"}}})
    if published:
        publish(site.cluster)

    assert (site.apply(remedy, "admin", 409)["code"], limit(site)) == ("stale_edit", "7")


def test_a_change_with_a_wait_holds_when_the_awaited_job_is_another_and_says_what_is_left(site):
    site.cluster.patch(NODE, "", "n", {"spec": {"taints": [TAINT]}})
    create(site.cluster, gang("first", gpus=8, on=["n"], namespace="speech", queue="default"))
    site.submit()
    (remedy,) = [each for each in site.why()["remedies"] if each["action"] == "apply"]
    site.cluster.delete(POD, "speech", "first-0")
    create(site.cluster, gang("second", gpus=8, on=["n"], namespace="speech", queue="default"))
    publish(site.cluster)

    message = site.apply(remedy)["message"]

    assert message.startswith("Applied: Tolerate") and "Still needed: Wait for 1 job of other teams" in message


@pytest.mark.parametrize("who", ["admin", "owner"])
def test_raising_one_limit_keeps_the_others(site, who):
    site.cluster.patch(QUEUE, "", "vision", {"spec": {"capability": {"cpu": "50"}, "deserved": {GPU: "2"}}})
    site.submit(gpus=6)

    for request in site.apply(site.remedy("RaiseLimit", who), who)["quota_requests"]:
        site.api("admin").post(f"quota-requests/{request}/approve/")

    spec = site.cluster.get(QUEUE, "", "vision")["spec"]
    assert (limit(site), str(spec["capability"]["cpu"]), str(spec["deserved"][GPU])) == ("6", "50", "2")


def test_the_commands_that_submit_again_warn_and_spare_the_users_manifest(tolerate):
    warning, save, _ = tolerate["by_hand"]

    assert warning.startswith("# This deletes the Job") and save.endswith("> train.before-Tolerate.yaml")


def test_an_old_snapshot_verifies_nothing(site):
    site.submit(gpus=6)
    publish(site.cluster, age=120)

    site.apply(site.remedy("RaiseLimit", "admin"), "admin", 503)

    assert limit(site) == "4"


def test_an_owner_raises_a_namespace_queue_and_asks_for_what_its_quota_lacks(site):
    site.api("owner").post("namespace-queues/", {"namespace": "vision", "name": "sub", "capability": {GPU: 1}}, 201)
    ready = [{"type": each, "status": "True"} for each in ("Ready", "Authorized")]
    site.cluster.patch(
        NAMESPACE_QUEUE, "vision", "sub", {"status": {"state": "Open", "conditions": ready}}, status=True
    )
    site.submit(queue="namespace/sub")
    site.submit(name="large", gpus=6, queue="namespace/sub")

    assert site.remedy("RaiseLimit", "owner", "vision/large")["action"] == "request"
    site.apply(site.remedy("RaiseLimit", "owner"), "owner")

    assert site.starts()


def test_an_admin_creates_a_missing_queue(site):
    create(site.cluster, gang("train", gpus=1, queue="nowhere"))
    publish(site.cluster)

    site.apply(site.remedy("CreateQueue", "admin", "default/train"), "admin", job="default/train")

    assert site.starts("default/train")


def test_an_admin_uncordons_a_node(site):
    site.cluster.patch(NODE, "", "n", {"spec": {"unschedulable": True}})
    site.submit()

    assert site.remedy("Uncordon")["action"] == "none"
    site.apply(site.remedy("Uncordon", "admin"), "admin")

    assert site.starts()


def test_a_lower_minimum_is_written_in_place(site):
    uid = site.submit(replicas=4, minAvailable=3)["uid"]

    site.apply(site.remedy("LowerMinimum"))

    assert (live(site)["spec"]["minAvailable"], live(site)["metadata"]["uid"]) == (2, uid)
    assert site.starts()


def test_a_bare_group_is_changed_too(site):
    create(site.cluster, gang("train", 4, minimum=3, gpus=2, namespace="vision", queue="vision"))
    publish(site.cluster)

    site.apply(site.remedy("LowerMinimum"))

    assert site.cluster.get(POD_GROUP, "vision", "train")["spec"]["minMember"] == 2 and site.starts()


def test_resuming_and_opening_send_commands(site):
    site.submit()
    site.cluster.patch(JOB, "vision", "train", {"status": {"state": {"phase": "Aborted"}}}, status=True)
    site.cluster.patch(QUEUE, "", "vision", {"status": {"state": "Closed"}}, status=True)
    publish(site.cluster)
    (remedy,) = (each for each in site.why("admin")["remedies"] if "OpenQueue" in str(each["steps"]))

    site.apply(remedy, "admin")

    sent = b"".join(map(bytes, site.cluster.list(COMMAND).items))
    assert b'"OpenQueue"' in sent and b'"ResumeJob"' in sent


def test_a_fixed_field_is_changed_by_submitting_again(site, tolerate):
    uid = live(site)["metadata"]["uid"]

    site.apply(tolerate)

    job = live(site)
    pod = job["spec"]["tasks"][0]["template"]["spec"]
    assert (pod["tolerations"][0]["key"], pod["hostname"], job["metadata"]["labels"]) == (
        "spot",
        "kept",
        {"kept": "too"},
    )
    assert uid != job["metadata"]["uid"] == Job.objects.get(name="train").uid
    assert site.starts() and not Resubmission.objects.exists()
    site.apply(tolerate, status=409)


def test_a_job_that_is_submitted_again_keeps_its_user(site, tolerate):
    site.cluster.patch(JOB, "vision", "train", {"metadata": {"annotations": {"pumice.dev/user": "ana"}}})

    site.apply(tolerate)

    assert live(site)["metadata"]["annotations"]["pumice.dev/user"] == "ana"


def test_a_job_that_the_tenant_could_not_submit_is_not_deleted(site):
    site.cluster.patch(NODE, "", "n", {"spec": {"taints": [TAINT]}})
    uid = site.submit(pod={"hostNetwork": True})["uid"]

    assert "hostNetwork" in site.apply(site.remedy("Tolerate"), status=400)["detail"]
    assert live(site)["metadata"]["uid"] == uid


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"owner": "CronJob/nightly"}, "CronJob/nightly made this job"),
        ({"ready": 1}, "would stop them"),
        ({"started_at": timezone.now(), "manifest": {"spec": {"volumes": [{"volumeClaim": {}}]}}}, "volumes"),
    ],
)
def test_a_job_that_would_lose_something_is_left_to_its_owner(site, tolerate, columns, words):
    Job.objects.update(**columns)

    assert words in site.apply(tolerate, status=403)["detail"]


def test_if_the_create_is_refused_the_old_job_is_put_back(site, tolerate, monkeypatch):
    spec = live(site)["spec"]
    refuse_creates(site, monkeypatch, Refused(403, "over quota"))

    assert "over quota" in site.apply(tolerate, status=400)["detail"]
    assert live(site)["spec"] == spec and not Resubmission.objects.exists()


def test_if_the_cluster_goes_down_half_way_the_worker_puts_it_back(site, tolerate, monkeypatch):
    spec = live(site)["spec"]
    refuse_creates(site, monkeypatch, *[Unavailable(0, "no answer")] * 3)
    site.apply(tolerate, status=503)
    Resubmission.objects.update(began_at=timezone.now() - timedelta(minutes=3))

    restore_abandoned_jobs(site.cluster)
    assert not site.cluster.list(JOB).items
    restore_abandoned_jobs(site.cluster)

    assert live(site)["spec"] == spec and not Resubmission.objects.exists()


def test_a_remedy_that_fails_half_way_says_what_was_done(site, monkeypatch):
    site.cluster.patch(NODE, "", "n", {"spec": {"taints": [TAINT]}})
    site.submit(gpus=6)
    (remedy,) = (each for each in site.why("admin")["remedies"] if each["resubmits"] and each["action"] == "apply")
    refuse_creates(site, monkeypatch, Refused(403, "no"))

    assert "Only part of the remedy was applied. Changed queue vision." in site.apply(remedy, "admin", 400)["detail"]


def test_a_higher_limit_for_each_user_can_be_tried_and_an_admin_applies_it(site):
    admin = site.api("admin")
    seen = admin.get("queues/vision/")["resource_version"]
    update_queue(actor=site.cast.admin, name="vision", settings={"user_capability": {GPU: 2}}, seen_version=seen)
    site.submit(gpus=3)

    tried = admin.post("what-if/", {"queues": {"vision": {"user_capability": {}}}})
    assert [job["name"] for job in tried["starts"]] == ["train"]
    assert site.remedy("RaiseUserLimit")["action"] == "none"
    site.apply(site.remedy("RaiseUserLimit", "admin"), "admin")

    assert admin.get("queues/vision/")["user_capability"] == {GPU: "3"}


@pytest.mark.parametrize(("have", "on"), [(0, []), (1, []), (2, ["n", "n"])])
def test_a_gang_that_lacks_pods_is_told_to_make_them(site, have, on):
    group, *pods = gang("train", 3, gpus=1, on=on, namespace="vision", queue="vision")
    create(site.cluster, group, pods[:have])
    publish(site.cluster)

    remedy = site.remedy("MakePods")

    assert (remedy["proof"], remedy["action"], remedy["by_hand"]) == ("admitted", "none", [])
    assert remedy["message"].startswith(f"Make its {3 - have} missing pod")
