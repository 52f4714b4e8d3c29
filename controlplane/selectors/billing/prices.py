"""What a GPU-hour of each model costs."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from django.db.models import QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.usage.models import Price
from controlplane.selectors.scope import UNSET, matching, visible


def list_prices(*, actor: User, gpu_model: str = "") -> QuerySet[Price]:
    """By model, then by day."""
    prices = visible(Price, actor)
    return prices.filter(gpu_model="") if gpu_model == UNSET else matching(prices, gpu_model__iexact=gpu_model)


def get_price(*, actor: User, id: int) -> Price:
    if price := list_prices(actor=actor).filter(id=id).first():
        return price
    raise Price.DoesNotExist("There is no such price.")


class PriceList:
    """A model's name matches whatever its case."""

    def __init__(self, actor: User, prices: Iterable[Price] | None = None) -> None:
        """`prices` stand in for those that are stored."""
        self._by_model: defaultdict[str, list[Price]] = defaultdict(list)
        for price in sorted(list_prices(actor=actor) if prices is None else prices, key=lambda each: each.valid_from):
            self._by_model[price.gpu_model.lower()].append(price)

    @property
    def changes(self) -> set[date]:
        """The days on which some model's price changes."""
        return {price.valid_from for prices in self._by_model.values() for price in prices[1:]}

    def on(self, gpu_model: str, day: date) -> Decimal | None:
        """None for a model without any price."""
        if not (prices := self._by_model.get(gpu_model.lower())):
            return None
        return next((price for price in reversed(prices) if price.valid_from <= day), prices[0]).per_hour
