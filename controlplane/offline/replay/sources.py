"""Tells a trace's format by its contents."""

from pathlib import Path

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.fleets import read_fleet
from controlplane.offline.replay.logs import LoadedTrace
from controlplane.offline.replay.sacct import is_sacct, read_sacct
from controlplane.offline.replay.swf import is_swf, read_swf
from controlplane.offline.replay.tables import text_of
from controlplane.offline.replay.traces import check_distinct, read_trace


def read_jobs(path: Path, nodes: Path | None, *, timed: bool) -> LoadedTrace:
    """The file is read once, so it may be a pipe. Raises InputError."""
    text, fleet = text_of(path), read_fleet(nodes) if nodes else None
    if is_swf(path, text):
        log = read_swf(path, text, fleet)
    elif not fleet:
        raise InputError(f"{path} does not tell of its nodes; give --nodes")
    elif is_sacct(text):
        log = read_sacct(path, text, fleet)
    else:
        return LoadedTrace(fleet, read_trace(path, timed=timed, text=text))
    check_distinct(path, log.jobs)
    return log
