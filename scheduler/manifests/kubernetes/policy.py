"""The fields of PodDisruptionBudgets and ResourceQuotas that scheduling reads."""

from scheduler.manifests.meta import LabelSelector, Manifest, Part, ResourceList


class BudgetSpec(Part, frozen=True):
    selector: LabelSelector | None = None


class BudgetStatus(Part, frozen=True):
    observed_generation: int | None = None
    disruptions_allowed: int = 0
    desired_healthy: int = 0


class PodDisruptionBudget(Manifest, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class QuotaAmounts(Part, frozen=True):
    hard: ResourceList = {}
    used: ResourceList = {}


class ResourceQuota(Manifest, frozen=True):
    spec: QuotaAmounts = QuotaAmounts()
    status: QuotaAmounts = QuotaAmounts()
