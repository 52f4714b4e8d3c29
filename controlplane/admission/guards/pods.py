"""Holds to their tenant's quota the pods that name a node, have another scheduler, or are bound by someone else."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import msgspec

from controlplane.admission.guards.pod_quota import (
    Charge,
    charge_of,
    is_foreign,
    limits_models,
    may_hold_parts,
    shortfall,
    uncountable,
)
from controlplane.admission.lookups import Lookups
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused
from scheduler.manifests.amounts import gpus_in
from scheduler.manifests.codec import read
from scheduler.manifests.gpus import model_of
from scheduler.manifests.kinds import LEASE, NODE, POD
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json

LEASE_NAME = "pumice-admission"
#: A pod that was let in is stored within this time, or was refused by someone else.
PROMISE_S = 4.0
#: Longer than a promise lasts, and shorter than the API server waits.
PATIENCE_S = 8.0
#: A pod that got a node shows in its Queue's status within this time.
REPORT_S = 5.0
LOOK_EVERY_S = 0.1
_PROMISES = "pumice.dev/admitted-pods"


class _Promise(NamedTuple):
    until: float
    is_bind: bool
    charge: Charge


class PodGuard:
    """A pod that is let in shows only a moment later. Until then a Lease, which replicas share, holds its room."""

    def __init__(self, cluster: Cluster, lookups: Lookups, namespace: str) -> None:
        self._cluster, self._lookups, self._namespace = cluster, lookups, namespace
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def review(self, kind: str, document: Json, *, dry_run: bool = False) -> None:
        """Of a new Pod or Binding. Raises Refused, or another ClusterError if the cluster cannot be read."""
        meta, is_bind = document.get("metadata") or {}, kind != POD.name
        target = (document.get("target") or {}).get("name", "") if is_bind else ""
        if is_bind:
            try:
                document = self._cluster.get(POD, meta.get("namespace", ""), meta.get("name", ""))
            except NotFound:
                return
        if not isinstance(pod := read(POD, document), Pod):
            raise Refused(422, f"Pod {meta.get('name')} cannot be read, so its quota cannot be checked")
        if not (is_bind or pod.spec.node_name or is_foreign(pod)):
            return
        model_on = cache(self._model_on)
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            with self._locks[pod.metadata.namespace], suppress(Conflict):
                if self._admit(pod, target, model_on, is_bind=is_bind, dry_run=dry_run):
                    return
            time.sleep(LOOK_EVERY_S)
        raise Refused(409, f"Pod {pod.metadata.name}: other new pods are taking the tenant's quota; try again")

    def _admit(self, pod: Pod, target: str, model_on: Callable[[str], str], *, is_bind: bool, dry_run: bool) -> bool:
        """False while only promises or new pods are in its way: each is about to be counted or lapse."""
        directory = self._lookups.directory()
        tenancy = directory.tenancy
        if not (tenant := tenancy.tenant_of(pod.metadata.namespace)):
            return True
        if asked := uncountable(pod, directory):
            problem = f"it asks for {asked}, which only Pumice can hold to the tenant's GPU quota"
            raise Refused(403, f"Pod {pod.metadata.name}: {problem}. Give it schedulerName volcano and no nodeName")
        namespaces = [each for each in tenancy.default_queues if tenancy.tenant_of(each) == tenant]
        groups = {group.key: group for each in namespaces for group in self._lookups.groups(each)}
        if not (wanted := charge_of(pod, groups, directory)):
            return True
        by_model = gpus_in(wanted.request) and limits_models(wanted.queue, directory)

        def with_model(charge: Charge, of: Pod, node: str) -> Charge:
            """A pod that has no node yet, and names no model, is judged by model when it is bound."""
            if not (by_model and gpus_in(charge.request)):
                return charge
            return charge.on(model_on(node) if node else model_of(of.spec.node_selector))

        wanted = with_model(wanted, pod, target or pod.spec.node_name)
        # Read before the pods, so that one which is in neither has changed the Lease's version.
        version, promises = self._promises()
        held: list[Charge] = []
        unplaced: list[Charge] = []
        recent: list[Charge] = []
        has_parts = False
        for other in (each for namespace in namespaces for each in self._lookups.pods(namespace)):
            if other.key in promises and (other.spec.node_name or not promises[other.key].is_bind):
                promises.pop(other.key)
            # A pod that waits for another scheduler keeps new ones out. It must not keep its like from being bound.
            holds = other.spec.node_name or (is_foreign(other) and not is_bind)
            counts = holds and other.key != pod.key and not (other.ended or other.metadata.deletion_timestamp)
            if counts and (charge := charge_of(other, groups, directory)):
                held.append(with_model(charge, other, other.spec.node_name))
                has_parts |= may_hold_parts(other)
                if not other.spec.node_name:
                    unplaced.append(held[-1])
                elif time.time() - _placed_at(other) < REPORT_S:
                    recent.append(held[-1])
        if problem := shortfall(wanted, held, directory, unplaced if has_parts else None):
            advice = "With schedulerName volcano and no nodeName, it would wait for quota instead"
            raise Refused(403, f"Pod {pod.metadata.name}: {problem}. {advice}")
        promised = [each.charge for key, each in promises.items() if key != pod.key]
        if shortfall(wanted, held + promised, directory, unplaced + recent + promised if has_parts else None):
            return False
        if not dry_run:
            self._store(version, promises | {pod.key: _Promise(time.time() + PROMISE_S, is_bind, wanted)})
        return True

    def _model_on(self, node: str) -> str:
        try:
            return model_of(self._cluster.get(NODE, "", node)["metadata"].get("labels") or {})
        except NotFound:
            return ""

    def _promises(self) -> tuple[str, dict[str, _Promise]]:
        try:
            meta = self._cluster.get(LEASE, self._namespace, LEASE_NAME)["metadata"]
        except NotFound:
            return "", {}
        try:
            stored = msgspec.json.decode(meta.get("annotations", {}).get(_PROMISES, "{}"), type=dict[str, _Promise])
        except msgspec.DecodeError:
            stored = {}
        return meta["resourceVersion"], {key: each for key, each in stored.items() if each.until > time.time()}

    def _store(self, version: str, promises: dict[str, _Promise]) -> None:
        meta: Json = {"annotations": {_PROMISES: msgspec.json.encode(promises).decode()}}
        if version:
            self._cluster.patch(LEASE, self._namespace, LEASE_NAME, {"metadata": meta | {"resourceVersion": version}})
        else:
            self._cluster.create(LEASE, {"metadata": meta | {"namespace": self._namespace, "name": LEASE_NAME}})


def _placed_at(pod: Pod) -> float:
    times = (each.last_transition_time for each in pod.status.conditions if each.type == "PodScheduled")
    return next((each.timestamp() for each in times if each), pod.metadata.created)
