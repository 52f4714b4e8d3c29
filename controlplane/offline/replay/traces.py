"""Jobs from a CSV file: Pumice's plain columns, or those of Alibaba's GPU trace of 2023."""

import logging
import math
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.tables import MAX_TIME, TraceRow, TraceTable
from scheduler.manifests import names
from scheduler.replay.trace import MAX_GPUS_PER_NODE, MAX_PODS, WHOLE, Needs, TraceJob

log = logging.getLogger(__name__)

MAX_CPUS = 100_000
MAX_GIB = 1_000_000
MAX_PRIORITY = 1_000_000_000
#: Of queues, of namespaces, of priorities and of users.
MAX_DISTINCT = 10_000
PLAIN = (
    *("name", "submitted", "duration", "gpus", "pods", "cpus", "memory_gib"),
    *("gpu_model", "queue", "namespace", "priority", "user", "time_limit"),
)
ALIBABA = (
    *("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "gpu_spec", "qos", "pod_phase"),
    *("creation_time", "deletion_time", "scheduled_time"),
)
ALIASES = {"job": "name", "gpu": "gpus", "cpu": "cpus", "replicas": "pods", "model": "gpu_model"}
#: What a spreadsheet makes of dates from 2009 to 2050.
_DAY_NUMBERS = 40_000, 55_000
_UNTIMED = "; only --fill does without times"


def read_trace(path: Path, *, timed: bool, text: str | None = None) -> list[TraceJob]:
    """Times are read only if `timed`. Raises InputError."""
    table = TraceTable(path, dict.fromkeys((*PLAIN, *ALIBABA)), ALIASES, text)
    if "gpu_hours" in table.columns and "gpus" not in table.columns:
        raise InputError(f"{path}: a usage report has sums and no jobs; to replay those, run: pumice replay history")
    is_alibaba = "num_gpu" in table.columns
    table.require(*(ALIBABA[:5] if is_alibaba else ("name", "gpus")))
    if timed:
        table.require(*(("creation_time", "deletion_time") if is_alibaba else PLAIN[1:3]), why=_UNTIMED)
    note_unread(table, ALIBABA if is_alibaba else PLAIN)
    jobs, pods, counts_seconds = [], 0, set()
    for row in table.rows(MAX_PODS):
        jobs.append((_alibaba_job if is_alibaba else _plain_job)(row, timed))
        if (pods := pods + jobs[-1].pods) > MAX_PODS:
            raise InputError(f"{row.where}: the jobs have more than {MAX_PODS:,} pods in all, which is the limit")
        counts_seconds.add(timed and row.is_number("submitted"))
        if len(counts_seconds) > 1:
            raise row.error("submitted", "write seconds in every row, or a date and time in every row")
    check_distinct(path, jobs)
    _check_times(path, jobs)
    return jobs


def note_unread(table: TraceTable, read: Collection[str]) -> None:
    if unread := [each[:40] for each in table.columns if each and each not in read]:
        log.warning("Note: %s: passed over the columns %s. It reads %s.", table.path, *map(_few, (unread, read)))


def name_in(row: TraceRow, column: str) -> str:
    if (name := row.text(column)).lower().rstrip(":") in ("total", "sum", "grand total"):
        raise row.error(column, "remove the row of sums")
    return name


def plain_host(row: TraceRow, default: int | None) -> tuple[int, int]:
    """Thousandths of CPUs, and bytes."""
    cpus, memory = row.number("cpus", MAX_CPUS, default), row.number("memory_gib", MAX_GIB, default)
    return math.ceil(cpus * 1000), math.ceil(memory * 2**30)


def alibaba_host(row: TraceRow) -> tuple[int, int]:
    return row.count("cpu_milli", MAX_CPUS * 1000), math.ceil(row.number("memory_mib", MAX_GIB * 1024) * 2**20)


def check_distinct(path: Path, jobs: list[TraceJob]) -> None:
    for column in ("queue", "namespace", "priority", "user"):
        values = sorted({str(getattr(job, column)) for job in jobs}, key=lambda each: (each.casefold(), each))
        if len(values) > MAX_DISTINCT:
            raise InputError(f"{path}: {column} has more than {MAX_DISTINCT:,} values, which is the limit")
        if twins := next((pair for pair in pairwise(values) if pair[0].casefold() == pair[1].casefold()), None):
            log.warning("Note: %s: %r and %r count as two values of %s.", path, *twins, column)


def _check_times(path: Path, jobs: list[TraceJob]) -> None:
    times = [job.submitted for job in jobs]
    if _DAY_NUMBERS[0] < min(times) and max(times) < _DAY_NUMBERS[1] and any(each % 1 for each in times):
        raise InputError(
            f"{path}: submitted has numbers like {times[0]}, which may be a spreadsheet's days; "
            "format them like 2026-03-01 14:30:00, or count seconds from 0"
        )


def _few(columns: Collection[str]) -> str:
    return ", ".join(list(columns)[:20])


def _plain_job(row: TraceRow, timed: bool) -> TraceJob:
    name, gpus = name_in(row, "name"), round(row.number("gpus", MAX_GPUS_PER_NODE) * WHOLE)
    if (gpus > WHOLE and gpus % WHOLE) or (not gpus and row.number("gpus", MAX_GPUS_PER_NODE)):
        raise row.error("gpus", "write whole GPUs, or a part of one from 0.001")
    cards, part = (1, gpus) if 0 < gpus < WHOLE else (gpus // WHOLE, WHOLE)
    return TraceJob(
        name=name,
        needs=Needs(*plain_host(row, 0), cards, part, _models(row, "gpu_model") if cards else ()),
        submitted=row.moment("submitted") if timed else 0,
        duration=row.duration("duration") if timed else 0,
        pods=row.count("pods", MAX_PODS, default=1, least=1),
        queue=row.text("queue", names.DEFAULT_QUEUE),
        namespace=row.text("namespace", "default"),
        priority=row.count("priority", MAX_PRIORITY, default=0, least=-MAX_PRIORITY),
        user=row.text("user", ""),
        limit=_limit(row) if timed and row.cells.get("time_limit") else None,
    )


def _limit(row: TraceRow) -> float:
    if (seconds := row.duration("time_limit")) < 1:
        raise row.error("time_limit", "write 1 second or more, or leave it empty for no limit")
    return seconds


def _alibaba_job(row: TraceRow, timed: bool) -> TraceJob:
    """A pod that was never scheduled is taken to run for as long as it existed."""
    name, cards = name_in(row, "name"), row.count("num_gpu", MAX_GPUS_PER_NODE)
    part = row.count("gpu_milli", WHOLE, least=1) if cards else WHOLE
    needs = Needs(*alibaba_host(row), cards, part, _models(row, "gpu_spec") if cards else ())
    if not timed:
        return TraceJob(name, needs)
    created = row.count("creation_time", MAX_TIME)
    started = row.count("scheduled_time", MAX_TIME, default=created)
    return TraceJob(name, needs, created, row.count("deletion_time", MAX_TIME, least=started) - started)


def _models(row: TraceRow, column: str) -> tuple[str, ...]:
    return tuple(sorted({model.strip() for model in row.text(column, "").split("|")} - {""}))
