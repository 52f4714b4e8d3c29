import pytest

from controlplane.services import commands
from tests.isolation.world import World


@pytest.fixture
def world(db, tmp_path, monkeypatch):
    # No controller runs while the routes are walked.
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    world = World(tmp_path)
    yield world
    world.close()
