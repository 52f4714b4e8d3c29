"""The whole runtime, with the real engine, on the sandbox."""

import time
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.db import OperationalError
from django.utils import timezone

from controlplane.answers.reader import Replica
from controlplane.db.usage.models import JobRun
from controlplane.runtime import publishing
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.observing.observer import Observer
from controlplane.runtime.worker import Runtime
from controlplane.tasks import history, retention
from controlplane.tasks.publishing import publishers, snapshot
from scheduler.manifests.kinds import JOB, POD, POD_GROUP
from scheduler.plan.timetable import PastRun
from scheduler.times.endings import EndedRun
from scheduler.times.history import MOST_RUNS, HistoryBook
from tests.support.builders import volcano_job
from tests.support.mirror import job_row
from tests.support.waiting import eventually
from tests.support.workloads import add_gang, add_node


def ended(name, user="", at=None):
    return EndedRun(name, at or time.time(), "failed", PastRun("default", user, "default", name, 1, None, 5.0))


def names(runs):
    return [run.name for run in runs]


def end(sandbox, phase, *pods):
    eventually(
        lambda: all(len(sandbox.list(POD, fields={"metadata.name": pod, "spec.nodeName": "n1"}).items) for pod in pods)
    )
    for pod in pods:
        sandbox.patch(POD, "default", pod, {"status": {"phase": phase}}, status=True)


@pytest.fixture
def start(sandbox, monkeypatch):
    monkeypatch.setattr(publishing, "FLUSH_S", 0.02)
    monkeypatch.setattr(snapshot, "PERIOD_S", 0.02)
    add_node(sandbox, "n1")
    started = []

    def start(kind=Runtime, **options):
        started.append(runtime := kind(sandbox, identity="a", config_file=ConfigFile(None), **options))
        runtime.start()
        eventually(lambda: runtime.caught_up)
        return runtime

    yield start
    for runtime in started:
        runtime.stop()


@pytest.mark.django_db(transaction=True)
def test_runs_are_learnt_without_the_database_and_outlive_their_jobs_and_the_worker(sandbox, start, monkeypatch):
    def down():
        raise OperationalError

    history.store_runs([ended("earlier")])
    monkeypatch.setattr(publishers, "stored_runs", down)
    runtime = start()
    runtime.publish_with(publishers.publishers_for(runtime))
    train = volcano_job("train", 2, gpus=2)
    train["metadata"]["annotations"] = {"pumice.dev/max-runtime": "1h"}
    sandbox.create(JOB, train)
    end(sandbox, "Succeeded", "train-w-0", "train-w-1")
    add_gang(sandbox, "crash")
    end(sandbox, "Failed", "crash-0")
    eventually(lambda: names(runtime.past_runs()) == ["train", "crash"])

    monkeypatch.setattr(publishers, "stored_runs", history.stored_runs)
    eventually(lambda: JobRun.objects.count() == 3)
    learnt = runtime.past_runs()
    sandbox.delete(JOB, "default", "train")
    runtime.stop()
    runtime = start()
    runtime.publish_with(publishers.publishers_for(runtime))

    assert eventually(runtime.past_runs) == learnt
    assert list(JobRun.objects.order_by("id").values_list("name", "gpus", "limit", "outcome")) == [
        ("earlier", 1, None, "failed"),
        ("train", 4, 3600, "succeeded"),
        ("crash", 1, None, "failed"),
    ]
    replica = Replica()
    eventually(
        lambda: replica.catch_up() and tuple(replica.world(time.time()).state.book(HistoryBook).runs()) == learnt
    )


def test_an_observer_learns_too(sandbox, start):
    observer = start(Observer, grace=0)
    add_gang(sandbox, "theirs")
    eventually(lambda: observer.cache.store(POD_GROUP).get("default/theirs"))

    sandbox.bind("default", "theirs-0", "", "n1")
    end(sandbox, "Succeeded", "theirs-0")

    assert names(eventually(observer.past_runs)) == ["theirs"]


@pytest.mark.django_db
def test_each_users_latest_runs_are_restored_once_and_old_ones_are_pruned():
    runs = [ended("old", "bo", at=1), ended("rare", "bo"), *(ended(f"r{i}", "ann") for i in range(MOST_RUNS + 2))]

    history.store_runs(runs)
    history.store_runs(runs[-3:])
    retention.prune()

    assert history.stored_runs() == [runs[1], *runs[-MOST_RUNS:]]


@pytest.mark.django_db
def test_an_upgrade_keeps_the_jobs_that_have_succeeded():
    times = {"started_at": (now := timezone.now()) - timedelta(seconds=60), "ended_at": now}
    job_row("done", state="succeeded", user="ann", **times)
    job_row("its-unit", state="succeeded", kind="QueueUnit", **times)
    job_row("cancelled", state="terminated", **times)

    import_module("controlplane.db.usage.migrations.0005_job_runs").from_mirror(apps, None)

    assert [each.run for each in history.stored_runs()] == [PastRun("team", "ann", "default", "done", 8, None, 60)]
