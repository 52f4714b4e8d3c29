"""`MixedGpus`, with the mirror written from its objects and its engine's reports."""

from itertools import count

from controlplane.cluster.cache import Store
from controlplane.runtime.health import Health
from controlplane.tasks.publishing.mirror import MirrorWriter
from scheduler.manifests.kinds import kind_of
from scheduler.plan.reports import Changes
from tests.support.builders import typed
from tests.support.mixed_gpus import MixedGpus


class MirroredGpus(MixedGpus):
    """`followers` are offered the engine's reports."""

    def __init__(self, seed):
        self._stores, self._versions = {}, count(1)
        self.mirror = MirrorWriter(self)
        self.followers = [self.mirror]
        super().__init__(seed)

    def store(self, kind):
        if kind not in self._stores:
            self._stores[kind] = Store(kind)
            self._stores[kind].replace([])
        return self._stores[kind]

    def put(self, obj):
        obj = obj | {"metadata": obj["metadata"] | {"resourceVersion": str(next(self._versions))}}
        super().put(obj)
        self.store(kind_of(read := typed(obj))).put(read)

    def drop(self, kind, name):
        if obj := self.objects.get((kind, name)):
            self.store(kind_of(read := typed(obj))).remove(read)
        super().drop(kind, name)

    def publish(self, plugins=None):
        self.come_to_rest()
        for follower in self.followers:
            follower.offer(self.reports)
        self.reports = Changes()
        self.mirror.flush(Health("worker", True, False, self.now, 0.01, 1, 0, (), plugins), lambda: True)
