"""Whole, shared, MIG and DRA GPUs, from the engine to every page and route that shows them."""

import re
from collections import Counter

import pytest
from django.db.models import Sum
from django.utils.html import strip_tags

from controlplane.db.mirror.models import Job, Node, Pod, Queue
from controlplane.db.usage.models import PodRun
from controlplane.selectors.gpu_models import cluster_models
from scheduler.manifests.names import GPU, USER_CAPABILITY
from scheduler.reasons.queue import QueueLimit, Shortfall, UserLimit
from tests.support import devices
from tests.support.builders import flatten, node, pod, queue
from tests.support.mirror import domain_row, job_row, node_row, queue_row
from tests.support.mirrored_gpus import MirroredGpus
from tests.support.mixed_gpus import MIG, model_key, of_model


def text(response):
    assert response.status_code == 200
    return re.sub(r"\s+", " ", strip_tags(response.text.replace("</td>", " ").replace("</th>", " ")))


def listed(api, route, **query):
    return api.get(f"/api/v1/{route}/", query | {"page_size": 1000}).json()["results"]


def by_model(rows, name):
    sums = Counter()
    for row in rows:
        sums.update({(row[name], model): round(gpus * 1000) for model, gpus in row["gpus_by_model"].items()})
    return +sums


@pytest.mark.parametrize("seed", range(3))
def test_every_view_and_usage_agree_with_what_the_pods_hold(cast, admin, seed):
    world, api, forms = MirroredGpus(seed), cast.api("admin"), set()
    for turn in range(4):
        if turn == 2:
            world.put(node("h0", gpus=4, labels=of_model("H200")))
        for _ in range(5 * turn):
            world.step()
        world.publish()
        forms |= world.held("form").keys()
        total, on_nodes = world.held()[()], world.held("node")

        nodes = listed(api, "nodes")
        assert +Counter({(each["name"],): round(each["exact_gpus"]["allocated"] * 1000) for each in nodes}) == on_nodes
        for each in nodes:
            assert each["gpus"] == each["gpus_allocated"] + each["gpus_free"] + each["gpus_unavailable"]
            assert (each["gpus_unavailable"], each["exact_gpus"]["unavailable"]) == (0, 0)
        assert by_model(listed(api, "jobs"), "name") == world.held("job", "model")
        assert by_model(listed(api, "jobs/by-user"), "user") == world.held("user", "model")
        pending = {f"default/{job.name}": job.gpus_pending for job in Job.objects.all()}
        assert {key: -(-each // 1000) for key, each in world.awaited().items()}.items() <= pending.items()
        queues = {each["name"]: each for each in listed(api, "queues")}
        assert by_model(map(queues.get, ("red", "blue", "green")), "name") == world.held("queue", "model")
        assert queues["root"]["exact_gpus_held"] == total / 1000
        assert sum(Pod.objects.exclude(node="").values_list("thousandths", flat=True)) == total

        runs = PodRun.objects.filter(ended=None).values_list("queue", "user", "gpu_model", "node")
        booked = {row[:-1]: row[-1] for row in runs.annotate(Sum("thousandths"))}
        assert booked == world.held("queue", "user", "model", "node")

        overview = admin.get("/").context
        assert overview["gpus"].allocated == total / 1000
        models = {(each.gpu_model,): round(each.allocated * 1000) for each, _ in overview["models"]}
        assert +Counter(models) == world.held("model")
        scene = admin.get("/topology/", {"by": "queue"}).context["scene"]
        assert (scene.whole.allocated, scene.whole.gpus) == (total / 1000, overview["gpus"].total)
        assert {(each.label,): round(each.gpus * 1000) for each in scene.legend} == world.held("queue")
        rows = admin.get("/queues/").context["tree"].rows
        assert next(row.quota.allocated for row in rows if row.queue.key == "root") == total / 1000
        users = admin.get("/queues/root/use/").context["use"].users
        assert +Counter({(row.load.user,): round(row.load.gpus_held * 1000) for row in users}) == world.held("user")
    assert len(forms) >= 5
    assert cluster_models() == {"A100": 4000 + 7 * 142 + 2 * 428, "H100": 4000, "H200": 4000, "L40": 3000, "T4": 2000}


def test_a_domain_sums_its_own_nodes(cast):
    node_row("a", thousandths_allocated=2500, thousandths_free=5500), node_row("b", allocated=1), node_row("apart")
    domain_row("rack", ["a", "b"])
    gpus = cast.api("member").get("/api/v1/hypernodes/rack/").json()["exact_gpus"]
    assert gpus == {"total": 16, "allocated": 3.5, "free": 12.5, "tainted": 0, "unavailable": 0}


def test_another_schedulers_slice_is_a_job_of_its_tenant(db):
    world = MirroredGpus(0)
    for each in world.all("Pod"):
        world.drop("Pod", each["metadata"]["name"])
    ours = queue("vision", parent="root", allowedNamespaces=["default"])
    world.put(ours | {"metadata": ours["metadata"] | {"labels": {"pumice.dev/tenant": "vision"}}})
    sliced = pod("sliced", container={"resources": {"limits": {f"{MIG}3g.20gb": 1}}}, nodeName="mig")
    sliced["spec"]["schedulerName"], sliced["metadata"]["annotations"] = "default-scheduler", {}
    world.put(sliced)
    world.publish()
    assert Job.objects.values_list("gpus_held", "by_model").get(kind="Pod") == (1, {"A100": 428})
    assert Node.objects.get(key="mig").holders == [["Pod/default/sliced", "vision", "vision", 0.428]]

    world.drop("Pod", "sliced")
    world.publish()
    assert not Job.objects.filter(kind="Pod").exists()


def test_a_queues_warnings_follow_the_nodes_and_the_config(admin):
    world = MirroredGpus(0)
    world.put(queue("new", parent="root", capability={model_key("H10"): 1}, annotations={USER_CAPABILITY: "8"}))
    world.publish(frozenset({"gang"}))
    for page in map(text, map(admin.get, ("/queues/", "/queues/new/use/"))):
        assert "did you mean gpu.pumice.dev/H100?" in page
        assert "expected a JSON object" in page
        assert "the plugin capacity is off" in page

    world.put(node("odd", gpus=1, labels=of_model("H10")))
    world.publish(frozenset({"capacity"}))
    [left] = Queue.objects.get(key="new").warnings
    assert "expected a JSON object" in left


def test_a_queue_shows_its_models_and_each_user_against_the_limit(admin):
    h100 = "NVIDIA-H100-80GB-HBM3"
    key = model_key(h100)
    held = {"allocated": {GPU: 13, key: 12_500}, "exactly": {GPU: 12_500}}
    queue_row("lab", capability={key: 16_000}, user_capability={key: 8000, GPU: 10}, **held)
    queue_row("below", parent="lab")
    job_row("a", state="running", queue="lab", user="ana", by_model={h100: 8000})
    job_row("b", state="running", queue="below", user="<b>bo</b>", gpus=4, by_model={h100: 4500})
    job_row("c", queue="below", user="ana")

    assert "H100 12.5 / 16 12.5 " in text(admin.get("/queues/"))
    page = text(admin.get("/queues/lab/use/"))
    assert "ana 8 H100 8 / 10 At limit 8 / 8 1 1 8" in page
    assert "&lt;b&gt;bo&lt;/b&gt; 4.5 H100 4.5 / 10 4.5 / 8 1 0 0" in page
    assert "gpu.pumice.dev" not in page
    assert "Each user is also limited by lab" in text(admin.get("/queues/below/use/"))


def test_jobs_filter_by_user_and_show_no_other_tenants_users(cast):
    own = {"namespace": "vision", "tenant": "vision", "queue": "vision"}
    queue_row("vision", tenant="vision")
    job_row("mine", user=cast.member.workload_name, **own), job_row("hers", user="olga", **own), job_row("old", **own)
    job_row("theirs", namespace="speech", tenant="speech", queue="vision", user="sunita")
    browser, api = cast.browser("member"), cast.api("member")

    for query, name in (({"mine": "true"}, "mine"), ({"user": "olga"}, "hers"), ({"user": "-"}, "old")):
        assert [each["name"] for each in listed(api, "jobs", **query)] == [name]
    assert listed(api, "jobs", user="sunita") == []
    link = re.search(r'href="([^"]+)">My jobs', browser.get("/jobs/").text)[1]
    assert [job.name for job in browser.get(link).context["page"]] == ["mine"]
    for seen in (browser.get("/jobs/"), browser.get("/queues/vision/use/"), api.get("/api/v1/jobs/by-user/")):
        assert "olga" in seen.text
        assert "sunita" not in seen.text
    assert cast.browser("other_member").get("/queues/vision/use/").status_code == 404


def test_a_reason_names_a_model_as_people_do_and_says_whose_limit_it_is(admin):
    h100 = "NVIDIA-H100-80GB-HBM3"
    job_row("j", reasons=[UserLimit((Shortfall(model_key(h100), 2000, 2000, 1000),), "lab", "ana")])

    for page in map(admin.get, ("/jobs/", "/jobs/team/j/")):
        assert "Needs 2 H100; in queue lab, user ana has 1 of 2 left" in text(page)
        assert "gpu.pumice.dev" not in page.text
    assert "H100 is limited by the queue&#x27;s limit for each user" in text(page)

    node_row("other", gpu_model="NVIDIA-H100-PCIe")
    assert f"Needs 2 {h100};" in text(admin.get("/jobs/"))


def test_a_reasons_sum_has_parts_of_gpus_exact(admin):
    job_row("j", reasons=[QueueLimit((Shortfall(GPU, 1, 2, 2, exactly=(800, 1500)),), "lab")])

    page = text(admin.get("/jobs/team/j/"))

    assert "Needs 0.8 nvidia.com/gpu; queue lab has 0.5 of 2 left" in page
    assert re.search(r"Allocated ?1.5 .*Left ?0.5 Job needs ?0.8 Short by ?0.3", page)


def test_shares_that_sum_past_their_cards_leave_them_merely_full(cast, admin):
    world = MirroredGpus(0)
    for kind, name in list(world.objects):
        if kind != "Queue" and name != "shared":
            world.drop(kind, name)
    forms = [devices.vgpu(12000, 10), devices.vgpu(2000, 80)] * 2
    for each in flatten([queue("open"), [devices.asking(f"s{i}", each, queue="open") for i, each in enumerate(forms)]]):
        world.put(each)
    world.publish()

    [shared] = listed(cast.api("admin"), "nodes")
    assert shared["exact_gpus"] == {"total": 2, "allocated": 3.1, "free": 0, "tainted": 0, "unavailable": 0}
    assert "100% of 2" in text(admin.get("/"))
    whole = admin.get("/topology/").context["scene"].whole
    assert (whole.gpus, whole.free) == (2, 0)


def test_a_node_with_shared_gpus_shows_its_cards(admin):
    world = MirroredGpus(0)
    world.publish()
    cards = devices.card("one"), devices.card("two"), devices.card("bad", healthy=False)
    world.put(devices.gpu_node("shared", *cards, taints=[{"key": "keep-off", "effect": "NoSchedule"}]))
    world.publish()

    assert " of 3 GPUs free, 1 lost" in text(admin.get("/search/?q=share", HTTP_HX_REQUEST="true"))
    page = text(admin.get("/nodes/shared/"))
    assert "GPUs3 " in page and "bad NVIDIA-T4 Unhealthy" in page and "one NVIDIA-T4 Healthy 0 / 16,000" in page
