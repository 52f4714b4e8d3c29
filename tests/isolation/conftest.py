import gc

import pytest

from controlplane.services import commands
from tests.isolation.world import World


@pytest.fixture
def world(db, tmp_path, monkeypatch):
    # No controller runs while the routes are walked.
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    world = World(tmp_path)
    # Thousands of requests follow, and each full collection would walk every module that the run has loaded.
    gc.freeze()
    yield world
    gc.unfreeze()
    world.close()
