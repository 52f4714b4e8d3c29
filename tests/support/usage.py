"""Builders that put booked runs and a saved ledger straight into the database."""

import time
from datetime import UTC, datetime
from itertools import count

from controlplane.db.usage.models import JobWait, PodRun
from controlplane.tasks.fairshare import save
from scheduler.manifests.names import GPU
from scheduler.plan.fairshare import Account
from scheduler.plan.reports import FairshareReport

_uids = count()


def at(text):
    """Unix seconds of a UTC time."""
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


def _owned(tenant, started, columns):
    names = {"tenant": tenant, "namespace": tenant or "shared", "queue": tenant or "default", "gpu_model": "H100"}
    return {"uid": f"booked-{next(_uids)}", "started": started, **names, **columns}


def run_row(tenant, started, hours=1, *, gpus=8, **columns):
    """`hours` is None for a pod that still runs."""
    ended = None if hours is None else started + round(hours * 3600)
    return PodRun.objects.create(
        **_owned(tenant, started, {"pod": "p", "thousandths": round(1000 * gpus), "ended": ended} | columns)
    )


def wait_row(tenant, started, seconds, **columns):
    return JobWait.objects.create(**_owned(tenant, started, columns), seconds=seconds)


def save_ledger(*accounts, age=0):
    """Each account is a queue, a namespace, its usage what it holds, and perhaps a user."""
    now = time.time() - age
    rows = [
        Account(queue, namespace, GPU, usage, running, now, *user)
        for queue, namespace, usage, running, *user in accounts
    ]
    save(FairshareReport(rows, 4 * 3600.0, 30.0), now)
