from datetime import UTC, datetime

import pytest

from scheduler.manifests.time.attempts import Attempt
from scheduler.plan.timetable import PastRun
from scheduler.times import chronicle
from scheduler.times.chronicle import Chronicle
from scheduler.times.endings import EndedRun
from scheduler.times.history import MOST_RUNS, HistoryBook
from tests.support.builders import NOW, cluster, gpus, group, node, pod, typed

STAMP = datetime.fromtimestamp(NOW, UTC).isoformat()
PLACED = {"type": "PodScheduled", "status": "True", "lastTransitionTime": STAMP}
OK, CRASH, DELETED = {"phase": "Succeeded"}, {"phase": "Failed"}, {"leaving": True}
ASKED = {"pumice.dev/user": "ann", "pumice.dev/max-runtime": "1h"}


def evicted(reason="PreemptionByScheduler"):
    return DELETED | {"status": {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": reason}]}}


class Site:
    def __init__(self):
        self.state, self.objects = cluster(node("n")), {}
        self.chronicle = Chronicle(self.state)

    def put(self, document, after=0):
        new = typed(document)
        self.chronicle.notice(self.objects.get(new.key), new, NOW + after)
        self.state.put(new)
        self.objects[new.key] = new

    def drop(self, name, after):
        self.chronicle.notice(old := self.objects.pop(f"default/{name}"), None, NOW + after)
        self.state.drop(old)

    def group(self, name="train", annotations=ASKED, **metadata):
        document = group(name, minimum=2, needs=gpus(4))
        document["metadata"] |= {"annotations": annotations, **metadata}
        self.put(document)

    def pod(self, index, after=0, job="train", **how):
        self.put(
            pod(f"{job}-{index}", group=job, gpus=2, on="n", **({"status": {"conditions": [PLACED]}} | how)), after
        )

    def start(self, **metadata):
        self.group(**metadata)
        self.pod(0)
        self.pod(1)
        return self

    def learnt(self):
        return [(each.outcome, each.run.seconds) for each in self.chronicle.unsaved]


@pytest.mark.parametrize(
    ("events", "learnt"),
    [
        pytest.param([(0, 90, OK), (1, 100, OK), (1, 900, OK | DELETED)], ("succeeded", 100), id="success"),
        pytest.param([(0, 90, OK), (1, 95, DELETED)], ("succeeded", 90), id="workers are cleared after the launcher"),
        pytest.param([(0, 90, CRASH), (1, 95, DELETED)], ("failed", 90), id="a crash takes the others along"),
        pytest.param([(0, 10, evicted()), (1, 900, OK)], ("succeeded", 900), id="it does without a pod"),
        pytest.param([(0, 10, evicted()), (2, 20, {}), (1, 99, CRASH), (2, 99, CRASH)], ("failed", 99), id="repaired"),
        pytest.param(
            [(i, 3605, evicted("TimeLimit")) for i in (0, 1)], ("time_limit", 3600), id="evicted at its limit"
        ),
        pytest.param([(0, 90, OK)], None, id="still running"),
        pytest.param([(0, 90, DELETED), (1, 90, DELETED), (0, 91, OK | DELETED)], None, id="deleted"),
        pytest.param([(0, 90, OK), (1, 900, DELETED)], None, id="deleted long after a pod has ended"),
        pytest.param([(0, 90, OK), (1, 95, evicted())], None, id="evicted"),
        pytest.param([(0, 90, evicted()), (1, 600, CRASH)], None, id="a crash for want of an evicted peer"),
        pytest.param([(i, 90, CRASH | {"status": {"reason": "Evicted"}}) for i in (0, 1)], None, id="by the kubelet"),
    ],
)
def test_which_attempts_teach(events, learnt):
    site = Site().start()

    for index, after, how in events:
        site.pod(index, after, **how)

    assert site.learnt() == ([learnt] if learnt else [])


def test_a_run_is_known_as_its_job_was_even_if_its_group_goes_first():
    site = Site().start()

    site.drop("train", 50)
    site.pod(0, 50, **OK)
    site.pod(1, 50, **OK)

    assert list(site.state.book(HistoryBook).runs()) == [PastRun("default", "ann", "default", "train", 4, 3600, 50)]


def test_pods_that_are_deleted_once_the_group_is_out_of_time_have_reached_the_limit():
    site = Site().start()

    record = Attempt(int(NOW), 3600, 3600, over=int(NOW)).as_text()
    site.group(annotations=ASKED | {"pumice.dev/runtime-attempt": record})
    site.drop("train-0", 3601)
    site.drop("train-1", 3601)

    assert site.learnt() == [("time_limit", 3600)]


def test_a_service_teaches_nothing():
    site = Site().start(ownerReferences=[{"kind": "ReplicaSet", "name": "web", "uid": "u", "controller": True}])

    site.pod(0, 50, **CRASH)
    site.pod(1, 50, **CRASH)

    assert site.learnt() == []


def test_stored_runs_come_before_new_ones_and_none_is_doubled():
    site = Site().start()
    site.pod(0, 50, **OK)
    site.pod(1, 50, **OK)
    (new,) = site.chronicle.unsaved
    old = EndedRun("old", 1, "failed", PastRun("default", "ann", "default", "train", 4, None, 7))

    site.chronicle.restore([old, new])
    site.chronicle.restore([old])

    assert list(site.state.book(HistoryBook).runs()) == site.chronicle.lessons == [old.run, new.run]


def test_the_lessons_stay_few_and_equal_the_book(monkeypatch):
    monkeypatch.setattr(chronicle, "FEWEST_TO_COMPACT", 5)
    site, other = Site(), cluster().book(HistoryBook)
    site.group()

    for i in range(4 * MOST_RUNS):
        site.pod(i)
        site.pod(i, i, **OK)
    for run in site.chronicle.lessons:
        other.learn(run)

    assert len(site.chronicle.lessons) <= 2 * MOST_RUNS + 5
    assert list(other.runs()) == list(site.state.book(HistoryBook).runs())
