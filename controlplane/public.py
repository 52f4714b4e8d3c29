"""The public Python API, as docs/reference/python-api.md describes it. All other names are private."""

from collections.abc import Iterable
from pathlib import Path

from controlplane.inputs import files
from controlplane.inputs.documents import InputError
from controlplane.offline import manifest_files
from scheduler.engine import schedule as _sessions
from scheduler.engine import settle as _settling
from scheduler.engine.config import Config
from scheduler.manifests.meta import Manifest
from scheduler.plan.plan import Plan
from scheduler.reasons import Reason
from scheduler.state.cluster import State

__all__ = [
    "Config",
    "InputError",
    "Manifest",
    "Plan",
    "Reason",
    "State",
    "build_state",
    "load_config",
    "read_manifests",
    "schedule",
    "settle",
]


def read_manifests(*paths: str | Path) -> list[Manifest]:
    """From YAML or JSON files, or folders of them. Raises InputError."""
    found = manifest_files.read_manifests([Path(each) for each in paths])
    return [*(obj for obj, _ in found.objects.values()), *found.owners]


def load_config(path: str | Path | None = None) -> Config:
    """From a `volcano-scheduler.conf` or its ConfigMap. None is the default. Raises InputError."""
    return files.load_scheduler_config(None if path is None else Path(path))


def build_state(manifests: Iterable[Manifest]) -> State:
    """With the built-in queues, and a PodGroup for every Job and lone pod."""
    return _settling.state_of(manifests)


def schedule(state: State, config: Config, now: float) -> Plan:
    """One session at `now`, in Unix seconds. It leaves the state as it was."""
    return _sessions.schedule(state, config, now)


def settle(state: State, config: Config, now: float) -> Plan:
    """Applies sessions to the state until nothing changes. Returns all their moves, and the reasons that are left."""
    return _settling.settle(state, config, now)
