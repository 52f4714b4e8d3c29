"""What a job's run leaves for the history."""

import math

from scheduler.plan.timetable import PastRun
from scheduler.state.cluster import State
from scheduler.state.jobs import Job
from scheduler.times.run_times import gpus_of
from scheduler.times.runs import RunBook


def past_run(state: State, job: Job, seconds: float) -> PastRun:
    """In the terms by which the history is asked about a job."""
    limit = None if (own := state.book(RunBook).run_time_of(job).limit) == math.inf else own
    return PastRun(job.namespace, job.user, job.queue, job.known_as, gpus_of(job), limit, seconds)
