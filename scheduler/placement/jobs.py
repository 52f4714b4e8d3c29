"""Placing a job's minimum or its extra pods, within everything that confines the job."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scheduler.framework.nodes.ranking import SCORE_DIGITS
from scheduler.framework.session import Session
from scheduler.framework.site import SOON, Site
from scheduler.manifests.amounts import excess, on_nodes, total_of
from scheduler.placement.bounds import Need, needs_of, ruled_out, unbound_batches
from scheduler.placement.confinement import confined
from scheduler.placement.domains import Search
from scheduler.placement.gang import Gang
from scheduler.placement.lending import off_all_kept_room
from scheduler.placement.models import hosts_of_shape, in_order, models_of, on_model
from scheduler.placement.pods import Shortage, best_model
from scheduler.placement.subgroups import needs_of_unit, place_units
from scheduler.placement.topology.reach import reach_of
from scheduler.placement.units import Unit
from scheduler.placement.windows import on_its_own_nodes
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.gang import AnotherGangStarts
from scheduler.reasons.nodes import NodesUnfit
from scheduler.state.jobs import Batch, Job
from scheduler.state.nodes.table import Room
from scheduler.state.subgroups import Subgroup
from scheduler.state.tasks import Status, requests_of

#: When evicting, how many domains of a tier are costed in full, and how many may fail in all.
COSTED_DOMAINS, MAX_FAILED_CLEARINGS = 8, 64
#: How many subgroups may be placed on trial to compare a tier's domains.
TRIED_SUBGROUPS = 64


def place_minimum(session: Session, job: Job, site: Site) -> tuple[Reason, ...]:
    """Places enough of a valid job's pods to give it its minimum. Else none, and says why."""
    gang = Gang(session, job)
    if site.clearer and site.clearer.cheapest and not gang.place(site.clearer.cheapest):
        return ()
    site = confined(session, job, site)
    over_quota = None if site.clearer else session.queue_limits(job, gang.asked)
    search = gang.search(site)
    too_few = ruled_out(session, job, gang.needs, site)
    if search and not too_few and search.rules_out_all():
        too_few = search.reason()
    if too_few or (over_quota and not gang.has_choice):
        return tuple(filter(None, (over_quota, too_few)))
    if job.may_start_in_steps and (in_turn := _behind_other_first_steps(session, job)):
        return (in_turn,)
    session.tried.add(job)
    sound = _away_from_failures(session, job, site)
    aside = off_all_kept_room(session, job, sound or site)
    for elsewhere in filter(None, (on_its_own_nodes(session, job, sound or site), aside, sound)):
        within_reach = not ruled_out(session, job, gang.needs, elsewhere)
        if within_reach and (
            _place_on_one_model(session, job, gang, elsewhere)
            or not _place(session, job, gang, gang.search(elsewhere), elsewhere)
        ):
            return ()
    if _place_on_one_model(session, job, gang, site):
        return ()
    reason = _place(session, job, gang, search, site)
    return (over_quota or reason,) if reason else ()


def _behind_other_first_steps(session: Session, job: Job) -> Reason | None:
    """Gangs that each hold their first pods could keep each other from the rest. So only one starts short of room."""
    others = [each for each in session.state.charges.stepping.values() if each is not job]
    if not others or job.tasks[Status.BOUND] or not session.keeps_gangs_whole:
        return None
    nodes, needs, first = session.state.nodes, job.still_needs(), job.unbound
    # The later pods are taken to go where the first ones may.
    usable = np.zeros(nodes.size, bool)
    for each in unbound_batches(job):
        usable |= session.placer.allowed(job.queue, each.shape)
    rivals = (each for each in others if any(usable[nodes.records[task.node].index] for task in each.placed_tasks()))
    coming = total_of(each.still_needs() for each in rivals)
    for name in sorted(on_nodes(excess(needs, first)), key=scarcest_first):
        if name in first and name in coming and name in nodes.rows:
            free = int(np.maximum(nodes.free(Room.IDLE)[nodes.rows[name], usable], 0).sum(dtype=float))
            if needs[name] + coming[name] > free:
                return AnotherGangStarts(name, needs[name], coming[name], free)
    return None


def _away_from_failures(session: Session, job: Job, site: Site) -> Site | None:
    """Without the nodes on which its pods have failed. That is never worth an eviction."""
    if site.clearer or not (job.failed_on or job.tasks[Status.FAILED]):
        return None
    nodes = session.state.nodes
    names = (*job.failed_on, *(task.node for task in job.tasks[Status.FAILED].values()))
    return site.among(~nodes.mask_of(nodes.records[name].index for name in names if name in nodes.records))


def _place(session: Session, job: Job, gang: Gang, search: Search | None, site: Site) -> Reason | None:
    if search:
        return _place_in_a_domain(session, job, gang, search, site)
    return shortage.reason if (shortage := gang.place(site)) else None


def _place_on_one_model(session: Session, job: Job, gang: Gang, site: Site) -> bool:
    """For a gang that could lie on several. A clearer takes the model where that is cheapest."""
    gpus = session.state.gpus
    if site.model is not None or len(gpus.models) < 3:
        return False
    shapes = [each.shape for each in gang.batches if gpus.may_hold(each.shape)]
    if sum(each.size for each in gang.batches if each.shape in shapes) < 2:
        return False
    if all(len(hosts_of_shape(session, job.queue, each).samples) < 2 for each in shapes):
        return False
    first = next(task for unit in gang.wanted for task in unit.tasks if task.shape in shapes)
    best = best_model(session, job, session.cohort_of(first), [first], site)
    costed: list[tuple[tuple[Any, ...], Site]] = []
    for model in in_order(session, job, models_of(session, job, shapes), best):
        inside = on_model(session, job, shapes, site, model)
        if ruled_out(session, job, gang.needs, inside):
            continue
        if site.clearer:
            site.clearer.cheapest = inside
        with session.journal.statement() as statement:
            if _place(session, job, gang, gang.search(inside), inside):
                continue
            if not site.clearer:
                statement.commit()
                return True
            costed.append((site.clearer.cost(), site.clearer.cheapest or inside))
    return _place_in_the_best(gang, site, costed)


def _place_in_the_best(gang: Gang, site: Site, costed: list[tuple[tuple[Any, ...], Site]]) -> bool:
    best = min(costed, key=lambda each: each[0])[1] if costed else None
    if site.clearer:
        site.clearer.cheapest = best
    return best is not None and not gang.place(best)


def no_room(session: Session, job: Job, batches: Sequence[Batch]) -> Reason | None:
    """Why the nodes have no room for its minimum, of those pods. By counting alone, and with nobody evicted."""
    return no_room_in(session, job, batches, confined(session, job, SOON))


def no_room_in(session: Session, job: Job, batches: Sequence[Batch], site: Site) -> Reason | None:
    assert job.group
    if not (needs := needs_of(session, job, batches)):
        return None
    reach = reach_of(session.state.network, job.group.spec.network_topology)
    search = Search(session, job, reach, needs, site) if reach else None
    return ruled_out(session, job, needs, site) or (search.reason() if search and search.rules_out_all() else None)


def no_domain(session: Session, job: Job, batches: Sequence[Batch]) -> Reason | None:
    """As `no_room`, for its hard topology alone."""
    assert job.group
    reach = reach_of(session.state.network, job.group.spec.network_topology)
    if not reach or reach.limit is None or not (needs := needs_of(session, job, batches)):
        return None
    search = Search(session, job, reach, needs, confined(session, job, SOON))
    return search.reason() if search.rules_out_all() else None


def _place_in_a_domain(session: Session, job: Job, gang: Gang, search: Search, site: Site) -> Reason | None:
    """Of a tier's few likeliest domains, a clearer takes the cheapest, and subgroups the best for all of them."""
    failures: list[Reason] = []
    subgroups = 0 if site.clearer else sum(unit.subgroup is not None for unit in gang.wanted)
    most = min(COSTED_DOMAINS, max(1, TRIED_SUBGROUPS // subgroups)) if subgroups else COSTED_DOMAINS
    for tier in search.reach.tiers:
        costed: list[tuple[tuple[Any, ...], Site]] = []
        by_subgroups = subgroups and most > 1 and len(search.possible(tier)) > 1
        unbeatable = search.least_cost(tier, None if gang.has_choice else gang.asked) if site.clearer else ()
        for inside in search.sites_in(tier, gang.asked):
            scores: dict[Subgroup, float] = {}
            with session.journal.statement() as statement:
                if shortage := gang.place(replace(inside, subgroup_scores=scores) if by_subgroups else inside):
                    failures.append(shortage.reason)
                elif site.clearer and (cost := site.clearer.cost()) > unbeatable:
                    costed.append((cost, inside))
                elif by_subgroups:
                    total = sum(score for each, score in scores.items() if job.subgroups.current(each).placed)
                    costed.append(((-round(total, SCORE_DIGITS),), inside))
                else:
                    statement.commit()
                    if site.clearer:
                        site.clearer.cheapest = inside
                    return None
            if len(costed) == most or (site.clearer and len(failures) > MAX_FAILED_CLEARINGS):
                break
        if _place_in_the_best(gang, site, costed):
            return None
    first = failures[0] if failures else None
    if isinstance(first, NodesUnfit) and search.reach.limit is not None:
        return search.reason((first.fit, first.needed))
    return failures[-1] if failures and search.reach.limit is None else first or search.reason()


def place_extras(session: Session, job: Job, units: Sequence[Unit], site: Site) -> Shortage | None:
    """Places like units until one does not fit, as near to the job's other pods as they can be."""
    assert job.group
    site, first = confined(session, job, site), units[0]
    if job not in session.tried and not (
        session.queue_limits(job, requests_of(first.tasks)) or ruled_out(session, job, needs_of_unit(first), site)
    ):
        session.tried.add(job)
    reach = reach_of(session.state.network, job.group.spec.network_topology)
    if not reach:
        return place_units(session, job, units, site)
    for tier in reach.tiers:
        search = Search(session, job, reach, needs_of_unit(units[0]), site)
        for inside in search.sites_in(tier, requests_of(units[0].tasks)):
            shortage = place_units(session, job, units, inside)
            if not shortage or shortage.reason.stage == "queue":
                return shortage
            left = [unit for unit in units if unit.is_due(job)]
            if len(left) < len(units):
                units = left
                break  # its pods now tie it to this domain and those above it
    if reach.limit is None:
        return place_units(session, job, units, site)
    everything = [Need(Counter(task.shape for unit in units for task in unit.tasks), len(units[0].tasks))]
    return Shortage(units[0].cohorts[0], Search(session, job, reach, everything, site).reason((0, len(units[0].tasks))))
