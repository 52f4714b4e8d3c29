import json

import pytest

from controlplane.cluster.cache import Cache
from controlplane.controllers import Controllers
from controlplane.sandbox import STAND_INS
from scheduler.manifests.kinds import EVENT, NODE, POD, POD_GROUP
from tests.support.waiting import eventually


class Stage:
    """Controllers on a sandbox without admission, where the test plays scheduler and kubelet."""

    def __init__(self, sandbox):
        self.cluster = sandbox
        sandbox.create(NODE, {"metadata": {"name": "n"}})
        self.start()

    def start(self):
        self.cache = Cache(self.cluster)
        self.controllers = Controllers(self.cluster, self.cache, STAND_INS)
        self.controllers.start()

    def stop(self):
        self.controllers.stop()
        self.cache.stop()

    def all(self, kind):
        return [json.loads(bytes(item)) for item in self.cluster.list(kind).items]

    def names(self, kind):
        return sorted(each["metadata"]["name"] for each in self.all(kind))

    def status(self, kind, name):
        return self.cluster.get(kind, "default" if kind.namespaced else "", name).get("status") or {}

    def events(self, reason):
        return [event["message"] for event in self.all(EVENT) if event["reason"] == reason]

    def set_group(self, **status):
        [name] = eventually(lambda: self.names(POD_GROUP))
        self.cluster.patch(POD_GROUP, "default", name, {"status": status})

    def set_pod(self, name, phase):
        eventually(lambda: name in self.names(POD))
        self.cluster.patch(POD, "default", name, {"status": {"phase": phase}}, status=True)


@pytest.fixture
def stage(sandbox):
    stage = Stage(sandbox)
    yield stage
    stage.stop()
