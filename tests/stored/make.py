"""Stores this release's data folder and a backup of it: `python -m tests.stored.make`.

Run it once, for a release. Every later release must open what it wrote, so a released folder is never made again.
"""

import json
import os
import re
import sqlite3
import sys
import tempfile
from contextlib import closing
from datetime import date, timedelta
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

from controlplane.cluster.connection import use_cluster
from controlplane.db import boot
from controlplane.sandbox import Sandbox
from scheduler.manifests.kinds import JOB, NODE
from scheduler.manifests.names import GPU
from tests.stored.folders import DATABASES, STORED, TOKEN
from tests.support.builders import node
from tests.support.processes import PUMICE, Process
from tests.support.submissions import job_document, pod_spec, task
from tests.support.tools import free_port

MODEL = "NVIDIA-H100"


def job(name, gpus, runtime=None):
    work = task(replicas=2, spec=pod_spec({"limits": {GPU: gpus}}))
    if runtime:
        work["template"]["metadata"] = {"annotations": {"pumice.dev/sandbox-runtime": runtime}}
    return job_document(work, name=name, metadata={"namespace": "lab"}, queue="lab")


def set_up_a_team(cluster):
    from controlplane.db.accounts.models import Role, User
    from controlplane.services import prices
    from controlplane.services.sharing import namespace_queues
    from controlplane.services.tenancy import members, quota_requests, tenants
    from controlplane.services.workloads import jobs

    for name in ("gpu-1", "gpu-2"):
        cluster.create(NODE, node(name, labels={"nvidia.com/gpu.product": MODEL}))
    admin = User.objects.create_user("admin", role=Role.ADMIN)
    owner = User.objects.create_user("lab-owner")
    settings = {"display_name": "Lab “α”", "groups": ["lab-team"], "service_accounts": ["trainer"]}
    tenants.create_tenant(actor=admin, name="lab", settings=settings, quota={"capability": {GPU: 12}})
    members.add_member(actor=admin, tenant="lab", username=owner.username, role="owner")
    members.invite_member(actor=owner, tenant="lab", note="A second member")
    namespace_queues.create_namespace_queue(actor=owner, namespace="lab", name="night", settings={})
    quota_requests.ask_for_quota(actor=owner, quota="lab", reason="Two runs\nside by side", capability={GPU: 16})
    prices.create_price(actor=admin, gpu_model=MODEL, per_hour=Decimal("2.4950"), valid_from=date(2020, 1, 1))
    for document in (job("running", 4), job("done", 1, "1s"), job("waiting", 8)):
        jobs.submit_job(actor=owner, documents=document)


def run_pumice(folder):
    from controlplane.db.explain.models import Snapshot
    from controlplane.db.mirror.models import Job
    from controlplane.db.usage.models import LedgerAccount, PodRun

    def has_booked_all():
        runs = list(PodRun.objects.values_list("ended", flat=True))
        states = set(Job.objects.values_list("state", flat=True))
        settled = len(runs) == 4 and runs.count(None) == 2 and states == {"running", "succeeded", "waiting"}
        return settled and LedgerAccount.objects.exists() and Snapshot.objects.exists()

    # Or the Lease would carry this machine's name.
    (folder / "identity").write_text("stored\n")
    with Process([*PUMICE, "up", "--data-dir", folder, "--port", free_port()], folder / "up.log") as up:
        up.until(has_booked_all, timeout=180)
        assert up.stop() == 0


def add_what_is_rare(cluster):
    """Rows that a short run does not make."""
    from django.apps import apps
    from django.utils import timezone

    from controlplane.services.credentials import digest_of

    def add(label, **values):
        return apps.get_model(label).objects.create(**values)

    now, then = timezone.now(), timezone.now() - timedelta(days=2)
    admin, lab = (
        apps.get_model("accounts.user").objects.get(username="admin"),
        apps.get_model("tenants.tenant").objects.get(),
    )
    add("accounts.apitoken", user=admin, name="stored", digest=digest_of(TOKEN), prefix=TOKEN[:10])
    add("accounts.signinattempt", username="nobody", address="192.0.2.1")
    add("accounts.user", username="lab-oidc", oidc_issuer="https://id.example", oidc_subject="1", oidc_groups=["lab"])
    window = {"nodes": ["gpu-1"], "start": then.isoformat(), "end": now.isoformat()}
    add("tenants.reservationrequest", quota=lab.quotas.first(), spec=window, reason="A launch.", state="declined")
    hero = {"namespace": "lab", "name": "hero", "kind": "Job", "queue": "lab"}
    victim = {
        "namespace": "lab",
        "group": "small",
        "name": "small",
        "queue": "lab",
        "pods": 1,
        "gpus": 2,
        "whole": True,
    }
    cleared = {"domain": "rack-1", "nodes": 2, "gpus": 2, "pods": 1, "victims": [victim], "outcome": "completed"}
    add(
        "drains.drain",
        uid="hero",
        group="hero",
        title="hero",
        tenant="lab",
        started_at=then,
        ended_at=then,
        **hero,
        **cleared,
    )
    add("adoption.difference", would="start", detail="It fits on gpu-1.", began_at=then, ended_at=now, **hero)
    live = cluster.get(JOB, "lab", "waiting")
    add(
        "explain.resubmission",
        namespace="lab",
        name="waiting",
        uid=live["metadata"]["uid"],
        manifest=json.dumps(job("waiting", 8)),
    )
    add("mirror.trendsample", at=then, gpus=16, gpus_allocated=8, gpus_pending=16, jobs_running=1, jobs_waiting=1)
    hook = add(
        "notices.webhook",
        tenant=lab,
        url="https://hooks.example/lab",
        secret="not-a-secret",
        added_by=lab.memberships.get(role="owner").user,
        added_by_name="lab-owner",
        events=["job.started"],
    )
    sent = {"state": "delivered", "attempts": 1, "next_attempt_at": None}
    add("notices.delivery", webhook=hook, event="job.started", occurrence="1", job="lab/running", body="{}", **sent)
    started = int(then.timestamp())
    where = {"tenant": "lab", "namespace": "lab", "queue": "lab", "gpu_model": MODEL, "node": "gpu-1"}
    add(
        "usage.podrun",
        uid="old",
        pod="old-0",
        job="old",
        thousandths=2000,
        started=started,
        ended=started + 3600,
        **where,
    )


def sum_days():
    from controlplane.db.usage.days import reopen_days, sum_next_day

    reopen_days(0)
    while sum_next_day():
        pass


def as_text(database):
    def readable(blob):
        text = bytes.fromhex(blob[1]).decode(errors="replace")
        is_json = text.startswith('{"') and text.isprintable() and "\ufffd" not in text
        return "CAST('{}' AS BLOB)".format(text.replace("'", "''")) if is_json else blob[0]

    with closing(sqlite3.connect(database)) as connection:
        return re.sub(r"(?<=,)X'([0-9A-F]+)'", readable, "\n".join(connection.iterdump())) + "\n"


def main(target):
    if (target / "backup.gz").exists():
        sys.exit(f"{target.name} is stored already, and is never made again. Raise the version first.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ.pop("DATABASE_URL", None)
        os.environ.update(PUMICE_DATA_DIR=scratch, DJANGO_SETTINGS_MODULE="controlplane.settings")
        boot.migrate()
        from django.apps import apps

        from controlplane.db.backup.saving import back_up
        from controlplane.db.backup.tables import lasting_models

        with closing(Sandbox(folder / "sandbox")) as cluster:
            use_cluster(cluster)
            set_up_a_team(cluster)
        run_pumice(folder)
        with closing(Sandbox(folder / "sandbox")) as cluster:
            add_what_is_rare(cluster)
        sum_days()
        counts = {label: model.objects.count() for label, model in lasting_models(apps).items()}
        if empty := [label for label, count in counts.items() if not count]:
            sys.exit(f"Give these tables a row in add_what_is_rare: {', '.join(empty)}")
        target.mkdir(exist_ok=True)
        for name, database in DATABASES.items():
            (target / name).write_text(as_text(folder / database), encoding="utf-8")
        (target / "rows.json").write_text(json.dumps(counts, indent=2) + "\n")
        with (target / "backup.gz").open("wb") as file:
            back_up(file)


if __name__ == "__main__":
    main(STORED / version("pumice"))
