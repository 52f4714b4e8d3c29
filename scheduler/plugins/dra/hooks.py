"""The hooks that `predicates` answers only for pods with claims."""

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from scheduler.framework.plugin import Plugin
from scheduler.framework.site import Ceiling, Cohort, Rejection
from scheduler.framework.stages import Filtering, Granting, Scoring
from scheduler.manifests.amounts import Amounts
from scheduler.plan.plan import Grant
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.dra.rule import ClaimRule
from scheduler.reasons import Reason
from scheduler.state.arrays import Floats, Mask
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Task

#: The engine has no clock, so each second of Volcano's timeout buys this many steps of the search on one node.
STEPS_PER_SECOND = 500


class PredicateSettings(NamedTuple):
    #: Those that are on.
    rules: frozenset[str]
    search_steps: int
    #: The seconds within which a volume must be bound.
    bind_timeout: float


class ClaimHooks(Plugin[PredicateSettings], Filtering, Scoring, Granting):
    @cached_property
    def claims(self) -> ClaimRule:
        return ClaimRule(self.session, self.settings.search_steps)

    def serves(self, book: type[Book]) -> bool:
        return book is ClaimBook and "DynamicResourceAllocation" in self.settings.rules

    def prepare(self, job: Job) -> Reason | None:
        book = self.state.book(ClaimBook)
        return self.claims.sift_for(job) if book.accounts and self.serves(ClaimBook) else None

    def ceilings(self, shape: Shape, room: Room) -> Iterable[Ceiling]:
        return self.claims.ceilings(shape, room) if ClaimBook in shape.wants else ()

    def reject_for_queue(self, queue: str, shape: Shape, room: Room) -> Iterable[Rejection]:
        return self.claims.quota_rejections(queue, shape, room) if ClaimBook in shape.wants else ()

    def charge_beside(self, queue: str, shape: Shape, room: Room) -> Amounts:
        return self.claims.charge_beside(queue, shape, room) if ClaimBook in shape.wants else {}

    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats | None:
        return self.claims.points(cohort.shape, feasible) if ClaimBook in cohort.shape.wants else None

    def grants(self, task: Task, node: int, room: Room) -> Iterable[Grant]:
        return self.claims.grants(task, node, room) if ClaimBook in task.shape.wants else ()

    def fits_without(self, cohort: Cohort, node: int, gone: Collection[Task]) -> bool:
        return ClaimBook not in cohort.shape.wants or self.claims.fits_without(cohort.shape, node, gone)

    def fits_back(self, victim: Task, grants: Sequence[Grant], node: int) -> bool:
        return ClaimBook not in victim.shape.wants or self.claims.fits_back(victim, grants)
