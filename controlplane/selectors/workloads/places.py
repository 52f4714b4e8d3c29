"""Where a user may send a job: what the submit forms offer. The service checks it again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.selectors.scope import tenants_of
from controlplane.selectors.sharing.queues import list_queues
from controlplane.selectors.tenants import list_tenants
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE
from scheduler.queues.references import IN_NAMESPACE, is_namespaced


@dataclass(frozen=True, slots=True)
class Places:
    #: From a job's `queue` to its label. The first is the likeliest.
    queues: dict[str, str]
    #: For a queue that only some namespaces may use, those.
    only_from: dict[str, list[str]]
    #: These two are None for an admin who may name any.
    namespaces: list[str] | None = None
    priority_classes: list[str] | None = None

    @property
    def namespace(self) -> str:
        return self.namespaces[0] if self.namespaces else "default"

    @property
    def queue(self) -> str:
        usable = (each for each in self.queues if self.namespace in self.only_from.get(each, [self.namespace]))
        return next(usable, DEFAULT_QUEUE)


def places_for(actor: User, tenant: str = "") -> Places:
    """Only those of `tenant`, if the actor may submit for one of that name."""
    allowed = list_tenants(actor=actor) if actor.is_admin else tenants_of(actor)
    named, queues = list(allowed.filter(name=tenant)), list_queues(actor=actor)
    teams = named or list(allowed)
    defaults = {quota.name for team in teams for quota in team.quotas.all() if quota.is_default}
    namespaces = {team.name: team.namespace_names for team in teams}
    if not named and actor.is_admin:
        return Places(*_leaves(list(queues), {DEFAULT_QUEUE, *defaults}, namespaces))
    return Places(
        *_leaves(list(queues.filter(tenant__in=namespaces)), defaults, namespaces),
        [name for names in namespaces.values() for name in names],
        sorted({name for team in teams for name in team.priority_classes}),
    )


def _leaves(
    queues: Sequence[Queue], defaults: set[str], namespaces: Mapping[str, list[str]]
) -> tuple[dict[str, str], dict[str, list[str]]]:
    """A queue takes jobs unless it has children of its own kind. `namespaces` are by tenant."""
    parents = {ROOT_QUEUE, *(each.parent for each in queues if bool(each.namespace) == is_namespaced(each.parent))}
    labels, only_from = dict[str, str](), dict[str, list[str]]()
    for queue in sorted(queues, key=lambda each: (bool(_obstacle(each)), each.key not in defaults)):
        if queue.key not in parents:
            reference = IN_NAMESPACE + queue.name if queue.namespace else queue.name
            labels.setdefault(reference, f"{reference} ({why})" if (why := _obstacle(queue)) else reference)
            if users := [queue.namespace] if queue.namespace else namespaces.get(queue.tenant):
                only_from.setdefault(reference, []).extend(users)
    return labels, only_from


def _obstacle(queue: Queue) -> str:
    return queue.state.lower() if queue.state != "Open" else "not ready" if queue.ready is False else ""
