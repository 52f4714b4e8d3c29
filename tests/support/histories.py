"""Seeded histories of a crowded cluster with a backlog of like jobs, as its watches would tell them."""

import random
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime

from scheduler.engine.config import DEFAULT, parse_config
from scheduler.engine.settle import group_for
from scheduler.manifests import names
from scheduler.manifests.codec import plain
from scheduler.workloads.jobs import pod_manifest, with_defaults
from tests.support import devices, load
from tests.support.builders import (
    GPU,
    NOW,
    budget,
    flatten,
    gang,
    gpus,
    node,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
)
from tests.support.racks import hyper_node, within
from tests.support.random_clusters import APPS, random_relations


def _document(actions, *tiers):
    plugins = [[{"name": each} if isinstance(each, str) else each for each in tier] for tier in tiers]
    return {"actions": actions, "tiers": [{"plugins": each} for each in plugins]}


_TREE = {"name": "capacity", "enableHierarchy": True}
_GATE = {"name": "fairshare", "arguments": {"fairshare.enableEnqueueGate": True}}
_SLA = {"name": "sla", "arguments": {"sla-waiting-time": "2m"}}
_SHARED = {"name": "deviceshare", "arguments": {"deviceshare.VGPUEnable": True}}
_TDM = {"name": "tdm", "arguments": {"tdm.revocable-zone.night": "8:02-8:05"}}
_RATIOS = {"proportional": {"enable": True, "resources": GPU, "resourceProportion": {f"{GPU}.cpu": 2}}}
_STRATEGY = {"name": "resource-strategy-fit", "arguments": _RATIOS}
_MOVING = {"name": "rescheduling", "arguments": {"interval": "1m"}}
_GROUPS = {"name": "nodegroup", "arguments": {"strict": False}}
CONFIGS = (
    DEFAULT,
    DEFAULT,
    _document("enqueue, allocate, backfill", ["priority", "gang"], ["drf", "predicates", "capacity", "binpack"]),
    _document("enqueue, allocate, preempt, reclaim", ["priority", "gang", "pdb", "cdp"], ["drf", "predicates", _TREE]),
    _document("enqueue, allocate, reclaim", ["priority", "gang"], ["overcommit", "drf", "predicates", "proportion"]),
    _document("enqueue, allocate, backfill, preempt", ["priority", _SLA], ["gang", "predicates", _TREE, "nodeorder"]),
    _document("enqueue, allocate, backfill", ["priority", "gang", _GATE, "resourcequota", "predicates", _TREE]),
    _document("allocate, backfill, gangpreempt", ["priority", "gang", "predicates", _SHARED, "capacity", "numa-aware"]),
    _document("enqueue, allocate, shuffle", ["priority", "gang", _TDM, "usage", "predicates", _STRATEGY, _GROUPS]),
    _document("enqueue, allocate, backfill", ["priority", "drf", "predicates", "capacity", "task-topology"]),
    _document("enqueue, allocate, preempt, shuffle", ["priority", "gang", _TDM, _MOVING, "predicates", "capacity"]),
)
#: Annotations that only some plugins read, on a group and its pods. Most jobs have none but their user.
USER = "example.com/user"
_MARKS = (
    {"sla-waiting-time": "30s"},
    {names.PREEMPTABLE: "true", names.JDB_MAX_UNAVAILABLE: "1"},
    {names.COOLDOWN_TIME: "1m"},
    {"volcano.sh/task-topology-anti-affinity": "w"},
)
QUEUES = ("default", "lab", "prod")


def configs_of(seed, *more):
    """The same config with every shortcut on and off. Those plugins come first in it."""
    document = CONFIGS[seed % len(CONFIGS)]
    first, *later = document["tiers"]
    first = {"plugins": [*({"name": name} for name in more), *first["plugins"]]}
    config = parse_config(document | {"tiers": [first, *later]})
    return [config, replace(config, shortcuts=False)]


class History:
    """Tells every event to each of the engines, and carries their plan out as the cluster would, in its own time."""

    def __init__(self, seed, engines):
        self.now, self._draw, self._engines = NOW, random.Random(seed), engines
        self._objects, self._due, self._count = {}, [], 0
        self._marking = random.Random(seed)
        self._forms = [self._form() for _ in range(self._draw.randint(1, 4))]
        self._nodes = [f"n{i}" for i in range(self._draw.randint(2, 4))]
        racks = [hyper_node("rack-a", 1, self._nodes[:2]), hyper_node("rack-b", 1, self._nodes[2:] or ["n9"])]
        self.put(racks, priority_class("high", 10), priority_class("hero", 100), queue("org"))
        self.put(*map(self._node, self._nodes), *map(self._queue, QUEUES))

    def put(self, *documents):
        for document in flatten(documents):
            self._objects[_address(document)] = document
            for engine in self._engines:
                engine.put(typed(document))

    def drop(self, document):
        del self._objects[_address(document)]
        for engine in self._engines:
            engine.drop(typed(document))

    def step(self):
        draw = self._draw
        self.now += draw.choice([0, 0, 1, 1, 45])
        events = [self._submit] * 4 + [self._end] * 2 + [self._catch_up] * 4 + [self._trickle] * 2
        events += [self._edit_node, self._edit_queue, self._edit_job, self._edit_policy, self._measure, list]
        draw.choice(events)()

    def carry_out(self, plan):
        for move in plan.bindings:
            self._due.append(lambda move=move: self._bind(move))
        for move in plan.evictions:
            self._due.append(lambda move=move: (found := self._get("Pod", move)) and self.drop(found))
        for key, phase in plan.phases.items():
            self._due.append(lambda key=key, phase=phase: self._write_phase(key, phase))

    def _get(self, kind, move):
        return self._objects.get((kind, move.namespace, move.name))

    def _all(self, kind):
        return [each for (its, *_), each in self._objects.items() if its == kind]

    def _bind(self, move):
        if not (found := deepcopy(self._get("Pod", move))):
            return
        if self._draw.random() < 0.03:
            for engine in self._engines:
                engine.forget_binding(move)
            return
        found["spec"]["nodeName"], found["status"]["phase"] = move.node, "Running"
        self.put(found)

    def _write_phase(self, key, phase):
        namespace, name = key.split("/")
        if found := self._objects.get(("PodGroup", namespace, name)):
            self.put(found | {"status": {"phase": phase}})
        job = self._engines[0].state.jobs.get(key)
        if job and job.owner and phase == "Inqueue" and not any(job.tasks):
            owner = with_defaults(job.owner)
            pods = [pod_manifest(owner, task, i) for task in owner.spec.tasks for i in range(task.replicas)]
            self.put([{"apiVersion": "v1", "kind": "Pod", "status": {}} | each for each in pods])

    def _catch_up(self):
        while self._due:
            self._due.pop(0)()

    def _trickle(self):
        if self._due:
            self._due.pop(0)()

    def _node(self, name):
        draw = self._draw
        if draw.random() < 0.15:
            return devices.gpu_node(name, devices.card(f"{name}-0"), devices.card(f"{name}-1"))
        labels = {"zone": draw.choice(["east", "west"])}
        labels |= {"volcano.sh/revocable-zone": "night"} if draw.random() < 0.1 else {}
        size = {"gpus": draw.choice([4, 8]), "cpu": draw.choice([12, 32])}
        return node(name, **size, labels=labels, unschedulable=draw.random() < 0.08)

    def _queue(self, name):
        draw = self._draw
        deserved = draw.randint(0, 10)
        return queue(
            name,
            parent=None if name == "default" else "org",
            capability=draw.choice([{}, {}, gpus(deserved + draw.randint(2, 8))]),
            deserved=gpus(deserved),
            guarantee=gpus(deserved // 2 * (draw.random() < 0.2)),
            state="Closed" if draw.random() < 0.05 else "Open",
            labels={names.HERO_ENABLED: "true"},
        )

    def _form(self):
        draw = self._draw

        def rarely(value, chance=0.15):
            return value if draw.random() < chance else None

        replicas, reach = draw.choice([1, 1, 2, 3]), rarely(within(1), 0.25)
        form = {"replicas": replicas, "minimum": rarely(1) or replicas, "queue": draw.choice(QUEUES), "spec": reach}
        form |= {"gpus": draw.choice([None, 1, 2, 2, 4, 4, 8]), "cpu": draw.choice([1, 1, 5]), "needs": rarely({}, 0.5)}
        form |= {"priority": rarely("high", 0.25) or (reach and rarely("hero", 0.3))}
        form |= {"namespace": rarely("other", 0.3) or "default", "nodeSelector": rarely({"zone": "east"})}
        form |= rarely(random_relations(draw)) or {}
        form |= rarely({"container": {"ports": [{"hostPort": 80}]}}, 0.08) or {}
        form |= rarely({"container": {"resources": {"limits": devices.vgpu(6000)}}}, 0.08) or {}
        return form | {"kind": rarely("job", 0.2) or rarely("mixed") or "gang"}

    def _submit(self):
        draw = self._draw
        form = dict(draw.choice(self._forms))
        kind = form.pop("kind")
        for _ in range(draw.choice([1, 1, 6, 12])):
            self._count += 1
            name, created = f"j{draw.randrange(100)}x{self._count}", self.now - draw.choice([0, 0, 100])
            if kind == "job":
                spec = {"queue": form["queue"], "priorityClassName": form["priority"]}
                owner = volcano_job(name, form["replicas"], gpus=form["gpus"], **spec)
                made = plain(group_for(self._engines[0].state, typed(owner)))
                head, rest = gang(name)[0] | made, [owner]
            else:
                head, *rest = gang(name, **form, labels={"app": draw.choice(APPS)})
            if kind == "mixed":
                head["spec"]["minMember"] += 1
                rest.append(pod(f"{name}-lead", group=name, namespace=form["namespace"], cpu=7))
            self._mark([head, *rest])
            head["metadata"]["creationTimestamp"] = datetime.fromtimestamp(created, UTC).isoformat()
            if draw.random() < 0.1:
                self._due += [lambda each=each: self.put(each) for each in rest]
                rest = []
            self.put(head, rest)

    def _mark(self, documents):
        draw = self._marking
        marks = {USER: draw.choice(["ann", "bob"])} | (draw.choice(_MARKS) if draw.random() < 0.1 else {})
        for each in documents:
            each["metadata"]["annotations"] = (each["metadata"].get("annotations") or {}) | marks

    def _end(self):
        pods = self._all("Pod")
        running = [each for each in pods if each["spec"].get("nodeName")]
        for first in self._draw.sample(running or pods, min(len(running or pods), self._draw.choice([1, 1, 5]))):
            meta = first["metadata"]
            name = meta["annotations"][names.GROUP_NAME]
            own = [each for each in self._all("Pod") if each["metadata"]["annotations"][names.GROUP_NAME] == name]
            head = self._objects.get(("PodGroup", meta["namespace"], name))
            for each in own[:1] if self._draw.random() < 0.15 else filter(None, [*own, head]):
                self.drop(each)

    def _edit_node(self):
        name = self._draw.choice([*self._nodes, "n9"])
        if self._draw.random() < 0.2 and (found := self._objects.get(("Node", None, name))):
            self.drop(found)
        else:
            self.put(self._node(name))

    def _edit_queue(self):
        self.put(self._queue(self._draw.choice(QUEUES)))

    def _edit_job(self):
        if groups := self._all("PodGroup"):
            found = deepcopy(self._draw.choice(groups))
            edits = [{"priorityClassName": "high"}, {"queue": self._draw.choice(QUEUES)}, {"minResources": gpus(1)}]
            found["spec"] |= self._draw.choice(edits)
            self.put(found)

    def _edit_policy(self):
        draw = self._draw
        quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "q", "namespace": "default"}}
        quota["spec"] = {"hard": gpus(draw.randint(2, 12))}
        guard = budget("b", draw.randint(0, 2), app=draw.choice(APPS))
        self.put(draw.choice([quota, guard, priority_class("high", draw.choice([-5, 10]))]))

    def _measure(self):
        reading = load.measurement(self.now, **{name: (self._draw.choice([10, 95]), 10) for name in self._nodes})
        for engine in self._engines:
            engine.measure(reading)


def _address(document):
    return document["kind"], document["metadata"].get("namespace"), document["metadata"]["name"]
