"""Volcano's --scheduler-name, --node-selector and --default-queue."""

import json

import pytest
import yaml
from click.testing import CliRunner

from controlplane.admission import Admission
from controlplane.admission.guards.pod_quota import is_foreign
from controlplane.admission.registration import CONFIGURATION_NAME, register
from controlplane.answers.encoding import SnapshotHeader
from controlplane.answers.reader import Replica
from controlplane.cli.doctor.flags import check_flags
from controlplane.cli.simulate import simulate
from controlplane.cluster.scope import use_scope
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from controlplane.tasks.publishing.snapshot import SnapshotWriter
from scheduler.engine.config import DEFAULT
from scheduler.engine.live import Engine
from scheduler.manifests import kinds
from scheduler.manifests.scope import USUAL_SCOPE, Scope
from tests.support.builders import GPU, NOW, config, node, pod, queue, typed, volcano_job
from tests.support.explained import create, synced_cache
from tests.support.waiting import eventually

SCOPE = Scope(("batch", "volcano"), (("role", "train"), ("role", "serve")), "lab")
FLAGS = ["--scheduler-name=batch", "--scheduler-name=volcano", "--node-selector=role:train,role:serve"]
FLAGS += ["--default-queue", "lab"]
NODES = [node("a", labels={"role": "web"}), node("b", labels={"role": "serve"})]


def test_simulate_takes_the_flags(tmp_path):
    pods = [pod(name, gpus=2, schedulerName=name) for name in ("batch", "volcano", "other")]
    objects = [*NODES, queue("lab", capability={GPU: 4}), *pods, volcano_job("zz", gpus=8)]
    (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(objects))

    said = json.loads(CliRunner().invoke(simulate, [str(tmp_path), "-o", "json", *FLAGS]).stdout)

    assert list(said["pods"].values()) == ["b", None, "b", None]
    assert "lab" in said["jobs"]["default/zz"]["reasons"][0]["message"]


@pytest.mark.parametrize("flag", ["--node-selector=role=train", "--default-queue=root", "--scheduler-name=A b"])
def test_a_bad_value_is_refused(flag):
    result = CliRunner().invoke(simulate, ["-", flag])

    assert (result.exit_code, flag.partition("=")[0] in result.output) == (2, True)


def test_a_node_comes_and_goes_with_its_label_and_its_pods_are_no_part_of_the_totals():
    state = Engine(config(), scope=SCOPE).state
    for each in (pod("p", gpus=3, on="a", schedulerName="other"), *NODES):
        state.put(typed(each))

    for role, has, used in (("web", 8, 0), ("train", 16, 3), ("web", 8, 0)):
        state.put(typed(node("a", labels={"role": role})))
        assert [each[GPU] for each in state.nodes.totals()] == [has, used]


def test_a_worker_and_admission_serve_that_scope(sandbox):
    use_scope(SCOPE)
    create(sandbox, NODES, pod("lone", schedulerName="batch"), volcano_job("j"))
    runtime = Runtime(sandbox, identity="w", config_file=ConfigFile(None))
    runtime.start()
    try:
        eventually(lambda: len(sandbox.list(kinds.POD).items) == 2)
        for name in ("lone", "j-w-0"):
            assert eventually(lambda name=name: sandbox.get(kinds.POD, "default", name)["spec"].get("nodeName")) == "b"
        eventually(lambda: sandbox.get(kinds.QUEUE, "", "lab")["status"].get("running") == 2)
    finally:
        runtime.stop()

    assert sandbox.get(kinds.POD, "default", "j-w-0")["spec"]["schedulerName"] == "batch"
    assert Admission(sandbox).review(kinds.JOB, "CREATE", volcano_job("k"), None)["spec"]["schedulerName"] == "batch"


@pytest.mark.django_db
def test_the_snapshot_carries_it(sandbox):
    create(sandbox, NODES)
    with synced_cache(sandbox) as cache:
        writer = SnapshotWriter(cache, lambda: SnapshotHeader(DEFAULT, scope=SCOPE))
        writer.flush(lambda: True)
        writer.close()
    replica = Replica()
    replica.catch_up()

    assert list(replica.world(NOW).state.nodes.records) == ["b"]


@pytest.mark.parametrize("args", [FLAGS, ["sh", "-c", f"vc-scheduler {' '.join(FLAGS)} 2>&1"]])
def test_doctor_compares_them_with_volcanos(sandbox, args):
    metadata = {"name": "volcano-scheduler", "namespace": "default", "labels": {"app": "volcano-scheduler"}}
    template = {"spec": {"containers": [{"name": "main", "args": args}]}}
    sandbox.create(kinds.DEPLOYMENT, {"metadata": metadata, "spec": {"template": template}})

    assert [
        note.action.removesuffix(" to doctor and to every role.") for note in check_flags(sandbox, USUAL_SCOPE)
    ] == [
        "Give --scheduler-name=batch --scheduler-name=volcano",
        "Give --node-selector=role:train --node-selector=role:serve",
        "Give --default-queue=lab",
    ]
    assert next(check_flags(sandbox, SCOPE)).level == "ok"


def test_a_pod_of_any_of_those_names_does_not_go_around_the_scheduler(sandbox):
    use_scope(SCOPE)

    register(sandbox, "https://pumice.example:8443", b"ca", "secret")

    assert 'schedulerName in ["batch", "volcano"]' in str(
        sandbox.get(kinds.VALIDATING_WEBHOOKS, "", CONFIGURATION_NAME)
    )
    assert [is_foreign(typed(pod("p", schedulerName=name))) for name in ("batch", "other")] == [False, True]
