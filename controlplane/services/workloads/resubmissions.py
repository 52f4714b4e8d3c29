"""Submits a Volcano Job again with a change that a cluster does not take in place. No failure loses the Job."""

import json
import logging
from contextlib import suppress
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone

from controlplane.admission import Admission
from controlplane.admission.users.stamps import meta_of, stamped
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound, Refused
from controlplane.db.accounts.models import User
from controlplane.db.explain.models import Resubmission
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.workloads.submissions import as_new, name_taken, submission_problems
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json
from scheduler.workloads.inheritance import user_of

log = logging.getLogger(__name__)

#: Longer than the cluster's calls in a resubmission can take.
ABANDONED_AFTER = timedelta(minutes=2)
#: A Job that the cluster has refused for this long is given up.
GIVEN_UP_AFTER = timedelta(days=7)


def checked_again(cluster: Cluster, actor: User, changed: Json) -> Json:
    """The dry run: the Job to create in place of the live one. Raises ValidationError, WrongState or ClusterError."""
    document, meta = fresh_copy(changed), changed["metadata"]
    namespace, name = meta["namespace"], meta["name"]
    if meta.get("finalizers") or meta.get("deletionTimestamp"):
        raise WrongState(f"Job {name} has a finalizer or is being deleted, so its name would not come free at once.")
    taken = str(name_taken(namespace, name))
    problems = submission_problems(cluster, document, None if actor.is_admin else tenant_of_namespace(namespace))
    if refusals := [f"{each}." for each in problems if str(each) != taken]:
        raise ValidationError(["The job stays as it is, since the changed one would be refused.", *refusals])
    # Whoever mends a colleague's job does not take it over.
    document = stamped(document, _user(changed) or actor.workload_name)
    document = Admission(cluster, None).review(JOB, "CREATE", document, None) or document
    # An API server finds the name taken only after admission and validation have passed.
    with suppress(Conflict):
        cluster.create(JOB, document, dry_run=True)
    return document


def resubmit(cluster: Cluster, live: Json, document: Json) -> Json:
    """`document` is from `checked_again`. Raises StaleEdit, WrongState, ValidationError or ClusterError."""
    meta = live["metadata"]
    namespace, name, uid = meta["namespace"], meta["name"], meta["uid"]
    kept, first = Resubmission.objects.get_or_create(
        uid=uid,
        defaults={"namespace": namespace, "name": name, "manifest": json.dumps(stamped(fresh_copy(live), _user(live)))},
    )
    if not first:
        raise WrongState(f"Job {name} is being submitted again already.")
    try:
        cluster.delete(JOB, namespace, name, uid=uid)
    except (Conflict, NotFound):
        kept.delete()
        raise StaleEdit(f"Job {name} has just been deleted.") from None
    except Refused:
        kept.delete()
        raise
    try:
        created = cluster.create(JOB, document)
    except ClusterError as error:
        failure = f"The changed job was not created: {str(error).rstrip('.')}."
        if not _put_back(cluster, kept):
            raise ClusterDown(f"{failure} Pumice keeps the job as it was, and puts it back when it can.") from None
        if isinstance(error, Refused):
            raise ValidationError(f"{failure} The job was submitted again as it was.") from None
        raise ClusterDown(f"{failure} Job {name} is in the cluster; look whether it has the change.") from None
    kept.delete()
    return created


def restore_abandoned_jobs(cluster: Cluster) -> None:
    """For beat. Puts back each Job whose resubmission failed half way, or died with its process."""
    for kept in Resubmission.objects.filter(began_at__lt=timezone.now() - ABANDONED_AFTER):
        if not _put_back(cluster, kept) and kept.began_at < timezone.now() - GIVEN_UP_AFTER:
            log.error("Gave up putting Job %s back, which the cluster has not taken for a week", kept)
            kept.delete()


def _put_back(cluster: Cluster, kept: Resubmission) -> bool:
    """Whether the cluster has a Job of that name now."""
    try:
        with suppress(Conflict):
            cluster.create(JOB, json.loads(kept.manifest))
    except ClusterError as error:
        log.warning("Could not put Job %s back: %s", kept, error)
        return False
    kept.delete()
    return True


def _user(job: Json) -> str:
    return user_of(meta_of(job))


def fresh_copy(job: Json) -> Json:
    """Without the names that Volcano gave its own claims, which go with the old Job."""
    job = as_new(job)
    if not (volumes := job["spec"].get("volumes")):
        return job
    volumes = [
        {key: value for key, value in each.items() if key != "volumeClaimName" or each.get("volumeClaim") is None}
        for each in volumes
    ]
    return job | {"spec": job["spec"] | {"volumes": volumes}}
