"""Pumice from its image and its chart, and users' jobs through it, all under a real kubelet."""

import re

import pytest

from scheduler.manifests import kinds
from tests.node.installed import COMPONENTS

pytestmark = pytest.mark.node

IMAGE = "localhost/mpi:test"
#: Each rank adds its number, and the first tells the sum and where all of them ran.
RANKS = (
    "python3 -c 'from mpi4py import MPI; world = MPI.COMM_WORLD; total = world.allreduce(world.rank + 1); "
    'hosts = world.gather(MPI.Get_processor_name()); world.rank or print("sum", total, "from", *hosts)\''
)


def task(name, command, replicas=1, limits=None, **more):
    # Without a request it would get no turn at all while the guest is busy.
    resources = {"requests": {"cpu": "200m"}, "limits": limits or {}}
    container = {"name": name, "image": IMAGE, "command": ["sh", "-c", command], "resources": resources}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    return {"name": name, "replicas": replicas, "template": template, **more}


def submit(pumice, name, *tasks, **spec):
    job = {"apiVersion": kinds.JOB.api_version, "kind": "Job", "metadata": {"namespace": "vision", "name": name}}
    pumice.post("jobs/", job | {"spec": {"tasks": tasks, **spec}})


def ended(machine, pumice, name):
    """The job's outcome. The API server is asked first, since that costs the guest nothing."""

    def phase():
        return machine.cluster.get(kinds.JOB, "vision", name).get("status", {}).get("state", {}).get("phase")

    machine.until(lambda: phase() in ("Completed", "Failed"))
    machine.until(lambda: pumice.get(f"jobs/vision/{name}/")["ended_at"])
    return pumice.get(f"jobs/vision/{name}/")["outcome"]


def log(pumice, name, pod=""):
    return pumice.get(f"jobs/vision/{name}/logs/" + (pod and f"?pod={pod}"))["text"]


def test_the_image_serves_pages_and_their_files(pumice):
    style = re.search(r'href="(/static/[^"]+\.css)"', pumice.fetch("/sign-in/"))

    assert "{" in pumice.fetch(style[1])


def test_the_api_server_reaches_admission_through_its_service(machine, pumice):
    job = '{"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "empty"}, "spec": {}}'

    with pytest.raises(AssertionError, match=r'validation\.pumice\.dev" denied'):
        machine.kubectl("create", "-f", "-", stdin=job)


def test_an_mpi_job_has_a_rank_in_each_of_two_pods(machine, pumice):
    launch = (
        "until ssh -q $VC_WORKER_HOSTS true; do sleep 2; done; "
        f"mpirun --allow-run-as-root --host localhost,$VC_WORKER_HOSTS {RANKS}"
    )
    master = task("master", launch, policies=[{"event": "TaskCompleted", "action": "CompleteJob"}])
    worker = task("worker", "mkdir -p /run/sshd && exec /usr/sbin/sshd -De")

    submit(pumice, "ring", master, worker, plugins={"ssh": [], "svc": []})

    assert ended(machine, pumice, "ring")["kind"] == "completed", log(pumice, "ring")
    assert "sum 3 from ring-master-0 ring-worker-0" in log(pumice, "ring")


def test_the_forms_mpi_job_runs_on_its_workers(machine, pumice):
    command = f"mpirun --allow-run-as-root --host $MPI_HOST {RANKS}"
    settings = {"name": "form", "namespace": "vision", "image": IMAGE, "framework": "mpi", "replicas": 3, "gpus": 1}

    pumice.post("simple-jobs/", settings | {"command": command, "cpu": "200m"})

    assert ended(machine, pumice, "form")["kind"] == "completed", log(pumice, "form")
    assert "sum 3 from form-worker-0 form-worker-1" in log(pumice, "form")


def test_a_pod_that_is_killed_for_memory_has_its_log_and_its_cause(machine, pumice):
    command = "echo loading the data; exec python3 -c 'b\"x\" * 2**30'"

    submit(pumice, "greedy", task("main", command, limits={"memory": "64Mi"}))

    outcome = ended(machine, pumice, "greedy")
    assert (outcome["kind"], outcome["reason"], outcome["exit_code"]) == ("failed", "OOMKilled", 137)
    assert "64Mi" in outcome["message"]
    assert log(pumice, "greedy").strip() == "loading the data"
    machine.until(lambda: "loading the data" in pumice.get("jobs/vision/greedy/")["outcome"]["log"], timeout=60)


def test_pods_get_their_own_gpus_and_the_next_job_gets_them_after(machine, pumice):
    command = "echo $MADE_UP_GPUS $(find /dev -name 'gpu*' -type c | sort); sleep 10"

    submit(pumice, "pair", task("main", command, replicas=2, limits={"nvidia.com/gpu": 1}))
    submit(pumice, "whole", task("main", command, limits={"nvidia.com/gpu": 2}))

    assert [ended(machine, pumice, name)["kind"] for name in ("pair", "whole")] == ["completed", "completed"]
    pair = {log(pumice, "pair", f"pair-main-{index}").strip() for index in range(2)}
    assert pair == {"gpu0 /dev/gpu0", "gpu1 /dev/gpu1"}
    assert log(pumice, "whole").strip() == "gpu0,gpu1 /dev/gpu0 /dev/gpu1"
    assert [each["gpu_model"] for each in pumice.get("jobs/vision/whole/pods/")["results"]] == ["Made-Up"]


@pytest.mark.parametrize("component", COMPONENTS)
def test_no_role_has_restarted_or_lacked_a_right(machine, pumice, component):
    [pod] = machine.objects("-n", "pumice", "pods", "-l", f"app.kubernetes.io/component={component}")

    assert [each["restartCount"] for each in pod["status"]["containerStatuses"]] == [0]
    assert not re.search("A right is missing|Read-only file system|Traceback", text := pumice.log(component)), text
