"""`pumice jobs`, `cancel`, `suspend` and `quota`, and how an ended job is told of."""

import json

import pytest

from tests.support.rest_answers import AT, job, outcome, page, reason, why

GPU, H100 = "nvidia.com/gpu", "gpu.pumice.dev/H100"


@pytest.mark.parametrize(
    ("flags", "route", "query"),
    [
        ((), "jobs/", {"mine": "true", "finished": "false", "page_size": "1000"}),
        (("--all", "-n", "lab"), "jobs/", {"namespace": "lab", "page_size": "100"}),
        (("-e", "-l", "a=b", "-l", "c=d"), "jobs/", {"finished": "false", "labels": "a=b,c=d", "page_size": "1000"}),
        (("--state", "failed"), "jobs/", {"mine": "true", "state": "failed", "page_size": "100"}),
        (("--ended", "--limit", "5"), "past-jobs/", {"mine": "true", "page_size": "5"}),
    ],
)
def test_jobs_asks_for_what_its_flags_say(server, pumice, flags, route, query):
    server.answers[route] = [page(job(outcome=outcome()))]

    assert "lab/train" in pumice("jobs", *flags).stdout
    assert [each.query for each in server.asked] == [query]


def test_every_page_is_read_and_no_job_is_listed_twice(server, pumice):
    waiting = job("c", "waiting", reasons=[reason("Full\x1b[2J")])
    server.answers["jobs/"] = [page(job("a"), job("b"), more=True), page(job("b"), waiting)]

    _, *rows = pumice("jobs").stdout.splitlines()

    assert [row.split()[0] for row in rows] == ["lab/a", "lab/b", "lab/c"] and rows[2].endswith("Full?[2J")


def test_an_ended_job_is_listed_with_its_outcome(server, pumice):
    ended = job(state="failed", message="0 of 1 pods succeeded", outcome=outcome() | {"message": "Out of memory."})
    server.answers["jobs/"] = [page(ended)]

    assert pumice("jobs", "--all").stdout.endswith("Out of memory.\n")


@pytest.mark.parametrize(("state", "kind", "has_log"), [("failed", "failed", True), ("terminated", "cancelled", False)])
def test_an_ended_job_points_to_its_log_only_while_it_has_one(server, pumice, state, kind, has_log):
    ended = job(state=state, started_at=AT, ended_at=AT, outcome=outcome(kind))
    server.answers = {"jobs/lab/train/": [ended], "jobs/lab/train/why/": [why(outcome=outcome(kind))]}

    said = pumice("why", "lab/train").stdout

    assert "pumice rerun" in said and ("pumice logs" in said) == has_log


def test_a_list_that_is_cut_short_says_so(server, pumice):
    server.answers["jobs/"] = [page(job(), count=1200, more=True)]

    assert "1 of 1,200 jobs" in pumice("jobs", "--limit", "1").stderr


def test_watching_gives_a_pipe_each_change_once(server, pumice):
    server.answers["jobs/"] = [*[page(job(state="waiting"))] * 2, page(job()), (401, {"detail": "Revoked."})]

    lines = pumice("jobs", "--watch", "-o", "json").stdout.splitlines()

    assert [json.loads(line)[0]["state"] for line in lines] == ["waiting", "running"]


@pytest.mark.parametrize(
    ("flags", "typed", "sends"), [((), "", 0), ((), "n\n", 0), ((), "y\n", 1), (("--yes",), "", 1)]
)
def test_a_label_cancels_only_the_jobs_that_were_confirmed(server, pumice, flags, typed, sends):
    server.answers = {"jobs/": [page(job())], "jobs/cancel/": [{"cancelled": ["lab/train"], "refused": []}]}

    result = pumice("cancel", "-l", "a=b", *flags, input=typed)

    body = {"jobs": ["lab/train"], "uids": {"lab/train": "uid-train"}, "dry_run": False}
    assert [each.body for each in server.sent("jobs/cancel/")] == [body] * sends
    assert result.exit_code == 1 - sends and server.asked[0].query["mine"] == "true"


def test_an_empty_label_is_not_taken_for_every_job(server, pumice):
    assert pumice("cancel", "-l", "", "--yes").exit_code == 2 and server.asked == []


def test_one_refusal_does_not_keep_the_others_from_being_cancelled(server, pumice):
    server.answers = {
        "jobs/": [page()],
        "past-jobs/": [page()],
        "jobs/cancel/": [{"cancelled": ["a/b"], "refused": []}],
    }

    result = pumice("cancel", "typo", "a/b")

    assert (result.exit_code, result.stdout) == (1, "Cancelled a/b.\n") and "no job named typo" in result.stderr


def test_quota_counts_the_users_work_below_a_queue_and_takes_the_tightest_limit(server, pumice):
    empty = dict.fromkeys(("capability", "effective_deserved", "user_capability"), {})  # noqa: RUF024
    held = {"allocated": {GPU: "12"}, "gpus_by_model": {"H100": 11.5}, "pending": {GPU: "8"}, "limit": {GPU: "16"}}
    top = empty | held | {"name": "lab", "tenant": "lab", "state": "Open", "parent": "root"}
    below = top | {
        "namespace": "lab",
        "name": "sweeps",
        "parent_queue": "lab",
        "user_capability": {GPU: "10", H100: "2"},
    }
    own = {"queue": "lab/sweeps", "allocated": {GPU: "2"}, "gpus_by_model": {"H100": 1.5}}
    server.answers = {"queues/": [page(top | {"user_capability": {GPU: "6"}})], "namespace-queues/": [page(below)]}
    server.answers["jobs/"] = [page(own, own)]

    assert [line.split() for line in pumice("quota").stdout.splitlines()[1:]] == [
        ["lab", GPU, "16", "-", "12", "8", "6", "4"],
        ["H100", "-", "-", "11.5", "-", "-", "3"],
        ["lab/sweeps", GPU, "16", "-", "12", "8", "6", "4"],
        ["H100", "-", "-", "11.5", "-", "2", "3"],
    ]


@pytest.mark.parametrize(
    ("verb", "state", "said"),
    [
        ("suspend", "suspended", "Suspended lab/serve.\n"),
        ("suspend", "running", "lab/serve is being suspended.\n"),
        ("resume", "waiting", "Resumed lab/serve.\n"),
    ],
)
def test_a_leader_worker_set_is_suspended_and_resumed_by_its_own_name(server, pumice, verb, state, said):
    replicas = [job(f"podgroup-1-{n}", state, title=f"serve-{n}", owner="LeaderWorkerSet/serve") for n in (0, 1)]
    server.answers = {"jobs/": [page(*replicas)], f"jobs/lab/serve/{verb}/": replicas[:1]}

    assert pumice(verb, "serve").stdout == said
