"""What must hold. Each check takes plain data, shares no code with the scheduler, and returns what is wrong."""

from collections import Counter
from typing import NamedTuple

from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GPU, GROUP_NAME, QUARANTINE

NODE_GPUS = 8
#: A pod that is deleted has no time of its own, so its run ends when a worker hears of that.
LATE_S = 15
#: The longest outage. A pod that the soak deletes in one may end at its last sighting before it.
OUTAGE_S = 45
MOST_GROWTH_MB = 30


class Run(NamedTuple):
    uid: str
    gpus: int
    started: float
    ended: float | None
    #: Of a booked run, that it is not estimated. Of a true one, that the pod's status told its end.
    exact: bool
    #: Of a true one, when it was deleted from a dead node. Its bill may end from then on.
    lost: float | None = None


def gpus_of(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"][GPU])


def group_of(pod):
    return pod["metadata"]["annotations"][GROUP_NAME]


def holds_room(pod):
    return bool(pod["spec"].get("nodeName")) and pod["status"]["phase"] not in ("Succeeded", "Failed")


def overcommitted_nodes(pods):
    held = Counter()
    for pod in filter(holds_room, pods):
        held[pod["spec"]["nodeName"]] += gpus_of(pod)
    return [f"node {node} holds {gpus} GPUs" for node, gpus in held.items() if gpus > NODE_GPUS]


def overcommitted_quota(pods, namespace, limit):
    """A pod that is being deleted keeps its node's room, but not its quota."""
    staying = (pod for pod in pods if holds_room(pod) and "deletionTimestamp" not in pod["metadata"])
    held = sum(gpus_of(pod) for pod in staying if pod["metadata"]["namespace"] == namespace)
    return [f"{namespace} holds {held} GPUs of {limit}"] * (held > limit)


def partial_gangs(pods, groups):
    bound = Counter(group_of(pod) for pod in pods if holds_room(pod))
    sizes = {group["metadata"]["name"]: group["spec"]["minMember"] for group in groups}
    return [f"{name} has {bound[name]} of {size} pods" for name, size in sizes.items() if 0 < bound[name] < size]


def held_by_broken_gangs(pods, groups, dead):
    """What is on the dead node counts for nothing, and holds no healthy GPU."""
    return partial_gangs([pod for pod in pods if pod["spec"].get("nodeName") != dead], groups)


def wrong_quarantine(nodes, sick):
    """The sick node is in quarantine, and no other."""
    marked = {
        node["metadata"]["name"]: any(taint["key"] == QUARANTINE for taint in node["spec"].get("taints", ()))
        for node in nodes
    }
    wrong = (name for name, is_marked in marked.items() if is_marked != (name == sick))
    return [f"node {name} is {'sick and not' if name == sick else 'healthy and'} in quarantine" for name in wrong]


def stray_marks(nodes, waiting_heroes):
    """`waiting_heroes` are keys."""
    found = []
    for node in nodes:
        owner = node["metadata"].get("annotations", {}).get(DRAIN_OWNER)
        tainted = any(taint["key"] == DRAIN_TAINT for taint in node["spec"].get("taints", ()))
        if (tainted or owner) and owner not in waiting_heroes:
            found.append(f"node {node['metadata']['name']} is marked for {owner}")
    return found


def lost_edit(stored, acknowledged, in_doubt):
    """Each edit has a serial number. Those in doubt got no clear answer, and came after the last acknowledged one."""
    return [f"the quota has edit {stored}, not {acknowledged}"] * (stored not in (acknowledged, *in_doubt))


def wrong_usage(booked, true, reported_seconds):
    """For when no pod runs. Every run is booked once, from its start, and to its end or near it."""
    found, true = [], {run.uid: run for run in true}
    for run in booked:
        real = true.pop(run.uid, None)
        if not real or run.ended is None:
            found.append(f"{run} is {'still open' if real else 'booked twice, or never ran'}")
        elif run.gpus != real.gpus or run.started < real.started or run.ended > real.ended + LATE_S:
            found.append(f"{run} is more than {real}")
        elif run.started > real.started or run.ended < (real.lost or real.ended) - (LATE_S if run.exact else OUTAGE_S):
            found.append(f"{run} is less than {real}")
        # A lost pod is billed until its deletion began, whatever its kubelet says once the node is back.
        elif run.exact and real.exact and not real.lost and run.ended != real.ended:
            found.append(f"{run} does not end as {real}")
    found += [f"{run} is not booked" for run in true.values()]
    total = sum(run.gpus * (run.ended - run.started) for run in booked if run.ended)
    return found + [f"{reported_seconds} GPU-seconds are reported for {total}"] * (abs(reported_seconds - total) > 1)


def grown_memory(warm, peak):
    return [f"a worker grew from {warm:.0f} MB to {peak:.0f} MB"] * (peak - warm > MOST_GROWTH_MB)
