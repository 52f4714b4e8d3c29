"""Sets what a GPU-hour costs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.usage.models import Price
from controlplane.selectors.billing.prices import get_price, list_prices
from controlplane.selectors.billing.repricing import CostChange, cost_changes
from controlplane.selectors.scope import UNSET
from controlplane.services.audit import record_change
from controlplane.services.credentials import digest_of
from controlplane.services.errors import StaleEdit, Unconfirmed
from controlplane.services.model_names import model_names
from controlplane.services.permissions import require_admin
from scheduler.reasons.base import counted

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?")
_DAY_TAKEN = {"valid_from": "The model has a price from that day already. Edit that one."}


@dataclass(frozen=True, slots=True)
class Repricing:
    """What a change of prices does to the costs that are booked."""

    changes: list[CostChange]
    #: What to send back to go ahead, or "" if no cost changes. It holds today, for these prices before and after.
    confirmation: str

    @property
    def difference(self) -> Decimal:
        return sum((each.difference for each in self.changes), Decimal())

    @property
    def summary(self) -> str:
        whose, total = counted(len(self.changes), "tenant"), f"{self.difference:+,.2f} {settings.CURRENCY}"
        return f"This changes the past costs of {whose}, by {total} in all."


def create_price(
    *, actor: User, gpu_model: str, per_hour: Decimal, valid_from: date | None = None, confirm: str = ""
) -> Price:
    """From today unless a day is given. The model "" stands for nodes without the label.

    Raises Unconfirmed if it replaces a price of earlier days.
    """
    require_admin(actor, "set prices")
    today, others = timezone.now().date(), _prices_of(actor, gpu_model)
    spellings = [*(each.gpu_model for each in others), *model_names()]
    gpu_model = next((each for each in spellings if each.lower() == gpu_model.lower()), gpu_model)
    price = Price(gpu_model=gpu_model, per_hour=per_hour, valid_from=valid_from or today)
    _check(price, others)
    if others:
        _require(_repricing(actor, gpu_model, others, [*others, price], today - timedelta(1)), confirm)
    with _saving():
        price.save()
        _record(actor, "create", price, None, _values(price))
    return price


def update_price(
    *,
    actor: User,
    id: int,
    seen_version: str,
    per_hour: Decimal | None = None,
    valid_from: date | None = None,
    confirm: str = "",
) -> Price:
    """Corrects a price, and with it the costs of its days. Raises StaleEdit or Unconfirmed."""
    require_admin(actor, "set prices")
    price = get_price(actor=actor, id=id)
    before = _values(price)
    price.per_hour = price.per_hour if per_hour is None else per_hour
    price.valid_from = valid_from or price.valid_from
    stale = StaleEdit(f"Someone has changed this price, to {before['per_hour']} from {before['valid_from']}.")
    stored = _prices_of(actor, price.gpu_model)
    others = [each for each in stored if each.id != id]
    _check(price, others)
    if seen_version != price.resource_version:
        raise stale
    _require(_repricing(actor, price.gpu_model, stored, [*others, price], timezone.now().date()), confirm)
    with _saving():
        changes = {"per_hour": price.per_hour, "valid_from": price.valid_from, "version": price.version + 1}
        if not Price.objects.filter(id=id, version=price.version).update(**changes):
            raise stale
        price.version += 1
        _record(actor, "update", price, before, _values(price))
    return price


def effect_of_deleting(*, actor: User, id: int) -> Repricing:
    require_admin(actor, "delete prices")
    model = get_price(actor=actor, id=id).gpu_model
    stored = _prices_of(actor, model)
    return _repricing(actor, model, stored, [each for each in stored if each.id != id], timezone.now().date())


def delete_price(*, actor: User, id: int, confirm: str = "") -> None:
    """Raises Unconfirmed."""
    _require(effect_of_deleting(actor=actor, id=id), confirm)
    price = get_price(actor=actor, id=id)
    with transaction.atomic():
        if Price.objects.filter(id=id).delete()[0]:
            _record(actor, "delete", price, _values(price), None)


def _prices_of(actor: User, gpu_model: str) -> list[Price]:
    return list(list_prices(actor=actor, gpu_model=gpu_model or UNSET))


def _repricing(actor: User, gpu_model: str, before: list[Price], after: list[Price], until: date) -> Repricing:
    changes = cost_changes(actor=actor, gpu_model=gpu_model, before=before, after=after, until=until)
    # Not the amounts, which grow while pods run.
    meaning = [until, *([_values(each) for each in prices] for prices in (before, after))]
    return Repricing(changes, digest_of(str(meaning))[:16] if changes else "")


def _require(effect: Repricing, confirm: str) -> None:
    if effect.confirmation not in ("", confirm):
        raise Unconfirmed(effect, asked_before=bool(confirm))


def _check(price: Price, others: list[Price]) -> None:
    price.clean_fields()
    if not _LABEL_VALUE.fullmatch(price.gpu_model):
        advice = "Write the model as its node label has it: letters, digits, '-', '_' and '.', as in NVIDIA-A10."
        raise ValidationError({"gpu_model": advice})
    if price.per_hour < 0:
        raise ValidationError({"per_hour": "A price cannot be negative."})
    if any(each.valid_from == price.valid_from for each in others):
        raise ValidationError(_DAY_TAKEN)


@contextmanager
def _saving() -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise ValidationError(_DAY_TAKEN) from None


def _values(price: Price) -> dict[str, str]:
    return {"gpu_model": price.gpu_model, "valid_from": str(price.valid_from), "per_hour": f"{price.per_hour:.4f}"}


def _record(
    actor: User, action: str, price: Price, before: dict[str, str] | None, after: dict[str, str] | None
) -> None:
    record_change(actor=actor, action=action, kind="Price", name=str(price), tenant=None, before=before, after=after)
