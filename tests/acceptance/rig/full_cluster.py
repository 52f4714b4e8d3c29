"""A nearly full cluster with a line of waiting jobs that all differ.

Nodes are of three GPU models, in racks of 16 and blocks of 16 racks. Queues form a two-level tree whose deserved
shares add up to the cluster; some teams hold more than their share and some less. Every job is a PodGroup with its
pods, and declares its run time.
"""

import random
import time
from datetime import UTC, datetime

GPU, MODEL, HOST = "nvidia.com/gpu", "nvidia.com/gpu.product", "kubernetes.io/hostname"
SCHEDULING = "scheduling.volcano.sh/v1beta1"
#: name: (GPUs, CPUs, GiB, share of the racks)
MODELS = {"H100": (8, 112, 2048, 5), "A100": (8, 96, 1024, 3), "L4": (4, 48, 384, 2)}
PRIORITIES = {"low": 10, "normal": 100, "high": 500}
RACK, BLOCK, TEAMS_IN_ORG = 16, 16, 5
#: The share of the GPUs in use, and of the jobs with each rule.
FULL, NAMING_A_MODEL, WITH_TOPOLOGY, ONE_POD_A_NODE = 0.98, 0.7, 0.5, 0.2
#: (pods, GPUs of each): weight
RUNNING = {(1, 1): 30, (1, 2): 10, (1, 4): 10, (1, 8): 12, (2, 8): 6, (4, 8): 4, (8, 8): 2, (4, 1): 4, (16, 8): 0.5}
WAITING = RUNNING | {(16, 8): 1.5, (3, 4): 3, (8, 2): 2}


def manifest(api_version, kind, name, metadata=None, **parts):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **parts}


def stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class FullCluster:
    def __init__(self, args):
        self.args, self.draw = args, random.Random(args.seed)
        cycle = [name for name, (*_, racks) in MODELS.items() for _ in range(racks)]
        self.model_of = [cycle[i // RACK % len(cycle)] for i in range(args.nodes)]
        self.free = [MODELS[model][0] for model in self.model_of]
        self.gpus = sum(self.free)
        self.shares = [self.draw.lognormvariate(0, 0.6) for _ in range(args.queues)]
        self.appetites = [share * self.draw.lognormvariate(0, 0.4) for share in self.shares]

    def infrastructure(self):
        for name, value in PRIORITIES.items():
            yield manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value)
        for i, model in enumerate(self.model_of):
            gpus, cpus, gib, _ = MODELS[model]
            room = {"cpu": str(cpus), "memory": f"{gib}Gi", "pods": "110", GPU: str(gpus)}
            labels = {HOST: f"n-{i}", MODEL: model, "topology.kubernetes.io/zone": f"z-{i // RACK % 3}"}
            status = {"capacity": room, "allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
            yield manifest("v1", "Node", f"n-{i}", {"labels": labels}, status=status)
        kind, below = "Node", [f"n-{i}" for i in range(self.args.nodes)]
        for tier, (name, size) in enumerate({"rack": RACK, "block": BLOCK}.items(), start=1):
            groups = {f"{name}-{i // size}": below[i : i + size] for i in range(0, len(below), size)}
            for domain, inside in groups.items():
                members = [{"type": kind, "selector": {"exactMatch": {"name": each}}} for each in inside]
                spec = {"tier": tier, "tierName": name, "members": members}
                yield manifest("topology.volcano.sh/v1alpha1", "HyperNode", domain, spec=spec)
            kind, below = "HyperNode", list(groups)

    def queues(self):
        deserved = [max(1, int(self.gpus * share / sum(self.shares))) for share in self.shares]
        for first in range(0, len(deserved), TEAMS_IN_ORG):
            spec = {"parent": "root", "deserved": {GPU: sum(deserved[first : first + TEAMS_IN_ORG])}}
            yield manifest(SCHEDULING, "Queue", f"org-{first // TEAMS_IN_ORG}", spec=spec)
        for team, gpus in enumerate(deserved):
            spec = {"parent": f"org-{team // TEAMS_IN_ORG}", "reclaimable": True}
            spec |= {"deserved": {GPU: gpus}, "capability": {GPU: 3 * gpus + 128}}
            yield manifest(SCHEDULING, "Queue", f"q-{team}", spec=spec)

    def running(self):
        """Fills the nodes in order, so that gangs lie side by side, and leaves a GPU free here and there."""
        node, serial = 0, 0
        for i in range(len(self.free)):
            self.free[i] -= self.draw.random() < (1 - FULL) * self.free[i]
        while node < len(self.free):
            pods, gpus = self.size(RUNNING)
            gpus, model, hosts = min(gpus, self.free[node]), self.model_of[node], []
            for i in range(node, min(node + 2 * pods, len(self.free))):
                while gpus and len(hosts) < pods and self.model_of[i] == model and self.free[i] >= gpus:
                    self.free[i] -= gpus
                    hosts.append(f"n-{i}")
            if hosts:
                yield from self.job(f"run-{serial}", len(hosts), gpus, model, hosts)
                serial += 1
            while node < len(self.free) and not self.free[node]:
                node += 1

    def waiting(self, name):
        pods, gpus = self.size(WAITING)
        models = [each for each in MODELS if each in self.model_of and MODELS[each][0] >= gpus]
        return list(self.job(name, pods, gpus, self.draw.choices(models, [MODELS[m][3] for m in models])[0], []))

    def size(self, weights):
        return self.draw.choices(list(weights), list(weights.values()))[0]

    def job(self, name, pods, gpus, model, hosts):
        draw, args = self.draw, self.args
        team = draw.choices(range(args.queues), self.appetites)[0]
        priority = draw.choices(list(PRIORITIES), [3, 6, 1])[0]
        runtime = int(draw.lognormvariate(9, 1)) + 120
        born = stamp(time.time() - draw.randrange(1, runtime if hosts else 3600))
        meta = {"namespace": f"team-{team}", "creationTimestamp": born}
        millicpus, mib = gpus * draw.randrange(2000, 11000, 250), gpus * draw.randrange(8, 90) * 1024

        def request(times):
            return {"cpu": f"{millicpus * times}m", "memory": f"{mib * times}Mi", GPU: str(gpus * times)}

        group = {"queue": f"q-{team}", "minMember": pods, "minResources": request(pods), "priorityClassName": priority}
        container = {"name": "main", "image": "trainer", "resources": {"requests": request(1), "limits": request(1)}}
        pod = {"schedulerName": "volcano", "restartPolicy": "Never", "containers": [container]}
        pod |= {"priorityClassName": priority, "priority": PRIORITIES[priority]}
        if draw.random() < NAMING_A_MODEL:
            pod["nodeSelector"] = {MODEL: model}
        if draw.random() < WITH_TOPOLOGY and pods > 1 and not hosts:
            mode = draw.choice(["hard", "hard", "soft"])
            group["networkTopology"] = {"mode": mode, "highestTierAllowed": 1 if pods <= 8 else 2}
        if draw.random() < ONE_POD_A_NODE and pods > 1 and len(set(hosts)) == len(hosts):
            term = {"labelSelector": {"matchLabels": {"job": name}}, "topologyKey": HOST}
            pod["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
        status = {"phase": "Running", "startTime": born} if hosts else {"phase": "Pending"}
        declared = {"pumice.dev/expected-runtime": f"{runtime}s"}
        own = meta | {"annotations": declared}
        yield manifest(SCHEDULING, "PodGroup", name, own, spec=group, status={"phase": status["phase"]})
        for i in range(pods):
            own = meta | {"labels": {"job": name}}
            own["annotations"] = {"scheduling.k8s.io/group-name": name}
            spec = pod | ({"nodeName": hosts[i]} if hosts else {})
            yield manifest("v1", "Pod", f"{name}-{i}", own, spec=spec, status=status)

    def items(self):
        line = (each for i in range(self.args.waiting) for each in self.waiting(f"wait-{i}"))
        return [*self.infrastructure(), *self.queues(), *self.running(), *line]
