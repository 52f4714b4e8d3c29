"""An admin takes a node out of service, or puts it back. Its running pods stay either way.

Each service raises PermissionDenied, Node.DoesNotExist, StaleEdit and ClusterDown. A node that is as asked already is
left alone. Closing one raises Unconfirmed if that would strand or evict jobs, unless `confirm` is that Preview's.
"""

from collections.abc import Callable

from django.core.exceptions import ValidationError

from controlplane.cluster.port import NotFound
from controlplane.cluster.quarantine import quarantining, releasing
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobState, Node
from controlplane.db.mirror.tables import storable_text
from controlplane.selectors.hardware.nodes import get_node
from controlplane.services.audit import record_change
from controlplane.services.commands import Commanded, wait_for
from controlplane.services.errors import StaleEdit
from controlplane.services.permissions import require_admin
from controlplane.services.sharing.previews import preview_patches
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.explain.answers import Patch
from scheduler.manifests.kinds import NODE
from scheduler.manifests.meta import Json
from scheduler.manifests.names import QUARANTINE, QUARANTINE_REASON
from scheduler.manifests.node_history import MOST_TEXT


def cordon_node(*, actor: User, name: str, confirm: str = "") -> Commanded[Node]:
    require_admin(actor, "cordon nodes")
    if not get_node(actor=actor, name=name).cordoned:
        _require_confirmed(actor, name, {"unschedulable": True}, confirm)
    return _change(actor, name, "cordon", {"cordoned": True}, lambda _: {"spec": {"unschedulable": True}})


def uncordon_node(*, actor: User, name: str) -> Commanded[Node]:
    return _change(actor, name, "uncordon", {"cordoned": False}, lambda _: {"spec": {"unschedulable": None}})


def quarantine_node(*, actor: User, name: str, reason: str = "", confirm: str = "") -> Commanded[Node]:
    """Raises ValidationError for a reason that is too long."""
    require_admin(actor, "quarantine nodes")
    if len(reason := reason.strip()) > MOST_TEXT:
        raise ValidationError({"reason": f"Give the reason in at most {MOST_TEXT} characters."})
    if not (node := get_node(actor=actor, name=name)).quarantined:
        _require_confirmed(
            actor, name, {"taints": [*node.taints, {"key": QUARANTINE, "effect": "NoSchedule"}]}, confirm
        )
    reason = reason or f"Quarantined by {actor.get_username()}."
    return _change(actor, name, "quarantine", {"quarantined": True}, lambda live: quarantining(live, "admin", reason))


def release_node(*, actor: User, name: str) -> Commanded[Node]:
    return _change(actor, name, "release", {"quarantined": False}, releasing)


def _require_confirmed(actor: User, name: str, spec: Json, confirm: str) -> None:
    """Only a job that waits can be stranded, or claim other room."""
    if Job.objects.filter(state=JobState.WAITING).exists():
        preview_patches(actor, [Patch(NODE.name, "", name, merge={"spec": spec})], name).require(confirm)


def _change(actor: User, name: str, verb: str, wanted: Json, merge: Callable[[Json], Json]) -> Commanded[Node]:
    require_admin(actor, f"{verb} nodes")
    node = get_node(actor=actor, name=name)

    def attempt() -> tuple[Json, Json]:
        try:
            live = cluster.get(NODE, "", name)
            return live, live if wanted.items() <= _marks(live).items() else cluster.patch(NODE, "", name, merge(live))
        except NotFound:
            raise Node.DoesNotExist(f"The node {name} has been deleted.") from None

    with reaching_cluster() as cluster:
        old, new = despite_conflicts(attempt, StaleEdit(f"The node {name} keeps changing. Try again."))
    if new is not old:
        record_change(
            actor=actor, action=verb, kind=NODE.name, name=name, tenant=None, before=_marks(old), after=_marks(new)
        )
    row, done = wait_for(Node.objects.filter(key=node.key, **wanted).first, bool)
    return Commanded(row or node, done)


def _marks(node: Json) -> Json:
    spec, noted = node.get("spec") or {}, node["metadata"].get("annotations") or {}
    return {
        "cordoned": bool(spec.get("unschedulable")),
        "quarantined": any(each.get("key") == QUARANTINE for each in spec.get("taints") or ()),
        "reason": storable_text(noted.get(QUARANTINE_REASON, "")),
    }
