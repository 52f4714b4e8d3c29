import json
import shlex
import subprocess
from base64 import b64decode
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scheduler.manifests.meta import ManifestError
from scheduler.workloads.jobs import pod_name, with_defaults
from scheduler.workloads.plugins import PLUGINS, apply_plugins, plugin_objects, plugin_problems
from scheduler.workloads.plugins.base import MAX_BYTES
from scheduler.workloads.plugins.flags import parse_flags
from scheduler.workloads.plugins.hosts import host_count, hosts, hosts_length
from scheduler.workloads.volumes import claims_of
from tests.support.submissions import pod_spec, stored_job, task

DEFAULTS = {"name": "x", "port": 1, "on": False}
INIT = [{"name": "init", "image": "busybox"}]


def job(plugins, *tasks, **spec):
    return with_defaults(stored_job(*(tasks or [task("master", 1), task("worker", 2)]), plugins=plugins, **spec))


def pod(job, name, index=0):
    [chosen] = [each for each in job.spec.tasks if each.name == name]
    return apply_plugins(job, chosen, index, chosen.template)


def main(job, name, index=0):
    return pod(job, name, index)["spec"]["containers"][0]


def env(container):
    return {variable["name"]: variable.get("value") for variable in container.get("env", ())}


def objects(job):
    return {(each.kind.name, each.name): each.content for each in plugin_objects(job)}


def problems(job):
    return "; ".join(map(str, plugin_problems(job.spec, job.metadata.name)))


@pytest.mark.parametrize(
    ("arguments", "changed"),
    [
        ([""], {}),
        (["-name", "--port", "--port=7"], {"name": "--port", "port": 7}),
        (["--name", ""], {"name": ""}),
        (["--name=a=b", "--"], {"name": "a=b"}),
        (["--port=0x10"], {"port": 16}),
        (["--port=010"], {"port": 8}),
        (["--port=2", "--port", "-1_0"], {"port": -10}),
        (["--on", "true"], {"on": True}),
        (["--on", "--on=F"], {}),
    ],
)
def test_flags_are_read_as_go_reads_them(arguments, changed):
    assert parse_flags(DEFAULTS, arguments, "f") == DEFAULTS | changed


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["---port=1"], "is not its flag"),
        (["--name"], "has no value"),
        (["--port=09"], "whole number"),
        (["--port= 1"], "whole number"),
        (["--on=tRue"], "true or false"),
        (["--on", "false"], "'false' would be ignored"),
        (["", "--port=2"], "'--port' would be ignored"),
    ],
)
def test_bad_flags_are_refused(arguments, problem):
    with pytest.raises(ManifestError, match=problem):
        parse_flags(DEFAULTS, arguments, "f")


def test_every_plugin_together_leaves_the_template_alone():
    own = {"env": [{"name": "A"}], "ports": [{"containerPort": 1}], "volumeMounts": []}
    spec = pod_spec(container=own, initContainers=INIT, volumes=[{"name": "train-svc"}])
    plugins = {name: [] for name in PLUGINS} | {"ray": ["--head=master", "--workerContainer=main"]}
    whole = job(plugins, task("master", 1, spec), task("worker", 2, spec), volumes=[{"volumeClaimName": "c"}])
    before = deepcopy(spec)

    made = pod(whole, "worker", 1)["spec"]

    assert whole.spec.tasks[1].template == {"spec": before}
    assert [volume["name"] for volume in made["volumes"]] == ["train-svc", "job-volume-0", "train-svc-2", "train-ssh"]
    assert made["hostname"] == pod_name(whole, whole.spec.tasks[1], 1)
    assert env(made["initContainers"][0]).items() >= {"VC_TASK_INDEX": "1", "VK_TASK_INDEX": "1"}.items()
    assert {mount["mountPath"] for mount in made["initContainers"][0]["volumeMounts"]} == {"/etc/volcano", "/root/.ssh"}


def test_a_workers_pod_lists_no_replicas():
    plugins = {name: [] for name in PLUGINS if name != "tensorflow"}
    huge = job(plugins, task("master", 1), task("head", 1), task("worker", 2**31 - 2))

    assert env(main(huge, "worker"))["WORLD_SIZE"] == str(2**31 - 1)
    assert "ConfigMap of hosts would hold" in problems(huge)


def test_svc_lists_hosts():
    fixed = task("the-ps", 3, pod_spec(hostname="ps", subdomain="lab"))
    served = job({"svc": []}, fixed, task("w", 2))

    assert objects(served)["ConfigMap", "train-svc"]["data"] == {
        "the_ps.host": "ps.lab",
        "VC_THE_PS_HOSTS": "ps.lab",
        "VC_THE_PS_NUM": "1",
        "w.host": "train-w-0.train\ntrain-w-1.train",
        "VC_W_HOSTS": "train-w-0.train,train-w-1.train",
        "VC_W_NUM": "2",
    }
    assert list(env(main(served, "w"))) == ["VC_THE_PS_HOSTS", "VC_THE_PS_NUM", "VC_W_HOSTS", "VC_W_NUM"]
    assert ("NetworkPolicy", "train") in objects(served)


def test_svc_follows_its_flags():
    served = job({"svc": ["--publish-not-ready-addresses", "--disable-network-policy", "--inject-hosts-env=false"]})

    assert objects(served)["Service", "train"]["spec"]["publishNotReadyAddresses"]
    assert ("NetworkPolicy", "train") not in objects(served)
    assert not env(main(served, "worker"))


def test_ssh_follows_its_flags():
    flags = ["--ssh-key-file-path=/home/u/.ssh", "--ssh-port=2022", "--ssh-private-key=a", "--ssh-public-key=b"]
    keyed = job({"ssh": flags}, task("w", 1))

    files = {name: b64decode(text).decode() for name, text in objects(keyed)["Secret", "train-ssh"]["data"].items()}

    assert files.pop("config").endswith(
        "Host train-w-0\n  HostName train-w-0.train\n  Port 2022\n"
        "Host train-w-* !*.*\n  HostName %h.train\n  Port 2022\n"
    )
    assert files == {"id_rsa": "a", "id_rsa.pub": "b", "authorized_keys": "b"}
    assert pod(keyed, "w")["spec"]["volumes"][0]["secret"]["defaultMode"] == 0o644
    assert main(keyed, "w")["volumeMounts"] == [{"name": "train-ssh", "mountPath": "/home/u/.ssh", "subPath": ".ssh"}]


@pytest.mark.parametrize(("name", "rank"), [("master", "0"), ("gpu", "1"), ("board", None)])
def test_pytorch_ranks_only_its_two_tasks(name, rank):
    torch = job({"pytorch": ["--worker=gpu", "--port=29500"]}, task("master", 1), task("gpu", 2), task("board", 1))

    variables = env(main(torch, name))

    assert variables.get("RANK") == rank
    assert (
        variables.items() >= {"MASTER_ADDR": "train-master-0.train", "MASTER_PORT": "29500", "WORLD_SIZE": "3"}.items()
    )


@pytest.mark.parametrize(("nc_exit", "code"), [(0, 0), (1, 1)])
def test_pytorch_waits_for_a_master_whose_name_stays_text(tmp_path, nc_exit, code):
    master = task("master", 1, pod_spec(hostname='a"; exit 7; "'))
    torch = job({"pytorch": ["--wait-master-enabled", "--wait-master-timeout=0"]}, master, task("worker", 1))
    [waiter] = pod(torch, "worker")["spec"]["initContainers"]
    _, option, script, *arguments = waiter["command"]
    # Neither way of connecting may reach the network.
    script = f"nc() {{ return {nc_exit}; }}\n" + script.replace("/dev/tcp", str(tmp_path))

    assert subprocess.run(["sh", option, script, *arguments], capture_output=True).returncode == code
    assert "initContainers" not in pod(torch, "master")["spec"]


def test_mpi_tells_only_the_master_and_keeps_a_declared_port():
    worker = task("worker", 2, pod_spec(container={"ports": [{"containerPort": 22}]}))
    mpi = job({"mpi": []}, task("master", 1), worker)

    assert env(main(mpi, "master"))["MPI_HOST"] == "train-worker-0.train,train-worker-1.train"
    assert main(mpi, "master")["ports"] == [{"name": "mpijob-port", "containerPort": 22}]
    assert "MPI_HOST" not in env(main(mpi, "worker"))
    assert main(mpi, "worker")["ports"] == [{"containerPort": 22}]


def test_tensorflow_describes_the_cluster_unless_it_is_one_pod():
    flow = job({"tensorflow": ["--chief=boss", "--port=5"]}, task("boss", 1), task("worker", 2), task("ps", 0))

    assert json.loads(env(main(flow, "boss"))["TF_CONFIG"]) == {
        "cluster": {"worker": ["train-worker-0.train:5", "train-worker-1.train:5"], "chief": ["train-boss-0.train:5"]},
        "task": {"type": "chief", "index": 0},
    }
    assert "TF_CONFIG" not in env(main(job({"tensorflow": []}, task("worker", 1)), "worker"))


def test_ray_starts_only_the_named_containers():
    head = task("head", 1, pod_spec(hostname="a; b"))
    ray = job({"ray": ["--workerContainer=main", "--port=7"]}, head, task("worker", 1))

    assert shlex.split(main(ray, "worker")["command"][2]) == ["ray", "start", "--block", "--address=a; b.train:7"]
    assert "command" not in main(ray, "head")
    assert [port["port"] for port in objects(ray)["Service", "train-head-svc"]["spec"]["ports"]] == [7, 8265, 10001]


@pytest.mark.parametrize(
    ("plugins", "name", "rank"),
    [({}, "master", "1"), ({}, "worker", "4"), ({}, "board", None), ({"pytorch": []}, "worker", "2")],
)
def test_hcclrank_prefers_rank(plugins, name, rank):
    ranked = job({"hcclrank": [], **plugins}, task("master", 3), task("worker", 2), task("board", 2))

    assert pod(ranked, name, 1)["metadata"].get("annotations", {}).get("hccl/rankIndex") == rank


@pytest.mark.parametrize(
    ("refused", "problem"),
    [
        (job({"pytorch": ["--port=0"]}), "--port is 0"),
        (job({"ray": ["--head=master", "--port=8265"]}), "are equal"),
        (job({"ray": []}, task("head", 1), name="n" * 56), "Service name"),
        (job({"svc": []}, name="a.b"), "leave out the '.'"),
        (job({"ssh": []}, task("w", 1, pod_spec(hostname="a\nb"))), "tasks[0].template.spec.hostname"),
        (job({"ssh": []}, task("w", 20_000)), "plugins.ssh: its Secret"),
        (job({"tensorflow": []}, task("worker", 50_000)), "TF_CONFIG"),
        (job({"mpi": []}, task("master", 1), task("worker", 50_000)), "MPI_HOST"),
    ],
)
def test_what_could_never_be_made_is_refused(refused, problem):
    assert problem in problems(refused)


@pytest.mark.parametrize("replicas", [26_769, 26_770])
def test_the_config_map_is_refused_just_when_it_is_too_large(replicas):
    served = job({"svc": []}, task("w", replicas))

    size = sum(map(len, objects(served)["ConfigMap", "train-svc"]["data"].values()))

    assert bool(problems(served)) == (size > MAX_BYTES)


@given(st.integers(0, 1200), st.sampled_from(["", "fixed"]))
def test_the_length_of_hosts_is_known_without_listing_them(replicas, hostname):
    served = job({}, task("w", replicas, pod_spec(hostname=hostname)))
    [only] = served.spec.tasks

    assert hosts_length(served, only, host_count(only)) == len(",".join(hosts(served, only)))


def test_a_claim_is_one_volume_however_often_it_is_mounted():
    volumes = [{"mountPath": path, "volumeClaimName": "c"} for path in ("/a", "/b")]
    stored = job({}, volumes=[*volumes, {"mountPath": "/c", "volumeClaim": {}}])

    claims = [volume["persistentVolumeClaim"]["claimName"] for volume in pod(stored, "worker")["spec"]["volumes"]]

    assert claims == ["c", claims_of(stored)[2][0]]
    assert [mount["mountPath"] for mount in main(stored, "worker")["volumeMounts"]] == ["/a", "/b", "/c"]


def test_a_later_job_of_the_same_name_has_other_claims():
    volumes = [{"mountPath": path, "volumeClaim": {}} for path in ("/a", "/b")]
    jobs = [job({}, volumes=volumes, metadata={"uid": uid}) for uid in ("u1", "u1", "u2")]

    assert len({name for each in jobs for name, _ in claims_of(each)}) == 4
