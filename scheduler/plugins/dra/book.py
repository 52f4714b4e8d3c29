"""The state's account of claims, and of the devices that they hold."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary, WeakValueDictionary

from scheduler.manifests import kinds
from scheduler.manifests.amounts import Amounts, add_to, total_of
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.resource import (
    DeviceClass,
    DeviceTaintRule,
    ResourceClaim,
    ResourceClaimTemplate,
    ResourceSlice,
)
from scheduler.manifests.meta import Manifest, ManifestError
from scheduler.plan.plan import Grant
from scheduler.plugins.dra.accounts import ClaimAccount, ClaimUse
from scheduler.plugins.dra.allocations import Allocation, ClaimGrant, Share
from scheduler.plugins.dra.demands import ClaimDemand
from scheduler.plugins.dra.devices import DeviceId
from scheduler.plugins.dra.gpus import gpus_held, gpus_likely, gpus_offered
from scheduler.plugins.dra.inventory import DeviceSieve, Inventory
from scheduler.plugins.dra.needs import ClaimNeed, Template, need_of, references_of, unmade_need
from scheduler.state.books import Book
from scheduler.state.jobs import Job
from scheduler.state.shapes import Shape
from scheduler.state.tasks import DELETED, Status, Task

if TYPE_CHECKING:
    from scheduler.state.cluster import State

#: The grant of a running pod whose claims say themselves what it holds. It tells eviction to look at the pod.
USES_CLAIMS = "uses resource claims"


class ClaimBook(Book):
    KINDS = (
        *(kinds.DEVICE_CLASS, kinds.DEVICE_TAINT_RULE, kinds.RESOURCE_SLICE),
        *(kinds.RESOURCE_CLAIM_TEMPLATE, kinds.RESOURCE_CLAIM),
    )
    HOLDS_GPUS = True
    NEEDS_SERVING = "resource claims (DRA)"

    def __init__(self, state: "State") -> None:
        super().__init__(state)
        self.inventory = Inventory()
        self.accounts: dict[str, ClaimAccount] = {}
        self.templates: dict[str, Template] = {}
        #: Keeps the work on a waiting pod's selectors, however many others come and go.
        self.sieves: WeakKeyDictionary[Shape, list[DeviceSieve]] = WeakKeyDictionary()
        #: Whether to stand in for Kubernetes' claim controller, which makes claims from templates and frees them.
        self.stands_in = False
        self._uses: dict[DeviceId, dict[ClaimAccount, list[Share]]] = {}
        #: By template key, the pods whose claim from it is yet to be made.
        self._unmade: dict[str, dict[str, Task]] = {}
        #: Those that are allocated and reserved, with no pod on a node.
        self._idle: dict[str, ClaimAccount] = {}
        self._shapes: WeakValueDictionary[tuple[Shape, tuple[ClaimNeed, ...]], Shape] = WeakValueDictionary()

    def shaped(self, pod: Pod, shape: Shape) -> Shape:
        """The shape of a pod with claims. It depends on those, so the pod is read again whenever one changes."""
        if not pod.spec.resource_claims:
            return shape
        needs = tuple(
            need_of(pod, each, self.accounts.get(each.key))
            if each.is_made
            else unmade_need(each, self.templates, self.stands_in)
            for each in references_of(pod)
        )
        if not needs:
            return shape
        if not (claiming := self._shapes.get((shape, needs))):
            paid = total_of(each.demand.largest_charge() for each in needs if each.demand and each.is_paid)
            request, wants = total_of((shape.request, paid)), shape.wants | {ClaimBook: needs}
            claiming = self._shapes[shape, needs] = replace(shape, request=request, wants=wants)
        return claiming

    def put(self, obj: Manifest) -> None:
        match obj:
            case DeviceClass() | ResourceSlice():
                self.epoch += (is_new := self.inventory.put(obj))
                if is_new and isinstance(obj, ResourceSlice):
                    devices = self.inventory.pools[obj.spec.driver, obj.spec.pool.name].devices.values()
                    users = (account for each in devices for account in self._uses.get(each.id, ()))
                    self.state.remeasure(task for account in users for task in account.holders)
            case DeviceTaintRule():
                self.epoch += self.inventory.set_rule(obj.key, obj.spec)
            case ResourceClaimTemplate():
                self.templates[obj.key] = Template(obj.spec.spec, ClaimDemand.read(obj.spec.spec, "spec.spec"))
                self._read_again(self._unmade.get(obj.key, {}).values())
            case ResourceClaim():
                stored = Allocation.read(obj.status.allocation) if obj.status.allocation else None
                try:
                    demand: ClaimDemand | str = ClaimDemand.read(obj.spec)
                except ManifestError as error:
                    demand = str(error)  # not set aside, since the devices that it holds still count
                self._describe(obj.key, obj, demand, stored)

    def drop(self, obj: Manifest) -> None:
        kind = kinds.kind_of(obj)
        if kind is kinds.RESOURCE_CLAIM:
            self._describe(obj.key, None, "", None)
        elif kind is kinds.RESOURCE_CLAIM_TEMPLATE:
            self.templates.pop(obj.key, None)
            self._read_again(self._unmade.get(obj.key, {}).values())
        elif kind is kinds.DEVICE_TAINT_RULE:
            self.epoch += self.inventory.set_rule(obj.key, None)
        else:
            (self.inventory.drop_class if kind is kinds.DEVICE_CLASS else self.inventory.drop_slice)(obj.key)
            self.epoch += 1

    def know(self, task: Task, sign: int) -> None:
        for reference in references_of(task.pod) if task.pod.spec.resource_claims else ():
            account = self._account(reference.key)
            if sign > 0:
                account.users[task.name] = task
            else:
                del account.users[task.name]
            if not reference.is_made:
                waiting = self._unmade.setdefault(reference.template, {})
                if sign > 0:
                    waiting[task.key] = task
                elif waiting.pop(task.key, None) and not waiting:
                    del self._unmade[reference.template]
            self._balance(account)

    def replaced(self, old: Task | None, new: Task | None) -> None:
        """A pod that is no longer alone on a claim, or is so again, has another shape."""
        if not ((old and old.pod.spec.resource_claims) or (new and new.pod.spec.resource_claims)):
            return
        before, after = ({each.key for each in references_of(task.pod)} if task else set() for task in (old, new))
        for key in sorted(before ^ after):
            if (account := self.accounts.get(key)) and len(account.users) == 1 + (key in after):
                self._read_again(task for task in account.users.values() if task is not new)

    def held(self, pod: Pod, shape: Shape, before: Sequence[Grant]) -> Iterator[Grant]:
        """The watch of pods may be ahead of the watch of claims, so a grant lasts until its claim shows it."""
        yield USES_CLAIMS
        for grant in before:
            if isinstance(grant, ClaimGrant) and grant.document and (account := self.accounts.get(grant.claim)):
                yield from [grant] if account.stored != grant.allocation else ()

    def count(self, task: Task, column: int, sign: int) -> None:
        grants = {each.claim: each for each in task.grants if isinstance(each, ClaimGrant)}
        for reference, need in zip(references_of(task.pod), task.shape.wants[ClaimBook], strict=True):
            account = self.accounts[reference.key]
            if sign > 0:
                unpaid = None if need.is_paid else need.demand
                account.holders[task] = ClaimUse(task.status, grants.get(reference.key), unpaid)
            else:
                del account.holders[task]
            self._balance(account)

    def gpus_of(self, task: Task) -> Amounts:
        """Of the pods that share a claim, the first by name that is to stay holds its GPUs."""
        parts: Amounts = {}
        for reference in references_of(task.pod):
            account = self.accounts.get(reference.key)
            holders = account.holders if account else {}
            if holders and task is not min(holders, key=lambda each: (holders[each].status in DELETED, each.key)):
                continue
            if account and account.allocation:
                add_to(parts, gpus_held(self.inventory, self.state.gpus.table, account.allocation, account.demand))
                continue
            # The claim of a pod that has ended is soon freed, or deleted.
            template = self.templates.get(reference.template)
            demand = account.demand if account and account.claim else template and template.demand
            if isinstance(demand, ClaimDemand):
                add_to(parts, gpus_likely(self.inventory, self.state.gpus.table, demand, task.node))
        return parts

    def gpus_likely(self, shape: Shape, node: str) -> Amounts:
        needs = (each for each in shape.wants[ClaimBook] if each.demand and not self._is_held(each.key))
        return total_of(gpus_likely(self.inventory, self.state.gpus.table, each.demand, node) for each in needs)

    def gpus_offered(self) -> Iterator[tuple[str, str, int]]:
        return gpus_offered(self.inventory, self.state.gpus.table)

    def _is_held(self, key: str) -> bool:
        return key in self.accounts and bool(self.accounts[key].holders)

    def requeue(self, job: Job) -> None:
        """Each queue pays once for a claim, so who pays may change with a job's queue."""
        for task in job.placed_tasks() if self.accounts else ():
            for reference in references_of(task.pod) if task.pod.spec.resource_claims else ():
                self._charge(self.accounts[reference.key])

    def shares(self, device: DeviceId, future: bool, gone: Collection[Task] = ()) -> list[Share]:
        """What claims hold of the device: now, or once the leaving pods and those of `gone` have gone."""
        if not (uses := self._uses.get(device)):
            return []
        return [
            share
            for account, shares in uses.items()
            if not (future and (account.ending or (gone and account.ends_without(gone))))
            for share in shares
        ]

    def take_back_stranded(self, *, only_failed: bool) -> list[ResourceClaim]:
        """The claims that are allocated for pods that are not bound after all. They wait until each changes.

        With `only_failed`, only those of a gang whose binding failed before any of it ran.
        """
        stranded = []
        for account in self._idle.values():
            tasks = [task for each in account.consumers if (task := account.task_of(each))]
            if account.releasing or not account.claim or len(tasks) < len(account.consumers):
                continue
            if all(task.status is Status.PENDING and (not only_failed or self._has_failed(task)) for task in tasks):
                account.releasing = True
                stranded.append(account.claim)
        return stranded

    def _has_failed(self, task: Task) -> bool:
        return bool(task.failed_binds) and not self.state.jobs[task.job].count(Status.BOUND)

    def _account(self, key: str) -> ClaimAccount:
        if key not in self.accounts:
            self.accounts[key] = ClaimAccount(key)
        return self.accounts[key]

    def _describe(
        self, key: str, claim: ResourceClaim | None, demand: ClaimDemand | str, stored: Allocation | None
    ) -> None:
        account = self._account(key)
        before = _gist(account)
        account.claim, account.demand, account.stored, account.releasing = claim, demand, stored, False
        self._balance(account)
        if before != _gist(account):
            self._read_again(account.users.values())

    def _read_again(self, tasks: Iterable[Task]) -> None:
        for task in list(tasks):
            self.state.put(task.pod)

    def _balance(self, account: ClaimAccount) -> None:
        old, was_ending = account.allocation, account.ending
        stored = None if self.stands_in and account.is_abandoned else account.stored
        account.allocation = stored or (promise.allocation if (promise := account.promise) else None)
        account.ending = account.allocation is not None and account.ends_without()
        if (old, was_ending) != (account.allocation, account.ending):
            self._file(account, old, account.allocation)
        self._charge(account)
        if old != account.allocation or len(account.users) > 1:
            self.state.remeasure(account.holders)
        if stored and account.consumers and not account.holders:
            self._idle[account.key] = account
        else:
            self._idle.pop(account.key, None)
        if not (account.claim or account.users):
            del self.accounts[account.key]

    def _file(self, account: ClaimAccount, old: Allocation | None, new: Allocation | None) -> None:
        for device in {each.device for each in old.shares if not each.admin} if old else ():
            del self._uses[device][account]
            if not self._uses[device]:
                del self._uses[device]
            self.inventory.note_use(device)
        for share in (each for each in new.shares if not each.admin) if new else ():
            self._uses.setdefault(share.device, {}).setdefault(account, []).append(share)
            self.inventory.note_use(share.device)

    def _charge(self, account: ClaimAccount) -> None:
        """Of the jobs in one queue that share the claim, the first by name pays."""
        demands = {
            task.job: each.unpaid
            for task, each in account.holders.items()
            if each.unpaid and task.job and each.status not in DELETED
        }
        charges: dict[str, Amounts] = {}
        if demands and account.allocation:
            served = [each.request for each in account.allocation.shares]
            payers = {self.state.jobs[key].queue: key for key in sorted(demands, reverse=True)}
            charges = {key: demands[key].charge_for(served) for key in payers.values()}
        if charges != account.charges:
            for each, sign in ((account.charges, -1), (charges, 1)):
                for key, amounts in each.items():
                    self.state.charge_claims(key, amounts, sign)
            account.charges = charges


def _gist(account: ClaimAccount) -> object:
    """All of a claim that its pods' shapes and grants depend on."""
    meta = account.claim.metadata if account.claim else None
    return meta and (meta.uid, meta.deletion_timestamp, meta.controller), account.demand, account.stored
