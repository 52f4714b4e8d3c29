"""The engine on a cluster that Kueue runs. Its only moves are a drain's: it admits nothing and binds nothing."""

import dataclasses
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from scheduler.actions.drain.action import Drain
from scheduler.engine.assume import assume
from scheduler.engine.config import parse_config
from scheduler.engine.schedule import schedule
from scheduler.framework.arguments import Arguments
from scheduler.framework.memo import Memo
from scheduler.framework.plugin import Action
from scheduler.framework.session import Session
from scheduler.framework.setup import Config
from scheduler.framework.site import SOON
from scheduler.kueue.heroes import has_class
from scheduler.kueue.manifests import EVICTED, NOTE, Workload
from scheduler.kueue.nodes import is_marked
from scheduler.kueue.translation import SCOPE, Translation
from scheduler.kueue.view import View
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Manifest
from scheduler.placement.holds import waiting_for_room
from scheduler.placement.jobs import place_minimum
from scheduler.plan.drains import UNDER_WAY, DrainReport
from scheduler.plan.plan import DrainStep, Eviction, Plan
from scheduler.plugins.books import BOOKS
from scheduler.plugins.hero.heroes import HeroSettings
from scheduler.reasons.nodes import RoomBeingFreed
from scheduler.state.cluster import State
from scheduler.state.tasks import Status

_PLUGINS = ("priority", "gang", "conformance", "pdb", "predicates", "network-topology-aware")
#: Kueue has no tenants, so no victim is told the hero's name.
_EVICTED = "Evicted by a drain for a hero job, which needs this network domain to itself."
_TOO_LARGE = "No drain can help: no one domain could hold its pods, even if it were empty."


class _LeaveToKueue(Action):
    """A hero for which there is room, or soon will be, needs nobody evicted."""

    name = "leave-to-kueue"
    #: By hero, a node of the room that the last session found for it.
    rooms: dict[str, str]

    def run(self, session: Session) -> None:
        self.rooms = {}
        for job in sorted(session.jobs, key=lambda job: (job not in session.draining, session.job_order(job))):
            if job.admitted and not (job.has_minimum or job in session.unplaceable or session.invalid(job)):
                session.reasons[job.key] = place_minimum(session, job, SOON) or (waiting_for_room(job),)
                if task := next(iter(job.tasks[Status.PIPELINED].values()), None):
                    self.rooms[job.key] = task.node


class Drainer:
    """Not safe for several threads. Of `config` it takes the hero's settings; with `drain` off it only lifts marks."""

    def __init__(self, config: Config) -> None:
        own = parse_config({"actions": "allocate", "tiers": [{"plugins": [{"name": name} for name in _PLUGINS]}]})
        hero = config.setup_of("hero") if config.runs("drain") else None
        self._class = hero.settings.priority_class if hero and isinstance(hero.settings, HeroSettings) else ""
        self._leaving = _LeaveToKueue(Arguments({}, ""))
        actions = (self._leaving, Drain(Arguments({}, ""))) if hero else ()
        plugins = (*own.plugins, *([dataclasses.replace(hero, tier=0)] if hero else []))
        self._config = dataclasses.replace(own, actions=actions, plugins=plugins, gpus=config.gpus)
        self._state, self._memo = State(BOOKS, SCOPE), Memo()
        self._state.measure_by(config.gpus)
        self._known: dict[tuple[type, str], Manifest] = {}
        #: The uids of the heroes that held room at the last look, if there was one.
        self._admitted: set[str] | None = None

    def has_work(self, workloads: Iterable[Workload], nodes: Iterable[Node]) -> bool:
        """If not, a plan would be empty. This costs far less."""
        return any(map(is_marked, nodes)) or any(
            each.drain_record
            or each.condition(NOTE).type
            or (has_class(each, self._class) and not (each.admission or each.is_over))
            for each in workloads
        )

    def room_came_back(self, workloads: Sequence[Workload], nodes: Iterable[Node]) -> bool:
        """Whether a hero may have left its room since the last call, or before the first, while victims wait."""
        before = self._admitted
        self._admitted = {each.metadata.uid for each in workloads if has_class(each, self._class) and each.admission}
        has_left = not self.has_work(workloads, nodes) if before is None else not before <= self._admitted
        return has_left and any(map(_is_waiting_victim, workloads))

    def plan(self, view: View, now: float) -> Plan:
        """Its steps count as done from here on, and its evictions once they are given to `evicted`."""
        translation, plan = self._plan_in_turn(view, now)
        assume(self._state, Plan(drain_steps=plan.drain_steps), now)
        plan.evictions = [each._replace(message=_EVICTED) for each in plan.evictions]
        for key, report in plan.drains.items():
            is_too_large = any(each.permanent for each in plan.reasons.get(key, ()))
            obstacle = translation.obstacles.get(key, _TOO_LARGE * is_too_large)
            plan.drains[key] = _reworded(report, view.workloads[key], obstacle)
        return plan

    def evicted(self, evictions: Sequence[Eviction], now: float) -> None:
        assume(self._state, Plan(evictions=list(evictions)), now)

    def forget(self, step: DrainStep) -> None:
        self._state.drains.forget(step)

    def _plan_in_turn(self, view: View, now: float) -> tuple[Translation, Plan]:
        """Before a drain starts, heroes whose room is coming free and drains that start sooner take their quota."""
        drains = self._state.drains
        unseen = (key for key in drains.recorded() if drains.unseen_until(key, now))
        starting = {key: domain for key in unseen if (domain := drains.record(key, now).domain)}
        while True:
            translation = Translation(view, self._class, starting)
            self._follow(translation.objects)
            plan = schedule(self._state, self._config, now, self._memo)
            new = [step for step in plan.drain_steps if step.event == "DrainStarted" and step.job not in starting]
            rooms = self._leaving.rooms if new else {}
            if flavors := {key: view.flavor_at(key, node) for key, node in rooms.items() if key not in starting}:
                starting |= flavors
            elif len(new) > 1:
                starting[new[0].job] = new[0].domain
            else:
                return translation, plan

    def _follow(self, objects: Iterable[Manifest]) -> None:
        before, self._known = self._known, {(type(each), each.key): each for each in objects}
        for key in before.keys() - self._known.keys():
            self._state.drop(before[key])
        for key, each in self._known.items():
            if (old := before.get(key)) is not each and old != each:
                self._state.put(each)


def awaits_kueue(view: View, plan: Plan) -> bool:
    """Whether a hero has room, or soon will, and is not admitted."""
    return not plan.evictions and any(
        any(isinstance(each, RoomBeingFreed) for each in plan.reasons.get(key, ()))
        or any(not each.pods for each in report.choices)
        for key, report in plan.drains.items()
        if not view.workloads[key].admission
    )


def _is_waiting_victim(workload: Workload) -> bool:
    evicted = workload.condition(EVICTED)
    return (evicted.status, evicted.message) == ("True", _EVICTED) and not workload.is_over


def _reworded(report: DrainReport, hero: Workload, obstacle: str) -> DrainReport:
    if hero.admission and report.state in UNDER_WAY:
        note = f"Kueue has admitted it, and {report.domain} is released once its pods are bound."
        return replace(report, state="placed", note=note)
    return replace(report, note=obstacle) if obstacle and report.state == "blocked" else report
