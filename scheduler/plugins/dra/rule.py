"""The placement rule for pods with claims, as `predicates` applies it in one session."""

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from scheduler.framework.site import Ceiling, Rejection
from scheduler.framework.stages import Shares
from scheduler.manifests import kinds
from scheduler.manifests.amounts import Amounts, excess, total_of
from scheduler.plan.plan import Grant
from scheduler.plugins.dra.accounts import ClaimAccount
from scheduler.plugins.dra.allocations import Allocation, ClaimGrant, result_of
from scheduler.plugins.dra.allowance import JOB_STEPS, TENANT_STEPS, Allowance, Spent
from scheduler.plugins.dra.book import ClaimBook
from scheduler.plugins.dra.demands import MAX_CONSUMERS
from scheduler.plugins.dra.needs import ClaimNeed, references_of
from scheduler.plugins.dra.search import Budget, DeviceSearch, InUse
from scheduler.plugins.dra.tables import FitTable, Outcome
from scheduler.reasons import Reason
from scheduler.reasons.base import listed
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.reasons.devices import DeviceClaimNotReady, WorkBudgetSpent
from scheduler.state.arrays import Floats, Mask
from scheduler.state.jobs import Job
from scheduler.state.nodes.selection import selected
from scheduler.state.nodes.table import Room
from scheduler.state.shapes import Shape
from scheduler.state.tasks import Status, Task

if TYPE_CHECKING:
    from scheduler.framework.session import Session

KEPT_TABLES = 1024


class ClaimRule:
    """A method that takes a shape is for one that has claims."""

    def __init__(self, session: "Session", steps: int) -> None:
        self._session, self._steps = session, steps
        self._book, self._nodes = session.state.book(ClaimBook), session.state.nodes
        self._this_session = object()

    def not_ready(self, shape: Shape) -> Reason | None:
        set_aside, classes = self._session.state.set_aside, self._book.inventory.classes
        for need in _needs(shape):
            if error := set_aside.get((kinds.RESOURCE_CLAIM.name, need.key)):
                return DeviceClaimNotReady(need.title, f"cannot be read: {error}")
            if need.problem or not need.demand:
                return DeviceClaimNotReady(need.title, need.problem)
            for ask in () if need.is_stored else need.demand.asks:
                if ask.device_class not in classes:
                    return DeviceClaimNotReady(
                        need.title, f"names the DeviceClass {ask.device_class}, which is missing"
                    )
        return None

    def sift_for(self, job: Job) -> Reason | None:
        """Runs the selectors of its waiting pods on the devices that they have yet to see, as far as it may."""
        inventory = self._book.inventory
        for shape in dict.fromkeys(task.shape for task in job.tasks[Status.PENDING].values()):
            if ClaimBook in shape.wants and (needs := self._open(shape, Room.EMPTY)):
                asks = (ask for need in needs if need.demand for ask in need.demand.asks)
                sieves = self._book.sieves[shape] = [inventory.sieve_for(ask) for ask in asks]
                try:
                    for sieve in (each for each in sieves if each.due):
                        inventory.sift(sieve, self._allowance(job))
                except Spent:
                    return WorkBudgetSpent(listed(need.title for need in needs))
        return None

    def _allowance(self, job: Job) -> Allowance:
        """By the second, or else every event would buy a job more. Offline no time passes, so it is by the session."""
        session = self._session
        period = self._this_session if self._book.stands_in else int(session.now)
        payer = session.state.queues.tenancy.tenant_of(job.namespace) or ("namespace", job.namespace)
        shared = session.memo.get("tenants' allowances", payer, period, lambda: Allowance(TENANT_STEPS))
        return session.memo.get("jobs' allowances", job.key, period, lambda: Allowance(JOB_STEPS, shared))

    def rejections(self, shape: Shape) -> Iterator[Rejection]:
        """The nodes that could not serve the claims even if no device were in use."""
        if not (needs := self._open(shape, Room.EMPTY)):
            return
        table = self._table(needs, Room.EMPTY)
        if table.faults:
            fault = f"{_titles(needs)} {min(table.faults.values())}"
            yield Rejection(self._nodes.mask_of(table.faults), Cause(CauseCode.DEVICE_SELECTOR, detail=fault))
        cause = Cause(CauseCode.NO_DEVICES, detail=_titles(needs))
        yield Rejection(np.equal(table.outcomes, Outcome.UNFIT), cause)

    def rejections_now(self, shape: Shape, room: Room) -> Iterator[Rejection]:
        yield from self._pins(shape, room)
        if needs := self._open(shape, room):
            outcomes = self._table(needs, room).outcomes
            yield Rejection(np.equal(outcomes, Outcome.GAVE_UP), _gave_up(needs))
            yield Rejection(np.equal(outcomes, Outcome.UNFIT), _too_few(needs))

    def ceilings(self, shape: Shape, room: Room) -> Iterator[Ceiling]:
        """Only claims that each pod has for itself add up."""
        if needs := [need for need in self._open(shape, room) if not need.key]:
            table = self._table(needs, room)
            yield Ceiling(table.slots, _too_few(needs))

    def quota_rejections(self, queue: str, shape: Shape, room: Room) -> Iterator[Rejection]:
        if budget := self._budget(queue, shape, room):
            fits = self._table(self._open(shape, room), room, budget).fits
            if any(amount < 0 for _, amount in budget.most):
                fits = np.zeros_like(fits)
            unbudgeted = self._table(self._open(shape, room), room).fits
            yield Rejection(
                unbudgeted & ~fits, Cause(CauseCode.DEVICE_QUOTA, detail="whose devices are over the queue's limit")
            )

    def charge_beside(self, queue: str, shape: Shape, room: Room) -> Amounts:
        """What its queue would be charged beside its request, if the queue's limits leave it no node."""
        needs, allowed = self._open(shape, room), self._session.placer.allowed(queue, shape)
        over = [each.nodes for each in self.quota_rejections(queue, shape, room)]
        table = self._table(needs, room)
        if not (over and (candidates := table.fits & allowed).any() and over[0][candidates].all()):
            return {}
        picks = table.picks(int(np.argmax(candidates))) or ()
        charges = (
            need.demand.charge_for(each.ask.name for each in own)
            for need, own in zip(needs, picks, strict=True)
            if need.demand and not need.is_paid
        )
        return total_of((self._pinned_charge(queue, shape), *charges))

    def points(self, shape: Shape, feasible: Mask) -> Floats | None:
        needs = self._open(shape, Room.IDLE)
        if not any(len(ways) > 1 for need in needs if need.demand for ways in need.demand.requests):
            return None
        table = self._table(needs, Room.IDLE)
        points = table.points
        if (feasible & ~table.fits).any():
            points = np.where(table.fits, points, self._table(needs, Room.FUTURE).points)
        scaled: Floats = np.floor(100.0 * points / points.max(where=feasible, initial=1))
        return scaled

    def grants(self, task: Task, column: int, room: Room) -> Iterator[ClaimGrant]:
        shape, meta, book = task.shape, task.pod.metadata, self._book
        budget = self._budget(self._session.state.jobs[task.job].queue, shape, room)
        picks = self._table(self._open(shape, room), room, budget).picks(column)
        assert picks is not None, "the filters have passed this node"
        for reference, need in zip(references_of(task.pod), _needs(shape), strict=True):
            account = book.accounts[reference.key]
            uid = account.claim.metadata.uid if account.claim else ""
            if self._allocated(need) and account.allocation:
                promise = None if account.allocation is account.stored else account.promise
                allocation, document = account.allocation, promise.document if promise else b""
            else:
                spec = account.claim.spec if account.claim else book.templates[reference.template].spec
                node = self._nodes.names[column]
                result = result_of(picks.pop(0), spec, book.inventory.classes, node, uid or reference.key)
                allocation, document = Allocation.read(result), msgspec.json.encode(result)
            yield ClaimGrant(reference.key, uid, meta.name, meta.uid, allocation, document)

    def fits_without(self, shape: Shape, column: int, gone: Collection[Task]) -> bool:
        if any(each.nodes[column] for each in self._pins(shape, Room.FUTURE)):
            return False
        table = self._table(self._open(shape, Room.FUTURE), Room.FUTURE)
        return table.picks(column, lambda device: self._book.shares(device, True, gone)) is not None

    def fits_back(self, victim: Task, grants: Sequence[Grant]) -> bool:
        granted = {each.claim: each.allocation for each in grants if isinstance(each, ClaimGrant)}
        accounts = (self._book.accounts[each.key] for each in references_of(victim.pod))
        given_up = (each.allocation or granted.get(each.key) for each in accounts if each.ending or not each.allocation)
        search = DeviceSearch((), {}, self._book.inventory.pools, self._in_use(Room.FUTURE), 0)
        return search.has_room_for(share for each in given_up if each for share in each.shares)

    def _allocated(self, need: ClaimNeed) -> ClaimAccount | None:
        account = self._book.accounts.get(need.key)
        return account if account and account.allocation else None

    def _open(self, shape: Shape, room: Room) -> list[ClaimNeed]:
        """The claims that are still to be allocated. For empty nodes that may not depend on what runs."""
        if self.not_ready(shape):
            return []
        return [need for need in _needs(shape) if not (need.is_stored if room is Room.EMPTY else self._allocated(need))]

    def _pins(self, shape: Shape, room: Room) -> Iterator[Rejection]:
        for need in _needs(shape):
            if not ((account := self._allocated(need)) and account.allocation):
                continue
            consumers = {each.name for each in account.consumers} | {task.name for task in account.holders}
            is_reserved = any(task not in account.holders for task in map(account.task_of, account.consumers) if task)
            if account.releasing or (room is Room.IDLE and account.is_only_pipelined):
                phrase = "waiting for the devices of claim {subject} to be freed"
                yield Rejection(self._nodes.exists, Cause(CauseCode.DEVICE_CLAIM, need.title, detail=phrase))
            elif len(consumers) >= MAX_CONSUMERS and not is_reserved:
                phrase = f"unable to share claim {{subject}}, which has its {MAX_CONSUMERS} pods"
                yield Rejection(self._nodes.exists, Cause(CauseCode.DEVICE_CLAIM, need.title, detail=phrase))
            elif selector := account.allocation.selector:
                phrase = "out of reach of the devices that claim {subject} holds"
                yield Rejection(
                    ~selected(self._nodes, selector), Cause(CauseCode.DEVICE_CLAIM, need.title, detail=phrase)
                )

    def _pinned_charge(self, queue: str, shape: Shape) -> Amounts:
        """Of the allocated claims that the queue does not pay for yet."""
        jobs = self._session.state.jobs
        return total_of(
            need.demand.charge_for(each.request for each in account.allocation.shares)
            for need in _needs(shape)
            if need.demand and not need.is_paid and (account := self._allocated(need)) and account.allocation
            if all(jobs[key].queue != queue for key in account.charges)
        )

    def _budget(self, queue: str, shape: Shape, room: Room) -> Budget | None:
        """None unless the queue's limits could rule out some allocation."""
        if all(need.is_paid for need in _needs(shape)):
            return None
        needs, pinned = self._open(shape, room), self._pinned_charge(queue, shape)
        most = total_of((pinned, *(need.demand.largest_charge() for need in needs if need.demand and not need.is_paid)))
        certain = {name: shape.request.get(name, 0) for name in most}
        left = {
            name: amount
            for plugin in self._session.plugins[Shares.quota_left]
            for name, amount in plugin.quota_left(queue, total_of((most, certain))).items()
        }
        spare = {name: max(0, amount - certain[name]) for name, amount in left.items()}
        budget = excess(spare, pinned) | dict.fromkeys(excess(pinned, pinned | spare), -1)
        amounts = tuple(sorted((name, budget.get(name, 0)) for name in left))
        return Budget(amounts, tuple(not need.is_paid for need in needs)) if left else None

    def _in_use(self, room: Room) -> InUse:
        book = self._book
        return (lambda device: ()) if room is Room.EMPTY else lambda device: book.shares(device, room is Room.FUTURE)

    def _table(self, needs: Sequence[ClaimNeed], room: Room, budget: Budget | None = None) -> FitTable:
        demands, inventory = tuple(need.demand for need in needs if need.demand), self._book.inventory

        def start() -> FitTable:
            return FitTable(inventory, self._nodes, demands, self._in_use(room), self._steps, budget)

        version = self._nodes.layout_epoch, inventory.class_epoch
        return self._session.memo.get("devices", (demands, room, budget), version, start, KEPT_TABLES).refreshed()


def _needs(shape: Shape) -> tuple[ClaimNeed, ...]:
    needs: tuple[ClaimNeed, ...] = shape.wants[ClaimBook]
    return needs


def _titles(needs: Sequence[ClaimNeed]) -> str:
    return f"claim {listed(need.title for need in needs)}"


def _too_few(needs: Sequence[ClaimNeed]) -> Cause:
    return Cause(CauseCode.DEVICES_TAKEN, detail=_titles(needs))


def _gave_up(needs: Sequence[ClaimNeed]) -> Cause:
    return Cause(CauseCode.DEVICE_SEARCH, detail=_titles(needs))
