"""The form and `simple-jobs/` share one service."""

import os
import subprocess

import pytest

from controlplane.selectors.workloads.places import places_for
from controlplane.services.workloads.simple_jobs import SimpleJob
from scheduler.manifests.kinds import JOB, POD_GROUP
from scheduler.manifests.names import GPU
from tests.support.job_bench import JobBench
from tests.support.mirror import node_row, queue_row

NEW, REST = "/jobs/new/", "/api/v1/simple-jobs/"
FORM = {"name": "train", "namespace": "default", "queue": "default", "image": "busybox", "replicas": 3, "gpus": 2}
PODS = {"mpi": "master-0", "pytorch": "master-0", "ray": "head-0", "tensorflow": "worker-0"}


def running(cluster, framework):
    bench = JobBench(cluster)
    cluster.create(JOB, SimpleJob(**FORM, framework=framework).manifest())
    bench.settle()
    assert list(bench.pods().values()) == ["Running"] * 3
    return bench


@pytest.mark.parametrize(("framework", "pod"), [*PODS.items(), *((each, "worker-1") for each in PODS)])
def test_a_failed_pod_ends_the_job_and_stays_for_its_log(cluster, framework, pod):
    bench = running(cluster, framework)
    bench.set_pod(pod, "Failed", 137)
    bench.settle()
    assert (bench.status()["state"]["phase"], bench.pods(), bench.all(POD_GROUP)) == ("Failed", {pod: "Failed"}, [])


@pytest.mark.parametrize("framework", PODS)
def test_a_failure_that_an_eviction_brings_about_does_not_end_it(cluster, framework):
    bench = running(cluster, framework)
    bench.unplaceable.add("worker-1")
    bench.reclaim("worker-1")
    bench.set_pod(PODS[framework], "Failed")
    bench.settle()
    bench.unplaceable.clear()
    bench.settle()
    assert list(bench.pods().values()) == ["Running"] * 3


@pytest.mark.parametrize(
    ("first_answer", "asked", "code"),
    [
        pytest.param("Connection refused", ["a", "b", "b"], 0, id="a worker that starts late is awaited"),
        pytest.param("Permission denied", ["a", "b"], 1, id="one that refuses the key is not"),
    ],
)
def test_mpis_master_starts_once_every_worker_answers(tmp_path, first_answer, asked, code):
    master, worker = (
        task["template"]["spec"] for task in SimpleJob(**FORM, framework="mpi").manifest()["spec"]["tasks"]
    )
    ssh = f"echo $6 >>asked; [ $6 = a ] || [ -e up ] || {{ touch up; echo {first_answer} >&2; exit 255; }}"
    for name, script in {"ssh": ssh, "sleep": ""}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.defpath}", "MPI_HOST": "a,b"}

    done = subprocess.run(master["initContainers"][0]["command"], env=env, cwd=tmp_path, capture_output=True, text=True)

    assert ((tmp_path / "asked").read_text().split(), done.returncode) == (asked, code)
    assert (f"worker b: {first_answer}" in done.stdout) == bool(code)
    assert "initContainers" not in worker


@pytest.mark.parametrize(
    ("wrong", "field"),
    [
        ({"memory": "16"}, "memory"),
        ({"cpu": "1,5"}, "cpu"),
        ({"gpu_model": "B200"}, "gpu_model"),
        ({"gpu_model": "H100", "gpus": 0}, "gpu_model"),
        ({"framework": "ray", "command": "train"}, "command"),
        ({"framework": "mpi", "replicas": 1}, "replicas"),
        ({"minimum": 4}, "minimum"),
        ({"name": "Train"}, "name"),
        ({"namespace": "nowhere"}, "namespace"),
        ({"queue": "lost"}, "queue"),
        ({"time_limit": "soon"}, "time_limit"),
        ({"priority_class": "top"}, "priority_class"),
    ],
)
def test_both_refuse_in_the_same_words_under_the_settings_name(cast, admin, cluster, wrong, field):
    node_row("n", gpu_model="H100")
    errors = admin.post(NEW, FORM | wrong).context["form"].errors
    assert list(errors) == [field]
    assert cast.api("admin").post(REST, FORM | wrong, "application/json").json()["fields"] == errors
    assert not cluster.list(JOB).items


def test_rest_needs_only_a_name_and_an_image_of_a_member(cast, cluster):
    cast.onboard(capability={GPU: 4})
    api, given = cast.api("member"), {"name": "train", "image": "busybox"}
    assert api.post(f"{REST}?dry_run=true", given, "application/json").status_code == 200
    assert api.post(REST, given, "application/json").json()["namespace"] == "vision"
    assert cast.api("viewer").post(REST, given | {"gpu_model": "x"}, "application/json").status_code == 403


def test_yaml_is_refused_in_plain_words_also_for_memory_without_a_unit(admin):
    example = admin.get(f"{NEW}?as=yaml").context["form"]["manifest"].value()
    for old, new, words in [
        (f"{GPU}: 1", "memory: 16", "limits.memory: 16 means 16 bytes; did you mean 16Gi?"),
        ("replicas: 2", "replicas: two", "replicas: expected a whole number, not text"),
    ]:
        assert words in admin.post(f"{NEW}?as=yaml", {"manifest": example.replace(old, new)}).text


def test_a_teams_queue_stays_on_offer_and_a_namespace_gets_only_its_own(cast):
    cast.tenant.namespaces.create(name="vision-dev")
    queue_row("vision", tenant="vision", parent="root"), queue_row("speech", tenant="speech", parent="root")
    for namespace, name in (("vision", "big"), ("vision-dev", "small")):
        queue_row(name, key=f"{namespace}/{name}", namespace=namespace, tenant="vision", parent="vision")

    places = places_for(cast.member)
    assert (places.queue, set(places.queues)) == ("vision", {"vision", "namespace/big", "namespace/small"})
    options = cast.browser("member").get(NEW).context["form"]["queue"].subwidgets
    assert {each.data["value"] for each in options if not each.data["attrs"]["disabled"]} == {"vision", "namespace/big"}


def test_what_was_typed_survives_between_the_tabs(admin, cluster):
    def switch(page, to, **typed):
        shown = {field.name: field.value() or "" for field in page.context["form"]}
        return admin.post(NEW + to, shown | page.context["tabs"].kept | typed | {"switch": ""})

    page = switch(admin.get(NEW), "?as=yaml", name="train", replicas="many")
    assert "name: train" in page.context["form"]["manifest"].value()
    page = switch(page, "")
    assert (page.context["form"]["replicas"].value(), page.context["form"].errors) == ("many", {})
    page = switch(page, "?as=yaml", name="other")
    assert "name: other" in page.context["form"]["manifest"].value()

    page = switch(page, "", manifest="half: [written")
    assert page.context["form"]["name"].value() == "other" and "kept on its tab" in page.text
    assert switch(page, "?as=yaml").context["form"]["manifest"].value() == "half: [written"
    assert not cluster.list(JOB).items
