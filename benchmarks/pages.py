"""Times every page, poll and REST route of `pumice web` on PostgreSQL. Run it as `python -m benchmarks.pages`.

Each route is read alone, then by readers who pause, then by readers who never do. A reader is an admin or a tenant's
owner, and takes the routes in random order. Meanwhile a node changes every half second and the snapshot every five, so
nothing stays cached. The cluster is a stand-in with no events. Prints a JSON line for each route, then for each mode.
"""

import argparse
import http.client
import json
import logging
import math
import os
import random
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, cycle
from pathlib import Path
from typing import TYPE_CHECKING

from controlplane.cluster.connection import use_cluster
from controlplane.db import boot
from controlplane.sandbox import Sandbox
from tests.support.processes import PUMICE, Process
from tests.support.services import Postgres
from tests.support.tools import free_port

if TYPE_CHECKING:
    from benchmarks.site_routes import Route, Site

MOST_MS = 300
CHANGE_S, SNAPSHOT_S = 0.5, 5.0

Times = dict["Route", list[float]]


class _NoEvents(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_response(200 if "/events" in self.path else 404)
        self.end_headers()
        self.wfile.write(b'{"metadata": {}, "items": []}')

    def log_message(self, format: str, *args: object) -> None:
        pass


@contextmanager
def stand_in_cluster(folder: Path) -> Iterator[Path]:
    with ThreadingHTTPServer(("127.0.0.1", 0), _NoEvents) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        config = {
            "clusters": [{"name": "it", "cluster": {"server": f"http://127.0.0.1:{server.server_port}"}}],
            "users": [{"name": "it", "user": {"token": "none"}}],
            "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
            "current-context": "it",
        }
        (path := folder / "kubeconfig").write_text(json.dumps(config))
        yield path
        server.shutdown()


@contextmanager
def changing() -> Iterator[None]:
    from benchmarks.filled_site import change_a_node

    done = threading.Event()

    def run() -> None:
        for turn in count():
            change_a_node(turn, in_snapshot=turn % round(SNAPSHOT_S / CHANGE_S) == 0)
            if done.wait(CHANGE_S):
                return

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run)
        try:
            yield
        finally:
            done.set()
        running.result()


class Readers:
    def __init__(self, site: "Site", port: int) -> None:
        self._site, self._port = site, port
        #: Questions that the engine's process turned away, because too many were waiting.
        self.refused = 0

    def alone(self, routes: Sequence["Route"], repeats: int) -> Times:
        with closing(self._connect()) as connection:
            return {
                route: [self._read(connection, route) for _ in range(1 if route.asks_engine else repeats)]
                for route in routes
            }

    def together(self, routes: Sequence["Route"], readers: int, seconds: float, pause: float) -> Times:
        """A pause is between a half and one and a half times `pause`."""
        times: Times = defaultdict(list)
        end, kinds = time.monotonic() + seconds, sorted({route.reader for route in routes})
        # Readers of one kind share a round, so that a short run still covers every route.
        shuffled = random.Random(0).sample(routes, len(routes))
        rounds = [cycle([route for route in shuffled if route.reader == kind]) for kind in kinds]

        def read(number: int) -> None:
            dice = random.Random(number)
            time.sleep(dice.uniform(0, pause))
            with closing(self._connect()) as connection:
                while time.monotonic() < end:
                    route = next(rounds[number % len(rounds)])
                    times[route].append(self._read(connection, route))
                    time.sleep(pause * dice.uniform(0.5, 1.5))

        with ThreadPoolExecutor(readers) as pool:
            list(pool.map(read, range(readers)))
        return times

    def _connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self._port, timeout=300)

    def _read(self, connection: http.client.HTTPConnection, route: "Route") -> float:
        began = time.perf_counter()
        try:
            connection.request("GET", route.path, headers=self._site.headers(route))
            response = connection.getresponse()
        except ConnectionError:
            # The server closes a connection that has been idle, and a browser then opens another.
            connection.close()
            connection.request("GET", route.path, headers=self._site.headers(route))
            response = connection.getresponse()
        body = response.read()
        if route.asks_engine and b"Too many questions" in body:
            self.refused += 1
        elif response.status != 200:
            sys.exit(f"{route} answered {response.status}: {body[:300]!r}")
        return 1000 * (time.perf_counter() - began)


def percentiles(times: Sequence[float]) -> dict[str, int]:
    ranked = sorted(times)
    return {f"p{rank}_ms": round(ranked[math.ceil(len(ranked) * rank / 100) - 1]) for rank in (50, 95) if ranked}


def measure(options: argparse.Namespace, port: int) -> None:
    from benchmarks.site_routes import Site

    site = Site()
    queries = site.query_counts(polls=True, engine=False)
    routes = [route for route in queries if not (route.asks_engine and options.no_engine)]
    readers, modes = Readers(site, port), dict[str, Times]()
    # The first question loads the snapshot.
    first = readers.alone([route for route in routes if route.asks_engine][:1], 1)
    summaries = [{"mode": "first explanation", "ms": round(ms)} for [ms] in first.values()]
    with changing():
        for mode, pause in (("alone", None), ("pausing", options.pause), ("no pause", 0)):
            readers.refused, began = 0, time.monotonic()
            if pause is None:
                modes[mode], told = readers.alone(routes, options.repeats), {}
            else:
                modes[mode] = readers.together(routes, options.readers, options.seconds, pause)
                told = {"readers": options.readers, "mean_pause_s": pause}
            every = [each for times in modes[mode].values() for each in times]
            told |= {"requests": len(every), "per_s": round(len(every) / (time.monotonic() - began), 1)}
            share = round(sum(each < MOST_MS for each in every) / max(1, len(every)), 3)
            told |= percentiles(every) | {f"under_{MOST_MS}_ms": share, "questions_refused": readers.refused}
            summaries.append({"mode": mode} | told)
    for route in routes:
        times = {mode: percentiles(found.get(route, ())) for mode, found in modes.items()}
        print(json.dumps(route._asdict() | {"queries": queries[route]} | times))
    for summary in summaries:
        print(json.dumps(summary))


def prepare(nodes: int) -> None:
    """A database that it filled before is used as it is. One that is in any other use is refused."""
    from django.db import connection

    boot.migrate()
    from benchmarks.filled_site import Size, fill
    from controlplane.db.accounts.models import User
    from controlplane.db.mirror.models import SchedulerHealth

    workers = list(SchedulerHealth.objects.values_list("identity", flat=True))
    if workers == ["benchmark"]:
        return
    if workers or User.objects.exists():
        sys.exit("DATABASE_URL names a database that is in use. Give an empty one, or unset it.")
    fill(Size(nodes=nodes, jobs=2 * nodes, pods=20 * nodes, runs=20 * nodes))
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000, help="with 2 jobs, 20 pods and 20 past runs for each")
    parser.add_argument("--readers", type=int, default=20)
    parser.add_argument("--pause", type=float, default=2.0, help="seconds, on average; a page polls every 5")
    parser.add_argument("--seconds", type=float, default=60.0, help="of each run with many readers")
    parser.add_argument("--repeats", type=int, default=3, help="of each route alone")
    parser.add_argument("--processes", type=int, default=2, help="of `pumice web`")
    parser.add_argument("--no-engine", action="store_true", help="leave out the routes that ask the engine")
    options = parser.parse_args()
    logging.getLogger("django.request").setLevel(logging.ERROR)
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        if not os.environ.get("DATABASE_URL"):
            postgres = stack.enter_context(Postgres(free_port()))
            stack.enter_context(postgres.running())
            os.environ["DATABASE_URL"] = postgres.url
        os.environ |= {"PUMICE_DATA_DIR": str(folder), "PUMICE_LOCAL": "1", "PUMICE_REQUEST_RATE": "0"}
        prepare(options.nodes)
        use_cluster(stack.enter_context(closing(Sandbox())))
        flags = ["--port", port, "--processes", options.processes]
        flags += ["--kubeconfig", stack.enter_context(stand_in_cluster(folder))]
        web = stack.enter_context(Process([*PUMICE, "web", *flags], folder / "web.log", env=os.environ))
        web.wait_ready(port)
        measure(options, port)


if __name__ == "__main__":
    main()
