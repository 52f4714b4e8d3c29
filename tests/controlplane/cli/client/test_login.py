import subprocess
import sys

import pytest

from controlplane.cli import COMMANDS, SECTIONS, main
from controlplane.cli.client.credentials import login_file
from tests.support.processes import environment
from tests.support.rest_answers import job, page, why
from tests.support.tools import free_port


@pytest.fixture
def logged_in(server, pumice, monkeypatch):
    monkeypatch.delenv("PUMICE_SERVER")
    monkeypatch.delenv("PUMICE_TOKEN")
    token = {"prefix": "pum_ab", "username": "olga", "scope": "read", "last_used_at": None}
    server.answers = {"tokens/": [page(token)], "tenants/": [page({"namespaces": ["lab"]})], "jobs/": [page()]}
    return pumice("login", f"{server.url}/", input="\ufeffpum_abc\r\n")


def test_a_login_is_checked_kept_privately_and_used(logged_in, server, pumice):
    assert f"Logged in to {server.url} as olga" in logged_in.stdout and "can only read" in logged_in.stderr
    assert "pum_abc" not in logged_in.output
    assert login_file().stat().st_mode & 0o777 == 0o600
    assert pumice("jobs").exit_code == 0 and server.asked[-1].token == "pum_abc"
    assert pumice("jobs", env={"PUMICE_TOKEN": "other"}).exit_code == 0 and server.asked[-1].token == "other"
    assert pumice("logout").exit_code == 0 and "not logged in" in pumice("jobs").stderr


def test_a_refused_token_leaves_the_old_login(logged_in, server, pumice):
    before = login_file().read_text()
    server.answers["tokens/"] = [(401, {"detail": "The token is unknown."})]

    result = pumice("login", input="wrong\n")

    assert result.exit_code == 1 and "The token is unknown." in result.stderr
    assert login_file().read_text() == before


def test_a_kept_token_goes_to_no_other_server(logged_in, server, pumice):
    other, asked = f"{server.url}/another", len(server.asked)

    for result in (pumice("jobs", env={"PUMICE_SERVER": other}), pumice("why", "lab/train", "--server", other)):
        assert result.exit_code == 1 and f"Your login is for {server.url}. {other} needs a token" in result.stderr
    assert len(server.asked) == asked


def test_a_damaged_login_is_named_and_can_be_replaced(logged_in, server, pumice):
    login_file().write_bytes(b"\xff{")

    assert f"{login_file()} is damaged" in pumice("jobs").stderr
    assert pumice("login", server.url, input="pum_abc\n").exit_code == pumice("jobs").exit_code == 0


@pytest.mark.parametrize(
    ("typed", "offered"), [("", ["lab/train"]), ("tr", ["train", "trial"]), ("lab/tri", ["lab/trial"])]
)
def test_job_names_are_completed(server, typed, offered):
    server.answers = {"jobs/": [page(job())], "past-jobs/": [page(job("trial")) if typed else page()]}
    command = main.get_command(None, "logs")

    found = command.params[0].shell_complete(command.make_context("logs", [], resilient_parsing=True), typed)

    assert [each.value for each in found] == offered


def test_completion_is_silent_when_the_server_is_away(server, monkeypatch):
    monkeypatch.setenv("PUMICE_SERVER", f"http://127.0.0.1:{free_port()}")
    command = main.get_command(None, "logs")

    assert command.params[0].shell_complete(command.make_context("logs", [], resilient_parsing=True), "t") == []


def test_the_help_begins_with_the_researchers_commands_and_each_gives_json(pumice):
    listed = [line.split()[0] for line in pumice("--help").stdout.partition("Run jobs:\n")[2].splitlines()[:3]]

    assert listed == ["login", "submit", "jobs"]
    assert all("--output [text|json]" in pumice(name, "--help").stdout for name in SECTIONS["Run jobs"])
    assert all(main.get_command(None, name).name == name for name in COMMANDS)


def test_they_load_no_django_numpy_or_engine(server):
    server.answers = {"jobs/": [page(job())], "jobs/lab/train/why/": [why()]}
    script = """
import sys
from controlplane.cli import SECTIONS, main
for words in (["--help"], *([name, "--help"] for name in SECTIONS["Run jobs"]), ["jobs"], ["why", "train"]):
    main(words, standalone_mode=False)
main.shell_complete(main.make_context("pumice", [], resilient_parsing=True), "")
print(*sys.modules)
"""
    env = environment(PUMICE_SERVER=server.url, PUMICE_TOKEN="t")

    output = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True, check=True).stdout

    modules = output.splitlines()[-1].split()
    assert "lab/train has started" in output
    assert not {"django", "numpy", "kubernetes", "celery", "requests", "yaml"} & set(modules)
    assert {each.split(".")[1] for each in modules if each.startswith("scheduler.")} == {"manifests"}
