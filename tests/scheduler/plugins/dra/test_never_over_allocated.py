"""A live engine beside a cluster whose watches lag, whose binds fail, and which outlives the engine."""

import json
import random
from collections import defaultdict

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.manifests.quantity import parse_quantity
from tests.support.builders import NOW, flatten, gang, nodes, priority_class, queue, typed
from tests.support.device_claims import (
    claim,
    claim_grants,
    device_class,
    devices_on,
    random_devices,
    random_wish,
    using,
)

LIMIT = 5


class Estate:
    def __init__(self, draw):
        self.draw, self.stored, self.unseen = draw, {}, defaultdict(list)
        slices = [devices_on(f"n{i}", list(random_devices(draw, 4))) for i in range(2)]
        slices.append(devices_on(None, list(random_devices(draw, 2)), pool="fabric", allNodes=True))
        self.devices = {
            (each["metadata"]["name"], one["name"]): one for each in slices for one in each["spec"]["devices"]
        }
        queues = queue("root"), queue("default"), queue("small", capability={"deviceclass/gpu": LIMIT})
        self.write(nodes(3), device_class(), slices, queues, priority_class("high", 9))
        self.restart()

    def write(self, *documents):
        for each in flatten(documents):
            self.stored[each["kind"], each["metadata"]["name"]] = each
            self.unseen[each["kind"]].append((Engine.put, typed(each)))

    def all(self, kind):
        return [each for (own, _), each in self.stored.items() if own == kind]

    def rebuilt(self):
        engine = Engine(default_config())
        for each in self.draw.sample(list(self.stored.values()), len(self.stored)):
            engine.put(typed(each))
        return engine

    def restart(self):
        self.engine = self.rebuilt()
        self.unseen.clear()

    def watch(self, chance):
        for kind in [kind for kind in self.unseen if self.draw.random() < chance]:
            for event, obj in self.unseen.pop(kind):
                event(self.engine, obj)

    def submit(self, name):
        draw, pods = self.draw, self.draw.randint(1, 2)
        made = gang(name, pods, queue=draw.choice(["default", "small"]), priority=draw.choice([None, "high"]))
        for pod in made[1:]:
            known = [each["metadata"]["name"] for each in self.all("ResourceClaim")]
            wanted = draw.choice(known) if known and draw.random() < 0.25 else pod["metadata"]["name"]
            if wanted not in known:
                requests, more = random_wish(draw)
                self.write(claim(wanted, *requests, **more))
            pod["spec"] |= using(wanted)
        self.write(made)

    def delete(self, name):
        if not (pod := self.stored.pop(("Pod", name), None)):
            return
        self.unseen["Pod"].append((Engine.drop, typed(pod)))
        for each in self.all("ResourceClaim"):
            reserved = each.get("status", {}).get("reservedFor", [])
            if len(left := [one for one in reserved if one["name"] != name]) < len(reserved):
                self.write(each | {"status": each["status"] | {"reservedFor": left} if left else {}})

    def bind(self, binding):
        if ("Pod", binding.name) not in self.stored or self.draw.random() < 0.1:
            return self.engine.forget_binding(binding)
        for grant in claim_grants(binding):
            stored = self.stored["ResourceClaim", grant.claim.partition("/")[2]]
            status = stored.get("status", {})
            allocation = status.get("allocation") or json.loads(grant.document or "null")
            if not allocation:
                return self.engine.forget_binding(binding)
            reserved = [*status.get("reservedFor", []), {"resource": "pods", "name": grant.pod, "uid": grant.pod_uid}]
            self.write(stored | {"status": {"allocation": allocation, "reservedFor": reserved}})
        pod = self.stored["Pod", binding.name]
        return self.write(pod | {"spec": pod["spec"] | {"nodeName": binding.node}})

    def check(self):
        results = defaultdict(list)
        for each in self.all("ResourceClaim"):
            for one in each.get("status", {}).get("allocation", {}).get("devices", {}).get("results", ()):
                results[one["pool"], one["device"]].append(one)
        for key, shares in results.items():
            if self.devices[key].get("allowMultipleAllocations"):
                drawn = sum(parse_quantity(each["consumedCapacity"]["memory"]) for each in shares)
                assert drawn <= parse_quantity(self.devices[key]["capacity"]["memory"]["value"])
            else:
                assert len(shares) == 1


def held(engine):
    return {name: dict(engine.state.queues.total(name).allocated) for name in ("default", "small")}


@pytest.mark.parametrize("seed", range(12))
def test_no_device_is_ever_over_allocated(seed):
    estate, bound = Estate(draw := random.Random(seed)), 0
    for turn in range(20):
        estate.submit(f"j{turn}")
        estate.watch(0.7)
        engine, before = estate.engine, held(estate.engine)
        without_memo = schedule(engine.state, engine.config, NOW + turn)
        assert held(engine) == before

        plan = engine.session(NOW + turn)

        assert (plan.bindings, plan.evictions) == (without_memo.bindings, without_memo.evictions)
        for binding in plan.bindings:
            estate.bind(binding)
        estate.check()
        bound += len(plan.bindings)
        pods = [each["metadata"]["name"] for each in estate.all("Pod")]
        for name in [each.name for each in plan.evictions] + draw.sample(pods, 1):
            estate.delete(name)
        if draw.random() < 0.1:
            estate.restart()
    estate.watch(1)
    assert held(estate.engine) == held(estate.rebuilt())
    assert held(estate.engine)["small"].get("deviceclass/gpu", 0) <= LIMIT
    assert bound
