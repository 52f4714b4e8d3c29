"""What must hold whenever a cluster is at rest, judged from its manifests. It shares no code with the engine.

It knows what the rig's full cluster has: like pods in each job, node selectors, one pod a node, racks and blocks.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

GPU = "nvidia.com/gpu"
_UNITS = {"m": 1, "Mi": 1, "Gi": 1024}


def amounts(quantities):
    """Millicores, MiB and GPUs."""
    found = Counter()
    for name, text in quantities.items():
        number = str(text).rstrip("mMGi")
        found[name] = int(number) * _UNITS.get(str(text).removeprefix(number), 1000 if name == "cpu" else 1)
    return found


def times(request, count):
    return Counter({name: amount * count for name, amount in request.items()})


@dataclass
class Gang:
    key: str
    queue: str
    priority: int
    minimum: int
    #: The highest tier that its pods may span, if there is one.
    tier: int | None
    spec: dict = None
    hosts: dict = field(default_factory=dict)
    unbound: int = 0
    is_shielded: bool = False

    @property
    def request(self):
        return amounts(self.spec["containers"][0]["resources"]["requests"]) + Counter(pods=1)

    @property
    def wanted(self):
        """Pods: the rest of its minimum, or else one more."""
        return min(self.unbound, max(1, self.minimum - len(self.hosts)))


class Sight:
    def __init__(self, objects, templates, kept=None):
        """By job key: the pods of the jobs that get none until they are admitted, and the nodes that a plan keeps."""
        self.kept = kept or {}
        of = defaultdict(dict)
        for (kind, key), each in objects.items():
            of[kind][key] = each
        self.labels = {name: each["metadata"]["labels"] for name, each in of["Node"].items()}
        self.free = {name: amounts(each["status"]["allocatable"]) for name, each in of["Node"].items()}
        self.total = sum(each[GPU] for each in self.free.values())
        self.queues = {name: each["spec"] for name, each in of["Queue"].items()}
        self.domains = {0: [list(self.free)]}
        inside = {name: [name] for name in self.free}
        for name, each in sorted(of["HyperNode"].items(), key=lambda item: item[1]["spec"]["tier"]):
            members = (member["selector"]["exactMatch"]["name"] for member in each["spec"]["members"])
            inside[name] = [node for member in members for node in inside[member]]
            self.domains.setdefault(each["spec"]["tier"], []).append(inside[name])
        self.gangs, self.held = {}, Counter()
        for key, each in of["PodGroup"].items():
            spec, reach = each["spec"], each["spec"].get("networkTopology", {})
            priority = of["PriorityClass"][spec["priorityClassName"]]["value"]
            tier = reach["highestTierAllowed"] if reach.get("mode") == "hard" else None
            self.gangs[key] = Gang(key, spec["queue"], priority, spec["minMember"], tier)
        unmade = (pod for pods in templates.values() for pod in pods if ("Pod", key_of(pod)) not in objects)
        for pod in (*of["Pod"].values(), *unmade):
            gang = self.gangs[job_of(pod)]
            gang.spec = pod["spec"]
            gang.is_shielded |= pod["metadata"]["annotations"].get("volcano.sh/preemptable") == "false"
            if node := pod["spec"].get("nodeName"):
                self.place(gang, key_of(pod), node)
            else:
                gang.unbound += 1

    def place(self, gang, pod, node):
        gang.hosts[pod] = node
        self.free[node].subtract(gang.request)
        self.held.update(dict.fromkeys(self.path(gang.queue), gang.request[GPU]))

    def remove(self, gang, pod):
        self.free[gang.hosts.pop(pod)].update(gang.request)
        self.held.subtract(dict.fromkeys(self.path(gang.queue), gang.request[GPU]))

    def path(self, queue):
        return [] if queue == "root" else [queue, *self.path(self.queues[queue]["parent"])]

    def set_for(self, queue, what, otherwise=0):
        given = self.queues[queue].get(what, {})
        return given.get("resource", given).get(GPU, otherwise)

    def ceiling(self, queue):
        """Its capability, within what its siblings' guarantees leave of its parent's ceiling."""
        if queue == "root":
            return self.total
        parent = self.queues[queue]["parent"]
        siblings = (name for name, each in self.queues.items() if each.get("parent") == parent and name != queue)
        left = self.ceiling(parent) - sum(self.set_for(name, "guarantee") for name in siblings)
        return min(left, self.set_for(queue, "capability", left))

    def within_limits(self, queue, gpus):
        """Its capabilities, and at each level the guarantees that its siblings leave unused."""
        for level in self.path(queue):
            parent = self.queues[level]["parent"]
            siblings = [name for name, each in self.queues.items() if each.get("parent") == parent and name != level]
            kept = sum(max(self.held[name], self.set_for(name, "guarantee")) for name in siblings)
            whole = self.ceiling(parent)
            is_kept = any(self.held[name] < self.set_for(name, "guarantee") for name in siblings)
            after = self.held[level] + gpus
            if after > self.set_for(level, "capability", after) or (is_kept and after + kept > whole):
                return False
        return True

    def slots(self, gang, node, free=None):
        if not gang.spec.get("nodeSelector", {}).items() <= self.labels[node].items():
            return 0
        if any(node in self.kept[owner.key] for owner in self.owners_ahead_of(gang)):
            return 0
        free = self.free[node] if free is None else free
        slots = max(0, min(free[name] // amount for name, amount in gang.request.items()))
        return min(slots, node not in gang.hosts.values()) if "affinity" in gang.spec else slots

    def rank(self, gang, *, as_owner=False):
        """Only shares of GPUs are judged, so work without any ranks as high as it could as an owner, else as low."""
        if not gang.request[GPU]:
            return as_owner, gang.priority
        after = self.held[gang.queue] + gang.request[GPU] * gang.wanted
        return after <= self.set_for(gang.queue, "deserved", -1), gang.priority

    def owners_ahead_of(self, gang):
        """Priority and queue shares come before kept room."""
        return [
            each
            for each in map(self.gangs.get, self.kept)
            if each is not gang
            if (
                each.priority >= gang.priority
                if each.queue == gang.queue
                else self.rank(each, as_owner=True) >= self.rank(gang)
            )
        ]

    def has_quota(self, gang):
        """Beside what the owners of kept room will need of it."""
        owners = [each for each in self.owners_ahead_of(gang) if each.queue == gang.queue]
        kept = sum(each.request[GPU] * each.wanted for each in owners)
        return self.within_limits(gang.queue, gang.request[GPU] * gang.wanted + kept)

    def reaches(self, gang):
        return [each for each in self.domains[gang.tier or 0] if set(gang.hosts.values()) <= set(each)]

    def fits(self, gang):
        return any(sum(self.slots(gang, node) for node in each) >= gang.wanted for each in self.reaches(gang))

    def waiting(self):
        return [gang for gang in self.gangs.values() if gang.unbound]


def key_of(obj):
    meta = obj["metadata"]
    return f"{meta['namespace']}/{meta['name']}" if "namespace" in meta else meta["name"]


def job_of(pod):
    return f"{pod['metadata']['namespace']}/{pod['metadata']['annotations']['scheduling.k8s.io/group-name']}"


def overdrawn(sight):
    return [f"{node} is overfull" for node, free in sight.free.items() if min(free.values()) < 0]


def waiting_beside_idle_room(sight):
    return [
        f"{gang.key} waits, and fits on idle nodes within its limits"
        for gang in sight.waiting()
        if sight.has_quota(gang) and sight.fits(gang)
    ]


def waiting_below_its_share(sight):
    return [
        f"{gang.key} waits within its queue's share, and would fit without the borrowers {victims}"
        for gang in sight.waiting()
        if 0 < gang.request[GPU] * gang.wanted <= sight.set_for(gang.queue, "deserved") - sight.held[gang.queue]
        for victims in filter(None, [any_of(_borrowers_in(sight, gang, each) for each in sight.reaches(gang))])
    ]


def any_of(results):
    return next(filter(None, results), None)


def _borrowers_in(sight, gang, nodes):
    """Jobs whose going would start the gang on those nodes, each taken while its queue was still over its share."""
    taken = []

    def borrows(other, pods):
        apart = [level for level in sight.path(other.queue) if level not in sight.path(gang.queue)]
        lost = other.request[GPU] * len(pods)
        is_over = all(sight.held[level] > sight.set_for(level, "deserved") for level in apart)
        keeps = all(sight.held[level] - lost >= sight.set_for(level, "guarantee") for level in apart)
        return bool(apart and lost) and is_over and keeps and not other.is_shielded

    def give_back(count):
        while len(taken) > count:
            other, hosts = taken.pop()
            for pod, node in hosts.items():
                sight.place(other, pod, node)

    def has_room():
        return sum(sight.slots(gang, node) for node in nodes) >= gang.wanted

    for node in nodes:
        for other, pod in [
            (each, pod) for each in sight.gangs.values() for pod, host in each.hosts.items() if host == node
        ]:
            pods = [pod] if len(other.hosts) > other.minimum else list(other.hosts)
            if pod in other.hosts and not has_room() and borrows(other, pods):
                taken.append((other, {each: other.hosts[each] for each in pods}))
                for each in pods:
                    sight.remove(other, each)
    found = [other.key for other, _ in taken] if has_room() and sight.has_quota(gang) else None
    give_back(0)
    return found


def spared_victims(sight, evicted, placed):
    """Of one plan: `evicted` are its victims' keys, and `placed` the node of every pod that has or gets a place."""
    victims = {pod: (gang, node) for gang in sight.gangs.values() for pod, node in gang.hosts.items() if pod in evicted}
    for pod, (gang, _) in victims.items():
        sight.remove(gang, pod)
    for pod, (job, node) in placed.items():
        sight.place(sight.gangs[job], pod, node)
    faults, takers = [], {sight.gangs[job].queue for job, _ in placed.values()}
    for gang in {gang.key: gang for gang, _ in victims.values()}.values():
        own = [(pod, node) for pod, (its, node) in victims.items() if its is gang]
        if 0 < len(gang.hosts) < gang.minimum:
            faults.append(f"{gang.key} is left with a part of its minimum")
        for pods in [[each] for each in own] if gang.hosts else [own]:
            for pod, node in pods:
                sight.place(gang, pod, node)
            has_room = all(min(sight.free[node].values()) >= 0 for _, node in pods)
            if has_room and all(sight.within_limits(queue, 0) for queue in takers):
                faults.append(f"{[pod for pod, _ in pods]} could have stayed")
            for pod, _ in pods:
                sight.remove(gang, pod)
    return faults
