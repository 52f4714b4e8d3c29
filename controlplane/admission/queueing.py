"""Why one of job queueing's quotas or Queues may not be stored. Pure."""

from scheduler.job_queueing.quotas import policy_problems, quotas_of
from scheduler.manifests.meta import Manifest, ManifestError
from scheduler.manifests.queueing import UnitQueue


def quota_problems(quota: Manifest) -> list[ManifestError]:
    return quotas_of(quota)[1]


def unit_queue_problems(queue: UnitQueue) -> list[ManifestError]:
    return policy_problems(queue.spec.queue_policy, "spec.queuePolicy")
