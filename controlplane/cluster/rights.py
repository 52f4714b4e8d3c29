"""What each role may do in the cluster. The chart's RBAC is made from this table, and `pumice doctor` checks it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from controlplane.cluster.workloads import POD_OWNERS, QUEUED_JOBS, WORKLOADS
from scheduler.job_queueing.trainer import RUNTIMES
from scheduler.kueue.manifests import WORKLOAD
from scheduler.kueue.view import VIEWED
from scheduler.manifests import kinds
from scheduler.manifests.kinds import Kind
from scheduler.plugins.books import KINDS

WEB, WORKER, HYPERNODES, ADMISSION, OBSERVER = "web", "worker", "hypernodes", "admission", "observer"
KUEUE_DRAINS = "kueue-drains"

#: Everywhere, in `--lease-namespace`, or in `--secret-namespace`.
Place = Literal["cluster", "leases", "secret"]


@dataclass(frozen=True, slots=True)
class Rule:
    group: str
    #: Plurals, or `plural/subresource`.
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    #: Finishes the sentence "It needs this to ...".
    purpose: str
    #: If there are any, the rule holds for objects of these names alone.
    names: tuple[str, ...] = ()
    place: Place = "cluster"


def _may(
    purpose: str, verbs: str, *of: Kind, sub: str = "", names: Iterable[str] = (), place: Place = "cluster"
) -> list[Rule]:
    """One rule for each API group."""
    groups: dict[str, list[str]] = {}
    for kind in of:
        groups.setdefault(kind.group, []).append(f"{kind.plural}/{sub}" if sub else kind.plural)
    return [
        Rule(group, tuple(resources), tuple(verbs.split()), purpose, tuple(names), place)
        for group, resources in groups.items()
    ]


def _leases(*roles: str) -> list[Rule]:
    # RBAC cannot limit `create` to a name.
    return [
        *_may("elect a leader", "create", kinds.LEASE, place="leases"),
        *_may("elect a leader", "get patch", kinds.LEASE, names=[f"pumice-{role}" for role in roles], place="leases"),
    ]


_READ = "get list watch"
_QUEUES = (kinds.QUEUE, kinds.NAMESPACE_QUEUE)
_WEBHOOKS = (kinds.MUTATING_WEBHOOKS, kinds.VALIDATING_WEBHOOKS)
_JOB_MAKERS = (kinds.CRON_JOB, kinds.JOB_FLOW)
_PLUGINS_OBJECTS = (kinds.CONFIG_MAP, kinds.SERVICE, kinds.NETWORK_POLICY)
_UNITS = (kinds.UNIT_QUEUE, kinds.QUEUE_UNIT)
_LOAD_METRICS = ("nodes/node_cpu_usage_avg", "nodes/node_memory_usage_avg")

_SEE = [
    *_may("see the cluster", _READ, *(kind for kind in KINDS if not kind.derived)),
    *_may("see job queues", _READ, *kinds.QUEUEING_KINDS),
    *_may("notice a running Volcano", "list watch", kinds.DEPLOYMENT, *_WEBHOOKS),
    *_may("notice a running Volcano", "list watch", kinds.LEASE, names=["volcano"]),
    Rule("custom.metrics.k8s.io", _LOAD_METRICS, ("get",), "read measured load"),
]
_SCHEDULE = [
    *_may("bind pods", "create", kinds.POD, sub="binding"),
    *_may("evict pods", "delete", kinds.POD),
    *_may("keep an eviction from counting as a failure", "patch", kinds.POD),
    *_may("keep an eviction from counting as a failure", "patch", kinds.JOB, sub="status"),
    *_may("say why work waits", "patch", kinds.POD, *_QUEUES, sub="status"),
    *_may("say which nodes are reserved", "patch", kinds.RESERVATION, sub="status"),
    *_may("record events", "create patch", kinds.EVENT),
    *_may("keep a failed pod's last lines", "get", kinds.POD, sub="log"),
    *_may("drain nodes and lock their devices", "patch", kinds.NODE),
    *_may("bind volumes", "patch", kinds.PERSISTENT_VOLUME_CLAIM, kinds.PERSISTENT_VOLUME),
    *_may("allocate devices", "patch", kinds.RESOURCE_CLAIM),
    *_may("allocate devices", "patch", kinds.RESOURCE_CLAIM, sub="status"),
    # Kubernetes asks for this from 1.36.
    *_may("allocate devices", "patch", kinds.RESOURCE_CLAIM, sub="binding"),
]
_CONTROL = [
    *_may("run Jobs", "create patch", kinds.POD),
    *_may("run Jobs", "create patch delete", kinds.POD_GROUP),
    *_may("run Jobs", "create", kinds.PERSISTENT_VOLUME_CLAIM),
    *_may("run Jobs", "patch", kinds.JOB, *_JOB_MAKERS, kinds.JOB_TEMPLATE, sub="status"),
    *_may("run Jobs' plugins", f"{_READ} create patch delete", *_PLUGINS_OBJECTS),
    # Not `patch`, which answers with the whole Secret.
    *_may("keep the keys of Jobs' ssh plugin", "create delete", kinds.SECRET),
    *_may("run CronJobs and JobFlows", _READ, *_JOB_MAKERS, kinds.JOB_TEMPLATE),
    *_may("run CronJobs and JobFlows", "create delete", kinds.JOB),
    *_may("carry out Commands", f"{_READ} delete", kinds.COMMAND),
    *_may("group other workloads' pods", _READ, *POD_OWNERS, *kinds.OPERATED_KINDS),
    *_may("fail a batch Job at its time limit", "patch", kinds.BATCH_JOB),
    *_may("keep queues", "create", kinds.QUEUE),
    *_may("keep queues", "patch", *_QUEUES),
    # Asked for by API servers that run the admission plugin OwnerReferencesPermissionEnforcement.
    *_may("name an object's owner", "update", kinds.POD, kinds.JOB, *_JOB_MAKERS, *POD_OWNERS, sub="finalizers"),
]
_QUEUE_JOBS = [
    *_may("queue jobs", "create patch delete", *_UNITS),
    *_may("queue jobs", "patch", *_UNITS, sub="status"),
    *_may("queue jobs", "list watch", kinds.CRD),
    *(Rule(group, plurals, ("list", "watch", "patch"), "queue jobs") for group, plurals in QUEUED_JOBS.items()),
    *_may("count a TrainJob's pods", "list watch", *RUNTIMES),
]
_SHOW_JOBS = [
    *_may("show a job's events", "list", kinds.EVENT),
    *_may("show a job's logs", "get", kinds.POD),
    *_may("show a job's logs", "get", kinds.POD, sub="log"),
]

#: No call has this verb. Admission holds whoever has it to what a tenant may submit.
SUBMIT_CONFINED = "submit-confined"
_STOP_JOBS = "suspend, resume and cancel batch Jobs and operators' jobs"
_KUBECTL = "let tenants use kubectl"
#: What a tenant's groups may be granted. Nothing changes a Job's spec, so only new ones need to be confined.
KUBECTL_RULES = (
    *_may(_KUBECTL, f"{_READ} create delete {SUBMIT_CONFINED}", kinds.JOB),
    *_may(_KUBECTL, "create", kinds.COMMAND),
    *_may(_KUBECTL, _READ, kinds.POD_GROUP, kinds.POD, kinds.EVENT),
    *_may(_KUBECTL, "get", kinds.POD, sub="log"),
)

#: A worker that also keeps HyperNodes needs the rules of both roles.
RIGHTS: Mapping[str, tuple[Rule, ...]] = {
    WEB: (
        *_SHOW_JOBS,
        *_may("edit queues", "get list create patch delete", kinds.QUEUE),
        # RBAC lets an account grant only what it holds, and tenants are granted all of these.
        *_may("edit queues, and let tenants do so", f"{_READ} create update patch delete", kinds.NAMESPACE_QUEUE),
        *KUBECTL_RULES,
        *_may("reserve nodes", "get list create patch delete", kinds.RESERVATION),
        *_may("check a Reservation", "list", kinds.NODE, kinds.HYPER_NODE),
        *_may("grant tenants their rights", "list create patch delete", kinds.ROLE, kinds.ROLE_BINDING),
        *_may("make tenants' namespaces", "get create", kinds.NAMESPACE),
        *_may("submit and change Jobs", "get list create patch delete", kinds.JOB),
        *_may(_STOP_JOBS, "get patch delete", kinds.LEADER_WORKER_SET),
        *(Rule(group, plurals, ("get", "patch", "delete"), _STOP_JOBS) for group, plurals in QUEUED_JOBS.items()),
        *_may("check a Job", "get list", kinds.PRIORITY_CLASS),
        *_may("see what adopting a queue would shut out", "list", kinds.POD),
        *_may("suspend Jobs and close queues", "create", kinds.COMMAND),
        *_may("apply remedies and steer drains", "get list patch", kinds.POD_GROUP),
        *_may("steer drains for Kueue", "get", WORKLOAD),
        *_may("steer drains for Kueue", "patch", WORKLOAD, sub="status"),
        *_may("apply remedies, and cordon or quarantine nodes", "get patch", kinds.NODE),
    ),
    WORKER: (*_SEE, *_SCHEDULE, *_CONTROL, *_QUEUE_JOBS, *_leases("scheduler", "controllers")),
    HYPERNODES: (
        *_may("find the network's domains", "list watch", kinds.NODE),
        *_may("keep HyperNodes", f"{_READ} create patch delete", kinds.HYPER_NODE),
        *_may("keep HyperNodes", "patch", kinds.HYPER_NODE, sub="status"),
        *_may("record events", "create", kinds.EVENT),
        *_leases("hypernodes"),
    ),
    KUEUE_DRAINS: (
        *_may("see the cluster", "list watch", *VIEWED),
        *_may("drain nodes", "get patch", kinds.NODE),
        *_may("record drains and have victims requeued", "get", WORKLOAD),
        *_may("record drains and have victims requeued", "patch", WORKLOAD, sub="status"),
        *_may("record events", "create", kinds.EVENT),
        *_leases(KUEUE_DRAINS),
    ),
    # The chart makes its Secret and its webhook configurations, since `create` would reach every name.
    ADMISSION: (
        *_may("judge a write", _READ, *_QUEUES, kinds.NAMESPACE),
        *_may("judge a write", "list", kinds.JOB, kinds.POD_GROUP, kinds.PRIORITY_CLASS),
        *_may("judge a Reservation", "list", kinds.RESERVATION, kinds.HYPER_NODE),
        *_may("warn of amounts that no node offers", "list", kinds.NODE),
        *(Rule(group, plurals, ("get",), "find who made an object's owner") for group, plurals in WORKLOADS.items()),
        *_may("see, in a dry run, that its webhooks are called", "create", kinds.QUEUE),
        *_may("register its webhooks", "get patch", *_WEBHOOKS, names=["pumice-admission"]),
        *_may(
            "register its policies",
            "get patch",
            kinds.ADMISSION_POLICY,
            kinds.ADMISSION_POLICY_BINDING,
            names=[
                "pumice-drains",
                "pumice-running-jobs",
                "pumice-bound-pods",
                "pumice-queue-commands",
                "pumice-users",
            ],
        ),
        *_may(
            "take over from `pumice up`",
            "get delete",
            kinds.ADMISSION_POLICY,
            kinds.ADMISSION_POLICY_BINDING,
            names=["pumice-unchecked-pods", "pumice-unchecked-binds", "pumice-unchecked-jobs", "pumice-copied-users"],
        ),
        *_may("hold pods to their tenant's quota", "get list", kinds.POD),
        *_may("hold pods to their tenant's quota", "get", kinds.NODE),
        *_may("hold pods to their tenant's quota", "create", kinds.LEASE, place="secret"),
        *_may(
            "hold pods to their tenant's quota", "get patch", kinds.LEASE, names=["pumice-admission"], place="secret"
        ),
        *_may("share its certificates", "get patch", kinds.SECRET, names=["pumice-admission-ca"], place="secret"),
    ),
    OBSERVER: (
        *_SEE,
        *_SHOW_JOBS,
        *_may("see whether a batch Job has ended", "list watch", kinds.BATCH_JOB),
        *_may("read the device config", "get", kinds.CONFIG_MAP, names=["volcano-vgpu-device-config"]),
    ),
}
