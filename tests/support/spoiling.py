"""Spoils one thing in a cluster where a job starts, so that one change is known to suffice.

Each function edits the manifests in place, or leaves them alone if the job has no such thing to spoil.
"""

from tests.support.builders import GPU, gang, gpus, queue
from tests.support.racks import within
from tests.support.waiting_clusters import MODELS

RESERVED = {"key": "reserved", "effect": "NoSchedule"}


def _of_kind(documents, *kinds):
    return [each for each in documents if each["kind"] in kinds]


def _heads(own):
    return _of_kind(own, "Job", "PodGroup")


def _pod_specs(own):
    templates = [task["template"] for job in _of_kind(own, "Job") for task in job["spec"]["tasks"]]
    return [each["spec"] for each in (*templates, *_of_kind(own, "Pod"))]


def lower_limit(documents, own, job, draw):
    for each in _of_kind(documents, "Queue", "NamespaceQueue"):
        if each["metadata"]["name"] == job.queue.rpartition("/")[2]:
            limit = draw.randint(0, job.min_resources.get(GPU, 0))
            each["spec"]["capability"] = each["spec"].get("capability", {}) | gpus(limit)
            for amounts in (each["spec"].get("deserved", {}), each["spec"]["guarantee"]["resource"]):
                amounts.update({name: min(limit, amount) for name, amount in amounts.items()})


def move_to_a_tiny_queue(documents, own, job, draw):
    documents.append(queue("tiny", capability=gpus(0)))
    for each in _heads(own):
        each["spec"]["queue"] = "tiny"


def lower_tier(documents, own, job, draw):
    for each in _heads(own):
        each["spec"] |= within(1)


def prepare(code, own):
    """Gives the job the rule that is to be spoiled."""
    for each in _heads(own) if code == "AllowTier" else ():
        each["spec"] |= within(2)
    for spec in _pod_specs(own) if code == "FixSelector" else ():
        spec["nodeSelector"] = {"model": MODELS[0]}


def raise_minimum(documents, own, job, draw):
    if len(own) == 1 and own[0]["kind"] == "Job" and not job.subgroups.policies:
        more = draw.randint(1, 8)
        # One more than the minimum, since only an elastic job is offered a lower one.
        own[0]["spec"]["tasks"][-1]["replicas"] += more + 1
        own[0]["spec"]["minAvailable"] += more


def taint_nodes(documents, own, job, draw):
    for each in _of_kind(documents, "Node"):
        each["spec"]["taints"] = [*each["spec"]["taints"], RESERVED]
    for spec in _pod_specs([each for each in documents if not any(each is mine for mine in own)]):
        spec["tolerations"] = [*(spec.get("tolerations") or ()), RESERVED]


def misspell_selector(documents, own, job, draw):
    wrong = draw.choice([str.lower, lambda text: text[:-1], lambda text: text.partition("-")[2]])
    for spec in _pod_specs(own):
        spec["nodeSelector"] = {"model": wrong(MODELS[0])}


def fill_nodes(documents, own, job, draw):
    for each in _of_kind(documents, "Node"):
        name = each["metadata"]["name"]
        there = [pod["spec"] for pod in _of_kind(documents, "Pod") if pod["spec"].get("nodeName") == name]
        used = sum(spec["containers"][0]["resources"]["requests"][GPU] for spec in there)
        if free := each["status"]["allocatable"][GPU] - used:
            documents += gang(f"fills-{name}", gpus=free, on=[name], priority="high", namespace="other")


def remove_nodes(documents, own, job, draw):
    """Idle ones that are like one that stays."""
    busy = {pod["spec"].get("nodeName") for pod in _of_kind(documents, "Pod")}
    like = {}
    for each in _of_kind(documents, "Node"):
        meta = each["metadata"]
        key = repr((meta["name"][0], meta["labels"]["model"], each["spec"], each["status"]["allocatable"][GPU]))
        like.setdefault(key, []).append(each)
    for each in max(like.values(), key=len)[1:]:
        if each["metadata"]["name"] not in busy:
            documents.remove(each)


#: By the code of the step that undoes it.
SPOILERS = {
    "RaiseLimit": lower_limit,
    "UseQueue": move_to_a_tiny_queue,
    "AllowTier": lower_tier,
    "LowerMinimum": raise_minimum,
    "Tolerate": taint_nodes,
    "FixSelector": misspell_selector,
    "WaitForJobs": fill_nodes,
    "AddNodes": remove_nodes,
}
