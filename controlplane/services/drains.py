"""An admin's commands to a hero's drain. Each stays on its PodGroup or Workload until a worker has acted.

Each service raises PermissionDenied, Job.DoesNotExist, WrongState, ClusterDown, and StaleEdit if `seen_uid` is given
and the name now belongs to another job. `confirm` is the `confirmation` of what was shown. They raise Unconfirmed
if that is not what would happen now, or if it is missing and pods would be evicted.
"""

from typing import NamedTuple

import msgspec
from django.core.exceptions import ValidationError
from django.utils.crypto import salted_hmac

from controlplane.cluster.port import Cluster, ClusterError, NotFound
from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind
from controlplane.runtime.drains.workload_status import as_conditions, with_conditions
from controlplane.selectors.drains import get_hero
from controlplane.selectors.tenants import tenant_of_namespace
from controlplane.services.audit import record_change
from controlplane.services.commands import Commanded, wait_for
from controlplane.services.errors import StaleEdit, Unconfirmed, WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.writing import despite_conflicts, reaching_cluster
from scheduler.kueue.manifests import WORKLOAD
from scheduler.manifests.kinds import POD_GROUP, Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DRAIN_COMMAND
from scheduler.plan.drains import UNDER_WAY, DomainChoice, victims_text
from scheduler.reasons.base import counted, listed

#: The states in which a hero gets no drain until time passes or an admin acts.
RETRIABLE = ("cooling-off", "exhausted", "cancelled")

_MOST_NAMED = 10


class _DrainEffect(NamedTuple):
    summary: str
    confirmation: str


def start_drain(
    *, actor: User, namespace: str, name: str, domain: str = "", seen_uid: str = "", confirm: str = ""
) -> Commanded[Job]:
    """Of `domain`, or else the cheapest. Raises ValidationError for a domain that is not among the hero's choices."""
    hero = _hero(actor, namespace, name, seen_uid, "start")
    return _command(actor, hero, "start", _agreed(hero, choice_for(hero, domain), confirm))


def cancel_drain(*, actor: User, namespace: str, name: str, seen_uid: str = "", confirm: str = "") -> Commanded[Job]:
    """Its nodes are released. The hero gets no other drain until an admin starts or retries one."""
    hero = _hero(actor, namespace, name, seen_uid, "cancel")
    require_under_way(hero)
    if confirm not in ("", confirmation_of(hero)):
        message = f"That drain has ended. Another is under way for {hero.title}, of {hero.drain['domain']}."
        raise Unconfirmed(_DrainEffect(message, confirmation_of(hero)), asked_before=False)
    return _command(actor, hero, "cancel", _plan(hero, None))


def retry_drain(*, actor: User, namespace: str, name: str, seen_uid: str = "", confirm: str = "") -> Commanded[Job]:
    """Forgets the hero's failures and its cool-off, and drains the cheapest domain if any can be cleared."""
    hero = _hero(actor, namespace, name, seen_uid, "retry")
    require_retriable(hero)
    return _command(actor, hero, "retry", _agreed(hero, cheapest(hero), confirm))


def cheapest(hero: Job) -> Json | None:
    return next(iter(hero.drain["choices"]), None)


def confirmation_of(hero: Job, choice: Json | None = None) -> str:
    """Of clearing that domain. Without one: of the drain under way, or else of there being none to start."""
    return salted_hmac("drain", f"{hero.uid}:{_plan(hero, choice)}", algorithm="sha256").hexdigest()[:16]


def _plan(hero: Job, choice: Json | None) -> str:
    """As a command names it, so that the scheduler too does nothing else."""
    if choice:
        return f"{choice['domain']}:{victims_text(msgspec.convert(choice, DomainChoice))}"
    if hero.drain_state in UNDER_WAY:
        return f"{hero.drain['domain']}:{int(hero.drain['started_at'] or 0)}"
    return ":none"


def _agreed(hero: Job, choice: Json | None, confirm: str) -> str:
    due, victims = confirmation_of(hero, choice), choice["victims"] if choice else []
    if confirm == due or not (confirm or victims):
        return _plan(hero, choice)
    effect = "No domain can be cleared now."
    if choice:
        names = [f"{each['namespace']}/{each['name']}" for each in victims[:_MOST_NAMED]]
        names += [counted(len(victims) - _MOST_NAMED, "other job")] * (len(victims) > _MOST_NAMED)
        whom = f"{counted(choice['pods'], 'pod')} of {listed(names)}" if names else "nobody"
        effect = f"Draining {choice['domain']} would evict {whom}."
    raise Unconfirmed(_DrainEffect(effect, due), asked_before=bool(confirm))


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


def _command(actor: User, hero: Job, verb: str, plan: str) -> Commanded[Job]:
    command = f"{verb}:{plan}"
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
        after=before | {"command": command.rpartition(":")[0].rstrip(":")},
    )
    return _await_scheduler(cluster, hero)


def _annotate(cluster: Cluster, hero: Job, command: str) -> None:
    """The version keeps two admins from replacing each other's command. A status write changes it too, so retry."""
    kind = _keeper(hero)

    def attempt() -> None:
        live = cluster.get(kind, hero.namespace, hero.group)
        if hero.kind == kind.name and live["metadata"]["uid"] != hero.uid:
            raise _replaced(hero)
        if (pending := _pending(kind, live)) and pending != command:
            raise WrongState(
                f"The scheduler has yet to act on the command {pending.partition(':')[0][:80]!r} for {hero.title}."
            )
        cluster.patch(kind, hero.namespace, hero.group, _with_command(kind, live, command), status=kind is WORKLOAD)

    try:
        despite_conflicts(attempt, StaleEdit(f"The {kind.name} of {hero.title} keeps changing. Try again."))
    except NotFound:
        raise Job.DoesNotExist(f"The {kind.name} of {hero.title} has been deleted.") from None


def _await_scheduler(cluster: Cluster, hero: Job) -> Commanded[Job]:
    """Waits for the mirror too, so that the next page shows the outcome."""
    done = False

    def look() -> Job:
        nonlocal done
        done = done or _taken_up(cluster, hero)
        return Job.objects.filter(key=hero.key).first() or hero

    row, _ = wait_for(look, lambda row: done and row.drain_state != hero.drain_state)
    return Commanded(row, done)


def _taken_up(cluster: Cluster, hero: Job) -> bool:
    try:
        return not _pending(_keeper(hero), cluster.get(_keeper(hero), hero.namespace, hero.group))
    except ClusterError:
        return False  # The command is stored, which is all that can be said.


def _keeper(hero: Job) -> Kind:
    """The kind of object that keeps its drain's record."""
    return WORKLOAD if hero.kind == JobKind.WORKLOAD else POD_GROUP


def _with_command(kind: Kind, live: Json, command: str) -> Json:
    if kind is WORKLOAD:
        return with_conditions(live, as_conditions({DRAIN_COMMAND: command}))
    return {
        "metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "annotations": {DRAIN_COMMAND: command}}
    }


def _pending(kind: Kind, live: Json) -> str:
    if kind is WORKLOAD:
        conditions = live.get("status", {}).get("conditions") or ()
        return next((str(each["message"]) for each in conditions if each["type"] == DRAIN_COMMAND), "")
    return str((live["metadata"].get("annotations") or {}).get(DRAIN_COMMAND, ""))


def _replaced(hero: Job) -> StaleEdit:
    return StaleEdit(f"{hero.title} was deleted, and another job has its name now. Look at that one before you act.")
