"""An owner asks for another quota, and an admin decides.

Each service raises PermissionDenied, ValidationError, a model's DoesNotExist, or WrongState if the request is no
longer pending.
"""

from collections.abc import Mapping
from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue, quantities_of
from controlplane.db.tenants.models import AMOUNT_FIELDS, QuotaRequest, RequestState
from controlplane.selectors.gpu_models import gpu_model
from controlplane.selectors.tenants import get_quota, get_quota_request
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import Problems, checked_text
from controlplane.services.errors import WrongState
from controlplane.services.model_names import with_known_models
from controlplane.services.permissions import require_admin, require_owner
from controlplane.services.quantities import parse_quantities
from controlplane.services.sharing import queue_store, queue_writes
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.amounts import excess, parse_amounts
from scheduler.manifests.gpus import ONE, is_model, whole_gpus
from scheduler.manifests.meta import Json
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_quantity

MAX_TEXT = 2000
#: Longer than the cluster's calls in an approval can take.
HOLD = timedelta(minutes=5)


def ask_for_quota(
    *,
    actor: User,
    quota: str,
    reason: str,
    capability: Mapping[str, object] | None = None,
    deserved: Mapping[str, object] | None = None,
    guarantee: Mapping[str, object] | None = None,
) -> QuotaRequest:
    """The amounts are the new totals; those that the quota has already are dropped. A quota has one pending at most."""
    request = QuotaRequest(quota=get_quota(actor=actor, name=quota), requested_by=actor)
    require_owner(actor, request.tenant, "ask for quota")
    if not (queue := request.quota.queue):
        raise WrongState(f"The Queue {quota} has been deleted. Ask an admin to make it again.")
    with Problems() as problems:
        with problems.field("reason"):
            request.reason = checked_text(reason, MAX_TEXT, required=True)
        for field, given in zip(AMOUNT_FIELDS, (capability, deserved, guarantee), strict=True):
            with problems.field(field):
                wanted = with_known_models(parse_quantities(given or {}), queue.named)
                same = parse_amounts(wanted, field).items() & getattr(queue, field).items()
                setattr(request, field, {each: wanted[each] for each in wanted if each not in dict(same)})
    _check_amounts(request, queue)
    try:
        with transaction.atomic():
            request.save()
            _record(actor, "create", request, None, _values(request))
    except IntegrityError:
        raise WrongState(f"A request for {quota} is pending already. Withdraw it to ask for something else.") from None
    return request


def withdraw_request(*, actor: User, pk: int) -> QuotaRequest:
    request = get_quota_request(actor=actor, pk=pk)
    require_owner(actor, request.tenant, "withdraw a request")
    return _close(actor, request, _undecided(pk), "withdraw", RequestState.WITHDRAWN, "")


def decline_request(*, actor: User, pk: int, note: str = "") -> QuotaRequest:
    request, note = _for_decision(actor, pk, note)
    return _close(actor, request, _undecided(pk), "decline", RequestState.DECLINED, note)


def approve_request(*, actor: User, pk: int, note: str = "") -> QuotaRequest:
    """Writes the amounts to the Queue. If that fails, also with StaleEdit or ClusterDown, the request stays pending."""
    request, note = _for_decision(actor, pk, note)
    until = timezone.now() + HOLD
    if not _undecided(pk).update(held_until=until):
        raise _not_pending(pk)
    held = QuotaRequest.objects.filter(pk=pk, state=RequestState.PENDING, held_until=until)
    try:
        _grant(actor, request)
        return _close(actor, request, held, "approve", RequestState.APPROVED, note)
    finally:
        held.update(held_until=None)


def _check_amounts(request: QuotaRequest, queue: Queue) -> None:
    """Only against each other: what the parent has left is not the tenant's to know."""
    if not any(getattr(request, field) for field in AMOUNT_FIELDS):
        raise ValidationError("That is what the quota has already. Change at least one amount.")
    then = {field: getattr(queue, field) | parse_amounts(getattr(request, field), field) for field in AMOUNT_FIELDS}
    with Problems() as problems:
        for lower, upper in (("guarantee", "deserved"), ("deserved", "capability")):
            for resource in excess(then[lower], then[upper]):
                with problems.field(upper):
                    if upper == "deserved" or resource in then[upper]:
                        least = to_quantity(resource, then[lower][resource])
                        raise ValidationError(f"{resource}: the {lower} would be above it; ask for {least} or more.")
        for key in filter(is_model, request.capability):
            model, wanted = gpu_model(key.removeprefix(MODEL_KEY)), then["capability"][key]
            total = then["capability"].get(model.resource)
            with problems.field("capability"):
                if model.labels and total is not None and wanted > max(total * ONE, queue.capability.get(key, 0)):
                    raise ValidationError(
                        f"{model.name}: the capability of all GPUs would still be {total}; "
                        f"ask for {whole_gpus(wanted)} or more of {model.resource} too."
                    )


def _grant(actor: User, request: QuotaRequest) -> None:
    """On top of the Queue as it is now, so that other edits since the request stay."""

    def settings(live: Json) -> Json:
        amounts = quantities_of(request.applied_to(live.get("spec") or {}))
        return {field: amounts[field] for field in AMOUNT_FIELDS if getattr(request, field)}

    name = request.quota.name
    with reaching_cluster() as cluster:
        if not (live := queue_store.find(cluster, name)):
            raise WrongState(f"The Queue {name} has been deleted. Save the quota's amounts to make it again.")
    queue_writes.update(actor, queue_store.mirror(live), None, settings)


def _for_decision(actor: User, pk: int, note: str) -> tuple[QuotaRequest, str]:
    request = get_quota_request(actor=actor, pk=pk)
    require_admin(actor, "decide on quota requests")
    with Problems() as problems, problems.field("note"):
        note = checked_text(note, MAX_TEXT)
    return request, note


def _undecided(pk: int) -> QuerySet[QuotaRequest]:
    free = Q(held_until=None) | Q(held_until__lt=timezone.now())
    return QuotaRequest.objects.filter(free, pk=pk, state=RequestState.PENDING)


def _not_pending(pk: int) -> WrongState:
    state = QuotaRequest.objects.get(pk=pk).state
    return WrongState(f"Request {pk} is {'being approved' if state == RequestState.PENDING else state} already.")


@transaction.atomic
def _close(
    actor: User, request: QuotaRequest, still_open: QuerySet[QuotaRequest], action: str, state: str, note: str
) -> QuotaRequest:
    decision = {"state": state, "decided_by": actor, "decided_at": timezone.now(), "decision_note": note}
    if not still_open.update(**decision, held_until=None):
        raise _not_pending(request.pk)
    closed = get_quota_request(actor=actor, pk=request.pk)
    _record(actor, action, closed, _values(request), _values(closed))
    return closed


def _values(request: QuotaRequest) -> Values:
    return {field: getattr(request, field) for field in (*AMOUNT_FIELDS, "reason", "state", "decision_note")}


def _record(actor: User, action: str, request: QuotaRequest, before: Values | None, after: Values | None) -> None:
    name, tenant = str(request), request.tenant
    record_change(actor=actor, action=action, kind="QuotaRequest", name=name, tenant=tenant, before=before, after=after)
