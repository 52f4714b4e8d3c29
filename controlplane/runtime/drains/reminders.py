"""Has Kueue look at its waiting Workloads again.

When room comes free, Kueue tries only those of the same cohort, and a hero's victims may be in any. When a node of a
Topology changes, it tries them all. So one node gets an annotation, and loses it again.
"""

import math

from controlplane.cluster.agenda import backoff
from controlplane.cluster.port import Cluster
from scheduler.kueue.manifests import REMINDER
from scheduler.kueue.nodes import domains
from scheduler.kueue.view import View
from scheduler.manifests.kinds import NODE
from scheduler.manifests.meta import Json

FIRST_PAUSE_S, LAST_PAUSE_S = 1.0, 15.0


def reminder_patch(value: str | None) -> Json:
    return {"metadata": {"annotations": {REMINDER: value}}}


class Reminders:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._sent = cluster, 0
        #: When the next is to be sent, in Unix seconds.
        self.due = math.inf

    def advance(self, view: View, now: float, *, wanted: bool) -> None:
        """Raises ClusterError."""
        for name in (name for name, node in view.nodes.items() if REMINDER in node.metadata.annotations):
            self._cluster.patch(NODE, "", name, reminder_patch(None))
        if not wanted:
            self._sent, self.due = 0, math.inf
        elif not self._sent or self.due <= now:
            self._sent += 1
            self.due = now + backoff(self._sent, FIRST_PAUSE_S, LAST_PAUSE_S)
            members = (member.selector.exact_match for each in domains(view) for member in each.spec.members)
            if node := next(members, None):
                self._cluster.patch(NODE, "", node.name, reminder_patch("true"))
