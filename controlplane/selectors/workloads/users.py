"""Jobs summed by who submitted them."""

from dataclasses import dataclass, field

from django.db.models import Count, QuerySet, Sum

from controlplane.db.mirror.models import Job, JobState, as_gpus
from controlplane.selectors.json_columns import AMOUNTS, as_text
from scheduler.manifests.amounts import Amounts, add_to


@dataclass(slots=True)
class UserLoad:
    #: "" for the one user that all unstamped work shares.
    user: str
    jobs: int = 0
    running: int = 0
    waiting: int = 0
    #: What the waiting ones ask for.
    gpus_pending: int = 0
    #: Thousandths held.
    by_model: Amounts = field(default_factory=dict)

    @property
    def gpus_held(self) -> float:
        return as_gpus(sum(self.by_model.values()))


def load_by_user(jobs: QuerySet[Job]) -> list[UserLoad]:
    """Of jobs from `list_jobs`. Those who hold the most come first, then those who wait for the most."""
    loads: dict[str, UserLoad] = {}
    rows = jobs.order_by().values_list("user", "state", as_text("by_model"))
    for user, state, held, count, pending in rows.annotate(Count("key"), Sum("gpus_pending")):
        load = loads.setdefault(user, UserLoad(user))
        load.jobs += count
        add_to(load.by_model, AMOUNTS.decode(held), count)
        if state == JobState.RUNNING:
            load.running += count
        elif state == JobState.WAITING:
            load.waiting += count
            load.gpus_pending += pending
    return sorted(loads.values(), key=lambda each: (-each.gpus_held, -each.gpus_pending, each.user))


def allocated_by_user(jobs: QuerySet[Job]) -> dict[str, Amounts]:
    """What their placed pods request."""
    totals: dict[str, Amounts] = {}
    rows = jobs.order_by().values_list("user", as_text("allocated")).annotate(Count("key"))
    for user, allocated, count in rows:
        add_to(totals.setdefault(user, {}), AMOUNTS.decode(allocated), count)
    return totals
