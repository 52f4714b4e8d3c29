"""Placing like units: single pods together, and each subgroup in a network domain of its own choice."""

from collections import Counter
from collections.abc import Sequence

from scheduler.framework.session import Session
from scheduler.framework.site import Site
from scheduler.placement.bounds import Need
from scheduler.placement.domains import Search
from scheduler.placement.pods import Shortage, place_like_pods, place_unit
from scheduler.placement.topology.reach import reach_of
from scheduler.placement.units import Unit
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.jobs import Job
from scheduler.state.tasks import requests_of


def place_units(session: Session, job: Job, units: Sequence[Unit], site: Site) -> Shortage | None:
    """Places like units until one does not fit."""
    if len(units[0].tasks) == 1 and not units[0].subgroup:
        return place_like_pods(session, job, units[0].cohorts[0], [unit.tasks[0] for unit in units], site)
    return next(filter(None, (_place_together(session, job, unit, site) for unit in units)), None)


def needs_of_unit(unit: Unit) -> list[Need]:
    return [Need(Counter(task.shape for task in unit.tasks), len(unit.tasks))]


def search_for(session: Session, job: Job, unit: Unit, site: Site) -> Search | None:
    reach = reach_of(session.state.network, unit.subgroup.policy.network_topology) if unit.subgroup else None
    return Search(session, job, reach, needs_of_unit(unit), site, unit.subgroup) if reach else None


def _place_together(session: Session, job: Job, unit: Unit, site: Site) -> Shortage | None:
    if not (search := search_for(session, job, unit, site)):
        return place_unit(session, job, unit, site)
    tried = None
    for inside in search.sites(requests_of(unit.tasks)):
        shortage = place_unit(session, job, unit, inside)
        if site.subgroup_scores is not None and unit.subgroup:
            site.subgroup_scores[unit.subgroup] = 0.0 if shortage else inside.score
        if not shortage or not isinstance(shortage.reason, NodesUnfit):
            return shortage
        tried = tried or (shortage.reason.fit, shortage.reason.needed)
    if search.reach.limit is None:
        return place_unit(session, job, unit, site)
    return Shortage(unit.cohorts[0], search.reason(tried))
