"""With racks, subgroups, heroes and budgets too, evictions end and no session breaks a promise."""

import random
from collections import Counter

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status
from tests.support.builders import GPU, NOW, budget, config, flatten, gang, priority_class, queue, typed
from tests.support.racks import racks, within

PROTECTIONS = ["priority", "gang", "conformance", "pdb"]
PLACING = ["predicates", "network-topology-aware", "group-topology-affinity", "hero"]
CONFIGS = [
    default_config(),
    config("enqueue, allocate, drain, preempt, reclaim, backfill", PROTECTIONS, ["drf", "capacity", *PLACING]),
    config("enqueue, gangreclaim, allocate, gangpreempt, drain", PROTECTIONS, ["proportion", *PLACING]),
    config("allocate, gangpreempt, gangreclaim, drain", ["sla"], [*PROTECTIONS, "capacity", *PLACING]),
]
CLASSES = [priority_class("mid", 5), priority_class("high", 9), priority_class("hero", 1000)]
QUEUES = ("p", "q", "r")
APART = {"podGroupSelector": {"matchLabels": {"kind": "apart"}}, "topologyTier": 1}
QUIET_ROUNDS, MOST_ROUNDS = 3, 60


def draw_job(draw, name):
    size, count = draw.choice([1, 1, 2, 3]), draw.randint(1, 3)
    least, priority = draw.choice([count, draw.randint(1, count)]), draw.choice([None, None, "mid", "high", "hero"])
    spec = dict(draw.choice([within(1), within(2)] + [{}, {}, within(1, "soft")] * (priority != "hero")))
    if size > 1:
        policy = {"name": "part", "matchLabelKeys": ["part"], "subGroupSize": size, "minSubGroups": least}
        spec["subGroupPolicy"] = [policy | draw.choice([{}, within(1), within(1, "soft")])]
    if is_apart := draw.random() < 0.15:
        spec["topologyAffinity"] = {"podGroupAntiAffinity": {"required": [APART]}}
    group, *pods = gang(
        name,
        size * count,
        minimum=size * least,
        queue=draw.choice(QUEUES),
        priority=priority,
        age=draw.randint(0, 9),
        gpus=draw.choice([1, 2, 2, 4]),
        spec=spec,
    )
    group["metadata"]["labels"] = {"kind": "apart" if is_apart else "any"}
    group["metadata"]["annotations"] = draw.choice([{}, {}, {}, {"sla-waiting-time": "1s"}])
    guard = draw.choice(["none"] * 5 + ["all", "some"])
    for i, each in enumerate(pods):
        each["metadata"]["labels"] = {"part": str(i // size), "guard": guard}
    return [group, *pods]


class World:
    """Stores what plans write, as a cluster would. Victims linger for a while, then come back unbound."""

    def __init__(self, seed):
        self.draw = draw = random.Random(seed)
        self.engine, self.objects, self.seen = Engine(CONFIGS[seed % len(CONFIGS)]), {}, Counter()
        fleet = racks(blocks=["ab"], gpus=4, **{rack: draw.randint(1, 3) for rack in "abc"})
        opted_in = {"pumice.dev/hero-enabled": "true"}
        queues = [queue(name, parent="root", deserved={GPU: draw.randint(0, 12)}, labels=opted_in) for name in QUEUES]
        self.put(fleet, queue("root"), queues, CLASSES, budget("all", 0, guard="all"), budget("some", 1, guard="some"))

    def put(self, *documents):
        for each in flatten(documents):
            self.objects[each["metadata"]["name"]] = each
            self.engine.put(typed(each))

    def session(self):
        state = self.engine.state
        guards = Counter(task.pod.metadata.labels["guard"] for tasks in state.leaving.values() for task in tasks)
        without_memo = schedule(state, self.engine.config, NOW)
        plan = self.engine.session(NOW)
        assert plan == without_memo
        assert (state.nodes.free(Room.IDLE)[state.nodes.rows[GPU]] >= 0).all()
        assert not plan.evictions or any(each.node for each in plan.nominations)
        assert all(job.key in plan.reasons for job in state.jobs.values() if job.tasks[Status.PENDING])
        guards += Counter(self.objects[each.name]["metadata"]["labels"]["guard"] for each in plan.evictions)
        assert (guards["all"], guards["some"]) in ((0, 0), (0, 1))
        for key in {each.job for each in plan.bindings}:
            self.check(state.jobs[key])
        for each in plan.bindings:
            pod = self.objects[each.name]
            self.engine.put(
                typed(pod | {"spec": pod["spec"] | {"nodeName": each.node}, "status": {"phase": "Running"}})
            )
        for key, phase in plan.phases.items():
            self.put(self.objects[key.partition("/")[2]] | {"status": {"phase": phase}})
        for step in plan.drain_steps:
            self.annotate(step.name, dict(step.annotations))
        for mark in plan.marks:
            taint = {"key": "pumice.dev/drain", "value": mark.queue, "effect": "NoSchedule"}
            self.objects[mark.node]["spec"]["taints"] = [taint] * bool(mark.queue)
            self.annotate(mark.node, {"pumice.dev/drain-owner": mark.owner})
        self.seen.update(["eviction"] * len(plan.evictions) + [step.event for step in plan.drain_steps])
        return plan

    def annotate(self, name, patch):
        meta = self.objects[name]["metadata"]
        meta["annotations"] = {key: value for key, value in (meta.get("annotations", {}) | patch).items() if value}
        self.put(self.objects[name])

    def check(self, job):
        assert job.has_minimum
        spec, tasks = job.group.spec, job.tasks[Status.BOUND].values()
        parts = [(spec.network_topology, tasks)]
        for subgroup in {job.subgroups.of_task.get(task) for task in tasks if task.assumed_at == NOW} - {None}:
            members = [task for task in tasks if job.subgroups.of_task[task] is subgroup]
            parts.append((subgroup.policy.network_topology, members))
        for topology, members in parts:
            if topology and topology.mode == "hard":
                used = {task.node[0] for task in members}
                assert len(used) == 1 or (topology.highest_tier_allowed == 2 and used == {"a", "b"})
        if spec.topology_affinity:
            peers = [each for each in self.engine.state.jobs.values() if each.group.spec.topology_affinity]
            theirs = {task.node[0] for each in peers if each is not job for task in each.placed_tasks()}
            assert theirs.isdisjoint(task.node[0] for task in tasks)

    def come_to_rest(self):
        leaving, quiet = [], 0
        for _ in range(MOST_ROUNDS):
            plan = self.session()
            leaving += [each.name for each in plan.evictions]
            quiet = 0 if plan.changes_anything or leaving else quiet + 1
            if quiet == QUIET_ROUNDS:
                return
            for name in [name for name in leaving if self.draw.random() < 0.7]:
                leaving.remove(name)
                self.engine.drop(typed(self.objects[name]))
                self.put(self.objects[name])
        pytest.fail(f"still busy after {MOST_ROUNDS} sessions: {self.seen}")


def play(seed):
    world = World(seed)
    for wave in range(3):
        world.put([draw_job(world.draw, f"j{wave}{i}") for i in range(world.draw.randint(1, 4))])
        world.come_to_rest()
    return world.seen


def test_sessions_on_an_unchanged_workload_come_to_rest():
    seen = sum(map(play, range(24)), Counter())

    assert seen["eviction"] > 20
    assert seen["DrainCompleted"]
