import json

import pytest

from controlplane.controllers import hyper_nodes as statuses
from controlplane.controllers.discovery import discoverer
from controlplane.runtime import hyper_nodes, worker
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.configs.controller_config import ControllerConfigFile
from controlplane.runtime.roles import HYPERNODES


class Role:
    """The hypernodes role on the sandbox, with a config file that the test rewrites."""

    def __init__(self, cluster, file):
        self.cluster, self.file, self.runtime = cluster, file, None

    def configure(self, *sources):
        (draft := self.file.with_suffix(".new")).write_text(json.dumps({"networkTopologyDiscovery": sources}))
        draft.replace(self.file)
        if self.runtime is None:
            self.runtime = worker.Runtime(
                self.cluster,
                identity="a",
                config_file=ConfigFile(None),
                controller_config=ControllerConfigFile(self.file),
                roles=[HYPERNODES],
            )
            self.runtime.start()

    def problems(self):
        return " ".join(self.runtime.problems())


@pytest.fixture
def role(sandbox, tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "RELOAD_S", 0.01)
    monkeypatch.setattr(hyper_nodes, "CONFIG_POLL_S", 0.01)
    monkeypatch.setattr(discoverer, "DEBOUNCE_S", 0.01)
    monkeypatch.setattr(statuses, "DEBOUNCE_S", 0.01)
    role = Role(sandbox, tmp_path / "controller.conf")
    yield role
    if role.runtime:
        role.runtime.stop()
