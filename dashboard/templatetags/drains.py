"""What pages need to show drains."""

from django import template

from controlplane.db.accounts.models import User
from controlplane.db.drains.models import Drain
from controlplane.selectors.drains import sees_kueue_heroes
from scheduler.plan.drains import DomainChoice

register = template.Library()


@register.filter
def hidden_pods(drain: Drain | DomainChoice) -> int:
    """Those of the victims that this user may not know of."""
    if isinstance(drain, DomainChoice):
        return drain.pods - sum(victim.pods for victim in drain.victims)
    return max(0, (drain.pods or 0) - sum(int(victim["pods"]) for victim in drain.victims))


@register.filter
def has_kueue_heroes(user: User) -> bool:
    return sees_kueue_heroes(actor=user)
