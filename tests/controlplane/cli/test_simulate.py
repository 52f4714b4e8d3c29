import csv
import json
from collections import Counter

import pytest
import yaml
from click.testing import CliRunner

from controlplane.cli.simulate import simulate
from tests.support.builders import GPU, flatten, gang, node, pod, queue, volcano_job
from tests.support.paths import ROOT, UPSTREAM, needs_upstream

TRACE = UPSTREAM / "alibaba-gpu-v2023"
CLUSTER = flatten(
    [
        node("n"),
        queue("lab", capability={GPU: 4}),
        volcano_job("first", 2, gpus=2, queue="lab"),
        volcano_job("second", gpus=2, queue="lab"),
        pod("lone", gpus=1),
    ]
)


@pytest.fixture
def run(tmp_path):
    def run(text, *flags):
        (tmp_path / "in.yaml").write_text(text)
        return CliRunner().invoke(simulate, [str(tmp_path / "in.yaml"), *flags], catch_exceptions=False)

    return run


@pytest.mark.parametrize(
    "text",
    [
        yaml.safe_dump_all(CLUSTER),
        yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": CLUSTER}),
        json.dumps(CLUSTER),
        yaml.safe_dump_all(
            [{"apiVersion": "v1", "kind": "NodeList", "items": [{**CLUSTER[0], "kind": "Node"}]}, *CLUSTER[1:]]
        ),
    ],
    ids=["documents", "kubectl list", "json", "typed list"],
)
def test_jobs_run_or_wait_with_a_reason(run, text):
    result = json.loads(run(text, "--output", "json").stdout)

    placed = {"default/first-w-0": "n", "default/first-w-1": "n", "default/lone": "n"}
    assert result["pods"] == {**placed, "default/second-w-0": None}
    assert result["jobs"]["default/lone"] == {"phase": "Running", "reasons": [], "remedies": []}
    assert result["jobs"]["default/second"]["phase"] == "Pending"
    assert result["jobs"]["default/second"]["reasons"][0]["code"] == "QueueLimit"


def test_the_example_reads_well():
    result = CliRunner().invoke(simulate, [str(ROOT / "examples/two-teams.yaml")])

    assert "Insufficient quota in queue vision" in result.stdout
    assert result.stdout.endswith("pods placed, on 2 nodes.\n")


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (
            node("n", memory="16GB"),
            "in.yaml: Node n: status.allocatable.memory: '16GB' is not a quantity; did you mean 16Gi",
        ),
        (pod("p", cpu="two"), "in.yaml: Pod default/p: spec.containers[0].resources.requests.cpu: 'two'"),
        (
            gang("g", spec={"minTaskMember": 3})[0],
            "in.yaml: PodGroup default/g: spec.minTaskMember: expected a mapping, not a whole number",
        ),
        (volcano_job("j", 10**6), "in.yaml: Job default/j: spec.tasks"),
        ({"kind": "Node"}, "in.yaml: document 1: apiVersion is missing"),
        ({"apiVersion": "v1", "kind": "node"}, "did you mean v1 Node"),
        ({"apiVersion": "v1", "kind": "Node"}, "Node in document 1: metadata.name"),
        ([node("n"), node("n", gpus=1)], "Node n is defined twice"),
        ("hello", "expected a Kubernetes object"),
    ],
)
def test_a_malformed_manifest_names_the_file_object_and_field(run, document, message):
    result = run(yaml.safe_dump(document))

    assert result.exit_code == 1
    assert message in result.stderr


def test_a_bad_config_names_its_file(run, tmp_path):
    conf = {"kind": "ConfigMap", "data": {"volcano-scheduler.conf": "actions: alocate"}}
    (tmp_path / "map.yaml").write_text(yaml.safe_dump(conf))

    assert "map.yaml: actions: unknown action" in run("", "--scheduler-config", str(tmp_path / "map.yaml")).stderr


@needs_upstream
def test_a_production_trace_is_packed_without_overcommitting_a_node(run):
    def rows(name):
        return {row.get("sn") or row["name"]: row for row in csv.DictReader((TRACE / name).read_text().splitlines())}

    def size(row):
        return {
            "cpu": f"{row['cpu_milli']}m",
            "memory": f"{row['memory_mib']}Mi",
            "gpus": row.get("gpu") or row["num_gpu"],
        }

    hosts = rows("openb_node_list_gpu_node.csv")
    pods = {name: row for name, row in rows("openb_pod_list_default.csv").items() if row["gpu_milli"] == "1000"}
    documents = [node(name, **size(row)) for name, row in hosts.items()]
    documents += [pod(name, **size(row)) for name, row in pods.items()]

    placed = json.loads(run(json.dumps(documents), "--output", "json").stdout)["pods"]

    used = Counter()
    for name, row in pods.items():
        for column in ("cpu_milli", "memory_mib", "num_gpu"):
            used[placed[f"default/{name}"], column] += int(row[column])
    assert all(
        amount <= int(hosts[host][column.removeprefix("num_")]) for (host, column), amount in used.items() if host
    )
    assert sum(map(bool, placed.values())) >= 0.99 * len(pods)
