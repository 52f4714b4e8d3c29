import os
import signal
import subprocess
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from benchmarks.pages import stand_in_cluster
from tests.support.processes import PUMICE, Process, environment, fetch
from tests.support.tools import free_port
from tests.support.waiting import eventually

pytestmark = pytest.mark.real


@pytest.fixture
def web(tmp_path):
    port, env = free_port(), environment(PUMICE_DATA_DIR=str(tmp_path / "data"), PUMICE_LOCAL="1")
    with stand_in_cluster(tmp_path) as kubeconfig:
        command = [*PUMICE, "web", "--port", port, "--processes", 3, "--kubeconfig", kubeconfig]
        with Process(command, tmp_path / "web.log", env=env) as process:
            process.until(lambda: "Serving on" in process.output and fetch(port, "/healthz")[0] == 200)
            process.port, process.env = port, env
            yield process


def children_of(web):
    found = subprocess.run(["pgrep", "-P", str(web._process.pid)], capture_output=True, text=True, check=True)
    return list(map(int, found.stdout.split()))


def test_a_question_reaches_the_engines_process_and_a_signal_stops_them_all(web):
    subprocess.run([*PUMICE, "migrate"], env=web.env, check=True, capture_output=True)
    token = subprocess.run([*PUMICE, "token"], env=web.env, check=True, capture_output=True, text=True).stdout.strip()
    request = Request(
        f"http://127.0.0.1:{web.port}/api/v1/what-if/",
        b'{"queues": {"new": {}}}',
        {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
    )

    with pytest.raises(HTTPError) as refusal:
        urlopen(request)

    assert b"has published no snapshot" in refusal.value.read()
    assert len(children_of(web)) == 3
    assert (web.stop(), fetch(web.port, "/healthz")[0]) == (0, 0)


def test_it_ends_when_a_child_dies_so_that_it_is_started_again(web):
    os.kill(children_of(web)[0], signal.SIGKILL)

    eventually(lambda: not web.running)
    assert "ended with status -9" in web.output
    assert fetch(web.port, "/healthz")[0] == 0


def test_the_children_free_the_port_when_their_parent_is_killed(web):
    web.stop(signal.SIGKILL)

    eventually(lambda: fetch(web.port, "/healthz")[0] == 0)


def test_a_child_that_is_told_twice_to_stop_still_ends_in_good_order(web):
    child = children_of(web)[0]
    for _ in range(2):
        os.kill(child, signal.SIGTERM)
        time.sleep(0.02)

    eventually(lambda: not web.running)
    assert "ended with status 0" in web.output
