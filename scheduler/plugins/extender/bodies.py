"""The engine's records as Go's JSON encoder writes Volcano's TaskInfo, NodeInfo, JobInfo and QueueInfo."""

from collections.abc import Mapping

from scheduler.manifests import names
from scheduler.manifests.amounts import CPU, MEMORY, PODS, excess, total_of
from scheduler.manifests.annotations import is_preemptable
from scheduler.manifests.meta import Json
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import NodeRecord
from scheduler.state.queues.tree import QueueRecord
from scheduler.state.tasks import Status, Task, requests_of

_ALLOCATED, _RUNNING = 2, 32
_STATUS_BITS = {
    Status.PENDING: 1,
    Status.HELD: 1,
    Status.PIPELINED: 4,
    Status.BOUND: 16,
    Status.LEAVING: 64,
    Status.STUCK: 64,
    Status.SUCCEEDED: 128,
    Status.FAILED: 256,
}
_READY, _NOT_READY = 1, 2


def task_id(task: Task) -> str:
    """A pod that no API server has stored has no uid."""
    return task.pod.metadata.uid or task.key


def task_info(task: Task) -> Json:
    meta, spec, request = task.pod.metadata, task.pod.spec, _resource(task.shape.request)
    return {
        "UID": task_id(task),
        "Job": task.job,
        "Name": meta.name,
        "Namespace": meta.namespace,
        "TaskRole": task.role,
        "Resreq": request,
        "InitResreq": request,
        "NodeName": task.node,
        "Status": _ALLOCATED if task.fresh else _RUNNING if task.running else _STATUS_BITS[task.status],
        "Priority": task.priority,
        "Preemptable": is_preemptable(meta, unmarked=True),
        "BestEffort": task.shape.best_effort,
        "HasRestartableInitContainer": any(each.is_sidecar for each in spec.init_containers),
        "SchGated": bool(spec.scheduling_gates),
        "RevocableZone": meta.annotations.get(names.REVOCABLE_ZONE, ""),
        "Pod": task.pod,
    }


def node_info(record: NodeRecord) -> Json:
    node, tasks = record.manifest, record.tasks.values()
    assert node
    used = record.requested()
    return {
        "Name": record.name,
        "Node": node,
        "State": {"Phase": _READY, "Reason": ""} if node.ready else {"Phase": _NOT_READY, "Reason": "NotReady"},
        "Releasing": _resource(requests_of(each for each in tasks if each.status is Status.LEAVING)),
        "Pipelined": _resource(requests_of(each for each in tasks if each.status is Status.PIPELINED)),
        "Idle": _resource(dict.fromkeys(record.allocatable, 0) | excess(record.allocatable, used)),
        "Used": _resource(used),
        "Allocatable": _resource(record.allocatable) | {"MaxTaskNum": record.allocatable.get(PODS, 0)},
        "Capacity": _resource(record.allocatable),
        "Tasks": {task_id(each): task_info(each) for each in tasks},
        "RevocableZone": node.metadata.labels.get(names.REVOCABLE_ZONE, ""),
    }


def job_info(state: State, job: Job) -> Json:
    assert job.group
    meta = job.group.metadata
    tasks = {task_id(task): task_info(task) for each in job.tasks for task in each.values()}
    by_status: dict[str, Json] = {}
    for uid, info in tasks.items():
        by_status.setdefault(str(info["Status"]), {})[uid] = info
    return {
        "UID": job.key,
        "PgUID": meta.uid,
        "Name": job.name,
        "Namespace": job.namespace,
        "Queue": job.queue,
        "Priority": state.priority_of(job),
        "MinAvailable": job.min_member,
        "NetworkTopology": job.group.spec.network_topology,
        "TaskStatusIndex": by_status,
        "Tasks": tasks,
        "TaskMinAvailable": job.group.spec.min_task_member,
        "TaskMinAvailableTotal": sum(job.group.spec.min_task_member.values()),
        "Allocated": _resource(requests_of(job.tasks[Status.BOUND].values())),
        "TotalRequest": _resource(total_of(requests_of(each.values()) for each in job.tasks)),
        "CreationTimestamp": meta.creation_timestamp,
        "PodGroup": {
            "metadata": meta,
            "spec": job.group.spec,
            "status": {"phase": job.phase, "running": job.running},
            "Version": "v1beta1",
        },
        "Preemptable": is_preemptable(meta, unmarked=False),
        "RevocableZone": meta.annotations.get(names.REVOCABLE_ZONE, ""),
    }


def queue_info(queue: QueueRecord) -> Json:
    annotations = queue.manifest.metadata.annotations
    return {
        "UID": queue.name,
        "Name": queue.name,
        "Weight": getattr(queue.manifest.spec, "weight", 1),
        "Weights": annotations.get(names.HIERARCHY_WEIGHTS, ""),
        "Hierarchy": annotations.get(names.HIERARCHY, ""),
        "Queue": queue.manifest,
    }


def session_info(state: State) -> Json:
    jobs = {key: job_info(state, job) for key, job in state.jobs.items() if job.group}
    nodes = {name: node_info(record) for name, record in state.nodes.records.items() if record.manifest}
    return {
        "Jobs": jobs,
        "Nodes": nodes,
        "Queues": {key: queue_info(record) for key, record in state.queues.records.items()},
        "NamespaceInfo": {job["Namespace"]: {"Name": job["Namespace"]} for job in jobs.values()},
        "RevocableNodes": {name: node for name, node in nodes.items() if node["RevocableZone"]},
        "NodeList": sorted(nodes),
    }


def _resource(amounts: Mapping[str, int]) -> Json:
    """Volcano counts in thousandths, but for memory and pods."""
    scalars = {name: n if name == PODS else n * 1000 for name, n in amounts.items() if name not in (CPU, MEMORY)}
    return {"MilliCPU": amounts.get(CPU, 0), "Memory": amounts.get(MEMORY, 0), "ScalarResources": scalars}
