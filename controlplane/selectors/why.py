"""Why a job waits, what would start it, and when. Each selector raises NoAnswer, whose message is for the user."""

from controlplane.accounts.models import User
from controlplane.explain.answers import NoAnswer, Why
from controlplane.mirror.models import Job
from scheduler.explain.answers import ExpectedStart


def why_job(*, actor: User, job: Job, remedies: bool = True) -> Why:
    """`job` is from `get_job`."""
    raise NoAnswer("The scheduler has published no snapshot yet.")


def job_expected_start(*, actor: User, job: Job) -> ExpectedStart:
    """Slower than `why_job`."""
    raise NoAnswer("The scheduler has published no snapshot yet.")
