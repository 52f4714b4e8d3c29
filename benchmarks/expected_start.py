"""Replays Alibaba's 2023 GPU trace on a small cluster, and compares expected starts with the true ones.

Prints a JSON line for each source of run times. Errors are in seconds.
"""

import argparse
import csv
import heapq
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scheduler.engine.config import default_config
from scheduler.engine.settle import settle, state_of
from scheduler.explain.answers import ExpectedStart, JobRef
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import read
from scheduler.manifests.meta import Json, Manifest

BEGIN = 1_800_000_000
#: By name, by how much at most a declared run time is off, as a factor either way. None declares nothing.
SOURCES = {"declared exactly": 1.0, "declared within a factor of 2": 2.0, "history": None}


class Row(NamedTuple):
    name: str
    arrives: float
    runs: float
    gpus: int
    #: Jobs with equal requests and service class are alike.
    kind: tuple[str, ...]


class Question(NamedTuple):
    key: str
    at: float
    answers: dict[str, ExpectedStart]


def read_trace(path: Path, jobs: int, longest: float) -> list[Row]:
    """The last GPU pods that ran and ended within the trace. A share of a GPU counts as a whole one."""
    with path.open() as file:
        ran = [each for each in csv.DictReader(file) if each["scheduled_time"] and int(each["num_gpu"])]
    end = max(int(each["deletion_time"]) for each in ran)
    rows = [
        Row(
            each["name"],
            BEGIN + int(each["creation_time"]),
            int(each["deletion_time"]) - int(each["scheduled_time"]),
            int(each["num_gpu"]),
            tuple(each[column] for column in ("cpu_milli", "memory_mib", "num_gpu", "gpu_milli", "qos")),
        )
        for each in ran
        if int(each["deletion_time"]) < end
    ]
    return sorted((each for each in rows if 0 < each.runs <= longest), key=lambda each: each.arrives)[-jobs:]


class Replay:
    def __init__(self, rows: Sequence[Row], nodes: int) -> None:
        status = {"allocatable": {"pods": "110", names.GPU: "8"}}
        self._nodes = [read(kinds.NODE, {"metadata": {"name": f"n-{i}"}, "status": status}) for i in range(nodes)]
        self._rows, self._config = {row.name: row for row in rows}, default_config()
        self._state = state_of(self._nodes)
        #: By name, the node of each job that has arrived and not ended; "" while it waits.
        self._live: dict[str, str] = {}
        self._ended: dict[tuple[str, ...], list[float]] = defaultdict(list)
        self.starts: dict[str, float] = {}

    def run(self, every: int) -> Iterator[Question]:
        """Asks about every so-manieth job that has to wait, as it arrives."""
        events, waited = [(row.arrives, True, row.name) for row in self._rows.values()], 0
        while events:
            now, arrives, name = heapq.heappop(events)
            row = self._rows[name]
            if arrives:
                self._live[name] = ""
            for obj in self._objects(row, None):
                (self._state.put if arrives else self._state.drop)(obj)
            if not arrives:
                del self._live[name]
                self._ended[row.kind].append(row.runs)
            for bound in settle(self._state, self._config, now).bindings:
                self._live[bound.name], self.starts[bound.name] = bound.node, now
                heapq.heappush(events, (now + self._rows[bound.name].runs, False, bound.name))
            if arrives and not self._live[name] and (waited := waited + 1) % every == 0:
                yield Question(name, now, {source: self._ask(name, now, off) for source, off in SOURCES.items()})

    def _ask(self, name: str, now: float, off: float | None) -> ExpectedStart:
        objects = [obj for each in self._live for obj in self._objects(self._rows[each], off)]
        return expected_start(World([*self._nodes, *objects], self._config, now), f"default/{name}", self._history)

    def _history(self, job: JobRef) -> list[float]:
        return self._ended[self._rows[job.name].kind][-100:]

    def _objects(self, row: Row, off: float | None) -> list[Manifest]:
        node, request = self._live[row.name], {names.GPU: row.gpus}
        meta: Json = {"name": row.name, "namespace": "default", "creationTimestamp": _stamp(row.arrives)}
        declared = off and max(1, round(row.runs * off ** random.Random(row.name).uniform(-1, 1)))
        phase = {"phase": "Running" if node else "Pending"}
        group = {
            "metadata": meta | {"annotations": {names.EXPECTED_RUNTIME: f"{declared}s"} if declared else {}},
            "spec": {"minMember": 1, "minResources": request},
            "status": phase,
        }
        spec = {"schedulerName": names.SCHEDULER_NAME, "containers": [{"resources": {"requests": request}}]}
        pod = {
            "metadata": meta | {"annotations": {names.GROUP_NAME: row.name}},
            "spec": spec | {"nodeName": node},
            "status": phase | ({"startTime": _stamp(self.starts[row.name])} if node else {}),
        }
        return [read(kinds.POD_GROUP, group), read(kinds.POD, pod)]


def _stamp(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).isoformat()


def figures(source: str, questions: Sequence[Question], starts: dict[str, float]) -> Json:
    known = [(answer, starts[each.key]) for each in questions if (answer := each.answers[source]).likely is not None]
    errors = [abs((answer.likely or 0) - true) for answer, true in known]
    held = [(answer.earliest or 0) <= true <= (answer.latest or np.inf) for answer, true in known]
    widths = [answer.latest - answer.earliest for answer, _ in known if answer.latest and answer.earliest]
    return {
        "run_times": source,
        "asked": len(questions),
        "median_wait": round(np.median([starts[each.key] - each.at for each in questions])),
        "p90_wait": round(np.quantile([starts[each.key] - each.at for each in questions], 0.9)),
        "median_error": round(np.median(errors)),
        "p90_error": round(np.quantile(errors, 0.9)),
        "range_holds": round(float(np.mean(held)), 3),
        "median_range": round(np.median(widths)),
        "open_ended": round(1 - len(widths) / len(known), 3),
        "unknown": round(1 - len(known) / len(questions), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="openb_pod_list_default.csv")
    parser.add_argument("--jobs", type=int, default=2000, help="the trace's last so many")
    parser.add_argument("--nodes", type=int, default=2, help="of 8 GPUs each")
    parser.add_argument("--longest", type=float, default=86_400, help="leave out jobs that run longer, in seconds")
    parser.add_argument("--every", type=int, default=5, help="ask about one in so many of the jobs that wait")
    args = parser.parse_args()
    replay = Replay(read_trace(args.trace, args.jobs, args.longest), args.nodes)
    questions = list(replay.run(args.every))
    if not questions:
        parser.error("no job had to wait; give fewer --nodes")
    for source in SOURCES:
        print(json.dumps(figures(source, questions, replay.starts)))


if __name__ == "__main__":
    main()
