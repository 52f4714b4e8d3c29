"""What approving a quota request would do to everybody else, by the engine's own rules."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from django.core.exceptions import PermissionDenied
from django.db.models import Count

from controlplane.admission.queues import queue_problems
from controlplane.db.accounts.models import User
from controlplane.db.mirror import models
from controlplane.db.tenants.models import QuotaRequest
from controlplane.selectors.gpu_models import cluster_models
from controlplane.selectors.json_columns import AMOUNTS, as_text
from controlplane.selectors.scope import sees_all
from scheduler.manifests.amounts import Amounts, total_of
from scheduler.manifests.codec import convert
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.names import MODEL_KEY, ROOT_QUEUE
from scheduler.manifests.quantity import to_text
from scheduler.manifests.volcano.scheduling import NamespaceQueue, Queue
from scheduler.queues.amounts import QueueAmounts
from scheduler.reasons.base import scarcest_first
from scheduler.state.queues.limits import real_limits


@dataclass(frozen=True, slots=True)
class LimitChange:
    """The most that a queue can really have of a resource. Amounts are in the scheduler's units."""

    queue: str
    tenant: str
    resource: str
    before: int
    after: int
    #: What the queue holds now, and what it is guaranteed.
    allocated: int
    guarantee: int

    @property
    def over_limit(self) -> bool:
        """It holds more than it then may."""
        return self.allocated > self.after

    def __str__(self) -> str:
        before, after = to_text(self.resource, self.before), to_text(self.resource, self.after)
        return f"The real limit of {self.queue} goes from {before} to {after} {self.resource.removeprefix(MODEL_KEY)}."


@dataclass(frozen=True, slots=True)
class Promises:
    """What the top-level queues are promised of a resource, beside what the cluster has."""

    resource: str
    total: int
    deserved_before: int
    deserved_after: int
    guaranteed_before: int
    guaranteed_after: int

    @property
    def covered(self) -> bool:
        return self.deserved_after <= self.total

    @property
    def guarantees_covered(self) -> bool:
        return self.guaranteed_after <= self.total

    def __str__(self) -> str:
        amounts = self.deserved_after, self.guaranteed_after, self.total
        deserved, guaranteed, total = (to_text(self.resource, each) for each in amounts)
        name = self.resource.removeprefix(MODEL_KEY)
        return f"Of the cluster's {total} {name}, {deserved} would be deserved and {guaranteed} guaranteed."


@dataclass(frozen=True, slots=True)
class Effect:
    #: Of the asking tenant's queues, and of all others.
    own: list[LimitChange]
    others: list[LimitChange]
    #: One for each resource in the request.
    coverage: list[Promises]
    #: Why an approval would be refused.
    problems: list[str]


def request_effect(*, actor: User, request: QuotaRequest) -> Effect:
    """Of approving it now. It names other tenants, so it raises PermissionDenied unless the actor sees them all."""
    if not sees_all(actor):
        raise PermissionDenied("Only an admin or a viewer can see the effect on other tenants.")
    return effect_of(request)


def effect_of(request: QuotaRequest) -> Effect:
    """For Django's admin, whose fields do not know who is looking."""
    rows = {row.key: row for row in models.Queue.objects.all() if not row.problem}
    before, name, tenant = dict(_structs(rows.values())), request.quota.name, request.tenant.name
    if not isinstance(old := before.get(name), Queue):
        return Effect([], [], [], [f"The Queue {name} is missing or cannot be read. Mend the quota first."])
    new = convert(_document(rows[name]) | {"spec": request.applied_to(rows[name].spec)}, Queue)
    after = before | {name: new}
    alike = models.Node.objects.values_list(as_text("allocatable")).annotate(Count("key"))
    total = total_of({name: each * count for name, each in AMOUNTS.decode(text).items()} for text, count in alike)
    # Only a model that some queue names has limits of its own.
    named = {*request.capability, *request.deserved, *request.guarantee}.union(*(row.named for row in rows.values()))
    total |= {MODEL_KEY + model: amount for model, amount in cluster_models().items() if MODEL_KEY + model in named}
    changes = list(_changes(rows, real_limits(before.values(), total), real_limits(after.values(), total)))
    resources = sorted({*request.capability, *request.deserved, *request.guarantee}, key=scarcest_first)
    (deserved, guaranteed), (will_deserve, will_be_guaranteed) = _promised(before), _promised(after)
    columns = total, deserved, will_deserve, guaranteed, will_be_guaranteed
    stored = {key: queue for key, queue in before.items() if isinstance(queue, Queue)}
    return Effect(
        own=[each for each in changes if each.tenant == tenant],
        others=[each for each in changes if each.tenant != tenant],
        coverage=[Promises(resource, *(each.get(resource, 0) for each in columns)) for resource in resources],
        problems=[str(each) for each in queue_problems(new, old, stored)],
    )


def _structs(rows: Iterable[models.Queue]) -> Iterator[tuple[str, Queue | NamespaceQueue]]:
    """Without the NamespaceQueues that are not Ready, which reserve nothing."""
    for row in rows:
        with suppress(ManifestError):
            if not row.namespace:
                yield row.key, convert(_document(row), Queue)
            elif row.ready is not False:
                yield row.key, convert(_document(row), NamespaceQueue)


def _document(row: models.Queue) -> Json:
    """The mirror has already worked out which queue a NamespaceQueue's `parent` means."""
    namespace, slash, name = row.parent.partition("/")
    parent = {"parent": name if slash else f"cluster/{namespace}"} if row.namespace else {}
    return {"metadata": {"name": row.name, "namespace": row.namespace}, "spec": row.spec | parent}


def _changes(
    rows: Mapping[str, models.Queue], before: Mapping[str, Amounts], after: Mapping[str, Amounts]
) -> Iterator[LimitChange]:
    for key in sorted(rows.keys() & before.keys() & after.keys() - {ROOT_QUEUE}):
        row = rows[key]
        for resource in sorted(before[key] | after[key]):
            if (old := before[key].get(resource, 0)) != (new := after[key].get(resource, 0)):
                held, guarantee = row.allocated.get(resource, 0), row.guarantee.get(resource, 0)
                yield LimitChange(key, row.tenant, resource, old, new, held, guarantee)


def _promised(queues: Mapping[str, Queue | NamespaceQueue]) -> tuple[Amounts, Amounts]:
    """Deserved and guaranteed. Lower queues only divide what their parents have."""
    top = [
        QueueAmounts.of(queue)
        for key, queue in queues.items()
        if isinstance(queue, Queue) and key != ROOT_QUEUE and queue.spec.parent in ("", ROOT_QUEUE)
    ]
    return total_of(each.deserved for each in top), total_of(each.guarantee for each in top)
