import pytest
from django.test import Client

from controlplane.web import rates


@pytest.fixture(autouse=True)
def clock(settings, monkeypatch):
    """One request a second, and five at once."""
    now, settings.REQUEST_RATE = [0.0], 1
    monkeypatch.setattr(rates, "BURST_S", 5)
    monkeypatch.setattr(rates, "allowances", rates.Allowances(lambda: now[0]))
    return now


def statuses(client, path, count):
    return [client.get(path).status_code for _ in range(count)]


def test_a_user_has_one_allowance_for_pages_and_every_token(cast, clock):
    assert statuses(cast.api("member"), "/api/v1/tokens/", 3) == [200] * 3
    assert statuses(cast.browser("member"), "/tokens/", 3) == [200, 200, 429]
    refused = cast.api("member").get("/api/v1/tokens/")
    assert (refused.status_code, refused["Retry-After"], refused.json()["code"]) == (429, "1", "rate_limited")
    assert cast.browser("member").get("/tokens/")["Retry-After"] == "1"
    assert statuses(cast.api("owner"), "/api/v1/tokens/", 1) == [200]
    clock[0] += 1
    assert statuses(cast.api("member"), "/api/v1/tokens/", 2) == [200, 429]


def test_a_costly_request_counts_as_five(cast):
    client = cast.api("member")
    assert client.get("/api/v1/usage/csv/").status_code == 200
    assert client.get("/api/v1/usage/csv/")["Retry-After"] == "5"


@pytest.mark.parametrize("route", ["jobs/", "simple-jobs/", "jobs/vision/old/rerun/"])
def test_every_way_to_submit_is_costly(cast, route):
    client = cast.api("member")

    assert [client.post(f"/api/v1/{route}").status_code == 429 for _ in range(2)] == [False, True]


def test_wrong_tokens_count_against_the_address_and_not_its_users(cast):
    assert statuses(Client(headers={"Authorization": "Bearer wrong"}), "/api/v1/tokens/", 6) == [401] * 5 + [429]
    assert statuses(Client(), "/sign-in/", 1) == [429]
    assert statuses(cast.api("member"), "/api/v1/tokens/", 1) == [200]


def test_rest_counts_visitors_without_a_token(db):
    assert statuses(Client(), "/api/v1/tokens/", 6) == [401] * 5 + [429]


def test_only_the_latest_callers_are_remembered(monkeypatch):
    monkeypatch.setattr(rates, "MAX_CALLERS", 2)
    assert [rates.allowances.spend(caller, 5) for caller in "abacab"] == [0, 0, 5, 0, 5, 0]
