import re
from datetime import timedelta

import pytest
from django.utils import timezone

from controlplane.db.mirror.models import HyperNode, Job, Node, Reservation
from dashboard.topology.hues import assign_hues
from scheduler.manifests.names import GPU
from scheduler.reasons.nodes import NodesUnfit
from tests.support.mirror import domain_row, held_node, job_row, node_row, pod_row
from tests.support.mirrored_racks import count_room, running, two_racks


def scene_of(client, **query):
    response = client.get("/topology/", query)
    assert response.status_code == 200
    return response.context["scene"]


def text_of(client, path):
    return " ".join(re.sub(r"<[^>]*>", "", client.get(path).text).split())


def test_domains_nest_by_name_with_the_unattached_last(admin):
    two_racks()

    scene = scene_of(admin)

    spine, loose = scene.box.boxes
    assert [(box.domain.name, box.spare) for box in spine.boxes] == [("rack-a", "8 free"), ("rack-b", "10 free")]
    assert (loose.domain.name, [row.node.name for row in loose.rows]) == ("Unattached", ["stray"])
    assert [(each.label, each.gpus) for each in scene.legend] == [("speech", 5), ("vision", 10)]
    assert [(each.label, each.gpus) for each in scene_of(admin, by="job", at="rack-b").legend] == [
        ("listen", 4),
        ("train", 2),
    ]


@pytest.mark.parametrize(
    ("models", "shown"),
    [
        pytest.param(["NVIDIA-H100-80GB-HBM3"] * 2, "H100", id="short"),
        pytest.param(["NVIDIA-RTX-A6000"] * 2, "RTX-A6000", id="two words"),
        pytest.param(["Gaudi"] * 2, "Gaudi", id="no number"),
        pytest.param(["NVIDIA-L4", "NVIDIA-L40S"], "", id="mixed"),
    ],
)
def test_a_rack_names_its_gpu_model(admin, models, shown):
    for number, model in enumerate(models):
        node_row(f"n{number}", gpu_model=model)
    domain_row("rack", ["n0", "n1"])

    assert [box.short_model for box in scene_of(admin).box.boxes] == [shown]


def test_columns_fill_from_the_bottom_and_share_a_path_for_each_owner(admin):
    job = job_row("train", state="running", tenant="vision")
    Node.objects.bulk_create(Node(key=f"n{i:03}", name=f"n{i:03}") for i in range(2, 200))
    for name, gpus in (("n000", 2), ("n001", 4)):
        node_row(name, allocated=gpus, holders=[(job.key, job.queue, job.tenant, gpus)])

    paths = re.findall(r'<path class="held hue-0 part" d="([^"]*)"', admin.get("/topology/").text)

    assert paths == ["M0.5 31.5h12v-7.75h-12zM16.5 31.5h12v-15.50h-12z"]


def test_a_selected_job_names_the_domains_that_it_spans(admin):
    two_racks()

    text = text_of(admin, "/topology/?job=Job/speech/listen")

    assert "Holds 5 GPUs on 2 nodes. Spinespine and 1 node in noneRackrack-b and 1 node in none" in text


def test_a_waiting_job_shows_each_domains_room(admin, monkeypatch):
    count_room(monkeypatch)
    big = two_racks()

    text = text_of(admin, f"/topology/?job={big.key}")

    assert "Needs 2 pods of 8 GPUs in one rack. The cluster has room for 2, but at most 1 in one rack." in text
    assert text.count("Fits 1 of 2") == 2


def test_heroes_and_jobs_that_need_a_domain_lead_those_that_wait_for_room(admin):
    two_racks()
    job_row("anywhere", gpus=64, reason_code="NodesUnfit")
    job_row("hero", gpus=32, reason_code="RoomBeingFreed", drain_state="evicting")
    job_row("over-quota", reason_code="QueueLimit")
    job_row("too-large", reasons=[NodesUnfit(needed=1, fit=0, request={GPU: 12}, nodes=4, causes=(), never=True)])

    assert [job.label for job in scene_of(admin).waiting] == ["hero", "big", "anywhere"]


def test_without_the_engines_count_the_map_gives_only_the_reasons(admin):
    text = text_of(admin, f"/topology/?job={two_racks().key}")

    assert "Its room is not drawn yet" in text and "has room for 1 of 2 pods" in text and "Fits" not in text


def test_all_the_waiting_jobs_can_be_reached(admin):
    for number in range(9):
        job_row(f"job-{number}", reason_code="NodesUnfit")

    assert '<a id="more-waiting" href="?waiting=all">and 3 more' in admin.get("/topology/").text
    assert len(scene_of(admin, waiting="all").waiting) == 9


def test_racks_and_nodes_sort_by_their_numbers(admin):
    HyperNode.objects.bulk_create(HyperNode(key=f"r{i}", name=f"r{i}", tier=1) for i in range(2, 101))
    domain_row("r1", [node_row(name).name for name in ("n10", "n9")])

    assert [each.name for each in scene_of(admin).focus.children][:2] == ["r1 … r32", "r33 … r64"]
    assert [row.node.name for row in scene_of(admin, at="r1").box.rows] == ["n9", "n10"]


def test_a_jobs_name_keeps_its_end_within_its_cells(admin):
    held_node("n", (running("mmmmwwww-sweep-with-a-long-name-017", "vision"), 4))

    assert re.findall(r'<text x="4" y="14">([^<]*)', admin.get("/topology/").text) == ["mmm…-017"]


@pytest.mark.parametrize("query", ["", "by=job", "by=queue&view=table", "node=b1", "q=lis", "at=rack-b&by=job"])
def test_a_tenant_sees_others_only_as_in_use(cast, query):
    two_racks()
    Node.objects.filter(name="b1").update(draining=True, drained_for="speech/listen")

    page = cast.browser("member").get(f"/topology/?{query}").text

    assert "In use" in page
    assert "speech" not in page and "listen" not in page


@pytest.mark.parametrize(
    ("text", "focus", "node", "job"),
    [("B2", "rack-b", "b2", ""), ("rack-a", "rack-a", "", ""), ("trai", "", "", "Job/vision/train"), ("z", "", "", "")],
)
def test_search_jumps(admin, text, focus, node, job):
    two_racks()

    scene = scene_of(admin, q=text)

    assert (scene.focus.key, scene.query["node"], scene.query["job"]) == (focus, node, job)


def test_the_table_has_the_maps_numbers(admin, monkeypatch):
    count_room(monkeypatch)
    big = two_racks()

    rows = scene_of(admin, at="spine", view="table", job=big.key).table

    assert [(row.name, row.sums.allocated, row.sums.free, row.sums.pods) for row in rows] == [
        ("rack-a", 8, 8, 1),
        ("rack-b", 6, 10, 1),
    ]


def test_faults_stale_addresses_and_odd_names_are_shown_as_text(admin):
    held_node("n", (running("<b>x</b>", "vision"), 8), draining=True)
    domain_row("loop", fault="Cycle", problem="It is part of a cycle: loop.")

    page = admin.get("/topology/?at=gone&job=gone&node=gone&by=hue").text

    assert "It is part of a cycle: loop." in page
    assert page.count("is not there now") == 3 and "is not valid" in page
    assert "<b>x" not in page and "&lt;b&gt;x" in page
    assert '<rect class="stripes"' in page


@pytest.mark.parametrize(
    ("nodes", "rack", "gpus", "detail"),
    [
        pytest.param(100, 4, 8, "gpus", id="small"),
        pytest.param(128, 64, 16, "nodes", id="many slots"),
        pytest.param(40, 0, 400, "gpus", id="time-sliced"),
        pytest.param(600, 16, 8, "domains", id="every node fragmented"),
        pytest.param(2200, 0, 8, "domains", id="no HyperNodes"),
        pytest.param(900, 1, 8, "domains", id="a domain for each node"),
    ],
)
def test_any_network_stays_within_the_budget_and_zooms_down_to_slots(admin, nodes, rack, gpus, detail):
    names, holders = [f"n{i:04}" for i in range(nodes)], [[f"Job/t/j{i}", "q", f"t{i}", 1] for i in range(8)]
    counts = {"thousandths": gpus * 1000, "thousandths_allocated": 8000, "thousandths_free": (gpus - 8) * 1000}
    Node.objects.bulk_create(Node(key=name, name=name, holders=holders, draining=True, **counts) for name in names)
    HyperNode.objects.bulk_create(
        HyperNode(key=f"r{at:04}", name=f"r{at:04}", tier=1, nodes=names[at : at + rack])
        for at in (range(0, nodes, rack) if rack else ())
    )

    at, details = "", []
    while "gpus" not in details:
        response = admin.get("/topology/", {"at": at})
        scene = response.context["scene"]
        assert len(re.findall(r"<(?:rect|path|text|use|circle)\b", response.text)) <= 3000
        assert scene.box.sums.gpus == gpus * len(scene.focus.nodes)
        details.append(scene.layout.detail)
        at = scene.focus.children[0].key if scene.focus.children else None
        assert at or details[-1] == "gpus"
    assert details[0] == detail


def test_many_domains_are_columns_that_count_the_pods_which_fit(admin, monkeypatch):
    count_room(monkeypatch)
    big = two_racks()
    HyperNode.objects.bulk_create(HyperNode(key=f"r{i}", name=f"r{i}", tier=1, parent=f"s{i % 3}") for i in range(150))
    Node.objects.bulk_create(Node(key=f"n{i}", name=f"n{i}") for i in range(700))
    for spine in range(3):
        domain_row(f"s{spine}", [f"n{i}" for i in range(spine, 700, 3)][:60], tier=2)

    page = admin.get("/topology/", {"job": big.key}).text

    assert re.search(r"<title>rack-b: 10 of 16 GPUs free, fits 1 of 2</title>(<rect [^>]*>)+<text [^>]*>1<", page)
    assert "A column is one domain" in page


def test_an_owner_keeps_its_hue_until_a_much_larger_one_needs_it():
    held = {f"t{i}": 10 + i for i in range(7)}
    first, remembered = assign_hues(held, "nonsense.\0")
    assert sorted(first.values()) == list(range(7))

    assert assign_hues(held | {"a": 19}, remembered) == (first, remembered)
    zoomed, remembered = assign_hues({"t5": 1}, remembered)
    assert zoomed == {"t5": first["t5"]}
    later, _ = assign_hues(held | {"a": 21}, remembered)
    assert later == {"a" if owner == "t0" else owner: hue for owner, hue in first.items()}


def test_hues_last_from_one_view_to_the_next(admin):
    two_racks()
    before = {each.label: each.look for each in scene_of(admin).legend}

    assert [each.look for each in scene_of(admin, at="rack-a").legend] == [before["vision"]] == ["hue-1"]


def test_the_gpus_page_counts_fragments_fits_and_stranded_gpus(admin):
    job_row("usual", state="running", requested={GPU: 8, "cpu": 32_000, "memory": 8 * 2**30})
    size = {GPU: 8, "cpu": 64_000, "memory": 2**40}
    for name, gpus, cpus in (("idle", 0, 0), ("half", 3, 12), ("starved", 2, 60)):
        node_row(name, allocated=gpus, allocatable=size)
        Node.objects.filter(name=name).update(allocated={GPU: gpus, "cpu": cpus * 1000})
    node_row("tainted", gpus_tainted=8)
    node_row("cordoned", state="cordoned")
    node_row("other", gpus=4, gpu_model="L4")
    domain_row("rack-a", ["idle", "tainted", "other"])
    domain_row("rack-b", ["half", "starved"])

    h100, l4 = (each["room"] for each in admin.get("/gpus/").context["models"])

    assert h100.nodes_by_free == {8: 1, 5: 1, 6: 1}
    assert h100.pods == {1: 14, 2: 6, 4: 3, 8: 1}
    assert h100.stranded == [("starved", 5, "cpu")]
    assert (h100.freest, l4.freest) == ([("rack", "rack-b", 11, 16, 0)], [("rack", "rack-a", 4, 4, 1)])


def test_gpus_that_are_kept_or_reserved_take_no_pods_now(admin):
    for name in ("kept", "booked", "open"):
        node_row(name)
    job_row("large", forecast={"kept": {"kept": 6000}})
    end = timezone.now() + timedelta(hours=1)
    Reservation.objects.create(key="fix", name="fix", phase="Active", end=end, nodes=["booked"])

    (room,) = (each["room"] for each in admin.get("/gpus/").context["models"])

    assert (room.promised, room.pods[1], room.pods[8]) == (14, 10, 1)


def test_empty_pages_say_why(admin):
    assert "No nodes" in text_of(admin, "/topology/")
    assert "No GPUs" in text_of(admin, "/gpus/")


def test_a_jobs_page_names_its_domains_and_links_to_the_map(admin):
    big = two_racks()
    for node in ("a1", "b1"):
        pod_row(Job.objects.get(name="train"), f"on-{node}", node=node)

    assert "SpinespineRackrack-a, rack-b" in text_of(admin, "/jobs/vision/train/")
    assert f"/topology/?job={big.key}" in admin.get("/jobs/vision/big/").text


def test_rest_lists_filters_and_reads_hypernodes(cast, admin):
    two_racks()
    domain_row("loop", fault="Cycle", problem="Of speech.", members=[{"type": "Node"}])

    def names(**query):
        return [each["name"] for each in admin.get("/api/v1/hypernodes/", query).json()["results"]]

    assert names() == ["spine", "loop", "rack-a", "rack-b"]
    assert (names(tier=2), names(set_aside="true"), names(under="spine", search="B")) == (
        ["spine"],
        ["loop"],
        ["rack-b"],
    )
    assert admin.get("/api/v1/hypernodes/rack-a/").json()["nodes"] == ["a1", "a2"]
    assert admin.get("/api/v1/hypernodes/none/").status_code == 404
    assert admin.get("/api/v1/hypernodes/?tier=x").status_code == 400
    seen = cast.browser("member").get("/api/v1/hypernodes/loop/").json()
    assert (seen["fault"], seen["members"], "speech" in seen["problem"]) == ("Cycle", [], False)
