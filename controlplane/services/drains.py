"""An admin's commands to a hero's drain. Each is an annotation on its PodGroup until the scheduler has acted.

Each service raises PermissionDenied, Job.DoesNotExist, WrongState, ClusterDown, and StaleEdit if `seen_uid` is given
and the name now belongs to another job.
"""

import time

from django.core.exceptions import ValidationError

from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind
from controlplane.selectors.drains import get_hero
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.services import commands
from controlplane.services.audit import record_change
from controlplane.services.commands import Commanded
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.kinds import POD_GROUP
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DRAIN_COMMAND
from scheduler.plan.drains import UNDER_WAY

#: The states in which a hero gets no drain until time passes or an admin acts.
RETRIABLE = ("cooling-off", "exhausted", "cancelled")

_WRITE_ATTEMPTS = 5
_LOOK_EVERY_S = 0.05


def start_drain(*, actor: User, namespace: str, name: str, domain: str = "", seen_uid: str = "") -> Commanded[Job]:
    """Of `domain`, or else the cheapest. Raises ValidationError for a domain that is not among the hero's choices."""
    hero = _hero(actor, namespace, name, seen_uid, "start")
    choice_for(hero, domain)
    return _command(actor, hero, "start", domain)


def cancel_drain(*, actor: User, namespace: str, name: str, seen_uid: str = "") -> Commanded[Job]:
    """Its nodes are released. The hero gets no other drain until an admin starts or retries one."""
    hero = _hero(actor, namespace, name, seen_uid, "cancel")
    require_under_way(hero)
    return _command(actor, hero, "cancel")


def retry_drain(*, actor: User, namespace: str, name: str, seen_uid: str = "") -> Commanded[Job]:
    """Forgets the hero's timeouts and its cool-off, so that it drains again as soon as it qualifies."""
    hero = _hero(actor, namespace, name, seen_uid, "retry")
    require_retriable(hero)
    return _command(actor, hero, "retry")


def choice_for(hero: Job, domain: str) -> Json:
    """What `start_drain` would clear, as a `DomainChoice`, or else its refusal."""
    if hero.drain_state in UNDER_WAY:
        raise WrongState(f"{hero.drain['domain']} is being drained for {hero.title} already. Cancel that drain first.")
    choices: dict[str, Json] = {each["domain"]: each for each in hero.drain["choices"]}
    if not choices:
        raise WrongState(f"No domain can be cleared for {hero.title} now. {hero.drain['note']}")
    if domain and domain not in choices:
        raise ValidationError({"domain": f"That domain is no candidate now. Choose one of: {', '.join(choices)}."})
    return choices[domain or next(iter(choices))]


def require_under_way(hero: Job) -> None:
    if hero.drain_state not in UNDER_WAY:
        raise WrongState(f"No drain is under way for {hero.title}, so there is nothing to cancel.")


def require_retriable(hero: Job) -> None:
    if hero.drain_state not in RETRIABLE:
        raise WrongState(f"No timeout or cancellation holds {hero.title} back, so there is nothing to retry.")


def _hero(actor: User, namespace: str, name: str, seen_uid: str, verb: str) -> Job:
    require_admin(actor, f"{verb} drains")
    hero = get_hero(actor=actor, namespace=namespace, name=name)
    if seen_uid and seen_uid != hero.uid:
        raise _replaced(hero)
    return hero


def _command(actor: User, hero: Job, verb: str, domain: str = "") -> Commanded[Job]:
    command = f"{verb}:{domain}" if domain else verb
    with reaching_cluster() as cluster:
        _annotate(cluster, hero, command)
    before = {field: hero.drain[field] for field in ("state", "domain", "attempts")}
    record_change(
        actor=actor,
        action=verb,
        kind="Drain",
        name=f"{hero.namespace}/{hero.title}",
        tenant=tenant_of_namespace(hero.namespace),
        before=before,
        after=before | {"command": command},
    )
    return _await_scheduler(cluster, hero)


def _annotate(cluster: Cluster, hero: Job, command: str) -> None:
    """The version keeps two admins from replacing each other's command. A status write changes it too, so retry."""
    for _ in range(_WRITE_ATTEMPTS):
        try:
            meta = cluster.get(POD_GROUP, hero.namespace, hero.group)["metadata"]
            if hero.kind == JobKind.POD_GROUP and meta["uid"] != hero.uid:
                raise _replaced(hero)
            if (pending := _pending(meta)) and pending != command:
                raise WrongState(f"The scheduler has yet to act on the command {pending[:80]!r} for {hero.title}.")
            merge = {"resourceVersion": meta["resourceVersion"], "annotations": {DRAIN_COMMAND: command}}
            cluster.patch(POD_GROUP, hero.namespace, hero.group, {"metadata": merge})
            return
        except NotFound:
            raise Job.DoesNotExist(f"The PodGroup of {hero.title} has been deleted.") from None
        except Conflict:
            continue
    raise StaleEdit(f"The PodGroup of {hero.title} keeps changing. Try again.")


def _await_scheduler(cluster: Cluster, hero: Job) -> Commanded[Job]:
    """Waits for the mirror too, so that the next page shows the outcome."""
    deadline, done = time.monotonic() + commands.PATIENCE_S, False
    while True:
        done = done or _taken_up(cluster, hero)
        row = Job.objects.filter(key=hero.key).first() or hero
        if (done and row.drain_state != hero.drain_state) or time.monotonic() >= deadline:
            return Commanded(row, done)
        time.sleep(_LOOK_EVERY_S)


def _taken_up(cluster: Cluster, hero: Job) -> bool:
    try:
        return not _pending(cluster.get(POD_GROUP, hero.namespace, hero.group)["metadata"])
    except ClusterError:
        return False  # The command is stored, which is all that can be said.


def _pending(meta: Json) -> str:
    return str((meta.get("annotations") or {}).get(DRAIN_COMMAND, ""))


def _replaced(hero: Job) -> StaleEdit:
    return StaleEdit(f"{hero.title} was deleted, and another job has its name now. Look at that one before you act.")
