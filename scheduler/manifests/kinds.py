"""Every kind that Pumice reads or writes, and where the API serves it."""

from dataclasses import dataclass

from scheduler.manifests import queueing
from scheduler.manifests.kubernetes import apps, operators, resource, storage
from scheduler.manifests.kubernetes.core import Namespace, PriorityClass
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget, ResourceQuota
from scheduler.manifests.meta import Manifest, Unreadable
from scheduler.manifests.time.reservation import Reservation
from scheduler.manifests.volcano import cron, flow
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.bus import Command
from scheduler.manifests.volcano.devices import DeviceConfig
from scheduler.manifests.volcano.numa import Numatopology
from scheduler.manifests.volcano.scheduling import NamespaceQueue, PodGroup, Queue
from scheduler.manifests.volcano.topology import HyperNode


@dataclass(frozen=True, slots=True)
class Kind:
    api_version: str
    name: str
    plural: str
    #: A kind that is only written, or read as plain JSON, has no struct of its own.
    struct: type[Manifest] = Manifest
    namespaced: bool = True
    #: Whether `status` is a subresource, which ordinary writes leave alone.
    has_status: bool = False
    #: Whether Pumice makes its objects from something else, since no API serves it.
    derived: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


SCHEDULING = "scheduling.volcano.sh/v1beta1"
BATCH = "batch.volcano.sh/v1alpha1"
ADMISSION = "admissionregistration.k8s.io/v1"

POD = Kind("v1", "Pod", "pods", Pod, has_status=True)
NODE = Kind("v1", "Node", "nodes", Node, namespaced=False, has_status=True)
NAMESPACE = Kind("v1", "Namespace", "namespaces", Namespace, namespaced=False, has_status=True)
EVENT = Kind("v1", "Event", "events")
SECRET = Kind("v1", "Secret", "secrets")
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
SERVICE = Kind("v1", "Service", "services", has_status=True)
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments", has_status=True)
LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")
PRIORITY_CLASS = Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False)
ADMISSION_POLICY = Kind(ADMISSION, "ValidatingAdmissionPolicy", "validatingadmissionpolicies", namespaced=False)
ADMISSION_POLICY_BINDING = Kind(
    ADMISSION, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings", namespaced=False
)
MUTATING_WEBHOOKS = Kind(ADMISSION, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations", namespaced=False)
VALIDATING_WEBHOOKS = Kind(
    ADMISSION, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations", namespaced=False
)
CRD = Kind(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
    namespaced=False,
    has_status=True,
)

RBAC = "rbac.authorization.k8s.io/v1"
ROLE = Kind(RBAC, "Role", "roles")
ROLE_BINDING = Kind(RBAC, "RoleBinding", "rolebindings")

RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", ResourceQuota, has_status=True)
DISRUPTION_BUDGET = Kind(
    "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", PodDisruptionBudget, has_status=True
)

STORAGE = "storage.k8s.io/v1"
PERSISTENT_VOLUME_CLAIM = Kind(
    "v1", "PersistentVolumeClaim", "persistentvolumeclaims", storage.PersistentVolumeClaim, has_status=True
)
PERSISTENT_VOLUME = Kind(
    "v1", "PersistentVolume", "persistentvolumes", storage.PersistentVolume, namespaced=False, has_status=True
)
STORAGE_CLASS = Kind(STORAGE, "StorageClass", "storageclasses", storage.StorageClass, namespaced=False)
CSI_NODE = Kind(STORAGE, "CSINode", "csinodes", storage.CsiNode, namespaced=False)
CSI_DRIVER = Kind(STORAGE, "CSIDriver", "csidrivers", storage.CsiDriver, namespaced=False)
CSI_STORAGE_CAPACITY = Kind(STORAGE, "CSIStorageCapacity", "csistoragecapacities", storage.CsiStorageCapacity)

RESOURCE = "resource.k8s.io/v1"
DEVICE_CLASS = Kind(RESOURCE, "DeviceClass", "deviceclasses", resource.DeviceClass, namespaced=False)
RESOURCE_SLICE = Kind(RESOURCE, "ResourceSlice", "resourceslices", resource.ResourceSlice, namespaced=False)
DEVICE_TAINT_RULE = Kind(
    "resource.k8s.io/v1alpha3", "DeviceTaintRule", "devicetaintrules", resource.DeviceTaintRule, namespaced=False
)
RESOURCE_CLAIM = Kind(RESOURCE, "ResourceClaim", "resourceclaims", resource.ResourceClaim, has_status=True)
RESOURCE_CLAIM_TEMPLATE = Kind(
    RESOURCE, "ResourceClaimTemplate", "resourceclaimtemplates", resource.ResourceClaimTemplate
)

POD_GROUP = Kind(SCHEDULING, "PodGroup", "podgroups", PodGroup)
QUEUE = Kind(SCHEDULING, "Queue", "queues", Queue, namespaced=False, has_status=True)
NAMESPACE_QUEUE = Kind(SCHEDULING, "NamespaceQueue", "namespacequeues", NamespaceQueue, has_status=True)
HYPER_NODE = Kind(
    "topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", HyperNode, namespaced=False, has_status=True
)
NUMA_TOPOLOGY = Kind("nodeinfo.volcano.sh/v1alpha1", "Numatopology", "numatopologies", Numatopology, namespaced=False)
DEVICE_CONFIG = Kind("pumice.dev/v1", "DeviceConfig", "deviceconfigs", DeviceConfig, namespaced=False, derived=True)
RESERVATION = Kind("pumice.dev/v1alpha1", "Reservation", "reservations", Reservation, namespaced=False, has_status=True)
JOB = Kind(BATCH, "Job", "jobs", Job, has_status=True)
COMMAND = Kind("bus.volcano.sh/v1alpha1", "Command", "commands", Command)
CRON_JOB = Kind(BATCH, "CronJob", "cronjobs", cron.CronJob, has_status=True)
JOB_FLOW = Kind("flow.volcano.sh/v1alpha1", "JobFlow", "jobflows", flow.JobFlow, has_status=True)
JOB_TEMPLATE = Kind("flow.volcano.sh/v1alpha1", "JobTemplate", "jobtemplates", flow.JobTemplate, has_status=True)

REPLICA_SET = Kind("apps/v1", "ReplicaSet", "replicasets", apps.ReplicaSet, has_status=True)
STATEFUL_SET = Kind("apps/v1", "StatefulSet", "statefulsets", apps.StatefulSet, has_status=True)
DAEMON_SET = Kind("apps/v1", "DaemonSet", "daemonsets", apps.DaemonSet, has_status=True)
BATCH_JOB = Kind("batch/v1", "Job", "jobs", apps.BatchJob, has_status=True)

JOB_SET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets", operators.JobSet, has_status=True)
TRAIN_JOB = Kind("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs", operators.TrainJob, has_status=True)
LEADER_WORKER_SET = Kind(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", operators.LeaderWorkerSet, has_status=True
)
#: Other projects' kinds whose pods Pumice makes into gangs. A cluster may have none of them.
OPERATED_KINDS = (JOB_SET, TRAIN_JOB, LEADER_WORKER_SET)

ELASTIC_QUOTA_TREE = Kind(
    "scheduling.sigs.k8s.io/v1beta1", "ElasticQuotaTree", "elasticquotatrees", queueing.ElasticQuotaTree
)
ELASTIC_QUOTA = Kind("scheduling.sigs.k8s.io/v1alpha1", "ElasticQuota", "elasticquotas", queueing.ElasticQuota)
#: It shares its name with Volcano's Queue, as BATCH_JOB does with JOB.
UNIT_QUEUE = Kind("scheduling.x-k8s.io/v1alpha1", "Queue", "queues", queueing.UnitQueue, has_status=True)
QUEUE_UNIT = Kind("scheduling.x-k8s.io/v1alpha1", "QueueUnit", "queueunits", queueing.QueueUnit, has_status=True)
QUEUEING_KINDS = (ELASTIC_QUOTA_TREE, ELASTIC_QUOTA, UNIT_QUEUE, QUEUE_UNIT)

KINDS = tuple(value for value in list(globals().values()) if isinstance(value, Kind))
_BY_TYPE = {kind.struct: kind for kind in KINDS if kind.struct is not Manifest}
_BY_NAME = {(kind.api_version, kind.name): kind for kind in KINDS}


def kind_of(obj: Manifest) -> Kind:
    return _BY_TYPE[obj.manifest_type if isinstance(obj, Unreadable) else type(obj)]


def find_kind(api_version: str, name: str) -> Kind | None:
    return _BY_NAME.get((api_version, name))
