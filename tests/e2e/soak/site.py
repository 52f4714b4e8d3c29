"""Pumice as in production, on loopback: two workers, beat and web, with Redis, PostgreSQL and an API server."""

import http.client
import json
import subprocess
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg

from controlplane.cluster.port import NotFound
from controlplane.runtime.roles import ROLES
from scheduler.manifests.kinds import LEASE
from tests.e2e.soak.proxy import Door, Faults
from tests.support.apiserver import ApiServer
from tests.support.processes import PUMICE, Process, environment, metric
from tests.support.services import Postgres, redis_server
from tests.support.tools import free_port
from tests.support.waiting import eventually

WORKERS = ("worker-a", "worker-b")


class Site:
    """`processes` has the latest of each name. Each start has a log of its own in `folder`."""

    def __init__(self, folder, stack):
        self.folder, self.faults, self.processes = folder, Faults(), {}
        self.api = stack.enter_context(ApiServer())
        self._postgres = stack.enter_context(Postgres(free_port()))
        self.doors = {
            name: stack.enter_context(Door(self.api, self.faults, folder / f"{name}.kubeconfig"))
            for name in (*WORKERS, "web")
        }
        self._ports = {name: free_port() for name in (*WORKERS, "web", "redis")}
        self._lives = {name: stack.enter_context(ExitStack()) for name in ("postgres", "redis", "beat", *self.doors)}
        self._starts = Counter()
        self._env = environment(
            DATABASE_URL=self._postgres.url,
            REDIS_URL=f"redis://127.0.0.1:{self._ports['redis']}/0",
            PUMICE_DATA_DIR=str(folder / "data"),
            PUMICE_SECRET_KEY="only for this test",
            PUMICE_LOCAL="1",
        )
        for name in self._lives:
            self.start(name)
        self._run("migrate")
        self._token = self._run("token").strip()
        for name in self.doors:
            self.wait_ready(name)

    def start(self, name):
        self._lives[name].close()
        self._starts[name] += 1
        self.processes[name] = self._lives[name].enter_context(self._launch(name))

    def wait_ready(self, name):
        self.processes[name].wait_ready(self._ports[name])

    def holders(self):
        """The worker that each role's Lease names, or None if that is no process of now."""
        found = {}
        for role in ROLES:
            try:
                holder = self.api.cluster.get(LEASE, "kube-system", f"pumice-{role}")["spec"].get("holderIdentity")
            except NotFound:
                holder = None
            found[role] = next((name for name in WORKERS if f" as {holder}" in self.processes[name].output), None)
        return found

    def leader(self):
        """A Lease still names a worker that has given it up for want of an API server."""

        def leading():
            name = self.holders()["scheduler"]
            log = self.processes[name].output if name else ""
            return log.rfind("Holding Lease pumice-scheduler") > log.rfind("holding Lease pumice-scheduler") and name

        return eventually(leading, timeout=90)

    def ticks(self, name):
        return metric(self._ports[name], "pumice_ticks_total")

    def megabytes(self, name):
        """Resident memory. It is 0 for a process that has died."""
        try:
            return int(Path(f"/proc/{self.processes[name].pid}/statm").read_text().split()[1]) / 256
        except OSError:
            return 0

    def rest(self, method, path, body=None):
        """The status and the JSON. The status is 0 if there was no answer."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        with closing(http.client.HTTPConnection("127.0.0.1", self._ports["web"], timeout=60)) as connection:
            try:
                connection.request(method, f"/api/v1/{path}", body and json.dumps(body), headers)
                answer = connection.getresponse()
                return answer.status, json.loads(answer.read())
            except (OSError, http.client.HTTPException):
                return 0, None

    def query(self, sql):
        with psycopg.connect(self._postgres.url) as connection:
            return connection.execute(sql).fetchall()

    @contextmanager
    def _launch(self, name):
        if name == "postgres":
            life = self._postgres.running()
        elif name == "redis":
            life = redis_server(self._ports[name], self.folder)
        else:
            command = ["beat"]
            if name in self.doors:
                role = ["worker", "--metrics-port"] if name in WORKERS else ["web", "--processes", 1, "--port"]
                command = [*role, self._ports[name], "--kubeconfig", self.doors[name].kubeconfig]
            life = Process([*PUMICE, *command], self.folder / f"{name}-{self._starts[name]}.log", env=self._env)
        with life as process:
            yield process

    def _run(self, command):
        return subprocess.run([*PUMICE, command], env=self._env, check=True, stdout=subprocess.PIPE, text=True).stdout
