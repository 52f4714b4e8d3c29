"""`MixedGpus`, with the mirror and usage written from its objects and its engine's reports."""

from itertools import count

from controlplane.cluster.cache import Store
from controlplane.cluster.timestamps import timestamp
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.mirror import MirrorWriter
from controlplane.tasks.publishing.usage import Bookkeeper
from scheduler.manifests.kinds import kind_of
from scheduler.plan.reports import Changes
from tests.support.builders import NOW, typed
from tests.support.mixed_gpus import MixedGpus


class MirroredGpus(MixedGpus):
    def __init__(self, seed):
        self._stores, self._versions = {}, count(1)
        self.now, self._mirror = NOW, MirrorWriter(self)
        self._keeper = Bookkeeper(self, lambda pods: {}, clock=lambda: self.now)
        super().__init__(seed)

    def store(self, kind):
        if kind not in self._stores:
            self._stores[kind] = Store(kind)
            self._stores[kind].replace([])
        return self._stores[kind]

    def put(self, obj):
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(next(self._versions))}}
        if obj["kind"] == "Pod" and obj["spec"]["nodeName"]:
            obj["status"] = {"startTime": timestamp(self.now)} | obj["status"]
        super().put(obj)
        self.store(kind_of(read := typed(obj))).put(read)

    def drop(self, kind, name):
        if obj := self.objects.get((kind, name)):
            self.store(kind_of(read := typed(obj))).remove(read)
        super().drop(kind, name)

    def publish(self, plugins=None):
        self.come_to_rest()
        self._mirror.offer(self.reports)
        self._keeper.offer(self.reports)
        self._keeper.flush(lambda: True)
        self.reports = Changes()
        self._mirror.flush(Health("worker", True, False, self.now, 0.01, 1, 0, (), plugins), lambda: True)
