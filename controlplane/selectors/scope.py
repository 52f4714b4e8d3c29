"""Which rows a user may see. Every selector starts here."""

from typing import TypeVar

from django.db.models import Model, QuerySet

from controlplane.accounts.models import User

M = TypeVar("M", bound=Model)

#: As a filter's value, asks for the rows that have none. No reason's code or label's value looks like it.
UNSET = "-"


def visible(model: type[M], actor: User) -> QuerySet[M]:
    rows = model._default_manager.all()
    return rows if actor.is_authenticated and actor.sees_everything else rows.none()


def matching(rows: QuerySet[M], **lookups: str) -> QuerySet[M]:
    """Filters by the lookups that are not empty."""
    return rows.filter(**{lookup: value for lookup, value in lookups.items() if value})
