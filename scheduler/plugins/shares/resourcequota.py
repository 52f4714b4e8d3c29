from functools import cached_property

from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.stages import Admission, Vote
from scheduler.manifests.amounts import Amounts, add_to, parse_amounts
from scheduler.reasons import Reason
from scheduler.reasons.base import scarcest_first
from scheduler.reasons.queue import NamespaceQuota, Shortfall
from scheduler.state.jobs import Job


class ResourceQuotas(Plugin[None], Admission):
    """Admits a job only if its `minResources` fit every ResourceQuota of its namespace. Keys match by exact name."""

    name = "resourcequota"
    reads = Reads()

    def weighs_demand(self) -> bool:
        return bool(self.state.policies.quotas)

    def may_enqueue(self, job: Job) -> Vote | Reason:
        quotas = self.state.policies.quotas.get(job.namespace, {})
        needs = _written_minimum(job) if quotas else {}
        for name, quota in sorted(quotas.items()):
            promised = self._promised.get(job.namespace, {})
            sums = (
                Shortfall(key, needs[key], quota.hard[key], quota.used.get(key, 0), promised.get(key, 0))
                for key in sorted(needs.keys() & quota.hard.keys(), key=scarcest_first)
            )
            if shortfalls := tuple(each for each in sums if each.needs > each.free):
                return NamespaceQuota(shortfalls, name)
        return Vote.PERMIT

    def enqueued(self, job: Job) -> None:
        if "_promised" in vars(self) and not any(job.tasks):
            add_to(self._promised.setdefault(job.namespace, {}), _written_minimum(job))

    @cached_property
    def _promised(self) -> dict[str, Amounts]:
        """By namespace, the minimums of admitted jobs whose pods the quotas cannot have counted yet."""
        promised: dict[str, Amounts] = {}
        for job in self.session.jobs:
            if job.phase == "Inqueue" and not job.hopeless and not any(job.tasks):
                add_to(promised.setdefault(job.namespace, {}), _written_minimum(job))
        return promised


def _written_minimum(job: Job) -> Amounts:
    return parse_amounts(job.group.spec.min_resources, "spec.minResources") if job.group else {}
