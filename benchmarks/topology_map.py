"""Times each view of the topology map in Chromium, on a scratch database. Prints a JSON line for each view.

A time runs from the start of the navigation to the first frame after the page has loaded, so it includes the server.
`cpu_ms` is the work of the server and of the browser's main thread, which a busy machine changes far less.
Exits with 1 if a view is over the budget.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import django
from playwright.sync_api import sync_playwright

MOST_SHAPES, MOST_MS = 3000, 300
RACK, RACKS_IN_A_SPINE, TENANTS = 16, 32, 12
VIEWS = {
    "cluster": "/topology/",
    "cluster by job": "/topology/?by=job",
    "cluster, a job selected": "/topology/?job=Job/team-0/job-0",
    "cluster, room for a waiting job": "/topology/?job=Job/team-0/waiting",
    "cluster as a table": "/topology/?view=table",
    "spine": "/topology/?at=spine-01",
    "spine, room for a waiting job": "/topology/?at=spine-01&job=Job/team-0/waiting",
    "rack": "/topology/?at=rack-040",
    "search": "/topology/?q=gpu-0777",
    "GPUs page": "/gpus/",
}
_PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
_SHAPES = "document.querySelectorAll('svg :is(rect, path, text, use, circle)').length"


def seed(nodes: int, pods: int) -> None:
    """Nodes of 8 GPUs, about 85% allocated to gangs and small jobs. Pods without GPUs make up the number."""
    from django.utils import timezone

    from controlplane.db.mirror import models
    from scheduler.manifests.names import GPU, GPU_MODEL
    from scheduler.reasons.topology import TopologyUnfit

    dice, now = random.Random(0), timezone.now()
    jobs: list[models.Job] = []

    def amounts(gpus: int) -> dict[str, int]:
        return {GPU: gpus, "cpu": 12_000 * gpus, "memory": 96 * 2**30 * gpus}

    def job(name: str, team: int, gpus: int, **columns: object) -> models.Job:
        tenant = f"team-{team}"
        fixed = {"name": name, "group": name, "namespace": tenant, "tenant": tenant, "queue": tenant, "kind": "Job"}
        sizes = {"gpus": gpus, "requested": amounts(gpus), "created_at": now}
        jobs.append(models.Job(key=f"Job/{tenant}/{name}", **fixed, **sizes, **columns))
        return jobs[-1]

    def running(gpus: int) -> models.Job:
        return job(f"job-{len(jobs)}", int(TENANTS * dice.random() ** 2) if jobs else 0, gpus, state="running")

    names, rows, placed, left, gang = [f"gpu-{i:04}" for i in range(nodes)], [], [], 40, running(8)
    for name in names:
        if not left and dice.random() < 0.08:
            left, gang = dice.choice((2, 4, 8, 16, 32)), running(8)
        sizes = [] if left else dice.choice(([], [4, 4], [4, 2, 1], [2, 2, 2, 2], [1] * 8, [4, 1], [2, 1], [4, 2, 2]))
        held = [(gang, 8)] if left else [(running(size), size) for size in sizes]
        left, used = max(0, left - 1), sum(size for _, size in held)
        placed += [(owner, name, size) for owner, size in held]
        row = models.Node(key=name, name=name, state="ready", gpu_model="H100", gpus=8, labels={GPU_MODEL: "H100"})
        row.gpus_allocated, row.gpus_free, row.allocatable, row.allocated = used, 8 - used, amounts(8), amounts(used)
        row.thousandths, row.thousandths_allocated, row.thousandths_free = 8000, used * 1000, (8 - used) * 1000
        row.holders = [(owner.key, owner.queue, owner.tenant, size) for owner, size in held]
        rows.append(row)
    placed += [(dice.choice(jobs), dice.choice(names), 0) for _ in range(pods - len(placed))]
    unfit = TopologyUnfit(1, "rack", 8, 4, amounts(8), "rack-000", (), 300)
    waiting = job("waiting", 0, 64, state="waiting", gpus_pending=64)
    waiting.reason_code, waiting.reasons = unfit.code, [unfit.as_data()]
    models.Node.objects.bulk_create(rows)
    models.Job.objects.bulk_create(jobs)
    models.Pod.objects.bulk_create(
        models.Pod(key=f"pod-{i}", name=f"pod-{i}", namespace=owner.namespace, group=owner.group, node=node, gpus=gpus)
        for i, (owner, node, gpus) in enumerate(placed)
    )
    spine = RACK * RACKS_IN_A_SPINE
    for tier, kind, size, digits in ((1, "rack", RACK, 3), (2, "spine", spine, 2)):
        for start in range(0, nodes, size):
            name, parent = f"{kind}-{start // size:0{digits}}", f"spine-{start // spine:02}" * (tier == 1)
            inside = names[start : start + size]
            models.HyperNode.objects.create(key=name, name=name, tier=tier, tier_name=kind, parent=parent, nodes=inside)
    _answer_with_room({row.name: 1 for row in rows if not row.gpus_allocated})
    models.SchedulerHealth.objects.create(identity="benchmark", reported_at=now.replace(year=now.year + 4))


def _answer_with_room(pods: dict[str, int]) -> None:
    """In place of the engine, so that only the drawing is timed."""
    from controlplane.answers.desk import desk
    from controlplane.answers.room import RoomAnswer
    from controlplane.db.mirror.models import HyperNode
    from scheduler.explain.room import JobRoom

    by_domain = {each.name: sum(pods.get(name, 0) for name in each.nodes) for each in HyperNode.objects.all()}
    by_node = {name: (count, count * 8000) for name, count in pods.items()}
    room = JobRoom(8, 8, 1, "rack", "", "H100", by_domain | {"": sum(pods.values())}, by_node)
    desk.elsewhere = lambda _: (RoomAnswer(0, room), 0)


def serve() -> tuple[str, dict[str, str]]:
    """Returns the address, and an admin's cookies."""
    from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
    from django.core.wsgi import get_wsgi_application
    from django.test import Client

    from controlplane.db.accounts.models import Role, User

    class Handler(WSGIRequestHandler):
        disable_nagle_algorithm = True

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = ThreadedWSGIServer(("127.0.0.1", 0), Handler)
    server.set_app(get_wsgi_application())
    threading.Thread(target=server.serve_forever, daemon=True).start()
    client = Client()
    client.force_login(User.objects.create_user("admin", role=Role.ADMIN))
    return f"http://127.0.0.1:{server.server_port}", {name: each.value for name, each in client.cookies.items()}


def measure(address: str, cookies: dict[str, str], repeats: int, screenshots: Path | None) -> bool:
    within = True
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        context = browser.new_context(base_url=address, viewport={"width": 1440, "height": 900})
        context.add_cookies([{"name": name, "value": value, "url": address} for name, value in cookies.items()])
        page = context.new_page()
        debugger = context.new_cdp_session(page)
        debugger.send("Performance.enable", {"timeDomain": "threadTicks"})

        def browser_work() -> float:
            metrics = debugger.send("Performance.getMetrics")["metrics"]
            return float(next(each["value"] for each in metrics if each["name"] == "TaskDuration"))

        for view, path in VIEWS.items():
            times = []
            for _ in range(1 + repeats):
                before = time.process_time()
                response = page.goto(path)
                if not (response and response.ok and page.url.endswith(path)):
                    sys.exit(f"{path} did not load")
                painted = page.evaluate(_PAINTED)
                # The browser's count starts again with each page.
                work = time.process_time() - before + browser_work()
                times.append((painted, response.request.timing["responseStart"], 1000 * work))
            total, server, cpu = (round(statistics.median(each)) for each in zip(*times[1:], strict=True))
            shapes = page.evaluate(_SHAPES)
            line = {"view": view, "shapes": shapes, "ms": total, "server_ms": server, "cpu_ms": cpu}
            print(json.dumps(line), flush=True)
            within &= shapes <= MOST_SHAPES and total <= MOST_MS
            if screenshots:
                page.screenshot(path=screenshots / f"{view}.png")
    return within


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--pods", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--screenshots", type=Path, help="a folder to save each view in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"PUMICE_DATA_DIR": folder, "PUMICE_LOCAL": "1", "DATABASE_URL": "", "REDIS_URL": ""}
        os.environ["DJANGO_SETTINGS_MODULE"] = "controlplane.settings"
        django.setup()
        from django.core.management import call_command

        call_command("migrate", verbosity=0)
        seed(options.nodes, options.pods)
        sys.exit(not measure(*serve(), options.repeats, options.screenshots))


if __name__ == "__main__":
    main()
