from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Admission, Ordering, OrderKey, Vote
from scheduler.manifests.amounts import Amounts
from scheduler.manifests.gpus import ONE, measure
from scheduler.manifests.names import GPU
from scheduler.manifests.quantity import scale_of
from scheduler.plan.fairshare import SHARED_USER, Account
from scheduler.queues.filling import Claimant, fill
from scheduler.reasons import Reason
from scheduler.reasons.queue import FairShareReached
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.queues.tree import Usage


@dataclass(frozen=True, slots=True)
class FairshareSettings:
    """Times are in seconds."""

    resource: str
    resource_by_queue: dict[str, str]
    #: Empty for all queues.
    queues: frozenset[str]
    half_life: float
    flush_interval: float
    gates_admission: bool

    def resource_in(self, queue: str) -> str | None:
        """What is counted in the queue, if anything."""
        return None if self.queues and queue not in self.queues else self.resource_by_queue.get(queue, self.resource)


class Fairshare(Plugin[FairshareSettings], Ordering, Admission):
    """Within a queue, the namespace that has used less goes first, then the one that runs less. Users likewise."""

    name = "fairshare"
    reads = Reads()
    job_order_rule = "its namespace or its user has used less (fairshare)"
    orders_users = True

    @classmethod
    def read_settings(cls, arguments: Arguments) -> FairshareSettings:
        by_queue = "fairshare.resourceKey."
        return FairshareSettings(
            resource=arguments.text("fairshare.resourceKey") or GPU,
            resource_by_queue={key.removeprefix(by_queue): arguments.text(key) for key in arguments.keys(by_queue)},
            queues=frozenset(arguments.words("fairshare.targetQueues")),
            half_life=60 * arguments.number("fairshare.halfLifeMinutes", 240, least=0.001),
            flush_interval=arguments.number("fairshare.flushIntervalSeconds", 30, least=1),
            gates_admission=arguments.flag("fairshare.enableEnqueueGate", False),
        )

    @classmethod
    def after_session(cls, state: State, settings: FairshareSettings, now: float) -> None:
        charges, running = state.charges, {}
        if state.ledger.booked_as_of == (as_of := (charges.reallocations, settings)):
            return
        state.ledger.booked_as_of = as_of
        for queue, accounts in charges.by_namespace.items():
            if resource := settings.resource_in(queue):
                for namespace, usage in accounts.items():
                    if amount := _held(usage.allocated, resource):
                        running[queue, namespace, "", resource] = amount
        for (queue, namespace), users in charges.by_user.items():
            if resource := settings.resource_in(queue):
                for user, own in {**users, SHARED_USER: charges.of_user(queue, namespace, "")}.items():
                    if amount := _held(own.allocated, resource):
                        running[queue, namespace, user, resource] = amount
        state.ledger.book(running, now, settings.half_life)

    @classmethod
    def restore_accounts(
        cls, state: State, settings: FairshareSettings, saved: Iterable[Account], since: float, now: float
    ) -> None:
        state.ledger.restore(saved, since, now, settings.half_life)

    def weighs_demand(self) -> bool:
        return self.settings.gates_admission

    def job_order(self, job: Job) -> OrderKey:
        if not (resource := self.settings.resource_in(job.queue)):
            return 0, 0
        turn = self._turn(job, "", resource, self._usage(job))
        if (job.queue, job.namespace) not in self.state.charges.by_user:
            return turn
        usage = self.state.charges.of_user(job.queue, job.namespace, job.user)
        return *turn, *self._turn(job, job.user or SHARED_USER, resource, usage)

    def _turn(self, job: Job, user: str, resource: str, usage: Usage) -> tuple[int, float]:
        key = job.queue, job.namespace, user
        if key not in self._past:
            # Whole resource-seconds, so that those who started together are told apart by what they run.
            self._past[key] = int(self.state.ledger.usage(*key, resource, self.session.now, self.settings.half_life))
        promised = 0 if job.admitted else _held(usage.inqueue, resource)
        return self._past[key], _held(usage.allocated, resource) + promised

    def may_enqueue(self, job: Job) -> Vote | Reason:
        resource = self.settings.resource_in(job.queue)
        if not (self.settings.gates_admission and resource and job.min_resources.get(resource)):
            return Vote.ABSTAIN
        accounts = self.state.charges.by_namespace.get(job.queue, {})
        wanted = {
            name: Claimant(
                each.allocated.get(resource, 0) + max(each.pending.get(resource, 0), each.inqueue.get(resource, 0))
            )
            for name, each in accounts.items()
        }
        share = fill(self.session.queue_ceiling(job.queue).get(resource, 0), wanted).get(job.namespace, 0)
        own = self._usage(job)
        held = own.allocated.get(resource, 0) + own.inqueue.get(resource, 0)
        return (
            FairShareReached(job.queue, job.namespace, resource, held, share)
            if held and held >= share
            else Vote.ABSTAIN
        )

    @cached_property
    def _past(self) -> dict[tuple[str, str, str], int]:
        return {}

    def _usage(self, job: Job) -> Usage:
        return self.state.charges.by_namespace.get(job.queue, {}).get(job.namespace) or Usage()


def _held(amounts: Amounts, resource: str) -> float:
    """In whole units. The usual resource stands for GPUs of every vendor and kind."""
    return measure(amounts) / ONE if resource == GPU else amounts.get(resource, 0) / scale_of(resource)
