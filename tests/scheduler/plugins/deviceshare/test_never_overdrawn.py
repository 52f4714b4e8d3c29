"""Pods come, go and are evicted, and the scheduler restarts. The sums here are made from the annotations alone."""

import random
from collections import defaultdict

import pytest

from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.framework.memo import Memo
from tests.support.builders import NOW, flatten, priority_class, queue, typed
from tests.support.devices import (
    LAYOUTS,
    LEDGER,
    asking,
    card,
    device_config,
    gpu_node,
    mig_card,
    mig_settings,
    npu,
    npu_node,
    sharing,
    vgpu,
    written,
)

SPREADS, GROUP = "volcano.sh/vgpu-podgroup-policy", "scheduling.k8s.io/group-name"


class Cluster:
    def __init__(self, seed):
        self.random = draw = random.Random(seed)
        self.config = sharing(
            f"enqueue, allocate, {draw.choice(['preempt', 'gangpreempt'])}",
            SchedulePolicy=draw.choice(["", "binpack", "spread"]),
            ScheduleWeight=draw.randint(0, 1),
        )
        hosts = {
            name: [
                mig_card(uuid)
                if draw.random() < 0.3
                else card(uuid, slots=draw.choice([2, 10]), healthy=draw.random() < 0.9)
                for uuid in (f"{name}-{i}" for i in range(draw.randint(1, 3)))
            ]
            for name in "abc"
        }
        self.cards = {each[0]: each for cards in hosts.values() for each in cards}
        self.cards |= {uuid: card(uuid, 21527, slots=7) for uuid in ("npu0", "npu1")}
        self.others = [queue("default"), device_config(mig_settings()), npu_node("npu", {}, {}, soft="true")]
        self.others += [gpu_node(name, *cards) for name, cards in hosts.items()]
        self.others += [priority_class(f"p{rank}", rank) for rank in range(3)]
        self.pods = {}
        self.restart()

    def restart(self):
        self.engine, objects = Engine(self.config), [*self.others, *self.pods.values()]
        self.random.shuffle(objects)
        for each in objects:
            self.engine.put(typed(each))

    def submit(self, name):
        draw = self.random
        ask = npu if draw.random() < 0.25 else vgpu
        limits = [
            ask(draw.choice([None, 1000, 6000, 9000, 15000]), draw.choice([0, 0, 40, 100]), draw.choice([1, 1, 1, 2]))
            for _ in range(draw.choice([1, 1, 2]))
        ]
        annotations = {SPREADS: draw.choice([None, "spread"]), "huawei.com/vnpu-mode": draw.choice([None, "hami-core"])}
        group, *pods = flatten(
            asking(
                name, *limits, replicas=draw.randint(1, 3), priority=f"p{draw.randrange(3)}", annotations=annotations
            )
        )
        self.others.append(group)
        self.pods |= {each["metadata"]["name"]: each for each in pods}
        for each in (group, *pods):
            self.engine.put(typed(each))

    def step(self):
        """Returns the plan. The watch shows its moves only later, or after a restart."""
        afresh = schedule(self.engine.state, self.config, NOW, Memo())
        plan = self.engine.session(NOW)
        assert (plan.bindings, plan.evictions) == (afresh.bindings, afresh.evictions)
        for binding in plan.bindings:
            pod = self.pods[binding.name]
            assert written(binding)
            pod["metadata"]["annotations"] |= written(binding)
            pod["spec"]["nodeName"] = binding.node
        for eviction in plan.evictions:
            self.pods[eviction.name]["metadata"]["deletionTimestamp"] = "2027-01-01T00:00:00Z"
        self.check()
        for name, pod in list(self.pods.items()):
            if self.random.random() < (0.6 if pod["metadata"]["deletionTimestamp"] else 0.05):
                self.engine.drop(typed(self.pods.pop(name)))
            elif self.random.random() < 0.5:
                self.engine.put(typed(pod))
        return plan

    def check(self):
        shares = defaultdict(list)
        for pod in self.pods.values():
            notes = pod["metadata"]["annotations"]
            ledger = notes.get(LEDGER) or notes.get("hami.io/Ascend310P-devices-allocated", "")
            for entry in filter(None, ledger.replace(";", "").split(":")):
                name, _, memory, cores = entry.split(",")
                uuid, _, instance = name.rstrip("]").partition("[")
                assert uuid.startswith(pod["spec"]["nodeName"])
                spreader = (notes[GROUP], pod["metadata"]["name"]) if notes[SPREADS] and LEDGER in notes else None
                shares[uuid].append((int(memory), int(cores), instance, spreader))
        for uuid, own in shares.items():
            _, slots, memory, _, healthy, mode = self.cards[uuid]
            memories, cores, instances, spreaders = zip(*own, strict=True)
            assert healthy == "true"
            assert len(own) <= slots
            assert sum(memories) <= memory
            assert sum(cores) <= 100
            assert len(own) == 1 or 100 not in cores
            assert len(dict(filter(None, spreaders))) == len(set(filter(None, spreaders)))
            if mode == "mig":
                (layout,) = {each.partition("-")[0] for each in instances}
                sizes = [size for _, size, count in LAYOUTS[layout] for _ in range(count)]
                assert len(set(instances)) == len(own)
                assert all(asked <= sizes[int(each[-1])] for asked, each in zip(memories, instances, strict=True))


@pytest.mark.parametrize("seeds", [range(start, start + 8) for start in range(0, 24, 8)], ids=str)
def test_no_device_is_ever_over_allocated(seeds):
    plans = []
    for cluster in map(Cluster, seeds):
        for turn in range(14):
            cluster.submit(f"j{turn}")
            plans.append(cluster.step())
            if cluster.random.random() < 0.2:
                cluster.restart()

    assert sum(len(plan.bindings) for plan in plans) > 50
    assert any(plan.evictions for plan in plans)
