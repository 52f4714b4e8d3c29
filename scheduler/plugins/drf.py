from scheduler.framework.plugin import OrderKey, Plugin
from scheduler.resources import dominant_share
from scheduler.state.jobs import Job


class Drf(Plugin[None]):
    """The job with the lowest share of the resource that it uses most goes first."""

    name = "drf"

    def job_order(self, job: Job) -> OrderKey:
        return (dominant_share(job.allocated, self.session.cluster_total),)
