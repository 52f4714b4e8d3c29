"""A crowded cluster of whole, shared, MIG and DRA devices around a live engine, under the built-in config.

It knows what each pod holds from how the pod was made, so its sums owe nothing to the engine.
"""

import json
import random
from collections import Counter

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.manifests import names
from scheduler.plan.reports import Changes
from tests.support import device_claims as dra
from tests.support import devices
from tests.support.builders import GPU, NOW, flatten, group, node, pod, queue, typed

DRIVER, MIG = "gpu.nvidia.com", "nvidia.com/mig-"
USERS = ("user-a", "user-b", "user-c", "")
#: By form of pod, its limits and the thousandths of a GPU that they come to.
FORMS = {
    "one": ({GPU: 1}, 1000),
    "two": ({GPU: 2}, 2000),
    "half": (devices.vgpu(8000), 500),
    "cores": (devices.vgpu(4000, 40), 400),
    "slice": ({f"{MIG}1g.5gb": 1}, 142),
    "slices": ({f"{MIG}3g.20gb": 1}, 428),
    "claimed": ({}, 1000),
}


def model_key(model):
    return names.MODEL_KEY + model


def of_model(model):
    return {names.GPU_MODEL: model}


def made_by(user):
    return {"annotations": {names.USER: user}} if user else {}


def for_each_user(amounts):
    return {names.USER_CAPABILITY: json.dumps(amounts)}


def hardware():
    sliced = node("mig", gpus=None, labels=of_model("A100"))
    sliced["status"]["allocatable"] |= {f"{MIG}1g.5gb": 7, f"{MIG}3g.20gb": 2}
    return [
        *(node(f"h{i}", gpus=4, labels=of_model("H100")) for i in range(2)),
        node("a0", gpus=4, labels=of_model("A100")),
        node("plain", gpus=2),
        sliced,
        devices.gpu_node("shared", labels=of_model("T4")),
        node("dra", gpus=None, labels=of_model("L40")),
        dra.device_class(where=f'device.driver == "{DRIVER}"'),
        dra.devices_on("dra", 3, driver=DRIVER),
    ]


class MixedGpus:
    """`objects` are its manifests, and `reports` all that the engine has told. Victims are not made again."""

    def __init__(self, seed):
        self.engine, self.reports, self.now = Engine(default_config()), Changes(), NOW
        self.objects, self.evictions = {}, 0
        self._draw, self._count, self._forms = random.Random(seed), 0, {}
        for each in flatten([hardware(), self._queues()]):
            self.put(each)
        for _ in range(30):
            self.submit()

    def put(self, obj):
        self.objects[obj["kind"], obj["metadata"]["name"]] = obj
        self.engine.put(typed(obj))

    def drop(self, kind, name):
        if obj := self.objects.pop((kind, name), None):
            self.engine.drop(typed(obj))

    def all(self, kind):
        return [each for (its, _), each in self.objects.items() if its == kind]

    def submit(self):
        draw, name = self._draw, f"job{self._count}"
        self._count += 1
        form, replicas = draw.choice(list(FORMS)), draw.choice([1, 1, 2, 3])
        limits, minimum = FORMS[form][0], draw.randint(1, replicas)
        needs = {key: minimum * amount for key, amount in limits.items()} if draw.random() < 0.7 else None
        selector = draw.choice([{}, of_model("H100"), of_model("A100")]) if GPU in limits else {}
        meta, own = made_by(draw.choice(USERS)), draw.choice(["red", "blue", "green"])
        self.put(group(name, minimum=minimum, needs=needs, queue=own, meta=meta))
        for each in (f"{name}-{i}" for i in range(replicas)):
            self._forms[each] = form
            claims = dra.using(each) if form == "claimed" else {}
            if claims:
                self.put(dra.claim(each))
            self.put(
                pod(each, group=name, container={"resources": {"limits": limits}}, nodeSelector=selector, **claims)
            )

    def end(self):
        if running := sorted({_group_of(each) for each in self.running()}):
            self._remove(self._draw.choice(running))

    def step(self):
        self.now += self._draw.choice([1, 60, 900])
        self._draw.choice([self.submit, self.end])()

    def come_to_rest(self):
        for _ in range(30):
            self.now += 1
            plan = self.engine.session(self.now)
            is_due = self.engine.stale
            self._carry_out(plan)
            self.reports.update(self.engine.changes())
            if not (plan.changes_anything or is_due):
                return
        raise AssertionError("It never comes to rest.")

    def running(self):
        return [each for each in self.all("Pod") if each["spec"]["nodeName"]]

    def lacking_one_pod(self):
        """The waiting pods of jobs whose minimum is one, with their groups and forms."""
        for each in self.all("Pod"):
            job = self.objects["PodGroup", _group_of(each)]
            if not each["spec"]["nodeName"] and job["spec"]["minMember"] == 1:
                yield each, job, self._forms[each["metadata"]["name"]]

    def awaited(self):
        """By the key of its job, the thousandths that each waiting pod would hold."""
        sums = Counter()
        for each in self.all("Pod"):
            if not each["spec"]["nodeName"]:
                sums[f"default/{_group_of(each)}"] += FORMS[self._forms[each["metadata"]["name"]]][1]
        return sums

    def held(self, *by):
        """Thousandths, by a tuple of any of "queue", "user", "model", "node", "job" and "form"."""
        sums = Counter()
        for each in self.running():
            host, job = each["spec"]["nodeName"], self.objects["PodGroup", _group_of(each)]
            facts = {
                "queue": job["spec"]["queue"],
                "user": job["metadata"].get("annotations", {}).get(names.USER, ""),
                "model": self.objects["Node", host]["metadata"]["labels"].get(names.GPU_MODEL, ""),
                "node": host,
                "job": _group_of(each),
                "form": self._forms[each["metadata"]["name"]],
            }
            sums[tuple(map(facts.get, by))] += FORMS[facts["form"]][1]
        return sums

    def _queues(self):
        """`red` and `blue` are in `lab`."""
        draw = self._draw

        def limits(most, total):
            models = draw.sample(["H100", "A100", "T4", "L40"], 2)
            return {GPU: total} | {model_key(each): draw.randint(1, most) for each in models}

        def users(most):
            return for_each_user(limits(most, draw.randint(2, 2 * most))) if draw.random() < 0.6 else None

        def leaf(name, parent):
            capability = limits(4, draw.randint(5, 10))
            deserved = {key: amount // 2 for key, amount in capability.items()}
            return queue(name, parent=parent, capability=capability, deserved=deserved, annotations=users(2))

        lab = queue("lab", parent="root", capability=limits(6, 12), deserved={GPU: 10}, annotations=users(3))
        return [queue("root"), lab, leaf("red", "lab"), leaf("blue", "lab"), leaf("green", "root")]

    def _carry_out(self, plan):
        for move in plan.nominations:
            own = self.objects["Pod", move.name]
            self.put(own | {"status": own["status"] | {"nominatedNodeName": move.node}})
        for move in plan.bindings:
            own = self.objects["Pod", move.name]
            for grant in dra.claim_grants(move):
                holds = [each.device.name for each in grant.allocation.shares]
                claim = dra.claim(move.name, holds=holds, pool=move.node, reserved=[move.name])
                self.put(json.loads(json.dumps(claim).replace(dra.DRIVER, DRIVER)))
            meta = own["metadata"] | {"annotations": own["metadata"]["annotations"] | devices.written(move, self.now)}
            spec = own["spec"] | {"nodeName": move.node}
            self.put(own | {"metadata": meta, "spec": spec, "status": {"phase": "Running"}})
        for name, phase in ((key.partition("/")[2], phase) for key, phase in plan.phases.items()):
            self.put(self.objects["PodGroup", name] | {"status": {"phase": phase}})
        for move in plan.evictions:
            self.evictions += 1
            self.drop("Pod", move.name)
            self.drop("ResourceClaim", move.name)

    def _remove(self, job):
        for name in [each["metadata"]["name"] for each in self.all("Pod") if _group_of(each) == job]:
            self.drop("Pod", name)
            self.drop("ResourceClaim", name)
        self.drop("PodGroup", job)


def _group_of(document):
    return document["metadata"]["annotations"]["scheduling.k8s.io/group-name"]
