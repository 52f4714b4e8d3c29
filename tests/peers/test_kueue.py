"""`--role kueue-drains` beside Kueue, kube-scheduler and the Job controller, on a cluster without Volcano's CRDs."""

import json
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest
import yaml

from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from scheduler.kueue.manifests import NOTE, TAINT
from tests.peers.site import Site
from tests.support import kueue
from tests.support.paths import ROOT
from tests.support.processes import PUMICE, Process, environment, fetch, metric
from tests.support.tools import free_port

pytestmark = pytest.mark.peers

TEAM = "team"


def start_kueue(site, peer):
    port, probes = free_port(), free_port()
    config = {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(site.certificates)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{probes}"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "integrations": {"frameworks": ["batch/job"]},
        "featureGates": {"VisibilityOnDemand": False},
    }
    site.install_crds(peer.source / "config/components/crd/bases")
    # Unless Kueue manages certificates, it reads some from /etc. Managing them takes a Secret and conversion webhooks.
    site.namespace("kueue-system")
    site.kubectl("create", "secret", "generic", "kueue-webhook-server-cert", "-n", "kueue-system")
    webhook = {"clientConfig": {"url": f"https://127.0.0.1:{port}/convert"}, "conversionReviewVersions": ["v1"]}
    edits = [
        {"op": "remove", "path": "/spec/versions/0"},
        {"op": "add", "path": "/spec/conversion", "value": {"strategy": "Webhook", "webhook": webhook}},
    ]
    for plural in ("localqueues", "clusterqueues", "workloads", "cohorts", "multikueueclusters"):
        site.kubectl("patch", "crd", f"{plural}.kueue.x-k8s.io", "--type=json", "-p", json.dumps(edits))
    file = site.write("kueue.json", config)
    operator = site.run("kueue", peer.program, "--config", file, KUBECONFIG=str(site.account("kueue")))
    operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
    site.install_webhooks("kueue", peer.source / "config/components/webhook/manifests.yaml", port)


@pytest.fixture(scope="module")
def cluster(peer):
    with Site(with_kube_scheduler=True) as site:
        site.add_nodes(*kueue.rack_nodes())
        site.namespace(TEAM)
        start_kueue(site, peer("KUEUE"))
        for each in kueue.kueue_setup(TEAM):
            site.api.apply(each)
        yield site


@pytest.fixture(scope="module")
def account(cluster):
    """The kubeconfig of an account with the chart's rights for the role, and no others."""
    config = cluster.account("drains")
    cluster.kubectl("delete", "clusterrolebinding", "operators-drains")
    rights = yaml.safe_load((ROOT / "charts/pumice/generated/rights.yaml").read_text())["kueue-drains"]
    role = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "drains"}}
    cluster.api.apply(role | {"rules": rights["cluster"] + rights["leases"]})
    cluster.kubectl(
        "create", "clusterrolebinding", "drains", "--clusterrole=drains", "--serviceaccount=operators:drains"
    )
    return config


@pytest.fixture
def site(cluster):
    """Each node has a job in the way: 4 GPUs in rack a, and 2 in rack b."""
    for name, gpus, host in (("on-a0", 4, "a0"), ("on-a1", 4, "a1"), ("on-b0", 2, "b0"), ("on-b1", 2, "b1")):
        others = [each for each in ("a0", "a1", "b0", "b1") if each != host]
        cluster.kubectl("cordon", *others)
        submit(cluster, name, gpus)
        cluster.until(lambda name=name, host=host: hosts(cluster, name) == [host])
        cluster.kubectl("uncordon", *others)
    yield cluster
    cluster.kubectl("delete", "jobs,workloads,pods", "--all", "-n", TEAM)
    cluster.kubectl("delete", "lease", "pumice-kueue-drains", "-n", "kube-system", "--ignore-not-found")


def submit(site, name, gpus, *, count=1, is_hero=False, **spec):
    labels = {"kueue.x-k8s.io/queue-name": "flagship" if is_hero else "others"}
    labels |= {"kueue.x-k8s.io/priority-class": "hero"} if is_hero else {}
    pods = kueue.template(gpus, **spec)
    pods["metadata"] = {"annotations": {"kueue.x-k8s.io/podset-required-topology": kueue.RACK}}
    job = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": TEAM, "labels": labels}}
    site.api.apply(job | {"spec": {"parallelism": count, "completions": count, "backoffLimit": 0, "template": pods}})


def submit_hero(site, tolerations=(kueue.TOLERATION,)):
    submit(site, "big", 8, count=2, is_hero=True, tolerations=list(tolerations))


def hosts(site, job):
    return sorted(pod["spec"]["nodeName"] for pod in site.pods(TEAM, f"job-name={job}", "Running"))


def workloads(site):
    listed = json.loads(site.kubectl("get", "workloads", "-n", TEAM, "-o", "json"))["items"]
    return {each["metadata"]["ownerReferences"][0]["name"]: each for each in listed}


def tainted(site):
    return kueue.tainted(site.api.list("Node"))


def worker(site, account, port, **settings):
    flags = (
        "--role",
        "kueue-drains",
        "--kubeconfig",
        account,
        "--metrics-port",
        port,
        "--data-dir",
        site.folder / "data",
    )
    return Process([*PUMICE, "worker", *flags], site.folder / "drains.log", env=environment(**settings))


def assert_drained_once(site):
    site.until(lambda: hosts(site, "big") == ["b0", "b1"])
    site.until(lambda: all(hosts(site, each) in (["a0"], ["a1"]) for each in ("on-b0", "on-b1")))
    site.until(lambda: not tainted(site) and not any(map(kueue.told, workloads(site).values())))
    assert all(each["spec"]["active"] and each["metadata"]["generation"] == 1 for each in workloads(site).values())
    made = [pod["metadata"]["labels"]["job-name"] for pod in site.kubelet.ever_bound.values()]
    assert sorted(made) == ["big", "big", "on-a0", "on-a1", "on-b0", "on-b0", "on-b1", "on-b1"]


@pytest.fixture(autouse=True)
def _forget_pods(cluster):
    cluster.kubelet.ever_bound.clear()


def test_a_hero_starts_after_one_drain_and_its_victims_run_again_elsewhere(site, account):
    with worker(site, account, port := free_port()) as role:
        role.wait_ready(port)
        submit_hero(site)

        assert_drained_once(site)

        counts = [metric(port, f"hero_drains_{each}_total") for each in ("started", "completed", "cancelled")]
        assert (counts, metric(port, "pumice_problems")) == ([1, 1, 0], 0)
        assert "WARNING" not in role.output
        assert role.stop() == 0


def test_a_drain_survives_a_kill_after_each_write(site, account):
    submit_hero(site)
    kills = 0

    def is_over():
        return hosts(site, "big") and not tainted(site) and not kueue.told(workloads(site)["big"])

    while not is_over():
        with closing(KubernetesCluster(account)) as real:
            mortal = kueue.Mortal(real)
            runtime = Runtime(mortal, identity="a", config_file=ConfigFile(None), roles=["kueue-drains"])
            runtime.start()
            try:
                site.until(lambda mortal=mortal: mortal.is_dead or is_over())
            finally:
                runtime.stop()
        kills += 1
        assert kills < 50
        assert all(each["spec"]["active"] for each in workloads(site).values())

    assert kills >= 8  # the record, two each of taints and evictions, the record again and two lifts
    assert_drained_once(site)


def test_a_hero_without_the_toleration_is_told_and_its_annotations_forge_no_drain(site, account):
    submit_hero(site, tolerations=())
    name = site.until(lambda: workloads(site).get("big"))["metadata"]["name"]
    forged = "domain=gpu/a", "started=2100-01-01T00:00:00Z", "command=start"
    site.kubectl("annotate", "workload", name, "-n", TEAM, *(f"pumice.dev/drain-{each}" for each in forged))

    with worker(site, account, free_port()):
        site.until(lambda: f"key: {TAINT}, value: flagship" in kueue.told(workloads(site)["big"]).get(NOTE, ""))

    assert list(kueue.told(workloads(site)["big"])) == [NOTE]
    assert (tainted(site), len(site.kubelet.ever_bound)) == ([], 4)


def test_release_lifts_what_a_killed_worker_has_left(site, account):
    with worker(site, account, free_port()) as role:
        submit_hero(site)
        site.until(lambda: tainted(site))
        role.stop(signal.SIGKILL)

    subprocess.run([*PUMICE, "release", "--force", "--kubeconfig", site.kubeconfig], env=environment(), check=True)

    assert (tainted(site), kueue.told(workloads(site)["big"])) == ([], {})


def test_a_dry_run_waits_for_an_admin_and_a_database_gets_the_history(site, account):
    plugin = {"name": "hero", "arguments": {"hero.dryRun": True}}
    config = site.write("dry.json", {"actions": "drain", "tiers": [{"plugins": [plugin]}]})
    file = site.folder / "pumice.db"
    settings = {"DATABASE_URL": f"sqlite:///{file}", "PUMICE_DATA_DIR": str(site.folder / "data")}
    subprocess.run([*PUMICE, "migrate"], env=environment(**settings), check=True)

    def stored(query):
        with closing(sqlite3.connect(file)) as database:
            return database.execute(query).fetchall()

    with worker(site, account, free_port(), PUMICE_SCHEDULER_CONFIG=str(config), **settings):
        submit_hero(site)
        site.until(lambda: stored("SELECT known_as, drain_state FROM mirror_job") == [("big", "planned")])
        assert tainted(site) == []

        start = kueue.condition("pumice.dev/drain-command", "True", "Admin", "start")
        edit = json.dumps([{"op": "add", "path": "/status/conditions/-", "value": start}])
        name = workloads(site)["big"]["metadata"]["name"]
        site.kubectl("patch", "workload", name, "-n", TEAM, "--subresource=status", "--type=json", "-p", edit)

        assert_drained_once(site)
        site.until(lambda: stored("SELECT title, outcome, gpus FROM drains_drain") == [("big", "completed", 4)])
        assert stored("SELECT name FROM mirror_job") == []
