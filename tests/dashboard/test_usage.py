from datetime import UTC, date, datetime, timedelta

from controlplane.db.usage.models import Coverage, Price
from dashboard.panels.usage_charts import history_form, history_path
from tests.support.mirror import node_row, queue_row
from tests.support.usage import at, run_row, save_ledger, wait_row

DAYS = "start=2025-03-01&end=2025-03-04"


def test_days_that_were_not_booked_are_gaps_and_idle_ones_are_zeros(admin):
    Coverage.objects.create(id=1, since=at("2025-03-02T08:00"), until=at("2025-03-03T09:00"))
    run_row("vision", at("2025-03-02T10:00"), 2), wait_row("vision", at("2025-03-02T10:00"), 125)

    page = admin.get(f"/usage/?{DAYS}")

    assert [column.usage and column.usage.gpu_hours for column in page.context["columns"]] == [None, 16, 0, None]
    assert all(text in page.text for text in ("16.00", "2m 5s", "UTC", "no price is set", "not booked"))


def test_a_tenants_page_and_download_name_no_other(cast):
    run_row("vision", at("2025-03-02")), run_row("speech", at("2025-03-02"))
    member = cast.browser("member")

    assert "speech" not in member.get(f"/usage/?{DAYS}&queue=vision").text
    assert member.get(f"/usage/csv/?{DAYS}").text.splitlines() == [
        "day_utc,tenant,namespace,queue,gpu_model,gpu_hours,estimated_gpu_hours,unpriced_gpu_hours,cost,currency,user",
        "2025-03-02,vision,vision,vision,H100,8.000000,0.000000,8.000000,,USD,",
    ]


def test_a_backwards_range_is_explained_and_kept(admin):
    page = admin.get("/usage/?start=2025-03-04&end=2025-03-01")

    assert page.status_code == admin.get("/usage/csv/?start=soon").status_code == 400
    assert "is after the last" in page.text
    assert 'value="2025-03-04"' in page.text


def test_empty_pages_say_why(admin):
    assert "No GPU-hours in these days" in admin.get("/usage/").text
    assert "No runs match" in admin.get("/usage/?tenant=gone").text
    assert "No ledger yet" in admin.get("/fairshare/").text


def test_an_admin_prices_a_model_and_a_typo_is_kept(admin, viewer):
    node_row("a")
    assert "/usage/prices/new/?gpu_model=H100" in admin.get("/usage/prices/").text
    typed = {"gpu_model": "H100", "per_hour": "2,50", "valid_from": "2025-03-01"}

    refused = admin.post("/usage/prices/new/", typed)
    assert "such as 2.50" in refused.text
    assert 'value="2,50"' in refused.text
    assert viewer.post("/usage/prices/new/", typed | {"per_hour": "1"}).status_code == 403
    assert "2.5000" in admin.post("/usage/prices/new/", typed | {"per_hour": "2.50"}, follow=True).text

    admin.post(f"/usage/prices/{Price.objects.get().id}/delete/")
    assert not Price.objects.exists()


def test_a_stale_edit_of_a_price_shows_the_other_and_can_be_repeated(admin):
    price = Price.objects.create(gpu_model="H100", valid_from=date(2025, 3, 1), per_hour=3, version=2)
    path, typed = f"/usage/prices/{price.id}/edit/", {"per_hour": "4", "valid_from": "2025-03-01"}

    page = admin.post(path, typed | {"seen_version": "1"})
    assert (page.status_code, Price.objects.get().per_hour) == (409, 3)
    assert "changed this price, to 3.0000" in page.text

    admin.post(path, typed | {"seen_version": page.context["form"]["seen_version"].value()})
    assert Price.objects.get().per_hour == 4


def test_fairshare_shows_the_order_and_warns_of_an_old_ledger(viewer):
    save_ledger(("q", "heavy", 7200, 0), ("q", "slight", 1800, 2), age=600)

    page = viewer.get("/fairshare/").text

    assert page.index("slight") < page.index("heavy")
    assert all(text in page for text in ("never preempts", "half-life of 4h", "2.00", "was last saved"))


def test_a_line_of_history_breaks_where_samples_are_missing():
    first = datetime(2025, 3, 1, tzinfo=UTC)
    points = [(first + timedelta(minutes=minute), usage) for minute, usage in ((0, 0), (5, 5), (50, 10))]

    times, usages = zip(*points, strict=True)

    assert history_path(history_form(times), usages, top=10) == "M0.0 100.0h0L10.0 50.0M100.0 0.0h0"


def test_users_stay_text_and_within_their_tenant(cast):
    name = "=<b>ada</b>"
    run_row("vision", at("2025-03-02"), user=name), run_row("speech", at("2025-03-02"), user="stranger")
    queue_row("vision", tenant="vision"), queue_row("speech", tenant="speech")
    save_ledger(
        *((each, each, 9, 1, *user) for each, who in (("vision", name), ("speech", "stranger")) for user in ([], [who]))
    )
    member = cast.browser("member")

    for path in (f"/usage/?{DAYS}", "/fairshare/"):
        text = member.get(path).text
        assert "=&lt;b&gt;ada" in text and name not in text and "stranger" not in text
    assert member.get(f"/usage/csv/?{DAYS}").text.splitlines()[1].endswith(f",'{name}")
    assert len(member.get(f"/usage/csv/?{DAYS}&user=stranger").text.splitlines()) == 1
    assert [each["user"] for each in cast.api("member").get("/api/v1/fairshare/").json()["results"][0]["users"]] == [
        name
    ]
