import itertools
import random

import pytest

from controlplane.cluster.timestamps import timestamp
from scheduler.engine.config import ConfigError, default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.plan.drains import victim_mark, victims_text
from tests.support.builders import (
    NOW,
    budget,
    cluster,
    codes,
    config,
    flatten,
    gang,
    gpus,
    per_job,
    priority_class,
    queue,
    typed,
    why,
)
from tests.support.racks import racks, racks_of, within
from tests.support.reservations import reservation

COMMAND, OWNER = "pumice.dev/drain-command", "pumice.dev/drain-owner"
BASE = [priority_class("hero", 1000), queue("flagship", labels={"pumice.dev/hero-enabled": "true"}), queue("default")]
FLEET = [racks(a=2, b=2), gang("heavy", 2, gpus=4, on=["a0", "a1"])]
LIGHT = gang("light", gpus=1, on=["b0"])


def hero(size=2, each=8, **more):
    return gang("big", size, **{"gpus": each, "queue": "flagship", "priority": "hero", "spec": within(1)} | more)


def using(**arguments):
    plugin = {"name": "hero", "arguments": {f"hero.{key}": value for key, value in arguments.items()}}
    return config("enqueue, allocate, drain, backfill", ["priority", "gang", "predicates", "capacity", plugin])


class World:
    """Stores what plans write, as a cluster would. Every session runs on a new engine, as after a kill."""

    def __init__(self, *objects, **arguments):
        self.objects = {
            (each["kind"], each["metadata"]["name"]): each | {"metadata": dict(each["metadata"])}
            for each in flatten([BASE, objects])
        }
        self.config, self.events, self.evicted = using(**arguments), [], []

    def session(self, at=0):
        engine = Engine(self.config)
        for each in self.objects.values():
            engine.put(typed(each))
        plan = engine.session(NOW + at)
        for step in plan.drain_steps:
            self.annotate("PodGroup", step.name, dict(step.annotations))
            self.events += filter(None, [step.event])
        for mark in plan.marks:
            self.annotate("Node", mark.node, {OWNER: mark.owner})
            taint = {"key": "pumice.dev/drain", "value": mark.queue, "effect": "NoSchedule"}
            self.objects["Node", mark.node]["spec"] = {"taints": [taint] * bool(mark.owner)}
        for move in plan.evictions:
            self.objects["Pod", move.name]["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
            self.evicted.append(move.name)
        for move in plan.bindings:
            self.objects["Pod", move.name]["spec"] = self.objects["Pod", move.name]["spec"] | {"nodeName": move.node}
        return plan

    def run(self, at=0):
        return [self.session(at) for _ in range(4)][-1]

    def annotate(self, kind, name, patch):
        meta = self.objects[kind, name]["metadata"]
        meta["annotations"] = {key: value for key, value in ((meta.get("annotations") or {}) | patch).items() if value}

    def add(self, *objects):
        self.objects |= {(each["kind"], each["metadata"]["name"]): each for each in flatten(objects)}

    @property
    def tainted(self):
        return [name for (kind, name), each in self.objects.items() if kind == "Node" and each["spec"].get("taints")]

    def host(self, name):
        return self.objects["Pod", name]["spec"]["nodeName"]


def test_a_drain_records_then_taints_then_evicts_then_releases():
    world = World(FLEET, LIGHT, hero())

    first = world.session()
    assert (first.drain_steps[0].choice.gpus, world.events, world.tainted) == (1, ["DrainStarted"], [])
    world.session()
    assert (world.tainted, world.evicted) == (["b0", "b1"], [])
    world.add(gang("newcomer", gpus=8))
    waiting = world.run()
    assert (world.evicted, waiting.drains["default/big"].state, waiting.drains["default/big"].leaving) == (
        ["light-0"],
        "evicting",
        1,
    )
    assert "2 being drained for a hero job" in why(waiting, "newcomer")
    del world.objects["Pod", "light-0"]
    world.run()

    assert (world.events, world.tainted) == (["DrainStarted", "DrainCompleted"], [])
    assert (world.host("big-0")[0], world.host("big-1")[0], world.evicted) == ("b", "b", ["light-0"])
    assert world.objects["PodGroup", "big"]["metadata"]["annotations"] == {}


def test_a_drain_neither_clears_nor_taints_reserved_nodes():
    cheap_rack_is_booked = World(FLEET, LIGHT, hero(), reservation("firmware", now=NOW, nodes=["b1"]))
    cheap_rack_is_booked.run()
    assert (cheap_rack_is_booked.tainted, sorted(cheap_rack_is_booked.evicted)) == (
        ["a0", "a1"],
        ["heavy-0", "heavy-1"],
    )

    enough_is_left = World(racks(b=3), LIGHT, hero(), reservation("firmware", now=NOW, nodes=["b2"]))
    enough_is_left.run()
    assert (enough_is_left.tainted, enough_is_left.evicted) == (["b0", "b1"], ["light-0"])


def test_timeouts_give_the_domain_back_cool_off_ever_longer_and_end_with_an_admin():
    world = World(FLEET, LIGHT, hero(), drainTimeout="10s", coolOff="100s", maxAttempts=2)
    world.run()
    world.add(gang("newcomer", gpus=8))

    report = world.run(at=10).drains["default/big"]
    assert (report.state, report.cool_off_until, world.tainted, world.host("newcomer-0")) == (
        "cooling-off",
        NOW + 110,
        [],
        "b1",
    )
    assert world.run(at=109).wake_at == NOW + 110
    world.run(at=110)
    report = world.run(at=120).drains["default/big"]
    assert (report.state, report.attempts, report.cool_off_until) == ("exhausted", 2, NOW + 320)
    assert world.events == ["DrainStarted", "DrainTimedOut"] * 2
    assert len(world.evicted) == len(set(world.evicted))


def test_an_admin_previews_starts_cancels_and_retries():
    world = World(FLEET, LIGHT, hero(), dryRun=True)
    report = world.session().drains["default/big"]
    assert [(each.domain, each.gpus, each.victims[0].name) for each in report.choices] == [
        ("rack-b", 1, "light"),
        ("rack-a", 8, "heavy"),
    ]
    assert (world.run().marks, set(world.events), world.evicted) == ([], {"DrainPlannedDryRun"}, [])

    world.annotate("PodGroup", "big", {COMMAND: "start:rack-a"})
    world.session(), world.session()
    assert world.tainted == ["a0", "a1"]
    world.annotate("PodGroup", "big", {COMMAND: "cancel"})
    assert (world.run().drains["default/big"].state, world.tainted, world.evicted) == ("cancelled", [], [])
    world.config = using()
    assert world.run(at=10_000).drains["default/big"].state == "cancelled"
    world.annotate("PodGroup", "big", {COMMAND: "retry"})
    world.run()

    assert (world.tainted, world.evicted) == (["b0", "b1"], ["light-0"])


@pytest.mark.parametrize("change", ["group gone", "opted out", "plugin off", "rack gone"])
def test_marks_go_when_their_drain_has_no_ground_any_more(change):
    world = World(FLEET, LIGHT, hero())
    world.session(), world.session()

    match change:
        case "group gone":
            del world.objects["PodGroup", "big"]
        case "opted out":
            world.add(queue("flagship"))
        case "plugin off":
            world.config = config()
        case _:
            del world.objects["HyperNode", "rack-b"]
    world.session()

    assert (world.tainted, world.evicted) == ([], [])


@pytest.mark.parametrize(
    "protected",
    [
        gang("light", gpus=1, on=["b0"], priority="hero"),
        gang("light", gpus=1, on=["b0"], namespace="kube-system"),
        [gang("light", gpus=1, on=["b0"], labels={"app": "db"}), budget("db", 0, app="db")],
    ],
)
def test_a_domain_with_protected_work_is_passed_over(protected):
    plan = settle(cluster(BASE, FLEET, protected, hero()), using(), NOW)

    assert (per_job(plan.evictions), racks_of(plan.bindings, "big")) == ({"heavy": 2}, "a")
    assert [step.event for step in plan.drain_steps] == ["DrainStarted", "DrainCompleted"]


@pytest.mark.parametrize(
    ("objects", "first"),
    [
        ([hero(), queue("flagship")], "TopologyUnfit"),
        ([hero(priority=None)], "TopologyUnfit"),
        ([hero(spec=within(1, "soft"), size=3)], "NodesUnfit"),
        ([hero(size=3)], "TopologyUnfit"),
        ([hero(), queue("flagship", labels={"pumice.dev/hero-enabled": "true"}, capability=gpus(8))], "QueueLimit"),
    ],
)
def test_only_a_hero_that_qualifies_drains(objects, first):
    fleet = [racks(a=2, b=2), gang("heavy", 2, gpus=4, on=["a0", "b0"])]

    plan = settle(cluster(BASE, fleet, objects), using(), NOW)

    assert (plan.evictions, plan.drain_steps, codes(plan, "big")[0]) == ([], [], first)


def test_two_heroes_drain_two_domains():
    second = gang("bigger", 2, gpus=8, queue="flagship", priority="hero", spec=within(1))

    plan = schedule(cluster(BASE, FLEET, LIGHT, hero(), second), default_config(), NOW)

    assert [step.domain for step in plan.drain_steps] == ["rack-b", "rack-a"]


def test_the_action_needs_its_plugin():
    with pytest.raises(ConfigError, match="drain needs the plugin hero"):
        config("allocate, drain")


def cheapest_by_brute_force(jobs, hosts, count, each):
    """`jobs` are (minimum, GPUs a pod, its pods' nodes). Tries every way to thin or remove every job."""
    options = []
    for minimum, size, pods in jobs:
        inside = [host for host in pods if host in hosts]
        thinned = {chosen for n in range(len(pods) - minimum + 1) for chosen in itertools.combinations(inside, n)}
        options.append([[(host, size) for host in chosen] for chosen in {*thinned, tuple(pods) if inside else ()}])
    costs = []
    for choice in itertools.product(*options):
        gone = [pod for own in choice for pod in own]
        free = dict.fromkeys(hosts, 8)
        for host, size in [*((host, -size) for _, size, pods in jobs for host in pods), *gone]:
            free[host] = free.get(host, 0) + size
        if sum(free[host] // each for host in hosts) >= count:
            costs.append((sum(size for _, size in gone), len(gone)))
    return min(costs, default=None)


@pytest.mark.parametrize("seed", range(80))
def test_the_drained_domain_is_the_cheapest(seed):
    draw = random.Random(seed)
    sizes = {rack: draw.randint(2, 3) for rack in "abc"}
    free, jobs = {f"{rack}{i}": 8 for rack, size in sizes.items() for i in range(size)}, []
    for _ in range(9):
        size, pods = draw.choice([1, 2, 3, 4]), []
        for host in draw.choices(list(free), k=draw.randint(1, 4)):
            if free[host] >= size:
                free[host] -= size
                pods.append(host)
        jobs += [(draw.randint(1, len(pods)), size, pods)] if pods else []
    each = draw.choice([4, 8])
    count = draw.randint(1, 2) * 8 // each + (each == 4)
    costs = {
        rack: cheapest_by_brute_force(jobs, [host for host in free if host[0] == rack], count, each) for rack in sizes
    }
    best = min(((cost, rack) for rack, cost in costs.items() if cost), default=None)
    running = [
        gang(f"j{i}", len(pods), minimum=least, gpus=size, on=pods) for i, (least, size, pods) in enumerate(jobs)
    ]

    plan = settle(cluster(BASE, racks(**sizes), running, hero(count, each)), using(), NOW)

    lost = sum(jobs[int(move.name[1])][1] for move in plan.evictions), len(plan.evictions)
    assert len(plan.bindings) == count * bool(best)
    assert lost == (best[0] if best else (0, 0))
    if lost[1]:
        assert racks_of(plan.bindings) == best[1]


def test_a_drain_waits_for_its_victims_least_run_time():
    young = gang("young", 4, gpus=1, queue="fresh", on=["a0", "a1", "b0", "b1"])
    for each in young[1:]:
        each["metadata"]["creationTimestamp"] = timestamp(NOW - 100)
    world = World(racks(a=2, b=2), queue("fresh", annotations={"pumice.dev/min-runtime": "10m"}), young, hero())
    plan = schedule(cluster(*world.objects.values()), using(), NOW)

    assert (plan.drain_steps, plan.wake_at) == ([], NOW + 500)
    assert plan.reasons["default/big"][-1].code == "VictimsTooYoung"
    world.session(500)
    assert world.events == ["DrainStarted"]


def confirming(world, verb, at=0):
    """The command for the cheapest plan, as it is now."""
    best = world.session(at).drains["default/big"].choices[0]
    return {COMMAND: f"{verb}:{best.domain}:{victims_text(best)}"}


def cancelled(*objects):
    world = World(FLEET, objects, hero())
    world.annotate("PodGroup", "big", {"pumice.dev/drain-cancelled": "true"})
    return world


@pytest.mark.parametrize("verb", ["start", "retry"])
@pytest.mark.parametrize("sessions_before_it", [0, 1, 2])
def test_a_confirmed_drain_evicts_nobody_who_came_since(verb, sessions_before_it):
    world = cancelled(LIGHT)
    world.annotate("PodGroup", "big", confirming(world, verb))
    for _ in range(sessions_before_it):
        world.session()

    world.add(gang("newcomer", gpus=1, on=["b1"]))
    report = world.run().drains["default/big"]

    assert (world.evicted, world.tainted, report.state) == ([], [], "cancelled")
    assert world.events[-1] == ("DrainCancelled" if sessions_before_it else "DrainRefused")
    world.annotate("PodGroup", "big", confirming(world, verb))
    world.run()
    assert sorted(world.evicted) == ["light-0", "newcomer-0"]


def test_a_confirmed_drain_keeps_to_its_domain_and_its_count_of_pods():
    world = cancelled(gang("light", 2, minimum=1, gpus=4, on=["b0"]), gang("pinned", gpus=4, on=["b0"]))
    del world.objects["Pod", "light-1"], world.objects["Pod", "heavy-1"]
    world.annotate(
        "PodGroup",
        "big",
        {COMMAND: "start:rack-b:" + ",".join(f"{victim_mark(f'default/{name}')}=1" for name in ("light", "pinned"))},
    )
    world.add(gang("light", 2, minimum=1, gpus=4, on=["b0", "b1"]))

    world.run()

    assert (world.evicted, world.events) == ([], ["DrainRefused"])


def test_a_cancel_ends_only_the_drain_that_it_names():
    world = World(FLEET, LIGHT, hero())
    started = int(world.run().drains["default/big"].started_at)

    for command, state in (
        (f"rack-a:{started}", "evicting"),
        ("rack-b:5", "evicting"),
        (f"rack-b:{started}", "cancelled"),
    ):
        world.annotate("PodGroup", "big", {COMMAND: f"cancel:{command}"})
        assert world.run().drains["default/big"].state == state


def test_a_hero_stays_in_view_and_tries_again_while_a_pod_will_not_stop():
    world = World(FLEET, LIGHT, hero(), drainTimeout="10s", coolOff="100s", maxAttempts=2)
    world.run()
    world.objects["Pod", "light-0"]["metadata"]["deletionTimestamp"] = timestamp(NOW + 86400)

    for at, state in ((10, "cooling-off"), (110, "evicting"), (120, "exhausted"), (1000, "exhausted")):
        plan = world.run(at)
        assert plan.drains["default/big"].state == state
        assert "Pod default/light-0 has been told to stop, but not stopped." in why(plan, "big")
    del world.objects["Pod", "light-0"]
    world.run(1001)
    assert (world.host("big-0")[0], world.evicted) == ("b", ["light-0"])


def test_a_drain_leaves_a_domain_that_cannot_be_cleared_but_waits_for_a_pod_that_is_stuck():
    taken, stuck = World(FLEET, LIGHT, hero()), World(FLEET, LIGHT, hero())
    taken.session()
    taken.add(gang("equal", gpus=1, on=["b1"], priority="hero"))
    taken.run(), taken.run(), stuck.run()
    stuck.objects["Pod", "light-0"]["metadata"]["deletionTimestamp"] = timestamp(NOW - 3600)
    stuck.run(at=900)

    assert (taken.events, taken.tainted) == (["DrainStarted", "DrainCancelled", "DrainStarted"], ["a0", "a1"])
    assert (stuck.events, stuck.tainted, stuck.evicted) == (["DrainStarted"], ["b0", "b1"], ["light-0"])
