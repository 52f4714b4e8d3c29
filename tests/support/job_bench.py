"""The Job controller on a sandbox, turned by hand, so that a test can kill it at an exact write."""

import json
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime

from controlplane.cluster.cache import Store
from controlplane.controllers.controller import Retry
from controlplane.controllers.job.controller import JobController
from controlplane.runtime.binding.sparing import Evictor
from scheduler.manifests.codec import decode
from scheduler.manifests.kinds import COMMAND, EVENT, JOB, POD, POD_GROUP
from scheduler.plan.plan import Eviction


class Killed(BaseException):
    pass


class Mortal:
    """One process's view of the cluster. Its last write lands, but it never hears so."""

    def __init__(self, cluster, lives):
        self.cluster, self.lives, self.writes = cluster, lives, 0
        self.lock = threading.Lock()

    def __getattr__(self, name):
        def call(*args, **options):
            with self.lock:
                if self.writes == self.lives:
                    raise Killed
                result = getattr(self.cluster, name)(*args, **options)
                self.writes += name != "get"
                if self.writes == self.lives:
                    raise Killed
                return result

        return call


class Listings:
    """A cache that is filled on request."""

    def __init__(self, cluster):
        self.cluster, self.held, self.frozen = cluster, {}, set()

    def store(self, kind, labels=""):
        return self.held.setdefault((kind, labels), Store(kind))

    def refresh(self):
        for (kind, labels), store in self.held.items():
            if kind not in self.frozen:
                store.replace(decode(kind, item) for item in self.cluster.list(kind, labels=labels).items)


class JobBench:
    """Plays scheduler and kubelet for the Job `train`. The first controller dies after `lives` writes."""

    def __init__(self, cluster, lives=None):
        self.cluster, self.made, self.kills, self.unplaceable = cluster, Counter(), 0, set()
        cluster.admission = self._count
        self._start(lives)

    def _start(self, lives):
        self.process, self.cache = Mortal(self.cluster, lives), Listings(self.cluster)
        self.controller = JobController(self.process, self.cache)

    def _count(self, kind, operation, new, old):
        if operation == "CREATE" and kind not in (JOB, EVENT, COMMAND):
            self.made[new["metadata"]["name"].removeprefix("train-") if kind == POD else kind.name] += 1

    def turn(self):
        """Whether anything was written."""
        before = self.process.writes
        self.cache.refresh()
        try:
            with suppress(Retry):
                self.controller.reconcile("default/train")
        except Killed:
            self.controller.stop()
            self.kills += 1
            self._start(None)
            return True
        return self.process.writes > before

    def settle(self):
        for _ in range(60):
            if not (self.turn() or self._place()):
                return
        raise AssertionError("the Job never settles")

    def _place(self):
        groups = [each for each in self.all(POD_GROUP) if each["status"]["phase"] == "Pending"]
        for group in groups:
            self.set_group("Inqueue", group)
        pods = [name for name, phase in self.pods().items() if phase == "Pending" and name not in self.unplaceable]
        for name in pods:
            self.set_pod(name, "Running")
        return bool(groups or pods)

    def all(self, kind):
        return [json.loads(bytes(item)) for item in self.cluster.list(kind).items]

    def pods(self):
        return {pod["metadata"]["name"].removeprefix("train-"): pod["status"]["phase"] for pod in self.all(POD)}

    def status(self):
        return self.cluster.get(JOB, "default", "train")["status"]

    def events(self, reason):
        return [event["message"] for event in self.all(EVENT) if event["reason"] == reason]

    def set_group(self, phase, group=None):
        name = (group or self.all(POD_GROUP)[0])["metadata"]["name"]
        self.cluster.patch(POD_GROUP, "default", name, {"status": {"phase": phase}})

    def set_pod(self, name, phase, exit_code=None, restarts=0, ready=True):
        ended = {"exitCode": exit_code or int(phase == "Failed"), "finishedAt": datetime.now(UTC).isoformat()}
        state = {} if phase == "Running" else {"terminated": ended}
        main = {"name": "main", "ready": ready, "restartCount": restarts, "state": state}
        merge = {"status": {"phase": phase, "containerStatuses": [main]}}
        self.cluster.patch(POD, "default", f"train-{name}", merge, status=True)

    def evict(self, name):
        self.cluster.delete(POD, "default", f"train-{name}")

    def reclaim(self, *names):
        """As the scheduler evicts."""
        pods = self.cache.store(POD)
        found = [pods.get(f"default/train-{name}").metadata for name in names]
        evictions = [Eviction("default", pod.name, pod.uid, "n", "default/train", "Reclaimed", "") for pod in found]
        evictor = Evictor(self.cluster, pods)
        evictor.expect(evictions)
        for each in evictions:
            evictor.evict(each)

    def command(self, action, kind="Job"):
        target = {"apiVersion": JOB.api_version, "kind": kind, "name": "train", "uid": ""}
        meta = {"generateName": "do-", "namespace": "default"}
        self.cluster.create(COMMAND, {"metadata": meta, "action": action, "target": target})
