import pytest
import yaml

from controlplane.admission import Admission
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import Refused
from scheduler.manifests.kinds import JOB, POD, POD_GROUP, QUEUE
from scheduler.manifests.names import HIERARCHY, HIERARCHY_WEIGHTS
from tests.support.paths import UPSTREAM, needs_upstream
from tests.support.submissions import job_document, pod_spec, queue_document, task

EXAMPLES = UPSTREAM / "volcano-examples"


def cpu(amount):
    return {"cpu": amount}


@pytest.fixture
def cluster(sandbox):
    """The queues root, default, org > team, shut (Closed) and busy (with pods)."""
    sandbox.admission = Admission(sandbox).review
    for queue in (
        *map(queue_document, ("root", "default", "shut", "busy")),
        queue_document("org", capability=cpu(10), deserved=cpu(8), guarantee={"resource": cpu(2)}),
        queue_document("team", parent="org", capability=cpu(6), deserved=cpu(5)),
    ):
        sandbox.create(QUEUE, queue)
    sandbox.patch(QUEUE, "", "shut", {"status": {"state": "Closed"}}, status=True)
    sandbox.patch(QUEUE, "", "busy", {"status": {"allocated": cpu(1)}}, status=True)
    return sandbox


def test_a_job_gets_defaults_and_keeps_unknown_fields(cluster):
    document = job_document(task("", 2, future="kept"), later="kept")

    spec = Admission(cluster).review(JOB, "CREATE", document, None)["spec"]

    defaults = {"queue": "default", "schedulerName": "volcano", "maxRetry": 3, "minAvailable": 2}
    assert spec == {
        **defaults,
        "later": "kept",
        "tasks": [task("default0", 2, future="kept", minAvailable=2, maxRetry=3)],
    }
    assert document == job_document(task("", 2, future="kept"), later="kept")


def test_other_kinds_pass(cluster):
    assert Admission(cluster).review(POD, "CREATE", {"spec": 1}, None) == {"spec": 1}


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (job_document(queue="nowhere"), "Job train: spec.queue: there is no queue 'nowhere'"),
        (job_document(queue="root"), "root takes no jobs"),
        (job_document(queue="org"), "only a leaf takes jobs; use one below it, like team"),
        (job_document(queue="shut"), "shut is Closed"),
        (job_document(task(replicas="two")), r"spec.tasks\[0\].replicas: expected a whole number"),
        (
            job_document(task(spec=pod_spec({"requests": {"nvidia.com/gpu": 1}}))),
            "limits.nvidia.com/gpu: .*set it to 1",
        ),
        (job_document(name="", metadata={"generateName": "x" * 53}), "63"),
        ({"metadata": [], "spec": 3}, "expected a mapping"),
        ({}, "no task"),
    ],
)
def test_a_job_is_refused(cluster, job, message):
    with pytest.raises(Refused, match=message):
        Admission(cluster).review(JOB, "CREATE", job, None)


def test_a_stale_cache_refuses_nothing(cluster):
    cache = Cache(cluster)
    admission = Admission(cluster, cache)
    assert cache.wait_synced(10)
    cache.stop()
    cluster.create(QUEUE, queue_document("new"))

    assert admission.review(JOB, "CREATE", job_document(queue="new"), None)


@pytest.mark.parametrize(
    ("spec", "refusal"),
    [
        ({"tasks": [task()]}, None),
        ({"tasks": [task(replicas=5)], "minAvailable": 4, "priorityClassName": "high"}, None),
        ({"tasks": [task(template={"metadata": {}, "spec": pod_spec(volumes=[])})]}, None),
        ({"tasks": [task(replicas=1)]}, "minAvailable: 2 is above"),
        ({"queue": "team"}, "spec.queue: an update may change only"),
        ({"tasks": [task(), task("more")]}, "spec.tasks: an update"),
        ({"tasks": [task(spec=pod_spec(hostname="h"))]}, r"spec.tasks\[0\].template: an update"),
    ],
)
def test_what_an_update_may_change(cluster, spec, refusal):
    cluster.create(JOB, job_document())

    if refusal:
        with pytest.raises(Refused, match=refusal):
            cluster.patch(JOB, "default", "train", {"spec": spec})
    else:
        stored = cluster.patch(JOB, "default", "train", {"spec": spec})
        assert stored["spec"]["tasks"][0]["minAvailable"] == spec["tasks"][0]["replicas"]


def test_a_job_that_was_stored_invalid_can_be_labelled_and_repaired(cluster):
    broken = job_document(task(template={}))
    labelled = job_document(task(template={}), metadata={"labels": {"a": "b"}})

    assert Admission(cluster).review(JOB, "UPDATE", labelled, broken)
    assert Admission(cluster).review(JOB, "UPDATE", job_document(), broken)


def test_a_queue_gets_defaults(cluster):
    queue = cluster.create(QUEUE, queue_document("lab", {HIERARCHY: "rooted/a", HIERARCHY_WEIGHTS: "2/3"}))

    assert (queue["spec"]["weight"], queue["spec"]["reclaimable"]) == (1, True)
    assert queue["metadata"]["annotations"] == {HIERARCHY: "root/rooted/a", HIERARCHY_WEIGHTS: "1/2/3"}
    with pytest.raises(Refused, match="lab lies below root/rooted"):
        cluster.create(QUEUE, queue_document("above", {HIERARCHY: "root/rooted", HIERARCHY_WEIGHTS: "1/2"}))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"capability": cpu(-1)}, "spec.capability.cpu: -1 is negative"),
        ({"guarantee": {"resource": cpu(2)}}, "spec.deserved.cpu: it must cover the guarantee; set it to 2"),
        ({"deserved": cpu(3), "capability": cpu(2)}, "3 is above the capability, 2"),
        ({"parent": "ghost"}, "no queue 'ghost'"),
        ({"parent": "new"}, "cycle new -> new"),
        ({"parent": "busy"}, "busy has allocated pods"),
        ({"parent": "team", "capability": cpu(7)}, "exceeds that of its ancestor team, 6"),
        ({"parent": "org", "deserved": cpu(4)}, "spec.deserved.cpu: the sum over the children of org, 9, exceeds"),
        ({"parent": "org", "deserved": cpu(3), "guarantee": {"resource": cpu(3)}}, "guarantee.resource.cpu: the sum"),
        ({"parent": "org", "deserved": {"memory": "1Gi"}}, "their parent's 0"),
        ({"annotations": {HIERARCHY: "root/a", HIERARCHY_WEIGHTS: "1"}}, "same length"),
        ({"annotations": {HIERARCHY: "root/a", HIERARCHY_WEIGHTS: "1/nan"}}, "positive numbers"),
    ],
)
def test_a_new_queue_is_refused(cluster, fields, message):
    with pytest.raises(Refused, match=message):
        Admission(cluster).review(QUEUE, "CREATE", queue_document("new", **fields), None)


@pytest.mark.parametrize(
    ("name", "spec", "message"),
    [
        ("org", {"parent": "team"}, "cycle org -> team -> org"),
        ("org", {"capability": cpu(5), "deserved": cpu(5)}, "capability of team, 6, exceeds"),
        ("org", {"deserved": cpu(4)}, "children of org, 5"),
        ("root", {"capability": cpu(1)}, "cannot be changed"),
        ("root", {"parent": "org"}, "root has no parent"),
    ],
)
def test_a_queue_change_is_refused(cluster, name, spec, message):
    with pytest.raises(Refused, match=message):
        cluster.patch(QUEUE, "", name, {"spec": spec})


def test_the_tree_has_five_levels_even_when_a_branch_moves(cluster):
    for level in range(1, 6):
        cluster.create(QUEUE, queue_document(f"l{level}", parent=f"l{level - 1}" if level > 1 else "root"))

    with pytest.raises(Refused, match="depth of 6"):
        cluster.create(QUEUE, queue_document("l6", parent="l5"))
    with pytest.raises(Refused, match="depth of 6"):
        cluster.patch(QUEUE, "", "l1", {"spec": {"parent": "shut"}})


@pytest.mark.parametrize(("name", "message"), [("root", "built in"), ("default", "built in"), ("org", r"\(team\)")])
def test_some_queues_cannot_be_deleted(cluster, name, message):
    with pytest.raises(Refused, match=message):
        cluster.delete(QUEUE, "", name)


def test_a_queue_can_be_deleted_once_its_work_has_finished(cluster):
    cluster.create(JOB, job_document(queue="team"))
    cluster.create(POD_GROUP, {"metadata": {"name": "g", "namespace": "default"}, "spec": {"queue": "team"}})
    with pytest.raises(Refused, match="Job default/train, PodGroup default/g"):
        cluster.delete(QUEUE, "", "team")

    cluster.patch(JOB, "default", "train", {"status": {"state": {"phase": "Failed"}}}, status=True)
    cluster.patch(POD_GROUP, "default", "g", {"status": {"phase": "Completed"}})

    cluster.delete(QUEUE, "", "team")
    cluster.delete(QUEUE, "", "org")


def example_jobs(folder):
    documents = [
        each for path in sorted((EXAMPLES / folder).iterdir()) for each in yaml.safe_load_all(path.read_text())
    ]
    jobs = [each for each in documents if each and each["kind"] == "Job"]
    assert jobs
    return [{**job, "spec": {**job["spec"], "queue": "default"}} for job in jobs]


@needs_upstream
def test_volcanos_own_examples(cluster):
    for job in example_jobs("valid"):
        assert Admission(cluster).review(JOB, "CREATE", job, None)
    for job in example_jobs("invalid"):
        with pytest.raises(Refused):
            Admission(cluster).review(JOB, "CREATE", job, None)
