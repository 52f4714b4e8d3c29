"""What the tables of drains need."""

from django import template

from controlplane.db.drains.models import Drain
from scheduler.plan.drains import DomainChoice

register = template.Library()


@register.filter
def hidden_pods(drain: Drain | DomainChoice) -> int:
    """Those of the victims that this user may not know of."""
    if isinstance(drain, DomainChoice):
        return drain.pods - sum(victim.pods for victim in drain.victims)
    return max(0, (drain.pods or 0) - sum(int(victim["pods"]) for victim in drain.victims))
