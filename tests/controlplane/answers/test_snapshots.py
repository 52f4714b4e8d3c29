"""The writer, and the replicas and desks that read what it writes."""

import itertools
import threading
import weakref
from types import SimpleNamespace

import pytest
from django.db import OperationalError

from controlplane.answers import desk, encoding
from controlplane.answers.encoding import SnapshotContents, SnapshotHeader, decode_part, encode_part
from controlplane.answers.question import Question
from controlplane.answers.reader import Replica
from controlplane.cluster.cache import Store
from controlplane.db.explain.models import Snapshot, SnapshotPart
from controlplane.offline.answer import NoAnswer
from controlplane.tasks.publishing import snapshot as writer
from scheduler.engine.config import DEFAULT
from scheduler.explain.explanation import explain
from scheduler.manifests.kinds import kind_of
from scheduler.plan.fairshare import Account
from scheduler.plan.timetable import KeptRoom, PastRun
from scheduler.times.history import HistoryBook
from tests.support.builders import NOW, flatten, gang, node, pod, typed, volcano_job

pytestmark = pytest.mark.django_db


class Bench:
    """Stores with no watches, and a clock that each `flush` moves on by a period."""

    def __init__(self):
        self.stores, self.now, self.config = {}, NOW, DEFAULT
        self.runs, self.kept = (), {}
        self._versions = itertools.count(1)
        self.writer = self.new_writer()

    def new_writer(self):
        return writer.SnapshotWriter(
            SimpleNamespace(store=self._store),
            lambda: SnapshotHeader(self.config, past_runs=self.runs, kept=self.kept),
            lambda: self.now,
        )

    def put(self, *documents):
        for document in flatten(documents):
            obj = typed(document | {"metadata": document["metadata"] | {"resourceVersion": str(next(self._versions))}})
            self._store(kind_of(obj)).put(obj)

    def remove(self, *documents):
        for obj in map(typed, flatten(documents)):
            self._store(kind_of(obj)).remove(obj)

    def flush(self, keep_going=lambda: True, after=writer.PERIOD_S):
        self.now += after
        self.writer.flush(keep_going)

    def _store(self, kind):
        store = self.stores.setdefault(kind, Store(kind))
        store.synced.set()
        return store


@pytest.fixture
def bench():
    bench = Bench()
    bench.put(node("n"), gang("runs", gpus=8, on=["n"]), gang("waits", gpus=8))
    bench.flush()
    return bench


def parts():
    return list(SnapshotPart.objects.order_by("number", "whole").values_list("number", "whole"))


def starts(replica):
    replica.catch_up()
    return explain(replica.world(NOW), "default/waits", remedies=False).starts


def test_a_part_keeps_every_object_unreadable_or_gone(monkeypatch):
    monkeypatch.setattr(encoding, "BATCH", 2)
    pods = [pod("a", annotations={"note": "two\nlines"}), pod("b"), pod("bad", priority="high")]
    objects = {
        "Pod": {each.key: each for each in map(typed, pods)} | {"default/gone": None},
        "Job": {"default/j": typed(volcano_job("j"))},
    }
    part = SnapshotContents(SnapshotHeader(DEFAULT, (Account("q", "ns", "cpu", 1.5, 2, NOW),)), objects)

    assert decode_part(b"".join(encode_part(part))) == part


def test_only_changes_are_written_and_at_most_once_a_period(bench):
    bench.flush()
    assert (parts(), Snapshot.objects.get().taken_at) == ([(0, True)], bench.now)

    bench.put(node("m"))
    bench.flush(after=writer.PERIOD_S - 1)
    assert parts() == [(0, True)]
    bench.flush(after=1)
    changes = decode_part(SnapshotPart.objects.get(number=1).data).objects
    assert {kind: list(objects) for kind, objects in changes.items()} == {"Node": ["m"]}


def test_a_replica_updates_its_world_and_rebuilds_it_for_another_config(bench):
    replica = Replica()
    assert not starts(replica)
    world = replica.world(NOW)

    bench.remove(gang("runs"))
    bench.flush()
    assert starts(replica) and replica.world(NOW) is world

    bench.config = DEFAULT | {"actions": "enqueue"}
    bench.flush()
    assert not starts(replica)


def test_encoding_gives_way_to_binds_and_resumes(bench):
    bench.put(node("m"))
    turns = iter([True, False])
    bench.flush(lambda: next(turns))
    assert parts() == [(0, True)]

    bench.flush(after=0)
    assert starts(Replica())


def test_a_part_that_the_database_refuses_is_not_lost(bench, monkeypatch):
    def fail(**columns):
        raise OperationalError

    bench.put(node("m"))
    with monkeypatch.context() as patched, pytest.raises(OperationalError):
        patched.setattr(SnapshotPart.objects, "create", fail)
        bench.flush()
    bench.flush()

    assert starts(Replica())


def test_a_part_that_cannot_be_encoded_is_never_stored_in_half(bench):
    bench.config = {"actions": object()}
    bench.put(node("m"))
    with pytest.raises(TypeError):
        bench.flush()
    bench.config = DEFAULT
    bench.flush()

    assert starts(Replica())


def test_compacting_bounds_the_parts_and_no_reader_is_left_behind(bench, monkeypatch):
    monkeypatch.setattr(writer, "MOST_PARTS", 2)
    close, far = Replica(), Replica()
    assert not (starts(close) or starts(far))
    world = close.world(NOW)

    for number in range(9):
        bench.put(node(f"m{number}", gpus=number))
        bench.flush()
        assert starts(close) == (number == 8)

    assert parts() == [(7, False), (8, False), (8, True), (9, False)]
    assert close.world(NOW) is world and starts(far)


@pytest.mark.parametrize("mishap", ["another writer", "an emptied database"])
def test_a_writer_whose_snapshot_is_replaced_writes_it_whole(bench, mishap):
    replica = Replica()
    assert not starts(replica)
    if mishap == "another writer":
        bench.new_writer().flush(lambda: True)
    else:
        Snapshot.objects.all().delete()

    bench.put(node("m"))
    bench.flush()
    bench.flush()

    assert parts() == [(0, True)] and starts(replica)


def test_a_snapshot_that_cannot_be_read_is_no_answer(bench):
    SnapshotPart.objects.update(data=b"not ours")
    with pytest.raises(NoAnswer, match="another version"):
        Replica().catch_up()


def question(text, work=None):
    """Those with the same text are equal, whatever their work."""

    class Asked(Question, frozen=True):
        text: str

        def answer(self, papers):
            return work(papers)

    return Asked(text)


def test_a_slow_answer_that_pages_poll_for_takes_a_tenth_of_the_time(bench):
    asked, front = itertools.count(), desk.Desk(lambda: bench.now)

    def slowly(papers):
        bench.now += 4
        return next(asked)

    polled = question("q", slowly)
    type(polled).is_polled = True

    assert front.ask(polled)[0] == 0
    bench.put(node("m"))
    bench.flush(after=39)
    assert front.ask(polled)[0] == 0
    bench.flush(after=2)
    assert front.ask(polled)[0] == 1


def test_a_slow_answer_is_let_go_once_it_has_run_out(bench):
    class Answer:
        pass

    def slowly(papers):
        bench.now += 4
        return Answer()

    def ask(text):
        polled = question(text, slowly)
        type(polled).is_polled = True
        return weakref.ref(front.ask(polled)[0])

    front = desk.Desk(lambda: bench.now)
    old = ask("of a job that is long gone")
    bench.put(node("m"))
    bench.flush(after=41)
    recent = ask("of another")
    bench.put(node("o"))
    bench.flush(after=10)
    ask("of a third")

    assert (old() is None, recent() is None) == (True, False)


def test_an_answer_lasts_for_its_snapshot_and_half_a_minute(bench):
    asked, front = itertools.count(), desk.Desk(lambda: bench.now)

    def ask(text="q"):
        return front.ask(question(text, lambda papers: next(asked)))[0]

    assert [ask(), ask(), ask("another")] == [0, 0, 1]
    bench.flush()
    assert front.ask(question("q")) == (0, bench.now)
    bench.put(node("m"))
    bench.flush()
    assert ask() == 2
    bench.flush(after=desk.ANSWER_LIFETIME_S)
    assert ask() == 3


def test_a_full_desk_refuses_at_once_but_still_gives_known_answers(bench):
    front = desk.Desk()
    front._places = threading.BoundedSemaphore(1)
    front.ask(question("known", lambda papers: 7))

    def meanwhile(papers):
        with pytest.raises(NoAnswer, match="Too many questions"):
            front.ask(question("new"))
        return front.ask(question("known"))[0]

    assert front.ask(question("slow", meanwhile))[0] == 7


def test_a_world_on_which_a_question_failed_is_not_used_again(bench):
    front = desk.Desk()
    world = front.ask(question("first", lambda papers: papers.world))[0]
    with pytest.raises(ZeroDivisionError):
        front.ask(question("fails", lambda papers: 1 / 0))

    assert front.ask(question("next", lambda papers: papers.world))[0] is not world


def test_replicas_have_the_engines_history_and_only_new_runs_are_written(bench):
    a, b, c = (PastRun("default", "ann", "default", name, 8, None, 60) for name in "abc")
    follower = Replica()

    for runs, written in (((b,), (b,)), ((b, c), (c,)), ((a, b, c), (a, b, c)), ((a, b, c), ()), ((), ())):
        bench.runs = runs
        bench.put(node("n", labels={"at": str(int(bench.now))}))
        bench.flush()

        assert decode_part(bytes(SnapshotPart.objects.latest("number").data)).header.past_runs == written
        for replica in (follower, Replica()):
            replica.catch_up()
            assert tuple(replica.world(NOW).state.book(HistoryBook).runs()) == runs


def test_replicas_have_the_engines_kept_room_though_no_object_has_changed(bench):
    room, follower = KeptRoom("uid", NOW, NOW + 60, {"n": {"nvidia.com/gpu": 8}}), Replica()

    for kept in ({}, {"default/waits": room}, {}):
        bench.kept = kept
        bench.flush()

        for replica in (follower, Replica()):
            replica.catch_up()
            assert replica.world(NOW).state.kept == kept
