"""The rig's full, mixed cluster around a live engine, with stand-ins for its controllers and kubelets."""

import random
from copy import deepcopy
from types import SimpleNamespace
from unittest import mock

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.manifests import names
from tests.acceptance.rig import full_cluster
from tests.acceptance.rig.full_cluster import GPU, SCHEDULING, FullCluster, manifest, stamp
from tests.support.builders import NOW, typed
from tests.support.rest_checks import amounts, job_of, key_of

MAX_SESSIONS = 40


class Crowd:
    """Victims take a session to go, and their owners then make them again."""

    def __init__(self, nodes, queues, waiting, seed, *, varied=False, tenants=False):
        """If `varied`, some jobs are elastic, services, shielded or Volcano Jobs, and some queues have other limits.

        With `tenants`, teams are tenants, some with a guarantee. More jobs are shielded, and some need no GPU.
        """
        self._tenants = tenants
        self.now, self.engine, self.objects, self.templates = NOW, Engine(default_config()), {}, {}
        self._draw, self._varied, self._leaving, self._count = random.Random(seed), varied, [], 0
        self._maker = FullCluster(SimpleNamespace(nodes=nodes, queues=queues, waiting=0, seed=seed))
        self.evicted_gpus = 0
        #: The pods that room was cleared for, and by pod the jobs of those that have yet to start.
        self.claimed, self.promised = set(), {}
        with self._clock():
            items = [manifest(SCHEDULING, "Queue", "root", spec={}), *self._maker.items()]
        for each in items:
            self.put(self._vary_queue(each) if each["kind"] == "Queue" else each)
        for _ in range(waiting):
            self.submit()

    def put(self, obj):
        self.objects[obj["kind"], key_of(obj)] = obj
        self.engine.put(typed(obj))

    def drop(self, obj):
        del self.objects[obj["kind"], key_of(obj)]
        self.engine.drop(typed(obj))

    def all(self, kind):
        return [each for (its, _), each in self.objects.items() if its == kind]

    def submit(self):
        draw, name = self._draw, f"wait-{self._count}"
        self._count += 1
        with self._clock():
            group, *pods = self._maker.waiting(name)
        form = draw.choice(["plain", "plain", "elastic", "service", "job", "job", "shielded"]) if self._varied else ""
        if self._tenants and draw.random() < 0.2:
            del group["spec"]["minResources"][GPU]
            for each in pods[0]["spec"]["containers"][0]["resources"].values():
                del each[GPU]
        if form in ("elastic", "service"):
            least = 1 if form == "service" else draw.randint(1, len(pods))
            group["spec"] |= {"minMember": least, "minResources": _times(pods[0], least)}
        for pod in pods if form == "shielded" and (self._tenants or draw.random() < 0.3) else ():
            pod["metadata"]["annotations"]["volcano.sh/preemptable"] = "false"
        if form == "job":
            self._submit_job(group, pods)
        else:
            for each in (group, *pods):
                self.put(each)

    def end(self, most=3):
        running = sorted({job_of(pod) for pod in self.all("Pod") if pod["spec"].get("nodeName")})
        for key in self._draw.sample(running, min(len(running), self._draw.randint(1, most))):
            for each in [*(pod for pod in self.all("Pod") if job_of(pod) == key), self.objects["PodGroup", key]]:
                self.drop(each)
            if self.templates.pop(key, None):
                self.drop(self.objects["Job", key.removesuffix("-uid")])

    def scale_up(self):
        """A running job of one pod gets more, as a service does."""
        pods = [pod for pod in self.all("Pod") if pod["spec"].get("nodeName") and job_of(pod) not in self.templates]
        if pods := [pod for pod in pods if self.objects["PodGroup", job_of(pod)]["spec"]["minMember"] == 1]:
            model = self._draw.choice(pods)
            for _ in range(self._draw.randint(1, 4)):
                self._count += 1
                self.put(self._anew(model, f"{job_of(model).partition('/')[2]}-{self._count + 100}"))

    def kill_node(self):
        """One that has a pod of a gang. Its pods are lost, and their owners make them again."""
        bound = [pod for pod in self.all("Pod") if pod["spec"].get("nodeName")]
        gangs = [pod for pod in bound if self.objects["PodGroup", job_of(pod)]["spec"]["minMember"] > 1]
        name = self._draw.choice(gangs)["spec"]["nodeName"]
        node = next(each for each in self.all("Node") if each["metadata"]["name"] == name)
        unreachable = {"type": "Ready", "status": "Unknown", "lastTransitionTime": stamp(self.now)}
        self.put(node | {"status": node["status"] | {"conditions": [unreachable]}})
        self._leaving += [pod for pod in bound if pod["spec"]["nodeName"] == name]

    def step(self):
        self.now += self._draw.choice([1, 60, 900])
        self._draw.choice([self.submit, self.submit, self.end, self.end, self.scale_up])()

    def come_to_rest(self, before_each=lambda plan: None, *, most_sessions=MAX_SESSIONS, tick=1):
        for _ in range(most_sessions):
            self.now += tick
            plan = self.engine.session(self.now)
            is_due = not self.engine.is_at_rest
            before_each(plan)
            gone, self._leaving = self._leaving, []
            for pod in gone:
                self.drop(pod)
                self.put(self._anew(pod, pod["metadata"]["name"]))
            self._carry_out(plan)
            if not (plan.changes_anything or gone or is_due):
                return
        raise AssertionError("It never comes to rest.")

    @property
    def claimed_gpus(self):
        """Of the pods that room was cleared for, and that run now."""
        return sum(_gpus(pod) for pod in self.all("Pod") if key_of(pod) in self.claimed and pod["spec"].get("nodeName"))

    def _carry_out(self, plan):
        for move in plan.nominations:
            pod = self._pod(move)
            self.put(pod | {"status": pod["status"] | {"nominatedNodeName": move.node}})
            if move.node and any(each.node == move.node for each in plan.evictions):
                self.promised[key_of(pod)] = move.job
        claimants = set(self.promised.values())
        self.claimed.update(f"{each.namespace}/{each.name}" for each in plan.nominations if each.job in claimants)
        # A job that starts may do so with any of its pods.
        starting = {move.job for move in plan.bindings} - {
            job_of(pod) for pod in self.all("Pod") if pod["spec"].get("nodeName")
        }
        self.promised = {pod: job for pod, job in self.promised.items() if job not in starting}
        for move in plan.bindings:
            pod = self._pod(move)
            scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": stamp(self.now)}
            status = {"phase": "Running", "conditions": [scheduled]}
            self.put(pod | {"spec": pod["spec"] | {"nodeName": move.node}, "status": status})
            self.promised.pop(key_of(pod), None)
        for move in plan.evictions:
            pod = self._pod(move)
            told = {"type": "DisruptionTarget", "status": "True", "reason": move.reason}
            status = pod["status"] | {"conditions": [*pod["status"].get("conditions", ()), told]}
            self.put(
                pod | {"metadata": pod["metadata"] | {"deletionTimestamp": stamp(self.now + 30)}, "status": status}
            )
            self._leaving.append(pod)
            self.evicted_gpus += _gpus(pod)
        for key, phase in plan.phases.items():
            self.put(self.objects["PodGroup", key] | {"status": {"phase": phase}})
            for pod in self.templates.get(key, ()) if phase == "Inqueue" else ():
                if ("Pod", key_of(pod)) not in self.objects:
                    self.put(pod)

    def _submit_job(self, group, pods):
        meta, spec = group["metadata"], group["spec"]
        template = {"metadata": {"labels": pods[0]["metadata"]["labels"]}, "spec": pods[0]["spec"]}
        own = {key: spec[key] for key in ("queue", "priorityClassName", "networkTopology") if key in spec}
        own["tasks"] = [{"name": "w", "replicas": len(pods), "template": template}]
        self.put(manifest("batch.volcano.sh/v1alpha1", "Job", meta["name"], meta | {"uid": "uid"}, spec=own))
        meta["name"] += "-uid"
        for pod in pods:
            pod["metadata"]["annotations"] = {"scheduling.k8s.io/group-name": meta["name"]}
        self.templates[key_of(group)] = pods
        self.put(group)

    def _vary_queue(self, queue):
        spec, draw = queue["spec"], self._draw
        if self._varied and "capability" in spec:
            deserved = spec["deserved"][GPU]
            spec["capability"] = {GPU: draw.choice([deserved + 16, 2 * deserved, 10 * deserved])}
            spec["deserved"] |= draw.choice([{}, {"cpu": str(4 * deserved)}, {"memory": f"{30 * deserved}Gi"}])
        if self._tenants and "capability" in spec:
            team = queue["metadata"]["name"].replace("q-", "team-")
            queue["metadata"]["labels"] = {names.TENANT: team}
            queue["metadata"]["annotations"] = {names.TENANT_PRIORITY_CLASSES: ",".join(full_cluster.PRIORITIES)}
            spec["allowedNamespaces"] = [team]
            spec["guarantee"] = {"resource": {GPU: spec["deserved"][GPU] // draw.choice([2, 4, 1000])}}
        elif self._tenants and "deserved" in spec:
            spec["guarantee"] = {"resource": {GPU: spec["deserved"][GPU] // 2}}
        return queue

    def _anew(self, pod, name):
        pod = deepcopy(pod)
        pod["spec"].pop("nodeName")
        pod["metadata"] |= {"name": name, "uid": f"{name}@{self.now}", "creationTimestamp": stamp(self.now)}
        return pod | {"status": {"phase": "Pending"}}

    def _pod(self, move):
        return self.objects["Pod", f"{move.namespace}/{move.name}"]

    def _clock(self):
        return mock.patch.object(full_cluster, "time", SimpleNamespace(time=lambda: self.now))


def _gpus(pod):
    return amounts(pod["spec"]["containers"][0]["resources"]["requests"])[GPU]


def _times(pod, count):
    request = amounts(pod["spec"]["containers"][0]["resources"]["requests"])
    return {"cpu": f"{request['cpu'] * count}m", "memory": f"{request['memory'] * count}Mi", GPU: request[GPU] * count}
