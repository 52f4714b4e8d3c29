"""Throwaway Redis and PostgreSQL servers on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest
import redis

from tests.support.processes import Process
from tests.support.tools import find_tool


def _answers(ask, errors):
    try:
        ask()
    except errors:
        return False
    return True


@contextmanager
def redis_server(port, folder):
    command = [find_tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder]
    with Process(command, folder / "redis.log") as server, redis.Redis("127.0.0.1", port) as client:
        server.until(lambda: _answers(client.ping, redis.ConnectionError))
        yield server


class Postgres:
    """An empty database cluster, which serves only within `running()`."""

    def __init__(self, port):
        self.url = f"postgres://pumice@127.0.0.1:{port}/postgres"
        self._port = port
        self._user = {}
        if os.geteuid() == 0:
            # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._programs = self._find_programs()

    def __enter__(self):
        # Not under pytest's folder, which only its owner may enter.
        self._folder = Path(tempfile.mkdtemp(prefix="pumice-postgres-"))
        if self._user:
            os.chown(self._folder, self._user["user"], self._user["group"])
        command = [self._programs / "initdb", "--no-sync", "-A", "trust", "-U", "pumice", "-E", "UTF8", "--no-locale"]
        subprocess.run([*command, "data"], cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user)
        return self

    def __exit__(self, *_):
        shutil.rmtree(self._folder)

    @contextmanager
    def running(self):
        command = [self._programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", self._port, "-k", ""]
        with Process(command, self._folder / "postgres.log", cwd=self._folder, **self._user) as server:
            server.until(lambda: _answers(lambda: psycopg.connect(self.url).close(), psycopg.OperationalError))
            try:
                yield server
            finally:
                server.stop(signal.SIGINT)

    def _find_programs(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        initdb = debian[-1] if debian else Path(find_tool("initdb")).resolve()
        try:
            subprocess.run([initdb, "--version"], cwd="/", check=True, capture_output=True, **self._user)
        except PermissionError:
            pytest.skip(f"the user nobody may not run {initdb}; install Debian's postgresql, or do not test as root")
        return initdb.parent
