"""What both adapters must do alike."""

import itertools
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest

from controlplane.cluster.kubernetes import adapter
from controlplane.cluster.port import Conflict, NotFound, Refused
from scheduler.manifests.kinds import (
    CONFIG_MAP,
    DISRUPTION_BUDGET,
    JOB,
    NAMESPACE,
    NAMESPACE_QUEUE,
    NODE,
    POD,
    POD_GROUP,
    PRIORITY_CLASS,
    QUEUE,
    RESOURCE_QUOTA,
    ROLE,
    ROLE_BINDING,
)
from tests.support.waiting import eventually


@pytest.fixture(params=["sandbox", pytest.param("kubernetes", marks=pytest.mark.real)])
def cluster(request):
    if request.param == "sandbox":
        return request.getfixturevalue("sandbox")
    server = request.getfixturevalue("api_server")
    server.start_controllers()
    return server.cluster


@pytest.fixture
def ns(cluster):
    """A new namespace, whose name also serves for cluster-scoped objects."""
    name = cluster.create(NAMESPACE, {"metadata": {"generateName": "contract-"}})["metadata"]["name"]
    yield name
    for kind in (QUEUE, NODE, PRIORITY_CLASS):
        for found in names(cluster.list(kind, fields={"metadata.name": name})):
            cluster.delete(kind, "", found)


def named(ns, name="a", **metadata):
    return {"metadata": {"namespace": ns, "name": name, **metadata}}


def pod(ns, name="a", resources=None, **spec):
    container = {"name": "main", "image": "busybox", "resources": resources or {}}
    return named(ns, name) | {"spec": {"schedulerName": "nobody", "containers": [container], **spec}}


def names(listing):
    return [msgspec.json.decode(item)["metadata"]["name"] for item in listing.items]


def conditions(document):
    return {each["type"]: each for each in document["status"]["conditions"]}


def take(watch, count):
    events = (event for event in watch if event.type != "BOOKMARK")
    guard = threading.Timer(20, watch.close)
    guard.start()
    try:
        return [(e.type, msgspec.json.decode(e.object)["metadata"]["name"]) for e in itertools.islice(events, count)]
    finally:
        guard.cancel()
        watch.close()


def test_create_fills_in_identity(cluster, ns):
    made = cluster.create(POD_GROUP, {"metadata": {"namespace": ns, "generateName": "g-"}, "spec": {}})

    metadata = made["metadata"]
    assert (made["apiVersion"], made["kind"]) == (POD_GROUP.api_version, "PodGroup")
    assert metadata["name"].startswith("g-") and metadata["generation"] == 1
    assert metadata["uid"] and metadata["resourceVersion"] and metadata["creationTimestamp"].endswith("Z")
    assert cluster.get(POD_GROUP, ns, metadata["name"]) == made


def test_a_name_is_taken_once(cluster, ns):
    cluster.create(CONFIG_MAP, named(ns))
    with pytest.raises(Conflict, match="already exists"):
        cluster.create(CONFIG_MAP, named(ns))


@pytest.mark.parametrize("name", ["absent", "", "..", "a/status", "a b\r\nX: y", "a?x=1"])
def test_an_absent_object_is_not_found(cluster, ns, name):
    cluster.create(POD, pod(ns))
    for call in (cluster.get, cluster.delete, lambda *where: cluster.patch(*where, {})):
        with pytest.raises(NotFound):
            call(POD, ns, name)
    assert names(cluster.list(POD, ns)) == ["a"]


def test_a_namespace_must_exist(cluster):
    with pytest.raises(NotFound, match="nowhere"):
        cluster.create(CONFIG_MAP, named("nowhere"))


def test_list_selects(cluster, ns):
    for name, labels in [("c", {}), ("a", {"team": "x", "tier": "1"}), ("b", {"team": "y"})]:
        cluster.create(CONFIG_MAP, named(ns, name, labels=labels))

    assert names(cluster.list(CONFIG_MAP, ns)) == ["a", "b", "c"]
    assert names(cluster.list(CONFIG_MAP, ns, labels="team")) == ["a", "b"]
    assert names(cluster.list(CONFIG_MAP, ns, labels="team=x,tier")) == ["a"]
    assert names(cluster.list(CONFIG_MAP, fields={"metadata.namespace": ns, "metadata.name": "b"})) == ["b"]
    assert names(cluster.list(CONFIG_MAP, ns, fields={"metadata.name": "a,b=c"})) == []


def test_patch_merges_and_counts_generations(cluster, ns):
    cluster.create(QUEUE, {"metadata": {"name": ns}, "spec": {"capability": {"cpu": "1", "memory": "1Gi"}}})

    labelled = cluster.patch(QUEUE, "", ns, {"metadata": {"labels": {"a": "b"}}})
    changed = cluster.patch(QUEUE, "", ns, {"spec": {"capability": {"cpu": None, "pods": 3}, "weight": None}})

    assert [each["metadata"]["generation"] for each in (labelled, changed)] == [1, 2]
    assert changed["spec"] == {"capability": {"memory": "1Gi", "pods": 3}, "weight": 1, "dequeueStrategy": "traverse"}


def test_a_patch_that_changes_nothing_is_no_write(cluster, ns):
    made = cluster.create(POD_GROUP, named(ns) | {"spec": {"minMember": 2}})
    patched = cluster.patch(POD_GROUP, ns, "a", {"spec": {"minMember": 2, "unknown": 1}})
    assert patched["metadata"]["resourceVersion"] == made["metadata"]["resourceVersion"]


def test_parallel_patches_all_apply(cluster, ns):
    cluster.create(CONFIG_MAP, named(ns))
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: cluster.patch(CONFIG_MAP, ns, "a", {"data": {f"k{n}": ""}}), range(24)))
    assert len(cluster.get(CONFIG_MAP, ns, "a")["data"]) == 24


@pytest.mark.parametrize("status", [False, True])
@pytest.mark.parametrize("kind", [POD, POD_GROUP, JOB], ids=lambda kind: kind.name)
def test_preconditions(cluster, ns, kind, status):
    first = cluster.create(kind, pod(ns) if kind is POD else named(ns))["metadata"]
    now = cluster.patch(kind, ns, "a", {"metadata": {"labels": {"a": "b"}}})["metadata"]
    change = {"status": {"message": "x", "running": 1}}

    for stale in ({"resourceVersion": first["resourceVersion"]}, {"uid": str(uuid.uuid4())}):
        with pytest.raises(Conflict):
            cluster.patch(kind, ns, "a", change | {"metadata": stale}, status=status)
        with pytest.raises(Conflict):
            cluster.delete(kind, ns, "a", uid=stale.get("uid", ""), version=stale.get("resourceVersion", ""))
    now = cluster.patch(kind, ns, "a", change | {"metadata": {"uid": now["uid"]}}, status=status)["metadata"]
    cluster.delete(kind, ns, "a", uid=now["uid"], version=now["resourceVersion"])


def test_status_is_written_only_through_its_subresource(cluster, ns):
    assert "status" not in cluster.create(JOB, named(ns) | {"spec": {}, "status": {"running": 1}})
    assert "status" not in cluster.patch(JOB, ns, "a", {"status": {"running": 2}})

    merge = {"metadata": {"labels": {"a": "b"}}, "spec": {"queue": "q"}, "status": {"running": 3}}
    job = cluster.patch(JOB, ns, "a", merge, status=True)

    assert (job["spec"]["queue"], job["status"], job["metadata"]["generation"]) == ("default", {"running": 3}, 1)
    assert "labels" not in job["metadata"]


def test_a_pod_group_has_no_status_subresource(cluster, ns):
    assert cluster.create(POD_GROUP, named(ns) | {"status": {"phase": "Pending"}})["status"] == {"phase": "Pending"}
    group = cluster.patch(POD_GROUP, ns, "a", {"status": {"phase": "Inqueue"}}, status=True)
    assert (group["status"], group["metadata"]["generation"]) == ({"phase": "Inqueue"}, 2)


def test_a_node_keeps_the_status_that_it_registers_with(cluster, ns):
    node = cluster.create(NODE, {"metadata": {"name": ns}, "status": {"capacity": {"cpu": 4}}}, dry_run=True)
    assert node["status"]["allocatable"] == {"cpu": "4"}


def test_a_template_is_kept_whole_and_other_unknown_fields_go(cluster, ns):
    task = {"name": "t", "template": {"spec": {"novel": [1]}}}
    job = cluster.create(JOB, named(ns) | {"spec": {"typo": 1, "tasks": [task | {"typo": 1}]}})
    assert job["spec"] == {"queue": "default", "maxRetry": 3, "tasks": [task]}


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ({"spec": {"minMember": "two"}}, "spec.minMember"),
        ({"spec": {"minMember": -1}}, "spec.minMember"),
        ({"spec": {"minMember": 2**31}}, "spec.minMember"),
        ({"spec": {"minResources": {"memory": "4GB"}}}, "spec.minResources.memory"),
        ({"spec": {"minResources": {"cpu": 0.5}}}, "spec.minResources.cpu"),
        ({"spec": {"queue": "Not A Queue"}}, "spec.queue"),
        ({"status": {"phase": "Bored"}}, "status.phase"),
        ({"status": {"conditions": [{"lastTransitionTime": "noon"}]}}, "lastTransitionTime"),
        ({"metadata": {"name": "Upper"}}, "metadata.name"),
        ({"metadata": {"name": "a", "labels": {"a": "no spaces"}}}, "metadata.labels"),
    ],
)
def test_a_bad_field_is_refused_by_name(cluster, body, field):
    with pytest.raises(Refused, match=field):
        cluster.create(POD_GROUP, named("default") | body, dry_run=True)


def test_a_dry_run_stores_nothing(cluster, ns):
    assert cluster.create(POD_GROUP, named(ns) | {"spec": {}}, dry_run=True)["spec"] == {"queue": "default"}
    made = cluster.create(POD_GROUP, named(ns))
    assert cluster.patch(POD_GROUP, ns, "a", {"spec": {"minMember": 2}}, dry_run=True)["spec"]["minMember"] == 2
    assert cluster.get(POD_GROUP, ns, "a") == made


def test_pod_defaults(cluster, ns):
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": ns}, "value": 70})
    body = pod(ns, resources={"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"cpu": "1"}}, priorityClassName=ns)

    def create():
        try:
            return cluster.create(POD, body | {"status": {"phase": "Running"}})
        except Refused:
            return None  # The API server learns of the class from a watch of its own.

    made = eventually(create)
    assert made["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "1", "memory": "1Gi"}
    assert (made["spec"]["priority"], made["status"]["phase"]) == (70, "Pending")


@pytest.mark.parametrize(
    "spec", [{"priorityClassName": "absent"}, {"containers": []}, {"resources": {"limits": {"cpu": "lots"}}}], ids=str
)
def test_a_bad_pod_is_refused(cluster, ns, spec):
    with pytest.raises(Refused):
        cluster.create(POD, pod(ns, **spec))


def test_a_pods_spec_is_fixed_but_for_its_gates(cluster, ns):
    cluster.create(POD, pod(ns, schedulingGates=[{"name": "wait"}]))
    assert "schedulingGates" not in cluster.patch(POD, ns, "a", {"spec": {"schedulingGates": None}})["spec"]
    with pytest.raises(Refused):
        cluster.patch(POD, ns, "a", {"spec": {"nodeName": "n1"}})


def test_pod_conditions_merge_by_type(cluster, ns):
    cluster.create(POD, pod(ns))
    for change in [{"type": "A", "status": "True", "reason": "R"}, {"type": "B", "status": "True"}]:
        cluster.patch(POD, ns, "a", {"status": {"conditions": [change]}}, status=True)
    after = cluster.patch(POD, ns, "a", {"status": {"conditions": [{"type": "A", "status": "False"}]}}, status=True)

    found = conditions(after)
    assert (found["A"]["status"], found["A"]["reason"], found["B"]["status"]) == ("False", "R", "True")


def test_a_pod_is_bound_once(cluster, ns):
    uid = cluster.create(POD, pod(ns))["metadata"]["uid"]
    with pytest.raises(Conflict):
        cluster.bind(ns, "a", str(uuid.uuid4()), "n1")

    cluster.bind(ns, "a", uid, "n1", {"card": "3"})

    bound = cluster.get(POD, ns, "a")
    assert (bound["spec"]["nodeName"], bound["metadata"]["annotations"]) == ("n1", {"card": "3"})
    assert conditions(bound)["PodScheduled"]["status"] == "True"
    with pytest.raises(Conflict):
        cluster.bind(ns, "a", uid, "n2")
    with pytest.raises(NotFound):
        cluster.bind(ns, "b", uid, "n1")


def test_only_a_pod_on_a_node_gets_its_grace_period(cluster, ns):
    for body in (pod(ns, "waiting"), pod(ns, "running", nodeName="n1"), pod(ns, "ended", nodeName="n1")):
        cluster.create(POD, body)
    cluster.patch(POD, ns, "ended", {"status": {"phase": "Succeeded"}}, status=True)

    for name in ("waiting", "running", "running", "ended"):
        cluster.delete(POD, ns, name)

    assert names(cluster.list(POD, ns)) == ["running"]
    assert cluster.get(POD, ns, "running")["metadata"]["deletionGracePeriodSeconds"] == 30


def test_evict_marks_then_deletes_only_the_pod_meant(cluster, ns):
    made = cluster.create(POD, pod(ns, nodeName="n1"))
    with pytest.raises(Conflict):
        cluster.evict(ns, "a", str(uuid.uuid4()), reason="Preempted", message="for b")
    assert cluster.get(POD, ns, "a") == made

    cluster.evict(ns, "a", made["metadata"]["uid"], reason="Preempted", message="for b")

    evicted = cluster.get(POD, ns, "a")
    assert conditions(evicted)["DisruptionTarget"]["reason"] == "Preempted"
    assert evicted["metadata"]["deletionTimestamp"]


def test_a_finalizer_holds_a_deletion(cluster, ns):
    body = pod(ns) | named(ns, finalizers=["pumice.dev/test"])
    uid = cluster.create(POD, body)["metadata"]["uid"]
    cluster.delete(POD, ns, "a")
    with pytest.raises(Conflict):
        cluster.bind(ns, "a", uid, "n1")

    cluster.patch(POD, ns, "a", {"metadata": {"finalizers": None}})

    assert names(cluster.list(POD, ns)) == []


def test_dependents_go_with_their_last_owner(cluster, ns):
    def make(name, *owners):
        uid = cluster.create(CONFIG_MAP, named(ns, name, ownerReferences=owners))["metadata"]["uid"]
        return {"apiVersion": "v1", "kind": "ConfigMap", "name": name, "uid": uid}

    first, second = make("first"), make("second")
    make("grandchild", make("child", first))
    make("shared", first, second)

    cluster.delete(CONFIG_MAP, ns, "first")
    make("late", first)

    eventually(lambda: names(cluster.list(CONFIG_MAP, ns)) == ["second", "shared"], timeout=60)


def test_a_namespace_takes_its_content_along(cluster, ns):
    cluster.create(POD_GROUP, named(ns))
    cluster.delete(NAMESPACE, "", ns)
    eventually(lambda: not cluster.list(POD_GROUP, ns).items, timeout=60)


def test_a_watch_resumes_from_a_version_and_follows_labels(cluster, ns):
    cluster.create(CONFIG_MAP, named(ns, "before", labels={ns: "x"}))
    version = cluster.list(CONFIG_MAP).version
    cluster.create(CONFIG_MAP, named(ns, "a", labels={ns: "x"}) | {"data": {"big": "x" * 500_000}})
    cluster.create(CONFIG_MAP, named(ns, "b"))
    watch = cluster.watch(CONFIG_MAP, version, labels=ns)
    cluster.patch(CONFIG_MAP, ns, "a", {"data": {"k": "v"}})
    cluster.patch(CONFIG_MAP, ns, "b", {"metadata": {"labels": {ns: "x"}}})
    cluster.patch(CONFIG_MAP, ns, "b", {"metadata": {"labels": None}})
    cluster.delete(CONFIG_MAP, ns, "a")

    assert take(watch, 5) == [("ADDED", "a"), ("MODIFIED", "a"), ("ADDED", "b"), ("DELETED", "b"), ("DELETED", "a")]


def test_a_watch_can_be_closed_from_another_thread(cluster, ns):
    watch = cluster.watch(CONFIG_MAP, cluster.list(CONFIG_MAP).version, labels=ns)
    threading.Timer(0.05, watch.close).start()
    assert [event for event in watch if event.type != "BOOKMARK"] == []


def test_roles_and_their_bindings(cluster, ns):
    name = "pumice:queues"
    rules = [{"apiGroups": [NAMESPACE_QUEUE.group], "resources": [NAMESPACE_QUEUE.plural], "verbs": ["get"]}]
    cluster.create(ROLE, named(ns, name) | {"rules": rules})
    cluster.create(ROLE_BINDING, named(ns, name) | {"roleRef": {"apiGroup": ROLE.group, "kind": "Role", "name": name}})
    subjects = [{"apiGroup": ROLE.group, "kind": "Group", "name": "team"}]

    assert cluster.patch(ROLE_BINDING, ns, name, {"subjects": subjects})["subjects"] == subjects
    with pytest.raises(Refused, match="roleRef"):
        cluster.patch(ROLE_BINDING, ns, name, {"roleRef": {"name": "other"}})


@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (RESOURCE_QUOTA, {"hard": {"cpu": "-1"}}),
        (DISRUPTION_BUDGET, {"minAvailable": 1, "maxUnavailable": 1}),
        (DISRUPTION_BUDGET, {"minAvailable": "101%"}),
        (NAMESPACE_QUEUE, {"parent": "other/queue"}),
        (NAMESPACE_QUEUE, {"state": "Closing"}),
    ],
)
def test_a_bad_policy_or_namespace_queue_is_refused(cluster, ns, kind, spec):
    with pytest.raises(Refused):
        cluster.create(kind, named(ns) | {"spec": spec})


def test_a_list_longer_than_a_page_is_whole(cluster, ns, monkeypatch):
    monkeypatch.setattr(adapter, "PAGE_SIZE", 2)
    for name in "abcde":
        cluster.create(CONFIG_MAP, named(ns, name, labels={"paged": "yes"}))

    assert names(cluster.list(CONFIG_MAP, ns, labels="paged")) == list("abcde")
