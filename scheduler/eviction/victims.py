"""Which pods a claim may take, and at what cost."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np

from scheduler.eviction import running
from scheduler.eviction.listing import joined, listed, spread
from scheduler.eviction.running import Pods, heads_of, numbered
from scheduler.eviction.runs import runs_of
from scheduler.eviction.stock import Stock, VictimRules
from scheduler.eviction.wording import eviction_message
from scheduler.framework.bundles import Bundle, Listing, Rank, Rough
from scheduler.framework.claim import Claim, Offer
from scheduler.framework.session import Session
from scheduler.framework.stages import Evictions, Protection, Shares
from scheduler.manifests.amounts import excess, is_gpu, is_plentiful, total_of
from scheduler.manifests.gpus import ONE, folded, measure
from scheduler.manifests.names import PREEMPTION
from scheduler.queues.references import is_namespaced
from scheduler.state.arrays import Floats, Ints, Mask
from scheduler.state.jobs import Job
from scheduler.state.tasks import Status, Task, held_by, thousandths_of
from scheduler.times.limits import LimitBook

#: The grade of the claimant's own lesser pods, which go last.
OWN = 1_000
#: What a start costs a job, beside the time that it has run.
RESTART_S = 60
_MOST_SECONDS = 2**31
#: A victim is oversized with more GPUs than this, and than twice the claim's.
ONE_NODE = 8 * ONE
_BOUND = Status.BOUND
_ABSTAIN, _VETO, _DECLINE, _JUST = Offer.ABSTAIN, Offer.VETO, Offer.DECLINE, Offer.JUST
Judge = Callable[[Claim, Sequence[Task], Sequence[Task]], Offer]
#: A tier's plugins that have to be asked, and whether it has others, which offer every pod.
_Tier = tuple[list[Judge], bool]
#: Whether any plugin vetoes, whether any finds it just, and the number of the first tier that offers the pods.
_Verdict = tuple[bool, bool, int | None]
_VETOED: _Verdict = True, False, None


class Victims:
    def __init__(
        self, session: Session, claim: Claim, rules: VictimRules, stock: Stock | None = None, pods: int = 1
    ) -> None:
        """With `pods`, the claim's, a victim that has the GPUs of several of them is priced at its cost for one."""
        self._asked_gpus, self._pods = measure(claim.asked), pods
        self._session, self._state, self._claim, self._rules = session, session.state, claim, rules
        self._given_stock = stock
        tiers = session.tiers(Evictions.reclaimable if claim.reclaims else Evictions.preemptable)
        self._tiers = [self._tier(tier, exact=True) for tier in tiers]
        self._rough_tiers = [self._tier(tier, exact=False) for tier in tiers]
        self._priority = self._state.priority_of(claim.job)
        self._rough: dict[tuple[object, ...], Rough | None] = {}
        self._last: tuple[Hashable, tuple[_Verdict, bool]] = None, (_VETOED, False)
        self._kinds: dict[Job, int] = {}
        self._kind_numbers: dict[Hashable, int] = {}
        self._messages: dict[tuple[str, str, int, bool], str] = {}
        self._distances: dict[str, int] = {}

    @cached_property
    def _stock(self) -> Stock:
        return Stock(self._session, self._claim.job, self._rules) if self._given_stock is None else self._given_stock

    def listing(self, presumes: bool) -> Listing:
        """The last queue in order has the first turn. If it `presumes`, it may list pods that are not offered."""
        session, stock, jobs = self._session, self._stock, self._state.jobs
        pods, facts = stock.pods, stock.pods.facts
        queues = [key for key in stock.queues if not self._claim.reclaims or self._may_reclaim_from(key)]
        turns = {key: turn for turn, key in enumerate(sorted(queues, key=session.queue_order, reverse=True))}
        turn = np.array([turns.get(key, -1) for key in stock.queues], np.int64)[stock.queue_of]
        is_head, is_plain = heads_of(facts[:, running.JOB]) & (turn >= 0), facts[:, running.IS_PLAIN] > 0
        odd, at = np.flatnonzero(is_head & ~is_plain), np.flatnonzero(is_head & is_plain)
        if self._claim.reclaims:
            at = at[self._are_lent(at)]
        others = listed(self._state.nodes, self, [jobs[pods.tasks[i].job] for i in odd.tolist()], turn[odd].tolist())
        config, rules = session.config, self._rules
        presumes &= rules.by_gang and not rules.only_idle and config.takes_shortcuts and not config.asks_outside
        roughs, kind = (
            self._presumed(facts[at, : running.FOOTPRINT], stock.queue_of[at]) if presumes else self._judged(pods, at)
        )
        is_offered = np.array([each is not None for each in roughs], bool)
        at, kind = at[is_offered[kind]], (is_offered.cumsum() - 1)[kind[is_offered[kind]]]
        kinds = [each for each in roughs if each]
        going, gpus, is_whole = spread(kinds, kind)
        price, sizes = self._prices(pods, at, is_whole, gpus), facts[at, running.SIZE].astype(np.int64)
        job = np.arange(len(at)).repeat(sizes)
        rows = np.arange(len(job)) + (at - sizes.cumsum() + sizes)[job]
        plain = Listing(
            tasks=list(map(pods.tasks.__getitem__, rows.tolist())),
            ranks=[each.rank for each in kinds],
            footprints=facts[rows, running.FOOTPRINT :],
            rank=kind[job],
            pods=going[job],
            gpus=gpus[job],
            price=price[job],
            cost=(price * going * (gpus > 0)).astype(float)[job],
            turn=turn[rows],
            job=job,
            is_presumed=np.full(len(job), presumes),
        )
        return joined(plain, others)

    def weight(self, job: Job, is_whole: bool) -> int:
        """The seconds that each GPU of the job's victims loses."""
        now = self._session.now
        first, last = job.started(now)
        run_for = int(now - (first if is_whole else last))
        seconds = RESTART_S + run_for if run_for > 0 else RESTART_S
        # A pod that is taken alone from a gang's minimum stops all the others too.
        if not (is_whole or self._rules.by_gang) and job.ready == job.min_member > 1:
            seconds *= job.ready
        return seconds if seconds < _MOST_SECONDS else _MOST_SECONDS

    def price(self, job: Job, is_whole: bool, gpus: int) -> int:
        """What each of so many GPUs counts for while victims are chosen."""
        weight = self.weight(job, is_whole)
        if self._pods == 1 or gpus * self._pods <= self._asked_gpus:
            return weight
        return max(1, weight * self._asked_gpus // (self._pods * min(gpus, self._asked_gpus) or 1))

    def why(self, bundle: Bundle) -> tuple[str, str]:
        """A CamelCase word and a sentence for the victims."""
        job = self._state.jobs[bundle.tasks[0].job]
        like = job.namespace, job.queue, self._state.priority_of(job), job is self._claim.job
        if like not in self._messages:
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
                known[key] = self._rough_of(run[0])
            if rough := known[key]:
                yield run, rough

    def is_offered(self, task: Task) -> bool:
        """Roughly, as things stand."""
        return self._rough_of(task) is not None

    def in_order(self, jobs: list[Job]) -> list[Job]:
        """Of one queue, the first to go first."""
        return sorted(jobs, key=self._session.job_order, reverse=True) if len(jobs) > 1 else jobs

    def bundle(self, task: Task, beside: Sequence[Task]) -> Bundle | None:
        """What taking the pod means if those `beside` go too. It includes those of them that it makes moot."""
        return self._bundle(self._state.jobs[task.job], task, beside, exact=True)

    def go_singly(self, tasks: Sequence[Task], beside: Sequence[Task], rank: Rank) -> int:
        """How many of these pods of one job and shape can surely go one after another, each alone at that rank.

        A pod is never easier to take because others go, so only the last is judged in full.
        """
        job = self._state.jobs[tasks[0].job]
        config, classes = self._session.config, self._session.classes
        if self._given_stock is None or config.asks_outside or job is self._claim.job or job.subgroups.policies:
            return 0
        if len({classes.of_pod(job, task) for task in tasks}) > 1:
            return 0
        if not rank.breaks_gang:
            tasks = tasks[: max(0, job.ready - job.min_member)]
        elif self._rules.by_gang:
            return 0
        if len(tasks) < 2 or any(task.fresh for task in tasks):
            return 0
        if not job.leaders.isdisjoint(tasks):
            return 0
        bundle = self.bundle(tasks[-1], [*beside, *tasks[:-1]])
        return len(tasks) if bundle and bundle.rank == rank and not self._stock.stay(tasks[:-1], beside) else 0

    def _are_lent(self, heads: Ints) -> Mask:
        """For the plain jobs that begin there. One of each queue and sort of shape stands for the rest."""
        stock = self._stock
        pairs = stock.queue_of[heads] * 2**32 + stock.pods.facts[heads, running.SORT].astype(np.int64)
        _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
        samples = ((stock.queues[stock.queue_of[each]], stock.pods.tasks[each].shape) for each in heads[first].tolist())
        lent: Mask = np.array([stock.is_lent(*each, self._claim.job.queue) for each in samples], bool)[pair]
        return lent

    def _rough_of(self, task: Task) -> Rough | None:
        bundle = self._bundle(self._state.jobs[task.job], task, (), exact=False)
        return bundle and Rough(bundle.rank, len(bundle.tasks), bundle.gpus, bundle.is_whole)

    def _judged(self, pods: Pods, heads: Ints) -> tuple[list[Rough | None], Ints]:
        """What the plain jobs that begin there come to, and which of that is each job's. Like jobs are judged once."""
        jobs, class_of = self._state.jobs, self._session.classes.of_pods
        numbers: dict[Hashable, int] = {}
        roughs: list[Rough | None] = []
        found = []
        for task in map(pods.tasks.__getitem__, heads.tolist()):
            key = self._kind_of(job := jobs[task.job]), class_of(job)(task), task.holding
            if (number := numbers.get(key)) is None:
                number = numbers[key] = len(roughs)
                roughs.append(self._rough_of(task))
            found.append(number)
        return roughs, np.array(found, np.int64)

    def _presumed(self, facts: Floats, queue_of: Ints) -> tuple[list[Rough | None], Ints]:
        """As `_judged`, if the plugins offer them all. By gang, they have no say in a rank."""
        queues, reclaims = self._stock.queues, self._claim.reclaims
        is_whole = facts[:, running.SPARES] == 0
        size = np.where(is_whole, facts[:, running.SIZE], 1)
        pairs, pair = _distinct(queue_of, facts[:, running.PRIORITY])
        places, place = numbered(
            [
                (self._distance(queues[queue]), self._place_in_queue(queues[queue], own) if reclaims else own)
                for queue, own in pairs
            ]
        )
        table, kind = _distinct(place[pair], is_whole, size, size * facts[:, running.THOUSANDTHS])
        roughs: list[Rough | None] = []
        for number, breaks, pods, gpus in table:
            rank = Rank(False, self._is_oversized(gpus), False, breaks, *places[number], bool(breaks))
            roughs.append(Rough(rank, pods, gpus, bool(breaks)) if self._rules.may_break_gangs or not breaks else None)
        return roughs, kind

    def _prices(self, pods: Pods, at: Ints, is_whole: Ints, gpus: Ints) -> Ints:
        """As `price`, for the plain jobs that begin there."""
        facts, jobs = pods.facts, self._state.jobs
        run_for = self._session.now - facts[at, np.where(is_whole, running.FIRST_START, running.LAST_START)]
        seconds = RESTART_S + np.maximum(np.trunc(run_for), 0)
        if not self._rules.by_gang:
            seconds *= np.where(is_whole, 1, facts[at, running.STALLS])
        prices: Ints = np.minimum(seconds, _MOST_SECONDS).astype(np.int64)
        for i in np.flatnonzero(gpus * self._pods > self._asked_gpus).tolist() if self._pods > 1 else ():
            prices[i] = self.price(jobs[pods.tasks[at[i]].job], bool(is_whole[i]), int(gpus[i]))
        return prices

    def _is_oversized(self, stopped: int) -> bool:
        return self._claim.reclaims and stopped > ONE_NODE and stopped > 2 * self._asked_gpus

    def _bundle(self, job: Job, task: Task, beside: Sequence[Task], exact: bool) -> Bundle | None:
        tasks = self._with_its_gang(job, task, beside, exact=exact)
        if len(tasks) > 1:
            going = set(tasks)
            beside = [each for each in beside if each not in going]
        spare, rules, claim = job.can_spare([*tasks, *beside]), self._rules, self._claim
        if job is claim.job and not self._yields_to_own(task):
            return None
        if rules.by_gang and not (spare or rules.may_break_gangs):
            return None
        if exact:
            (is_vetoed, is_just, offering), is_shielded = self._exact_verdict(tasks, beside)
        else:
            (is_vetoed, is_just, offering), is_shielded = self._verdict(self._rough_tiers, tasks, beside), False
        priority = self._state.priority_of(job)
        outranked = not claim.reclaims and (priority < self._priority or job is claim.job)
        if is_vetoed or not (spare or outranked or is_just):
            return None
        if is_shielded and not (rules.past_shields or self._shields_more_than_its_share(job, tasks, beside)):
            return None
        if (tier := int(not spare) if rules.by_gang else offering) is None:
            return None
        is_whole = not spare and (rules.by_gang or task.fresh or len(tasks) > 1)
        gpus = thousandths_of(tasks)
        grade = OWN if job is claim.job else tier
        stopped = gpus if spare or is_whole else measure(job.allocated)
        is_oversized = self._is_oversized(stopped) and not task.fresh
        is_idle = job.told_idle and self._state.book(LimitBook).is_idle(job)
        rank = Rank(
            False,
            is_oversized and not is_idle,
            is_shielded,
            -1 if task.fresh or is_idle else grade,
            self._distance(job.queue),
            self._place_in_queue(job.queue, priority) if claim.reclaims else priority,
            not spare,
        )
        return Bundle(tasks, rank, is_whole)

    def _tier(self, plugins: Sequence[Evictions], *, exact: bool) -> _Tier:
        """Shields are weighed apart. What can only keep pods, and is dear to ask, hears only of those picked."""

        def is_asked(plugin: Evictions) -> bool:
            if isinstance(plugin, Protection):
                return exact and not plugin.shield
            return exact or not (plugin.reads and plugin.reads.outside)

        asked = filter(is_asked, plugins)
        judges: list[Judge] = [each.reclaimable if self._claim.reclaims else each.preemptable for each in asked]
        return judges, len(judges) < len(plugins)

    def _exact_verdict(self, tasks: Sequence[Task], beside: Sequence[Task]) -> tuple[_Verdict, bool]:
        """With whether they are shielded. Each pod of a whole gang leads to one question, so the last is remembered."""
        journal = self._session.journal
        if (question := (journal.rollbacks, len(journal.entries), tuple(tasks), tuple(beside))) != self._last[0]:
            self._last = question, (self._verdict(self._tiers, tasks, beside), bool(self._stock.shields(tasks, beside)))
        return self._last[1]

    def _shields_more_than_its_share(self, job: Job, tasks: Sequence[Task], beside: Sequence[Task]) -> bool:
        """Only a tenant's shields yield, and only while they cover more than its queue deserves."""
        if not (self._claim.reclaims and self._state.queues.tenancy.tenant_of(job.namespace)):
            return False
        # A tenant need not hand its share down to its NamespaceQueues to be shielded from outsiders.
        tree = self._state.queues
        top = next((name for name in tree.path(job.queue) if not is_namespaced(name)), job.queue)
        judged = {job.queue} if top in tree.path(self._claim.job.queue) else {job.queue, top}
        return all(self._shields_exceed(queue, job, tasks, beside) for queue in judged)

    def _shields_exceed(self, queue: str, job: Job, tasks: Sequence[Task], beside: Sequence[Task]) -> bool:
        path = self._state.queues.path
        below = (each for key, own in self._stock.shielded.items() if queue in path(key) for each in own)
        shielded = {each.key: each for each in (job, *below) if each not in self._stock.young}
        total = total_of(each.allocated for each in shielded.values())
        deserved, named = self._session.queue_deserved(queue), self._state.queues.records[queue].named
        held = folded(excess(total, held_by(task for task in beside if task.job in shielded)), named)
        lacking = self._claim.lack.short & folded(held_by(tasks), named).keys()
        if (model := self._claim.model_key) in lacking and model in deserved:
            lacking = frozenset([model])
        devices = [name for name in lacking if is_gpu(name) or (name in deserved and not is_plentiful(name))]
        judged = devices or lacking & deserved.keys() or deserved.keys() & held.keys()
        return not judged or any(held.get(name, 0) > deserved.get(name, 0) for name in judged)

    def _place_in_queue(self, queue: str, priority: int) -> int:
        """Among the priorities of those of the queue's jobs that run where the claim could."""
        return bisect_left(self._priorities.get(queue, ()), priority)

    @cached_property
    def _priorities(self) -> dict[str, list[int]]:
        stock, found = self._stock, dict[str, list[int]]()
        facts = stock.pods.facts
        # Without classes all jobs have one priority, which has the first place.
        if self._state.priority_classes:
            usable = self._claim.lack.nodes[facts[:, running.FOOTPRINT + running.COLUMN].astype(np.int64)]
            for queue, priority in _distinct(stock.queue_of[usable], facts[usable, running.PRIORITY])[0]:
                found.setdefault(stock.queues[queue], []).append(priority)
        return found

    def _verdict(self, tiers: list[_Tier], tasks: Sequence[Task], beside: Sequence[Task]) -> _Verdict:
        claim, is_just, offering = self._claim, False, None
        for number, (judges, offers) in enumerate(tiers):
            declines = False
            for judge in judges:
                if (answer := judge(claim, tasks, beside)) is _VETO:
                    return _VETOED
                offers |= answer is not _ABSTAIN
                declines |= answer is _DECLINE
                is_just |= answer is _JUST
            if offering is None and offers and not declines:
                offering = number
        return False, is_just, offering

    def _with_its_gang(self, job: Job, task: Task, beside: Sequence[Task], *, exact: bool = True) -> Sequence[Task]:
        """No part of a gang is bound, so what this session has placed goes by gang under any rules."""
        if len(job.tasks[_BOUND]) == 1:
            return (task,)
        may_lead = job.ready > job.min_member or (exact and not self._rules.by_gang)
        if may_lead and task in job.leaders:
            return sorted(job.tasks[_BOUND].values(), key=attrgetter("position"))
        if not (self._rules.by_gang or task.fresh) or job.can_spare([task, *beside]):
            return (task,)
        bound = [each for each in job.tasks[_BOUND].values() if self._rules.by_gang or each.fresh]
        if subgroup := job.subgroups.of_task.get(task):
            members = [each for each in bound if job.subgroups.of_task.get(each) is subgroup]
            if job.can_spare(list({*members, *beside})):
                return sorted(members, key=attrgetter("position"))
        return sorted(bound, key=attrgetter("position"))

    def _kind_number(self, job: Job) -> int:
        """Stands for its equivalence class as the claim began, and is cheaper to hash."""
        if (number := self._kinds.get(job)) is None:
            kind = self._kind_of(job)
            number = self._kinds[job] = self._kind_numbers.setdefault(kind, len(self._kind_numbers))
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
        if not all(each.entitles(self._claim, key) for each in self._entitlers):
            return False
        path, shared = tree.path(key), tree.path(own)
        in_cluster = next((name for name in path if not is_namespaced(name)), key)
        if in_cluster in shared or in_cluster == key:
            return tree.records[key].reclaimable
        is_tenants = tree.tenancy.tenant_of(tree.records[key].manifest.metadata.namespace)
        return tree.records[in_cluster].reclaimable and bool(is_tenants or tree.records[key].reclaimable)

    @cached_property
    def _entitlers(self) -> list[Shares]:
        """Those that judge victims too, and so would veto a claim on a queue against which it is not entitled."""
        judges = self._session.plugins[Evictions.reclaimable]
        return [
            each for each in self._session.plugins[Shares.entitles] if isinstance(each, Evictions) and each in judges
        ]

    def _distance(self, queue: str) -> int:
        if queue not in self._distances:
            plugins = self._session.plugins[Shares.distance]
            self._distances[queue] = sum(plugin.distance(self._claim.job.queue, queue) for plugin in plugins)
        return self._distances[queue]


def _distinct(*columns: Ints | Floats | Mask) -> tuple[list[list[int]], Ints]:
    """The distinct rows of these columns of whole numbers in order, and which of them each row is."""
    order = np.lexsort(columns[::-1])
    is_new = np.logical_or.reduce([heads_of(each[order]) for each in columns])
    which, first = np.empty(len(order), np.int64), order[is_new]
    which[order] = is_new.cumsum() - 1
    return np.stack([each[first] for each in columns], axis=1).astype(np.int64).tolist(), which
