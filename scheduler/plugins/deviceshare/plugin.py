from collections.abc import Collection, Iterator, Sequence

import numpy as np

from scheduler.framework.arguments import Arguments
from scheduler.framework.plugin import Plugin, Reads
from scheduler.framework.site import Ceiling, Cohort, Rejection
from scheduler.framework.stages import Filtering, Granting, Scoring, Shares
from scheduler.manifests.amounts import Amounts, excess
from scheduler.plan.plan import Grant
from scheduler.plugins.deviceshare.book import DeviceBook, shares_of
from scheduler.plugins.deviceshare.cards import NVIDIA, SOFT
from scheduler.plugins.deviceshare.fitting import Refusal, crowded
from scheduler.plugins.deviceshare.picking import REFUSALS, CardOrder, Pick, Policy
from scheduler.plugins.deviceshare.settings import DeviceSettings, unserved
from scheduler.plugins.deviceshare.shares import ASCEND_LOCK, DeviceShares, NodeLock, lock_key
from scheduler.plugins.deviceshare.survey import FITS, NOBODY, DeviceSurvey, Peers, answer, census_of, has_labels
from scheduler.plugins.deviceshare.wants import GROUP_POLICY, Wish
from scheduler.reasons import Reason
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.arrays import Floats, Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.fit import MAX_SLOTS
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

_OVER_QUOTA = Cause(CauseCode.DEVICE_QUOTA, detail="whose cards have more memory than its queue has left")


def _peers(settings: DeviceSettings, task: Task | None, wish: Wish) -> Peers:
    if not task or wish.family != NVIDIA:
        return NOBODY
    meta = task.pod.metadata
    rules = tuple(rule for rule in settings.exclusive if has_labels(meta.labels, rule))
    return Peers(task.job if meta.annotations.get(GROUP_POLICY) == "spread" else "", rules)


def _avoided(settings: DeviceSettings, job: Job, task: Task) -> Task | None:
    """A pod that shares no card with certain others is like no other."""
    if not ((wants := task.shape.wants.get(DeviceBook)) and settings.serves(NVIDIA)):
        return None
    return task if any(_peers(settings, task, wish) != NOBODY for wish in wants.wishes) else None


class DeviceShare(Plugin[DeviceSettings], Filtering, Scoring, Granting):
    """Gives pods shares of single GPUs and NPUs."""

    name = "deviceshare"
    reads = Reads(pod=_avoided)

    @classmethod
    def read_settings(cls, arguments: Arguments) -> DeviceSettings:
        return DeviceSettings.read(arguments)

    def goes_pod_by_pod(self, cohort: Cohort) -> bool:
        return bool(self._wishes(cohort.shape))

    def blocks(self, shape: Shape) -> Reason | None:
        return unserved(self._book, self.settings, shape)

    def reject_nodes(self, queue: str, shape: Shape) -> Iterator[Rejection]:
        for wish in self._wishes(shape):
            yield from self._rejections(wish, Room.EMPTY, NOBODY)

    def reject_nodes_now(self, cohort: Cohort, room: Room) -> Iterator[Rejection]:
        for wish in self._wishes(cohort.shape):
            yield from self._rejections(wish, room, _peers(self.settings, cohort.task, wish))

    def reject_for_queue(self, queue: str, shape: Shape, room: Room) -> Iterator[Rejection]:
        if survey := self._sized_by_card(shape, room):
            asked = {self._memory: int(survey.memory.max(initial=0))}
            for plugin in self.session.plugins[Shares.quota_left]:
                for left in plugin.quota_left(queue, asked).values():
                    yield Rejection(survey.memory > max(0, left), _OVER_QUOTA)

    def charge_beside(self, queue: str, shape: Shape, room: Room) -> Amounts:
        if not (survey := self._sized_by_card(shape, Room.EMPTY)):
            return {}
        # Smaller cards that are busy count too: the job may wait for those, and is not over its limit for good.
        could = (survey.refusals == FITS) & self.session.placer.allowed(queue, shape)
        if could.any() and any(each.nodes[could].all() for each in self.reject_for_queue(queue, shape, Room.EMPTY)):
            return excess({self._memory: int(survey.memory[could].min())}, shape.request)
        return {}

    def ceilings(self, shape: Shape, room: Room) -> Iterator[Ceiling]:
        for wish in self._wishes(shape):
            for nodes, cause in self._rejections(wish, room, NOBODY):
                yield Ceiling(np.where(nodes, 0, MAX_SLOTS), cause)
            full = Cause(CauseCode.DEVICES, wish.family, detail="with no room for more on single {subject} devices")
            yield Ceiling(self._survey(wish, room, NOBODY).most, full)

    def score_nodes_now(self, cohort: Cohort, feasible: Mask) -> Floats | None:
        if not (self.settings.weight and (wishes := self._wishes(cohort.shape))):
            return None
        points = np.zeros(len(feasible))
        for wish in wishes:
            survey = self._survey(wish, Room.IDLE, peers := _peers(self.settings, cohort.task, wish))
            if (survey.refusals[feasible] != FITS).any():
                survey = self._survey(wish, Room.FUTURE, peers)
            points += survey.scores
        return self.settings.weight * points

    def grants(self, task: Task, node: int, room: Room) -> Iterator[Grant]:
        name, locks = self.state.nodes.names[node], set()
        for wish in self._wishes(task.shape):
            picked = self._pick(task, wish, name, self._book.present(name, room), self._policy(task, wish, node, room))
            if isinstance(picked, Pick):
                yield DeviceShares(wish.family, name, picked.containers, soft=wish.mode == SOFT)
                locks.add(lock_key(wish.family))
        for key in sorted(locks):
            # Ascend's device plugin learns only from the lock which pod it serves.
            if self.settings.locks or key == ASCEND_LOCK:
                yield NodeLock(key)
            elif self.settings.locks is None:
                yield NodeLock(key, needs_kubelet=True)

    def fits_without(self, cohort: Cohort, node: int, gone: Collection[Task]) -> bool:
        name = self.state.nodes.names[node]
        staying = self._book.present(name, Room.FUTURE, gone)
        return all(
            isinstance(self._pick(cohort.task, wish, name, staying), Pick) for wish in self._wishes(cohort.shape)
        )

    def fits_back(self, victim: Task, grants: Sequence[Grant], node: int) -> bool:
        book, name = self._book, self.state.nodes.names[node]
        staying = book.present(name, Room.FUTURE)
        for task in (each for each in staying if each.status is Status.PIPELINED):
            others = [each for each in staying if each is not task]
            for wish in self._wishes(task.shape):
                back, own = shares_of(grants, wish.family), shares_of(task.grants, wish.family)
                contested, cards = {share.card for share in back}, book.cards(name, wish.family) or ()
                for i, share in enumerate(own):
                    if share.card not in contested:
                        continue
                    uses = zip(cards, book.uses(name, wish.family, others, (*back, *own[:i])), strict=True)
                    is_full = any(crowded(card, use, share, wish) for card, use in uses if card.id == share.card)
                    if is_full or _peers(self.settings, task, wish).includes(victim):
                        return False
        return True

    @property
    def _book(self) -> DeviceBook:
        return self.state.book(DeviceBook)

    @property
    def _memory(self) -> str:
        return self._book.config.nvidia.resource_memory_name

    def _sized_by_card(self, shape: Shape, room: Room) -> DeviceSurvey | None:
        """None unless the pod's GPU memory depends on the cards that it gets."""
        for wish in self._wishes(shape):
            if wish.family == NVIDIA and any(ask.percent for ask in wish.asks):
                return self._survey(wish, room, NOBODY)
        return None

    def _wishes(self, shape: Shape) -> list[Wish]:
        wants = shape.wants.get(DeviceBook)
        return [wish for wish in wants.wishes if self.settings.serves(wish.family)] if wants else []

    def _policy(self, task: Task, wish: Wish, node: int, room: Room) -> Policy:
        """With several containers, another order than the survey's might not fit them all."""
        if not self.settings.policy and wish.family == NVIDIA and len(wish.asks) == 1:
            for plugin in self.session.plugins[CardOrder.order_cards]:
                if order := plugin.order_cards(task.shape, node, room):
                    return tuple(order)
        return self.settings.policy

    def _pick(
        self, task: Task | None, wish: Wish, node: str, beside: list[Task], policy: Policy = ""
    ) -> Pick | Refusal:
        uses = self._book.uses(node, wish.family, beside)
        return answer(
            self._book, node, beside, uses, wish, policy or self.settings.policy, _peers(self.settings, task, wish)
        )

    def _rejections(self, wish: Wish, room: Room, peers: Peers) -> Iterator[Rejection]:
        survey = self._survey(wish, room, peers)
        for each in survey.refusals_given():
            yield Rejection(survey.refusals == each, Cause(CauseCode.DEVICES, wish.family, detail=REFUSALS[each].value))

    def _survey(self, wish: Wish, room: Room, peers: Peers) -> DeviceSurvey:
        book, memo, policy = self._book, self.session.memo, self.settings.policy
        census = census_of(book, memo, wish.family, room)
        survey = memo.get("device survey", (wish, room, peers), census, lambda: DeviceSurvey(book, wish, policy, peers))
        survey.refresh(census)
        return survey
