import threading

import pytest

from controlplane.cluster.port import Conflict
from controlplane.controllers import writer as writer_module
from controlplane.controllers.controller import WorkQueue
from controlplane.controllers.writer import Stopped, Writer
from scheduler.manifests.kinds import QUEUE
from tests.support.submissions import queue_document


def test_a_key_is_held_once_at_its_earliest_time():
    work = WorkQueue()
    for key, delay in [("late", 3600), ("a", 3600), ("a", 0), ("a", 0), ("b", 0)]:
        work.add(key, delay)

    assert [work.take(), work.take()] == ["a", "b"]
    work.close()
    assert work.take() is None


def test_a_key_in_work_comes_back_only_once_done():
    work = WorkQueue()
    work.add("a")
    work.take()
    work.add("a")
    work.add("b")

    assert work.take() == "b"
    work.done("a")
    assert work.take() == "a"


def test_a_failing_key_is_retried_behind_the_others():
    work = WorkQueue()
    work.add("bad")
    work.add("good")

    work.done(work.take(), retry=True)

    assert [work.take(), work.take()] == ["good", "bad"]


def test_a_key_is_stale_until_all_its_writes_are_heard(sandbox):
    writer = Writer(sandbox, threading.Event())
    for name in "ab":
        writer.create("key", QUEUE, queue_document(name))

    assert writer.heard(QUEUE, "a") is None
    assert writer.stale_for("key")
    assert writer.heard(QUEUE, "b") == "key"
    with pytest.raises(Conflict):
        writer.create("key", QUEUE, queue_document("a"))
    assert not writer.stale_for("key")


def test_an_echo_that_never_comes_is_given_up(sandbox, monkeypatch):
    monkeypatch.setattr(writer_module, "ECHO_TIMEOUT_S", 0)
    writer = Writer(sandbox, threading.Event())
    writer.create("key", QUEUE, queue_document("a"))

    assert not writer.stale_for("key")
    assert writer.heard(QUEUE, "a") is None


def test_a_stopped_writer_writes_nothing(sandbox):
    stopping = threading.Event()
    stopping.set()

    with pytest.raises(Stopped):
        Writer(sandbox, stopping).create("key", QUEUE, queue_document("a"))
    assert sandbox.list(QUEUE).items == []
