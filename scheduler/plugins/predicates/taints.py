"""Taints and cordons."""

from collections.abc import Iterator

from scheduler.framework.site import Rejection
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import Toleration
from scheduler.manifests.names import DRAIN_TAINT, QUARANTINE
from scheduler.manifests.selectors import tolerates
from scheduler.reasons.causes import Cause, CauseCode
from scheduler.state.nodes.table import NodeTable

CORDON = Taint("node.kubernetes.io/unschedulable", effect="NoSchedule")
#: Beyond this many taints, the rest share one cause, so that a taint for each node does not make a mask for each.
MAX_NAMED = 8


def cordons(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Iterator[Rejection]:
    if not tolerates(tolerations, CORDON):
        yield Rejection(nodes.cordoned.copy(), Cause(CauseCode.CORDONED))


def rejections(nodes: NodeTable, tolerations: tuple[Toleration, ...]) -> Iterator[Rejection]:
    """A drain's taint is left to the drain, which lets its own hero in."""
    hard = [taint for taint in nodes.taints if taint.is_hard and taint.key != DRAIN_TAINT]
    untolerated = sorted(
        (taint for taint in hard if not tolerates(tolerations, taint)),
        key=lambda taint: (-len(nodes.taints[taint]), taint),
    )
    for taint in untolerated[:MAX_NAMED]:
        text = f"{taint.key}={taint.value}".removesuffix("=") + f":{taint.effect}"
        cause = Cause(CauseCode.QUARANTINED) if taint.key == QUARANTINE else Cause(CauseCode.TAINT, label=text)
        yield Rejection(nodes.mask_of(nodes.taints[taint]), cause)
    if others := untolerated[MAX_NAMED:]:
        tainted = nodes.mask_of(index for taint in others for index in nodes.taints[taint])
        yield Rejection(tainted, Cause(CauseCode.TAINT))
