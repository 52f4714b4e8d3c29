"""An owner asks for nodes to be reserved for one of its quotas, and an admin decides.

Each service raises PermissionDenied, ValidationError, a model's DoesNotExist, or WrongState if the request is no
longer pending.
"""

from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import HyperNode, Reservation
from controlplane.db.tenants.models import RequestState, ReservationRequest
from controlplane.selectors.hardware.nodes import list_nodes
from controlplane.selectors.scope import sees_all
from controlplane.selectors.tenants import get_quota
from controlplane.selectors.time.reservations import get_reservation_request
from controlplane.services.checks import Problems, checked_text
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_owner
from controlplane.services.tenancy import deciding
from controlplane.services.time import reservations
from controlplane.services.time.reservation_settings import ReservationSettings, spec_with
from controlplane.services.writing import find_object, reaching_cluster
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import RESERVATION
from scheduler.manifests.meta import Json
from scheduler.manifests.names import RESERVATION_REQUEST
from scheduler.manifests.selectors import matches, requirements_of
from scheduler.manifests.time.reservation import ReservationSpec
from scheduler.reasons.base import counted

#: The settings that are a tenant's to ask for. The others are the admin's to add.
ASKABLE = ("nodes", "node_selector", "hyper_node", "count", "start", "end")
MOST_PENDING = 20


def ask_for_reservation(*, actor: User, quota: str, reason: str, settings: ReservationSettings) -> ReservationRequest:
    """`settings` are among `ASKABLE`. Nothing is reserved until an admin approves."""
    request = ReservationRequest(quota=get_quota(actor=actor, name=quota), requested_by=actor)
    require_owner(actor, request.tenant, "ask for a reservation")
    if others := sorted(settings.keys() - set(ASKABLE)):
        raise ValidationError(f"{others[0][:80]} cannot be asked for. Give only: {', '.join(ASKABLE)}.")
    with Problems() as problems, problems.field("reason"):
        request.reason = checked_text(reason, deciding.MAX_TEXT, required=True)
    request.spec = spec_with(settings)
    _check_nodes(actor, convert(request.spec, ReservationSpec))
    pending = ReservationRequest.objects.filter(quota__tenant=request.tenant, state=RequestState.PENDING)
    if pending.filter(quota=request.quota, spec=request.spec).exists():
        raise WrongState("The same request is pending already.")
    if pending.count() >= MOST_PENDING:
        raise WrongState(f"{MOST_PENDING} requests for reservations are pending already. Withdraw one first.")
    return deciding.submit(actor, request)


def withdraw_reservation_request(*, actor: User, pk: int) -> ReservationRequest:
    return deciding.withdraw(actor, get_reservation_request(actor=actor, pk=pk))


def decline_reservation_request(*, actor: User, pk: int, note: str = "") -> ReservationRequest:
    return deciding.decline(actor, get_reservation_request(actor=actor, pk=pk), note)


def approve_reservation_request(
    *, actor: User, pk: int, note: str = "", evict: bool = False, lead_time: str = "", confirm: str = ""
) -> ReservationRequest:
    """Makes the Reservation `reservation_name`. If that fails, even as Unconfirmed, the request stays pending."""
    request = get_reservation_request(actor=actor, pk=pk)

    def grant() -> None:
        document = _document(request, {"evict": evict, "lead_time": lead_time})
        with reaching_cluster() as cluster:
            made = find_object(cluster, RESERVATION, request.reservation_name)
        # An approval whose answer was lost may have made it.
        if (
            not made
            or not document["metadata"]["annotations"].items() <= made["metadata"].get("annotations", {}).items()
        ):
            reservations.store_new(actor, document, confirm)

    return deciding.approve(actor, request, note, grant)


def try_reservation_request(*, actor: User, pk: int) -> Reservation:
    """What approving it now would give, as from `try_reservation`. It is for admins and viewers."""
    request = get_reservation_request(actor=actor, pk=pk)
    if not sees_all(actor):
        raise PermissionDenied("Only an admin or a viewer can see who is in a request's way.")
    return reservations.rehearsed(_document(request, {}))


def _document(request: ReservationRequest, settings: ReservationSettings) -> Json:
    if request.end <= timezone.now():
        raise ValidationError("The time that it asks for has passed. Decline it.")
    metadata = {"name": request.reservation_name, "annotations": {RESERVATION_REQUEST: request.created_at.isoformat()}}
    return {"metadata": metadata, "spec": spec_with({**settings, "queues": [request.quota.name]}, request.spec)}


def _check_nodes(actor: User, spec: ReservationSpec) -> None:
    """Against the nodes as the actor sees them. Whether they are free then is for the approval to find."""
    nodes = list_nodes(actor=actor)
    if spec.node_selector:
        requirements = requirements_of(spec.node_selector)
        if not (found := sum(matches(requirements, node.labels) for node in nodes)):
            raise ValidationError({"node_selector": "It matches no node."})
    elif spec.hyper_node:
        if not (found := sum(HyperNode.objects.filter(key=spec.hyper_node).values_list("node_count", flat=True))):
            raise ValidationError({"hyper_node": f"There is no HyperNode named {spec.hyper_node} that holds a node."})
    elif missing := sorted(set(spec.nodes) - set(nodes.values_list("key", flat=True))):
        raise ValidationError({"nodes": f"The cluster has no node named {missing[0]}."})
    else:
        found = len(spec.nodes)
    if spec.count and spec.count > found:
        raise ValidationError({"count": f"It is {spec.count}, of only {counted(found, 'node')}."})
