from collections.abc import Hashable, Iterable, Sequence

from scheduler.framework.plugin import Reads
from scheduler.framework.stages import Protection
from scheduler.state.policies import BudgetRecord
from scheduler.state.tasks import Task


class DisruptionBudgets(Protection[None]):
    """Pods go only as far as every PodDisruptionBudget that picks them allows, over the whole session."""

    name = "pdb"
    reads = Reads()
    shield = "a PodDisruptionBudget"

    def may_protect(self, victims: Sequence[Task]) -> bool:
        budgets = self.state.policies.budgets
        return bool(budgets) and any(task.pod.metadata.namespace in budgets for task in victims)

    def watches(self) -> Hashable:
        return frozenset(self.state.policies.budgets)

    def protects(self, victims: Sequence[Task], beside: Sequence[Task]) -> bool:
        budgets = self.state.policies.budgets.get(victims[0].pod.metadata.namespace)
        if not budgets:
            return False
        return any(
            (going := _picked(budget, victims)) and going + _picked(budget, beside) > self._left(budget)
            for budget in budgets.values()
        )

    def _left(self, budget: BudgetRecord) -> int:
        """The status lags behind evictions, so the pods are counted too."""
        leaving = self.state.leaving.get(budget.query.namespaces[0], ())
        unseen = _picked(budget, (task for task in leaving if not task.pod.metadata.deletion_timestamp))
        staying = self.state.neighbours.census((budget.query,)).staying
        return min(budget.allowed - unseen, staying - budget.desired_healthy)


def _picked(budget: BudgetRecord, tasks: Iterable[Task]) -> int:
    return sum(budget.query.picks(task.pod.metadata, {}) and not task.fresh for task in tasks)
