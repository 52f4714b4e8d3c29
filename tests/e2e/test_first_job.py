"""The README's first job, from an invitation to running it again, by terminal and by page."""

import json
import re
import shlex
import subprocess
from contextlib import closing

import pytest
from playwright.sync_api import expect

from controlplane.cli.client.credentials import Login
from controlplane.cli.client.rest import Api
from controlplane.sandbox import Sandbox
from scheduler.manifests.kinds import NODE
from tests.support.browser import browser_page
from tests.support.builders import node, volcano_job
from tests.support.cast import PASSWORD
from tests.support.paths import ROOT
from tests.support.processes import PUMICE, Process, environment
from tests.support.tools import free_port

pytestmark = pytest.mark.real

GUIDE = (ROOT / "README.md").read_text().partition("## Your first job")[2].partition("\n## ")[0]


@pytest.fixture(scope="module")
def admin(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("up"), free_port()
    with closing(Sandbox(folder / "data" / "sandbox")) as cluster:
        cluster.create(NODE, node("n", gpus=8))
    with Process([*PUMICE, "up", "--data-dir", folder / "data", "--port", port], folder / "up.log") as up:
        up.wait_ready(port)
        token = subprocess.check_output([*PUMICE, "token", "--data-dir", folder / "data"], env=environment(), text=True)
        api = Api(Login(f"http://127.0.0.1:{port}", token.strip()))
        api.post("tenants/", {"name": "optics", "quota": {"capability": {"nvidia.com/gpu": 8}}})
        yield api
        assert "Traceback" not in up.output, up.output


@pytest.fixture
def page(admin, request):
    """Of a member who has just joined."""
    with browser_page() as (page, _):
        page.goto(admin.post("invitations/", {"tenant": "optics", "role": "member"})["link"])
        fill(page, {"Username": request.node.name[-20:], "Password": PASSWORD, "Password again": PASSWORD})
        as_told(page, "Create account and join", "button")
        yield page


def fill(page, values):
    for label, value in values.items():
        page.get_by_label(label, exact=True).fill(value)


def as_told(page, name, role="link"):
    assert f"**{name}**" in GUIDE
    page.get_by_role(role, name=name, exact=True).first.click()


def test_by_terminal(admin, page, tmp_path):
    def pumice(*words, text="", status=0):
        env = environment(XDG_CONFIG_HOME=str(tmp_path))
        done = subprocess.run([*PUMICE, *words], input=text, env=env, capture_output=True, text=True, timeout=90)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    page.locator("details", has_text="API tokens").locator("summary").click()
    as_told(page, "API tokens")
    fill(page, {"Name": "laptop"})
    page.get_by_label("Scope").select_option(label="Read and write")
    page.get_by_role("button", name="Make token").click()
    token = page.get_by_label("Token", exact=True).input_value()
    lines = re.findall(r"^pumice (.*)", GUIDE.replace("http://127.0.0.1:8000", admin.server), re.MULTILINE)
    login, submit, why, logs, rerun, jobs = (shlex.split(line, comments=True) for line in lines)

    assert "Namespaces: optics" in pumice(*login, text=token)
    assert "optics/first has failed." in pumice(*submit, status=1)
    assert re.match(r"optics/first has failed.*first-worker-0.*exited with code 1\b", pumice(*why), re.DOTALL)
    assert pumice(*logs).endswith("Error: exit status 1\n")
    assert "Submitted optics/first-r2" in pumice(*rerun)
    assert "optics/first-r2" in pumice(*jobs) + pumice("jobs", "--ended")

    marks = {"pumice.dev/sandbox-runtime": "1s", "pumice.dev/sandbox-exit-code": "137"}
    greedy = volcano_job("greedy", gpus=1) | {"metadata": {"name": "greedy"}}
    greedy["spec"]["tasks"][0]["template"]["metadata"] = {"annotations": marks}
    pumice("submit", "-", text=json.dumps(greedy))
    assert pumice("logs", "-f", "greedy").endswith("Loading the next shard into memory\n")
    assert "OOMKilled" in pumice("why", "greedy")
    again = json.loads(pumice("rerun", "greedy", "--wait", "-o", "json", status=137))
    assert (again["name"], again["outcome"]["reason"]) == ("greedy-r2", "OOMKilled")


def test_by_page(page):
    as_told(page, "Jobs")
    as_told(page, "Submit job")
    fill(page, {"Name": "paged", "Image": "busybox", "Command": re.search(r"the command `(.*?)`", GUIDE)[1]})
    as_told(page, "Submit job", "button")
    expect(page.locator("main")).to_contain_text("exited with code 1", timeout=60_000)

    as_told(page, "Logs")
    expect(page.locator("main")).to_contain_text("Error: exit status 1")
    page.go_back()
    as_told(page, "Run again…")
    page.get_by_role("button", name="Run again").click()

    expect(page.locator("#job-heading")).to_contain_text("paged-r2")
