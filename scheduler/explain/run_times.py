"""How long a job will run: at the least, most likely, and at the most."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from scheduler.explain.answers import JobRef
from scheduler.explain.outcomes import ref_of
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.names import EXPECTED_RUNTIME
from scheduler.state.jobs import Job

History = Callable[[JobRef], Sequence[float]]

DECLARED, HISTORY, DEADLINE = "declared run times", "the history of like jobs", "deadlines"
MIN_SAMPLES = 3
#: The three cases: as quantiles of a history, and as factors of a declared time, of a deadline, and of an overrun.
QUANTILES = (0.1, 0.5, 0.9)
OF_DECLARED, OF_DEADLINE, OF_OVERRUN = (0.8, 1.0, 1.25), (0.1, 1.0, 1.0), (1.0, 1.25, 3.0)


class RunTime(NamedTuple):
    """What is known. Times are in seconds."""

    declared: float | None
    deadline: float
    samples: Sequence[float]

    @classmethod
    def of(cls, job: Job, history: History | None) -> "RunTime":
        declared = next(_declarations(job), None)
        samples = sorted(history(ref_of(job))) if history and declared is None else []
        return cls(declared, _deadline(job), samples if len(samples) >= MIN_SAMPLES else [])

    @property
    def basis(self) -> str:
        return DECLARED if self.declared else HISTORY if self.samples else DEADLINE

    def total(self, case: int, elapsed: float) -> float:
        """For a job that has run this long already. Infinite if nothing is known."""
        if self.declared:
            guess = self.declared * OF_DECLARED[case] if self.declared > elapsed else elapsed * OF_OVERRUN[case]
        elif longer := [each for each in self.samples if each > elapsed]:
            guess = longer[round(QUANTILES[case] * (len(longer) - 1))]
        else:
            guess = elapsed * OF_OVERRUN[case] if self.samples else self.deadline * OF_DEADLINE[case]
        return max(elapsed, min(guess, self.deadline))


def _declarations(job: Job) -> Iterator[float]:
    pod = next((task.pod for tasks in job.tasks for task in tasks.values()), None)
    texts = [each.metadata.annotations.get(EXPECTED_RUNTIME, "") for each in (job.owner, job.group, pod) if each]
    for text in filter(None, (*texts, job.owner.spec.running_estimate if job.owner else "")):
        try:
            seconds = parse_duration(text)
        except ValueError:
            continue
        if seconds:
            yield seconds


def _deadline(job: Job) -> float:
    deadlines = (task.pod.spec.active_deadline_seconds or math.inf for task in job.placed_tasks())
    return max(deadlines, default=math.inf)
