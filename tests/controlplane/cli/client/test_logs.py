import json
import time

import pytest

from tests.support.rest_answers import job, outcome, page, reason, why

JOB, LOGS = "jobs/lab/train/", "jobs/lab/train/logs/"


def piece(text="", cursor=0, pod="train-w-0", **fields):
    return {"pod": pod, "container": "main", "text": text, "cursor": cursor, "ended": False, "pods": [pod]} | fields


def test_a_log_is_whole_and_cannot_drive_the_terminal(server, pumice):
    texts = ["\x1b[2J\x1b]0;title\x07é\t1\r\n", "10%\r20%\x9b\x08\x1bc\n"]
    pieces = [piece(texts[0], 5, truncated=True), piece(texts[1], 9)]
    server.answers = {JOB: [job()], LOGS: pieces * 2}

    assert pumice("logs", "lab/train", color=True).stdout == "é\t1\n10%\n20%???c\n"
    assert [each.query["after"] for each in server.sent(LOGS)] == ["1", "5"]
    assert json.loads(pumice("logs", "lab/train", "-o", "json").stdout)["text"] == "".join(texts)


def test_following_waits_for_the_pod_and_outlasts_restarts_and_an_outage(server, pumice, monkeypatch):
    monkeypatch.setattr(time, "sleep", lambda _: None)
    server.answers[JOB] = [*[job(state="waiting")] * 3, job(state="restarting"), job(state="failed", outcome=outcome())]
    server.answers[LOGS] = [
        *[piece(notice="It has no pods yet.")] * 2,
        piece("one\n", 10),
        (503, {"detail": "Away."}),
        piece("three\n", 30, restarts=1),
        piece("two\n", 20, restarts=1, ended=True),
        piece("three\n", 30, restarts=1),
        (404, {"detail": "It has no such pod."}),
        piece("four\n", 40, ended=True),
        piece(cursor=40, ended=True),
    ]

    result = pumice("logs", "-f", "lab/train")

    assert (result.exit_code, result.stdout) == (0, "one\ntwo\nthree\nfour\n")
    assert [each.query["after"] for each in server.sent(LOGS) if "previous" in each.query] == ["10"]
    assert result.stderr.count("no pods yet") == 1 and result.stderr.endswith("A pod failed.\n")


def test_following_moves_to_the_pod_that_replaces_a_failed_one(server, pumice):
    server.answers[JOB] = [job(), job(state="succeeded")]
    both = {"pods": ["train-w-0", "new"], "ended": True}
    server.answers[LOGS] = [
        piece("one\n", 1),
        piece(**both),
        piece("two\n", 2, "new", **both),
        piece(pod="new", **both),
    ]

    assert pumice("logs", "-f", "lab/train").stdout == "one\ntwo\n"
    assert server.sent(LOGS)[2].query["pod"] == "new"


def test_a_pod_that_a_running_job_lacks_is_not_waited_for(server, pumice):
    server.answers = {JOB: [job()], LOGS: [(404, {"detail": "It has no such pod."})]}

    assert "no such pod" in pumice("logs", "-f", "lab/train", "--pod", "w-9").stderr
    assert server.sent(LOGS)[0].query["pod"] == "train-w-9"


@pytest.fixture
def deleted(server):
    past = job(state="failed", deleted=True, outcome=outcome(log="one\n\x1b[31mtwo\n"))
    server.answers = {"jobs/": [page()], "past-jobs/": [page(past)], "past-jobs/uid-train/": [past]}
    server.answers["jobs/lab/train/why/"] = [why(outcome=past["outcome"])]


@pytest.mark.parametrize(
    ("flags", "text"), [((), "one\ntwo\n"), (("-f", "--tail", "1"), "two\n"), (("--pod", "w-1"), "")]
)
def test_a_deleted_job_gives_its_kept_lines(deleted, pumice, flags, text):
    result = pumice("logs", "train", *flags)

    assert (result.stdout, result.exit_code) == (text, 0 if text else 1)


def test_why_tells_how_a_deleted_job_ended(deleted, pumice):
    said = pumice("why", "train").stdout

    assert said.startswith("lab/train has failed.") and "A pod failed." in said and "started" not in said


def test_why_tells_of_an_eviction_before_the_wait(server, pumice):
    found = why(starts=False, reasons=[reason("The quota is full.")], outcome=outcome("evicted"))
    server.answers = {JOB: [job(state="waiting")], "jobs/lab/train/why/": [found]}

    said = pumice("why", "lab/train").stdout

    assert said.startswith("lab/train is waiting.") and said.index("A pod evicted.") < said.index("The quota is full.")
