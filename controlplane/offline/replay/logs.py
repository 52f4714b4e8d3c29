"""What the readers of other schedulers' logs have in common."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from controlplane.inputs.documents import InputError
from scheduler.reasons.base import counted
from scheduler.replay.trace import MAX_PODS, Fleet, TraceJob

NEVER_RAN, NO_TIME = "never started", "ran for no time"


@dataclass
class LoadedTrace:
    """The jobs of a file, and the nodes that they are to run on."""

    fleet: Fleet
    jobs: list[TraceJob] = field(default_factory=list)
    #: How many records were left out, by a phrase that follows "that".
    left_out: Counter[str] = field(default_factory=Counter)
    #: How many jobs are not replayed quite as they ran, by a phrase that follows their count.
    altered: Counter[str] = field(default_factory=Counter)
    remarks: list[str] = field(default_factory=list)
    _pods: int = 0

    def add(self, job: TraceJob, where: str) -> None:
        """Raises InputError."""
        self._pods += job.pods
        if self._pods > MAX_PODS:
            raise InputError(f"{where}: the jobs have more than {MAX_PODS:,} pods in all, which is the limit")
        self.jobs.append(job)

    def require_jobs(self, path: Path) -> None:
        if not self.jobs:
            raise InputError(" ".join([f"{path}: there is no job to replay.", *self.notes()]))

    def notes(self) -> Iterator[str]:
        if self.left_out:
            yield f"Left out: {'; '.join(f'{count:,} that {why}' for why, count in self.left_out.most_common())}."
        for how, count in self.altered.most_common():
            yield f"For {counted(count, 'job')}, {how}."
        yield from self.remarks


def spread(gpus: int, pods: int, log: LoadedTrace) -> int:
    """The GPUs of each pod."""
    if gpus % pods:
        log.altered["the GPUs were rounded up to the same number on each node"] += 1
    return -(-gpus // pods)
