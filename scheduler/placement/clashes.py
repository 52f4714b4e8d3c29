"""Rules by which one pod keeps another off its node, whatever room there is."""

from collections.abc import Sequence

from scheduler.framework.session import Session
from scheduler.framework.site import Cohort
from scheduler.framework.stages import Granting
from scheduler.manifests.names import HOSTNAME
from scheduler.state.cluster import State
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task
from scheduler.state.terms import Term


def can_clash(cohort: Cohort) -> bool:
    return bool(cohort.shape.ports or cohort.shape.terms or cohort.picked_by)


def clashes_on_node(state: State, cohort: Cohort, other: Task) -> bool:
    repelled = any(term.kind == "anti-affinity" for term in _hard_terms(state, cohort, other))
    return repelled or share_a_port(cohort.shape, other.shape)


def matters_from_afar(state: State, cohort: Cohort, other: Task) -> bool:
    """Whether the other pod may decide where such pods can go, even from another node."""
    return any(
        term.kind == "spread" or (term.kind == "anti-affinity" and term.topology_key != HOSTNAME)
        for term in _hard_terms(state, cohort, other)
    )


def holding_grants(
    session: Session, cohort: Cohort, node: str, candidates: Sequence[Task], going: Sequence[Task]
) -> list[Task] | None:
    """Which candidates, the cheapest being first, must go too for such a pod to get its devices. None if none do."""
    column, judges = session.state.nodes.records[node].index, session.plugins[Granting.fits_without]

    def suffice(tasks: Sequence[Task]) -> bool:
        return all(plugin.fits_without(cohort, column, {*going, *tasks}) for plugin in judges)

    holders = [task for task in candidates if (task.grants or task.shape.wants) and task not in going]
    needed = next((holders[:count] for count in range(len(holders) + 1) if suffice(holders[:count])), None)
    if needed:
        for task in reversed(needed[:-1]):
            if suffice(others := [each for each in needed if each is not task]):
                needed = others
    return needed


def _hard_terms(state: State, cohort: Cohort, other: Task) -> list[Term]:
    own = state.neighbours.terms_picking(other).intersection(cohort.shape.terms)
    return [term for term in own | cohort.picked_by.intersection(other.shape.terms) if not term.weight]


def share_a_port(first: Shape, second: Shape) -> bool:
    return any(
        one[:2] == other[:2] and one.clashes_with(other.address) for one in first.ports for other in second.ports
    )
