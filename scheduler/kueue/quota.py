"""In which flavors a ClusterQueue has quota now. What Kueue last said of a Workload may be out of date."""

import math
from collections import Counter
from collections.abc import Sequence

from scheduler.kueue.manifests import ClusterQueue
from scheduler.kueue.view import View
from scheduler.manifests.amounts import Amounts, parse_amounts
from scheduler.manifests.meta import Quantity

#: By ClusterQueue, flavor and resource.
Usage = Counter[tuple[str, str, str]]


def within_quota(
    view: View, queue: ClusterQueue, flavors: Sequence[str], asked: Amounts, promised: Usage, *, kueue_agrees: bool
) -> list[str]:
    """A cohort may borrow from others, which only Kueue can tell. So it is believed if only one flavor can be meant.

    It knows nothing of what is `promised` to other heroes.
    """
    used = view.used + promised
    allowed = [name for name in flavors if _fits(view, used, queue, name, asked, counts_cohort=False)]
    if kueue_agrees and len(allowed) == 1 and not any(flavor in allowed for _, flavor, _ in promised):
        return allowed
    return [name for name in allowed if _fits(view, used, queue, name, asked)]


def _fits(
    view: View, used: Usage, queue: ClusterQueue, flavor: str, asked: Amounts, *, counts_cohort: bool = True
) -> bool:
    cohort = [each for each in view.cluster_queues.values() if each.spec.cohort_name == queue.spec.cohort_name]
    for quota in (quota for each in queue.flavors if each.name == flavor for quota in each.resources):
        resource = quota.name
        room: float = _unused(used, queue, flavor, resource)
        if queue.spec.cohort_name:
            most = math.inf if quota.borrowing_limit is None else room + _amount(resource, quota.borrowing_limit)
            pool = sum(_unused(used, each, flavor, resource) for each in cohort) if counts_cohort else math.inf
            room = min(most, max(room, pool))
        if resource in asked and asked[resource] > room:
            return False
    return True


def _unused(used: Usage, queue: ClusterQueue, flavor: str, resource: str) -> int:
    quotas = (quota for each in queue.flavors if each.name == flavor for quota in each.resources)
    nominal = sum(_amount(resource, quota.nominal_quota) for quota in quotas if quota.name == resource)
    return nominal - used[queue.key, flavor, resource]


def _amount(resource: str, quantity: Quantity) -> int:
    return parse_amounts({resource: quantity}, "spec.resourceGroups").get(resource, 0)
