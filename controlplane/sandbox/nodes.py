"""Declares a sandbox node dead and evicts its pods, as Kubernetes' node-lifecycle and taint controllers would."""

import math
import time

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster
from controlplane.cluster.timestamps import timestamp
from controlplane.controllers.controller import Controller
from scheduler.manifests.health import unreachable_since
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.kubernetes.node import Node, Taint
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest
from scheduler.manifests.selectors import tolerates

#: On a node. A dead one's kubelet is silent, and a rejecting one's fails every new pod.
FAULT = "pumice.dev/sandbox-fault"
DEAD, REJECTING = "dead", "rejecting"
UNREACHABLE = "node.kubernetes.io/unreachable"
#: What an API server gives a pod that has no toleration of its own for that taint.
DEFAULT_TOLERATION_S = 300

#: The reason of the Ready condition. A node that someone else has made unready is left so.
_KILLED = "SandboxFault"
_LONGEST_WAIT_S = 3600.0
_BY_NODE = "sandbox/node"


class SandboxNodeController(Controller):
    """Its keys are the names of nodes."""

    name = "sandbox-node"

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._nodes: Store[Node] = self.watch(NODE, self._node_changed)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._pods.add_index(_BY_NODE, lambda pod: [pod.spec.node_name] if pod.spec.node_name else [])

    def reconcile(self, key: str) -> None:
        if not ((node := self._nodes.get(key)) and _is_faulted(node)):
            return
        is_dead = fault_of(node) == DEAD
        # The taints come after the condition and go before it, so that the condition marks what is left to undo.
        if is_dead and not (_was_killed(node) and unreachable_since(node)):
            self._set_ready(node, "Unknown", _KILLED)
        elif is_dead != any(each.key == UNREACHABLE for each in node.spec.taints):
            self._set_tainted(node, is_dead)
        elif is_dead:
            self._evict_from(node)
        else:
            self._set_ready(node, "True", "KubeletReady")

    def _set_ready(self, node: Node, status: str, reason: str) -> None:
        conditions = self.cluster.get(NODE, "", node.key).get("status", {}).get("conditions", ())
        ready = {"type": "Ready", "status": status, "reason": reason, "lastTransitionTime": timestamp()}
        merge = {"status": {"conditions": [*(each for each in conditions if each.get("type") != "Ready"), ready]}}
        self.writer.patch(node.key, node, merge, status=True, if_unchanged=True)

    def _set_tainted(self, node: Node, is_tainted: bool) -> None:
        before = self.cluster.get(NODE, "", node.key).get("spec", {}).get("taints", ())
        taints: list[Json] = [each for each in before if each.get("key") != UNREACHABLE]
        if is_tainted:
            taints += ({"key": UNREACHABLE, "effect": effect} for effect in ("NoSchedule", "NoExecute"))
        self.writer.patch(node.key, node, {"spec": {"taints": taints or None}}, if_unchanged=True)

    def _evict_from(self, node: Node) -> None:
        since = unreachable_since(node) or time.time()
        for pod in self._pods.lookup(_BY_NODE, node.key):
            if pod.ended or pod.metadata.deletion_timestamp:
                continue
            if (wait := max(since, pod.metadata.created) + _toleration(pod) - time.time()) > 0:
                self.work.add(node.key, min(wait, _LONGEST_WAIT_S))
            else:
                why = {"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"}
                self.writer.patch(node.key, pod, {"status": {"conditions": [why]}}, status=True)
                self.writer.delete(node.key, pod)

    def _node_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Node) and _is_faulted(new):
            self.work.add(new.key)

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Pod) and new.spec.node_name:
            self._node_changed(None, self._nodes.get(new.spec.node_name))


def fault_of(node: Manifest | None) -> str:
    return node.metadata.annotations.get(FAULT, "") if node else ""


def _was_killed(node: Node) -> bool:
    return any((each.type, each.reason) == ("Ready", _KILLED) for each in node.status.conditions)


def _is_faulted(node: Node) -> bool:
    return fault_of(node) == DEAD or _was_killed(node)


def _toleration(pod: Pod) -> float:
    """The seconds for which it may stay on an unreachable node."""
    taint = Taint(key=UNREACHABLE, effect="NoExecute")
    own = [each.toleration_seconds for each in pod.spec.tolerations if tolerates([each], taint)]
    return min((each for each in own if each is not None), default=math.inf if own else DEFAULT_TOLERATION_S)
