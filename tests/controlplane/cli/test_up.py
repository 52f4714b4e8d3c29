import re
import signal
import socket
import subprocess

import pytest
from click.testing import CliRunner

from controlplane.cli import COMMANDS, main
from tests.support.processes import PUMICE, Process, environment, fetch, metric
from tests.support.tools import free_port


def refusal(*arguments):
    result = subprocess.run(
        [*PUMICE, *map(str, arguments)], env=environment(), capture_output=True, text=True, timeout=60
    )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_every_command_is_listed():
    result = CliRunner().invoke(main, ["--help"])

    assert result.exit_code == 0
    assert all(f"  {name} " in result.output for name in COMMANDS)


def test_up_serves_alone_on_its_folder_and_resumes_after_a_kill(tmp_path):
    port = free_port()
    command = [*PUMICE, "up", "--data-dir", tmp_path / "data", "--port", port]
    with Process(command, tmp_path / "first.log") as up:
        up.wait_ready(port)
        up.until(lambda: "/sign-in/" in up.output and metric(port, "pumice_ticks_total"))

        assert fetch(port, re.search(r"/sign-in/\S+", up.output)[0])[0] in (200, 302)
        assert metric(port, "volcano_e2e_scheduling_latency_milliseconds_count")
        assert "Another `pumice up` is using" in refusal("up", "--data-dir", tmp_path / "data", "--port", free_port())
        identity = re.search(r"Holding Lease pumice-scheduler as \S+", up.output)[0]
        up.stop(signal.SIGKILL)

    with Process(command, tmp_path / "second.log") as up:
        up.wait_ready(port)

        assert identity in up.output
        assert up.stop() == 0
        assert "Traceback" not in up.output


@pytest.mark.parametrize(
    ("flag", "text", "named"),
    [
        ("--scheduler-config", "actions: allocate\ntiers: [{plugins: [{name: gnag}]}]", "gnag"),
        ("--controller-config", "networkTopologyDiscovery: 3", "networkTopologyDiscovery"),
        ("--kubeconfig", "clusters: [", "given.yaml"),
    ],
)
def test_a_bad_file_is_named_in_one_line(tmp_path, flag, text, named):
    (given := tmp_path / "given.yaml").write_text(text)

    line = refusal("up", "--data-dir", tmp_path, "--port", free_port(), flag, given)

    assert named in line
    assert str(given) in line


def test_a_busy_port_is_named_in_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]

        assert f"127.0.0.1:{port}: the port is in use" in refusal("up", "--data-dir", tmp_path, "--port", port)


@pytest.mark.parametrize("url", ["http://127.0.0.1:8443", "https://", "https://127.0.0.1:port"])
def test_a_bad_webhook_url_is_refused(url):
    result = CliRunner().invoke(main, ["up", "--webhook-url", url])

    assert result.exit_code == 2
    assert "--webhook-url" in result.output


@pytest.mark.parametrize(("command", "variable"), [("migrate", "DATABASE_URL"), ("beat", "REDIS_URL")])
def test_a_bad_address_is_named_but_not_shown(command, variable):
    result = CliRunner().invoke(main, [command], env={variable: "nonsense://user:hunter2@127.0.0.1"})

    assert result.exit_code == 1
    assert variable in result.output
    assert "hunter2" not in result.output
