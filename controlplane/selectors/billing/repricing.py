"""What other prices of one GPU model would do to the costs that are booked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from controlplane.db.accounts.models import User
from controlplane.db.usage.models import Price
from controlplane.selectors.billing.usage import UsageQuery, UsageReport


@dataclass(frozen=True, slots=True)
class CostChange:
    """Of all that a tenant has used of the model. None is no price."""

    tenant: str
    before: Decimal | None
    after: Decimal | None

    @property
    def difference(self) -> Decimal:
        return (self.after or Decimal()) - (self.before or Decimal())


def cost_changes(
    *, actor: User, gpu_model: str, before: Sequence[Price], after: Sequence[Price], until: date
) -> list[CostChange]:
    """By the same report as the Usage page. The largest change comes first."""
    query = UsageQuery(date(1970, 1, 1), until)

    def costs(prices: Sequence[Price]) -> dict[str, Decimal]:
        rows = UsageReport(actor=actor, query=query, prices=[each for each in prices if is_of(each)]).split(["tenant"])
        return {row.tenant or "": round(row.cost, 6) for row in rows if row.cost is not None}

    def is_of(price: Price) -> bool:
        return price.gpu_model.lower() == gpu_model.lower()

    old, new = costs(before), costs(after)
    changes = (CostChange(each, old.get(each), new.get(each)) for each in old | new if old.get(each) != new.get(each))
    return sorted(changes, key=lambda each: (-abs(each.difference), each.tenant))
