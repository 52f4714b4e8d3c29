"""Where Pumice would have decided otherwise than Volcano."""

from django.db.models import F, QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.adoption.models import Difference
from controlplane.selectors.scope import matching, sees_all


def list_differences(*, actor: User, would: str = "", state: str = "") -> QuerySet[Difference]:
    """Those that still hold come first, then the newest. Only for admins and viewers: a detail may name anything."""
    rows = matching(Difference.objects.all() if sees_all(actor) else Difference.objects.none(), would=would)
    if state:
        rows = rows.filter(ended_at__isnull=state == "open")
    return rows.order_by(F("ended_at").desc(nulls_first=True), "-began_at", "pk")
