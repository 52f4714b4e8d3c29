"""Pumice's commands as real processes."""

import http.client
import os
import signal
import subprocess
import sys
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.waiting import eventually

PUMICE = (sys.executable, "-m", "controlplane.cli")
SETTINGS = ("PUMICE_", "DJANGO_", "DATABASE_URL", "REDIS_URL", "KUBECONFIG", "KUBERNETES_")


def environment(**settings):
    """This process's environment, without anything that would point Pumice at the developer's own servers."""
    return {name: value for name, value in os.environ.items() if not name.startswith(SETTINGS)} | settings


def fetch(port, path, token=None):
    """The status and the text. The status is 0 if nothing listens."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            response = connection.getresponse()
        except ConnectionError:
            return 0, ""
        return response.status, response.read().decode(errors="replace")


def metric(port, name, token=None):
    """The sum over every label."""
    families = text_string_to_metric_families(fetch(port, "/metrics", token)[1])
    return sum(sample.value for family in families for sample in family.samples if sample.name == name)


class Process:
    """Use it in a `with` block, which kills it at the end and shows its log if the test failed."""

    def __init__(self, command, log, **options):
        self._log = log
        options.setdefault("env", environment())
        with log.open("wb") as file:
            self._process = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )

    def __enter__(self):
        return self

    def __exit__(self, failed, *_):
        if self.running:
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        if failed:
            print(f"--- {self._log.name}\n{self.output}")

    @property
    def pid(self):
        return self._process.pid

    @property
    def running(self):
        return self._process.poll() is None

    @property
    def output(self):
        return self._log.read_text(errors="replace")

    def until(self, check, timeout=90):
        """Waits for `check`, but no longer than the process lives."""
        eventually(lambda: not self.running or check(), timeout)
        assert self.running, self.output

    def wait_ready(self, port):
        self.until(lambda: fetch(port, "/readyz")[0] == 200)

    def stop(self, number=signal.SIGTERM):
        """Returns the exit code."""
        self._process.send_signal(number)
        return self._process.wait(30)
