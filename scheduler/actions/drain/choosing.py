"""Which domain is cheapest to clear for a hero, and of whom."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scheduler.actions.drain.exact import cheapest_victims
from scheduler.actions.drain.victims import HeroVictims
from scheduler.eviction.clearing import Clearing
from scheduler.eviction.lack import claim_of
from scheduler.eviction.reprieve import keep_room, reprieve
from scheduler.framework.bundles import Bundle
from scheduler.framework.session import Session
from scheduler.framework.site import Site
from scheduler.manifests.amounts import gpus_in, is_gpu
from scheduler.manifests.gpus import whole_gpus
from scheduler.manifests.meta import object_key
from scheduler.placement.confinement import confined
from scheduler.placement.gang import Gang
from scheduler.plan.drains import DomainChoice, VictimJob, victim_mark, victims_in
from scheduler.plugins.hero.heroes import HeroSettings
from scheduler.reasons.health import VictimsTooYoung
from scheduler.state.jobs import Job
from scheduler.state.network.fabric import Tier
from scheduler.state.nodes.table import Room
from scheduler.state.tasks import Status, Task, thousandths_of

#: How many domains are offered, and how many of the likeliest are costed to find them.
SHOWN, COSTED = 5, 32


class _Domain(NamedTuple):
    least_gpus: int
    tier: int
    name: str
    site: Site


class Chooser:
    """For one hero that is admitted, valid and within its quota."""

    def __init__(
        self, session: Session, job: Job, settings: HeroSettings, *, spares_young: bool = True, agreed: str = ""
    ) -> None:
        """With `agreed`, a `victims_text`, it evicts no other jobs and no more of their pods."""
        self._agreed = victims_in(agreed) if agreed else None
        self._session, self._job, self._settings = session, job, settings
        self._gang = Gang(session, job)
        claim = claim_of(session, job, self._gang.asked, (), reclaims=False)
        self._victims = HeroVictims(session, claim, settings, spares_young=spares_young, agreed=self._agreed)
        self._clearing = Clearing(session, claim, self._victims)
        self._site = confined(session, job, Site(Room.FUTURE, self._clearing))

    def choices(self, only: str = "") -> list[DomainChoice]:
        """The cheapest first: by GPUs, then pods, then the lower tier, then name."""
        found: list[DomainChoice] = []
        for domain in sorted(self._domains(only), key=lambda each: each[:3])[:COSTED]:
            if len(found) >= SHOWN and domain.least_gpus > found[SHOWN - 1].gpus:
                break
            with self._session.journal.statement():
                if (victims := self._clear(domain.site)) is not None and self._is_agreed(victims):
                    found.append(self._choice(domain, victims))
            found.sort(key=lambda each: (each.gpus, each.pods, each.tier, each.domain))
        return found[:SHOWN]

    def too_young(self, only: str = "") -> VictimsTooYoung | None:
        """After `choices` found none: the least run times but for which it would have."""
        if young := self._victims.young:
            for choice in Chooser(self._session, self._job, self._settings, spares_young=False).choices(only)[:1]:
                keys = (object_key(each.namespace, each.group) for each in choice.victims)
                if ends := [young[key] for key in keys if key in young]:
                    return VictimsTooYoung(len(ends), math.ceil(min(ends)))
        return None

    def take(self, name: str) -> bool:
        """Evicts, and nominates the hero. Does neither unless its whole minimum then fits."""
        for domain in self._domains(name):
            with self._session.journal.statement() as statement:
                if (victims := self._clear(domain.site)) is None or not self._is_agreed(victims):
                    continue
                statement.commit()
            keep_room(self._session, self._job, self._clearing.taken())
            return True
        return False

    def _is_agreed(self, victims: list[Task]) -> bool:
        agreed, losses = self._agreed, Counter(task.job for task in victims)
        return agreed is None or all(pods <= agreed.get(victim_mark(job), 0) for job, pods in losses.items())

    def _domains(self, only: str) -> Iterator[_Domain]:
        search = self._gang.search(self._site)
        hyper_nodes = self._session.state.network.hyper_nodes
        for tier in search.reach.tiers if search else ():
            assert search
            for index in search.possible(tier).tolist():
                name = tier.domains[index]
                is_taken = any(
                    hero is not self._job and nodes[tier.members[index]].any()
                    for hero, (nodes, *_) in self._session.draining.items()
                )
                if name in hyper_nodes and only in ("", name) and not is_taken:
                    yield _Domain(self._least_gpus(tier, index), tier.number, name, search.site(tier, index))

    def _least_gpus(self, tier: Tier, index: int) -> int:
        """A bound, from the pods that ask for the most: a node's first such pod needs less freed than its next."""
        nodes = self._session.state.nodes
        pods = Counter(task.shape for unit in self._gang.wanted for task in unit.tasks)
        shape = max(pods, key=lambda each: gpus_in(each.request) * pods[each])
        resource = next(filter(is_gpu, shape.request), None)
        if resource not in nodes.rows or self._gang.has_choice:
            return 0
        each = shape.request[resource]
        free = np.maximum(nodes.free(Room.FUTURE)[nodes.rows[resource], tier.members[index]], 0)
        short = max(0, pods[shape] - int((free // each).sum()))
        cheapest = np.sort(each - free % each)[:short]
        return int(cheapest.sum()) + each * (short - len(cheapest))

    def _clear(self, site: Site) -> list[Task] | None:
        """Leaves the victims evicted and the hero pipelined, if it returns any list."""
        session, clearing = self._session, self._clearing
        plain = replace(site, clearer=None)

        def greedily() -> list[Task] | None:
            if self._gang.place(site):
                return None
            return [task for each in reprieve(session, self._job, clearing.taken()) for task in each.bundle.tasks]

        def with_just(bundles: Sequence[Bundle]) -> list[Task] | None:
            for bundle in bundles:
                clearing.take(bundle)
            return None if self._gang.place(plain) else [task for bundle in bundles for task in bundle.tasks]

        def tried(attempt: Callable[[], list[Task] | None]) -> list[Task] | None:
            with session.journal.statement():
                return attempt()

        assert site.within is not None
        inside = clearing.on_nodes(site.within)
        better = cheapest_victims(
            session,
            self._victims,
            inside,
            self._gang.needs,
            plain,
            self._job,
            to_beat=tried(greedily),
            suffices=lambda bundles: tried(lambda: with_just(bundles)) is not None,
        )
        return greedily() if better is None else with_just(better)

    def _choice(self, domain: _Domain, victims: list[Task]) -> DomainChoice:
        by_job: dict[Job, list[Task]] = {}
        for task in victims:
            by_job.setdefault(self._session.state.jobs[task.job], []).append(task)
        jobs = [
            VictimJob(
                job.namespace,
                job.name,
                job.known_as,
                job.queue,
                len(tasks),
                whole_gpus(thousandths_of(tasks)),
                whole=not job.tasks[Status.BOUND],
            )
            for job, tasks in by_job.items()
        ]
        jobs.sort(key=lambda each: (-each.gpus, each.namespace, each.group))
        size = len(self._session.state.network.fabric.members[domain.name])
        return DomainChoice(domain.name, domain.tier, size, sum(each.gpus for each in jobs), len(victims), tuple(jobs))
