import time

import pytest

from controlplane.cli import release
from controlplane.cluster.quarantine import quarantining, releasing
from controlplane.cluster.timestamps import timestamp
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.health import is_quarantined
from scheduler.manifests.kinds import JOB, NAMESPACE, NODE, PERSISTENT_VOLUME_CLAIM, POD, POD_GROUP, QUEUE
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.node_history import history_of
from tests.support.submissions import job_document, pod_document, pod_spec, task
from tests.support.waiting import eventually

REJECTED = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"}


def add_nodes(stage, *named):
    for name in named:
        stage.cluster.create(NODE, {"metadata": {"name": name}})


def set_ready(stage, name, status, ago):
    ready = {"type": "Ready", "status": status, "lastTransitionTime": timestamp(time.time() - ago)}
    stage.cluster.patch(NODE, "", name, {"status": {"conditions": [ready]}}, status=True)


def delete_pod_of(stage, job, node, **spec):
    """Returns its uid. No kubelet finishes the deletion."""
    own = task(replicas=1, spec=pod_spec(terminationGracePeriodSeconds=1, **spec))
    stage.cluster.create(JOB, job_document(own, name=job, metadata={"namespace": "default"}))
    group = eventually(lambda: next((each for each in stage.names(POD_GROUP) if each.startswith(job)), None))
    stage.cluster.patch(POD_GROUP, "default", group, {"status": {"phase": "Inqueue"}})
    eventually(lambda: f"{job}-work-0" in stage.names(POD))
    uid = stage.cluster.get(POD, "default", f"{job}-work-0")["metadata"]["uid"]
    stage.cluster.bind("default", f"{job}-work-0", uid, node)
    stage.cluster.delete(POD, "default", f"{job}-work-0")
    return uid


def uids(stage):
    return {each["metadata"]["uid"] for each in stage.all(POD)}


def mounting(stage, mode):
    spec = {"accessModes": [mode], "resources": {"requests": {"storage": "1Gi"}}}
    stage.cluster.create(
        PERSISTENT_VOLUME_CLAIM, {"metadata": {"name": mode.lower(), "namespace": "default"}, "spec": spec}
    )
    return {"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": mode.lower()}}]}


def test_only_a_jobs_pod_that_can_safely_run_twice_is_removed_from_a_dead_node(stage):
    add_nodes(stage, "lately", "reporting", *(f"well{i}" for i in range(12)))
    for name, status, ago in (("n", "Unknown", 301), ("lately", "Unknown", 200), ("reporting", "False", 999)):
        set_ready(stage, name, status, ago)
    foreign = stage.cluster.create(POD, pod_document(nodeName="n", terminationGracePeriodSeconds=1))["metadata"]
    stage.cluster.delete(POD, "default", foreign["name"])
    staying = {
        foreign["uid"],
        delete_pod_of(stage, "a", "lately"),
        delete_pod_of(stage, "b", "reporting"),
        delete_pod_of(stage, "c", "n", **mounting(stage, "ReadWriteOnce")),
        delete_pod_of(stage, "d", "n", volumes=[{"name": "v", "iscsi": {"lun": 0}}]),
    }

    lost = delete_pod_of(stage, "e", "n", **mounting(stage, "ReadWriteMany"))

    eventually(lambda: lost not in uids(stage) and "e-work-0" in stage.names(POD))
    assert staying <= uids(stage)


def test_a_pod_is_removed_once_its_claim_is_known_to_be_shared(stage):
    add_nodes(stage, *(f"well{i}" for i in range(12)))
    set_ready(stage, "n", "Unknown", 301)
    claim = {"name": "v", "persistentVolumeClaim": {"claimName": "readwritemany"}}
    waiting, other = delete_pod_of(stage, "a", "n", volumes=[claim]), delete_pod_of(stage, "b", "n")
    eventually(lambda: other not in uids(stage))
    assert waiting in uids(stage)

    mounting(stage, "ReadWriteMany")

    eventually(lambda: waiting not in uids(stage))


def test_no_pod_is_removed_while_many_nodes_are_unreachable(stage):
    add_nodes(stage, "other")
    for name in ("n", "other"):
        set_ready(stage, name, "Unknown", 999)
    lost = delete_pod_of(stage, "a", "n")

    time.sleep(1.5)
    assert lost in uids(stage)

    set_ready(stage, "other", "True", 0)
    stage.stop()
    stage.start()
    eventually(lambda: lost not in uids(stage))


def node(stage, name="n"):
    return convert(stage.cluster.get(NODE, "", name), Node)


def history(stage, name="n"):
    return [each.what for each in history_of(node(stage, name).metadata)]


def run(stage, job, status=REJECTED, on="n"):
    name, metadata = f"p{len(stage.names(POD))}", {"annotations": {names.GROUP_NAME: job}}
    stage.cluster.create(POD, pod_document(name, metadata, nodeName=on, resources={"limits": {names.GPU: 1}}))
    eventually(lambda: stage.cache.store(POD).get(f"default/{name}"))
    stage.cluster.patch(POD, "default", name, {"status": status}, status=True)


def test_three_different_jobs_in_a_row_quarantine_a_node_across_a_restart(stage):
    for job in "aab":
        run(stage, job)
    run(stage, "well", {"phase": "Running"})
    run(stage, "own-fault", {"phase": "Failed"})
    for job in "cd":
        run(stage, job)
    eventually(lambda: history(stage) == ["failed", "failed", "recovered", "failed", "failed"])
    assert not is_quarantined(node(stage))
    stage.stop()
    stage.start()

    run(stage, "e")

    eventually(lambda: is_quarantined(node(stage)))
    assert (
        node(stage)
        .metadata.annotations[names.QUARANTINE_REASON]
        .endswith("3 jobs in a row. The last time: no healthy devices")
    )


def onboard(stage, *tenants):
    for name in tenants:
        stage.cluster.create(NAMESPACE, {"metadata": {"name": name}})
        metadata = {"name": name, "labels": {names.TENANT: name}}
        stage.cluster.create(QUEUE, {"metadata": metadata, "spec": {"allowedNamespaces": [name]}})
    stage.stop()
    stage.start()


def run_as(stage, tenant, job, status=REJECTED, is_pinned=False):
    notes = {names.GROUP_NAME: job} | ({} if is_pinned else {names.BOUND_IN_QUEUE: tenant})
    stage.cluster.create(POD, pod_document(job, {"namespace": tenant, "annotations": notes}, nodeName="n"))
    eventually(lambda: stage.cache.store(POD).get(f"{tenant}/{job}"))
    stage.cluster.patch(POD, tenant, job, {"status": status}, status=True)


def failed_jobs(stage):
    return [each.job for each in history_of(node(stage).metadata) if each.job]


#: What a healthy node says of a pod that sets NVIDIA_VISIBLE_DEVICES=9.
STEERED = {"reason": "StartError", "message": "nvidia-container-cli: device error: 9: unknown device", "exitCode": 128}
NO_START = {"phase": "Failed", "containerStatuses": [{"name": "main", "state": {"terminated": STEERED}}]}


@pytest.mark.parametrize(
    ("forged", "counted"),
    [({"is_pinned": True}, []), ({"status": NO_START}, ["lab/a", "lab/b"])],
    ids=["pinned", "text"],
)
def test_no_tenant_alone_can_have_a_healthy_node_quarantined(stage, forged, counted):
    onboard(stage, "lab", "rival")
    for job in "abcd":
        run_as(stage, "lab", job, **forged)

    run_as(stage, "rival", "real", NO_START)

    eventually(lambda: failed_jobs(stage) == [*counted, "rival/real"])
    assert is_quarantined(node(stage)) == bool(counted)


@pytest.mark.parametrize(("tenants", "status"), [(["lab", "rival"], REJECTED), (["lab"], NO_START)])
def test_one_tenants_jobs_suffice_if_the_kubelet_rejects_them_or_there_is_no_other(stage, tenants, status):
    onboard(stage, *tenants)

    for job in "abc":
        run_as(stage, "lab", job, status)

    eventually(lambda: is_quarantined(node(stage)))


def test_past_its_limit_it_only_warns_until_a_node_is_released(stage):
    add_nodes(stage, "second")
    for name in ("n", "second"):
        for job in "abc":
            run(stage, job, on=name)
        eventually(lambda name=name: len(history(stage, name)) >= 3)
    eventually(lambda: stage.events("QuarantineWithheld"))
    assert [is_quarantined(node(stage, name)) for name in ("n", "second")] == [True, False]

    stage.cluster.patch(NODE, "", "n", {"spec": {"taints": None}})

    eventually(lambda: is_quarantined(node(stage, "second")) and history(stage)[-1] == "released")
    assert names.QUARANTINE_REASON not in node(stage).metadata.annotations


@pytest.mark.parametrize("lift", ["by an admin", "by pumice release"])
def test_an_admins_quarantine_is_recorded_and_lifted_without_other_taints(stage, lift):
    other = {"key": "team", "effect": "NoSchedule"}
    live = stage.cluster.patch(NODE, "", "n", {"spec": {"taints": [other]}})
    stage.cluster.patch(NODE, "", "n", quarantining(live, "admin", "Fan rattles"))
    eventually(lambda: [each.detail for each in history_of(node(stage).metadata)] == ["Fan rattles"])

    if lift == "by an admin":
        stage.cluster.patch(NODE, "", "n", releasing(stage.cluster.get(NODE, "", "n")))
        eventually(lambda: history(stage) == ["quarantined", "released"])
    else:
        stage.stop()
        for step in list(release.steps(stage.cluster)):
            step.take()
        assert node(stage).metadata.annotations == {}

    assert stage.cluster.get(NODE, "", "n")["spec"]["taints"] == [other]
