"""Where a user may send a job: what the submit forms offer. The service checks it again."""

from collections.abc import Sequence
from dataclasses import dataclass

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.selectors.scope import tenants_of
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.tenants import list_tenants
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.queues.references import IN_NAMESPACE


@dataclass(frozen=True, slots=True)
class Places:
    #: From a job's `queue` to its label. The first is the likeliest.
    queues: dict[str, str]
    #: These two are None for an admin who may name any.
    namespaces: list[str] | None = None
    priority_classes: list[str] | None = None

    @property
    def namespace(self) -> str:
        return self.namespaces[0] if self.namespaces else "default"

    @property
    def queue(self) -> str:
        return next(iter(self.queues), DEFAULT_QUEUE)


def places_for(actor: User, tenant: str = "") -> Places:
    """Only those of `tenant`, if the actor may submit for one of that name."""
    allowed = list_tenants(actor=actor) if actor.is_admin else tenants_of(actor)
    teams, queues = list(allowed.filter(name=tenant)), list_queues(actor=actor)
    if not teams and actor.is_admin:
        return Places(_leaves(list(queues), {DEFAULT_QUEUE}))
    teams = teams or list(allowed)
    defaults = {quota.name for team in teams for quota in team.quotas.all() if quota.is_default}
    return Places(
        _leaves(list(queues.filter(tenant__in=[team.name for team in teams])), defaults),
        [name for team in teams for name in team.namespace_names],
        sorted({name for team in teams for name in team.priority_classes}),
    )


def _leaves(queues: Sequence[Queue], defaults: set[str]) -> dict[str, str]:
    """Only a queue without children takes jobs."""
    parents, labels = {ROOT_QUEUE, *(queue.parent for queue in queues)}, dict[str, str]()
    for queue in sorted(queues, key=lambda each: (bool(_obstacle(each)), each.key not in defaults)):
        if queue.key not in parents:
            reference = IN_NAMESPACE + queue.name if queue.namespace else queue.name
            labels.setdefault(reference, f"{reference} ({why})" if (why := _obstacle(queue)) else reference)
    return labels


def _obstacle(queue: Queue) -> str:
    return queue.state.lower() if queue.state != "Open" else "not ready" if queue.ready is False else ""
