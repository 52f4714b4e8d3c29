from datetime import date

import pytest

from controlplane.db.usage.models import Price
from tests.support.usage import at, run_row


@pytest.fixture
def price(db):
    run_row("vision", at("2025-03-02")), run_row("speech", at("2025-03-04"), 2)
    (
        run_row("other", at("2025-03-04"), gpu_model="L4"),
        Price.objects.create(gpu_model="L4", valid_from="2025-01-01", per_hour=1),
    )
    return Price.objects.create(gpu_model="h100", valid_from=date(2025, 1, 1), per_hour=2)


def costs(browser):
    rows = browser.get("/api/v1/usage/?start=2025-03-01&end=2025-03-09&by=tenant&gpu_model=H100").json()["results"]
    return {row["tenant"]: row["cost"] and float(row["cost"]) for row in rows}


def test_a_price_holds_whatever_the_case_of_its_model(admin, price):
    assert costs(admin) == {"vision": 16, "speech": 32}
    again = {"gpu_model": "H100", "per_hour": 3, "valid_from": "2025-01-01"}
    assert "from that day already" in admin.post("/usage/prices/new/", again).text


def test_an_edit_of_past_costs_is_saved_only_with_the_effect_that_was_shown(admin, price):
    path, form = f"/usage/prices/{price.id}/edit/", {"per_hour": 3, "valid_from": "2025-01-01", "seen_version": 1}
    page = admin.post(path, form)
    effect = page.context["unconfirmed"].preview
    assert "past costs of 2 tenants, by +24.00 USD" in page.text and effect.confirmation in page.text

    other = admin.post(path, form | {"per_hour": 30, "confirm": effect.confirmation})
    assert "no longer the one" in other.text and costs(admin) == {"vision": 16, "speech": 32}

    admin.post(path, form | {"confirm": effect.confirmation})
    assert costs(admin) == {each.tenant: each.after for each in effect.changes} == {"vision": 24, "speech": 48}


def test_deleting_a_price_shows_what_becomes_of_its_costs(admin, price):
    path = f"/usage/prices/{price.id}/delete/"
    assert "Nothing was deleted" in admin.post(path).text
    page = admin.get(path)
    assert "by -48.00 USD" in page.text and "no price" in page.text

    admin.post(path, {"confirm": page.context["effect"].confirmation})
    assert costs(admin) == {"vision": None, "speech": None}


def test_rest_confirms_a_backdated_price_and_a_deletion_but_not_a_price_from_today(cast, admin, price):
    api, new = cast.api("admin"), {"gpu_model": "H100", "per_hour": "5"}
    assert api.post("/api/v1/prices/", new, "application/json").status_code == 201

    backdated = new | {"valid_from": "2025-03-03"}
    refused = api.post("/api/v1/prices/", backdated, "application/json")
    shown = refused.json()["preview"]
    assert (refused.status_code, [each["tenant"] for each in shown["costs"]]) == (409, ["speech"])
    made = api.post(f"/api/v1/prices/?confirm={shown['confirm']}", backdated, "application/json").json()
    assert costs(admin) == {"vision": 16, "speech": 80}

    path = f"/api/v1/prices/{made['id']}/"
    assert api.delete(f"{path}?confirm={api.delete(path).json()['preview']['confirm']}").status_code == 204


def test_a_download_is_named_for_its_filters(admin):
    named = admin.get('/usage/csv/?start=2025-03-01&end=2025-03-04&tenant=vision&user=a"b')["Content-Disposition"]
    assert named == 'attachment; filename="usage-vision-a-b-2025-03-01-to-2025-03-04.csv"'
