import re
from datetime import UTC, datetime

import pytest

from controlplane.db.mirror.jobs import HeldBack
from controlplane.db.mirror.models import Job
from controlplane.db.tenants.models import QuotaRequest
from controlplane.offline.answer import NoAnswer
from dashboard.panels.answers import forecast
from dashboard.panels.why import stage_track
from dashboard.templatetags.answers import ref_url
from dashboard.templatetags.pumice import job_url
from dashboard.views.workloads import why as views
from scheduler.explain.answers import ExpectedStart, JobRef
from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU
from scheduler.reasons.life import PodsNotRunning
from scheduler.reasons.topology import TopologyUnfit
from tests.controlplane.answers.conftest import site  # noqa: F401
from tests.dashboard.test_jobs import FULL, SCATTERED, words
from tests.support.builders import gang
from tests.support.explained import create, publish
from tests.support.mirror import job_row

# ruff: noqa: F811

PAGE = "/jobs/vision/train/"


def part(browser, name="why", version=""):
    return browser.get(f"{PAGE}?part={name}", headers={"HX-Request": "true", "Pumice-Version": version})


def buttons(response):
    """From each label to its remedy."""
    return {label: id for id, label in re.findall(r'name="remedy" value="(\w+)"[^>]*>([^<]*)', response.text)}


def click(browser, label):
    return browser.post(f"{PAGE}remedy/", {"remedy": buttons(part(browser))[label]}, follow=True)


@pytest.mark.parametrize(
    ("who", "labels"),
    [("admin", ["Raise the quota"]), ("owner", ["Request the quota"]), ("member", []), ("viewer", [])],
)
def test_each_role_is_offered_what_it_may_do(site, who, labels):
    site.submit(gpus=6)
    answer = part(site.cast.browser(who))

    assert list(buttons(answer)) == labels
    for phrase in ("Can never run as written", "Short by 2", "Verified. Nobody is evicted.", "For an admin to apply"):
        assert phrase in words(answer)


def test_one_click_applies_a_remedy_and_the_job_is_then_about_to_start(site, admin):
    site.submit(gpus=6)

    assert "Applied: Raise the capability" in words(click(admin, "Raise the quota"))
    assert int(site.cluster.get(QUEUE, "", "vision")["spec"]["capability"][GPU]) == 6
    publish(site.cluster)
    assert "About to start" in words(part(admin))


def test_a_request_takes_the_place_of_its_button(site):
    site.submit(gpus=6)
    owner = site.cast.browser("owner")
    click(owner, "Request the quota")

    assert QuotaRequest.objects.get().capability == {GPU: "6"}
    assert (buttons(part(owner)), "waits for an admin" in part(owner).text) == ({}, True)


def test_a_button_says_all_that_it_does(site):
    site.submit(gpus=6, pod={"nodeSelector": {"kubernetes.io/hostname": "m"}})
    assert "Request the quota and resubmit the changed job" in buttons(part(site.cast.browser("owner")))
    assert "Raise the quota and resubmit the changed job" in buttons(part(site.cast.browser("admin")))


def test_a_stale_click_changes_nothing_and_says_so(site, admin):
    site.submit(gpus=6)
    assert "no longer holds" in admin.post(f"{PAGE}remedy/", {"remedy": "gone"}, follow=True).text


def test_a_quota_is_raised_only_by_what_was_shown(site, admin):
    site.submit(gpus=6)
    shown = buttons(part(admin))["Raise the quota"]
    create(site.cluster, gang("early", gpus=1, on=["n"], namespace="vision", queue="vision"))
    publish(site.cluster)

    assert "no longer holds" in admin.post(f"{PAGE}remedy/", {"remedy": shown}, follow=True).text
    assert site.cluster.get(QUEUE, "", "vision")["spec"]["capability"] == {"nvidia.com/gpu": "4"}


def test_a_waiting_job_has_its_place_and_start_without_another_tenants_name(site):
    hour = {"annotations": {"pumice.dev/expected-runtime": "1h"}}
    site.cluster.patch(QUEUE, "", "speech", {"spec": {"capability": None, "reclaimable": False}})
    create(site.cluster, gang("secret", gpus=8, on=["n"], namespace="speech", queue="speech", **hour))
    site.submit(gpus=2)
    member = site.cast.browser("member")
    why, start, whole = part(member), part(member, "start"), member.get(f"{PAGE}?answer=now")

    assert "Waits for room" in why.text
    assert "Place in line 1 of 1" in words(why)
    assert start.context["forecast"].basis in words(whole)
    assert not re.search("secret|speech", why.text + start.text + whole.text)
    assert "speech/secret" in part(site.cast.browser("viewer")).text


def test_it_says_when_no_remedy_is_found(site, admin):
    rare = {"resources": {"requests": {"example.com/rare": 1}}}
    create(site.cluster, gang("odd", namespace="vision", queue="vision", container=rare))
    publish(site.cluster)
    assert "No remedy was found" in admin.get("/jobs/vision/odd/?answer=now").text


def test_an_answer_stays_while_it_holds_or_the_engine_is_busy(site, admin, monkeypatch):
    site.submit(gpus=6)
    version = part(admin)["Pumice-Part"]
    assert part(admin, version=version).status_code == 204

    def busy(**_):
        raise NoAnswer("Too many questions.")

    monkeypatch.setattr(views, "why_job", busy)
    assert part(admin, version=version).status_code == 204
    assert "Too many questions." in part(admin).text


def test_without_a_snapshot_the_stored_reasons_show(viewer):
    job_row("train", namespace="vision", reasons=[FULL, SCATTERED])
    answer = part(viewer)

    assert answer["Pumice-Part"] == ""
    for phrase in ("2 things hold it back", "Short by 8", "Without a node 3", "published no snapshot"):
        assert phrase in words(answer)


def test_a_job_that_its_controller_holds_is_not_about_to_start(site, admin):
    site.submit(gpus=2)
    Job.objects.update(reasons=[HeldBack("Refused", "Its pods are refused.").as_data()])
    page = words(part(admin))
    assert ("Its pods are refused." in page, "About to start" in page) == (True, False)


@pytest.mark.parametrize(
    ("reason", "state", "phrases"),
    [
        (
            PodsNotRunning(2, "train-0", "CrashLoopBackOff", ""),
            "running",
            ["Placed, but not running", "train-0 keeps crashing", "kubectl logs --previous -n team train-0"],
        ),
        (PodsNotRunning(1, "train-0", "ErrImagePull", "not found"), "waiting", ["Check the image's name"]),
        (SCATTERED, "running", ["Why more pods do not start", "Runs, and waits to grow"]),
        (
            TopologyUnfit(1, "rack", 4, 3, {GPU: 8}, "rack-a", SCATTERED.causes, 6),
            "waiting",
            ["tier 1 (rack)", "rack-a comes nearest", "Pods needed 4 Have room there 3 Short by 1", "room for 6"],
        ),
    ],
)
def test_other_kinds_of_trouble(viewer, reason, state, phrases):
    page = words(viewer.get(job_url(job_row("train", state=state, reasons=[reason]))))
    assert [phrase for phrase in phrases if phrase not in page] == []


def test_a_stage_between_two_that_block_has_passed():
    track = stage_track([FULL.as_data(), SCATTERED.as_data()], admitted=False)
    assert [step.state for step in track] == ["Passed", "Waiting", "Passed", "Waiting"]


def test_the_timeline_has_the_time_for_each_reason(viewer):
    waits = {"ended": {"Queue quota": 3720, "No node has room": 61, "Blink": 0.2}, "reason": "", "since": None}
    timeline = [{"at": "2026-01-01T00:00:00+00:00", "state": "waiting", "note": ""}]
    page = words(viewer.get(job_url(job_row("train", state="running", waits=waits, timeline=timeline))))
    assert ("Queue quota 1h 2m No node has room 1m 1s" in page, "Blink" in page) == (True, False)


@pytest.mark.parametrize(
    ("minutes", "headline", "between"),
    [
        ((None, None, None), "Unknown", ""),
        ((0, 0, 0), "Any moment", "At 12:00 UTC"),
        ((30, 43, 70), "In about 45 min", "Between 12:30 and 13:10 UTC"),
        ((60, 200, None), "In about 3 hours", "13:00 UTC at the earliest; no latest is known"),
        ((600, 4400, 5760), "In about 3 days", "Between 22:00 and Jan 5, 12:00 UTC"),
    ],
)
def test_a_forecast_is_worded_no_finer_than_it_is_known(minutes, headline, between):
    now = datetime(2026, 1, 1, 12, tzinfo=UTC)
    times = [None if each is None else now.timestamp() + 60 * each for each in minutes]
    found = forecast(ExpectedStart(*times, "A basis."), now)
    assert (found.headline, found.range) == (headline, between)


@pytest.mark.parametrize(
    ("group", "url"),
    [("web", "/jobs/a/web/"), ("web-1f", "/jobs/a/web/"), ("podgroup-1f", "/jobs/a/podgroup-1f/?kind=PodGroup")],
)
def test_a_job_in_an_answer_links_to_its_page(group, url):
    assert ref_url(JobRef("a", "web", group, "default", 1, 0)) == url
