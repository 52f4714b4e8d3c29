"""PodDisruptionBudgets and ResourceQuotas, by namespace."""

from typing import NamedTuple

from scheduler.manifests import kinds
from scheduler.manifests.amounts import Amounts, parse_amounts
from scheduler.manifests.kubernetes.policy import PodDisruptionBudget, ResourceQuota
from scheduler.manifests.meta import Manifest
from scheduler.manifests.selectors import requirements_of
from scheduler.state.terms import PodQuery

KINDS = (kinds.DISRUPTION_BUDGET, kinds.RESOURCE_QUOTA)


class BudgetRecord(NamedTuple):
    key: str
    query: PodQuery
    allowed: int
    desired_healthy: int


class QuotaRecord(NamedTuple):
    name: str
    hard: Amounts
    used: Amounts


class Policies:
    def __init__(self) -> None:
        self.budgets: dict[str, dict[str, BudgetRecord]] = {}
        self.quotas: dict[str, dict[str, QuotaRecord]] = {}

    def put(self, obj: PodDisruptionBudget | ResourceQuota) -> None:
        """Raises ManifestError."""
        meta = obj.metadata
        if isinstance(obj, ResourceQuota):
            hard = parse_amounts(obj.spec.hard or obj.status.hard, "spec.hard")
            quota = QuotaRecord(meta.name, hard, parse_amounts(obj.status.used, "status.used"))
            self.quotas.setdefault(meta.namespace, {})[meta.name] = quota
        elif obj.spec.selector is None:
            self.drop(obj)
        else:
            status, query = obj.status, PodQuery(requirements_of(obj.spec.selector), (meta.namespace,))
            # As in the eviction API, a status that is behind the spec allows nothing.
            behind = status.observed_generation is not None and status.observed_generation < meta.generation
            budget = BudgetRecord(obj.key, query, 0 if behind else status.disruptions_allowed, status.desired_healthy)
            self.budgets.setdefault(meta.namespace, {})[meta.name] = budget

    def drop(self, obj: Manifest) -> None:
        table = self.quotas if kinds.kind_of(obj) is kinds.RESOURCE_QUOTA else self.budgets
        namespace = obj.metadata.namespace
        if obj.metadata.name in table.get(namespace, ()):
            del table[namespace][obj.metadata.name]
            if not table[namespace]:
                del table[namespace]
