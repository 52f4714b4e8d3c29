"""The tree of queues: each under its parent, with one resource's amounts and bar."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

from django.urls import reverse

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import Tenant
from controlplane.selectors.sharing.queues import in_use_by_others, list_queues, queue_job_counts
from controlplane.selectors.sharing.standing import QueueShare, model_keys
from controlplane.services.permissions import may_make_namespace_queue, may_own_namespace
from dashboard.forms.base import resource_label
from dashboard.panels.bars import Bar, stacked_bar
from dashboard.panels.gpu_models import exact_text, short_models, totals_first
from scheduler.manifests.amounts import CPU, MEMORY, is_gpu
from scheduler.manifests.names import MODEL_KEY, ROOT_QUEUE
from scheduler.manifests.quantity import to_text

MAX_INDENT = 8


def extent_of(share: QueueShare) -> float:
    """How far its bar reaches. A capability beyond the effective limit would only squash the rest."""
    ceiling = share.most
    if share.capability is None and not share.allocated + share.inqueue:
        # An unused `default` may have the whole cluster, which would squeeze its siblings' bars.
        ceiling = 0
    return max(share.allocated + share.inqueue, share.guarantee or 0, share.deserved or 0, ceiling or 0)


def bar_of(share: QueueShare, resource: str, scale: float) -> Bar:
    parts = {"allocated": share.allocated - share.borrowed, "borrowed": share.borrowed, "inqueue": share.inqueue}
    ticks = {"deserved": share.deserved, "guarantee": share.guarantee, "capability": share.capability}
    label = f"{exact_text(resource, share.allocated)} {resource_label(resource)} allocated"
    label += f", {to_text(resource, share.inqueue)} inqueue"
    label += f", {exact_text(resource, share.borrowed)} borrowed" if share.borrowed else ""
    return stacked_bar(parts, scale=scale, ticks=ticks | {"limit": share.effective}, label=label)


class ModelShare(NamedTuple):
    key: str
    #: The model's short name.
    name: str
    share: QueueShare

    @property
    def allowed(self) -> int | None:
        """What its use is read against: its capability, or else what it deserves."""
        return self.share.deserved if self.share.capability is None else self.share.capability


@dataclass(frozen=True, slots=True)
class QueueRow:
    queue: Queue
    depth: int
    has_children: bool
    quota: QueueShare
    bar: Bar
    #: By state, with those of the queues below it.
    jobs: Counter[str]
    #: "" if the user may not edit it.
    edit_url: str
    models: list[ModelShare]

    @property
    def url(self) -> str:
        return queue_url("use", self.queue)

    @property
    def indents(self) -> range:
        return range(min(self.depth, MAX_INDENT))


@dataclass(frozen=True, slots=True)
class QueueTable:
    """What templates/queues/table.html shows."""

    resource: str
    #: What the picker offers, GPUs first.
    resources: list[str]
    rows: list[QueueRow]
    #: How much of the resource the queues that the user cannot see hold. None if that is not shown.
    in_use_by_others: float | None
    #: Where the user can make a NamespaceQueue, or "".
    new_url: str

    @property
    def choices(self) -> list[tuple[str, str]]:
        return [(each, resource_label(each)) for each in self.resources]

    @property
    def label(self) -> str:
        return resource_label(self.resource)

    @property
    def nested(self) -> bool:
        return any(row.depth for row in self.rows)

    @property
    def editable(self) -> bool:
        return any(row.edit_url for row in self.rows)


def queue_tree(actor: User, resource: str = "") -> QueueTable:
    """Every queue that the actor can see."""
    return _tree(actor, list(list_queues(actor=actor)), resource, None)


def tenant_tree(actor: User, tenant: Tenant, resource: str = "") -> QueueTable:
    """The `tree` of templates/queues/tenant_tree.html."""
    return _tree(actor, list(list_queues(actor=actor, tenant=tenant.name)), resource, tenant)


def queue_url(action: str, queue: Queue) -> str:
    if queue.namespace:
        return reverse(f"namespace-queue-{action}", args=[queue.namespace, queue.name])
    return reverse(f"queue-{action}", args=[queue.name])


def _tree(actor: User, queues: Sequence[Queue], resource: str, tenant: Tenant | None) -> QueueTable:
    resources, owns = resources_of(queues), cache(partial(may_own_namespace, actor))
    resource, jobs = resource or resources[0], queue_job_counts(actor=actor)
    rows = queue_rows(queues, resource, jobs, lambda queue: owns(queue.namespace))
    if tenant:
        open_to = [name for name in tenant.namespace_names if owns(name)]
        new_url = reverse("namespace-queue-new", query={"namespace": open_to[0]}) if open_to else ""
        return QueueTable(resource, resources, rows, None, new_url)
    others = in_use_by_others(actor=actor)
    new_url = reverse("namespace-queue-new") if may_make_namespace_queue(actor) else ""
    return QueueTable(resource, resources, rows, None if others is None else others.get(resource, 0), new_url)


def resources_of(queues: Sequence[Queue]) -> list[str]:
    names = {CPU, MEMORY}
    for queue in queues:
        names.update(queue.capability, queue.deserved, queue.guarantee, queue.allocated, queue.pending)
        names.update(filter(is_gpu, queue.limit))
    gpus = sorted(filter(is_gpu, names), key=lambda name: (-_weight(queues, name), name))
    return [*gpus, *sorted(names.difference(gpus), key=totals_first)]


def _weight(queues: Sequence[Queue], resource: str) -> int:
    """The page opens on the kind of GPU of which queues may have and want the most."""
    most: int = max(queue.limit.get(resource, 0) for queue in queues)
    named: int = sum(max(each.allocated.get(resource, 0), each.capability.get(resource, 0)) for each in queues)
    return most + named


def queue_rows(
    queues: Sequence[Queue],
    resource: str,
    jobs: Mapping[str, Counter[str]],
    may_edit: Callable[[Queue], bool] = lambda queue: False,
) -> list[QueueRow]:
    """Parents come before their children, and siblings share a scale."""
    quotas = {queue.key: QueueShare.of(queue, resource) for queue in queues}
    families: defaultdict[str, list[Queue]] = defaultdict(list)
    scales: defaultdict[str, float] = defaultdict(int)
    parents = {queue.key: _parent_of(queue, quotas) for queue in queues}
    for queue in queues:
        parent = parents[queue.key]
        families[parent].append(queue)
        scales[parent] = max(scales[parent], extent_of(quotas[queue.key]))

    names = short_models({key.removeprefix(MODEL_KEY) for queue in queues for key in model_keys(queue)})
    rows: dict[str, QueueRow] = {}
    # Queues whose parents form a loop hang from no root; they follow the rest.
    stack = [(queue, 0) for queue in reversed([*families[""], *queues])]
    while stack:
        queue, depth = stack.pop()
        if queue.key in rows:
            continue
        quota, children = quotas[queue.key], families[queue.key]
        bar = bar_of(quota, resource, scales[parents[queue.key]])
        edit_url = queue_url("edit", queue) if may_edit(queue) else ""
        models = [
            ModelShare(key, names[key.removeprefix(MODEL_KEY)], QueueShare.of(queue, key)) for key in model_keys(queue)
        ]
        counts = Counter(jobs.get(queue.key, ()))
        rows[queue.key] = QueueRow(queue, depth, bool(children), quota, bar, counts, edit_url, models)
        stack += [(child, depth + 1) for child in reversed(children)]
    for key, row in reversed(rows.items()):
        if row.depth:
            rows[parents[key]].jobs.update(row.jobs)
    return list(rows.values())


def _parent_of(queue: Queue, keys: Container[str]) -> str:
    parent = queue.parent or ROOT_QUEUE
    return parent if parent in keys and queue.key != ROOT_QUEUE else ""
