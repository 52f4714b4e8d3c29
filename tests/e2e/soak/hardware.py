"""The nodes' faults, and what Kubernetes' node controllers would do about them."""

import time
from collections import defaultdict

from controlplane.cluster.port import Conflict
from controlplane.cluster.quarantine import releasing
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests.health import UNREACHABLE_S
from scheduler.manifests.kinds import NODE
from tests.e2e.soak.checks import group_of, holds_room
from tests.support.waiting import eventually


class Hardware:
    """At most one node is dead and one sick. Two dead ones of four would be an outage, in which Pumice does nothing."""

    def __init__(self, cluster):
        self.dead = self.sick = None
        #: Whether a node dies as soon as a running gang spans it and another.
        self.is_doomed = False
        self._cluster = cluster

    def step(self, pods):
        gangs = defaultdict(set)
        for pod in filter(holds_room, pods):
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]:
                gangs[group_of(pod)].add(pod["spec"]["nodeName"])
        if self.is_doomed and (
            victim := next((min(each - {self.sick}) for each in gangs.values() if len(each) > 1), "")
        ):
            self._set_ready(victim, "Unknown", time.time() - UNREACHABLE_S)
            self.dead, self.is_doomed = victim, False

    def revive(self):
        if self.dead:
            self._set_ready(self.dead, "True", time.time())
            self.dead = None

    def mend(self):
        """The admin releases the node that was sick, and no other."""
        name, self.sick = self.sick, None

        def release():
            try:
                return self._cluster.patch(NODE, "", name, releasing(self._cluster.get(NODE, "", name)))
            except Conflict:
                return None

        if name:
            eventually(release)

    def _set_ready(self, name, status, since):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(since)}
        self._cluster.patch(NODE, "", name, {"status": {"conditions": [ready]}}, status=True)
