"""A Slurm cluster's history, as `sacct --parsable2` prints it."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from controlplane.inputs.documents import InputError
from controlplane.offline.replay.logs import NEVER_RAN, NO_TIME, LoadedTrace, spread
from controlplane.offline.replay.tables import HEADER_WITHIN, MAX_TIME, TraceRow, TraceTable
from scheduler.manifests import names
from scheduler.replay.trace import MAX_GPUS_PER_NODE, MAX_NODES, MAX_PODS, Fleet, Needs, TraceJob

FORMAT = "JobID,User,Account,Partition,State,Submit,Eligible,Start,End,Elapsed,Timelimit,NNodes,AllocTRES"
_COLUMNS = (*FORMAT.lower().split(","), "jobidraw", "elapsedraw", "timelimitraw", "reqtres")
_ADVICE = f"; run sacct with --parsable2 --format={FORMAT}"
_HEADER = re.compile(r"(?=.*\bjobid(raw)?\b)(?=.*\b(submit|start|elapsed|state|alloctres)\b)(?!.*\bgpus?\b)", re.I)
_NO_TIME = ("", "unknown", "none")
_NO_LIMIT = ("", "unlimited", "partition_limit", "invalid")
#: A job in any other state was stopped by someone, or has yet to end.
_OWN_ENDS = ("", "COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")
_LENGTH = re.compile(r"(?:(\d{1,5})-)?(?:(\d{1,6}):)?([0-5]?\d):([0-5]\d)", re.ASCII)
_AMOUNT = re.compile(r"(\d{1,15}(?:\.\d{1,9})?)([KMGTP]?)", re.ASCII)
_GPU = "gres/gpu"


class _Tres(NamedTuple):
    """Of a whole job. Memory is in bytes."""

    nodes: int
    cpus: float
    memory: float
    gpus: int
    types: tuple[str, ...]


class _Table(TraceTable):
    def _records(self, delimiter: str) -> Iterator[tuple[int, list[str]]]:
        """sacct quotes nothing, so a job's name may hold quotes and bars. A spreadsheet's copy is plain CSV."""
        if delimiter != "|":
            yield from super()._records(delimiter)
            return
        header: list[str] = []
        for number, line in enumerate(self._text.split("\n"), 1):
            cells = [cell.strip() for cell in line.split("|")]
            if not header and _HEADER.match(line):
                header = list(map(self._column, cells))
            elif header and line.strip() and not line.startswith("#"):
                if (more := len(cells) - len(header)) > 0 and "jobname" in header:
                    del cells[header.index("jobname") : header.index("jobname") + more]
                elif more:
                    where = f"{self.path}: line {number}"
                    raise InputError(f"{where}: it has {len(cells)} fields, and the header has {len(header)}{_ADVICE}")
            if any(cells):
                yield number, cells


def is_sacct(text: str) -> bool:
    return any(map(_HEADER.match, text[:100_000].split("\n")[:HEADER_WITHIN]))


def read_sacct(path: Path, text: str, fleet: Fleet) -> LoadedTrace:
    """Raises InputError."""
    log, rows, partitions = LoadedTrace(fleet), {}, set()
    for row in _table(path, text).rows(MAX_PODS):
        name = _name(row)
        if "." in name:
            log.left_out["told of a job's step"] += 1
        else:
            # Exports of two periods both list a job that spans them, and the later knows more.
            if (key := (name, row.cells.get("submit"))) in rows:
                log.left_out["repeated another line"] += 1
            rows[key] = row
    models = {model for each in fleet.machines if each.gpus and (model := each.labels.get(names.GPU_MODEL))}
    queues = {each.key for each in fleet.queues} - {names.ROOT_QUEUE, *(each.spec.parent for each in fleet.queues)}
    for row in rows.values():
        if (started := _moment(row, "start")) is None:
            log.left_out[NEVER_RAN] += 1
        elif not (duration := _duration(row, started)):
            log.left_out[NEVER_RAN if _state(row) == "CANCELLED" else NO_TIME] += 1
        else:
            log.add(_job(row, started, duration, log, models, queues), row.where)
            partitions.add(row.text("partition", ""))
    log.require_jobs(path)
    if len(partitions) > 1:
        log.remarks.append(f"The jobs of {len(partitions):,} partitions share all the nodes.")
    if not any(job.gpus for job in log.jobs):
        log.remarks.append(f"No job has GPUs. Slurm records them only if AccountingStorageTRES has {_GPU}.")
    return log


def _table(path: Path, text: str) -> TraceTable:
    try:
        table = _Table(path, _COLUMNS, {}, text)
    except InputError:
        raise InputError(f"{path}: this looks like sacct's table for the screen{_ADVICE}") from None
    choices = ("jobid", "jobidraw"), ("elapsed", "elapsedraw", "end"), ("alloctres", "reqtres")
    chosen = (next((name for name in each if name in table.columns), each[0]) for each in choices)
    table.require("submit", "start", *chosen, why=_ADVICE)
    return table


def _job(
    row: TraceRow, started: float, duration: float, log: LoadedTrace, models: set[str], queues: set[str]
) -> TraceJob:
    tres = _tres(row)
    # Until it is eligible, a job waits for another job or a hold, and not for the scheduler.
    arrived = _moment(row, "eligible") or row.moment("submit")
    fitting = sorted(model for model in models for each in tres.types if _words(each) in _words(model))
    if tres.types and models and not fitting:
        log.altered[f"no node has the GPU type {tres.types[0][:40]}, so any model will do"] += 1
    cards, account = spread(tres.gpus, tres.nodes, log), row.text("account", "")
    return TraceJob(
        name=_name(row),
        needs=Needs(int(1000 * tres.cpus / tres.nodes), int(tres.memory / tres.nodes), cards, models=tuple(fitting)),
        submitted=arrived,
        duration=duration,
        pods=tres.nodes,
        queue=next((each for each in (account, row.text("partition", "")) if each in queues), names.DEFAULT_QUEUE),
        namespace=account or "default",
        user=row.text("user", ""),
        limit=_limit(row),
        cut_short=_state(row) not in _OWN_ENDS,
        logged_wait=max(0.0, started - arrived),
    )


def _name(row: TraceRow) -> str:
    return row.text("jobid" if "jobid" in row.cells else "jobidraw")


def _state(row: TraceRow) -> str:
    """Without who did it, as in "CANCELLED by 1000"."""
    return row.cells.get("state", "").partition(" ")[0].rstrip("+").upper()


def _moment(row: TraceRow, column: str) -> float | None:
    return None if row.cells.get(column, "").lower() in _NO_TIME else row.moment(column)


def _duration(row: TraceRow, started: float) -> float:
    if "elapsed" in row.cells:
        return _length(row, "elapsed")
    if "elapsedraw" in row.cells:
        return row.count("elapsedraw", MAX_TIME)
    if (ended := _moment(row, "end")) is None:
        raise row.error("end", f"only Elapsed tells how long this job has run{_ADVICE}")
    if ended < started:
        raise row.error("end", f"that is before its start{_ADVICE}")
    return ended - started


def _limit(row: TraceRow) -> float | None:
    column = "timelimit" if "timelimit" in row.cells else "timelimitraw"
    if row.cells.get(column, "").lower() in _NO_LIMIT:
        return None
    return (_length(row, column) if column == "timelimit" else 60 * row.count(column, MAX_TIME // 60)) or None


def _length(row: TraceRow, column: str) -> float:
    if not (match := _LENGTH.fullmatch(row.cells[column])):
        raise row.error(column, "write a length of time like 2-03:30:00 or 03:30:00")
    days, hours, minutes, seconds = (int(each or 0) for each in match.groups())
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _tres(row: TraceRow) -> _Tres:
    column = "alloctres" if row.cells.get("alloctres") or "reqtres" not in row.cells else "reqtres"
    amounts = {}
    for item in row.cells.get(column, "").split(","):
        name, has_amount, text = item.strip().partition("=")
        if not has_amount:
            raise row.error(column, f"write resources like cpu=8,mem=64G,node=1,{_GPU}=2")
        if name in ("node", "cpu", "mem", _GPU) or name.startswith(f"{_GPU}:"):
            amounts[name] = _amount(row, column, text, "M" if name == "mem" else "")
    typed = {name.partition(":")[2]: count for name, count in amounts.items() if ":" in name and count}
    nodes = math.ceil(amounts.get("node") or _amount(row, "nnodes", row.cells.get("nnodes") or "1"))
    gpus = math.ceil(amounts.get(_GPU) or sum(typed.values()))
    if not 0 < nodes <= MAX_NODES or gpus > nodes * MAX_GPUS_PER_NODE:
        raise row.error(column, f"a job has from 1 to {MAX_NODES:,} nodes, of up to {MAX_GPUS_PER_NODE} GPUs each")
    return _Tres(nodes, amounts.get("cpu", 0), amounts.get("mem", 0), gpus, tuple(typed))


def _amount(row: TraceRow, column: str, text: str, usual_unit: str = "") -> float:
    if match := _AMOUNT.fullmatch(text):
        amount: float = float(match[1]) * 1024 ** ("KMGTP".find(unit) + 1 if (unit := match[2] or usual_unit) else 0)
        if amount < 2**60:
            return amount
    raise row.error(column, f"{text[:40]!r} is not an amount like 4 or 64G")


def _words(text: str) -> str:
    """So that a100 is in NVIDIA-A100-SXM4, and a10 is not."""
    return f" {' '.join(re.findall(r'[a-z0-9]+', text.lower()))} "
