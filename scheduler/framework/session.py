"""One round of scheduling: the state, the plugins' combined answers, and what has been decided so far."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

from scheduler.framework.claim import Claim
from scheduler.framework.cohort import Cohort
from scheduler.framework.journal import Journal
from scheduler.framework.memo import Memo
from scheduler.framework.nodes.placer import Placer
from scheduler.framework.plugin import OrderKey, Plugin, Vote
from scheduler.framework.setup import Config
from scheduler.framework.site import GroupShortfall
from scheduler.manifests.amounts import Amounts
from scheduler.plan.drains import DrainReport
from scheduler.plan.plan import DrainStep
from scheduler.reasons import Reason
from scheduler.state.arrays import Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task


class Session:
    def __init__(self, state: State, config: Config, now: float, memo: Memo) -> None:
        self.state = state
        self.config = config
        self.now = now
        self.memo = memo
        self.journal = Journal(state)
        #: The waiting jobs that actions may admit and place.
        self.jobs: list[Job] = []
        #: Those of them that not even empty nodes could start.
        self.unplaceable: set[Job] = set()
        #: The jobs that counting could not rule out, so that their pods were tried on nodes.
        self.tried: set[Job] = set()
        #: By job key, why the last action that tried the job left some of it waiting.
        self.reasons: dict[str, tuple[Reason, ...]] = {}
        #: The jobs whose pipelined pods keep their room beyond this session.
        self.nominated: dict[Job, None] = {}
        #: The jobs whose pipelined pods only keep others off, and have no room yet.
        self.hoarding: set[Job] = set()
        #: By hero, the nodes that are being drained for it.
        self.drained: dict[Job, Mask] = {}
        #: The heroes that may keep no room, since a drain for them has just been given up.
        self.cooling_off: set[Job] = set()
        self.drain_steps: list[DrainStep] = []
        self.drain_reports: dict[str, DrainReport] = {}
        #: Whether a queue's weighted share limits it. Off in screening, and for room that nobody else can use.
        self.shares_bind = False
        #: What admission is to count as free, since the job in hand could evict it.
        self.evictable: Amounts = {}
        #: How many pods were candidates for the claims that have succeeded.
        self.victims_weighed = 0
        #: For each job that the running action has sought room for, how many pods it evicted.
        self.takings: list[int] = []
        self.wake_at: float | None = None
        #: By hook name, the plugins that answer it, in config order.
        self.plugins: dict[str, list[Plugin[Any]]] = defaultdict(list)
        self._tier_of: dict[Plugin[Any], int] = {}

        state.nodes.start_session()
        self.cluster_total, self.cluster_used = state.nodes.totals()
        for setup in config.plugins:
            plugin = setup.plugin(self, setup.settings, setup.switches)
            self._tier_of[plugin] = setup.tier
            for name in setup.hooks:
                self.plugins[name].append(plugin)
        self.placer = Placer(state, self.plugins, memo)

    @cached_property
    def keeps_gangs_whole(self) -> bool:
        return any(plugin.keeps_gangs_whole() for plugin in self.plugins["keeps_gangs_whole"])

    @cached_property
    def judges_each_pod(self) -> bool:
        return any(plugin.judges_each_pod() for plugin in self.plugins["judges_each_pod"])

    def cohort_of(self, task: Task) -> Cohort:
        alone = self.judges_each_pod or (task.shape.wants and self.judges_alone(task))
        return Cohort(task.shape, self.state.neighbours.terms_picking(task), task if alone else None)

    def judges_alone(self, task: Task) -> bool:
        return any(plugin.judges_alone(task) for plugin in self.plugins["judges_alone"])

    def group_shortfalls(self, queue: str, asked: Amounts) -> list[GroupShortfall]:
        return [each for plugin in self.plugins["group_shortfalls"] for each in plugin.group_shortfalls(queue, asked)]

    def open(self) -> None:
        for plugin in self.plugins["session_opens"]:
            plugin.session_opens()

    def close(self) -> None:
        for plugin in self.plugins["session_closes"]:
            plugin.session_closes()

    def wake_by(self, moment: float) -> None:
        self.wake_at = moment if self.wake_at is None else min(self.wake_at, moment)

    def queue_order(self, name: str) -> OrderKey:
        queue = self.state.queues.records[name]
        keys = [plugin.queue_order(queue) for plugin in self.plugins["queue_order"]]
        return (*keys, queue.manifest.metadata.created, name)

    def job_order(self, job: Job) -> OrderKey:
        keys = [plugin.job_order(job) for plugin in self.plugins["job_order"]]
        return (*keys, job.created, job.namespace, job.name)

    def order_in_namespace(self, job: Job) -> OrderKey:
        keys = [plugin.job_order(job) for plugin in self.plugins["job_order"] if not plugin.orders_namespaces]
        return (*keys, job.created, job.namespace, job.name)

    def tiers(self, hook: str) -> Iterator[list[Plugin[Any]]]:
        return (list(tier) for _, tier in groupby(self.plugins[hook], self._tier_of.get))

    def task_order(self, task: Task) -> OrderKey:
        keys = [plugin.task_order(task) for plugin in self.plugins["task_order"]]
        return (*keys, task.position)

    def refusals_to_enqueue(self, job: Job) -> tuple[Reason, ...]:
        """Tier by tier: a refusal decides, else a permit does, and later tiers are not asked."""
        for tier in self.tiers("may_enqueue"):
            votes = [plugin.may_enqueue(job) for plugin in tier]
            refusals = tuple(vote for vote in votes if isinstance(vote, Reason))
            if refusals or Vote.PERMIT in votes:
                return refusals
        return ()

    def may_hoard(self, job: Job) -> bool:
        for tier in self.tiers("may_hoard"):
            if votes := {plugin.may_hoard(job) for plugin in tier} - {Vote.ABSTAIN}:
                return Vote.REJECT not in votes
        return False

    def admit(self, job: Job) -> None:
        self.journal.set_phase(job, "Inqueue")
        for plugin in self.plugins["enqueued"]:
            plugin.enqueued(job)

    def invalid(self, job: Job) -> Reason | None:
        return next(filter(None, (plugin.invalid(job) for plugin in self.plugins["invalid"])), None)

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        return next(filter(None, (plugin.queue_limits(job, asked) for plugin in self.plugins["queue_limits"])), None)

    def queue_ceiling(self, name: str) -> Amounts:
        queue = self.state.queues.records[name]
        if not queue.parent:
            return self.cluster_total
        ceilings = (plugin.queue_ceiling(queue) for plugin in self.plugins["queue_ceiling"])
        return next(filter(None, ceilings), self.cluster_total)

    def queue_deserved(self, name: str) -> Amounts:
        queue = self.state.queues.records[name]
        return next(filter(None, (plugin.queue_deserved(queue) for plugin in self.plugins["queue_deserved"])), {})

    def entitles(self, claim: Claim) -> bool:
        return all(plugin.entitles(claim) for plugin in self.plugins["entitles"])

    def protects(self, victims: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        return any(plugin.protects(victims, beside) for plugin in self.plugins["protects"])
