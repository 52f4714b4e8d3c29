"""The timetable's page and REST route."""

import random
import re
from datetime import UTC, datetime
from itertools import combinations
from types import SimpleNamespace

import pytest

from controlplane.answers.desk import desk
from controlplane.db.mirror.models import Node
from controlplane.offline.answer import NoAnswer
from controlplane.selectors.hardware.topology import MapNode
from controlplane.selectors.time.timetable import SeenStay
from dashboard.timetable.axis import TimeAxis, fitting_zoom
from dashboard.timetable.lanes import lanes_of
from dashboard.timetable.loads import LAYERS, loads_of
from tests.support.builders import gang, node, queue
from tests.support.explained import create, publish
from tests.support.mirror import domain_row, job_row, node_row
from tests.support.rest import Rest
from tests.support.timetables import HOUR, NOW, answer_with, stay, two_racks_over_time, words

POLL = {"HX-Request": "true", "HX-Request-Type": "partial"}


def page(client, query=""):
    response = client.get(f"/timetable/?{query}")
    assert response.status_code == 200
    return response.content.decode()


def bars(html):
    """Each bar's name, standing, left edge and width in percent, and mark of its end."""
    pattern = r'class="stay (\w+)[^>]*><title>([^ ]+).*?x="([\d.]+)%".*?width="([\d.]+)%"(.*?)</svg>'
    return {
        (name, standing, round(float(x)), round(float(width)), *re.findall("limited|estimated|endless", inside))
        for standing, name, x, width, inside in re.findall(pattern, html)
    }


def clock(hours):
    return f"{datetime.fromtimestamp(NOW + hours * HOUR, UTC):%H:%M}"


def iso(hours):
    return f"{datetime.fromtimestamp(NOW + hours * HOUR, UTC):%Y-%m-%dT%H:%M:%SZ}"


def seen(name, nodes, start, end, standing="running"):
    return SeenStay(name, "team", name, name, "", "q", standing, start, end, "limit", end, nodes)


def test_bars_lie_at_their_times_and_each_kind_of_end_has_its_mark(admin, monkeypatch):
    two_racks_over_time(monkeypatch)

    assert bars(page(admin, "span=6h")) == {
        ("train", "running", 0, 33, "limited"),
        ("listen", "running", 0, 100, "endless"),
        ("big", "kept", 33, 50, "estimated"),
    }


def test_an_end_beyond_the_view_has_no_mark_and_a_later_view_leaves_out_what_has_ended(admin, monkeypatch):
    two_racks_over_time(monkeypatch)

    assert ("train", "running", 0, 100) in bars(page(admin, "span=1h"))
    assert {bar[:4] for bar in bars(page(admin, f"span=6h&start={iso(3)}"))} == {
        ("listen", "running", 0, 100),
        ("big", "kept", 0, 33),
    }


def test_a_chosen_job_is_told_when_and_where_it_will_run(admin, monkeypatch):
    two_racks_over_time(monkeypatch)

    html = page(admin, "job=Job/vision/big")

    said = rf"Room is kept for it from .*{clock(2)} \(in .+\) on 16 GPUs of 2 nodes, until about .*{clock(5)}\."
    assert re.search(said, words(html))
    assert "Its limit is 6h 0m. Nodes a1, a2" in words(html)
    assert len(re.findall(r'class="stay [^"]*chosen', html)) == 1


def test_a_job_without_a_foreseen_start_gives_its_reason(admin, monkeypatch):
    two_racks_over_time(monkeypatch)
    answer_with(monkeypatch)

    assert re.search("No start can be foreseen for it. .*rack-a", words(page(admin, "job=Job/vision/big")))


def test_room_that_is_kept_from_an_unknown_time_is_outlined(admin, monkeypatch):
    two_racks_over_time(monkeypatch)
    answer_with(monkeypatch, stay("vision/train", {"a1": 8}), stay("vision/big", {"a1": 8}, None, standing="kept"))

    assert bars(page(admin)) == {("train", "running", 0, 100, "endless"), ("big", "undated", 0, 100)}


@pytest.mark.parametrize("query", ["", "view=table", "by=queue", "q=listen", "job=Job/speech/listen&node=b1"])
def test_a_member_sees_other_tenants_only_as_in_use(cast, monkeypatch, query):
    two_racks_over_time(monkeypatch)

    html = page(cast.browser("member"), query)

    assert "In use" in html
    assert "train" in html
    assert query.startswith(("q", "job")) or not re.search("speech|listen", html)
    assert not re.search("speech|listen", " ".join(re.findall("<title>.*?</title>|<text.*?</text>", html)))


def test_rest_sums_other_tenants_by_node_and_filters(cast, monkeypatch):
    two_racks_over_time(monkeypatch)
    member, admin = Rest(cast.api("member")), Rest(cast.api("admin"))

    train, big, *others = member.get("timetable/")["results"]

    assert train == {
        "namespace": "vision",
        "name": "train",
        "tenant": "vision",
        "queue": "vision",
        "standing": "running",
        "start": iso(-1),
        "end": iso(2),
        "basis": "limit",
        "deadline": iso(2),
        "earliest": None,
        "latest": None,
        "gpus": 10,
        "nodes": {"a1": 8, "b1": 2},
    }
    assert (big["standing"], big["start"]) == ("kept", iso(2))
    assert [(each["name"], each["queue"], each["start"], each["nodes"]) for each in others] == [
        ("(in use)", "(in use)", None, {"b1": 4}),
        ("(in use)", "(in use)", None, {"stray": 1}),
    ]
    assert member.get("timetable/?namespace=speech")["results"] == []
    assert Rest(cast.api("outsider")).get("timetable/")["results"] == []
    for query, names in {
        "hypernode=rack-b": ["train", "listen"],
        "node=a2": ["big"],
        "standing=kept": ["big"],
        f"since={iso(3)}": ["listen", "big"],
        f"until={iso(1)}": ["train", "listen"],
    }.items():
        assert [each["name"] for each in admin.get(f"timetable/?{query}")["results"]] == names
    assert "later than" in str(admin.get(f"timetable/?since={iso(2)}&until={iso(1)}", 400))


def test_the_engine_gives_the_timetable(cast, cluster):
    limited = queue("default")
    limited["metadata"]["annotations"] = {"pumice.dev/max-runtime": "2h"}
    create(cluster, node("n"), queue("root"), limited, gang("first", gpus=8, on=["n"]), gang("second", gpus=8))
    publish(cluster)

    first, second = Rest(cast.api("admin")).get("timetable/")["results"]

    assert (first["name"], first["standing"], first["basis"], first["nodes"]) == ("first", "running", "limit", {"n": 8})
    assert (second["name"], second["start"], second["nodes"]) == ("second", first["end"], {"n": 8})
    assert re.search(r'href="\?job=PodGroup/\w+/second"><title>second', page(cast.browser("admin")))


def test_names_stay_text_and_a_limit_beyond_the_calendar_is_drawn(cast, admin, monkeypatch):
    node_row("n")
    job_row("<b>", state="running")
    answer_with(monkeypatch, stay("team/<b>", {"n": 8, "gone": 1}, end=1e12))

    for query in ("", "view=table", "job=Job/team/<b>", "start=9999-12-31T23:59Z&span=30d", "start=x&span=y"):
        assert "<b>" not in page(admin, query).replace("<b>Now</b>", "")
    assert Rest(cast.api("admin")).get("timetable/")["results"][0]["end"].startswith("9999")


def test_without_an_answer_the_page_says_so_and_a_poll_keeps_what_it_has(admin, monkeypatch):
    def refuse(_):
        raise NoAnswer("Too many questions.")

    node_row("n")
    monkeypatch.setattr(desk, "elsewhere", refuse)

    assert "Jobs are not shown yet. Too many questions." in words(page(admin))
    assert admin.get("/timetable/", headers=POLL).status_code == 204


def test_detail_follows_zoom_within_the_budget_of_shapes(admin, monkeypatch):
    names = [f"n-{i}" for i in range(320)]
    Node.objects.bulk_create(Node(key=name, name=name, state="ready", gpus=8, thousandths=8000) for name in names)
    for rack in range(20):
        domain_row(f"rack-{rack}", names[rack * 16 : rack * 16 + 16], parent="spine" * (rack < 8))
    domain_row("spine", names[:128], tier=2)
    job_row("j-300-0", state="running")
    stays = (stay(f"team/j-{i}-{g}", {name: 1}, end=1 + g) for i, name in enumerate(names) for g in range(8))
    answer_with(monkeypatch, *stays)

    for query, rows, drawn in (
        ("", 20, 0),
        ("at=spine", 128, 0),
        ("at=rack-3", 16, 128),
        ("job=Job/team/j-300-0", 16, 128),
    ):
        html = page(admin, f"{query}&span=24h")
        assert (len(re.findall("<li data-", html)), len(bars(html))) == (rows, drawn)
        assert len(re.findall("<(?:rect|path|text|line|use)", html)) <= 3000


def test_bars_that_fit_a_node_never_overlap():
    dice = random.Random(0)
    for _ in range(50):
        free_at, stays = [0] * 8, []
        for name in range(12):
            free_at.sort()
            gpus = dice.choice([1, 2, 3, 4, 8])
            start = free_at[gpus - 1]
            free_at[:gpus] = [end := start + dice.randint(1, 9)] * gpus
            stays.append(seen(str(name), {"n": gpus * 1000}, start, end, "planned" if start else "running"))

        lanes = lanes_of([MapNode("n", "ready", "", 8000, 0, 0, 0, False, "", ())], {"n": stays})

        for each in stays:
            assert sum(lane.bottom - lane.top for lane in lanes if lane.stay is each) == each.thousandths / 8000
        for one, other in combinations(lanes, 2):
            at_once = one.stay.start < other.stay.end and other.stay.start < one.stay.end
            assert not (at_once and one.top < other.bottom and other.top < one.bottom)


def test_a_rows_load_passes_from_one_job_to_the_next():
    stays = [seen("a", {"n": 8000, "m": 1000}, -5, 1000), seen("b", {"n": 4000}, 1000, 1800, "kept")]

    (load,) = loads_of(stays, {"n": 0}, 1, TimeAxis("1h", 0), ())

    assert load.sum(axis=0).tolist() == [8000] * 83 + [4000] * 67 + [0] * 150
    assert [LAYERS[at] for at in load.any(axis=1).nonzero()[0]] == ["limited", "kept"]


def test_the_first_zoom_holds_most_ends_and_the_chosen_job():
    ends = [HOUR / 2] * 9 + [900 * HOUR]

    assert [fitting_zoom(0, []), fitting_zoom(0, ends), fitting_zoom(0, ends, [30 * HOUR])] == ["24h", "1h", "3d"]


def test_a_pod_without_gpus_does_not_hide_its_jobs_bar_on_the_next_node():
    nodes = [SimpleNamespace(name=name, gpus=8000) for name in "abc"]
    job = seen("mpi", {"a": 0, "b": 8000, "c": 8000}, 0, 100)

    lanes = lanes_of(nodes, {name: [job] for name in "abc"})

    assert [(lane.top, lane.bottom) for lane in lanes if not lane.is_sliver] == [(1, 3)]
