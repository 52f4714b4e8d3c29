import gzip
import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from click.testing import CliRunner

from controlplane.cli.replay import replay
from controlplane.inputs.documents import InputError
from controlplane.offline.replay.fleets import read_fleet
from controlplane.offline.replay.sacct import FORMAT, read_sacct
from controlplane.offline.replay.sources import read_jobs
from scheduler.replay.trace import Needs, TraceJob
from tests.support.builders import queue, typed

SWF = """; Version: 2.2
; MaxNodes: 2
; MaxProcs: 8
;
1  0   5 100  8 -1 -1  8 200 -1 1  7 1 -1 -1 -1 -1 -1
2 10 500  90  5 -1 -1 -1  60 -1 0  8 1 -1 -1 -1 -1 -1
3 20  30  -1 -1 -1 -1  4  60 -1 5  8 1 -1 -1 -1 -1 -1
4 30  -1 4.5  1 -1 -1  1  -1 -1 5 -1 1 -1 -1 -1 -1 -1
4 30  -1   2  1 -1 -1  1  -1 -1 2 -1 1 -1 -1 -1 -1 -1
"""
HEADER = FORMAT.replace(",", "|")
DAY = "1970-01-02T00"
TRES = "billing=9,cpu=16,gres/gpu:a100=8,gres/gpu=8,gres/gpumem=9G,mem=62.50G,node=2"
TRAIN = f"7_1|ann|lab|gpu|COMPLETED|{DAY}:00:00|{DAY}:01:00|{DAY}:03:00|Unknown|1-02:00:05|2-00:00:00|2|{TRES}"
JOB = TraceJob("7_1", Needs(8000, 32000 * 2**20, 4, models=("NVIDIA-A100",)), 86460, 93605, 2, namespace="lab")
JOB = replace(JOB, user="ann", limit=172800, logged_wait=120)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("n.csv").write_text("name,gpus,cpus,memory_gib,gpu_model,count\na,4,64,512,NVIDIA-A100,2\nl,4,64,512,L4,1")


def read(content, nodes=Path("n.csv"), name="log"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_jobs(Path(name), nodes, timed=True)


@pytest.mark.parametrize("content", [SWF, "\ufeff" + SWF.replace("\n", "\r\n"), gzip.compress(SWF.encode())])
def test_a_standard_workload_brings_its_nodes(content):
    log = read(content, nodes=None)

    assert [each.gpus for each in log.fleet.machines] == [4, 4]
    assert log.jobs == [
        TraceJob("1", Needs(cards=4), 0, 100, 2, namespace="u7", user="u7", limit=200, logged_wait=5),
        TraceJob("2", Needs(cards=3), 10, 90, 2, namespace="u8", user="u8", limit=60, logged_wait=500),
        TraceJob("4", Needs(cards=1), 30, 4.5, cut_short=True),
    ]
    assert list(log.notes()) == [
        "Left out: 1 that never started; 1 that told of only a part of a job.",
        "For 1 job, the GPUs were rounded up to the same number on each node.",
    ]


def test_the_logs_own_waits_stand_beside_the_replays():
    Path("log").write_text(SWF)

    document = json.loads(CliRunner().invoke(replay, ["log", "-o", "json"]).stdout)
    text = CliRunner().invoke(replay, ["log"]).stdout

    assert [(run["started_s"], run["ended_s"]) for run in document["runs"]] == [(0, 100), (100, 160), (100, 104.5)]
    assert (document["timed_out"], document["longest_wait_s"], document["large_wait_s"]) == (1, 90, 45)
    assert document["slowdown"] == pytest.approx((1 + 150 / 60 + 74.5 / 10) / 3)
    assert document["logged"].items() >= {"jobs": 2, "longest_wait_s": 500, "large_wait_s": 252.5}.items()
    assert document["left_out"]["never started"] == 1
    assert re.search("Longest wait +90 seconds +8.3 minutes", text)
    assert "Left out: 1 that never started" in Path("pumice-replay.html").read_text()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(f"{HEADER}\n{TRAIN}\n", id="parsable2"),
        pytest.param(f"{HEADER}|\r\n{TRAIN}|\r\n", id="parsable"),
        pytest.param(f'JobName|{HEADER}\n"a|b|{TRAIN}\n', id="a quote and a bar in a name"),
        pytest.param(f"{HEADER}\n{TRAIN.replace('|1-02', '|0-01')}\n{HEADER}\n{TRAIN}\n", id="two exports"),
        pytest.param(f"{HEADER}\n{TRAIN}\n".replace("|", ";"), id="from a spreadsheet"),
        pytest.param(f"{HEADER.replace('Alloc', 'Req')}\n{TRAIN.replace(',gres/gpu=8', '')}", id="only typed GPUs"),
        pytest.param(f"{HEADER}\n{TRAIN.replace(',node=2', '').replace('62.50G', '64000')}", id="NNodes and MiB"),
        pytest.param(
            f"JobIDRaw|User|Account|Submit|Start|ElapsedRaw|TimelimitRaw|AllocTRES\n7_1|ann|lab|86460|86580|93605|2880|{TRES}",
            id="raw",
        ),
    ],
)
def test_sacct_as_people_save_it(content):
    assert read(content).jobs == [JOB]


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("2-00:00:00", "UNLIMITED", {"limit": None}),
        ("2-00:00:00", "Partition_Limit", {"limit": None}),
        ("2-00:00:00", "30:00", {"limit": 1800}),
        ("COMPLETED", "CANCELLED by 1000", {"cut_short": True}),
        ("COMPLETED", "RUNNING", {"cut_short": True}),
        ("COMPLETED", "TIMEOUT", {}),
        (f"{DAY}:01:00", "Unknown", {"submitted": 86400, "logged_wait": 180}),
        ("a100", "a10", {"needs": replace(JOB.needs, models=())}),
    ],
)
def test_saccts_words(old, new, differs):
    assert read(f"{HEADER}\n{TRAIN.replace(old, new)}").jobs == [replace(JOB, **differs)]


def test_sacct_says_what_it_leaves_out():
    step = TRAIN.replace("7_1", "7_1.batch")
    waiting = f"7_[2-9%2]|ann|lab|gpu|PENDING|{DAY}:00:00|Unknown|Unknown|Unknown|00:00:00|Partition_Limit|2|"
    cancelled = f"8|ann|lab|gpu|CANCELLED by 0|{DAY}:00:00|{DAY}:00:00|None|{DAY}:09:00|00:00:00|01:00:00|1|"

    log = read("\n".join([HEADER, TRAIN, step, waiting, cancelled]))

    assert list(log.notes()) == ["Left out: 2 that never started; 1 that told of a job's step."]


@pytest.mark.parametrize(("defined", "chosen"), [(["lab", "gpu"], "lab"), (["gpu"], "gpu"), (["other"], "default")])
def test_a_job_takes_the_queue_that_is_named_as_its_account_or_partition(defined, chosen):
    fleet = replace(read_fleet(Path("n.csv")), queues=tuple(typed(queue(name)) for name in defined))

    assert read_sacct(Path("log"), f"{HEADER}\n{TRAIN}", fleet).jobs[0].queue == chosen


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (SWF + "5 40 0 10\n", "line 10: it has 4 fields"),
        (SWF.replace("4.5", "nan"), "line 8: field 4 (run time) is 'nan'"),
        (SWF.replace("  8 200", " 9999999 200"), "line 5: the jobs have more than 500,000 pods"),
        (gzip.compress(SWF.encode())[:40], "the gzip file is damaged"),
        ("JobID    JobName  State\n-----    -------  -----\n", "run sacct with --parsable2"),
        ("JobID|JobName|State\n1|a|FAILED", "line 1: no column is named submit, start, elapsed, alloctres; run"),
        (f"{HEADER}\n{TRAIN[:40]}", "line 2: it has 6 fields, and the header has 13"),
        (f"{HEADER}\n{TRAIN.replace('1-02:00:05', 'long')}", "line 2: elapsed is 'long'"),
        (f"{HEADER}\n{TRAIN.replace('gpu=8', 'gpu=x')}", "'x' is not an amount"),
        (f"{HEADER}\n{TRAIN.replace(f'{DAY}:03:00', 'Ystday 12:00')}", "line 2: start is 'Ystday 12:00'"),
        (f"{HEADER}\n{TRAIN.replace('7_1', '7.0')}", "no job to replay. Left out: 1 that told of a job's step."),
    ],
    ids=lambda value: value[-30:] if isinstance(value, str) else "gzip",
)
def test_bad_logs_are_refused_by_line_and_cause(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read(content)


@pytest.mark.parametrize("content", [SWF.replace("Max", "Most"), SWF.replace(": 8", ": 800"), f"{HEADER}\n{TRAIN}"])
def test_some_logs_need_nodes(content):
    with pytest.raises(InputError, match="give --nodes"):
        read(content, nodes=None)


def test_a_plain_trace_has_limits():
    header = "name,submitted,duration,gpus,time_limit\n"

    assert [job.limit for job in read(f"{header}a,0,1,1,90\nb,0,1,1,3d\nc,0,1,1,").jobs] == [90, 259200, None]
    with pytest.raises(InputError, match="line 2: time_limit is '0'"):
        read(f"{header}a,0,1,1,0")
