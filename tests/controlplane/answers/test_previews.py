"""Dry runs and confirmations, by REST, page and admin."""

import re

import pytest

from controlplane.cluster.connection import use_cluster
from controlplane.cluster.guard import GuardedCluster, OnlyObserving
from controlplane.db.explain.models import Snapshot
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import Quota, Tenant
from controlplane.services.sharing import previews
from scheduler.explain import world
from scheduler.manifests.kinds import JOB, QUEUE
from tests.support.builders import GPU, gang
from tests.support.explained import create, publish


def edit(site, status=200, query="", path="quotas/vision/", **settings):
    admin = site.api("admin")
    return admin.patch(path + query, settings | {"resource_version": admin.get(path)["resource_version"]}, status)


def below(site, name, status=201, query="", parent="cluster/vision", **settings):
    body = {"namespace": "vision", "name": name, "parent": parent, **settings}
    made = site.api("owner").post(f"namespace-queues/{query}", body, status)
    publish(site.cluster)
    return made


def most(site):
    return site.cluster.get(QUEUE, "", "vision")["spec"]["capability"][GPU]


def crowd_out(site):
    """`speech` borrows the whole node, and a job of `vision` waits."""
    site.cluster.patch(QUEUE, "", "speech", {"spec": {"capability": None}})
    create(site.cluster, gang("secret", gpus=8, on=["n"], namespace="speech", queue="speech"))
    site.submit(gpus=4)


def test_a_harmless_edit_needs_nothing_more_and_a_dry_run_writes_nothing(site):
    site.submit(gpus=6)

    shown = edit(site, query="?dry_run=true", capability={GPU: 6})

    assert ([each["name"] for each in shown["effects"]["starts"]], shown["confirm"], most(site)) == (["train"], "", "4")
    edit(site, 400, "?dryrun=true", capability={GPU: 6})
    assert edit(site, capability={GPU: 6})["capability"] == {GPU: "6"}


def test_an_eviction_needs_the_confirmation_of_that_change(site):
    crowd_out(site)

    asked = edit(site, 409, deserved={GPU: 4})

    assert (asked["code"], asked["preview"]["effects"]["evicts"][0]["name"]) == ("unconfirmed", "secret")
    confirm = f"?confirm={asked['preview']['confirm']}"
    edit(site, 409, confirm, deserved={GPU: 4}, capability={GPU: 5})
    assert edit(site, 200, confirm, deserved={GPU: 4})["deserved"] == {GPU: "4"}


@pytest.mark.parametrize(("most_named", "status"), [(50, 409), (0, 200)])
def test_a_new_victim_asks_again_unless_there_were_too_many_to_name(site, monkeypatch, most_named, status):
    monkeypatch.setattr(previews, "MOST_NAMED", most_named)
    crowd_out(site)
    confirm = edit(site, 409, capability={GPU: 2})["preview"]["confirm"]
    site.submit(gpus=4, name="later")

    edit(site, status, f"?confirm={confirm}", capability={GPU: 2})


def test_a_harm_that_has_gone_does_not_ask_again(site):
    crowd_out(site)
    site.submit(gpus=4, name="later")
    confirm = edit(site, 409, capability={GPU: 2})["preview"]["confirm"]
    site.cluster.delete(JOB, "vision", "later")
    publish(site.cluster)

    edit(site, 200, f"?confirm={confirm}", capability={GPU: 2})


def test_on_a_long_line_the_same_victims_and_every_stranded_job_are_found(site, monkeypatch):
    monkeypatch.setattr(world, "MOST_SETTLED", 0)
    crowd_out(site)

    evicting = edit(site, query="?dry_run=true", deserved={GPU: 4})["effects"]
    cutting = edit(site, query="?dry_run=true", capability={GPU: 2})["effects"]

    assert (evicting["complete"], evicting["evicts"][0]["name"]) == (False, "secret")
    assert [each["job"]["name"] for each in cutting["stranded"]] == ["train"]


def test_without_a_snapshot_an_edit_is_judged_and_asks_only_if_there_is_work(site):
    Snapshot.objects.all().delete()
    edit(site, 400, deserved={GPU: 9})
    edit(site, capability={GPU: 5})
    site.submit()
    Snapshot.objects.all().delete()

    asked = edit(site, 409, capability={GPU: 1})

    assert "is not known" in asked["detail"] and asked["preview"]["effects"] is None
    edit(site, 200, f"?confirm={asked['preview']['confirm']}", capability={GPU: 1})


def test_a_cut_below_a_childs_capability_caps_it_and_stops_nothing(site):
    below(site, "big", capability={GPU: 4})
    site.submit(queue="vision/big")

    effects = edit(site, query="?dry_run=true", capability={GPU: 3})["effects"]
    edit(site, capability={GPU: 3})

    assert {each["queue"]: each["after"] for each in effects["limits"]} == {"vision": "3", "vision/big": "3"}
    assert (effects["queues"], effects["stranded"], site.starts()) == ([], [], True)


def test_a_cut_in_what_children_deserve_names_the_queues_that_stop(site):
    edit(site, deserved={GPU: 4})
    below(site, "big", deserved={GPU: 4})
    site.submit(queue="namespace/big")

    effects = edit(site, 409, deserved={GPU: 2})["preview"]["effects"]

    assert [(each["queue"], each["code"]) for each in effects["queues"]] == [("vision/big", "stops")]
    assert [each["code"] for each in effects["stranded"]] == ["QueueNotReady"]


def test_a_guarantee_beyond_the_cluster_is_shown_beside_the_limits_that_fall(site):
    asked = edit(site, 409, guarantee={GPU: 500}, deserved={GPU: 500}, capability={})

    assert "guarantee more than the cluster has" in asked["detail"]
    assert {each["queue"]: each["after"] for each in asked["preview"]["effects"]["limits"]}["speech"] == "0"


@pytest.mark.parametrize(
    ("queues", "words"),
    [
        ({"vision": {"deserved": {GPU: 12}}}, "above the capability"),
        ({"root": {"capability": {GPU: 1}}}, "root stands"),
    ],
)
def test_what_if_refuses_what_saving_would(site, queues, words):
    assert words in site.api("admin").post("what-if/", {"queues": queues}, 400)["detail"]


def test_a_dry_run_refuses_a_taken_name(site):
    assert "exists already" in site.api("admin").post("queues/?dry_run=true", {"name": "vision"}, 400)["detail"]


def test_a_second_namespace_queue_is_a_sibling_and_no_queue_with_work_becomes_a_parent_unasked(site):
    below(site, "first")
    site.submit(queue="namespace/first")
    page = site.cast.browser("owner").get("/queues/new/namespaced/").content.decode()

    assert '<option value="cluster/vision" selected' in page
    below(site, "second")
    assert site.starts()
    assert below(site, "third", 409, parent="first")["preview"]["effects"]["queues"][0]["code"] == "parent"


def test_moving_a_free_queue_under_a_quota_is_shown_first(site):
    site.api("admin").post("queues/", {"name": "free"}, 201)

    effects = edit(site, 409, path="queues/free/", parent="vision")["preview"]["effects"]

    assert {each["queue"]: each["code"] for each in effects["queues"]} == {"free": "tenant", "vision": "parent"}
    assert [(each["queue"], each["after"]) for each in effects["limits"]] == [("free", "4")]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"namespaces": ["other"]}, "vision has unfinished work (train)"),
        ({"priority_classes": ["hihg"]}, "no PriorityClass hihg"),
    ],
)
def test_a_tenant_keeps_a_namespace_with_work_and_gets_no_class_that_does_not_exist(site, settings, words):
    site.submit()

    assert words in edit(site, 400, path="tenants/vision/", **settings)["detail"]


def test_a_bad_name_of_a_tenant_is_the_only_fault(site):
    assert list(site.api("admin").post("tenants/", {"name": "Bad Name"}, 400)["fields"]) == ["name"]


def test_a_dry_run_onboards_nobody(site):
    shown = site.api("admin").post("tenants/?dry_run=true", {"name": "bio", "quota": {"capability": {GPU: 2}}})

    assert shown["effects"]["coverage"][0]["total"] == "8"
    assert not (Tenant.objects.filter(name="bio") or Queue.objects.filter(key="bio"))


def test_closing_a_queue_names_the_jobs_below_it_and_it_then_takes_none_there(site):
    below(site, "big")
    site.submit(queue="namespace/big")

    asked = site.api("admin").post("queues/vision/close/", {}, 409)
    site.cluster.patch(QUEUE, "", "vision", {"status": {"state": "Closing"}}, status=True)

    assert [each["job"]["name"] for each in asked["preview"]["effects"]["stranded"]] == ["train"]
    with pytest.raises(AssertionError, match="is below vision, which is Closing"):
        site.submit(queue="namespace/big", name="late")


@pytest.mark.parametrize("where", ["page", "admin"])
def test_a_form_shows_the_effect_and_saves_once_it_is_accepted(site, where):
    crowd_out(site)
    quota, browser = Quota.objects.get(name="vision"), site.cast.browser("admin")
    url, typed = "/quotas/vision/edit/", {f"capability-{GPU}": "2"}
    if where == "admin":
        url = f"/admin/tenants/quota/{quota.pk}/change/"
        typed = {"capability": f"{GPU}: 2", "weight": 1, "priority": 0, "reclaimable": "on"}
        assert (
            "could never run"
            in browser.post(url, typed | {"_preview": "1", "seen_version": quota.resource_version}).text
        )
    typed["seen_version"] = quota.resource_version

    asked = browser.post(url, typed).text

    assert "could never run" in asked and most(site) == "4"
    confirm = re.search(r'name="confirm" id="confirm" value="(\w+)"', asked)[1]
    assert (browser.post(url, typed | {"confirm": confirm}).status_code, most(site)) == (302, "2")


def test_closing_by_page_asks_first(site):
    below(site, "big")
    site.submit(queue="namespace/big")
    browser, url = site.cast.browser("owner"), "/queues/vision/big/close/"

    confirm = re.search(r'name="confirm" value="(\w+)"', browser.post(url).text)[1]

    assert browser.post(url, {"confirm": confirm}).status_code == 302
    assert Queue.objects.get(key="vision/big").spec["state"] == "Closed"


def test_an_observer_can_still_try_a_change(site):
    def refuse():
        raise OnlyObserving

    site.submit(gpus=6)
    use_cluster(GuardedCluster(site.cluster, refuse))

    effects = site.api("viewer").post("what-if/", {"queues": {"vision": {"capability": {GPU: 6}}}})

    assert [each["name"] for each in effects["starts"]] == ["train"]
