"""Applies a remedy, or turns it into a quota request."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial, reduce

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.answers.questions import THOROUGH_S
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job
from controlplane.db.tenants.models import MemberRole, QuotaRequest
from controlplane.offline.answer import NoAnswer, Offer
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.remedy_rights import Rights
from controlplane.selectors.workloads.why import grounded_why
from controlplane.services.audit import record_change
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.remedy_writes import RemedyWrite, prepared_writes
from controlplane.services.sharing.previews import Preview, preview_patches
from controlplane.services.tenancy.deciding import MAX_TEXT
from controlplane.services.tenancy.quota_requests import ask_for_quota
from scheduler.explain.answers import Harm, Patch, Step
from scheduler.manifests.kinds import NAMESPACE_QUEUE, QUEUE
from scheduler.manifests.merging import merged
from scheduler.reasons.base import listed

#: A scheduler confirms its snapshot every 5 seconds. An older one verifies nothing.
OLDEST_SNAPSHOT = timedelta(seconds=60)


@dataclass(frozen=True, slots=True)
class Applied:
    remedy: Offer
    #: A sentence or two: what was done.
    message: str
    #: Those that were sent, if the remedy's action was "request".
    requests: tuple[QuotaRequest, ...]


def apply_remedy(
    *,
    actor: User,
    namespace: str,
    name: str,
    remedy: str,
    kind: str = "",
    reason: str = "",
    confirm: str = "",
) -> Applied:
    """Does the `action` of the offer whose id is `remedy`. `reason` goes into a quota request, and has a default.

    Raises StaleEdit if the current snapshot no longer gives that remedy; Unconfirmed if it does other
    harm than the evictions that it names; also NoAnswer, Job.DoesNotExist, PermissionDenied, ValidationError,
    WrongState and ClusterDown.
    """
    job = get_job(actor=actor, namespace=namespace, name=name, kind=kind)
    grounded = grounded_why(actor=actor, job=job, within=THOROUGH_S, wanted=remedy)
    if timezone.now() - grounded.why.snapshot_at > OLDEST_SNAPSHOT:
        raise NoAnswer("The scheduler has not confirmed its snapshot for over a minute, so no remedy can be verified.")
    if not (offer := next((each for each in grounded.why.remedies if each.id == remedy), None)):
        if not grounded.why.complete:
            raise NoAnswer("That remedy could not be verified again in time.")
        raise StaleEdit("The cluster has changed, and that remedy no longer holds. Nothing was done; look again.")
    if offer.action == "none":
        raise PermissionDenied(offer.obstacle or "There is nothing to apply: this remedy is to wait.")

    rights = Rights(actor, job)
    requested, applied = ([each for each in offer.steps if rights.way(each)[0] == way] for way in ("request", "apply"))
    asked = [patch for step in requested for patch in rights.on_quotas(step, MemberRole.OWNER)]
    requests: list[QuotaRequest] = []
    reason = reason.strip() or f"To start job {job.namespace}/{job.title}. {offer.message}"[:MAX_TEXT]
    writes = [
        RemedyWrite(f"Asked for more of quota {quota}.", partial(_ask, actor, quota, asked, reason, requests.append))
        for quota in dict.fromkeys(patch.name for patch in asked)
    ]
    writes += prepared_writes(actor, job, applied, grounded.objects)
    _unsaid_harm(actor, offer, applied).require(confirm)
    _write_all(actor, job, writes)

    if requests:
        quotas = listed(str(each.quota) for each in requests)
        message = f"Asked an admin for more of quota {quotas}." + " The rest is applied." * bool(applied)
    else:
        message = f"Applied: {' '.join(step.message for step in applied)}"
    if waits := [step.message for step in offer.steps if step.actor == "time"]:
        message += f" Still needed: {' '.join(waits)}"
    return Applied(offer, message, tuple(requests))


def _unsaid_harm(actor: User, offer: Offer, applied: list[Step]) -> Preview:
    """A job that is only changed harms others by evicting them, if at all: it may strand its victims."""
    patches = [patch for step in applied for patch in step.patches]
    if not (patches and (offer.evicts or any(each.kind in (QUEUE.name, NAMESPACE_QUEUE.name) for each in patches))):
        return Preview(None)
    shown, said = preview_patches(actor, patches, offer.id), set(map(Harm.of_evicting, offer.evicts))
    return replace(shown, harms=[each for each in shown.harms if each not in said], cause=offer.message)


def _ask(actor: User, quota: str, patches: list[Patch], reason: str, keep: Callable[[QuotaRequest], None]) -> None:
    amounts = reduce(merged, ((patch.merge or {})["spec"] for patch in patches if patch.name == quota))
    keep(ask_for_quota(actor=actor, quota=quota, reason=reason, **amounts))


def _write_all(actor: User, job: Job, writes: list[RemedyWrite]) -> None:
    """A cluster has no transactions. If one write fails, the error and the audit log say which were made."""
    done: list[str] = []
    try:
        for write in writes:
            write.run()
            done.append(write.summary)
    except (ValidationError, StaleEdit, WrongState, ClusterDown) as error:
        if not done:
            raise
        cause = " ".join(error.messages) if isinstance(error, ValidationError) else str(error)
        raise type(error)(f"{cause} Only part of the remedy was applied. {' '.join(done)}") from None
    finally:
        if done:
            # Its tenant reads this entry. Each write has its own, for those who may see what it changed.
            after = {"changes": len(done), "whole": len(done) == len(writes)}
            tenant = tenant_of_namespace(job.namespace)
            record_change(
                actor=actor, action="remedy", kind=job.kind, name=str(job), tenant=tenant, before=None, after=after
            )
