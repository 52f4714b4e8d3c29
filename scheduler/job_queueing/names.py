"""The labels, annotations, phases and policies of job queueing."""

import hashlib

from scheduler.manifests import names

#: "true" on a ResourceQuota makes it a quota, and marks a queued job's PodGroup; "false" on a job keeps it out.
QUEUEING = names.QUEUEING
KUEUE_QUEUE = "kueue.x-k8s.io/queue-name"
POLICY = "kube-queue/queue-policy"
MAX_JOBS = "kube-queue/max-jobs"
PRIORITY = "scheduling.x-k8s.io/priority"
SUSPEND = "scheduling.x-k8s.io/suspend"

#: On a job, written in the same patch as its suspend flag.
STATE, HELD, RELEASED = "pumice.dev/queue-state", "held", "released"
ATTEMPTS = "pumice.dev/queue-attempts"
#: On a released job whose flag was the SUSPEND annotation, which the release removes.
BY_ANNOTATION = "pumice.dev/queue-by-annotation"

#: A label on the units and Queues that Pumice made.
MANAGED_BY, PUMICE = "app.kubernetes.io/managed-by", "pumice"
#: On a unit: its job's creation time, in Unix seconds.
JOB_CREATED = "pumice.dev/job-created"
#: On a queued job's PodGroup: a digest of what the job asks for, and when it was released, or "" once it has started.
ASKED, STARTING_SINCE = "pumice.dev/queue-request", "pumice.dev/starting-since"
#: On such a group that is about to be deleted though its job goes on in a later one: why its run stopped, or "".
REPLACED = "pumice.dev/replaced"

ENQUEUED, DEQUEUED, RUNNING, SUCCEED, FAILED = "Enqueued", "Dequeued", "Running", "Succeed", "Failed"
ENDED = (SUCCEED, FAILED)

ROUND, STRICT, BLOCK = "Round", "Priority", "Block"
POLICIES = {"": ROUND, ROUND: ROUND, "FIFO": ROUND, STRICT: STRICT, BLOCK: BLOCK}

#: Before a unit's name, where a job has its PodGroup's. No PodGroup can have such a name.
UNIT_GROUP = "unit/"
TREE_NAMESPACE = "kube-system"
LONGEST_NAME = 253
LARGEST_PRIORITY = 2**31 - 1


def unit_name(kind: str, job: str) -> str:
    name = f"{kind.lower()}-{job}"
    if len(name) <= LONGEST_NAME:
        return name
    return f"{name[: LONGEST_NAME - 11].rstrip('.-')}-{hashlib.sha256(name.encode()).hexdigest()[:10]}"


def unit_key(namespace: str, kind: str, job: str) -> str:
    return f"{namespace}/{unit_name(kind, job)}"
