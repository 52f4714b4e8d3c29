"""Labels, annotations and well-known names, as Volcano and Kubernetes spell them."""

SCHEDULER_NAME = "volcano"
ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"

GROUP_NAME = "scheduling.k8s.io/group-name"
POD_QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TASK_SPEC = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"
PARTITION_ID = "volcano.sh/partition-id"
TASK_PRIORITY = "volcano.sh/task-priority"
JOB_NAME = "volcano.sh/job-name"
PREEMPTABLE = "volcano.sh/preemptable"
#: The one scheduling gate that is the scheduler's to lift.
QUEUE_GATE = "scheduling.volcano.sh/queue-allocation-gate"

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"

#: A label on a tenant's Queues, and annotations on them: "true" on its default one, and a list with commas.
TENANT = "pumice.dev/tenant"
TENANT_DEFAULT_QUEUE = "pumice.dev/default-queue"
TENANT_PRIORITY_CLASSES = "pumice.dev/priority-classes"
#: More annotations on them: a list with commas, and "true" where its groups may use kubectl or its jobs IPC_LOCK.
TENANT_SERVICE_ACCOUNTS = "pumice.dev/service-accounts"
TENANT_KUBECTL, TENANT_IPC_LOCK = "pumice.dev/kubectl", "pumice.dev/ipc-lock"
#: "true" on a tenant's Queues if its quotas queue the jobs that are created suspended.
TENANT_QUEUE_SUSPENDED = "pumice.dev/queue-suspended"
#: On the PodGroup of such a job until it ends: its pods' counts and templates, as JSON.
POD_SETS = "pumice.dev/pod-sets"
#: On a pod of such a job that another scheduler places. Without it, its GROUP_NAME is that scheduler's business.
JOINED = "pumice.dev/joined"
#: A label: "false" keeps a job out of job queueing, and "true" marks a quota or a PodGroup as job queueing's.
QUEUEING = "pumice.dev/job-queueing"
#: On a tenant's pod, the queue that its PodGroup named when it was bound.
BOUND_IN_QUEUE = "pumice.dev/bound-in-queue"

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
#: Begin the keys of amounts that `gpus` describes.
MODEL_KEY, PART_KEY = "gpu.pumice.dev/", "part.pumice.dev/"
#: On a workload, who made it. On a queue, a JSON object of the amounts that each user may hold.
USER, USER_CAPABILITY = "pumice.dev/user", "pumice.dev/user-capability"
#: On a queue, how long its gangs may be below their minimum, and how long their pods may take to run.
REPAIR_TIMEOUT, READY_TIMEOUT = "pumice.dev/repair-timeout", "pumice.dev/ready-timeout"
#: A node's taint, and its annotations: why it has the taint, and what has gone wrong on it.
QUARANTINE, QUARANTINE_REASON = "pumice.dev/quarantine", "pumice.dev/quarantine-reason"
NODE_HISTORY = "pumice.dev/health-history"
HOSTNAME = "kubernetes.io/hostname"

JOB_NAMESPACE = "volcano.sh/job-namespace"
JOB_QUEUE_NAME = "volcano.sh/queue-name"
JOB_VERSION = "volcano.sh/job-version"
JOB_RETRY_COUNT = "volcano.sh/job-retry-count"
TEMPLATE_UID = "volcano.sh/template-uid"
NUMA_POLICY = "volcano.sh/numa-topology-policy"
COOLDOWN_TIME = "volcano.sh/cooldown-time"
REVOCABLE_ZONE = "volcano.sh/revocable-zone"
JDB_MIN_AVAILABLE = "volcano.sh/jdb-min-available"
JDB_MAX_UNAVAILABLE = "volcano.sh/jdb-max-unavailable"
TOPOLOGY_MODE = "volcano.sh/network-topology-mode"
TOPOLOGY_HIGHEST_TIER = "volcano.sh/network-topology-highest-tier"
HIERARCHY = "volcano.sh/hierarchy"
HIERARCHY_WEIGHTS = "volcano.sh/hierarchy-weights"

#: On the objects that a Job's plugins need: the Job's name, and a digest of what was last written.
MADE_FOR_JOB = "pumice.dev/job"
CONTENT_DIGEST = "pumice.dev/content-digest"

#: On a pod that its batch/v1 Job no longer tracks, in Unix seconds.
EVICTED_AT = "pumice.dev/evicted-at"

INVALID_JOB = "InvalidJob"
FAILED_CREATE = "FailedCreate"
WAITING_FOR_OBJECTS = "WaitingForObjects"
#: The reasons in a Job's status that say its controller, not the scheduler, keeps its pods from starting.
JOB_HELD_REASONS = (INVALID_JOB, FAILED_CREATE, WAITING_FOR_OBJECTS)

STRATEGY_TYPE = "volcano.sh/resource-strategy-scoring-type"
STRATEGY_WEIGHTS = "volcano.sh/resource-strategy-weight"
GROUP_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
CLOSED_BY_PARENT = "volcano.sh/closed-by-parent"
SCHEDULED_TIMESTAMP = "volcano.sh/cronjob-scheduled-timestamp"
CREATED_BY_JOB_FLOW = "volcano.sh/createdByJobFlow"
CREATED_BY_JOB_TEMPLATE = "volcano.sh/createdByJobTemplate"

TOPOLOGY_SOURCE = "volcano.sh/network-topology-source"

#: A label on a Queue whose heroes may drain, the key of a drained node's taint, and the annotation that names its hero.
HERO_ENABLED = "pumice.dev/hero-enabled"
DRAIN_TAINT = "pumice.dev/drain"
DRAIN_OWNER = "pumice.dev/drain-owner"
#: Starts every annotation of a PodGroup's drain record. None of them is copied from a Job.
DRAIN_PREFIX = "pumice.dev/drain-"
#: On a PodGroup, until the engine has acted on it: "start", "start:<domain>", "cancel" or "retry".
DRAIN_COMMAND = "pumice.dev/drain-command"

#: On a Job, a PodGroup or a pod: how long it is expected to run, as a duration.
EXPECTED_RUNTIME = "pumice.dev/expected-runtime"
#: The type of a waiting PodGroup's condition.
EXPECTED_START = "ExpectedStart"
#: The condition of a PodGroup that has room kept, by which the next scheduler knows it.
KEEPS_ROOM = "KeepsRoom"


#: On a workload, when each attempt ends. On a queue, the most that a job may ask for. Both are durations.
MAX_RUNTIME = "pumice.dev/max-runtime"
#: On a queue, the other durations of `TimePolicy`.
DEFAULT_RUNTIME, MIN_RUNTIME = "pumice.dev/default-runtime", "pumice.dev/min-runtime"
IDLE_TIMEOUT, RESERVE_AFTER = "pumice.dev/idle-timeout", "pumice.dev/reserve-after"
#: Starts the annotations of a PodGroup that only Pumice and admins write. None of them is copied from a workload.
RUNTIME_PREFIX = "pumice.dev/runtime-"
#: An `Attempt`; and in Unix seconds, when a limit sent it to the back of the line, and when it was found idle.
RUNTIME_ATTEMPT, RUNTIME_REQUEUED = "pumice.dev/runtime-attempt", "pumice.dev/runtime-requeued-at"
RUNTIME_IDLE = "pumice.dev/runtime-idle-at"
#: On a PodGroup, by an admin: a duration that is added to its limit.
RUNTIME_EXTENSION = "pumice.dev/runtime-extension"
#: All that a job says of how long it runs.
JOB_TIMES = (MAX_RUNTIME, RUNTIME_EXTENSION, EXPECTED_RUNTIME)
#: On a Reservation that a tenant asked for: when it asked.
RESERVATION_REQUEST = "pumice.dev/requested-at"
#: The reason that kube-scheduler gives its victims.
PREEMPTION = "PreemptionByScheduler"
#: The condition of a PodGroup that has had its minimum.
SCHEDULED = "Scheduled"
