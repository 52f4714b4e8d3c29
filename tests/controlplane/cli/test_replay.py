import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from controlplane.cli.replay import replay

EXAMPLES = Path(__file__).parents[3] / "examples"
JOBS, NODES, BEST_FIT = (str(EXAMPLES / f"replay-{name}") for name in ("jobs.csv", "nodes.csv", "best-fit.yaml"))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(trace, *arguments):
    return CliRunner().invoke(replay, [trace, "--nodes", NODES, *arguments])


def test_two_configs_side_by_side():
    result = run(JOBS, "--scheduler-config", "default", "--scheduler-config", BEST_FIT)

    assert result.stdout.startswith("60 jobs by their own times, on 8 nodes with 44 GPUs.")
    assert ["Jobs", "60", "60"] in map(str.split, result.stdout.splitlines())
    report = Path("pumice-replay.html").read_text()
    assert (report.count("<svg"), report.count("<polyline")) == (6, 12)


def test_the_fill_study_lists_every_pod_offered():
    Path("t.csv").write_text("name,gpus,gpu_model\nhalf,0.5,L4\n")

    document = json.loads(run("t.csv", "--fill", "0.5", "--seed", "3", "-o", "json").stdout)

    placements = document["placements"]
    assert sorted((each["node"], *each["cards"]) for each in placements[:24]) == sorted(
        [(f"l4-{node}", card) for node in range(3) for card in range(4)] * 2
    )
    assert placements[24:] == [{"pod": "half", "node": None, "cards": []}] * 20
    assert document["allocated_percent"] == pytest.approx(100 * 12 / 44)
    assert not Path("pumice-replay.html").exists()


def test_names_stay_text():
    Path("t.csv").write_text("name,submitted,duration,gpus,namespace\n<b>\x1b[2J,0,1,9,<i>\n")

    result = run("t.csv", "--report", "r.html")

    assert "  - <b>?[2J: " in result.stdout
    report = Path("r.html").read_text()
    assert "&lt;b&gt;" in report
    assert "<b>" not in report
    assert "<i>" not in report


def test_the_report_never_replaces_an_input():
    Path("t.csv").write_text(trace := "name,submitted,duration,gpus\na,0,1,1\n")

    result = run("t.csv", "--report", str(Path("t.csv").resolve()))

    assert "t.csv is an input" in result.stderr
    assert Path("t.csv").read_text() == trace


def test_options_that_do_nothing_get_a_note():
    Path("t.csv").write_text("name,submitted,duration,gpus\na,0,1,1\n")

    assert run("t.csv", "--seed", "0", "--days", "3", "-o", "json").stderr.splitlines() == [
        "Note: --seed does nothing without --fill or --failure-rate.",
        "Note: --days does nothing without the trace history.",
    ]
    assert run("t.csv", "--seed", "1", "--fill", "0.1", "-o", "json").stderr == ""


@pytest.mark.parametrize("end", ["", "\n"])
def test_an_open_quote_swallows_no_rows(end):
    Path("t.csv").write_text(f'name,gpus,notes\na,1,"two\nlines"\nb,1,"oops\nc,1,fine{end}')

    assert "t.csv: line 4: a quote is left open" in run("t.csv", "--fill", "1").stderr


def test_a_gpu_model_does_not_bind_a_pod_without_gpus():
    Path("t.csv").write_text("name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\ncpu,1,1,0,0,X\ngpu,1,1,1,1000,\n")

    placements = json.loads(run("t.csv", "--fill", "0.5", "-o", "json").stdout)["placements"]

    assert {each["pod"] for each in placements} == {"cpu", "gpu"}
    assert all(each["node"] for each in placements)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.csv"], "missing.csv: No such file"),
        ([JOBS, "--fill", "130"], "for 130%, write 1.3"),
        ([JOBS, "--fill", "nan"], "--fill is a ratio"),
        ([JOBS, "--report", "nowhere/r.html"], "there is no folder nowhere"),
        ([JOBS, *["--scheduler-config", "default"] * 3], "at most twice"),
    ],
)
def test_refusals(arguments, message):
    result = run(*arguments)

    assert result.exit_code
    assert message in result.stderr


def test_failures_come_from_a_file_or_at_a_rate():
    Path("t.csv").write_text("name,submitted,duration,gpus,pods,gpu_model\nring,0,10h,4,3,L4\n")
    Path("f.csv").write_text("\ufeffOutages\r\nNode;At;Duration\r\nl4-0;3600;\r\n")

    from_file = json.loads(run("t.csv", "--failures", "f.csv", "--downtime", "2h", "-o", "json").stdout)
    at_rate = [run("t.csv", "--failure-rate", "12", "--seed", "1", "-o", "json").stdout for _ in range(2)]

    assert (from_file["failures"], from_file["runs"][0]["started_s"]) == (1, 3 * 3600)
    assert from_file["stranded_gpu_hours"] == pytest.approx(8 * 330 / 3600)
    assert at_rate[0] == at_rate[1]
    assert json.loads(at_rate[0])["failures"] > 0


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--failures", "f.csv"], "line 2: node is 'l4-9'; write the name of one of the nodes"),
        (["--failure-rate", "1e9"], "more than 100,000 failures"),
        (["--failure-rate", "nan"], "--failure-rate"),
        (["--failure-rate", "1", "--downtime", "soon"], "'soon' is not a duration"),
        (["--failure-rate", "1", "--fill", "1"], "--fill ignores times"),
    ],
)
def test_bad_failures_are_named(arguments, told):
    Path("f.csv").write_text("node,at\nl4-9,0\n")

    result = run(JOBS, *arguments)

    assert result.exit_code != 0
    assert told in result.output
