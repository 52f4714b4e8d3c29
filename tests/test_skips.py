"""Which skipped tests fail a run in CI."""

import os
import subprocess
import sys

import pytest

from tests.support.paths import ROOT

OF_DATA = "@needs_upstream\ndef test_it(): ..."
OF_A_TOOL = "def test_it(): pytest.skip('no etcd')"
WITH_THE_EXCUSE = "def test_it(): pytest.skip(NO_UPSTREAM)"


@pytest.mark.parametrize(
    ("test", "data", "status"),
    [
        pytest.param(OF_DATA, "absent", 0, id="absent data excuses its own tests"),
        pytest.param(OF_A_TOOL, "absent", 1, id="absent data excuses no other"),
        pytest.param(WITH_THE_EXCUSE, ".", 1, id="with the data nothing is excused"),
    ],
)
def test_ci_allows_a_skip_only_for_absent_data(tmp_path, test, data, status):
    (tmp_path / "test_it.py").write_text(f"import pytest\nfrom tests.support.paths import *\n{test}\n")
    command = [sys.executable, "-m", "pytest", "-p", "tests.conftest"]
    env = {
        "CI": "true",
        "UPSTREAM": str(tmp_path / data),
        "PYTHONPATH": str(ROOT),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }

    run = subprocess.run(command, cwd=tmp_path, env=os.environ | env, capture_output=True, text=True)

    assert "1 skipped" in run.stdout
    assert run.returncode == status
