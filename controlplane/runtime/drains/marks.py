"""Puts the drain taint and its owner's annotation on nodes, and lifts them."""

import logging
import threading
from collections.abc import Iterable
from typing import NamedTuple

from controlplane.cluster.agenda import Agenda, backoff
from controlplane.cluster.cache import Store
from controlplane.cluster.guard import Fenced
from controlplane.cluster.port import Cluster, ClusterError, Conflict, NotFound
from scheduler.kueue import manifests as kueue
from scheduler.manifests.kinds import NODE
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT
from scheduler.plan.plan import Mark
from scheduler.reasons.base import counted

log = logging.getLogger(__name__)

THREADS = 4
FIRST_RETRY_S = 0.1
LAST_RETRY_S = 30.0
#: These keep Cluster Autoscaler and Karpenter from removing a node that a drain has emptied.
NO_SCALE_DOWN = ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "karpenter.sh/do-not-disrupt")


class MarkKeys(NamedTuple):
    taint: str
    owner: str
    #: Lists those of NO_SCALE_DOWN that the drain has set, since any that the node had already must stay.
    added: str


SCHEDULER_MARKS = MarkKeys(DRAIN_TAINT, DRAIN_OWNER, "pumice.dev/drain-added")
KUEUE_MARKS = MarkKeys(kueue.TAINT, kueue.OWNER, "pumice.dev/kueue-drain-added")


def mark_patch(node: Json, mark: Mark, keys: MarkKeys = SCHEDULER_MARKS) -> Json | None:
    """None if the node is as it should be. A merge patch replaces the whole list of taints, hence the version."""
    meta, taints = node["metadata"], (node.get("spec") or {}).get("taints") or []
    ours = [(each.get("value", ""), each.get("effect")) for each in taints if each.get("key") == keys.taint]
    wanted, owner = ([(mark.queue, "NoSchedule")], mark.owner) if mark.owner else ([], None)
    stored = meta.get("annotations") or {}
    added = [key for key in NO_SCALE_DOWN if key not in stored or key in stored.get(keys.added, "").split(",")]
    annotations = {keys.owner: owner, keys.added: ",".join(added) if owner and added else None}
    annotations |= dict.fromkeys(added, "true" if owner else None)
    annotations = {key: value for key, value in annotations.items() if stored.get(key) != value}
    if ours == wanted and not annotations:
        return None
    taints = [each for each in taints if each.get("key") != keys.taint]
    taints += [{"key": keys.taint, "value": value, "effect": effect} for value, effect in wanted]
    return {
        "metadata": {"resourceVersion": meta["resourceVersion"], "annotations": annotations | {keys.owner: owner}},
        "spec": {"taints": taints or None},
    }


class Marker:
    """Works towards the latest plan's marks, with at most one write for a node at a time."""

    def __init__(self, cluster: Cluster, nodes: Store[Node], keys: MarkKeys = SCHEDULER_MARKS) -> None:
        self._cluster, self._nodes, self._keys = cluster, nodes, keys
        self._agenda: Agenda[tuple[str, int]] = Agenda()
        self._lock = threading.Lock()
        self._wanted: dict[str, Mark] = {}
        #: Nodes that are being written, or wait to be tried again.
        self._busy: set[str] = set()
        #: The versions of a node that its last write has replaced. While the cache holds one, the watch is behind.
        self._replaced: dict[str, set[str]] = {}
        self._errors: dict[str, str] = {}

    @property
    def problem(self) -> str:
        with self._lock:
            if not self._errors:
                return ""
            node, error = min(self._errors.items())
            return f"Cannot change the drain taint of {counted(len(self._errors), 'node')}, such as {node}: {error}"

    def start(self) -> None:
        for number in range(THREADS):
            threading.Thread(target=self._work, name=f"marker-{number}", daemon=True).start()

    def stop(self) -> None:
        self._agenda.close()

    def submit(self, marks: Iterable[Mark]) -> None:
        """Replaces what earlier plans asked for."""
        with self._lock:
            self._wanted = wanted = {mark.node: mark for mark in marks}
            self._errors = {node: error for node, error in self._errors.items() if node in wanted}
            self._replaced = {node: old for node, old in self._replaced.items() if self._cached_version(node) in old}
            for node in sorted(wanted.keys() - self._busy - self._replaced.keys()):
                self._busy.add(node)
                self._agenda.add((node, 1))

    def _cached_version(self, name: str) -> str | None:
        node = self._nodes.get(name) or self._nodes.unreadable(name)
        return node.metadata.resource_version if node else None

    def _work(self) -> None:
        while item := self._agenda.take():
            node, attempt = item
            mark = self._wanted.get(node)
            try:
                replaced = self._write(mark) if mark else set()
            except (NotFound, Fenced):
                replaced = set()
            except Exception as error:
                self._failed(node, attempt, error)
                continue
            with self._lock:
                self._errors.pop(node, None)
                if replaced:
                    self._replaced[node] = replaced
                if self._wanted.get(node, mark) == mark:
                    self._busy.discard(node)
                else:
                    self._agenda.add((node, 1))

    def _write(self, mark: Mark) -> set[str]:
        """Returns the versions that are now out of date."""
        cached = self._cached_version(mark.node)
        # The cache keeps only the fields that scheduling reads, and other taints must go back with all of theirs.
        live = self._cluster.get(NODE, "", mark.node)
        if not (merge := mark_patch(live, mark, self._keys)):
            return set()
        self._cluster.patch(NODE, "", mark.node, merge)
        return {live["metadata"]["resourceVersion"], cached or ""}

    def _failed(self, node: str, attempt: int, error: Exception) -> None:
        if not isinstance(error, Conflict):
            with self._lock:
                if not self._errors:
                    unexpected = not isinstance(error, ClusterError)
                    log.warning("Cannot change the drain taint of node %s: %s", node, error, exc_info=unexpected)
                self._errors[node] = str(error)
        self._agenda.add((node, attempt + 1), backoff(attempt, FIRST_RETRY_S, LAST_RETRY_S))
