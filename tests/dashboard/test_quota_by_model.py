"""Quota by GPU model and the limit for each user, as forms, REST and the admin set them."""

import html
import json
import re

import pytest

from controlplane.db.mirror.models import Node
from controlplane.db.tenants.models import QuotaRequest
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queues import create_queue
from scheduler.manifests.kinds import JOB, NAMESPACE_QUEUE, QUEUE
from scheduler.manifests.names import GPU, GPU_MODEL, MODEL_KEY, USER_CAPABILITY
from tests.dashboard.test_queues import filled, sent_by
from tests.dashboard.test_tenants import inputs
from tests.support.builders import node
from tests.support.explained import create, publish_snapshot
from tests.support.mirror import node_row

MODELS = "NVIDIA-H100-80GB", "NVIDIA-A100-40GB", "NVIDIA-A100-80GB"
H100, A100_40, A100_80 = (MODEL_KEY + each for each in MODELS)
GKE_LABEL = "cloud.google.com/gke-accelerator"
NEW, QUOTA = "/tenants/_new/", "/quotas/vision/edit/"


@pytest.fixture(autouse=True)
def fleet(cast):
    for model in MODELS:
        node_row(model.lower(), gpus=32, gpu_model=model, labels={GPU_MODEL: model})
    cast.onboard(capability={GPU: 16, "H100": 8}, deserved={"H100": 4}, user_capability={"H100": 4})


def send(client, method, path, body):
    return getattr(client, method)(f"/api/v1/{path}", body, content_type="application/json")


def each_user(cluster, name, kind=QUEUE, namespace=""):
    return json.loads(cluster.get(kind, namespace, name)["metadata"]["annotations"].get(USER_CAPABILITY, "{}"))


@pytest.mark.parametrize("typed", ["H100", "h100", f"{MODEL_KEY}H100", MODELS[0], H100])
def test_a_model_is_taken_by_any_part_that_only_it_has(cast, cluster, typed):
    made = send(
        cast.api("admin"),
        "post",
        "queues/",
        {"name": "lab", "capability": {typed: 16}, "user_capability": {typed: 0.5}},
    )

    assert (made.json()["capability"], made.json()["user_capability"]) == ({H100: "16"}, {H100: "500m"})
    assert cluster.get(QUEUE, "", "lab")["spec"]["capability"] == {H100: "16"}


@pytest.mark.parametrize(
    ("amounts", "advice"),
    [
        ({"A100": 1}, "write NVIDIA-A100-40GB or NVIDIA-A100-80GB."),
        ({f"{MODEL_KEY}A100": 1}, "write NVIDIA-A100-40GB or NVIDIA-A100-80GB."),
        ({"H10": 1}, "did you mean NVIDIA-H100-80GB?"),
        ({f"{MODEL_KEY}H1OO-80GB": 1}, "NVIDIA-H100-80GB"),
        ({f"{MODEL_KEY}TPU": 1}, "No node has the GPU model 'TPU'; choose NVIDIA-A100-40GB or"),
        ({"H100": 1, H100: 2}, "NVIDIA-H100-80GB is named twice"),
        ({f"{MODEL_KEY}H100": 1, H100: 2}, "NVIDIA-H100-80GB is named twice"),
    ],
)
@pytest.mark.parametrize("field", ["capability", "user_capability"])
def test_a_wrong_model_is_refused_with_the_likely_fix(cast, amounts, advice, field):
    refused = send(cast.api("admin"), "post", "queues/", {"name": "lab", field: amounts})

    assert refused.status_code == 400
    assert advice in refused.text and field in refused.text


@pytest.mark.parametrize(
    ("typed", "capability"),
    [
        ({"only_named_models": "on"}, {H100: "16", A100_40: "0", A100_80: "0"}),
        ({"only_named_models": "on", f"deserved-{A100_40}": "2"}, {H100: "16", A100_80: "0"}),
        ({"only_named_models": "on", f"capability-{GPU}": "48"}, {H100: "16", GPU: "48"}),
        ({}, {H100: "16"}),
    ],
)
def test_a_team_given_only_one_model_gets_no_other_by_default(admin, cluster, typed, capability):
    assert admin.get(NEW).context["form"]["only_named_models"].value() is True

    admin.post(NEW, {"name": "optics", f"capability-{H100}": "16"} | typed)

    assert cluster.get(QUEUE, "", "optics")["spec"]["capability"] == capability


def test_a_model_whose_nodes_are_away_stays_editable(admin, cluster):
    Node.objects.filter(gpu_model=MODELS[0]).update(gpu_model=f"{MODELS[0]}-PCIe")

    admin.post(QUOTA, inputs(admin.get(QUOTA)) | {f"capability-{H100}": "12"})
    path = "/queues/vision/edit/"
    assert admin.post(path, filled(admin, path, {"priority": 3})).status_code == 302

    spec = cluster.get(QUEUE, "", "vision")["spec"]
    assert (spec["capability"], spec["priority"], each_user(cluster, "vision")) == (
        {GPU: "16", H100: "12"},
        3,
        {H100: "4"},
    )
    assert "capability of NVIDIA-H100-80GB: 8 → 12" in re.sub("<[^>]+>", "", admin.get("/audit/").text)


def test_children_are_held_to_their_parent_by_model(cast):
    create_queue(actor=cast.admin, name="labs", settings={"capability": {"H100": 8}})

    refused = send(cast.api("admin"), "post", "queues/", {"name": "lab", "parent": "labs", "capability": {"H100": 9}})

    assert "the capability of lab, 9, exceeds that of its ancestor labs, 8" in refused.text


def test_the_limit_for_each_user_is_set_and_lifted_in_the_quota_form(admin, cluster):
    admin.post(QUOTA, inputs(admin.get(QUOTA)) | {f"user_capability-{GPU}": "6"})
    assert each_user(cluster, "vision") == {GPU: "6", H100: "4"}

    admin.post(QUOTA, inputs(admin.get(QUOTA)) | {f"user_capability-{GPU}": "", f"user_capability-{H100}": ""})
    assert USER_CAPABILITY not in cluster.get(QUEUE, "", "vision")["metadata"]["annotations"]


def test_an_edit_keeps_a_limit_for_users_that_kubectl_set_meanwhile(admin, cluster):
    path = "/queues/vision/edit/"
    opened = filled(admin, path, {"priority": 3})
    cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {USER_CAPABILITY: json.dumps({H100: 2})}}})

    conflict = admin.post(path, opened)
    assert "Each user NVIDIA-H100-80GB: they changed 4 to 2" in conflict.text
    assert admin.post(path, sent_by(conflict.context["form"])).status_code == 302

    assert each_user(cluster, "vision") == {H100: 2}


@pytest.mark.parametrize("text", ["8 GPUs", '{"nvidia.com/gpu": "many"}', "[1]"])
def test_a_malformed_limit_for_users_is_shown_and_mended(admin, cluster, text):
    queue_store.mirror(cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": {USER_CAPABILITY: text}}}))
    page = admin.get(QUOTA)
    assert f"cannot be read:</strong> <code>{html.escape(text)}" in page.text

    admin.post(QUOTA, inputs(page) | {f"user_capability-{GPU}": "8"})

    assert each_user(cluster, "vision") == {GPU: "8"}


def test_an_owner_limits_users_in_a_sub_queue_but_not_above_the_quota(cast, cluster):
    body = {"namespace": "vision", "name": "lab", "parent": "cluster/vision"}

    refused = send(cast.api("owner"), "post", "namespace-queues/", body | {"user_capability": {"H100": 5}})
    send(cast.api("owner"), "post", "namespace-queues/", body | {"user_capability": {"H100": 2}})
    lifted = send(cast.api("owner"), "patch", "quotas/vision/", {"user_capability": {}, "resource_version": ""})

    assert "a queue above allows each user 4" in refused.text
    assert each_user(cluster, "lab", NAMESPACE_QUEUE, "vision") == {H100: "2"}
    assert lifted.status_code == 403


def test_the_admin_takes_a_short_name_and_shows_the_limit_for_users(admin, cluster):
    path = "/admin/mirror/queue/vision/change/"
    form = admin.get(path).context["adminform"].form
    sent = {field.name: field.value() for field in form}
    assert sent["user_capability"] == f"{H100}: 4"

    admin.post(path, sent | {"user_capability": "A100-40: 2"})

    assert each_user(cluster, "vision") == {A100_40: "2"}


def test_a_request_for_a_model_shows_its_effect_and_is_granted(cast, cluster):
    create(cluster, [node(model.lower(), gpus=32, labels={GPU_MODEL: model}) for model in MODELS])
    publish_snapshot(cluster)
    body = {"quota": "vision", "reason": "More", "guarantee": {"H100": 4}}
    useless = send(cast.api("owner"), "post", "quota-requests/", body | {"capability": {"H100": 24}})
    assert f"all GPUs would still be 16; ask for 24 or more of {GPU} too" in useless.text

    send(cast.api("owner"), "post", "quota-requests/", body | {"capability": {"H100": 16}})
    path = f"quota-requests/{QuotaRequest.objects.get().pk}/"
    effect = cast.api("admin").get(f"/api/v1/{path}effect/").json()
    send(cast.api("admin"), "post", f"{path}approve/", {})

    assert [(each["resource"], each["before"], each["after"]) for each in effect["own"]] == [(H100, "8", "16")]
    assert [(each["total"], each["deserved_after"], each["guaranteed_after"]) for each in effect["coverage"]] == [
        ("32", "8", "4")
    ]
    assert cluster.get(QUEUE, "", "vision")["spec"]["capability"] == {GPU: "16", H100: "16"}
    assert each_user(cluster, "vision") == {H100: "4"}


def submit(cast, **typed):
    form = {"name": "train", "namespace": "vision", "queue": "vision", "image": "busybox", "replicas": 1, "gpus": 2}
    return cast.browser("member").post("/jobs/new/", form | typed)


def submitted_pod(cluster):
    return cluster.get(JOB, "vision", "train")["spec"]["tasks"][0]["template"]["spec"]


@pytest.fixture
def opened(cluster):
    cluster.patch(QUEUE, "", "vision", {"status": {"state": "Open"}}, status=True)


def test_a_job_asks_for_a_model_by_its_nodes_label_and_resource(cast, cluster, opened):
    label = "amd.com/gpu.product-name"
    node_row("amd", gpu_model="AMD_MI300X", labels={label: "AMD_MI300X"}, allocatable={"amd.com/gpu": 8})

    submit(cast, gpu_model="MI300")

    pod = submitted_pod(cluster)
    assert pod["nodeSelector"] == {label: "AMD_MI300X"}
    assert list(pod["containers"][0]["resources"]["limits"]) == ["amd.com/gpu"]


def test_a_job_takes_a_model_under_each_label_that_names_it(cast, cluster, opened):
    node_row("gke", gpu_model=MODELS[0], labels={GKE_LABEL: MODELS[0]})

    submit(cast, gpu_model="H100")

    required = submitted_pod(cluster)["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert [each["matchExpressions"][0]["key"] for each in required["nodeSelectorTerms"]] == [GPU_MODEL, GKE_LABEL]


@pytest.mark.parametrize(
    ("typed", "advice"), [({"gpu_model": "A100"}, "several GPU models"), ({"gpu_model": "H100", "gpus": 0}, "no GPUs")]
)
def test_a_job_with_a_wrong_model_is_refused(cast, typed, advice):
    assert advice in html.unescape(submit(cast, **typed).text)
