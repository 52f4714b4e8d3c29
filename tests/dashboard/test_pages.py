"""What holds for every page."""

import re
from pathlib import Path

import pytest
from django.contrib.staticfiles import finders
from django.db import connection
from django.template.loader import render_to_string
from django.test.utils import CaptureQueriesContext

from controlplane.db.mirror.models import Job
from dashboard.navigation import PAGES
from dashboard.theme import THEMES
from scheduler.reasons.queue import QueueMissing
from tests.support.mirror import health_row, job_row, node_row, pod_row, queue_row

LIVE = ["/", "/queues/", "/jobs/", "/jobs/team/job-0/", "/nodes/"]
POLL = {"HX-Request": "true", "HX-Request-Type": "partial"}
MARKUP = '"><script>alert(1)</script>'


def fill(numbers):
    for number in numbers:
        queue_row(f"queue-{number}")
        node_row(f"node-{number}", gpu_model=f"model-{number}")
        job_row(f"job-{number}", age=30, queue=f"queue-{number}", reasons=[QueueMissing("lost")])
        pod_row(Job.objects.get(name="job-0"), f"pod-{number}", node=f"node-{number}")


@pytest.mark.parametrize("path", [*LIVE, "/password/", "/queues/new/", "/jobs/new/"])
def test_a_stranger_is_sent_to_sign_in(cast, path):
    assert cast.browser("anonymous").get(path).url == f"/sign-in/?next={path}"


@pytest.mark.parametrize("path", LIVE)
def test_a_poll_gets_204_until_something_changes(viewer, path):
    fill([0])
    health_row()
    version = re.search(r'data-version="(\w+)"', viewer.get(path).text)[1]

    same = viewer.get(path, headers=POLL | {"Pumice-Version": version})
    fill([1])
    changed = viewer.get(path, headers=POLL | {"Pumice-Version": version})

    assert (same.status_code, changed.status_code) == (204, 200)
    assert same["Pumice-Reported"]
    assert changed["Pumice-Version"] != version
    assert "<html" not in changed.text


@pytest.mark.parametrize("path", LIVE)
def test_queries_do_not_grow_with_rows(admin, path):
    def queries():
        with CaptureQueriesContext(connection) as made:
            assert admin.get(path).status_code == 200
        return len(made)

    fill([0])
    few = queries()
    fill(range(1, 12))

    assert queries() == few


@pytest.mark.parametrize("path", LIVE)
@pytest.mark.parametrize(
    "query",
    ["page=-1&resource=%01&kind=", "page=1e99&sort=password&state=%ff&gpus=many", "q=" + "x" * 999],
    ids=["page", "choices", "long"],
)
def test_a_bad_query_string_still_gives_the_page(viewer, path, query):
    fill([0])
    assert viewer.get(f"{path}?{query}").status_code == 200


@pytest.mark.parametrize("path", LIVE)
def test_users_text_stays_text(admin, path):
    health_row(MARKUP, problems=[MARKUP])
    queue_row("bad", problem=MARKUP, capability={MARKUP: 1})
    node_row("bad", gpu_model=MARKUP, taints=[{"key": MARKUP}])
    job_row(f"{MARKUP}\n?", kind="PodGroup")
    job = job_row("job-0", queue=MARKUP, message=MARKUP, manifest={"a": MARKUP}, reasons=[QueueMissing(MARKUP)])
    pod_row(job, "pod", task=MARKUP)

    for query in ({}, {"q": MARKUP, "queue": MARKUP, "resource": MARKUP}):
        page = admin.get(path, query).text
        assert "&lt;script&gt;" in page
        assert "<script>" not in page


@pytest.mark.parametrize(
    ("path", "advice"),
    [("/", "Get started"), ("/queues/", "No queues"), ("/jobs/", "No jobs yet"), ("/nodes/", "No nodes")],
)
def test_an_empty_cluster_says_what_to_do(admin, path, advice):
    page = admin.get(path).text
    assert advice in page
    assert "No scheduler has reported yet" in page


@pytest.mark.parametrize(("age", "sandbox_shown", "stale"), [(0, True, False), (120, False, True)])
def test_the_frame_tells_of_the_sandbox_and_of_a_silent_scheduler(viewer, age, sandbox_shown, stale):
    health_row(age=age, sandbox=sandbox_shown)
    page = viewer.get("/jobs/").text
    assert ("pods are simulated" in page, "has not reported for" in page) == (sandbox_shown, stale)


def test_only_an_admin_is_offered_the_admin(admin, viewer):
    assert 'href="/admin/"' in admin.get("/").text
    assert 'href="/admin/"' not in viewer.get("/").text


def test_error_pages_need_no_session(client, db):
    assert "nothing at this address" in client.get("/nowhere/").text
    assert "Something went wrong" in render_to_string("500.html")


def test_every_icon_is_in_the_sprite(settings):
    sprite = Path(finders.find("vendor/lucide-1.94.0/sprite.svg")).read_text()
    templates = "".join(path.read_text() for path in settings.TEMPLATES[0]["DIRS"][0].rglob("*.html"))
    used = {*re.findall(r'{% icon "([\w-]+)"', templates), *THEMES.values(), *(page.icon for page in PAGES)}
    assert used <= set(re.findall(r'<symbol id="([\w-]+)"', sprite))
