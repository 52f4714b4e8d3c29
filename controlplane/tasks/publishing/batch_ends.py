"""Whether a batch Job has ended. Its pods cannot tell: more may follow those that have succeeded or failed."""

from collections import OrderedDict

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.workloads import controller_of
from scheduler.manifests.kinds import BATCH_JOB
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.operators import WorkloadState
from scheduler.manifests.meta import Manifest, object_key
from scheduler.workloads.pods import GROUP_PREFIX

#: A Job may be deleted as soon as it ends, before its row is written. So many of those are remembered.
MOST_GONE = 10_000


class BatchEnds:
    def __init__(self, cache: Cache) -> None:
        self.jobs: Store[BatchJob] = cache.store(BATCH_JOB)
        #: By uid.
        self._gone: OrderedDict[str, WorkloadState] = OrderedDict()

    def notice(self, old: Manifest | None, new: Manifest | None) -> None:
        """A listener for `jobs`."""
        if isinstance(old, BatchJob) and new is None:
            self._gone[old.metadata.uid] = state_of(old)
            if len(self._gone) > MOST_GONE:
                self._gone.popitem(last=False)

    def of(self, group: Manifest | None) -> WorkloadState | None:
        """Of the Job for which Pumice made the group, if that is known."""
        owner = controller_of(group.metadata, BATCH_JOB) if group else None
        if not (group and owner and group.metadata.name == GROUP_PREFIX + owner.uid):
            return None
        job = self.jobs.get(object_key(group.metadata.namespace, owner.name))
        return state_of(job) if job and job.metadata.uid == owner.uid else self._gone.get(owner.uid)


def state_of(job: Manifest | None) -> WorkloadState:
    """A suspended one counts as active, since it may be waiting for its quota. Its group says which."""
    if not (isinstance(job, BatchJob) and job.finished):
        return WorkloadState.ACTIVE
    return WorkloadState.FAILED if job.has_condition("Failed") else WorkloadState.SUCCEEDED
