"""Does ahead what a question would have to wait for: following the snapshot, and a long line's plan over time."""

import logging
import math
import threading
import time

from django.db import Error, close_old_connections

from controlplane.answers.desk import Desk
from controlplane.db.mirror.models import Job, JobState
from controlplane.offline.answer import NoAnswer
from scheduler.engine.planning.planner import plan_ahead
from scheduler.explain.foresight import Foresight

log = logging.getLogger(__name__)

LOOK_EVERY_S = 1.0
#: The share of a processor that goes into plans: while somebody has asked within so many seconds or the
#: plan is worn, and otherwise.
WATCHED_DUTY, WATCHED_S, DUTY = 0.3, 120.0, 0.03
RETRY_S = 60.0
#: Between two steps, so that a question that waits for the papers gets them.
BREATH_S = 0.002


def work_ahead(desk: Desk, stopping: threading.Event) -> None:
    ended, cost, rest = -math.inf, 0.0, LOOK_EVERY_S
    while not stopping.wait(rest):
        is_watched, rest = time.monotonic() - desk.asked_at < WATCHED_S, LOOK_EVERY_S
        try:
            close_old_connections()
            if is_watched or Job.objects.filter(state=JobState.WAITING).exists():
                with desk.papers() as papers:
                    began, since = time.thread_time(), time.monotonic() - ended
                    is_due = since >= cost / WATCHED_DUTY and (
                        is_watched or since >= cost / DUTY or Foresight.of(papers.world).is_worn
                    )
                if is_due and renew_plan(desk):
                    ended, cost = time.monotonic(), time.thread_time() - began
        except (NoAnswer, Error):
            pass  # whoever asks is told
        except Exception:
            log.exception("Could not prepare for questions; they will take longer")
            rest = RETRY_S


def renew_plan(desk: Desk) -> bool:
    """Returns whether there was anything to do. Questions are answered between its steps."""
    with desk.papers() as papers:
        world, foresight = papers.world, Foresight.of(papers.world)
        if not world.is_crowded or foresight.is_current:
            return False
    steps, outlook = foresight.survey(anew=True), None
    while not outlook:
        time.sleep(BREATH_S)
        with desk.papers() as papers:
            if papers.world is not world:
                return True
            outlook = next(steps)
    table = plan_ahead(outlook)
    with desk.papers():
        foresight.take(table)
    return True
