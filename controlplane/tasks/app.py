"""The Celery app and beat's schedule."""

from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

from celery import Celery, signals
from celery.beat import Scheduler
from celery.schedules import schedule

IN_MEMORY = "memory://localhost/"

TICK = "pumice.tick"
SAMPLE_TREND = "pumice.sample_trend"
PRUNE = "pumice.prune"
PRUNE_LEDGER = "pumice.prune_ledger"
SWEEP_DRAINS = "pumice.sweep_drains"
RESTORE_JOBS = "pumice.restore_jobs"
SEND_NOTICES = "pumice.send_notices"
PRUNE_NOTICES = "pumice.prune_notices"

#: Seconds between runs. A task that is not taken up within its period expires, so an outage leaves no backlog.
PERIODS = {
    TICK: 1.0,
    SAMPLE_TREND: 30.0,
    PRUNE: 3600.0,
    PRUNE_LEDGER: 3600.0,
    SWEEP_DRAINS: 15.0,
    RESTORE_JOBS: 30.0,
    SEND_NOTICES: 2.0,
    PRUNE_NOTICES: 3600.0,
}
#: Only workers with the scheduler's role take from it.
QUEUE = "pumice.scheduler"
#: Without these, beat would wait for ever on a Redis that has gone without closing its connections.
REDIS_OPTIONS = {"socket_timeout": 10, "socket_connect_timeout": 5, "socket_keepalive": True}


class SleepingScheduler(Scheduler):
    def adjust(self, n: float, drift: float = 0.0) -> float:
        """Celery's own wakes 10 ms before each task is due, and spins until then."""
        return n


@signals.setup_logging.connect
def _leave_logging_alone(**_: object) -> None:
    """With no receiver, Celery gives some of its loggers handlers and a format of their own."""


def create_app(broker_url: str) -> Celery:
    # Without `fixups`, Celery would load Django and run its checks before the runtime could start.
    app = Celery("pumice", fixups=[], set_as_current=False)
    app.conf.update(
        broker_url=_verifying(broker_url),
        # When retries run out the worker exits, and the runtime with it.
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        beat_scheduler=f"{__name__}:SleepingScheduler",
        beat_max_loop_interval=1,
        beat_schedule={
            name: {"task": name, "schedule": schedule(period, nowfun=_now), "options": {"expires": period}}
            for name, period in PERIODS.items()
        },
    )
    if broker_url == IN_MEMORY:
        app.conf.update(broker_transport_options={"polling_interval": 0.4}, worker_prefetch_multiplier=0)
    else:
        app.conf.update(broker_transport_options=REDIS_OPTIONS)
    return app


def _verifying(url: str) -> str:
    """Unless its URL says otherwise, Celery takes any certificate from a `rediss://` server."""
    parts = urlsplit(url)
    if parts.scheme != "rediss" or "ssl_cert_reqs" in parse_qs(parts.query):
        return url
    return parts._replace(query=f"{parts.query}&ssl_cert_reqs=required".lstrip("&")).geturl()


def _now() -> datetime:
    """Celery's own clock converts between time zones, which is most of what beat would cost."""
    return datetime.now(UTC)
