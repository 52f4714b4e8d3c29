import threading
from multiprocessing import Pipe

import pytest
import yaml
from django.db import OperationalError, connections

from controlplane.answers import remote
from controlplane.answers.desk import Desk, desk
from controlplane.answers.questions import StartQuestion, Subject, WhatIfQuestion, WhyQuestion
from controlplane.db.mirror.models import Job, Queue
from controlplane.offline.answer import NoAnswer, NotYet
from scheduler.engine.config import DEFAULT
from scheduler.explain.answers import ExpectedStart, Patch
from scheduler.manifests.meta import ManifestError
from scheduler.reasons.redaction import Redactor
from tests.support.builders import GPU

UNKNOWN = ExpectedStart(None, None, None, "Nothing is known.")


def start_of(name):
    return StartQuestion(Subject("Job", "vision", name, name, ""))


@pytest.fixture
def line(monkeypatch):
    """The process's desk asks another, which is on a thread here and shares the test's database connection."""
    ours, theirs = Pipe()
    shared = connections["default"]

    def attend():
        connections["default"] = shared
        remote.attend(theirs, Desk())

    shared.inc_thread_sharing()
    monkeypatch.setattr(remote, "close_old_connections", lambda: None)
    monkeypatch.setattr(desk, "elsewhere", remote.Lines([ours]).ask)
    (attendant := threading.Thread(target=attend)).start()
    yield ours
    ours.close()
    attendant.join()
    shared.dec_thread_sharing()


def test_why_and_what_if_are_answered_elsewhere(site, line):
    site.submit(gpus=6)

    assert site.remedy("RaiseLimit")["proof"] == "placed"
    changes = {"queues": {"vision": {"capability": {GPU: "8"}}}, "config": yaml.safe_dump(DEFAULT)}
    assert [job["name"] for job in site.api("admin").post("what-if/", changes)["starts"]] == ["train"]


def test_a_remedy_that_was_found_elsewhere_can_be_applied(site, line):
    site.submit(gpus=6)

    site.apply(site.remedy("RaiseLimit", "admin"), "admin")

    assert Queue.objects.get(key="vision").capability[GPU] == 6


def test_an_answer_arrives_as_it_was_given(site, line):
    site.submit(gpus=6)
    job = Subject.of(Job.objects.get(name="train"))
    tried = Patch("Queue", "", "vision", merge={"spec": {"capability": {GPU: "8"}}})

    for question in (
        WhyQuestion(job, True, Redactor(frozenset({"vision"}))),
        StartQuestion(job),
        WhatIfQuestion((), (tried,), b"", None),
    ):
        assert desk.ask(question) == Desk().ask(question)


@pytest.mark.parametrize(
    ("error", "arrives"),
    [
        (NotYet("Soon."), NotYet),
        (NoAnswer("Busy."), NoAnswer),
        (ManifestError("spec", "is wrong"), ManifestError),
        (OperationalError("down"), OperationalError),
        (ZeroDivisionError("a bug"), RuntimeError),
    ],
)
def test_an_error_arrives_with_its_words_and_the_line_stays_usable(site, line, monkeypatch, error, arrives):
    def answer(question, papers):
        if question.job.name == "fails":
            raise error
        return UNKNOWN

    monkeypatch.setattr(StartQuestion, "answer", answer)
    with pytest.raises(arrives) as raised:
        desk.ask(start_of("fails"))

    assert (type(raised.value), str(raised.value)) == (arrives, str(error))
    assert desk.ask(start_of("next"))[0] == UNKNOWN


def test_a_desk_that_has_gone_gives_no_answer():
    ours, theirs = Pipe()
    theirs.close()

    with ours, pytest.raises(NoAnswer, match="restarting"):
        remote.Lines([ours]).ask(start_of("train"))
