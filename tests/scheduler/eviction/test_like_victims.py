"""Judging like victims together, and remembering their order, changes no plan."""

import random

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.eviction import running, stock, victims
from scheduler.eviction.running import running_in
from scheduler.eviction.runs import runs_of
from scheduler.framework.memo import Memo
from scheduler.framework.session import Session
from scheduler.manifests import names
from scheduler.plugins.topology.buckets import AFFINITY
from scheduler.state.tasks import Status
from tests.support.builders import GPU, NOW, budget, cluster, config, flatten, gang, group, node, pod, queue, typed

POD_BY_POD = "enqueue, allocate, preempt, reclaim"
FIRST_TIER = ["priority", "gang", "conformance", "pdb", "cdp"]
CONFIGS = [
    default_config(),
    config(POD_BY_POD, FIRST_TIER, ["drf", "predicates", "capacity", "task-topology"]),
    config(POD_BY_POD, FIRST_TIER, ["drf", "predicates", "proportion"]),
]
ODD_PODS = [
    {"annotations": {names.PREEMPTABLE: "false"}},
    {"annotations": {names.TASK_PRIORITY: "3"}},
    {"priorityClassName": "system-node-critical"},
    {"labels": {"app": "guarded"}},
    {"labels": {"app": "guarded"}},
    {"role": "chief"},
    {"gpus": 2},
]


def draw_job(draw, name, owner):
    """The borrower's pods are small and mostly alike."""
    size, namespace = draw.randint(1, 10 if owner == "borrower" else 2), draw.choice(["default", "other"])
    wishes = {"annotations": {AFFINITY: "worker"}} if draw.random() < 0.2 else None
    yield group(name, minimum=draw.choice([size, draw.randint(1, size)]), queue=owner, namespace=namespace, meta=wishes)
    usual = {"gpus": 1 if owner == "borrower" else draw.choice([3, 4, 8]), "role": "worker"}
    for i in range(size):
        odd = draw.choice(ODD_PODS) if draw.random() < 0.15 else {}
        yield pod(f"{name}-{i}", group=name, namespace=namespace, **usual | odd)


def plans(seed):
    """Borrowers and owners come in turn, and victims take a session to go."""
    draw, engine, found = random.Random(seed), Engine(CONFIGS[seed % len(CONFIGS)]), []
    queues = [queue("root"), queue("borrower", deserved={GPU: draw.randint(1, 30)}), queue("owner", deserved={GPU: 40})]
    for document in (*(node(f"n{i}") for i in range(8)), *queues, budget("guard", 1, app="guarded")):
        engine.put(typed(document))
    for wave, (owner, jobs) in enumerate((("borrower", 14), ("owner", 2), ("borrower", 2), ("owner", 3))):
        for document in flatten([list(draw_job(draw, f"job{wave}-{i}", owner)) for i in range(jobs)]):
            engine.put(typed(document))
        found.append(engine.session(NOW))
        for each in found[-1].evictions:
            engine.drop(engine.state.tasks[f"{each.namespace}/{each.name}"].pod)
        found.append(engine.session(NOW))
    return found


@pytest.mark.parametrize("first_seed", range(len(CONFIGS)))
def test_victims_are_those_that_judging_each_pod_afresh_would_pick(monkeypatch, first_seed):
    def none_is_plain(session, jobs):
        tasks, facts = read(session, jobs)
        facts[:, running.IS_PLAIN], facts[:, running.IS_GUARDED] = 0, 1
        return tasks, facts

    def pod_by_pod(session, job):
        tasks = sorted(job.tasks[Status.BOUND].values(), key=session.task_order, reverse=True)
        return [([task], task.fresh, task) for task in tasks]

    read = running._of_jobs
    seeds = range(first_seed, 18, len(CONFIGS))
    expected = [plans(seed) for seed in seeds]
    monkeypatch.setattr(victims.Victims, "go_singly", lambda *_: 0)
    monkeypatch.setattr(victims, "runs_of", pod_by_pod)
    monkeypatch.setattr(running, "_of_jobs", none_is_plain)
    monkeypatch.setattr(
        stock, "running_in", lambda session: running.RunningPods(running_in(session).nothing.facts.shape[1])
    )

    assert sum(any(plan.evictions for plan in each) for each in expected) >= 4
    assert [plans(seed) for seed in seeds] == expected


def test_a_jobs_remembered_order_follows_moves_on_trial():
    state = cluster(node("n0"), gang("train", 3, minimum=1, gpus=1, on=["n0"] * 3))
    session, job = Session(state, default_config(), NOW, Memo()), state.jobs["default/train"]

    def order():
        return [task.name for tasks, *_ in runs_of(session, job) for task in tasks]

    assert order() == ["train-2", "train-1", "train-0"]
    with session.journal.statement():
        session.journal.evict(state.tasks["default/train-1"], "Trial", "")
        assert order() == ["train-2", "train-0"]
    assert order() == ["train-2", "train-1", "train-0"]
