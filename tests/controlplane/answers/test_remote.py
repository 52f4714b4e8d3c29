import threading
from multiprocessing import Pipe

import pytest
import yaml
from django.core.exceptions import ValidationError
from django.db import connections

from controlplane.answers import remote
from controlplane.answers.desk import Desk, desk
from controlplane.offline.answer import NoAnswer, NotYet
from scheduler.engine.config import DEFAULT
from scheduler.manifests.meta import ManifestError
from tests.support.builders import GPU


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


@pytest.mark.parametrize("error", [NotYet("Soon."), ManifestError("spec", "is wrong"), ValidationError({"a": "No."})])
def test_an_error_arrives_as_it_was_raised_and_the_line_stays_usable(site, line, error):
    def fail(papers):
        raise error

    with pytest.raises(type(error)) as raised:
        desk.ask("fails", fail)

    assert str(raised.value) == str(error)
    assert desk.ask("next", lambda papers: 7)[0] == 7


def test_a_desk_that_has_gone_gives_no_answer():
    ours, theirs = Pipe()
    theirs.close()

    with ours, pytest.raises(NoAnswer, match="restarting"):
        remote.Lines([ours]).ask("why", lambda papers: 7)
