"""Carries out `plan_cron_job` for each CronJob."""

import time

from msgspec.structs import replace

from controlplane.controllers.controller import Retry
from controlplane.controllers.cron_plan import plan_cron_job
from controlplane.controllers.job_maker import JobMaker
from scheduler.manifests.kinds import CRON_JOB
from scheduler.manifests.names import FAILED_CREATE
from scheduler.manifests.volcano.cron import CronJob

#: Timers do not follow the wall clock when it is set, or while the machine sleeps.
LONGEST_SLEEP_S = 60.0


class CronJobController(JobMaker):
    name = "cronjob"
    kind = CRON_JOB

    def reconcile(self, key: str) -> None:
        cron: CronJob | None = self.owners.get(key)
        if cron is None or cron.metadata.deletion_timestamp:
            self.complaints.forget(key)
            return
        plan = plan_cron_job(cron, self.jobs_of(cron), time.time())
        if plan.next_run is not None:
            self.work.add(key, min(plan.next_run - time.time(), LONGEST_SLEEP_S))
        status, refusal = plan.status, ""
        if plan.start:
            self.require_current(cron)
            for job in plan.replaced:
                self.writer.delete(key, job)
            if refusal := self.make(cron, plan.start):
                status = replace(status, last_schedule_time=cron.status.last_schedule_time)
        self.write_status(cron, cron.status, status)
        self.remove(cron, plan.expired)
        if refusal:
            self.complaints.make(key, cron, FAILED_CREATE, refusal)
            raise Retry
        if plan.warning:
            self.complaints.make(key, cron, *plan.warning)
        else:
            self.complaints.forget(key)
