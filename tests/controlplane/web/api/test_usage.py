import csv
import io

import pytest

from controlplane.db.audit.models import AuditEntry
from controlplane.db.usage.models import Price
from tests.support.usage import at, run_row, save_ledger, wait_row

MARCH = "start=2025-03-01&end=2025-03-31"
PRICE = {"gpu_model": "H100", "per_hour": "2.5", "valid_from": "2025-03-01"}


def send(client, method, path, body):
    return getattr(client, method)(f"/api/v1/{path}", body, content_type="application/json")


def test_usage_is_summed_priced_and_traced_to_its_runs(cast):
    api = cast.api("admin")
    send(api, "post", "prices/", PRICE)
    run_row("vision", at("2025-03-01"), 2), run_row("vision", at("2025-03-09"), 1), run_row("speech", at("2025-03-02"))
    wait_row("vision", at("2025-03-01"), 40)

    def rows(path, *fields):
        return [tuple(row[field] for field in fields) for row in api.get(f"/api/v1/{path}&{MARCH}").json()["results"]]

    assert rows("usage/?", "tenant", "day", "gpu_hours", "cost") == [
        ("vision", None, 24, "60.000000"),
        ("speech", None, 8, "20.000000"),
    ]
    assert rows("usage/?by=", "tenant", "gpu_hours") == [(None, 32)]
    assert rows("usage/?by=day&tenant=speech", "day", "gpu_seconds") == [("2025-03-02", 28800)]
    assert rows("usage/runs/?queue=speech", "ended_at", "estimated") == [("2025-03-02T01:00:00Z", False)]
    assert rows("usage/waits/?by=queue", "value", "jobs", "p90_seconds") == [("vision", 1, 40)]


@pytest.mark.parametrize(
    ("query", "field"),
    [("by=colour", "by"), ("start=yesterday", "start"), ("start=2020-01-01", "start"), ("tennant=a", "tennant")],
)
@pytest.mark.parametrize("route", ["usage/", "usage/csv/", "usage/waits/"])
def test_a_bad_query_names_its_field(cast, route, query, field):
    response = cast.api("admin").get(f"/api/v1/{route}?{query}")

    assert (response.status_code, list(response.json()["fields"])) == (400, [field])


def test_the_last_day_of_the_calendar_is_a_range_like_any_other(cast):
    assert cast.api("admin").get("/api/v1/usage/?start=9999-12-31").json()["results"] == []


def test_text_in_the_csv_is_never_a_formula(cast):
    for queue in ('=HYPERLINK("x")', " +1", "a;=1\r\n@b"):
        run_row("vision", at("2025-03-01"), queue=queue)

    response = cast.api("admin").get(f"/api/v1/usage/csv/?by=queue&{MARCH}", headers={"Accept": "text/csv"})

    rows = list(csv.DictReader(io.StringIO(response.text)))
    assert [row["queue"] for row in rows] == ["' +1", '\'=HYPERLINK("x")', "a\ufffd=1\ufffd\ufffd@b"]
    assert {(row["gpu_hours"], row["cost"]) for row in rows} == {("8.000000", "")}


def test_a_price_is_set_corrected_and_deleted_on_the_record(cast):
    api = cast.api("admin")
    made = send(api, "post", "prices/", PRICE).json()
    path = f"prices/{made['id']}/"

    assert send(api, "patch", path, made | {"per_hour": "0"}).json()["per_hour"] == "0.0000"
    assert send(api, "patch", path, made | {"per_hour": "9"}).status_code == 409
    assert api.delete(f"/api/v1/{path}").status_code == 204
    assert api.get(f"/api/v1/{path}").status_code == 404
    entries = AuditEntry.objects.filter(kind="Price").order_by("pk")
    changes = [[side and side["per_hour"] for side in (entry.before, entry.after)] for entry in entries]
    assert changes == [[None, "2.5000"], ["2.5000", "0.0000"], ["0.0000", None]]


@pytest.mark.parametrize(
    "change",
    [
        {"per_hour": "-1"},
        {"per_hour": "NaN"},
        {"per_hour": "1e30"},
        {"gpu_model": "H 100"},
        {"valid_from": "2025-03-01"},
    ],
    ids=str,
)
def test_a_bad_or_repeated_price_is_refused(cast, change):
    api = cast.api("admin")
    send(api, "post", "prices/", PRICE)

    response = send(api, "post", "prices/", PRICE | {"valid_from": "2025-04-01"} | change)

    assert (response.status_code, list(response.json()["fields"])) == (400, list(change))
    assert Price.objects.count() == 1


@pytest.mark.parametrize("who", ["viewer", "owner"])
def test_others_read_prices_but_cannot_set_them(cast, who):
    made, api = send(cast.api("admin"), "post", "prices/", PRICE).json(), cast.api(who)
    writes = [("post", "prices/"), ("patch", f"prices/{made['id']}/"), ("delete", f"prices/{made['id']}/")]

    assert [send(api, *each, PRICE if each[0] == "post" else made).status_code for each in writes] == [403] * 3
    assert api.get("/api/v1/prices/").json()["results"] == [made]


def test_fairshare_lists_namespaces_in_order_with_history_on_request(cast):
    api = cast.api("viewer")
    assert api.get("/api/v1/fairshare/").json()["results"] == []
    save_ledger(("q", "heavy", 90, 0), ("q", "light", 10, 2))

    plain = api.get("/api/v1/fairshare/").json()["results"]
    [heavy] = api.get("/api/v1/fairshare/?namespace=heavy&history=true").json()["results"]

    assert [(row["namespace"], row["share"], "history" in row) for row in plain] == [
        ("light", 0.1, False),
        ("heavy", 0.9, False),
    ]
    assert (heavy["position"], heavy["half_life_seconds"], heavy["history"][0]["usage"]) == (2, 14400, 90)


def test_usage_is_summed_by_user_and_parts_of_gpus_are_exact_beside_whole_numbers(cast):
    api = cast.api("admin")
    send(api, "post", "prices/", PRICE)
    run_row("vision", at("2025-03-01"), 1 / 360, gpus=0.428, user="ada"), run_row("vision", at("2025-03-01"))

    def rows(path, *fields):
        return [tuple(row[field] for field in fields) for row in api.get(f"/api/v1/{path}&{MARCH}").json()["results"]]

    assert rows("usage/?by=user", "user", "gpu_seconds", "exact_gpu_seconds", "cost") == [
        ("", 28800, 28800, "20.000000"),
        ("ada", 4, 4.28, "0.002972"),
    ]
    assert rows("usage/runs/?user=ada", "gpus", "exact_gpus") == [(1, 0.428)]
    assert rows("usage/runs/?user=-", "gpus") == [(8,)]
