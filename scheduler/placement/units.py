"""A job's pending pods, grouped as placement needs them."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from scheduler.framework.session import Session
from scheduler.framework.site import Cohort
from scheduler.state.jobs import Job
from scheduler.state.subgroups import Subgroup
from scheduler.state.tasks import Status, Task

_PENDING = Status.PENDING


class Unit(NamedTuple):
    """Pods that are placed together or not at all: one pod, or those that a subgroup lacks."""

    tasks: tuple[Task, ...]
    #: Each task's.
    cohorts: tuple[Cohort, ...]
    #: The number of the policy, if these pods make one of its subgroups whole.
    policy: int | None = None
    #: Whether it is a spare pod of a subgroup, which waits until that is whole.
    spare: bool = False
    #: Its subgroup, if that has a network topology of its own.
    subgroup: Subgroup | None = None

    @property
    def likeness(self) -> Hashable:
        """Units that are alike fit or fail alike."""
        own = self.subgroup
        return (self.cohorts, own if own.placed else own.number) if own else self.cohorts

    def is_due(self, job: Job) -> bool:
        first = self.tasks[0]
        return first.status is _PENDING and not (self.spare and job.subgroups.of_task[first].missing)


def units_of(session: Session, job: Job, tasks: Sequence[Task]) -> list[Unit]:
    """The tasks are pending and in order. Subgroups go first; one that has too few pods is left out."""
    subgroup_of = job.subgroups.of_task if session.keeps_gangs_whole else {}
    alone: tuple[Cohort, ...] = ()
    members: dict[Subgroup, list[Task]] = {}
    others = []
    for task in tasks:
        subgroup = subgroup_of.get(task)
        if subgroup and subgroup.missing:
            members.setdefault(subgroup, []).append(task)
        else:
            if alone != (own_cohort := (session.cohort_of(task),)):
                alone = own_cohort
            others.append(Unit((task,), alone, None, False, subgroup and _if_kept_close(subgroup)))

    def order(subgroup: Subgroup) -> tuple[object, ...]:
        return not subgroup.placed, session.task_order(members[subgroup][0])[:-1], subgroup.position

    units, spares = [], []
    for subgroup in sorted(members, key=order):
        own, count, close = members[subgroup], subgroup.missing, _if_kept_close(subgroup)
        if len(own) >= count:
            cohorts = tuple(map(session.cohort_of, own))
            units.append(Unit(tuple(own[:count]), cohorts[:count], subgroup.number, subgroup=close))
            spares += [Unit((own[i],), (cohorts[i],), spare=True, subgroup=close) for i in range(count, len(own))]
    return units + others + spares


def _if_kept_close(subgroup: Subgroup | None) -> Subgroup | None:
    return subgroup if subgroup and subgroup.policy.network_topology else None
