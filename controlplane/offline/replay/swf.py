"""Logs in the Standard Workload Format of the Parallel Workloads Archive. Each processor plays a GPU."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.logs import NEVER_RAN, NO_TIME, LoadedTrace, spread
from controlplane.offline.replay.tables import MAX_TIME
from scheduler.manifests import names
from scheduler.replay.trace import MAX_GPUS_PER_NODE, MAX_NODES, Fleet, Machine, Needs, TraceJob

FIELDS = 18
#: The statuses of the parts of a job that ran in parts, which has a line for the whole too.
_PARTS, _CANCELLED = (2, 3, 4), 5
_FIRST_JOB = re.compile(r"(?:\s*+;.*+)*+\s*+\d+(?:[ \t]+-?[\d.]+){8}")
_SIZE = re.compile(r"^[ \t]*;[ \t]*(MaxNodes|MaxProcs):[ \t]*(\d{1,9})\b", re.MULTILINE | re.ASCII)


class _Record(NamedTuple):
    """Times are in seconds, and -1 is unknown."""

    job_number: float
    submit_time: float
    wait_time: float
    run_time: float
    allocated_processors: float
    requested_processors: float
    requested_time: float
    status: float
    user: float


#: Where those stand in a line, counted from 1.
_PLACES = (1, 2, 3, 4, 5, 8, 9, 11, 12)


def is_swf(path: Path, text: str) -> bool:
    return ".swf" in map(str.lower, path.suffixes[-2:]) or bool(_FIRST_JOB.match(text))


def read_swf(path: Path, text: str, fleet: Fleet | None) -> LoadedTrace:
    """Without a fleet, it has the nodes that its header tells of. Raises InputError."""
    log = LoadedTrace(fleet or _fleet_in(path, text))
    if not log.fleet.gpus:
        raise InputError(f"{path}: each of its processors plays a GPU, and no node has one")
    per_node = mode(each.gpus for each in log.fleet.machines if each.gpus)
    for where, record in _records(path, text):
        asked, given = record.requested_processors, record.allocated_processors
        processors = math.ceil(asked if asked > 0 else given)
        if why := _why_not(record, processors):
            log.left_out[why] += 1
            continue
        pods, user = -(-processors // per_node), f"u{record.user:.0f}" if record.user >= 0 else ""
        job = TraceJob(
            name=f"{record.job_number:.0f}",
            needs=Needs(cards=spread(processors, pods, log)),
            submitted=record.submit_time,
            duration=record.run_time,
            pods=pods,
            namespace=user or "default",
            user=user,
            limit=record.requested_time if record.requested_time >= 1 else None,
            cut_short=record.status == _CANCELLED,
            logged_wait=record.wait_time if record.wait_time >= 0 else None,
        )
        log.add(job, where)
    log.require_jobs(path)
    return log


def _why_not(record: _Record, processors: int) -> str:
    if record.status in _PARTS:
        return "told of only a part of a job"
    if record.run_time <= 0:
        return NEVER_RAN if record.status == _CANCELLED else "had no known run time" if record.run_time else NO_TIME
    if record.submit_time < 0:
        return "had no known submit time"
    return "" if processors > 0 else "had no known processors"


def _records(path: Path, text: str) -> Iterator[tuple[str, _Record]]:
    for number, line in enumerate(text.splitlines(), 1):
        if cells := line.partition(";")[0].split():
            where = f"{path}: line {number}"
            if len(cells) != FIELDS:
                raise InputError(f"{where}: it has {len(cells)} fields, and the Standard Workload Format has {FIELDS}")
            yield where, _Record(*(_number(cells[place - 1], place, where) for place in _PLACES))


def _number(cell: str, place: int, where: str) -> float:
    try:
        if -MAX_TIME <= (value := float(cell)) <= MAX_TIME:
            return value
    except ValueError:
        pass
    name = _Record._fields[_PLACES.index(place)].replace("_", " ")
    raise InputError(f"{where}: field {place} ({name}) is {cell[:40]!r}; write a number up to {MAX_TIME:,}, or -1")


def _fleet_in(path: Path, text: str) -> Fleet:
    sizes = {name: int(count) for name, count in _SIZE.findall(text) if int(count)}
    if not sizes:
        raise InputError(f"{path}: its header has neither MaxNodes nor MaxProcs; give --nodes")
    processors = sizes.get("MaxProcs") or sizes["MaxNodes"]
    nodes = min(sizes.get("MaxNodes", processors), processors)
    each, more = divmod(processors, nodes)
    if nodes > MAX_NODES or each + bool(more) > MAX_GPUS_PER_NODE:
        raise InputError(
            f"{path}: its header has {processors:,} processors on {nodes:,} nodes, and the limit is "
            f"{MAX_NODES:,} nodes of {MAX_GPUS_PER_NODE}; give --nodes"
        )
    return Fleet(tuple(Machine(f"n-{i}", 0, 0, each + (i < more), {names.HOSTNAME: f"n-{i}"}) for i in range(nodes)))
