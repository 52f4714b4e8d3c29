"""Managing webhooks, by REST and on the page. tests/isolation has what strangers may not do."""

import pytest

from controlplane.db.audit.models import AuditEntry
from controlplane.db.notices.models import Webhook

API, PAGE = "/api/v1/webhooks/", "/tenants/vision/webhooks/"
URL = "https://hooks.example/private-path"


def add(client, **fields):
    return client.post(API, {"tenant": "vision", "url": URL} | fields, content_type="application/json")


def test_a_webhooks_life_is_audited_without_its_secret_or_path(cast):
    api = cast.api("owner")
    made = add(api).json()
    one = f"{API}{made['id']}/"

    assert made.pop("secret") == Webhook.objects.get().signing_secret
    assert api.get(one).json() == made
    assert made["events"] == [
        f"job.{each}"
        for each in ("completed", "ending", "evicted", "failed", "idle", "started", "timed_out", "waiting")
    ]
    assert [api.post(f"{one}test/").status_code for _ in range(2)] == [202, 409]
    assert [each["payload"]["event"] for each in api.get(f"{one}deliveries/").json()["results"]] == ["test"]
    assert [cast.api(who).get(one).status_code for who in ("member", "viewer", "admin")] == [404, 404, 200]
    assert api.delete(one).status_code == 204

    entries = list(AuditEntry.objects.filter(kind="Webhook").order_by("pk").values())
    assert [entry["action"] for entry in entries] == ["create", "test", "delete"]
    assert "hooks.example" in str(entries)
    assert "private-path" not in str(entries)


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"url": "https://other.example/"}, "An admin can add it to PUMICE_NOTIFY_HOSTS"),
        ({"url": URL + "x" * 2000}, "at most 2000 characters"),
        ({"events": []}, "Choose at least one"),
        ({"events": ["job.ended"]}, "not a valid choice"),
        ({"wait_minutes": 0}, "from 1 to 43,200"),
        ({"wait_minutes": 10**30}, "from 1 to 43,200"),
    ],
)
def test_bad_input_is_refused_with_advice(cast, fields, advice):
    answer = add(cast.api("owner"), **fields)

    assert (answer.status_code, advice in answer.text, Webhook.objects.count()) == (400, True, 0)


def test_a_tenant_has_at_most_five(cast):
    api = cast.api("owner")

    assert [add(api).status_code for _ in range(6)] == [201] * 5 + [409]


def test_the_page_shows_the_secret_once_and_keeps_what_was_typed(cast):
    browser = cast.browser("owner")
    form = {"url": f"{URL}?<b>", "events": "job.waiting", "wait_minutes": 5, "csrfmiddlewaretoken": "a"}

    refused = browser.post(PAGE, form | {"url": "https://other.example/typed"}).text
    first, reloaded = (browser.post(PAGE, form, follow=True).text for _ in range(2))

    assert "https://other.example is not allowed" in refused
    assert "other.example/typed" in refused
    secret = Webhook.objects.get().signing_secret
    assert (secret in first, secret in reloaded, "?<b>" in first) == (True, True, False)


@pytest.mark.parametrize(
    ("events", "said"),
    [
        (["job.failed"], "fails"),
        (["job.idle", "job.waiting", "job.completed"], "completes, waits 5 min or leaves its GPUs idle"),
        (["job.ending", "job.timed_out"], "nears its time limit or reaches its time limit"),
    ],
)
def test_the_page_names_the_events_that_a_webhook_is_sent(cast, events, said):
    add(cast.api("owner"), events=events, wait_minutes=5)

    assert f"when a job {said}</p>" in cast.browser("owner").get(PAGE).text


def test_with_no_host_allowed_the_page_says_what_to_do(cast, settings):
    settings.NOTIFY_HOSTS = []

    page = cast.browser("owner").get(PAGE).text

    assert "PUMICE_NOTIFY_HOSTS" in page
    assert "Add a webhook" not in page
