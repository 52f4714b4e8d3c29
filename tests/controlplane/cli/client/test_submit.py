import json
import shlex

import pytest

from tests.support.rest_answers import job, outcome, page, reason, why

FLAGS = ("submit", "--name", "train", "--image", "busybox")
MANIFEST = "kind: Job\r\nmetadata: {name: train, labels: {a: b}}\r\n"


@pytest.fixture(autouse=True)
def accepting(server):
    server.answers = {route: [job(manifest={"metadata": {"name": "train"}})] for route in ("simple-jobs/", "jobs/")}


def test_the_words_of_a_command_reach_the_program_as_they_are(server, pumice):
    words = ["python", "a b.py", "--gpus", "3", "--", "it's $HOME", ""]

    result = pumice(*FLAGS, "--gpus", "8", "--pods", "4", "--model", "H100", "--", *words)

    sent = server.asked[0].body
    assert result.exit_code == 0 and "Submitted lab/train" in result.stdout
    assert shlex.split(sent.pop("command")) == words
    assert sent == {"name": "train", "image": "busybox", "gpus": 8, "replicas": 4, "gpu_model": "H100"}


@pytest.mark.parametrize(
    ("typed", "sent"),
    [("4h", "4h"), ("04:00:00", "4h"), ("30:15", "30m15s"), ("1-12", "36h"), ("2-00:30", "48h30m"), ("60", "60")],
)
def test_slurms_times_are_understood(server, pumice, typed, sent):
    pumice(*FLAGS, "--time", typed)

    assert server.asked[0].body["time_limit"] == sent


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_manifest_is_read_as_people_save_it(server, pumice, encoding):
    assert pumice("submit", "-", "-n", "lab", "-l", "c=d", input=MANIFEST.encode(encoding)).exit_code == 0
    assert server.asked[0].body["metadata"] == {"name": "train", "namespace": "lab", "labels": {"a": "b", "c": "d"}}


@pytest.mark.parametrize(
    ("words", "text", "cause"),
    [
        (["submit"], "", "Give a FILE, or --name and --image"),
        (["submit", "nowhere.yaml"], "", "Cannot read nowhere.yaml"),
        (["submit", "-"], "a: [", "standard input: line"),
        (["submit", "-"], "#!/bin/bash\n#SBATCH -N 2\nsrun x", "it is a script"),
        (["submit", "-"], "a: 1\n---\nb: 2", "one Volcano Job"),
        (["submit", "-"], "#" * 300_000, "256 KiB"),
        (["submit", "-", "-n", "a"], "metadata: {namespace: b}", "names the namespace b"),
        (["submit", "-", "--gpus", "2"], MANIFEST, "Set --gpus in the manifest"),
        ([*FLAGS, "python", "x.py", "--gpus", "2"], "", "Put -- before the command"),
        ([*FLAGS, "python", "--lr", "2"], "", "put -- before the command"),
        ([*FLAGS, "--wait", "--dry-run"], "", "Give one of them"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_call_names_its_cause_and_sends_nothing(server, pumice, words, text, cause):
    result = pumice(*words, input=text)

    assert result.exit_code and cause in result.stderr and server.asked == []


def test_a_refusal_names_the_flags(server, pumice):
    fields = {"replicas": ["Too few."], "metadata.name": ["Taken."]}
    server.answers["simple-jobs/"] = [(400, {"detail": "", "fields": fields})]

    assert pumice(*FLAGS).stderr == "Error: --pods: Too few.\n--name: Taken.\n"


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_submission_that_may_have_arrived_is_not_sent_twice(server, pumice, flags):
    server.answers["simple-jobs/"] = [(504, "A proxy's page")]

    result = pumice(*FLAGS, *flags)

    assert (result.exit_code, len(server.asked)) == (1, 1) and ("may have acted" in result.stderr) == (not flags)


def test_a_job_that_waits_is_told_why(server, pumice):
    server.answers["simple-jobs/"] = [(429, {"detail": "Slow down."}), job(state="waiting")]
    server.answers["jobs/lab/train/why/"] = [why(starts=False, reasons=[reason("The quota is full.")])]

    assert "It waits.\n  The quota is full.\n" in pumice(*FLAGS).stdout


def test_a_submitted_job_is_no_failure_when_why_has_no_answer(server, pumice):
    server.answers |= {"simple-jobs/": [job(state="waiting")], "jobs/lab/train/why/": [(503, {"detail": "Busy."})]}

    result = pumice(*FLAGS, "-o", "json")

    assert result.exit_code == 0 and json.loads(result.stdout)["why"] is None and "Busy." in result.stderr


@pytest.mark.parametrize(("never", "status"), [(False, 0), (True, 1)])
def test_a_dry_run_asks_what_if(server, pumice, never, status):
    evicts = [{"namespace": "", "name": "", "pods": 2}]
    server.answers["what-if/"] = [{"submitted": [why(starts=not never, never=never)], "evicts": evicts}]

    result = pumice(*FLAGS, "--dry-run", "-l", "a=b")

    assert [each.query for each in server.asked] == [{"dry_run": "true"}, {"dry_run": "true"}, {}]
    assert result.exit_code == status and "would evict 2 pods of 1 other job" in result.stdout


@pytest.mark.parametrize(
    ("state", "end", "status"),
    [
        ("succeeded", outcome("completed"), 0),
        ("failed", outcome(exit_code=137), 137),
        ("terminated", outcome("cancelled"), 1),
    ],
)
def test_waiting_ends_with_the_jobs_own_status(server, pumice, state, end, status):
    server.answers["jobs/lab/train/"] = [job(), job(state=state), job(state=state, outcome=end)]

    result = pumice(*FLAGS, "--wait")

    assert result.exit_code == status and end["message"] in result.stdout


def test_waiting_is_not_fooled_by_a_later_job_of_the_same_name(server, pumice):
    server.answers["jobs/lab/train/"] = [job(state="succeeded", uid="another", outcome=outcome("completed"))]
    server.answers["past-jobs/uid-train/"] = [job(deleted=True, outcome=outcome("deleted"))]

    result = pumice(*FLAGS, "--wait")

    assert result.exit_code == 1 and "lab/train was deleted." in result.stdout


def test_a_bare_name_is_looked_up_and_never_guessed(server, pumice):
    server.answers["jobs/"] = [page(job(), job(namespace="other")), page(job("train-1"))]
    server.answers |= {"past-jobs/": [page(job())], "jobs/lab/train/rerun/": [job("train-r2")]}

    assert "Write one of: lab/train, other/train" in pumice("rerun", "train").stderr
    assert "Submitted lab/train-r2" in pumice("rerun", "train").stdout
