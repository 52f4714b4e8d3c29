"""Why a CronJob may not be stored. Pure."""

from controlplane.admission.jobs import new_job_problems
from controlplane.inputs.cron import schedule_of
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.cron import CronJob
from scheduler.queues.time_limits import duration_problems

MAX_NAME_LENGTH = 52
#: As long as the Unix minutes that end a Job's name.
_RUN_SUFFIX = "-00000000"


def cron_job_problems(cron: CronJob) -> list[ManifestError]:
    problems, name = [], cron.metadata.name
    try:
        schedule_of(cron.spec)
    except ManifestError as error:
        problems.append(error)
    if len(name) > MAX_NAME_LENGTH:
        problem = f"it has {len(name)} characters, and its Jobs' names leave room for {MAX_NAME_LENGTH}; shorten it"
        return [*problems, ManifestError("metadata.name", problem)]
    template = cron.spec.job_template
    job = Job(ObjectMeta(name=name + _RUN_SUFFIX, annotations=template.metadata.annotations), template.spec)
    found = [*new_job_problems(job), *duration_problems(job.metadata)]
    return problems + [ManifestError(f"spec.jobTemplate.{each.field}", each.problem) for each in found]
