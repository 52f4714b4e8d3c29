"""One round of scheduling: the state, the plugins' combined answers, and what has been decided so far."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from typing import Any, Concatenate, TypeVar

from scheduler.framework.bundles import Taken
from scheduler.framework.claim import Claim
from scheduler.framework.equivalence import classes_in
from scheduler.framework.journal import Journal
from scheduler.framework.memo import Memo
from scheduler.framework.nodes.placer import Placer
from scheduler.framework.plugin import Plugin, Plugins, Stage
from scheduler.framework.setup import Config
from scheduler.framework.site import Cohort, DrainedDomain, GroupShortfall, Keeping
from scheduler.framework.stages import (
    Admission,
    Counting,
    Evictions,
    Filtering,
    Keeps,
    Ordering,
    OrderKey,
    Shares,
    Vote,
)
from scheduler.manifests.amounts import Amounts, larger_of
from scheduler.plan.plan import Plan
from scheduler.reasons import Reason
from scheduler.state.arrays import Mask
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.state.tasks import Task

P = TypeVar("P", bound=Stage)


class GaveWayError(Exception):
    """The session was given up for more pressing work, and has decided nothing."""


class Asleep:
    """The waiting jobs that a session has been started without, and that it may wake when their turn comes."""

    def begin(self, session: "Session", awake: Iterable[Job]) -> None:
        pass

    def that_may_move(self) -> list[Job]:
        """As things stand. No other could start, or have room kept."""
        return []

    def may_move(self, job: Job) -> bool:
        return False

    def take(self, job: Job) -> None:
        """It is awake from now on."""


class Session:
    def __init__(self, state: State, config: Config, now: float, memo: Memo) -> None:
        self.state = state
        self.config = config
        self.now = now
        self.memo = memo = memo if config.takes_shortcuts else Memo()
        self.classes = classes_in(memo, state, config)
        #: What has been decided, beside the moves and standings in the journal.
        self.plan = Plan()
        self.journal = Journal(state)
        #: The waiting jobs that actions may admit and place.
        self.jobs: list[Job] = []
        self.asleep = Asleep()
        #: Enters a job that was asleep in the session, unless it is barred. Returns whether it has.
        self.wake: Callable[[Job], bool] = lambda job: False
        #: Whether there is more pressing work than this session.
        self.is_in_the_way: Callable[[], bool] = bool
        #: Those that are here only to take free room. They evict nobody.
        self.woken: set[Job] = set()
        #: Those of the jobs that not even empty nodes could start.
        self.unplaceable: set[Job] = set()
        #: The jobs that counting could not rule out, so that their pods were tried on nodes.
        self.tried: set[Job] = set()
        #: By job key, why the last action that tried the job left some of it waiting.
        self.reasons: dict[str, tuple[Reason, ...]] = {}
        #: The jobs whose pipelined pods keep their room beyond this session.
        self.nominated: dict[Job, None] = {}
        #: By waiting job, the room that is kept for it.
        self.kept: dict[Job, Keeping] = {}
        #: By job that could keep room but for the present owners, the nodes on which no job behind it may keep any.
        self.crowded_out: dict[Job, Mask] = {}
        #: Whether kept room is lent to the jobs that will be gone in time. Those get it after the others' turns.
        self.lends = True
        #: By hero, the domain that is being drained for it.
        self.draining: dict[Job, DrainedDomain] = {}
        #: The gangs that have run and are now below their minimum, barred ones too.
        self.broken: list[Job] = []
        #: By broken gang, the nodes that its pods have just left, and that are kept for their successors.
        self.vacated: dict[Job, Mask] = {}
        #: By job, the nodes that it keeps off for now, since they keep rejecting its pods.
        self.shunned: dict[Job, Mask] = {}
        #: The jobs that may for now neither keep room nor evict.
        self.held_back: set[Job] = set()
        #: Whether soft limits, such as weighted shares, hold. Not in screening, nor for room that nobody else can use.
        self.soft_limits = False
        self.counting = Counting.ALL
        #: By job, why admission refused it.
        self.refused: dict[Job, tuple[Reason, ...]] = {}
        #: Those of them that are admitted for as long as the session lasts, and stay so if they get a place.
        self.on_trial: set[Job] = set()
        #: The pods that should have gone long ago.
        self.stuck: list[Task] = []
        #: By job, the victims that another claim's could make needless.
        self.taken: dict[Job, list[Taken]] = {}
        #: Whether a job was passed over until another has its pods.
        self.has_deferred = False
        #: How many pods were candidates for the claims that have succeeded.
        self.victims_weighed = 0
        #: For each job that the running action has sought room for, how many pods it evicted.
        self.takings: list[int] = []
        self.plugins = Plugins()
        self._tier_of: dict[Stage, int] = {}
        self._tiers: dict[object, list[list[Any]]] = {}
        #: Of the plugins that see a cohort, what says that a pod must be a cohort of its own.
        self._pod_readers: list[Callable[[Job, Task], Hashable]] = []

        state.measure_by(config.gpus)
        state.bring_up_to_date()
        state.nodes.start_session()
        self.cluster_total, self.cluster_used = state.nodes.totals()
        for setup in config.plugins:
            plugin = setup.plugin(self, setup.settings, setup.switches)
            self._tier_of[plugin] = setup.tier
            for hook in setup.hooks:
                self.plugins[hook].append(plugin)
            if setup.pod_reader:
                self._pod_readers.append(setup.pod_reader)
        by_queue = not config.takes_shortcuts or any(each.reads and each.reads.queue for each in self._tier_of)
        self.placer = Placer(state, self.plugins, memo, config.sick_when, by_queue=by_queue)

    @cached_property
    def keeps_gangs_whole(self) -> bool:
        return any(plugin.keeps_gangs_whole() for plugin in self.plugins[Admission.keeps_gangs_whole])

    def cohort_of(self, task: Task) -> Cohort:
        picked_by = self.state.neighbours.terms_picking(task)
        for read in self._pod_readers:
            if read(self.state.jobs[task.job], task) is not None:
                return Cohort(task.shape, picked_by, task)
        return Cohort(task.shape, picked_by)

    def group_shortfalls(self, queue: str, asked: Amounts) -> list[GroupShortfall]:
        return [
            each
            for plugin in self.plugins[Filtering.group_shortfalls]
            for each in plugin.group_shortfalls(queue, asked)
        ]

    def give_way(self) -> None:
        """For the steps of long work. Raises GaveWayError."""
        if self.is_in_the_way():
            raise GaveWayError

    def open(self) -> None:
        for plugin in self.plugins[Plugin.session_opens]:
            plugin.session_opens()

    def close(self) -> None:
        for plugin in self.plugins[Plugin.session_closes]:
            plugin.session_closes()

    def wake_by(self, moment: float) -> None:
        plan = self.plan
        plan.wake_at = moment if plan.wake_at is None else min(plan.wake_at, moment)

    def queue_order(self, name: str) -> OrderKey:
        queue = self.state.queues.records[name]
        keys = [plugin.queue_order(queue) for plugin in self.plugins[Ordering.queue_order]]
        return (*keys, queue.manifest.metadata.created, name)

    def job_order(self, job: Job) -> OrderKey:
        keys = [plugin.job_order(job) for plugin in self.plugins[Ordering.job_order]]
        return (*keys, job.created, job.namespace, job.name)

    def order_for_one_user(self, job: Job) -> OrderKey:
        keys = [plugin.job_order(job) for plugin in self.plugins[Ordering.job_order] if not plugin.orders_users]
        return (*keys, job.created, job.namespace, job.name)

    def tiers(self, hook: Callable[Concatenate[P, ...], Any]) -> Sequence[Sequence[P]]:
        if hook not in self._tiers:
            self._tiers[hook] = [list(tier) for _, tier in groupby(self.plugins[hook], self._tier_of.get)]
        return self._tiers[hook]

    def task_order(self, task: Task) -> OrderKey:
        keys = [plugin.task_order(task) for plugin in self.plugins[Ordering.task_order]]
        return (*keys, task.position)

    @contextmanager
    def counting_only(self, counting: Counting) -> Iterator[None]:
        self.counting = counting
        try:
            yield
        finally:
            self.counting = Counting.ALL

    def starves(self, job: Job) -> bool:
        tiers = self.tiers(Evictions.starves)
        return bool(tiers) and all(plugin.starves(job) for plugin in tiers[0])

    def refusals_to_enqueue(self, job: Job) -> tuple[Reason, ...]:
        """Tier by tier: a refusal decides, else a permit does, and later tiers are not asked."""
        for tier in self.tiers(Admission.may_enqueue):
            votes = [plugin.may_enqueue(job) for plugin in tier]
            refusals = tuple(vote for vote in votes if isinstance(vote, Reason))
            if refusals or Vote.PERMIT in votes:
                return refusals
        return ()

    def keeps_room(self, job: Job) -> Keeps:
        for tier in self.tiers(Admission.may_reserve):
            if votes := {plugin.may_reserve(job) for plugin in tier} - {Vote.ABSTAIN}:
                if Vote.REJECT not in votes:
                    return Keeps.ALWAYS
                break
        return max((plugin.keeps_room(job) for plugin in self.plugins[Admission.keeps_room]), default=Keeps.NEVER)

    def admit(self, job: Job) -> None:
        self.journal.set_phase(job, "Inqueue")
        for plugin in self.plugins[Admission.enqueued]:
            plugin.enqueued(job)

    def invalid(self, job: Job) -> Reason | None:
        for plugin in self.plugins[Admission.invalid]:
            if reason := plugin.invalid(job):
                return reason
        return None

    def queue_limits(self, job: Job, asked: Amounts) -> Reason | None:
        for plugin in self.plugins[Admission.queue_limits]:
            if reason := plugin.queue_limits(job, asked):
                return reason
        return None

    def queue_ceiling(self, name: str) -> Amounts:
        queue = self.state.queues.records[name]
        if not queue.parent:
            return self.quota_total
        ceilings = (plugin.queue_ceiling(queue) for plugin in self.plugins[Shares.queue_ceiling])
        return next(filter(None, ceilings), self.quota_total)

    @cached_property
    def quota_total(self) -> Amounts:
        """`cluster_total` with the cards that are shared or claimed, and by model, as soon as either matters."""
        is_measured = self.state.queues.names_models or self.state.gpus.has_other_cards
        return larger_of(self.cluster_total, self.state.gpus.totals()) if is_measured else self.cluster_total

    def queue_deserved(self, name: str) -> Amounts:
        queue = self.state.queues.records[name]
        return next(filter(None, (plugin.queue_deserved(queue) for plugin in self.plugins[Shares.queue_deserved])), {})

    def entitles(self, claim: Claim, against: str = "") -> bool:
        return all(plugin.entitles(claim, against) for plugin in self.plugins[Shares.entitles])

    def protects(self, victims: Sequence[Task], beside: Sequence[Task] = ()) -> bool:
        judges = self.plugins[Evictions.protects]
        return any(task.is_guest for task in victims) or any(each.protects(victims, beside) for each in judges)
