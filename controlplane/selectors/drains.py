"""Heroes with their drains, and the history of drains."""

from django.db.models import Case, QuerySet, When

from controlplane.db.accounts.models import User
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import Job
from controlplane.selectors.redaction import LazyRedactor, own_victims, redacted
from controlplane.selectors.scope import matching, visible
from controlplane.selectors.workloads.jobs import list_jobs
from scheduler.plan.drains import UNDER_WAY


def list_heroes(*, actor: User, state: str = "", namespace: str = "") -> QuerySet[Job]:
    """Those that wait or have a drain under way: the latter first, then the oldest. `state` is the drain's."""
    heroes = matching(list_jobs(actor=actor, namespace=namespace).filter(drain_state__gt=""), drain_state=state)
    return heroes.order_by(Case(When(drain_state__in=UNDER_WAY, then=0), default=1), "created_at", "key")


def get_hero(*, actor: User, namespace: str, name: str) -> Job:
    """`name` is its PodGroup's, which is never ambiguous, or else its own or its owner's. Raises Job.DoesNotExist."""
    heroes = list_heroes(actor=actor).filter(namespace=namespace)
    for field in ("group", "name", "known_as"):
        if name and (hero := heroes.filter(**{field: name}).first()):
            return hero
    raise Job.DoesNotExist(f"No hero {name} waits in namespace {namespace}.")


def drain_history(*, actor: User, namespace: str = "", name: str = "", outcome: str = "") -> QuerySet[Drain]:
    """Newest first."""
    return redacted(
        matching(visible(Drain, actor), namespace=namespace, name=name, outcome=outcome), actor, _hide_others
    )


def _hide_others(drain: Drain, lazy: LazyRedactor) -> None:
    redactor = lazy().for_queue(drain.queue)
    drain.victims = own_victims(drain.victims, drain.namespace, redactor)
    drain.message = redactor.prose(drain.message)
