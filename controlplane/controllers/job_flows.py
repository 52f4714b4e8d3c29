"""Carries out `plan_job_flow` for each JobFlow, and lists on each JobTemplate the Jobs made from it."""

import threading
from datetime import UTC, datetime

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.controllers.controller import COALESCE_S, Controller, Retry
from controlplane.controllers.flow_plan import job_of_step, plan_job_flow
from controlplane.controllers.job_maker import WRITES_PER_TURN, JobMaker
from scheduler.manifests.kinds import JOB, JOB_FLOW, JOB_TEMPLATE
from scheduler.manifests.meta import Manifest, object_key
from scheduler.manifests.names import CREATED_BY_JOB_TEMPLATE, FAILED_CREATE
from scheduler.manifests.volcano.batch import FINISHED, Job
from scheduler.manifests.volcano.flow import JobFlow, JobTemplate

_BY_TEMPLATE = "controllers/jobtemplate"


class JobFlowController(JobMaker):
    name = "jobflow"
    kind = JOB_FLOW

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._templates: Store[JobTemplate] = self.watch(JOB_TEMPLATE, self._template_changed)
        self.owners.add_index(_BY_TEMPLATE, _templates_of)
        #: By flow, Jobs that ended and went before its status could say so, as with a TTL of 0.
        self._departed: dict[str, list[Job]] = {}
        self._lock = threading.Lock()

    def reconcile(self, key: str) -> None:
        flow: JobFlow | None = self.owners.get(key)
        present = self.jobs_of(flow) if flow else []
        with self._lock:
            departed = list(self._departed.get(key, ()))
        if flow is None or flow.metadata.deletion_timestamp:
            self.complaints.forget(key)
            self._forget_departed(key, len(departed))
            return
        own = [job for job in departed if (owner := self.owner_of(job)) and owner.uid == flow.metadata.uid]
        plan = plan_job_flow(flow, own + present, datetime.now(UTC).replace(microsecond=0))
        if plan.start:
            self.require_current(flow)
        refusals = self._start(flow, plan.start)
        self.write_status(flow, flow.status, plan.status)
        self._forget_departed(key, len(departed))
        self.remove(flow, plan.unwanted)
        if refusals:
            self.complaints.make(key, flow, FAILED_CREATE, refusals[0])
            raise Retry
        if plan.problem:
            self.complaints.make(key, flow, "InvalidJobFlow", plan.problem)
        else:
            self.complaints.forget(key)

    def _start(self, flow: JobFlow, steps: list[str]) -> list[str]:
        """Returns why some could not start. Those hold up no other."""
        refusals, made = [], 0
        for step in steps:
            template = self._templates.get(object_key(flow.metadata.namespace, step))
            if template is None:
                refusals.append(f"There is no JobTemplate {step[:253]!r} in {flow.metadata.namespace}; create it")
            elif refusal := self.make(flow, job_of_step(flow, template)):
                refusals.append(refusal)
            elif (made := made + 1) == WRITES_PER_TURN:
                break
        return refusals

    def _forget_departed(self, key: str, count: int) -> None:
        with self._lock:
            if rest := self._departed.pop(key, [])[count:]:
                self._departed[key] = rest

    def job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if (
            new is None
            and isinstance(old, Job)
            and old.status.state.phase in FINISHED
            and (owner := self.owner_of(old))
        ):
            with self._lock:
                self._departed.setdefault(object_key(old.metadata.namespace, owner.name), []).append(old)
        super().job_changed(old, new)

    def _template_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new and (old is None or old.metadata.generation != new.metadata.generation):
            for flow in self.owners.lookup(_BY_TEMPLATE, new.key):
                self.work.add(flow.key)


class JobTemplateController(Controller):
    name = "jobtemplate"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._templates: Store[JobTemplate] = self.watch(JOB_TEMPLATE, self._template_changed)
        self._jobs: Store[Job] = self.watch(JOB, self._job_changed)
        self._jobs.add_index(_BY_TEMPLATE, _template_of)

    def reconcile(self, key: str) -> None:
        template = self._templates.get(key)
        names = tuple(sorted(job.metadata.name for job in self._jobs.lookup(_BY_TEMPLATE, key)))
        if template and names != template.status.job_depends_on_list:
            self.writer.patch(key, template, {"status": {"jobDependsOnList": list(names) or None}}, status=True)

    def _template_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if new:
            self.work.add(new.key, COALESCE_S)

    def _job_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        for key in _template_of(old) ^ _template_of(new):
            self.work.add(key, COALESCE_S)


def _templates_of(flow: JobFlow) -> set[str]:
    return {object_key(flow.metadata.namespace, step.name) for step in flow.spec.flows}


def _template_of(job: Manifest | None) -> set[str]:
    if job is None:
        return set()
    namespace, _, name = job.metadata.labels.get(CREATED_BY_JOB_TEMPLATE, "").partition(".")
    return {object_key(namespace, name)} if namespace == job.metadata.namespace else set()
