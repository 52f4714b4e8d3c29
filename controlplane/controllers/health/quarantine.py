"""Keeps each node's history of failures, and quarantines one that fails several jobs in a row."""

import threading
import time
from typing import NamedTuple

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.quarantine import quarantining
from controlplane.cluster.tenancy import WatchedTenancy
from controlplane.cluster.workloads import asks_for_devices
from controlplane.controllers.controller import Controller
from controlplane.controllers.health.lost_pods import in_outage
from scheduler.manifests.codec import convert
from scheduler.manifests.health import is_quarantined, is_rejected, nodes_fault
from scheduler.manifests.kinds import NODE, POD, QUEUE
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.names import BOUND_IN_QUEUE, GROUP_NAME, NODE_HISTORY, QUARANTINE, QUARANTINE_REASON
from scheduler.manifests.node_history import AUTOMATIC, MOST_TEXT, STRIKES, Entry, history_of, history_text, strikes

#: The share of the nodes that Pumice quarantines by itself at most, or one.
MOST_QUARANTINED = 0.05


class _News(NamedTuple):
    entry: Entry
    #: The tenant that could have brought this failure about, or "".
    doubted: str = ""


class QuarantineController(Controller):
    """Its keys are the names of nodes. It has one worker, so that no two quarantines pass the limit together."""

    name = "quarantine"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._nodes: Store[Node] = self.watch(NODE, self._node_changed)
        self._tenancy = WatchedTenancy(self.watch(QUEUE))
        self._unsubscribe.append(self._tenancy.follow())
        self.watch(POD, self._pod_changed)
        #: By node, what is yet to be written. A failed pod may be deleted within moments.
        self._news: dict[str, list[_News]] = {}
        self._lock = threading.Lock()
        #: Those that it has quarantined, until the cache shows that.
        self._unseen: set[str] = set()

    def reconcile(self, key: str) -> None:
        with self._lock:
            news = list(self._news.get(key, ()))
        if self._nodes.get(key):
            self._record(self.cluster.get(NODE, "", key), news)
        with self._lock:
            if left := self._news.pop(key, [])[len(news) :]:
                self._news[key] = left

    def _record(self, live: Json, news: list[_News]) -> None:
        node, now = convert(live, Node), int(time.time())
        history = history_of(node.metadata)
        if not is_quarantined(node):
            self._unseen.discard(node.key)
        for each in news:
            if _is_news(each.entry, history) and not self._would_decide_alone(each.doubted, history):
                history.append(each.entry)
        merge: Json = {"metadata": {"annotations": {}}}
        reason = node.metadata.annotations.get(QUARANTINE_REASON, "")
        if is_quarantined(node) != _ends_in_quarantine(history):
            history.append(Entry(now, "quarantined", detail=reason) if is_quarantined(node) else Entry(now, "released"))
        if reason and not is_quarantined(node):
            merge["metadata"]["annotations"][QUARANTINE_REASON] = None
        if is_due := len(failures := strikes(history)) >= STRIKES and not is_quarantined(node):
            reason = f"It failed pods of {len(failures)} jobs in a row. The last time: {failures[0].detail}"
            if self._may_quarantine():
                merge = quarantining(live, AUTOMATIC, reason)
                history.append(Entry(now, "quarantined", detail=reason))
        if history != history_of(node.metadata):
            merge["metadata"]["annotations"][NODE_HISTORY] = history_text(history)
        if not merge["metadata"]["annotations"]:
            return
        if "spec" in merge:
            self._unseen.add(node.key)
        self.writer.patch(node.key, node, merge, if_unchanged=True)
        if is_due:
            self.writer.event(node, "Warning", "Quarantined" if "spec" in merge else "QuarantineWithheld", reason)

    def _would_decide_alone(self, tenant: str, history: list[Entry]) -> bool:
        """Whether a failure of that tenant's would take the node from others, with only its own before it."""
        if not tenant:
            return False
        with self._lock:
            tenancy = self._tenancy.current
        before = [tenancy.tenant_of(each.job.partition("/")[0]) for each in strikes(history)]
        return before == [tenant] * (STRIKES - 1) and set(map(tenancy.tenant_of, tenancy.default_queues)) != {tenant}

    def _may_quarantine(self) -> bool:
        nodes, unseen = self._nodes.all(), set(self._unseen)
        ours = {
            node.key for node in nodes for each in node.spec.taints if (each.key, each.value) == (QUARANTINE, AUTOMATIC)
        }
        return len(ours | unseen) < max(1, int(MOST_QUARANTINED * len(nodes))) and not in_outage(self._nodes)

    def _node_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if old and not (isinstance(new, Node) and not is_quarantined(new)):
            self._unseen.discard(old.key)
        if isinstance(new, Node) and is_quarantined(new) != _ends_in_quarantine(history_of(new.metadata)):
            self.work.add(new.key)
        if isinstance(old, Node) and is_quarantined(old) and not (isinstance(new, Node) and is_quarantined(new)):
            # Its place may go to one that was over the limit.
            for each in self._nodes.all():
                if len(strikes(history_of(each.metadata))) >= STRIKES:
                    self.work.add(each.key)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        """Only changes count: what a first listing shows may be long past."""
        if not (isinstance(old, Pod) and isinstance(new, Pod) and (name := new.spec.node_name)):
            return
        meta, now = new.metadata, int(time.time())
        if (fault := nodes_fault(new)) and not nodes_fault(old) and GROUP_NAME in meta.annotations:
            with self._lock:
                tenant = self._tenancy.current.tenant_of(meta.namespace)
            # The kubelet of a full node rejects a pod that was put there by hand.
            if tenant and BOUND_IN_QUEUE not in meta.annotations:
                return
            job = meta.controller.name if meta.controller else meta.annotations[GROUP_NAME]
            # A pod's environment, annotations and image can steer what the container runtime says.
            doubted = "" if is_rejected(new) else tenant
            news = _News(Entry(now, "failed", f"{meta.namespace}/{job}", fault[:MOST_TEXT]), doubted)
        elif new.status.phase == "Running" != old.status.phase and not fault and self._is_on_probation(name, new):
            news = _News(Entry(now, "recovered"))
        else:
            return
        with self._lock:
            self._news.setdefault(name, []).append(news)
        self.work.add(name)

    def _is_on_probation(self, name: str, started: Pod) -> bool:
        """A pod that needs no device says nothing of a node's GPUs."""
        node = self._nodes.get(name)
        has_failed = name in self._news or (node and strikes(history_of(node.metadata)))
        return bool(has_failed) and asks_for_devices(started)


def _is_news(entry: Entry, history: list[Entry]) -> bool:
    failures = strikes(history)
    if entry.what == "recovered":
        return bool(failures)
    return (
        not _ends_in_quarantine(history) and len(failures) < STRIKES and all(each.job != entry.job for each in failures)
    )


def _ends_in_quarantine(history: list[Entry]) -> bool:
    return bool(history) and history[-1].what == "quarantined"
