"""A node's health, from its manifest to the pages and REST, and what an admin does about it."""

import json

import pytest

from controlplane.db.audit.models import AuditEntry
from controlplane.db.mirror import models, rows, tables
from controlplane.db.tenants.models import Membership
from controlplane.services import commands
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import NODE
from scheduler.manifests.names import GPU, NODE_HISTORY, QUARANTINE, QUARANTINE_REASON
from scheduler.plan.reports import NodeReport
from scheduler.reasons.health import BackingOff, GangBroken, NodeNotReady
from tests.support.builders import node
from tests.support.explained import create, publish
from tests.support.mirror import job_row, node_row, pod_row

TAINT = {"key": QUARANTINE, "value": "automatic", "effect": "NoSchedule"}
XID = {"type": "XIDErrors", "status": "True", "reason": "Xid79", "lastTransitionTime": "2025-01-01T00:00:00Z"}
HISTORY = [
    {"at": 1_750_000_000, "what": "failed", "job": "vision/ours", "detail": "no device for ours-0"},
    {"at": 1_750_000_001, "what": "failed", "job": "speech/secret", "detail": "no device for secret-0"},
    {"at": 1_750_000_002, "what": "quarantined", "detail": "The last time: no device for secret-0"},
    {"at": 10**18, "what": "released"},
]


@pytest.fixture(autouse=True)
def _no_worker(monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)


def mirrored(name, *, spec=None, noted=None, conditions=(), working=8, held=0):
    status = {"capacity": {GPU: "8"}, "allocatable": {GPU: str(working)}, "conditions": list(conditions)}
    node = read(NODE, {"metadata": {"name": name, "annotations": noted or {}}, "spec": spec or {}, "status": status})
    sick = tuple((each["type"], each["reason"]) for each in conditions)
    report = NodeReport(name, {}, {}, True, False, gpus=working * 1000, gpus_held=held * 1000, sick=sick)
    tables.write(models.Node, [rows.node_row(node, report)])


def in_quarantine(name):
    noted = {NODE_HISTORY: json.dumps(HISTORY), QUARANTINE_REASON: HISTORY[2]["detail"]}
    mirrored(name, spec={"taints": [TAINT]}, noted=noted)


def test_no_gpu_of_a_sick_or_quarantined_node_is_free_and_the_overview_names_both(cast, viewer):
    mirrored("ill", conditions=[XID], held=2)
    in_quarantine("shut")

    ill, shut = cast.api("viewer").get("/api/v1/nodes/").json()["results"]

    assert (ill["state"], ill["gpus_free"], ill["gpus_unavailable"]) == ("sick", 0, 6)
    assert (shut["state"], shut["gpus_free"], shut["gpus_unavailable"]) == ("quarantined", 0, 8)
    assert [each["what"] for each in shut["history"]] == ["failed", "failed", "quarantined"]
    page = viewer.get("/").text
    assert 'is sick:</strong> <a href="/nodes/ill/">' in page and 'quarantine:</strong> <a href="/nodes/shut/">' in page
    assert "while it reports XIDErrors" in viewer.get("/nodes/ill/").text


@pytest.mark.parametrize("address", ["/nodes/shut/", "/api/v1/nodes/shut/", "/api/v1/nodes/"])
def test_a_tenant_reads_only_of_its_own_jobs_and_failures(cast, address):
    in_quarantine("shut")
    pod_row(job_row("secret", namespace="speech", tenant="speech"), "secret-1", node="shut", phase="Running")
    client = cast.api if "api" in address else cast.browser

    page = client("member").get(address).text

    assert "no device for ours-0" in page and "secret" not in page and "speech" not in page
    assert "speech/secret" in client("viewer").get(address).text


def test_lost_gpus_are_shown_with_the_job_that_they_hit(viewer):
    mirrored("short", working=7, held=8)
    mirrored("whole", held=8)
    pod_row(job_row("train", state="running"), "train-0", node="short", phase="Running", gpus=8)

    page = viewer.get("/nodes/short/").text

    assert "lost 1 of its 8 GPUs" in page and 'This hits <a href="/jobs/team/train/' in page
    assert [each.name for each in viewer.get("/nodes/?gpus=lost").context["page"]] == ["short"]
    assert 'href="/nodes/short/"' in viewer.get("/jobs/team/train/").text


@pytest.mark.parametrize(("down", "stands_still"), [(2, False), (3, True)])
def test_the_overview_says_when_pumice_stands_still(viewer, down, stands_still):
    for number in range(10):
        node_row(f"n{number}", state="not-ready" if number < down else "ready")

    assert ("Pumice stands still" in viewer.get("/").text) == stands_still


@pytest.mark.parametrize(
    ("reason", "state", "word"),
    [
        (NodeNotReady(1, "train-0", "n1", False, False), "running", "Node down"),
        (GangBroken(1, 2, 0), "running", "Broken"),
        (BackingOff(1, 1_750_000_000), "waiting", "Backing off"),
    ],
)
def test_a_job_in_trouble_does_not_read_as_running(viewer, reason, state, word):
    job_row("train", state=state, reasons=[reason])

    for address in ("/jobs/", "/jobs/team/train/"):
        assert f"</svg>{word}</span>" in viewer.get(address).text
    page = viewer.get("/jobs/team/train/").text
    assert reason.message[:40] in page and "The fault is in its pods" not in page
    assert ("1 job has lost pods" in viewer.get("/").text) == (state == "running")


@pytest.mark.parametrize("prefix", ["", "/api/v1"])
def test_only_an_admin_takes_a_node_out_and_puts_it_back(cast, cluster, prefix):
    theirs = {"key": "other", "effect": "NoSchedule"}
    cluster.create(NODE, {"metadata": {"name": "n1"}, "spec": {"taints": [theirs]}})
    node_row("n1")
    client = cast.api if prefix else cast.browser
    encoding = {"content_type": "application/json"} if prefix else {}

    def after(verb, **data):
        address = f"{prefix}/nodes/n1/{verb}/"
        assert client("viewer").post(address, data, **encoding).status_code == 403
        client("admin").post(address, data, **encoding)
        return cluster.get(NODE, "", "n1")

    assert after("quarantine", reason="x" * 301)["spec"]["taints"] == [theirs]
    node = after("quarantine", reason="<b>Fan</b>")
    assert node["spec"]["taints"] == [theirs, TAINT | {"value": "admin"}]
    assert node["metadata"]["annotations"][QUARANTINE_REASON] == "<b>Fan</b>"
    assert after("release")["spec"]["taints"] == after("release")["spec"]["taints"] == [theirs]
    assert after("cordon")["spec"]["unschedulable"]
    assert not after("uncordon")["spec"].get("unschedulable")
    done = AuditEntry.objects.filter(kind="Node").order_by("pk").values_list("action", flat=True)
    assert list(done) == ["quarantine", "release", "cordon", "uncordon"]


@pytest.mark.parametrize("address", ["/nodes/", "/search/?q=gke"])
def test_a_long_name_keeps_the_end_that_tells_it_apart(viewer, address):
    node_row("gke-research-prod-us-central1-a3-highgpu-8g-pool-5f3c9a1b-x7k2")
    node_row("gke-other")

    assert "highgpu-8g-pool-</span><span>5f3c9a1b-x7k2</span>" in viewer.get(address).text


def test_a_failed_gpu_is_not_allocatable(viewer, cluster):
    create(cluster, node("n", gpus=7, status={"capacity": {"nvidia.com/gpu": "8"}}))
    publish(cluster)

    assert '0 <span class="muted">/ 7</span>' in viewer.get("/nodes/").text
    assert "0 of 8 GPUs free" not in (found := viewer.get("/search/?q=n").text) and "1 lost" in found


@pytest.mark.parametrize(
    "address", ["/", "/nodes/", "/jobs/", "/topology/", "/gpus/", "/search/?q=a", "/jobs/vision/x/"]
)
def test_a_removed_member_is_told_so(cast, address):
    member = cast.browser("member")
    Membership.objects.all().delete()

    page = member.get(address).text

    assert page.count("You belong to no team") == 1
    assert "No scheduler has reported" not in page and "No nodes" not in page
