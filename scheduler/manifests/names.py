"""Labels, annotations and well-known names, as Volcano and Kubernetes spell them."""

SCHEDULER_NAME = "volcano"
ROOT_QUEUE = "root"
DEFAULT_QUEUE = "default"

GROUP_NAME = "scheduling.k8s.io/group-name"
POD_QUEUE_NAME = "scheduling.volcano.sh/queue-name"
TASK_SPEC = "volcano.sh/task-spec"
TASK_INDEX = "volcano.sh/task-index"
TASK_PRIORITY = "volcano.sh/task-priority"
JOB_NAME = "volcano.sh/job-name"
PREEMPTABLE = "volcano.sh/preemptable"

GPU = "nvidia.com/gpu"
GPU_MODEL = "nvidia.com/gpu.product"
HOSTNAME = "kubernetes.io/hostname"
