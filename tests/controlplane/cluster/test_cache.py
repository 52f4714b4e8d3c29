import threading

import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.port import NotFound, Unavailable
from controlplane.sandbox import storage
from scheduler.manifests.kinds import CONFIG_MAP, NODE, QUEUE
from tests.support.waiting import eventually


class Line:
    """The way to a cluster, which a test can cut."""

    def __init__(self, cluster):
        self.cluster, self.lists, self.error = cluster, 0, None
        self.served_as = None
        self._watch, self._lock = None, threading.Lock()

    def list(self, kind, **options):
        if self.error:
            raise self.error
        self.lists += 1
        return self.cluster.list(self.served_as or kind, **options)

    def watch(self, kind, version, **options):
        with self._lock:
            if self.error:
                raise self.error
            self._watch = self.cluster.watch(self.served_as or kind, version, **options)
            return self._watch

    def cut(self):
        with self._lock:
            self.error = Unavailable(0, "no route")
            if self._watch:
                self._watch.close()


@pytest.fixture
def line(sandbox):
    return Line(sandbox)


@pytest.fixture
def cache(line):
    cache = Cache(line)
    yield cache
    cache.stop()


def add(cluster, *names, **spec):
    for name in names:
        cluster.create(QUEUE, {"metadata": {"name": name}, "spec": spec})


def follow(cache):
    store, told = cache.store(QUEUE), []
    assert cache.wait_synced(10)
    store.subscribe(lambda old, new: told.append((old and old.key, new and new.key)))
    told.clear()
    return store, told


@pytest.mark.parametrize(
    ("history", "lists"), [pytest.param(100, 1, id="resumes"), pytest.param(1, 2, id="lists again on 410")]
)
def test_an_outage_loses_and_repeats_nothing(sandbox, line, cache, monkeypatch, history, lists):
    monkeypatch.setattr(storage, "HISTORY", history)
    add(sandbox, "same", "gone", "replaced", "changed")
    store, told = follow(cache)
    line.cut()
    eventually(lambda: store.trouble == "no route")
    sandbox.delete(QUEUE, "", "gone")
    sandbox.patch(QUEUE, "", "changed", {"spec": {"weight": 2}})
    sandbox.delete(QUEUE, "", "replaced")
    add(sandbox, "replaced", "new")

    line.error = None

    eventually(lambda: len(told) == 5 and not store.trouble)
    assert set(told) == {("gone", None), ("changed", "changed"), ("replaced", None), (None, "replaced"), (None, "new")}
    assert line.lists == lists


def test_an_unreadable_object_stops_no_other(sandbox, line, cache):
    line.served_as = CONFIG_MAP  # The sandbox stores any spec in these, as a looser CRD would.
    sandbox.create(CONFIG_MAP, {"metadata": {"name": "listed"}, "spec": {"weight": "heavy"}})
    store, _ = follow(cache)
    for name, weight in [("watched", -1), ("good", 2)]:
        sandbox.create(CONFIG_MAP, {"metadata": {"name": name}, "spec": {"weight": weight}})

    eventually(lambda: [queue.key for queue in store.all()] == ["default/good"])
    assert all("spec.weight" in store.unreadable(f"default/{name}").error for name in ("listed", "watched"))
    sandbox.patch(CONFIG_MAP, "default", "listed", {"spec": {"weight": 3}})
    assert eventually(lambda: store.get("default/listed")).spec.weight == 3


def test_a_failing_listener_stops_no_other_and_indexes_follow(sandbox, cache):
    store, _ = follow(cache)
    store.subscribe(lambda old, new: 1 / 0)
    _, told = follow(cache)
    store.add_index("parent", lambda queue: [queue.spec.parent])
    add(sandbox, "a", "b", "c", parent="x")
    sandbox.patch(QUEUE, "", "a", {"spec": {"parent": "y"}})
    sandbox.delete(QUEUE, "", "b")

    eventually(lambda: len(told) == 5)
    assert [[queue.key for queue in store.lookup("parent", parent)] for parent in "xy"] == [["c"], ["a"]]


def test_a_kind_that_is_not_served_is_synced_and_empty(line, cache):
    line.error = NotFound(404, "no such kind")
    store, _ = follow(cache)
    assert (store.served, store.all()) == (False, [])


def test_a_thread_that_asks_after_the_stop_starts_no_watch(sandbox):
    cache, before = Cache(sandbox), set(threading.enumerate())
    cache.stop()

    cache.store(NODE)

    assert not [each for each in set(threading.enumerate()) - before if each.name == "watch-nodes"]
