"""A gang's minimum: which pods make it up, and placing all of them or none, a shape at a time."""

from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

from scheduler.framework.session import Session
from scheduler.framework.site import Cohort, Site
from scheduler.manifests.amounts import dominant_share, total_of
from scheduler.placement.bounds import Need, batches_of, needs_of
from scheduler.placement.domains import Search
from scheduler.placement.models import charges_of
from scheduler.placement.pods import Shortage, hardest_first
from scheduler.placement.subgroups import place_units
from scheduler.placement.topology.reach import reach_of
from scheduler.placement.units import Unit, units_of
from scheduler.state.jobs import Batch, Job
from scheduler.state.tally import add_count
from scheduler.state.tasks import Status, Task

#: How many times a gang of several shapes is tried again with the shape that fell short going first.
MAX_REORDERS = 3


class Lineup(NamedTuple):
    """A job's pending pods, in the forms that placing needs."""

    tasks: list[Task]
    units: list[Unit]
    #: Those that its minimum is first tried with.
    wanted: list[Unit]
    batches: list[Batch]
    needs: list[Need]
    has_choice: bool


def lineup_of(session: Session, job: Job) -> Lineup:
    """It lasts until something happens to the job, or any pod's affinity comes or goes. Do not change it."""
    as_of = session.classes, job.recounts, session.state.neighbours.epoch
    if not job.lineup or job.lineup[0] != as_of or not session.config.takes_shortcuts:
        # Pods that request nothing come last.
        pending = job.tasks[Status.PENDING].values()
        tasks = sorted(pending, key=lambda task: (task.shape.best_effort, session.task_order(task)))
        units = units_of(session, job, tasks)
        wanted = _wanted(job, units, ())
        batches = batches_of(task for unit in wanted for task in unit.tasks)
        needs = needs_of(session, job, batches if len(wanted) == len(units) else batches_of(tasks))
        has_choice = len(wanted) < len(units) and len({unit.cohorts for unit in units}) > 1
        job.lineup = as_of, Lineup(tasks, units, wanted, batches, needs, has_choice)
    lineup: Lineup = job.lineup[1]
    return lineup


class Gang:
    """A job's minimum, and the pending pods that it can be made of."""

    def __init__(self, session: Session, job: Job) -> None:
        self._session, self._job = session, job
        _, self._units, self.wanted, self.batches, self.needs, self.has_choice = lineup_of(session, job)
        self.asked = charges_of(session, job, self.batches, None)

    def search(self, site: Site) -> Search | None:
        """None for a job that any node suits."""
        assert self._job.group
        reach = reach_of(self._session.state.network, self._job.group.spec.network_topology)
        return Search(self._session, self._job, reach, self.needs, site) if reach and self.needs else None

    def place(self, site: Site) -> Shortage | None:
        """All of the minimum or none, on any of the site's nodes."""
        session, units = self._session, self._units
        shortage = _try_orders(session, self._job, units, site)
        if shortage and self.has_choice:
            # The smallest pods may fit where the first in order do not.
            smallest_first = sorted(units, key=lambda unit: _size(session, unit))
            if smallest_first != units and not _try_orders(session, self._job, smallest_first, site):
                return None
        return self._in_all(shortage) if shortage and shortage.beside and not self.has_choice else shortage

    def _in_all(self, shortage: Shortage) -> Shortage:
        """The gang's own pods may be what filled the queue, so the limit is set against all of them."""
        pods = sum(task.shape is shortage.cohort.shape for unit in self.wanted for task in unit.tasks)
        beside = {name: amount * pods for name, amount in (shortage.beside or {}).items()}
        over_quota = self._session.queue_limits(self._job, total_of((self.asked, beside)))
        return shortage._replace(reason=over_quota) if over_quota else shortage


def _try_orders(session: Session, job: Job, units: Sequence[Unit], site: Site) -> Shortage | None:
    """Returns the shortage of the first try."""
    order = hardest_first(session, job, list(dict.fromkeys(each for unit in units for each in unit.cohorts)), site)
    first = None
    for _ in range(1 + MAX_REORDERS):
        with session.journal.statement() as statement:
            shortage = _try(session, job, units, site, order)
            if not shortage:
                statement.commit()
                return None
        first = first or shortage
        if shortage.cohort == order[0]:
            break
        order = [shortage.cohort, *(cohort for cohort in order if cohort != shortage.cohort)]
    return first


def _try(session: Session, job: Job, units: Sequence[Unit], site: Site, order: Sequence[Cohort]) -> Shortage | None:
    place_in_order = {cohort: place for place, cohort in enumerate(order)}

    def turn(unit: Unit) -> tuple[bool, int, int]:
        """Subgroups that need a domain go before loose pods can break the domains up, and the largest first."""
        return not unit.subgroup, min(place_in_order[each] for each in unit.cohorts), -len(unit.tasks)

    shortages: dict[Hashable, Shortage] = {}
    while not job.has_minimum:
        alike: dict[Hashable, list[Unit]] = {}
        for unit in _wanted(job, units, shortages):
            alike.setdefault(unit.likeness, []).append(unit)
        if not alike:
            return next(iter(shortages.values()))
        for likeness, like in sorted(alike.items(), key=lambda item: turn(item[1][0])):
            if shortage := place_units(session, job, like, site):
                shortages[likeness] = shortage
                break
    return None


def _wanted(job: Job, units: Sequence[Unit], exhausted: Collection[Hashable]) -> list[Unit]:
    """The units that the minimum needs next: for its subgroups, then its roles, then its count.

    Empty if those that are left cannot complete it.
    """
    lack = _Lack(job)
    left = [unit for unit in units if unit.is_due(job) and not (exhausted and unit.likeness in exhausted)]
    if not (lack.subgroups or lack.roles or job.subgroups.policies):  # each unit is one pod, and any will do
        return left[: lack.pods] if len(left) >= lack.pods else []
    wanted: list[Unit] = []
    for lacking, helps in ((lack.subgroups, lack.of_subgroups), (lack.roles, lack.of_roles), (lack.pods, lack.of_pods)):
        if lacking:
            passed: list[Unit] = []
            for unit in left:
                if helps(unit):
                    lack.take(unit)
                    wanted.append(unit)
                else:
                    passed.append(unit)
            left = passed
    # Spare pods come due only once their subgroup is whole, and may make up the rest then.
    short = lack.subgroups or ((lack.pods > 0 or lack.roles) and not any(unit.spare for unit in units))
    return [] if short else wanted


class _Lack:
    """What the minimum still lacks, as units are picked for it."""

    def __init__(self, job: Job) -> None:
        self.subgroups, self.roles, self.pods = job.subgroups.missing(), job.missing_roles(), job.missing_pods()

    def of_subgroups(self, unit: Unit) -> bool:
        return unit.policy in self.subgroups

    def of_roles(self, unit: Unit) -> bool:
        return any(task.role in self.roles for task in unit.tasks)

    def of_pods(self, unit: Unit) -> bool:
        return self.pods > 0

    def take(self, unit: Unit) -> None:
        self.pods -= len(unit.tasks)
        if unit.policy in self.subgroups:
            add_count(self.subgroups, unit.policy, -1)
        for task in unit.tasks if self.roles else ():
            if task.role in self.roles:
                add_count(self.roles, task.role, -1)


def _size(session: Session, unit: Unit) -> float:
    """The mean share of the cluster that one of its pods takes."""
    return sum(dominant_share(task.shape.request, session.cluster_total) for task in unit.tasks) / len(unit.tasks)
