"""Which kinds get a CRD, and how kubectl names and prints them."""

from controlplane.cluster.crds.schema import schema_of
from scheduler.manifests import kinds
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json


def _column(name: str, path: str, type: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "jsonPath": path, "type": type} | ({"priority": 1} if wide else {})


_AGE = _column("AGE", ".metadata.creationTimestamp", "date")
_RUNNING = _column("RUNNINGS", ".status.running", "integer")
_QUEUE = _column("QUEUE", ".spec.queue", wide=True)

_SHORT_NAMES = {
    kinds.POD_GROUP: ["pg", "podgroup-v1beta1"],
    kinds.QUEUE: ["q", "queue-v1beta1"],
    kinds.NAMESPACE_QUEUE: ["nq"],
    kinds.NUMA_TOPOLOGY: ["numatopo"],
    kinds.JOB: ["vcjob", "vj"],
    kinds.CRON_JOB: ["cronvcjob", "cronvj"],
    kinds.JOB_FLOW: ["jf"],
    kinds.JOB_TEMPLATE: ["jt"],
    kinds.HYPER_NODE: ["hn"],
    kinds.ELASTIC_QUOTA_TREE: ["eqtree"],
    kinds.ELASTIC_QUOTA: ["eq"],
    kinds.UNIT_QUEUE: ["jq"],
    kinds.QUEUE_UNIT: ["qu"],
    kinds.RESERVATION: ["resv"],
}
# Volcano's columns come first and in its order, since scripts cut them out by position.
_COLUMNS = {
    kinds.POD_GROUP: [
        _column("STATUS", ".status.phase"),
        _column("minMember", ".spec.minMember", "integer"),
        _RUNNING,
        _AGE,
        _QUEUE,
        _column("REASON", '.status.conditions[?(@.type=="Unschedulable")].message', wide=True),
    ],
    kinds.QUEUE: [_column("PARENT", ".spec.parent"), _column("STATE", ".status.state"), _AGE],
    kinds.NAMESPACE_QUEUE: [
        _column("PARENT", ".spec.parent"),
        _column("STATE", ".status.state"),
        _AGE,
        _column("READY", '.status.conditions[?(@.type=="Ready")].status'),
        _column("REASON", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ],
    kinds.HYPER_NODE: [
        _column("Tier", ".spec.tier"),
        _column("TierName", ".spec.tierName"),
        _column("NodeCount", ".status.nodeCount", "integer"),
        _column("Age", ".metadata.creationTimestamp", "date"),
        _column("Ready", '.status.conditions[?(@.type=="Ready")].status'),
        _column("Reason", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    ],
    kinds.CRON_JOB: [
        _AGE,
        _column("SCHEDULE", ".spec.schedule"),
        _column("SUSPEND", ".spec.suspend", "boolean"),
        _column("LAST SCHEDULE", ".status.lastScheduleTime", "date"),
    ],
    kinds.UNIT_QUEUE: [
        _column("POLICY", ".spec.queuePolicy"),
        _column("PRIORITY", ".spec.priority", "integer"),
        _column("WAITING", ".status.waiting", "integer"),
        _AGE,
    ],
    kinds.QUEUE_UNIT: [
        _column("PHASE", ".status.phase"),
        _column("QUEUE", ".spec.queue"),
        _column("PRIORITY", ".spec.priority", "integer"),
        _AGE,
        _column("REASON", ".status.reason.summary"),
    ],
    kinds.RESERVATION: [
        _column("PHASE", ".status.phase"),
        _column("START", ".spec.start"),
        _column("END", ".spec.end"),
        _column("QUEUES", ".spec.queues"),
        _AGE,
        _column("MESSAGE", '.status.conditions[?(@.type=="Accepted")].message', wide=True),
    ],
    kinds.JOB_FLOW: [_column("Status", ".status.state.phase"), _column("Age", ".metadata.creationTimestamp", "date")],
    kinds.JOB: [
        _column("STATUS", ".status.state.phase"),
        _column("minAvailable", ".status.minAvailable", "integer"),
        _RUNNING,
        _AGE,
        _QUEUE,
        _column("REASON", ".status.state.reason"),
    ],
}


def is_custom(kind: Kind) -> bool:
    """Whether Pumice defines the kind, as opposed to Kubernetes or another project."""
    return kind.group.endswith(".volcano.sh") or kind in (*kinds.QUEUEING_KINDS, kinds.RESERVATION)


def crd_manifests() -> list[Json]:
    return [_definition(kind) for kind in kinds.KINDS if is_custom(kind)]


def _approval(kind: Kind) -> Json:
    """The API server takes a CRD under k8s.io only if it says whether Kubernetes has reviewed it."""
    annotations = {"api-approved.kubernetes.io": "unapproved, follows Kube Queue's API"}
    return {"annotations": annotations} if kind.group.endswith(".k8s.io") else {}


def _definition(kind: Kind) -> Json:
    return {
        "apiVersion": kinds.CRD.api_version,
        "kind": kinds.CRD.name,
        "metadata": {"name": f"{kind.plural}.{kind.group}"} | _approval(kind),
        "spec": {
            "group": kind.group,
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "names": {
                "kind": kind.name,
                "listKind": f"{kind.name}List",
                "plural": kind.plural,
                "singular": kind.name.lower(),
                **({"shortNames": list(_SHORT_NAMES[kind])} if kind in _SHORT_NAMES else {}),
            },
            "versions": [
                {
                    "name": kind.api_version.rpartition("/")[2],
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}} if kind.has_status else {},
                    "additionalPrinterColumns": [dict(column) for column in _COLUMNS.get(kind, [_AGE])],
                    "schema": {"openAPIV3Schema": schema_of(kind.struct)},
                }
            ],
        },
    }
