"""What the controllers of CronJobs and JobFlows share: each owns Jobs, makes them and sums them up in its status."""

from typing import ClassVar

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, Conflict, Refused
from controlplane.cluster.workloads import controller_of
from controlplane.controllers.controller import COALESCE_S, Controller
from controlplane.controllers.writer import Complaints
from scheduler.manifests.codec import plain, to_json
from scheduler.manifests.kinds import JOB, Kind
from scheduler.manifests.merging import difference
from scheduler.manifests.meta import Manifest, OwnerReference, Part, object_key
from scheduler.manifests.volcano.batch import Job

#: After this many creations or deletions an owner lets the others have the worker.
WRITES_PER_TURN = 64


class JobMaker(Controller):
    kind: ClassVar[Kind]
    workers = 2

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self.complaints = Complaints(self.writer)
        self.owners = self.watch(self.kind, self._owner_changed)
        self._jobs: Store[Job] = self.watch(JOB, self.job_changed)
        self._index = f"controllers/{self.name}"
        self._jobs.add_index(self._index, lambda job: (owner.uid,) if (owner := self.owner_of(job)) else ())

    def owner_of(self, job: Manifest) -> OwnerReference | None:
        return controller_of(job.metadata, self.kind)

    def jobs_of(self, owner: Manifest) -> list[Job]:
        """Anyone may write an owner's uid into a Job, but ownership does not cross namespaces."""
        jobs = self._jobs.lookup(self._index, owner.metadata.uid)
        return [job for job in jobs if job.metadata.namespace == owner.metadata.namespace]

    def require_current(self, owner: Manifest) -> None:
        """Raises Conflict or NotFound. The news that a Job went may outrun the news that its owner ended or went."""
        live = self.cluster.get(self.kind, owner.metadata.namespace, owner.metadata.name)
        if live["metadata"]["resourceVersion"] != owner.metadata.resource_version:
            raise Conflict(409, f"{self.kind.name} {owner.key} has changed")

    def make(self, owner: Manifest, job: Job) -> str:
        """Returns why the Job could not be made, if it could not."""
        name = job.metadata.name
        try:
            self.writer.create(owner.key, JOB, to_json(job))
        except Refused as error:
            return f"Cannot make the Job {name}: {error}"
        except Conflict:
            other = self._jobs.get(job.key) or self._jobs.unreadable(job.key)
            if other is None or ((its := self.owner_of(other)) and its.uid == owner.metadata.uid):
                raise
            return f"Cannot make the Job {name}: a Job that is not this {self.kind.name}'s has that name; delete it"
        self.writer.event(owner, "Normal", "SuccessfulCreate", f"Made the Job {name}")
        return ""

    def remove(self, owner: Manifest, jobs: list[Job]) -> None:
        for job in jobs[:WRITES_PER_TURN]:
            self.writer.delete(owner.key, job)

    def write_status(self, owner: Manifest, old: Part, new: Part) -> None:
        if changes := difference(plain(old), plain(new)):
            self.writer.patch(owner.key, owner, {"status": changes}, status=True, if_unchanged=True)

    def job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if (job := new or old) and (owner := self.owner_of(job)):
            self.work.add(object_key(job.metadata.namespace, owner.name), COALESCE_S)

    def _owner_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if owner := new or old:
            self.work.add(owner.key)
