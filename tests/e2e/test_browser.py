"""The pages in a real browser, under the real content security policy."""

import re
from datetime import timedelta

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from controlplane.cluster.connection import use_cluster
from controlplane.db.mirror.models import Job, TrendSample
from controlplane.services.credentials import new_sign_in_path
from scheduler.manifests.kinds import JOB
from scheduler.manifests.names import GPU
from scheduler.reasons.queue import QueueLimit, Shortfall
from tests.support.browser import browser_page
from tests.support.cast import PASSWORD, cast  # noqa: F401
from tests.support.commanded import controllers_on
from tests.support.mirror import health_row, job_row, node_row, queue_row

pytestmark = pytest.mark.real


@pytest.fixture
def site(live_server, sandbox, monkeypatch):
    # Playwright runs an event loop in this thread, in which Django refuses queries unless told otherwise.
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
    use_cluster(sandbox)
    yield live_server.url
    use_cluster(None)


def poll(page):
    """Moves the page's clock on to its next poll, and gives the answer's status."""
    with page.expect_response(lambda response: "hx-request" in response.request.headers) as answer:
        page.clock.fast_forward(5000)
    return answer.value.status


def test_an_admin_signs_in_and_watches_the_cluster_change(site):
    # Dated ahead, so that the scheduler does not turn stale on a slow machine.
    health_row(age=-600)
    node_row("gpu-1", allocated=4)
    queue_row("research", capability={GPU: 8})
    queue_row("vision", parent="research")
    reason = QueueLimit((Shortfall(GPU, needs=8, limit=8, allocated=4),), "vision")
    job_row("train", queue="vision", reasons=[reason], manifest={"kind": "Job"})
    for minutes in (1, 2, 9):
        at = timezone.now() - timedelta(minutes=minutes)
        TrendSample.objects.create(at=at, gpus=8, gpus_allocated=4, gpus_pending=8, jobs_running=1, jobs_waiting=1)
    link = new_sign_in_path()

    with browser_page(base_url=site) as (page, complaints):
        page.clock.install()
        page.goto(link)
        page.get_by_label("New password", exact=True).fill(PASSWORD)
        page.get_by_label("New password again").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page.locator(".chart canvas")).to_be_visible()
        node_row("gpu-2", allocated=8)
        poll(page)
        expect(page.get_by_role("link", name="GPUs allocated")).to_contain_text("12")
        expect(page.locator(".chart canvas")).to_have_count(1)

        # A change arrives without a reload, and leaves focus and open parts alone.
        page.get_by_role("link", name="train").click()
        expect(page.locator("#why")).to_contain_text("Waits for room")
        page.get_by_text("YAML").click()
        assert poll(page) == 204
        job_row("train", queue="vision", state="running", manifest={"kind": "Job"})
        poll(page)
        expect(page.locator("#job-heading")).to_contain_text("Running")
        expect(page.locator("#why")).to_have_count(0)
        expect(page.locator("#yaml pre")).to_be_visible()
        expect(page.locator("#yaml summary")).to_be_focused()

        # A folded branch stays folded, new rows included.
        page.goto("/queues/")
        page.get_by_role("button", name="Queues under research").focus()
        page.keyboard.press("ArrowLeft")
        queue_row("speech", parent="research")
        poll(page)
        expect(page.locator("#queue-speech")).to_have_count(1)
        expect(page.locator("table.tree tbody tr:visible")).to_have_count(1)

        # Filters apply as they are typed, and live in the URL.
        page.goto("/jobs/")
        page.get_by_label("Filter by name").focus()
        page.keyboard.type("nothing")
        expect(page.get_by_text("No jobs match")).to_be_visible()
        expect(page).to_have_url("/jobs/?q=nothing")
        page.get_by_role("link", name="Clear filters").click()
        expect(page.locator("#freshness-state")).to_have_text("Live")

        # Errors keep the data, and say so from the third on.
        assert complaints == []
        page.route("**/jobs/", lambda route: route.fulfill(status=502, body="Bad gateway"))
        assert [poll(page) for _ in range(3)] == [502] * 3
        expect(page.get_by_text("Updates have stopped")).to_be_visible()
        expect(page.get_by_role("link", name="train")).to_be_visible()
        page.unroute("**/jobs/")
        page.get_by_role("button", name="Retry").click()
        expect(page.get_by_text("Updates have stopped")).to_be_hidden()
        complaints[:] = [each for each in complaints if "502" not in each]

        # An expired session leads to sign-in, and back.
        page.context.clear_cookies()
        poll(page)
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        expect(page).to_have_url("/jobs/")


def test_the_search_box_works_by_keyboard_alone(site, cast):  # noqa: F811
    queue_row("training")
    job_row("train")

    with browser_page(base_url=site) as (page, complaints):
        page.context.add_cookies(
            [{"name": name, "value": each.value, "url": site} for name, each in cast.browser("admin").cookies.items()]
        )
        page.goto("/nodes/")
        box, suggestions, start = page.locator("#search"), page.locator("#suggestions"), page.locator("#pause")
        start.focus()
        page.keyboard.type("/trai")
        expect(suggestions.get_by_role("link")).to_have_count(2)

        # The first Esc closes the list, and the second goes back to where `/` was pressed.
        page.keyboard.press("ArrowDown")
        page.keyboard.press("Escape")
        expect(suggestions).to_be_hidden()
        expect(box).to_be_focused()
        page.keyboard.press("Escape")
        expect(start).to_be_focused()

        page.route("**/search/*", lambda route: route.fulfill(status=502))
        page.keyboard.type("/tr")
        expect(suggestions).to_contain_text("Pumice did not answer")
        page.unroute("**/search/*")
        page.keyboard.type("ai")
        expect(suggestions.get_by_role("link")).to_have_count(2)
        complaints[:] = [each for each in complaints if "502" not in each]

        page.keyboard.press("ArrowUp")
        page.keyboard.press("Enter")
        expect(page).to_have_url("/jobs/team/train/")


def test_an_admin_submits_suspends_resumes_and_deletes_a_job(site, sandbox, cast):  # noqa: F811
    with controllers_on(sandbox), browser_page(base_url=site) as (page, _):
        page.clock.install()
        page.goto("/jobs/")
        page.get_by_label("Username").fill("admin")
        page.get_by_label("Password").fill(PASSWORD)
        page.keyboard.press("Enter")
        page.get_by_role("link", name="Submit job").click()
        for label, value in {"Name": "train", "Image": "busybox", "Namespace": "nowhere"}.items():
            page.get_by_label(label, exact=True).fill(value)
        page.get_by_role("button", name="Submit job").click()
        expect(page.get_by_label("Namespace")).to_have_accessible_description(re.compile("no namespace 'nowhere'"))
        page.get_by_label("Namespace").fill("default")
        page.keyboard.press("Enter")
        expect(page.locator("#trial")).to_contain_text("schedulerName: volcano")
        page.get_by_role("button", name="Submit job").click()
        expect(page.get_by_text("Job train is submitted")).to_be_visible()

        page.get_by_role("button", name="Suspend").click()
        expect(page.get_by_text("Job train is suspended")).to_be_visible()
        # The buttons follow the mirror without a reload.
        for state, phase, offered in (("failed", "Failed", 0), ("suspended", "Aborted", 1)):
            Job.objects.update(state=state, phase=phase)
            poll(page)
            expect(page.get_by_role("button", name="Resume", exact=True)).to_have_count(offered)
        page.get_by_role("button", name="Resume", exact=True).click()
        expect(page.get_by_text("Job train is resumed")).to_be_visible()

        page.get_by_role("link", name="Delete…").click()
        page.get_by_role("button", name="Delete job").click()
        expect(page.get_by_text("Job train is deleted")).to_be_visible()
        expect(page.get_by_text("No jobs yet")).to_be_visible()
        assert not sandbox.list(JOB).items
