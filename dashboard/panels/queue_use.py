"""One queue: its use of each resource and GPU model, and what each user holds against the limit for each."""

from dataclasses import dataclass
from typing import NamedTuple

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.selectors.scope import UNSET
from controlplane.selectors.sharing.queues import jobs_under, queues_above
from controlplane.selectors.sharing.standing import gpu_of, model_keys
from controlplane.selectors.workloads.users import UserLoad, allocated_by_user, load_by_user
from controlplane.services.permissions import may_own_namespace
from dashboard.forms.base import resource_label
from dashboard.panels.gpu_models import totals_first
from dashboard.panels.queue_tree import queue_url
from dashboard.panels.standing import QuotaMeter, meter
from scheduler.manifests.amounts import CPU, MEMORY, Amounts, is_gpu
from scheduler.manifests.gpus import is_model
from scheduler.manifests.names import MODEL_KEY

MOST_USERS = 100


class Held(NamedTuple):
    resource: str
    amount: float
    limit: int


class UserRow(NamedTuple):
    load: UserLoad
    #: One for each resource that is limited for each user.
    held: list[Held]

    @property
    def filter(self) -> str:
        return self.load.user or UNSET


@dataclass(frozen=True, slots=True)
class QueueUse:
    queue: Queue
    #: "" if the user may not edit it.
    edit_url: str
    meters: list[QuotaMeter]
    #: Each resource, its label and what one user may hold of it.
    limits: list[tuple[str, str, int]]
    #: The key and page of each queue above that limits each user too.
    limiting: list[tuple[str, str]]
    users: list[UserRow]
    more_users: int


def use_of(actor: User, queue: Queue) -> QueueUse:
    named = {*queue.guarantee, *queue.deserved, *queue.capability, *filter(is_gpu, queue.allocated)}
    resources = sorted({gpu_of(queue), *model_keys(queue), CPU, MEMORY, *named}, key=totals_first)
    limits = {key: queue.user_capability[key] for key in sorted(queue.user_capability, key=totals_first)}
    jobs = jobs_under(actor=actor, queue=queue)
    loads, allocated = load_by_user(jobs), allocated_by_user(jobs) if limits else {}
    users = [
        UserRow(load, [Held(key, _held(key, load, allocated.get(load.user, {})), most) for key, most in limits.items()])
        for load in loads[:MOST_USERS]
    ]
    return QueueUse(
        queue=queue,
        edit_url=queue_url("edit", queue) if may_own_namespace(actor, queue.namespace) else "",
        meters=[meter(queue, each) for each in resources],
        limits=[(key, resource_label(key), most) for key, most in limits.items()],
        limiting=[
            (each.key, queue_url("use", each))
            for each in queues_above(actor=actor, queue=queue)
            if each.user_capability
        ],
        users=users,
        more_users=len(loads[MOST_USERS:]),
    )


def _held(resource: str, load: UserLoad, allocated: Amounts) -> float:
    if is_model(resource):
        return load.by_model.get(resource.removeprefix(MODEL_KEY), 0)
    if is_gpu(resource):
        # Parts of cards are in no request, so this is all that is held but other vendors' whole GPUs.
        return max(0, load.gpus_held - sum(each for key, each in allocated.items() if is_gpu(key) and key != resource))
    return allocated.get(resource, 0)
