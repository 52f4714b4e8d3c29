"""An installed Pumice, away from the checkout."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import Process, environment, fetch
from tests.support.tools import free_port

pytestmark = pytest.mark.real

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip")
OFFLINE = ("--quiet", "--no-deps", "--no-index", "--no-build-isolation")


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=environment(), **options).stdout


def wheel(folder):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return next(folder.glob("pumice-*.whl"))


def git_url(folder):
    """A repository of the files as they are now, so that the test needs no commit first."""
    for name in ("controlplane", "dashboard", "scheduler", "static", "templates", "requirements"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for step in (("init", "--quiet"), ("add", "."), ("commit", "--quiet", "-m", "Snapshot")):
        run(*git, *step, cwd=folder)
    return f"git+{folder.as_uri()}"


def test_the_images_context_gives_a_wheel_with_every_template_static_file_and_migration(tmp_path):
    context = tmp_path / "context"
    context.mkdir()
    for name in re.findall(r"^!(.+)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, context / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / name, context)

    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, context)

    def files(*folders):
        found = (each for folder in folders for each in (context / folder).rglob("*") if each.is_file())
        return {each.relative_to(context).as_posix() for each in found}

    with zipfile.ZipFile(next(tmp_path.glob("pumice-*.whl"))) as built:
        held = {name for name in built.namelist() if ".dist-info/" not in name}
    assets = {f"controlplane/{name}" for name in files("templates", "static")}
    assert held == files("controlplane", "dashboard", "scheduler") | assets
    assert "controlplane/db/mirror/migrations/0001_initial.py" in held


@pytest.mark.parametrize("source", [wheel, git_url])
def test_pip_install_gives_a_working_pumice_up(tmp_path, source):
    home, port = tmp_path / "venv", free_port()
    venv.create(home, symlinks=True)
    # Lends the dependencies. A folder added this way has its own .pth files ignored, the editable install's too.
    (next(home.glob("lib/*/site-packages")) / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    python, pumice = home / "bin/python", home / "bin/pumice"
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", source(tmp_path / "source"), cwd=tmp_path)
    assert run(python, "-c", "import controlplane as c; print(c.__file__)", cwd=tmp_path).startswith(str(home))

    with Process([pumice, "up", "--data-dir", "data", "--port", port], tmp_path / "up.log", cwd=tmp_path) as up:
        up.wait_ready(port)

        status, page = fetch(port, "/sign-in/")
        assets = re.findall(r'(?:href|src)="(/static/[^"]+)"', page)
        assert status == 200
        assert assets
        assert {
            fetch(port, asset)[0] for asset in [*assets, assets[0].replace("favicon.svg", "admin/css/base.css")]
        } == {200}
        token = run(pumice, "token", "--data-dir", "data", cwd=tmp_path).strip()
        up.until(lambda: '"default"' in fetch(port, "/api/v1/queues/", token)[1])
        assert up.stop() == 0
