"""Volcano's own command line, with Pumice in Volcano's place."""

import json
import subprocess

import pytest

from tests.support.processes import environment

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def vcctl_of(peer, request):
    program, site = peer("VCCTL").program, request.getfixturevalue("vision")

    def of(user, group):
        config = json.loads(site.kubeconfig.read_text())
        config["users"][0]["user"] |= {"as": user, "as-groups": [group]}
        settings = environment(KUBECONFIG=str(site.write(f"{user}.kubeconfig", config)))

        def vcctl(line, fails=False):
            done = subprocess.run([program, *line.split()], env=settings, capture_output=True, text=True, timeout=60)
            assert bool(done.returncode) == fails, done.stdout + done.stderr
            return done.stdout + done.stderr

        return vcctl

    return of


@pytest.fixture
def ada(vcctl_of):
    """She has only the rights that Pumice grants to her tenant's group."""
    return vcctl_of("ada", "vision")


@pytest.fixture
def admin(vcctl_of):
    return vcctl_of("root", "system:masters")


def row(table, name):
    """The words of that name's line."""
    return next((line.split() for line in table.splitlines() if line.split()[:1] == [name]), [])


def run(name, pods, gpus):
    asks = f"cpu=1,nvidia.com/gpu={gpus}"
    return f"job run -n vision -N {name} --replicas {pods} --min {pods} --requests {asks} --limits {asks}"


def test_a_tenants_user_runs_suspends_resumes_and_deletes_jobs(ada, vision):
    ada(run("first", 2, 4))
    vision.shown("first", kind="Job", user="ada", queue="vision", state="running", gpus_held=8)
    vision.until(lambda: "Running" in row(ada("job list -n vision"), "first"))
    assert "Running" in row(ada("pod list -n vision --job first"), "first-default0-1")

    ada(run("second", 1, 2))
    vision.waits("second", "QueueLimit", user="ada")
    assert "Pending" in row(ada("job list -n vision"), "second")
    vision.until(lambda: "Insufficient quota in queue vision" in ada("job view -n vision -N second"))

    ada("job suspend -n vision -N first")
    vision.shown("first", state="suspended", gpus_held=0)
    vision.shown("second", state="running")

    ada("job resume -n vision -N first")
    vision.shown("first", state="waiting", retries=0)
    vision.end(*vision.pods("vision", "volcano.sh/job-name=second"))
    vision.shown("second", state="succeeded")
    vision.shown("first", state="running", gpus_held=8)

    for name in ("first", "second"):
        ada(f"job delete -n vision -N {name}")
    vision.until(lambda: not vision.pods("vision") and not vision.rest("GET", "jobs/")["count"])
    assert {each["name"]: each["user"] for each in vision.rest("GET", "past-jobs/")["results"]} == {
        "first": "ada",
        "second": "ada",
    }


def test_a_job_that_could_never_work_is_refused_with_the_cause(ada):
    assert "minAvailable" in ada("job run -n vision -N few --replicas 1 --min 2", fails=True)


def test_an_admin_makes_closes_opens_and_deletes_a_queue(admin, vision):
    def listed(*words):
        vision.until(lambda: row(admin("queue list"), "spare")[1:3] == list(words))

    admin("queue create -n spare --weight 2")
    listed("2", "Open")
    admin("queue operate -n spare --action update --weight 3")
    admin("queue operate -n spare --action close")
    listed("3", "Closed")
    vision.until(lambda: vision.rest("GET", "queues/spare/")["state"] == "Closed")
    admin("queue operate -n spare --action open")
    listed("3", "Open")
    assert row(admin("queue get -n spare"), "spare")[1:3] == ["3", "Open"]

    admin("queue delete -n spare")
    listed()
    assert "default" in admin("queue delete -n default", fails=True)


def test_a_flow_runs_its_templates_in_order(admin, vision):
    def write(kind, name, spec):
        meta = {"name": name, "namespace": "vision"}
        document = {"apiVersion": "flow.volcano.sh/v1alpha1", "kind": kind, "metadata": meta, "spec": spec}
        return vision.write(f"{name}.yaml", document)

    container = {"name": "main", "image": "busybox", "resources": {"limits": {"nvidia.com/gpu": 1}}}
    task = {"name": "w", "replicas": 1, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}
    spec = {"queue": "vision", "tasks": [task]}
    for step in ("prepare", "train"):
        admin(f"jobtemplate create -f {write('JobTemplate', step, spec)}")
    flows = [{"name": "prepare"}, {"name": "train", "dependsOn": {"targets": ["prepare"]}}]
    admin(f"jobflow create -f {write('JobFlow', 'flow', {'flows': flows, 'jobRetainPolicy': 'retain'})}")

    for step in ("prepare", "train"):
        vision.shown(f"flow-{step}", user="root", queue="vision", state="running")
        [pod] = vision.pods("vision", phase="Running")
        vision.until(lambda: row(admin("queue get -n vision"), "vision")[-3] == "1")
        assert "Running" in row(admin("pod list -n vision --queue vision"), pod["metadata"]["name"])
        vision.end(pod)
    vision.until(lambda: "Succeed" in row(admin("jobflow list -n vision"), "flow"))
    assert "Succeed" in row(admin("jobflow get -n vision -N flow"), "flow")
    assert "flow-train" in admin("jobflow describe -n vision -N flow")
    assert row(admin("jobtemplate list -n vision"), "train")
    assert row(admin("jobtemplate get -n vision -N train"), "train")
    assert "flow-train" in admin("jobtemplate describe -n vision -N train")

    admin("jobflow delete -n vision -N flow")
    admin("jobtemplate delete -n vision -N train")
    vision.until(lambda: not row(admin("job list -n vision"), "flow-train"))
    assert not row(admin("jobtemplate list -n vision"), "train")
