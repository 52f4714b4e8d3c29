"""An owner asks for another quota, and an admin decides.

Each service raises PermissionDenied, ValidationError, a model's DoesNotExist, or WrongState if the request is no
longer pending.
"""

from collections.abc import Mapping

from django.core.exceptions import ValidationError
from django.db import IntegrityError

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue, quantities_of
from controlplane.db.tenants.models import AMOUNT_FIELDS, QuotaRequest
from controlplane.selectors.gpu_models import gpu_model
from controlplane.selectors.scope import sees_all
from controlplane.selectors.tenants import get_quota, get_quota_request
from controlplane.services.checks import Problems, checked_text
from controlplane.services.errors import WrongState
from controlplane.services.model_names import with_known_models
from controlplane.services.permissions import require_owner
from controlplane.services.quantities import parse_quantities
from controlplane.services.sharing import queue_store, queue_writes
from controlplane.services.sharing.previews import Preview, as_admin, preview, told_to
from controlplane.services.tenancy import deciding
from controlplane.services.tenancy.deciding import MAX_TEXT
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.amounts import excess, parse_amounts
from scheduler.manifests.gpus import ONE, is_model, whole_gpus
from scheduler.manifests.meta import Json
from scheduler.manifests.names import MODEL_KEY
from scheduler.manifests.quantity import to_quantity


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
        return deciding.submit(actor, request)
    except IntegrityError:
        raise WrongState(f"A request for {quota} is pending already. Withdraw it to ask for something else.") from None


def withdraw_request(*, actor: User, pk: int) -> QuotaRequest:
    return deciding.withdraw(actor, get_quota_request(actor=actor, pk=pk))


def decline_request(*, actor: User, pk: int, note: str = "") -> QuotaRequest:
    return deciding.decline(actor, get_quota_request(actor=actor, pk=pk), note)


def approve_request(*, actor: User, pk: int, note: str = "") -> QuotaRequest:
    """Writes the amounts to the Queue. If that fails, also with StaleEdit or ClusterDown, the request stays pending."""
    request = get_quota_request(actor=actor, pk=pk)
    return deciding.approve(actor, request, note, lambda: _grant(actor, request))


def preview_approval(*, actor: User, pk: int) -> Preview:
    """For those who may decide or watch, and the tenant's owners. It raises what `approve_request` would."""
    request = get_quota_request(actor=actor, pk=pk)
    if not sees_all(actor):
        require_owner(actor, request.tenant, "try a request")
    with told_to(actor, request.quota.name):
        return preview(actor, lambda: approve_request(actor=as_admin(actor), pk=pk))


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
