import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from scheduler.manifests.names import GPU
from scheduler.reasons.gang import TooFewPods
from tests.support.mirror import job_row, node_row, pod_row, queue_row

QUEUES = "/api/v1/queues/"
LISTS = ["queues/", "jobs/", "jobs/team/x0/pods/", "nodes/"]
READS = [*LISTS, "queues/x0/", "jobs/team/x0/", "nodes/x0/"]


def add_rows(indexes):
    for index in indexes:
        queue_row(f"x{index}"), node_row(f"x{index}")
        pod_row(job_row(f"x{index}", reasons=[TooFewPods(1, 2)]), f"x{index}", group="x0")


def send(client, method, path, body=None):
    data = body if isinstance(body, bytes) else json.dumps(body)
    return client.generic(method, path, data, content_type="application/json")


def error(response):
    assert response.json().keys() == {"code", "detail", "fields"}
    return response.status_code, response.json()["code"]


@pytest.mark.parametrize(("who", "status"), [("admin", 200), ("viewer", 200), ("anonymous", 401)])
def test_who_may_read(cast, who, status):
    add_rows([0])
    for client in (cast.api(who, "read"), cast.browser(who)):
        assert {client.get(f"/api/v1/{path}").status_code for path in READS} == {status}


@pytest.mark.parametrize(
    ("who", "scope", "status"), [("admin", "read", 403), ("viewer", "write", 403), ("anonymous", "write", 401)]
)
def test_who_may_not_write(cast, cluster, who, scope, status):
    queue_row("ml")
    client = cast.api(who, scope)
    assert error(send(client, "POST", QUEUES, {"name": "q"}))[0] == status
    assert error(send(client, "PATCH", f"{QUEUES}ml/", {"resource_version": "1"}))[0] == status
    assert error(client.delete(f"{QUEUES}ml/"))[0] == status


def test_a_wrong_token_or_a_session_without_its_csrf_token_is_refused(cast, client):
    response = client.get(QUEUES, headers={"Authorization": "Bearer é\0"})
    assert (error(response), response["WWW-Authenticate"]) == ((401, "authentication_failed"), "Bearer")
    assert error(send(cast.browser("admin", enforce_csrf_checks=True), "POST", QUEUES, {"name": "q"}))[0] == 403


def test_a_queues_life(cast, cluster):
    api = cast.api("admin")
    created = send(api, "POST", QUEUES, {"name": "ml.a", "capability": {GPU: 8, "memory": "1.5Ti", "cpu": 0.5}})
    queue = created.json()
    assert (created.status_code, queue["capability"]) == (201, {GPU: "8", "memory": "1536Gi", "cpu": "500m"})

    assert send(api, "PATCH", f"{QUEUES}ml.a/", queue | {"weight": 4}).json()["weight"] == 4
    assert error(send(api, "PATCH", f"{QUEUES}ml.a/", queue | {"weight": 5})) == (409, "stale_edit")
    assert "resource_version" in send(api, "PATCH", f"{QUEUES}ml.a/", {"weight": 5}).json()["fields"]
    assert [each["weight"] for each in api.get(QUEUES).json()["results"]] == [4]

    assert api.delete(f"{QUEUES}ml.a/").status_code == 204
    assert error(api.get(f"{QUEUES}ml.a/")) == (404, "not_found")


@pytest.mark.parametrize(
    ("body", "status", "field"),
    [
        ({"name": "a\0"}, 400, "name"),
        ({"name": "q", "capabilty": {}}, 400, "capabilty"),
        ({"name": "q", "capability": {"cpu\0": "1"}}, 400, "capability"),
        ({"name": "q", "capability": {"cpu": ["1"]}}, 400, "capability"),
        ({"name": "q", "capability": {"cpu": 10**400}}, 400, "capability"),
        ({"name": "q", "weight": 10**400}, 400, "weight"),
        ({"name": "q", "reclaimable": {}}, 400, "reclaimable"),
        pytest.param(b'{"weight": ' + b"9" * 5000 + b"}", 400, None, id="long number"),
        pytest.param(b'{"name": ' + b"[" * 50_000, 400, None, id="very deep"),
        pytest.param(b'{"name": ' + b"[" * 500 + b"]" * 500 + b"}", 400, None, id="deep"),
        pytest.param(b" " * 300_000, 413, None, id="large"),
        pytest.param(b" " * 2_000_000, 413, None, id="very large"),
        (b'{"weight": 1e999}', 400, None),
        (b'{"name": "\\ud800"}', 400, None),
        (b'{"name": "\xff"}', 400, None),
        (b"[]", 400, None),
        (b"", 400, "name"),
    ],
)
def test_a_bad_body_is_refused(cast, cluster, body, status, field):
    response = send(cast.api("admin"), "POST", QUEUES, body)
    assert error(response)[0] == status
    assert list(response.json()["fields"]) == ([field] if field else [])


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("jobs/?state=asleep", 400),
        ("jobs/?search=%00", 400),
        ("jobs/?quue=ml", 400),
        ("nodes/?ordering=labels", 400),
        (f"nodes/?page={10**30}", 404),
        pytest.param("nodes/?" + "a=1&" * 2000, 400, id="many parameters"),
        ("jobs/a%00/b/", 400),
        ("queues/%00/", 400),
        ("nothing/", 404),
    ],
)
def test_a_bad_address_is_refused(cast, path, status):
    assert error(cast.api("viewer").get(f"/api/v1/{path}"))[0] == status


def test_a_missing_slash_keeps_the_method(client):
    response = client.post("/api/v1/queues")
    assert (response.status_code, response.url) == (308, QUEUES)


def test_jobs_are_filtered_paged_and_say_why_they_wait(cast):
    add_rows(range(3))
    job_row("busy", state="running")

    page = cast.api("viewer").get("/api/v1/jobs/?state=waiting&ordering=name&page_size=2&page=2").json()

    [job] = page["results"]
    assert (page["count"], job["name"], job["requested"]) == (3, "x2", {GPU: "8"})
    assert job["reasons"] == [TooFewPods(1, 2).as_data()]


def test_queries_do_not_grow_with_rows(cast):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert all(browser.get(f"/api/v1/{path}").json()["results"] for path in LISTS)
        return len(captured)

    browser = cast.browser("viewer")
    add_rows([0])
    few = queries()
    add_rows(range(1, 10))
    assert queries() == few


def test_the_schema_is_valid_and_has_no_warnings(client):
    GENERATOR_STATS.reset()
    schema = client.get("/api/schema/?format=json").json()
    validate_schema(schema)
    assert not GENERATOR_STATS
    assert "/api/v1/jobs/{namespace}/{name}/" in schema["paths"]


@pytest.mark.parametrize("route", ["nodes/a/cordon/", "reservations/", "invitations/", "drains/lab/hero/start/"])
def test_a_write_that_has_no_dry_run_is_not_made_in_its_place(cast, route):
    answer = cast.api("admin").post(f"/api/v1/{route}?dry_run=true")

    assert (answer.status_code, list(answer.json()["fields"])) == (400, ["dry_run"])
