"""The Queues of job queueing, and why one of their jobs waits."""

import json
import math
import shlex
from datetime import datetime

from django.db.models import QuerySet
from django.utils import timezone
from msgspec.structs import replace

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import ENDED_STATES, Job, JobKind, JobQueue
from controlplane.offline.answer import Offer, Why, offer_of, why_of
from controlplane.selectors.redaction import LazyRedactor, redacted
from controlplane.selectors.scope import namespaces_of, sees_all, visible
from scheduler.explain.answers import Remedy
from scheduler.job_queueing.ledger import Entry, Ledger, Rules
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.job_queueing.remedies import explain_unit
from scheduler.job_queueing.units import is_waiting
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import object_key
from scheduler.reasons.queueing import CannotRelease
from scheduler.reasons.redaction import Redactor

#: The codes of the reasons for which a unit is passed over, whatever its quota has left.
_OBSTACLES = ("StartTimedOut", "SetAside", "CannotRelease")
_PASSED_OVER = CannotRelease("it is passed over")


def list_job_queues(*, actor: User) -> QuerySet[JobQueue]:
    """A tenant sees those that cover one of its namespaces, by their own names, and with only its own namespaces."""
    if sees_all(actor):
        return visible(JobQueue, actor).defer("quotas").order_by("key")
    own, queues = set(namespaces_of(actor)), JobQueue.objects.order_by("key")

    def hide(queue: JobQueue, _: LazyRedactor) -> None:
        queue.namespaces = [each for each in queue.namespaces if each in own]
        queue.name, queue.key = queue.own_name, queue.uid

    keys = [key for key, covered in queues.values_list("key", "namespaces") if own.intersection(covered)]
    return redacted(queues.filter(key__in=keys), actor, hide)


def why_unit(job: Job, redactor: Redactor | None, *, remedies: bool) -> Why:
    """Reruns the controller's decision on the mirror. The caller has checked that the asker may see the job."""
    now, key = timezone.now(), object_key(job.namespace, job.name)
    ledger = _ledger(job.namespace) if is_waiting(job.phase) else Ledger(())
    entry = ledger.entries.get(key)
    if not entry or entry.active or entry.obstacle:
        return Why(
            namespace=job.namespace,
            name=job.title,
            queue=job.queue,
            starts=not is_waiting(job.phase),
            never=any(each["permanent"] for each in job.reasons),
            reasons=tuple(job.reasons),
            place=None,
            remedies=(),
            snapshot_at=now,
        )
    found = explain_unit(ledger, key, now.timestamp(), redactor=redactor, remedies=remedies)
    why = why_of(replace(found, remedies=()), now.timestamp())
    return replace(why, queue=job.queue, remedies=tuple(_offer(each, job) for each in found.remedies))


def _ledger(namespace: str) -> Ledger:
    """Of the namespace's quota, and all that share a tree with it."""
    own = next((each for each in JobQueue.objects.defer("quotas") if namespace in each.namespaces), None)
    queues = list(JobQueue.objects.filter(namespace=own.namespace, source=own.source)) if own else []
    ledger = Ledger(quota for queue in queues for quota in convert(queue.quotas, list[UnitQuota]))
    for queue in queues:
        ledger.rules[queue.key] = Rules(queue.policy, queue.priority)
        ledger.put_others(queue.key, queue.used_by_others)
    units = Job.objects.filter(kind=JobKind.QUEUE_UNIT).exclude(state__in=ENDED_STATES)
    columns = ("namespace", "name", "owner", "requested", "priority", "created_at", "phase", "reason_code")
    for row in units.values(*columns, "manifest__status__parkedAt"):
        if ledger.queue_of(row["namespace"]):
            key, parked = object_key(row["namespace"], row["name"]), row["manifest__status__parkedAt"]
            kind, _, name = row["owner"].partition("/")
            entry = Entry(
                *(key, row["namespace"], kind or JobKind.QUEUE_UNIT.value, name or row["name"]),
                request=row["requested"],
                priority=row["priority"],
                created=row["created_at"].timestamp() if row["created_at"] else 0.0,
                active=not is_waiting(row["phase"]),
                parked=datetime.fromisoformat(parked).timestamp() if parked else 0.0,
                obstacle=_PASSED_OVER if row["reason_code"] in _OBSTACLES else None,
                not_before=math.inf,
            )
            ledger.put(key, entry)
    return ledger


def _offer(remedy: Remedy, job: Job) -> Offer:
    """Pumice applies none: the quotas and the jobs are objects that it does not own."""
    [step] = remedy.steps
    offer = replace(offer_of(replace(remedy, steps=(replace(step, patches=()),)), job.uid), steps=remedy.steps)
    if step.actor == "time":
        return offer
    version = job.manifest["spec"].get("consumerRef", {}).get("apiVersion", "")
    group = version.rpartition("/")[0] if step.actor == "job-owner" else ""
    commands = [
        [
            *("kubectl", "patch", f"{patch.kind.lower()}.{group}".rstrip("."), patch.name, "-n", patch.namespace),
            *("--type=merge", "-p", json.dumps(patch.merge, separators=(",", ":"))),
        ]
        for patch in step.patches
    ]
    by_hand = tuple(map(shlex.join, commands)) or ("kubectl edit elasticquotatree -n kube-system",)
    return replace(offer, patches=step.patches, by_hand=by_hand, obstacle="Make the change with kubectl.")
