"""Sets what a GPU-hour costs."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.usage.models import Price
from controlplane.selectors.billing.prices import get_price
from controlplane.services.audit import record_change
from controlplane.services.errors import StaleEdit
from controlplane.services.permissions import require_admin

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?")


def create_price(*, actor: User, gpu_model: str, per_hour: Decimal, valid_from: date | None = None) -> Price:
    """From today unless a day is given. The model "" stands for nodes without the label."""
    require_admin(actor, "set prices")
    price = Price(gpu_model=gpu_model, per_hour=per_hour, valid_from=valid_from or timezone.now().date())
    with _checked(price):
        price.save()
        _record(actor, "create", price, None, _values(price))
    return price


def update_price(
    *, actor: User, id: int, seen_version: str, per_hour: Decimal | None = None, valid_from: date | None = None
) -> Price:
    """Corrects a price, and with it the costs of its days. Raises StaleEdit if it changed since the actor saw it."""
    require_admin(actor, "set prices")
    price = get_price(actor=actor, id=id)
    before = _values(price)
    price.per_hour = price.per_hour if per_hour is None else per_hour
    price.valid_from = valid_from or price.valid_from
    with _checked(price):
        changes = {"per_hour": price.per_hour, "valid_from": price.valid_from, "version": price.version + 1}
        unchanged = Price.objects.filter(id=id, version=price.version)
        if seen_version != price.resource_version or not unchanged.update(**changes):
            raise StaleEdit(f"Someone has changed this price, to {before['per_hour']} from {before['valid_from']}.")
        price.version += 1
        _record(actor, "update", price, before, _values(price))
    return price


def delete_price(*, actor: User, id: int) -> None:
    require_admin(actor, "delete prices")
    price = get_price(actor=actor, id=id)
    with transaction.atomic():
        if Price.objects.filter(id=id).delete()[0]:
            _record(actor, "delete", price, _values(price), None)


@contextmanager
def _checked(price: Price) -> Iterator[None]:
    price.clean_fields()
    if not _LABEL_VALUE.fullmatch(price.gpu_model):
        advice = "Write the model as its node label has it: letters, digits, '-', '_' and '.', as in NVIDIA-A10."
        raise ValidationError({"gpu_model": advice})
    if price.per_hour < 0:
        raise ValidationError({"per_hour": "A price cannot be negative."})
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise ValidationError({"valid_from": "The model has a price from that day already. Edit that one."}) from None


def _values(price: Price) -> dict[str, str]:
    return {"gpu_model": price.gpu_model, "valid_from": str(price.valid_from), "per_hour": f"{price.per_hour:.4f}"}


def _record(
    actor: User, action: str, price: Price, before: dict[str, str] | None, after: dict[str, str] | None
) -> None:
    record_change(actor=actor, action=action, kind="Price", name=str(price), tenant=None, before=before, after=after)
