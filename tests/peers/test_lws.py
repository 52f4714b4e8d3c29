import pytest

from tests.peers.gangs import TENANT, Team
from tests.peers.operators import start_lws
from tests.peers.site import Site
from tests.support.operated import leader_worker_set

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module", params=["pumice", "lws"], ids="groups by {}".format)
def shared_team(peer, request):
    lws = peer("LWS")
    with Site() as site:
        team = Team(site)
        own = {"gangSchedulingManagement": {"schedulerProvider": "volcano"}} if request.param == "lws" else {}
        start_lws(site, lws, **own)
        yield team


@pytest.fixture
def team(shared_team):
    yield shared_team
    shared_team.clear("leaderworkersets")


def change(team, name, spec):
    team.site.api.call("PATCH", team.site.api.path("LeaderWorkerSet", TENANT, name), {"spec": spec})


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_each_replica_runs_whole_or_not_at_all(team):
    run_three_replicas_of_which_two_fit(team, "LeaderCreated")


def test_a_leader_that_must_be_ready_goes_first(team, request):
    if request.node.callspec.params["shared_team"] == "pumice":
        run_three_replicas_of_which_two_fit(team, "LeaderReady")
    else:
        # The operator's own group has a minimum of 1, and keeps it.
        team.submit(leader_worker_set("early", 1, 3, 2, startupPolicy="LeaderReady"))
        team.running("early", 3)
        assert team.shown(early_0="running")["early-0"]["min_member"] == 1


def run_three_replicas_of_which_two_fit(team, policy):
    name = policy.lower()
    team.submit(leader_worker_set(name, 3, 3, 2, startupPolicy=policy))

    team.until(lambda: sorted(job["state"] for job in team.jobs().values()) == ["running", "running", "waiting"])
    team.until(lambda: sum(job["ready"] == 3 for job in team.jobs().values()) == 2)
    team.until(lambda: sum(job["state"] == "waiting" for job in team.jobs().values()) == 1)

    assert sorted(team.jobs()) == [f"{name}-{replica}" for replica in range(3)]
    assert {job["owner"] for job in team.jobs().values()} == {f"LeaderWorkerSet/{name}"}
    assert {job["user"] for job in team.jobs().values()} == {"ada"}
    # A leader that must be ready first is the only pod that its replica has until then.
    assert len(team.ever_bound(name)) <= 6 + (policy == "LeaderReady")
    [waiting] = [title for title, job in team.jobs().items() if job["state"] == "waiting"]
    assert waiting in team.pumice("why", name)


def test_it_restarts_rolls_and_scales_on_a_full_cluster(team):
    team.submit(leader_worker_set("roll", 2, 2, 4))
    first = team.running("roll", 4)

    team.site.kubectl("delete", "pod", "roll-1-1", "-n", TENANT)
    team.until(lambda: len(uids(team.pods("roll", "Running")) - uids(first)) == 2)
    second = team.running("roll", 4)
    change(team, "roll", {"leaderWorkerTemplate": {"workerTemplate": {"metadata": {"labels": {"version": "2"}}}}})
    team.until(lambda: len(uids(team.pods("roll", "Running")) - uids(second)) == 4)
    team.shown(roll_0="running", roll_1="running")

    change(team, "roll", {"replicas": 1})
    team.shown(roll_0="running")


def test_it_is_suspended_resumed_and_cancelled_whole(team):
    team.submit(leader_worker_set("serve", 2, 2, 4))
    team.shown(serve_0="running", serve_1="running")

    assert "one replica of LeaderWorkerSet serve" in team.pumice("cancel", "serve-1", status=1)
    team.pumice("suspend", "serve")
    team.until(lambda: not team.pods("serve") and {job["state"] for job in team.jobs().values()} == {"suspended"})
    team.pumice("resume", "serve")
    team.running("serve", 4)
    team.shown(serve_0="running", serve_1="running")
    team.pumice("cancel", "serve")

    team.shown()
    assert team.site.get("LeaderWorkerSet", TENANT, "serve") is None
    assert team.past("serve-1")[0]["outcome"]["kind"] == "cancelled"
