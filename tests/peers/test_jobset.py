import pytest

from scheduler.job_queueing.names import RELEASED, STATE
from scheduler.manifests.kubernetes.operators import JOB_SET_EXCLUSIVE
from scheduler.manifests.names import MAX_RUNTIME
from tests.peers.gangs import TENANT, Team
from tests.peers.operators import start_jobset
from tests.peers.site import Site
from tests.support.operated import job_set, replicated, template

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def shared_team(peer):
    jobset = peer("JOBSET")
    with Site() as site:
        start_jobset(site, jobset)
        yield Team(site)


@pytest.fixture
def team(shared_team):
    yield shared_team
    shared_team.clear("jobsets")


def test_a_job_set_that_is_too_large_holds_no_gpu(team):
    team.submit(job_set("huge", replicated("w", 5, 2, replicas=2)))

    team.until(lambda: len(team.pods("huge")) == 10 and team.jobs().get("huge", {}).get("reasons"))

    job = team.shown(huge="waiting")["huge"]
    assert (job["min_member"], job["gpus"], job["user"], job["owner"]) == (10, 20, "ada", "JobSet/huge")
    assert "huge" in team.pumice("why", "huge")
    assert not team.ever_bound("huge")


def test_two_that_do_not_both_fit_run_one_after_the_other(team):
    for name in ("one", "two"):
        team.submit(job_set(name, replicated("w", 5, replicas=2)))

    first, second = team.in_order_of_start("one", "two")
    pods = team.running(first, 10)
    team.shown(**{first: "running", second: "waiting"})
    assert not team.ever_bound(second)
    team.site.end(*pods)

    team.running(second, 10)
    assert team.shown(**{first: "succeeded", second: "running"})[first]["gpus"] == 10


def test_it_is_suspended_resumed_and_cancelled_by_its_name(team):
    team.submit(job_set("train", replicated("w", 2, 4, replicas=2)))
    team.running("train", 4)
    team.submit(job_set("next", replicated("w", 2, 8)))
    team.shown(train="running", next="waiting")

    team.pumice("suspend", "train")
    team.running("next", 2)
    team.shown(train="suspended", next="running")
    team.pumice("resume", "train")
    team.shown(train="waiting", next="running")
    assert team.pumice("cancel", "next") == f"Cancelled {TENANT}/next.\n"

    team.running("train", 4)
    team.shown(train="running")
    assert team.site.get("JobSet", TENANT, "next") is None
    assert [each["outcome"]["kind"] for each in team.past("next")] == ["cancelled"]
    assert not team.past("train")


@pytest.mark.parametrize("order", ["dependsOn", "InOrder"])
def test_parts_that_start_in_order_do_not_wait_for_each_other(team, order):
    after = {"head": "Ready"} if order == "dependsOn" else None
    policy = {} if after else {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
    first, second = f"a{order.lower()}", f"b{order.lower()}"
    for name in (first, second):
        team.submit(job_set(name, replicated("head", 1, 4), replicated("w", 3, 4, after=after), **policy))

    first, second = team.in_order_of_start(first, second)
    pods = team.running(first, 4)
    team.site.shown(first, min_member=4)
    team.shown(**{first: "running", second: "waiting"})
    assert not team.ever_bound(second)
    team.site.end(*pods)
    team.running(second, 4)


def test_a_restart_is_one_job_and_starts_whole(team):
    team.submit(job_set("again", replicated("w", 2, 4, replicas=2), failurePolicy={"maxRestarts": 1}))
    before = team.running("again", 4)

    team.site.end(before[0], phase="Failed")
    team.until(lambda: len(team.ever_bound("again")) == 8)
    team.site.end(team.running("again", 4)[0], phase="Failed")

    team.shown(again="failed")
    assert [each["state"] for each in team.past("again")] == ["failed"]


def test_more_completions_than_run_at_once(team):
    team.submit(job_set("sweep", replicated("w", 2, 8, completions=5)))

    for count in (2, 2, 1):
        pods = team.running("sweep", count)
        team.shown(sweep="running")
        team.site.end(*pods)

    team.shown(sweep="succeeded")


def test_its_time_limit_ends_all_its_jobs(team):
    team.submit(job_set("brief", replicated("w", 2, replicas=2), annotations={MAX_RUNTIME: "5s"}))

    assert team.shown(brief="failed")["brief"]["outcome"]["kind"] == "timed-out"
    team.running("brief", 0)


def test_exclusive_placement_starts_with_each_jobs_first_pod(team):
    exclusive = {JOB_SET_EXCLUSIVE: "kubernetes.io/hostname"}
    team.submit(job_set("apart", replicated("w", 2, replicas=2), annotations=exclusive))

    assert len({pod["spec"]["nodeName"] for pod in team.running("apart", 4)}) == 2
    team.site.shown("apart", state="running", min_member=4)


def test_one_that_was_queued_suspended_is_held_and_resumed_into_its_line(team):
    team.submit(job_set("queued", replicated("w", 2, 4, replicas=2), suspend=True))
    team.running("queued", 4)
    team.shown(queued="running")

    team.pumice("suspend", "queued")
    team.running("queued", 0)
    team.shown(queued="suspended")
    team.pumice("resume", "queued")

    team.running("queued", 4)
    assert team.shown(queued="running")["queued"]["min_member"] == 4
    assert team.site.get("JobSet", TENANT, "queued")["metadata"]["annotations"][STATE] == RELEASED


def test_an_eviction_spends_no_retry(team):
    team.submit(job_set("low", replicated("w", 2, 4, replicas=2)))
    team.running("low", 4)

    team.submit(job_set("high", replicated("w", 1, template=template(8, priorityClassName="urgent"))))
    high = team.running("high", 1)
    team.running("low", 0)
    team.site.end(*high)

    team.running("low", 4)
    team.shown(low="running", high="succeeded")
    assert not any(job["status"].get("failed") for job in team.site.api.list("Job", TENANT) if "status" in job)
