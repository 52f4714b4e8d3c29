import pytest

from tests.peers.gangs import Team
from tests.peers.operators import start_jobset
from tests.peers.site import Site
from tests.support.operated import GPU, replicated, template
from tests.support.processes import fetch
from tests.support.tools import free_port

pytestmark = pytest.mark.peers

API_VERSION = "trainer.kubeflow.org/v1alpha1"


def start_trainer(site, peer):
    port, probes = free_port(), free_port()
    config = {
        "apiVersion": "config.trainer.kubeflow.org/v1alpha1",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{probes}"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "certManagement": {"enable": False},
    }
    # It has no setting for this folder.
    (site.folder / "k8s-webhook-server").mkdir()
    (site.folder / "k8s-webhook-server/serving-certs").symlink_to(site.certificates)
    site.install_crds(peer.source / "manifests/base/crds")
    settings = {"KUBECONFIG": str(site.account("trainer")), "TMPDIR": str(site.folder)}
    operator = site.run("trainer", peer.program, "--config", site.write("trainer.json", config), **settings)
    operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
    site.install_webhooks("trainer", peer.source / "manifests/base/webhook", port)


def step(name, label, container, **given):
    part = replicated(name, 1, template=template(0), **given)
    part["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": label}}
    part["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = container
    return part


def runtime(name, *parts, **spec):
    spec |= {"mlPolicy": {"numNodes": 1, "torch": {}}, "template": {"spec": {"replicatedJobs": list(parts)}}}
    return {"apiVersion": API_VERSION, "kind": "ClusterTrainingRuntime", "metadata": {"name": name}, "spec": spec}


def train_job(name, runtime, nodes, gpus):
    trainer = {"numNodes": nodes, "resourcesPerNode": {"limits": {GPU: str(gpus)}}}
    spec = {"runtimeRef": {"name": runtime}, "trainer": trainer}
    return {"apiVersion": API_VERSION, "kind": "TrainJob", "metadata": {"name": name}, "spec": spec}


@pytest.fixture(scope="module")
def shared_team(peer):
    jobset, trainer = peer("JOBSET"), peer("TRAINER")
    with Site() as site:
        team = Team(site)
        start_jobset(site, jobset)
        start_trainer(site, trainer)
        node, fetcher = ("node", "trainer", "node"), "dataset-initializer"
        site.api.apply(runtime("plain", step(*node)))
        site.api.apply(runtime("grouped", step(*node), podGroupPolicy={"volcano": {}}))
        site.api.apply(runtime("fetching", step(fetcher, fetcher, fetcher), step(*node, after={fetcher: "Complete"})))
        yield team


@pytest.fixture
def team(shared_team):
    yield shared_team
    shared_team.clear("trainjobs")


@pytest.mark.parametrize("runtime", ["plain", "grouped"])
def test_it_runs_whole_and_is_suspended_resumed_and_cancelled(team, runtime):
    first, second = f"a{runtime}", f"b{runtime}"
    team.submit(train_job(first, runtime, 3, 4))
    team.running(first, 3)
    team.submit(train_job(second, runtime, 3, 4))
    job = team.shown(**{first: "running", second: "waiting"})[second]
    assert (job["owner"], job["min_member"], job["user"]) == (f"TrainJob/{second}", 3, "ada")
    assert not team.ever_bound(second)

    team.pumice("suspend", first)
    team.shown(**{first: "suspended", second: "running"})
    team.pumice("resume", first)
    team.pumice("cancel", second)
    team.site.end(*team.running(first, 3))

    team.shown(**{first: "succeeded"})
    assert [each["outcome"]["kind"] for each in team.past(second)] == ["cancelled"]


def test_the_initializer_runs_alone_and_then_the_trainers_together(team):
    team.submit(train_job("busy", "plain", 1, 8))
    busy = team.running("busy", 1)
    team.submit(train_job("tune", "fetching", 3, 4))

    team.site.end(*team.running("tune", 1))
    team.until(lambda: len(team.pods("tune", "Pending")) == 3 and team.jobs()["tune"]["reasons"])
    team.shown(busy="running", tune="waiting")
    assert len(team.ever_bound("tune")) == 1
    assert not team.past("tune")

    team.site.end(*busy)
    team.site.end(*team.running("tune", 3))
    assert team.shown(busy="succeeded", tune="succeeded")["tune"]["gpus"] == 12
