"""Volcano's `batch.volcano.sh/v1alpha1`: CronJob."""

from datetime import datetime
from typing import Annotated, Literal

import msgspec

from scheduler.manifests.meta import STORED_DEFAULT, Count, Manifest, Part
from scheduler.manifests.volcano.batch import JobSpec


class TemplateMeta(Part, frozen=True):
    name: str = ""
    namespace: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    finalizers: tuple[str, ...] = ()


class JobTemplateSpec(Part, frozen=True):
    metadata: TemplateMeta = TemplateMeta()
    spec: JobSpec = JobSpec()


class CronJobSpec(Part, frozen=True):
    schedule: str = ""
    time_zone: str | None = None
    suspend: Annotated[bool, STORED_DEFAULT] = False
    concurrency_policy: Annotated[Literal["Allow", "Forbid", "Replace"], STORED_DEFAULT] = "Allow"
    starting_deadline_seconds: Annotated[int, msgspec.Meta(ge=0)] | None = None
    successful_jobs_history_limit: Annotated[Count, STORED_DEFAULT] = 3
    failed_jobs_history_limit: Annotated[Count, STORED_DEFAULT] = 1
    job_template: JobTemplateSpec = JobTemplateSpec()


class ObjectReference(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""
    field_path: str = ""


class CronJobStatus(Part, frozen=True):
    active: tuple[ObjectReference, ...] = ()
    last_schedule_time: datetime | None = None
    last_successful_time: datetime | None = None


class CronJob(Manifest, frozen=True):
    """Starts a Job on a schedule."""

    spec: CronJobSpec = CronJobSpec()
    status: CronJobStatus = CronJobStatus()
