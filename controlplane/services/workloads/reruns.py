"""Submits a job's manifest again, as a new job of whoever asks."""

import re
from itertools import count

from django.core.exceptions import PermissionDenied

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind
from controlplane.db.usage.models import JobRecord
from controlplane.selectors.workloads.jobs import get_job, list_jobs
from controlplane.selectors.workloads.records import get_past_job, latest_past_job, list_past_jobs
from controlplane.services.errors import WrongState
from controlplane.services.workloads.jobs import Submission, may_submit, submit_job
from controlplane.services.workloads.resubmissions import fresh_copy
from scheduler.manifests.meta import Json
from scheduler.manifests.names import EXPECTED_RUNTIME, MAX_RUNTIME

_RERUN = re.compile(r"(.+)-r(\d{1,6})")
#: Of a pod's name, which is the job's, the task's and an index.
_LONGEST_NAME = 63
#: Annotations that tell of the old object, and not of what its author wants.
_MARKS = ("pumice.dev/", "kubectl.kubernetes.io/last-applied-configuration")


def rerun_job(
    *, actor: User, namespace: str, name: str, uid: str = "", new_name: str = "", dry_run: bool = False
) -> Submission:
    """Raises as `job_to_rerun` and `submit_job` do."""
    source = job_to_rerun(actor=actor, namespace=namespace, name=name, uid=uid)
    document = manifest_again(source, new_name or free_name(actor=actor, source=source))
    return submit_job(actor=actor, documents=document, dry_run=dry_run)


def job_to_rerun(*, actor: User, namespace: str, name: str, uid: str = "") -> Job | JobRecord:
    """The live job, or else the last that had the name. Raises PermissionDenied, Job.DoesNotExist or WrongState."""
    if not may_submit(actor):
        raise PermissionDenied("Only an admin or a member of the job's tenant can run it again.")
    source: Job | JobRecord | None
    try:
        source = get_job(actor=actor, namespace=namespace, name=name)
    except Job.DoesNotExist:
        if not (source := latest_past_job(actor=actor, namespace=namespace, name=name)):
            raise
    if uid and source.uid != uid:
        source = get_past_job(actor=actor, uid=uid)
        if (source.namespace, source.name) != (namespace, name):
            raise JobRecord.DoesNotExist("There is no such past job.")
    if source.kind != JobKind.JOB:
        maker = source.owner or "whatever made its pods"
        raise WrongState(
            f"{source.title} is a {source.kind}, not a Volcano Job. To run it again, create {maker} again."
        )
    return source


def free_name(*, actor: User, source: Job | JobRecord) -> str:
    """`train-r2` after `train`, and then `train-r3`. No job that is on record has had it."""
    match = _RERUN.fullmatch(source.name)
    stem, first = (match[1], int(match[2]) + 1) if match else (source.name, 2)
    tasks = source.manifest.get("spec", {}).get("tasks", ())
    room = _LONGEST_NAME - max((len(f"-{each.get('name')}-{each.get('replicas')}") for each in tasks), default=0)
    like = {"name__startswith": stem[: max(1, room - len("-r1000000"))].rstrip("-.")}
    taken = {
        *list_jobs(actor=actor, namespace=source.namespace).filter(**like).values_list("name", flat=True),
        *list_past_jobs(actor=actor, namespace=source.namespace).filter(**like).values_list("name", flat=True),
    }
    names = (f"{stem[: max(1, room - len(f'-r{number}'))].rstrip('-.')}-r{number}" for number in count(first))
    return next(each for each in names if each not in taken)


def manifest_again(source: Job | JobRecord, name: str) -> Json:
    """It belongs to no CronJob or JobFlow, which would count it as its own and delete it."""
    job = fresh_copy(source.manifest | {"spec": source.manifest.get("spec", {})})
    old = job["metadata"]
    wishes = {
        key: value
        for key, value in old.get("annotations", {}).items()
        if key in (EXPECTED_RUNTIME, MAX_RUNTIME) or not key.startswith(_MARKS)
    }
    meta = {"namespace": old["namespace"], "name": name, "labels": old.get("labels", {}), "annotations": wishes}
    return {"apiVersion": job["apiVersion"], "kind": job["kind"], "metadata": meta, "spec": job["spec"]}
