"""The worker: a bootstep that starts the runtime, and the tasks that it takes from beat."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery, bootsteps
from celery.beat import Service

from controlplane.cluster.guard import FencedCluster
from controlplane.runtime.roles import SCHEDULER
from controlplane.runtime.worker import Runtime
from controlplane.tasks.app import (
    IN_MEMORY,
    PRUNE,
    PRUNE_LEDGER,
    PRUNE_NOTICES,
    QUEUE,
    RESTORE_JOBS,
    SAMPLE_TREND,
    SEND_NOTICES,
    SWEEP_DRAINS,
    TICK,
    create_app,
)

log = logging.getLogger(__name__)

WARNING_INTERVAL_S = 60.0
OPTIONS: dict[str, Any] = {
    "pool_cls": "threads",
    "concurrency": 3,
    "without_mingle": True,
    "without_gossip": True,
    "without_heartbeat": True,
}


def worker_app(broker_url: str, runtime: Runtime) -> Celery:
    """Django must be set up. The database need not be reachable."""
    from controlplane.db.notices.outbox import prune_deliveries
    from controlplane.tasks import fairshare, retention, trend
    from controlplane.tasks.courier import Courier
    from controlplane.tasks.publishing.publishers import publishers_for

    class RuntimeStep(bootsteps.StartStopStep):
        """A worker's steps start before it connects to the broker, and last through every outage."""

        def start(self, parent: Any) -> None:
            runtime.start()
            if SCHEDULER in runtime.roles:
                runtime.publish_with(publishers_for(runtime))

        def stop(self, parent: Any) -> None:
            runtime.stop()

        terminate = stop

    def restore_jobs() -> None:
        from controlplane.services.workloads.resubmissions import restore_abandoned_jobs

        if term := runtime.term():
            restore_abandoned_jobs(FencedCluster(runtime.cache.cluster, lambda: runtime.term() == term))

    courier = Courier(lambda result: runtime.metrics.notices.labels(result).inc())
    app = create_app(broker_url)
    # The pool's threads look their tasks up in the default app.
    app.set_default()
    app.steps["worker"].add(RuntimeStep)
    tasks = {
        TICK: runtime.tick,
        SWEEP_DRAINS: runtime.sweep_drains,
        SAMPLE_TREND: _with_database(trend.sample_trend),
        PRUNE: _with_database(retention.prune),
        RESTORE_JOBS: _with_database(restore_jobs),
        PRUNE_LEDGER: _with_database(fairshare.prune_history),
        SEND_NOTICES: _with_database(courier.send_notices),
        PRUNE_NOTICES: _with_database(prune_deliveries),
    }
    for name, work in tasks.items():
        _register(app, name, work)
    return app


def run_worker(broker_url: str, runtime: Runtime) -> None:
    """Runs until SIGINT or SIGTERM."""
    from celery.apps import worker as program

    # Celery would write its shutdown notices straight to stdout, past the log's format.
    vars(program)["safe_say"] = lambda text, *_: log.info("%s", text)
    queue = QUEUE if SCHEDULER in runtime.roles else "pumice.controllers"
    worker_app(broker_url, runtime).Worker(queues=[queue], quiet=True, **OPTIONS).start()


@contextmanager
def embedded(runtime: Runtime) -> Iterator[None]:
    """The same worker and beat, as threads of this process."""
    app = worker_app(IN_MEMORY, runtime)
    worker, beat = app.WorkController(**OPTIONS), Service(app, scheduler_cls=app.conf.beat_scheduler)
    threading.Thread(target=worker.start, name="celery-worker", daemon=True).start()
    threading.Thread(target=beat.start, name="celery-beat", daemon=True).start()
    try:
        yield
    finally:
        beat.stop()
        # Celery's own stop waits for seconds on a consumer that has nothing to hand back.
        runtime.stop()


def _register(app: Celery, name: str, work: Callable[[], object]) -> None:
    @app.task(name=name, shared=False)
    def task() -> None:
        work()


def _with_database(work: Callable[[], object]) -> Callable[[], None]:
    warned_at = -math.inf

    def run() -> None:
        nonlocal warned_at
        from django.db import Error, connection

        try:
            work()
        except Error as error:
            if time.monotonic() - warned_at >= WARNING_INTERVAL_S:
                warned_at = time.monotonic()
                log.warning("Skipped %s, as the database is not ready: %s", work.__name__, str(error).strip())
        finally:
            connection.close()

    return run
