"""Questions in forks, their deadlines, and the answers about a line that is too long to settle."""

import os
import signal
import time
from multiprocessing import Pipe

import pytest

from controlplane.answers import fork, questions
from controlplane.answers.ahead import renew_plan
from controlplane.answers.desk import Desk, desk
from controlplane.answers.question import Question
from controlplane.offline.answer import NoAnswer
from scheduler.explain import timetable, world
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.names import MAX_RUNTIME
from tests.support.builders import gang, typed
from tests.support.explained import create

HOUR = 3600


def question(drafts):
    class Asked(Question, frozen=True):
        answer_type = str

        def drafts(self, papers):
            return drafts()

    return Asked()


def in_a_fork(drafts):
    return fork.Fork(question(drafts), None)


def test_the_best_draft_is_given_at_its_deadline_and_the_work_is_stopped():
    def drafts():
        yield "first", 100
        yield str(os.getpid()), 0.01
        signal.pause()

    pid = int(in_a_fork(drafts).answer(time.monotonic()))

    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)


def test_a_question_that_never_ends_or_that_dies_gets_no_answer(monkeypatch):
    with pytest.raises(NoAnswer, match="has died"):
        in_a_fork(lambda: os.kill(os.getpid(), signal.SIGKILL)).answer(time.monotonic())
    with pytest.raises(NoAnswer, match="no answer after"):
        in_a_fork(signal.pause).answer(time.monotonic() - fork.LONGEST_S)


def test_a_refusal_crosses_from_the_fork():
    def refuse():
        raise ManifestError("spec", "is wrong")

    with pytest.raises(ManifestError, match="spec: is wrong"):
        in_a_fork(refuse).answer(time.monotonic())


def test_a_slow_question_holds_up_no_other(site, monkeypatch):
    front, (gate, opener), answers = Desk(forks=True), Pipe(), []

    class Quick(Question, frozen=True):
        answer_type = str

        def answer(self, papers):
            return "quick"

    def meanwhile(self, asked_at):
        monkeypatch.undo()
        answers.append(front.ask(Quick())[0])
        opener.send("slow")
        return self.answer(asked_at)

    monkeypatch.setattr(fork.Fork, "answer", meanwhile)

    answers.append(front.ask(question(lambda: [(gate.recv(), 0)]))[0])

    assert answers == ["quick", "slow"]


@pytest.fixture
def crowded(site, monkeypatch):
    """The node is taken for an hour by `old`, and then for an hour by the other tenant's `next`."""
    monkeypatch.setattr(world, "MOST_SETTLED", 0)
    monkeypatch.setattr(questions, "LATEST_S", 60)
    hour = {"meta": {"annotations": {MAX_RUNTIME: "1h"}}}
    create(site.cluster, gang("old", gpus=8, on=["n"], spec=hour, annotations={"volcano.sh/preemptable": "false"}))
    create(site.cluster, gang("next", gpus=8, spec=hour))
    site.submit(metadata=hour["meta"])
    return site


def test_on_a_long_line_the_answer_is_whole_and_names_no_other_tenant(crowded):
    answer = crowded.api("member").get("jobs/vision/train/why/?within=20")

    (step,) = [step for each in answer["remedies"] for step in each["steps"] if step["code"] == "WaitForJobs"]
    assert answer["complete"] and answer["reasons"] and answer["expected_start"]["likely"]
    assert step["until"] > time.time() + 0.9 * HOUR
    assert step["ahead"] and not any(each["name"] for each in (*step["ahead"], *step["jobs"]))
    assert "default/" not in str(answer)


def test_at_its_deadline_an_answer_has_its_reasons_and_says_that_it_is_not_complete(crowded, monkeypatch):
    monkeypatch.setattr(questions, "LATEST_S", 0)
    monkeypatch.setattr("controlplane.web.api.workloads.why.WITHIN_S", 0)

    answer = crowded.why()

    assert answer["reasons"] and not (answer["complete"] or answer["remedies"])
    assert "not worked out in time" in answer["expected_start"]["basis"]


def test_a_plan_that_was_made_ahead_serves_later_snapshots_but_not_a_newer_job(crowded, monkeypatch):
    assert renew_plan(desk) and not renew_plan(desk)
    planned, plan_ahead = [], timetable.plan_ahead

    def counting(outlook, until):
        planned.append(until)
        return plan_ahead(outlook, until=until)

    monkeypatch.setattr(timetable, "plan_ahead", counting)
    with desk.papers() as papers:
        for each in gang("newer", gpus=1):
            papers.world.put(typed(each))

        assert timetable.expected_start(papers.world, "default/next").likely and not planned
        assert timetable.expected_start(papers.world, "default/newer").likely and planned == ["default/newer"]
