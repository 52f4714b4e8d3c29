"""Which pods a claim may take, and at what cost."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from scheduler.eviction.runs import runs_of
from scheduler.eviction.stock import Stock, opts_out
from scheduler.eviction.wording import eviction_message
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Ordering, OrderKey, Protection, Shares
from scheduler.manifests.amounts import gpus_in
from scheduler.queues.references import is_namespaced
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task, requests_of

#: The reason that kube-scheduler gives its victims.
PREEMPTION = "PreemptionByScheduler"
#: The grade of the claimant's own lesser pods, which go last.
OWN = 1_000
_BY_AGE = attrgetter("created", "namespace", "name")
Judge = Callable[[Claim, Sequence[Task], Sequence[Task]], Offer]


class VictimRules(NamedTuple):
    """How an action picks its victims."""

    reclaims: bool
    #: Whether a gang that would fall below its minimum goes whole, as opposed to pod by pod.
    by_gang: bool
    may_break_gangs: bool = True


class Rank(NamedTuple):
    """Lower goes first."""

    #: The first tier that offers the pods; by gang, 0 for spare pods and 1 for a whole gang.
    grade: int
    distance: int
    priority: int
    breaks_gang: bool


class Bundle(NamedTuple):
    """Pods of one job that go together or not at all."""

    tasks: Sequence[Task]
    rank: Rank
    #: Whether they are all that their gang has left.
    is_whole: bool


class Rough(NamedTuple):
    """At best, what taking a pod means: the rank, and how much goes in all."""

    rank: Rank
    pods: int
    gpus: int


class Victims:
    def __init__(self, session: Session, claim: Claim, rules: VictimRules, stock: Stock | None = None) -> None:
        self._session, self._state, self._claim, self._rules = session, session.state, claim, rules
        self._stock = stock
        tiers = list(session.tiers(Evictions.reclaimable if claim.reclaims else Evictions.preemptable))
        self._tiers: list[list[Judge]] = [
            [each.reclaimable if claim.reclaims else each.preemptable for each in tier] for tier in tiers
        ]
        self._rough_tiers: list[list[Judge]] = [
            [_offers_all if _is_asked_late(each) else judge for each, judge in zip(tier, judges, strict=True)]
            for tier, judges in zip(tiers, self._tiers, strict=True)
        ]
        self._priority = self._state.priority_of(claim.job)
        self._rough: dict[tuple[object, ...], Rough | None] = {}
        self._last: tuple[Hashable, list[list[Offer]]] = None, []
        self._kinds: dict[Job, int] = {}
        self._kind_numbers: dict[Hashable, int] = {}
        self._messages: dict[int, str] = {}
        self._distances: dict[str, int] = {}

    def jobs(self) -> list[Job]:
        """Those that may have victims, the last in queue and job order first."""
        session = self._session
        holders = (self._stock or stock_for(session, self._claim.job, self._rules)).jobs
        queues = [key for key in holders if not self._claim.reclaims or self._may_reclaim_from(key)]
        found = []
        for queue in sorted(queues, key=session.queue_order, reverse=True):
            found += self._in_order(holders[queue])[::-1]
        return found

    def harm(self, pods: int, gpus: int) -> tuple[int, int]:
        return pods, gpus

    def why(self, bundle: Bundle) -> tuple[str, str]:
        """A CamelCase word and a sentence for the victims."""
        job = self._state.jobs[bundle.tasks[0].job]
        if (like := self._kind_number(job)) not in self._messages:
            self._messages[like] = eviction_message(self._state, self._claim, job)
        whole = " The gang cannot run without these pods, so it goes whole." * (
            bundle.is_whole and len(bundle.tasks) > 1
        )
        return PREEMPTION, self._messages[like] + whole

    def roughly(self, job: Job) -> Iterator[tuple[Sequence[Task], Rough]]:
        """Runs of the job's pods that might be taken, the last in order first. Like runs are judged once."""
        kind, known = self._kind_number(job), self._rough
        for run, fresh, like in runs_of(self._session, job):
            key = job if fresh else kind, like
            if key not in known:
                bundle = next(self._bundles(job, run[0], (), exact=False), None)
                known[key] = bundle and Rough(bundle.rank, len(bundle.tasks), gpus_in(requests_of(bundle.tasks)))
            if rough := known[key]:
                yield run, rough

    def bundle(self, task: Task, beside: Sequence[Task]) -> Bundle | None:
        """What taking the pod means if those `beside` go too. It includes those of them that it makes moot."""
        return next(self._bundles(self._state.jobs[task.job], task, beside, exact=True), None)

    def go_singly(self, tasks: Sequence[Task], beside: Sequence[Task], rank: Rank) -> int:
        """How many of these pods of one job and shape can surely go one after another, each alone at that rank.

        A pod is never easier to take because others go, so only the last is judged in full.
        """
        job = self._state.jobs[tasks[0].job]
        config, classes = self._session.config, self._session.classes
        if not self._stock or config.asks_outside or job is self._claim.job or job.subgroups.policies:
            return 0
        if len({classes.of_pod(job, task) for task in tasks}) > 1:
            return 0
        if not rank.breaks_gang:
            tasks = tasks[: max(0, job.ready - job.min_member)]
        elif self._rules.by_gang:
            return 0
        if len(tasks) < 2 or any(task.fresh for task in tasks):
            return 0
        bundle = self.bundle(tasks[-1], [*beside, *tasks[:-1]])
        return len(tasks) if bundle and bundle.rank == rank and not self._stock.stay(tasks[:-1], beside) else 0

    def _bundles(self, job: Job, task: Task, beside: Sequence[Task], exact: bool) -> Iterator[Bundle]:
        tasks = self._with_its_gang(job, task, beside)
        if len(tasks) > 1:
            going = set(tasks)
            beside = [each for each in beside if each not in going]
        spare = job.can_spare([*tasks, *beside])
        if exact and any(map(opts_out, tasks)):
            return
        if job is self._claim.job and not self._yields_to_own(task):
            return
        if self._rules.by_gang and not (spare or self._rules.may_break_gangs):
            return
        answers = self._exact_answers(tasks, beside) if exact else self._answers(self._rough_tiers, tasks, beside)
        given = [answer for tier in answers for answer in tier]
        priority = self._state.priority_of(job)
        outranked = not self._claim.reclaims and (priority < self._priority or job is self._claim.job)
        if Offer.VETO in given:
            return
        if not (spare or outranked or Offer.JUST in given):
            return
        offering = [tier for tier, each in enumerate(answers) if each and Offer.DECLINE not in each]
        if offering or self._rules.by_gang:
            grade = OWN if job is self._claim.job else int(not spare) if self._rules.by_gang else offering[0]
            rank = Rank(-1 if task.fresh else grade, self._distance(job.queue), priority, not spare)
            yield Bundle(tasks, rank, is_whole=not spare and (self._rules.by_gang or task.fresh))

    def _exact_answers(self, tasks: Sequence[Task], beside: Sequence[Task]) -> list[list[Offer]]:
        """Each pod of a gang that goes whole leads to the same question, so the last one is remembered."""
        journal = self._session.journal
        if (question := (journal.rollbacks, len(journal.entries), tuple(tasks), tuple(beside))) != self._last[0]:
            self._last = question, self._answers(self._tiers, tasks, beside)
        return self._last[1]

    def _answers(self, tiers: list[list[Judge]], tasks: Sequence[Task], beside: Sequence[Task]) -> list[list[Offer]]:
        claim, abstain = self._claim, Offer.ABSTAIN
        return [[answer for judge in tier if (answer := judge(claim, tasks, beside)) is not abstain] for tier in tiers]

    def _with_its_gang(self, job: Job, task: Task, beside: Sequence[Task]) -> Sequence[Task]:
        """No part of a gang is bound, so what this session has placed goes by gang under any rules."""
        if not (self._rules.by_gang or task.fresh) or job.can_spare([task, *beside]):
            return (task,)
        bound = [each for each in job.tasks[Status.BOUND].values() if self._rules.by_gang or each.fresh]
        if subgroup := job.subgroups.of_task.get(task):
            members = [each for each in bound if job.subgroups.of_task.get(each) is subgroup]
            if job.can_spare(list({*members, *beside})):
                return sorted(members, key=attrgetter("position"))
        return sorted(bound, key=attrgetter("position"))

    def _in_order(self, jobs: list[Job]) -> list[Job]:
        """Of one queue. Where plugins rank the oldest and newest of a class alike, they are not asked of the rest."""
        orders = self._session.plugins[Ordering.job_order]

        def key_of(job: Job) -> OrderKey:
            return tuple(plugin.job_order(job) for plugin in orders)

        alike: dict[int, list[Job]] = {}
        for job in (jobs := sorted(jobs, key=_BY_AGE)):
            alike.setdefault(self._kind_number(job), []).append(job)
        tied: dict[OrderKey, list[Job]] = {}
        for like in alike.values():
            key = key_of(like[0])
            if len(like) == 1 or key == key_of(like[-1]):
                tied.setdefault(key, []).extend(like)
            else:
                for job in like:
                    tied.setdefault(key_of(job), []).append(job)
        return jobs if len(tied) == 1 else [job for key in sorted(tied) for job in sorted(tied[key], key=_BY_AGE)]

    def _kind_number(self, job: Job) -> int:
        """Stands for its equivalence class as the claim began, and is cheaper to hash."""
        if (number := self._kinds.get(job)) is None:
            number = self._kinds[job] = self._kind_numbers.setdefault(self._kind_of(job), len(self._kind_numbers))
        return number

    def _kind_of(self, job: Job) -> Hashable:
        return self._session.classes.of_job(job)

    def _yields_to_own(self, task: Task) -> bool:
        """Swapping a job's own pods helps only to give a role its minimum."""
        job = self._claim.job
        roles = job.missing_roles()
        pending = (each for each in job.tasks[Status.PENDING].values() if each.role in roles)
        has_more = job.placed_roles[task.role] > job.min_roles.get(task.role, 0)
        return has_more and any(each.priority > task.priority for each in pending)

    def _may_reclaim_from(self, key: str) -> bool:
        """A tenant cannot keep what it borrows by marking its own NamespaceQueue; its Queue decides that."""
        tree, own = self._state.queues, self._claim.job.queue
        if key == own or key not in tree.records:
            return False
        path, shared = tree.path(key), tree.path(own)
        in_cluster = next((name for name in path if not is_namespaced(name)), key)
        if in_cluster in shared or in_cluster == key:
            return tree.records[key].reclaimable
        is_tenants = tree.tenancy.tenant_of(tree.records[key].manifest.metadata.namespace)
        return tree.records[in_cluster].reclaimable and bool(is_tenants or tree.records[key].reclaimable)

    def _distance(self, queue: str) -> int:
        if queue not in self._distances:
            plugins = self._session.plugins[Shares.distance]
            self._distances[queue] = sum(plugin.distance(self._claim.job.queue, queue) for plugin in plugins)
        return self._distances[queue]


def stock_for(session: Session, job: Job, rules: VictimRules) -> Stock:
    """For reclaim it serves every job, and else those of this one's queue and priority."""
    state = session.state
    holders = state.charges.holders
    if rules.reclaims:
        jobs = [each for queue, own in holders.items() if queue in state.queues.records for each in own.values()]
    else:
        highest = state.priority_of(job) - rules.by_gang
        jobs = [each for each in holders.get(job.queue, {}).values() if state.priority_of(each) <= highest]
    return Stock(session, jobs, reclaims=rules.reclaims, by_gang=rules.by_gang)


def _is_asked_late(plugin: Evictions) -> bool:
    """Those that can only keep a pod, and are dear to ask, are asked only about the pods that are to go."""
    return isinstance(plugin, Protection) or bool(plugin.reads and plugin.reads.outside)


def _offers_all(claim: Claim, victims: Sequence[Task], beside: Sequence[Task]) -> Offer:
    return Offer.OFFER
