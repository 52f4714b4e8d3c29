"""What pages need to show drains."""

from django import template

from controlplane.db.accounts.models import User
from controlplane.db.drains.models import Drain
from controlplane.db.mirror.models import SchedulerHealth
from controlplane.selectors.overview import scheduler_health
from scheduler.plan.drains import DomainChoice

register = template.Library()


@register.filter
def hidden_pods(drain: Drain | DomainChoice) -> int:
    """Those of the victims that this user may not know of."""
    if isinstance(drain, DomainChoice):
        return drain.pods - sum(victim.pods for victim in drain.victims)
    return max(0, (drain.pods or 0) - sum(int(victim["pods"]) for victim in drain.victims))


@register.filter
def kueue_worker(user: User) -> SchedulerHealth | None:
    return scheduler_health(actor=user, for_kueue=True)
