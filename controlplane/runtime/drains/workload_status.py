"""Writes to the status of Kueue's Workloads. Pumice has no right to their spec, so it can deactivate none."""

from collections.abc import Callable, Mapping

from controlplane.cluster.port import Cluster, Conflict, retry_on_conflict
from controlplane.cluster.timestamps import timestamp
from scheduler.kueue.manifests import EVICTED, WORKLOAD, Workload
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json, ObjectMeta

#: By type, a true condition's reason and message, or None to remove it.
Conditions = Mapping[str, tuple[str, str] | None]


def with_conditions(live: Json, wanted: Conditions) -> Json:
    """A merge patch. It replaces the whole list, hence the version."""
    stored = {each["type"]: each for each in live.get("status", {}).get("conditions") or ()}
    for type, said in wanted.items():
        old = stored.get(type, {})
        if said is None:
            stored.pop(type, None)
        elif (old.get("status"), old.get("reason"), old.get("message")) != ("True", *said):
            stored[type] = {"type": type, "status": "True", "reason": said[0], "message": said[1]} | _stamp()
    return {
        "metadata": {"resourceVersion": live["metadata"]["resourceVersion"]},
        "status": {"conditions": list(stored.values())},
    }


def as_conditions(record: Mapping[str, str | None]) -> Conditions:
    """Of a merge patch of a drain record."""
    return {key: None if value is None else ("Recorded", value) for key, value in record.items()}


def set_conditions(cluster: Cluster, meta: ObjectMeta, wanted: Conditions) -> None:
    """Raises ClusterError."""
    _change(cluster, meta, lambda live: with_conditions(live, wanted))


def requeue(cluster: Cluster, seen: Workload, message: str) -> None:
    """One write, as in Kueue's own preemption: Kueue stops the job, and the Workload keeps its place in line.

    Raises ClusterError, and Conflict if it no longer has the admission that was seen.
    """

    def evicted(live: Json) -> Json:
        now = read(WORKLOAD, live)
        if not isinstance(now, Workload) or now.admission != seen.admission:
            raise Conflict(409, f"the admission of Workload {seen.key} has changed")
        merge = with_conditions(live, {EVICTED: ("Preempted", message)})
        merge["status"]["unhealthyNodes"] = None
        # What a check has granted was for this admission.
        if checks := live["status"].get("admissionChecks"):
            again = {"state": "Pending", "message": "Reset after eviction."} | _stamp()
            merge["status"]["admissionChecks"] = [{"name": each["name"]} | again for each in checks]
        return merge

    _change(cluster, seen.metadata, evicted)


def _change(cluster: Cluster, meta: ObjectMeta, merge_for: Callable[[Json], Json]) -> None:
    def attempt() -> None:
        live = cluster.get(WORKLOAD, meta.namespace, meta.name)
        if live["metadata"]["uid"] != meta.uid:
            raise Conflict(409, f"Workload {meta.namespace}/{meta.name} has been replaced")
        cluster.patch(WORKLOAD, meta.namespace, meta.name, merge_for(live), status=True)

    retry_on_conflict(attempt)


def _stamp() -> Json:
    return {"lastTransitionTime": timestamp()}
