"""The devices that drivers have published, by pool and by node, and the classes that name them."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple
from weakref import WeakValueDictionary

from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.resource import DeviceClass, DeviceTaintRuleSpec, ResourceSlice
from scheduler.manifests.selectors import tolerates
from scheduler.plugins.dra.allowance import STEPS_TO_LOOK_UP, Allowance
from scheduler.plugins.dra.demands import Ask
from scheduler.plugins.dra.devices import Counters, Device, DeviceId, Draw, counters_of
from scheduler.plugins.dra.selection import Selector

#: In place of a node's name, for what reaches several nodes.
ANYWHERE = ""
KEPT_SIEVES, KEPT_OFFERS = 128, 64

PoolId = tuple[str, str]


class Slice(NamedTuple):
    manifest: ResourceSlice
    devices: tuple[Device, ...]
    counters: Counters


@dataclass(slots=True, eq=False)
class Pool:
    slices: dict[str, Slice] = field(default_factory=dict)
    #: What follows is of the newest generation. A pool that lists a name twice has no devices.
    devices: dict[str, Device] = field(default_factory=dict)
    counters: Counters = field(default_factory=dict)
    by_node: dict[str, list[Device]] = field(default_factory=dict)
    is_whole: bool = True
    #: Of the devices that have any, from their slice or from a DeviceTaintRule.
    taints: dict[Device, tuple[Taint, ...]] = field(default_factory=dict)


class DeviceOffer(NamedTuple):
    """The devices of one place that could serve an ask, were they unused."""

    devices: dict[Device, Draw]
    #: What went wrong with a selector on some other device there, if anything.
    fault: str


_NOTHING = DeviceOffer({}, "")


@dataclass(eq=False)
class DeviceSieve:
    """What some selectors together let through, as far as that has been worked out."""

    selectors: list[Selector]
    #: By place: the devices that all accept, and what went wrong on some other.
    passed: dict[str, tuple[list[Device], str]] = field(default_factory=dict)
    #: The places that have yet to be sifted.
    due: dict[str, None] = field(default_factory=dict)
    #: The inventory's clock when those two were last held against it.
    as_of: int = 0


class Inventory:
    def __init__(self) -> None:
        self.classes: dict[str, DeviceClass] = {}
        self.pools: dict[PoolId, Pool] = {}
        #: By node, or ANYWHERE.
        self.places: dict[str, dict[PoolId, Pool]] = {}
        self.class_epoch = 0
        #: Rises with each change to a place.
        self.clock = 0
        self._changed: dict[str, int] = {}
        self._offers: dict[str, dict[Ask, DeviceOffer]] = {}
        self._rules: dict[str, DeviceTaintRuleSpec] = {}
        #: By expression. Only an admin writes rules, so their work is charged to no job.
        self._rule_selector = lru_cache(KEPT_SIEVES)(Selector)
        self._pool_of: dict[str, PoolId] = {}
        #: By place, the clock at which its devices themselves last changed, oldest first.
        self._published: dict[str, int] = {}
        self._selectors: WeakValueDictionary[str, Selector] = WeakValueDictionary()
        self._sieves: WeakValueDictionary[tuple[str, ...], DeviceSieve] = WeakValueDictionary()
        self._recent_sieve = lru_cache(KEPT_SIEVES)(self._sieve)

    def put(self, obj: DeviceClass | ResourceSlice) -> bool:
        """Returns whether anything has changed. Raises ManifestError."""
        if isinstance(obj, ResourceSlice):
            return self._put_slice(obj)
        if (old := self.classes.get(obj.key)) and old.spec == obj.spec:
            return False
        self.drop_class(obj.key)
        self.classes[obj.key] = obj
        self._class_changed(obj.key)
        return True

    def drop_class(self, name: str) -> None:
        self.classes.pop(name, None)
        self.class_epoch += 1
        self._offers.clear()
        self._class_changed(name)

    def set_rule(self, name: str, spec: DeviceTaintRuleSpec | None) -> bool:
        """None drops it. Returns whether anything has changed."""
        if self._rules.get(name) == spec:
            return False
        if spec:
            self._rules[name] = spec
        else:
            del self._rules[name]
        self._taint_all()
        return True

    def drop_slice(self, name: str) -> None:
        if pool_id := self._pool_of.pop(name, None):
            del self.pools[pool_id].slices[name]
            self._gather(pool_id)

    def note_use(self, device_id: DeviceId) -> None:
        """What claims hold of the device has changed."""
        pool = self.pools.get(device_id[:2])
        if pool and (device := pool.devices.get(device_id.name)):
            self._note(pool.by_node if device.counters else [device.node])

    def changed_since(self, clock: int) -> list[str]:
        """The places whose devices, or their use, have changed."""
        return list(takewhile(lambda place: self._changed[place] > clock, reversed(self._changed)))

    def slices_on(self, node: str) -> Iterator[ResourceSlice]:
        for _, pool in sorted(self.places.get(node, {}).items()):
            yield from (each.manifest for each in pool.slices.values() if each.manifest.spec.node_name == node)

    def is_whole(self, place: str) -> bool:
        return all(pool.is_whole for pool in self.places.get(place, {}).values())

    def offer(self, place: str, ask: Ask) -> DeviceOffer:
        """The ask's class must exist."""
        if place not in self.places:
            return _NOTHING
        offers = self._offers.setdefault(place, {})
        if ask not in offers:
            if len(offers) >= KEPT_OFFERS:
                del offers[next(iter(offers))]
            offers[ask] = self._offer(place, ask)
        return offers[ask]

    def sieve_for(self, ask: Ask) -> DeviceSieve:
        """The ask's class must exist. The work on a sieve is not lost for as long as somebody holds it."""
        of_class = (each.cel.expression for each in self.classes[ask.device_class].spec.selectors)
        sieve, published = self._recent_sieve((*of_class, *ask.selectors)), self._published
        for place in takewhile(lambda place: published[place] > sieve.as_of, reversed(published)):
            sieve.passed.pop(place, None)
            sieve.due[place] = None
        sieve.as_of = self.clock
        return sieve

    def sift(self, sieve: DeviceSieve, allowance: Allowance) -> None:
        """Goes on with the places that are due. Raises Spent."""
        for place in list(sieve.due):
            allowance.check()
            self._sift_place(sieve, place, allowance)

    def _sieve(self, expressions: tuple[str, ...]) -> DeviceSieve:
        return self._sieves.get(expressions) or self._sieves.setdefault(
            expressions, DeviceSieve([self._selectors.setdefault(each, Selector(each)) for each in expressions])
        )

    def _sift_place(self, sieve: DeviceSieve, place: str, allowance: Allowance) -> None:
        devices = [device for _, pool in sorted(self.places.get(place, {}).items()) for device in pool.by_node[place]]
        passed, fault = [], ""
        for device in devices:
            for selector in sieve.selectors:
                if (verdict := selector.judge(device, allowance)) is not True:
                    fault = fault or verdict or ""
                    break
            else:
                passed.append(device)
        allowance.spend(len(devices) * max(1, len(sieve.selectors)) * STEPS_TO_LOOK_UP)
        if devices:
            sieve.passed[place] = passed, fault
        del sieve.due[place]

    def _offer(self, place: str, ask: Ask) -> DeviceOffer:
        if place in (sieve := self.sieve_for(ask)).due:
            self._sift_place(sieve, place, Allowance(math.inf))
        passed, fault = sieve.passed.get(place, ([], ""))
        return DeviceOffer({each: draw for each in passed if (draw := each.draw(ask.capacity)) is not None}, fault)

    def _put_slice(self, manifest: ResourceSlice) -> bool:
        spec, known = manifest.spec, self._pool_of.get(manifest.key)
        if known and self.pools[known].slices[manifest.key].manifest.spec == spec:
            return False
        devices = tuple(Device.read(each, spec, f"spec.devices[{i}]") for i, each in enumerate(spec.devices))
        counters = counters_of(((each.name, each.counters) for each in spec.shared_counters), "spec.sharedCounters")
        self.drop_slice(manifest.key)
        pool_id = self._pool_of[manifest.key] = spec.driver, spec.pool.name
        self.pools.setdefault(pool_id, Pool()).slices[manifest.key] = Slice(manifest, devices, counters)
        self._gather(pool_id)
        return True

    def _class_changed(self, name: str) -> None:
        if any(
            each.device_selector and each.device_selector.device_class_name == name for each in self._rules.values()
        ):
            self._taint_all()

    def _taint_all(self) -> None:
        for pool_id, pool in self.pools.items():
            if (taints := self._taints_in(pool_id)) != pool.taints:
                pool.taints = taints
                self._note(pool.by_node)

    def _taints_in(self, pool_id: PoolId) -> dict[Device, tuple[Taint, ...]]:
        devices = self.pools[pool_id].devices.values()
        taints = {each: each.spec.taints for each in devices if each.spec.taints}
        for _, rule in sorted(self._rules.items()):
            picker = rule.device_selector
            if picker is None or picker.driver not in ("", pool_id[0]) or picker.pool not in ("", pool_id[1]):
                continue
            selectors = picker.selectors
            if name := picker.device_class_name:
                if name not in self.classes:
                    continue
                selectors += self.classes[name].spec.selectors
            for device in (each for each in devices if picker.device in ("", each.id.name)):
                # A selector that fails on a device does not show that the device is fit for use.
                if all(self._rule_selector(each.cel.expression).judge(device) is not False for each in selectors):
                    taints[device] = (*taints.get(device, ()), rule.taint)
        return taints

    def _note(self, places: Iterable[str]) -> None:
        self.clock += 1
        for place in places:
            self._changed.pop(place, None)
            self._changed[place] = self.clock

    def _note_published(self, places: Collection[str]) -> None:
        self._note(places)
        for place in places:
            self._published.pop(place, None)
            self._published[place] = self.clock

    def _gather(self, pool_id: PoolId) -> None:
        pool = self.pools[pool_id]
        self._note_published(pool.by_node)
        for place in pool.by_node:
            self._offers.pop(place, None)
            del self.places[place][pool_id]
            if not self.places[place]:
                del self.places[place]
        if not pool.slices:
            del self.pools[pool_id]
            return
        newest = max((each.manifest.spec.pool for each in pool.slices.values()), key=lambda each: each.generation)
        slices = [
            each for _, each in sorted(pool.slices.items()) if each.manifest.spec.pool.generation == newest.generation
        ]
        devices = [device for each in slices for device in each.devices]
        pool.devices = {device.id.name: device for device in devices}
        pool.counters = {name: amount for each in slices for name, amount in each.counters.items()}
        pool.taints = self._taints_in(pool_id)
        is_valid = len(pool.devices) == len(devices)
        pool.is_whole = is_valid and len(slices) == newest.resource_slice_count
        pool.by_node = {device.node: [] for device in devices}
        for device in devices if is_valid else ():
            # A missing slice may hold a device in use that draws on the same counters.
            if pool.is_whole or not device.counters:
                pool.by_node[device.node].append(device)
        for place in pool.by_node:
            self.places.setdefault(place, {})[pool_id] = pool
            self._offers.pop(place, None)
        self._note_published(pool.by_node)


def is_tolerated(taints: Iterable[Taint], ask: Ask) -> bool:
    return all(tolerates(ask.tolerations, taint) for taint in taints if taint.is_hard)
