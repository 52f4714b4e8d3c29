"""Configs and manifests as people have them."""

from pathlib import Path

import pytest
from click.testing import CliRunner

from controlplane.cli.simulate import simulate
from controlplane.inputs.files import load_scheduler_config, read_documents
from controlplane.offline.replay.tables import TraceTable
from controlplane.runtime.configs.config_file import ConfigFile
from scheduler.engine.config import parse_config
from scheduler.manifests.codec import convert
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.validation import job_problems

FILES = Path(__file__).parent / "files"


@pytest.mark.parametrize(
    ("name", "inert"),
    [
        ("job-starving-off", []),
        ("job-cache-off", []),
        ("old-switches-off", ["predicate.GPUSharingEnable", "predicate.GPUNumberEnable"]),
        ("vnpu-init-params", ["init-params", "deviceshare.AscendMindClusterVNPUEnable"]),
        ("volume-binding", ["volumebinding.weight"]),
    ],
)
def test_a_config_loads_and_what_does_nothing_is_said_once(name, inert, caplog):
    path = FILES / f"{name}.conf"

    ConfigFile(path).reload()
    result = CliRunner().invoke(simulate, [str(FILES / "clock-argument.yaml"), "--scheduler-config", str(path)])

    assert result.exit_code == 0
    for said in (caplog.messages, result.stderr.splitlines()):
        assert [each.partition(" does nothing")[0].split()[-1] for each in said] == inert


def test_every_section_reaches_the_worker_and_the_snapshot():
    loaded = ConfigFile(FILES / "job-cache-off.conf").config

    assert not loaded.job_cache.enabled
    assert not parse_config(loaded.document).job_cache.enabled
    assert load_scheduler_config(None).job_cache.enabled


def test_a_time_of_day_is_text():
    [job] = read_documents(FILES / "clock-argument.yaml")

    assert job["spec"]["tasks"][0]["template"]["spec"]["containers"][0]["args"] == ["--time", "12:00:00"]


def test_a_volume_with_no_claim_is_told_so():
    [job] = read_documents(FILES / "volume-with-no-claim.yaml")

    assert [each.problem for each in job_problems(convert(job, Job))] == [
        "it has no claim; give either a volumeClaim or a volumeClaimName"
    ]


def test_a_name_is_the_same_however_its_accents_are_saved(tmp_path):
    (path := tmp_path / "trace.csv").write_text("name,team\na,\u00e9quipe\nb,e\u0301quipe\n", encoding="utf-8")

    assert [row.text("team") for row in TraceTable(path, ["name", "team"], {}).rows(2)] == ["\u00e9quipe"] * 2
