"""Sharing answers among like jobs and pods changes no plan, whatever the plugins read."""

from dataclasses import replace

import numpy as np
import pytest

from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.framework.claim import Offer
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Rejection
from scheduler.framework.stages import Admission, Evictions, Filtering, Ordering, Vote
from scheduler.plugins import PLUGINS
from scheduler.plugins.priority import Priority
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.extender import ExtenderRefused
from tests.support.builders import (
    NOW,
    cluster,
    codes,
    config,
    flatten,
    gang,
    node,
    per_job,
    priority_class,
    queue,
    typed,
)
from tests.support.histories import CONFIGS, USER, History, configs_of


def decisions(plan):
    """Numbers in reasons, and the previews of drains, may be a few seconds old."""
    told = {key: [reason.code for reason in reasons] for key, reasons in plan.reasons.items()}
    return replace(plan, reasons=told, wake_at=None, drains={key: each.state for key, each in plan.drains.items()})


def play(seed, *plugins, steps=50):
    """Returns how many jobs were skipped."""
    quick, plain = engines = [Engine(each) for each in configs_of(seed, *plugins)]
    history, skips = History(seed, engines), 0
    for step in range(steps):
        history.step()
        plan, expected = quick.session(history.now), plain.session(history.now)
        assert decisions(plan) == decisions(expected), f"seed {seed}, step {step}"
        history.carry_out(plan)
        skips += quick.cache_counts.skips
    return skips


def test_the_histories_have_every_plugin_that_shares_answers():
    played = {each.plugin.name for seed in range(len(CONFIGS)) for each in configs_of(seed)[0].plugins}

    assert played == {name for name, plugin in PLUGINS.items() if plugin.reads and not plugin.reads.outside}


@pytest.mark.parametrize("number", range(len(CONFIGS)))
@pytest.mark.long
def test_shortcuts_change_no_move_phase_or_reason_code(number):
    skips = sum(play(number + len(CONFIGS) * turn) for turn in range(3))

    assert skips > 200


def user_of(job):
    return job.group.metadata.annotations.get(USER) if job.group else None


def pods_user(task):
    return task.pod.metadata.annotations.get(USER)


class Favours(Plugin, Ordering, Admission, Filtering, Evictions):
    """Reads an annotation at every stage, and declares nothing."""

    name = "favours"

    def job_order(self, job):
        return (user_of(job) != "bob",)

    def may_enqueue(self, job):
        is_refused = user_of(job) == "ann" and job.queue == "prod"
        return ExtenderRefused("admits no job of hers here") if is_refused else Vote.ABSTAIN

    def reject_nodes_now(self, cohort, room):
        if cohort.task and pods_user(cohort.task) == "bob":
            yield Rejection(np.array(self.state.nodes.names) == "n0", Cause(CauseCode.EXTENDER, detail="kept from him"))

    def preemptable(self, claim, victims, beside):
        return Offer.VETO if pods_user(victims[0]) == "ann" else Offer.ABSTAIN

    reclaimable = preemptable


class Declared(Favours):
    name = "declared"
    reads = Reads(job=lambda _, job: user_of(job), pod=lambda _, job, task: pods_user(task) == "bob" or None)


class Forgetful(Favours):
    name = "forgetful"
    reads = Reads()


@pytest.fixture
def registered(monkeypatch):
    for plugin in (Favours, Declared, Forgetful):
        monkeypatch.setitem(PLUGINS, plugin.name, plugin)


@pytest.mark.parametrize("seed", range(4))
def test_a_plugin_that_declares_nothing_shares_nothing(seed, registered):
    assert play(seed, "favours") == 0


def test_a_plugin_that_declares_what_it_reads_keeps_the_shortcuts(registered):
    assert sum(play(seed, "declared") for seed in range(4)) > 100


def test_the_histories_catch_a_plugin_that_declares_too_little(registered):
    with pytest.raises(AssertionError, match="seed"):
        for seed in range(4):
            play(seed, "forgetful")


def test_one_users_job_is_not_refused_for_anothers_reason(registered):
    engine = Engine(config(plugins=["gang", "predicates", "favours"]))
    jobs = {name: gang(name, gpus=1, annotations={USER: name[:3]}) for name in ("bob0", "bob1", "ann0", "bob2")}
    for document in flatten([node("n0"), queue("root"), queue("default"), *jobs.values()]):
        engine.put(typed(document))

    plan = engine.session(NOW)

    assert per_job(plan.bindings) == {"ann0": 1}
    assert codes(plan, "bob2") == ["NodesUnfit"]
    assert plan.wake_at == NOW + 1


def test_a_subclass_does_not_inherit_what_its_parent_declares():
    class Changed(Priority):
        pass

    assert (Priority.reads, Changed.reads) == (Reads(), None)


def test_a_hook_without_its_stage_is_refused():
    with pytest.raises(TypeError, match=r"Lost\.job_order would never be asked: inherit Ordering too"):

        class Lost(Plugin):
            def job_order(self, job):
                return ()


def test_running_jobs_are_told_apart_by_what_a_plugin_reads_of_their_pods(monkeypatch):
    class BobLast(Plugin, Ordering):
        name = "bob-last"
        reads = Reads(pod=lambda _, job, task: pods_user(task))

        def job_order(self, job):
            return (any(pods_user(task) == "bob" for tasks in job.tasks for task in tasks.values()),)

    monkeypatch.setitem(PLUGINS, BobLast.name, BobLast)
    users = enumerate(("ann", "bob", "ann"))
    running = [gang(f"r{i}", gpus=1, on=["n"], annotations={USER: user}) for i, user in users]
    state = cluster(node("n", gpus=3), priority_class("high", 10), running, gang("urgent", gpus=1, priority="high"))

    plan = schedule(state, config("enqueue, allocate, gangpreempt", ["priority", "gang", "bob-last"]), NOW)

    assert per_job(plan.evictions) == {"r1": 1}
