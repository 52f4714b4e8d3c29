"""`pumice why`, on the sandbox and on a stub of the API, and the remedies of `pumice simulate`."""

import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import pytest
from click.testing import CliRunner

from controlplane.cli.client.answers import Why
from controlplane.cli.client.why import why
from controlplane.cli.client.why_text import lines_of
from controlplane.cli.simulate import simulate
from controlplane.cluster import kubernetes
from controlplane.offline import simulation
from scheduler.manifests.kinds import JOB
from scheduler.manifests.merging import merged
from tests.support.builders import GPU, flatten, node, queue, volcano_job
from tests.support.explained import create
from tests.support.tools import free_port

CLUSTER = flatten([node("n"), queue("lab", capability={GPU: 4}), volcano_job("big", gpus=6, queue="lab")])


def run(command, *words, **options):
    env = dict.fromkeys(("PUMICE_TOKEN", "PUMICE_SERVER", "PUMICE_KUBECONFIG"))
    return CliRunner(env=env).invoke(command, words, catch_exceptions=False, **options)


def simulated(documents, *flags):
    result = run(simulate, "-", "-o", "json", *flags, input=json.dumps(documents))
    return json.loads(result.stdout), result.stderr


@pytest.fixture(autouse=True)
def lab(sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    create(sandbox, CLUSTER)
    monkeypatch.setattr(kubernetes, "KubernetesCluster", lambda kubeconfig: sandbox)
    monkeypatch.setattr(sandbox, "close", lambda: None)


@pytest.fixture
def api():
    """Gives its `answer` to every request, and keeps the requests."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.asked.append((self.path, self.headers["Authorization"]))
            self.send_response(server.answer[0])
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(server.answer[1].encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.flags = [], ("--server", f"http://127.0.0.1:{server.server_port}", "--token", "t")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_from_a_cluster_it_gives_the_reasons_and_remedies_of_simulate():
    found, (expected, _) = json.loads(run(why, "big", "-o", "json").stdout), simulated(CLUSTER)

    for part in ("reasons", "remedies"):
        wanted = expected["jobs"]["default/big"][part]
        assert wanted and [{key: each[key] for key in wanted[0]} for each in found[part]] == wanted


def test_from_a_cluster_a_failed_job_is_told_as_failed(sandbox):
    state = {"phase": "Failed", "message": "0 of 1 pods succeeded."}
    sandbox.patch(JOB, "default", "big", {"status": {"state": state}}, status=True)

    assert run(why, "big").stdout.splitlines()[:2] == ["default/big has failed.", "  0 of 1 pods succeeded."]
    assert json.loads(run(why, "big", "-o", "json").stdout)["outcome"]["kind"] == "failed"


def test_the_api_and_the_cluster_are_told_in_the_same_words(api):
    api.answer = 200, run(why, "big", "-o", "json").stdout

    direct, asked = (run(why, "default/big", *flags).stdout.splitlines() for flags in ((), api.flags))

    assert direct[0] == "default/big can never run here as written." and direct[2:] == asked[2:]
    assert any(line.lstrip().startswith("kubectl patch queues") for line in asked)
    assert api.asked == [("/api/v1/jobs/default/big/why/", "Bearer t")]


@pytest.mark.parametrize(
    ("minutes", "words"),
    [
        ((5, 10, 200), "Expected to start in about 10 min (5 min to 3 h 20 min)."),
        ((5, 10, None), "Expected to start in about 10 min, or later."),
        ((None, None, None), "Its start is unknown."),
    ],
)
def test_the_expected_start_is_a_range(minutes, words):
    now = datetime.now(UTC)
    times = [each and now + timedelta(minutes=each) for each in minutes]
    start = dict(zip(("earliest", "likely", "latest"), times, strict=True), basis="Because\x1b[2J.")
    answer = msgspec.convert(json.loads(run(why, "big", "-o", "json").stdout) | {"expected_start": start}, Why)

    assert f"  {words} Because?[2J." in lines_of(answer, now, 100)


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        ((404, '{"detail": "There is no job big."}'), "There is no job big."),
        ((302, ""), "answered 302"),
        ((200, "<html>"), "not as Pumice's API does"),
        ((200, "{}"), "not one that this version of Pumice knows"),
    ],
)
def test_any_other_answer_is_a_plain_error(api, answer, words):
    api.answer = answer

    result = run(why, "default/big", *api.flags)

    assert (result.exit_code, len(api.asked)) == (1, 1) and words in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["missing"], "There is no job missing in namespace default."),
        (["a/b/c"], "NAMESPACE/NAME"),
        (["a/b", "-n", "c"], "names the namespace a"),
        (["big", "--server", "pumice"], "https://HOST"),
        (["big", "--server", "http://127.0.0.1:{port}"], "needs a token"),
        (["big", "--server", "http://127.0.0.1:{port}", "--token", "t"], "Cannot reach"),
    ],
)
def test_a_bad_call_names_its_cause(flags, words):
    result = run(why, *(each.format(port=free_port()) for each in flags))

    assert result.exit_code and words in result.stderr


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"obstacle": "It would delete the volumes."}, "It would delete the volumes."),
        ({"action": "apply", "id": "f00"}, "You can apply it on the job's page, or over REST as remedy f00."),
        ({"action": "request"}, "You can request the quota"),
    ],
)
def test_a_remedy_says_what_the_asker_can_do_before_its_commands(fields, words):
    found = json.loads(run(why, "big", "-o", "json").stdout)
    answer = msgspec.convert(found | {"remedies": [found["remedies"][0] | fields]}, Why)

    assert words in "\n".join(lines_of(answer, datetime.now(UTC), 100)).partition("kubectl")[0]


def test_a_suspended_job_is_not_told_that_it_can_never_run():
    suspended = volcano_job("rest", gpus=1) | {"status": {"state": {"phase": "Aborted"}}}
    reasons = simulated([node("n"), suspended])[0]["jobs"]["default/rest"]["reasons"]
    reasons = [{"stage": "suspended", "title": "", "summary": "", "permanent": True} | each for each in reasons]
    answer = msgspec.convert(json.loads(run(why, "big", "-o", "json").stdout) | {"reasons": reasons}, Why)

    assert "default/big is suspended." in next(lines_of(answer, datetime.now(UTC), 100))
    without_remedies = msgspec.structs.replace(answer, remedies=[])
    assert "What would start it" not in "".join(lines_of(without_remedies, datetime.now(UTC), 100))


def test_a_simulated_remedy_applied_to_the_input_starts_the_job():
    remedies = simulated(CLUSTER)[0]["jobs"]["default/big"]["remedies"]

    assert len(remedies) == 2
    for remedy in remedies:
        merges = {(each["kind"], each["name"]): each["merge"] for each in remedy["patches"]}
        edited = [merged(each, merges.get((each["kind"], each["metadata"]["name"]), {})) for each in CLUSTER]
        assert simulated(edited)[0]["pods"] == {"default/big-w-0": "n"}


def test_a_simulated_job_that_is_suspended_says_so():
    suspended = volcano_job("rest", gpus=1) | {"status": {"state": {"phase": "Aborted"}}}

    job = simulated([node("n"), suspended])[0]["jobs"]["default/rest"]

    assert (job["reasons"][0]["code"], job["remedies"][0]["message"]) == ("Suspended", "Resume the job.")


@pytest.mark.parametrize(("flags", "searched"), [((), 1), (("--remedies", "2"), 2), (("--remedies", "0"), 0)])
def test_a_large_input_gets_remedies_within_a_budget(monkeypatch, flags, searched):
    monkeypatch.setattr(simulation, "REMEDY_BUDGET", 4)

    result, notes = simulated([*CLUSTER, volcano_job("bigger", gpus=7, queue="lab")], *flags)

    assert sum(bool(job["remedies"]) for job in result["jobs"].values()) == searched
    assert ("no remedies were sought for 1 job" in notes) == (not flags)
