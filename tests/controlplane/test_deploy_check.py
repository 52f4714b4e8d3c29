import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.processes import environment

MANAGE = Path(__file__).parents[2] / "manage.py"


def run(tmp_path, *arguments, **settings):
    env = environment(PUMICE_DATA_DIR=str(tmp_path), **settings)
    return subprocess.run([sys.executable, *arguments], env=env, capture_output=True, text=True, timeout=120)


def test_the_production_settings_pass_djangos_checks_with_none_silenced(tmp_path):
    done = run(tmp_path, MANAGE, "check", "--deploy", "--fail-level", "WARNING")
    assert (done.returncode, done.stdout) == (0, "System check identified no issues (0 silenced).\n"), done.stderr


@pytest.mark.parametrize(
    ("issuer", "said"), [("http://localhost.example", "https://"), ("https://id.example", "PUMICE_OIDC_CLIENT_ID")]
)
def test_unsafe_or_partial_oidc_settings_are_refused(tmp_path, issuer, said):
    done = run(tmp_path, "-c", "import controlplane.settings", PUMICE_OIDC_ISSUER=issuer)
    assert done.returncode and said in done.stderr.splitlines()[-1]
