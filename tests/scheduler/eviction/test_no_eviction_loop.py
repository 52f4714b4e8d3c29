"""On any cluster, evictions end, although every victim is made again; and each wave breaks no promise."""

import random
from collections import Counter

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status
from tests.support.builders import GPU, NOW, config, flatten, gang, node, priority_class, queue, typed

ALL_ACTIONS = "enqueue, allocate, preempt, reclaim, backfill"
TREE = {"name": "capacity", "enableHierarchy": True, "arguments": {"ancestorReclaimLevel": 1}}
CONFIGS = [
    default_config(),
    config(ALL_ACTIONS, ["priority", "gang", "conformance"], ["drf", "predicates", "capacity", "nodeorder"]),
    config(ALL_ACTIONS, ["priority", "gang"], ["conformance", "predicates", TREE]),
    config("enqueue, reclaim, allocate, preempt", ["priority", "gang"], ["drf", "predicates", "proportion"]),
    config("allocate, gangpreempt, gangreclaim", ["sla"], ["gang", "priority", "predicates", "proportion"]),
]
LEAVES = ("a1", "a2", "b1", "c")
QUIET_ROUNDS, MOST_ROUNDS = 3, 40


def draw_queue(draw, name):
    shares = [{}, {GPU: draw.randint(0, 10)}, {GPU: draw.randint(0, 10), "cpu": draw.randint(1, 30)}]
    return queue(
        name,
        parent=name[0] if name[1:] else "root",
        weight=draw.randint(1, 4),
        priority=draw.choice([0, 0, 1]),
        deserved=draw.choice(shares),
        capability=draw.choice([{}, {}, {GPU: draw.randint(4, 16)}]),
        guarantee=draw.choice([{}, {}, {}, {GPU: 1}]),
    )


def draw_job(draw, name):
    replicas = draw.randint(1, 5)
    return gang(
        name,
        replicas,
        minimum=draw.choice([replicas, draw.randint(1, replicas)]),
        queue=draw.choice(LEAVES),
        priority=draw.choice([None, None, "mid", "high"]),
        age=draw.randint(0, 9),
        gpus=draw.choice([None, 1, 1, 2, 4]),
        cpu=draw.choice([1, 2, 6]),
        container=draw.choice([None] * 7 + [{"ports": [{"hostPort": 80}]}]),
    )


def come_to_rest(engine, pods, draw):
    """Victims linger for a while, then come back unbound. Returns how many there were."""
    leaving, evicted, quiet = [], 0, 0
    for _ in range(MOST_ROUNDS):
        plan = engine.session(NOW)
        state = engine.state
        assert (state.nodes.free(Room.IDLE)[:3] >= 0).all()
        assert (state.nodes.free(Room.IDLE)[state.nodes.rows[GPU]] >= 0).all()
        assert all(state.jobs[each.job].has_minimum for each in plan.bindings)
        assert not plan.evictions or any(each.node for each in (*plan.nominations, *plan.bindings))
        assert all(job.key in plan.reasons for job in state.jobs.values() if job.tasks[Status.PENDING])
        evicted += len(plan.evictions)
        leaving += [each.name for each in plan.evictions]
        quiet = 0 if plan.changes_anything or leaving else quiet + 1
        if quiet == QUIET_ROUNDS:
            return evicted
        for name in [name for name in leaving if draw.random() < 0.7]:
            leaving.remove(name)
            engine.drop(pods[name])
            engine.put(pods[name])
    pytest.fail(f"still busy after {MOST_ROUNDS} sessions and {evicted} evictions")


def play(seed):
    draw = random.Random(seed)
    engine, pods, evicted = Engine(CONFIGS[seed % len(CONFIGS)]), {}, 0
    fleet = [node(f"n{i}", gpus=draw.choice([4, 8]), cpu=draw.choice([12, 32])) for i in range(draw.randint(1, 4))]
    queues = [queue("root"), *(draw_queue(draw, name) for name in ("a", "b", *LEAVES))]
    for each in flatten([fleet, queues, priority_class("mid", 5), priority_class("high", 9)]):
        engine.put(typed(each))
    for wave in range(3):
        for each in map(typed, flatten([draw_job(draw, f"j{wave}{i}") for i in range(draw.randint(1, 4))])):
            engine.put(each)
            pods[each.metadata.name] = each
        evicted += come_to_rest(engine, pods, draw)
    return evicted


def test_sessions_on_an_unchanged_workload_come_to_rest():
    with_evictions = Counter(seed % len(CONFIGS) for seed in range(150) if play(seed))

    assert len(with_evictions) == len(CONFIGS)
    assert with_evictions.total() > 50
