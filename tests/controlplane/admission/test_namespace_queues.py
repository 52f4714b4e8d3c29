import pytest

from controlplane.admission import Admission, namespace_queues
from controlplane.cluster.port import Conflict, Refused
from scheduler.manifests.kinds import JOB, NAMESPACE, NAMESPACE_QUEUE, POD_GROUP, PRIORITY_CLASS, QUEUE
from tests.support.queues import own_queue, pool
from tests.support.submissions import job_document, pod_spec, task

GPU = "nvidia.com/gpu"


@pytest.fixture
def cluster(sandbox):
    """pool > a/top > a/leaf. The namespace t is a tenant's, whose Queue is ours."""
    sandbox.admission = Admission(sandbox).review
    for name in "abt":
        sandbox.create(NAMESPACE, {"metadata": {"name": name}})
    for queue in (pool("pool", "a"), pool("spare", "a"), pool("ours", "t", tenant="team", classes="low")):
        sandbox.create(QUEUE, queue)
    sandbox.create(NAMESPACE_QUEUE, own_queue("a/top", capability={"cpu": 4}))
    sandbox.create(NAMESPACE_QUEUE, own_queue("a/leaf", "top"))
    return sandbox


def close(cluster, name, state="Closed"):
    cluster.patch(NAMESPACE_QUEUE, "a", name, {"spec": {"state": "Closed"}})
    cluster.patch(NAMESPACE_QUEUE, "a", name, {"status": {"state": state}}, status=True)


def job(namespace, *tasks, **spec):
    return job_document(*tasks, metadata={"namespace": namespace}, **spec)


def group(namespace, **spec):
    return {"metadata": {"name": "g", "namespace": namespace}, "spec": spec}


@pytest.mark.parametrize(
    ("queue", "message"),
    [
        (own_queue("b/x"), "Queue pool does not allow namespace b"),
        (own_queue("a/x", "cluster/root"), "attaches to root"),
        (own_queue("a/x", "cluster/gone"), "no queue 'gone'"),
        (own_queue("a/x"), "through top already; use top as parent"),
        (own_queue("b/x", "top"), "no NamespaceQueue 'top' in namespace b; create"),
        (own_queue("a/x", "spare"), "write cluster/spare"),
        (own_queue("a/x", "b/top"), "spec.parent: Invalid value"),
        (own_queue("a/x", "x"), "cycle a/x -> a/x"),
        (own_queue("a/x", "top", capability={"cpu": 1}, deserved={"cpu": 2}), "deserved.cpu: 2 is above"),
        (own_queue("a/x", "top", guarantee={"resource": {"cpu": 1}}), "must cover the guarantee"),
        (own_queue("t/x"), "only to its tenant's Queues, such as cluster/ours"),
        (own_queue("t/x", "cluster/gone"), "only to its tenant's Queues, such as cluster/ours"),
    ],
)
def test_a_new_one_is_refused(cluster, queue, message):
    with pytest.raises(Refused, match=message):
        cluster.create(NAMESPACE_QUEUE, queue)


def test_defaults_and_an_overdraft_are_admitted(cluster):
    for namespace in "bt":
        stored = cluster.create(NAMESPACE_QUEUE, {"metadata": {"name": "x", "namespace": namespace}, "spec": {}})
        assert stored["spec"] == {"parent": "cluster/default", "state": "Open", "dequeueStrategy": "traverse"}
    assert cluster.create(NAMESPACE_QUEUE, own_queue("a/x", "top", capability={"cpu": 5}))


def test_a_taken_name_is_a_conflict(cluster):
    with pytest.raises(Conflict):
        cluster.create(NAMESPACE_QUEUE, own_queue("a/leaf", "cluster/spare"))


def test_a_namespace_has_only_so_many(cluster, monkeypatch):
    monkeypatch.setattr(namespace_queues, "MAX_IN_NAMESPACE", 2)
    cluster.patch(NAMESPACE_QUEUE, "a", "leaf", {"spec": {"priority": 1}})
    with pytest.raises(Refused, match="may have 2"):
        cluster.create(NAMESPACE_QUEUE, own_queue("a/x", "top"))


@pytest.mark.parametrize(("kind", "queue"), [(QUEUE, pool("x")), (NAMESPACE_QUEUE, own_queue("a/x", "top"))])
@pytest.mark.parametrize(
    ("amounts", "message"),
    [
        ({"gpu": 8}, r"spec.capability.gpu: .*did you mean nvidia.com/gpu\?"),
        ({"widgets": 8}, "not a resource name"),
        ({GPU: "1500m"}, "not a whole number of GPUs; did you mean 1 or 2"),
        ({f"example.com/r{n}": 1 for n in range(101)}, "at most 100"),
    ],
)
def test_amounts_that_would_mislead_are_refused(cluster, kind, queue, amounts, message):
    with pytest.raises(Refused, match=message):
        cluster.create(kind, queue | {"spec": queue["spec"] | {"capability": amounts}})


def test_an_amount_stored_unchecked_blocks_no_other_change(cluster):
    old = pool("spare", "a", capability={"gpu": 8})
    new = pool("spare", "a", capability={"gpu": 8, "memory": "1181116006400m", "deviceclass/gpu": 3})
    assert Admission(cluster).review(QUEUE, "UPDATE", new, old)


def test_it_moves_only_when_drained_and_stays_within_five_levels(cluster):
    for level in range(1, 5):
        cluster.create(NAMESPACE_QUEUE, own_queue(f"a/l{level}", f"l{level - 1}" if level > 1 else "cluster/spare"))

    def move(parent):
        return cluster.patch(NAMESPACE_QUEUE, "a", "top", {"spec": {"parent": parent}})

    close(cluster, "top", "Closing")
    with pytest.raises(Refused, match="Closed and drained"):
        move("l3")
    close(cluster, "top")
    with pytest.raises(Refused, match="depth of 6"):
        move("l4")
    with pytest.raises(Refused, match="cycle a/top -> a/leaf -> a/top"):
        move("leaf")
    assert move("l3")


def test_it_goes_only_when_drained_and_childless(cluster):
    cluster.create(JOB, job("a", queue="namespace/leaf"))
    with pytest.raises(Refused, match="Closed and drained"):
        cluster.delete(NAMESPACE_QUEUE, "a", "leaf")
    for name in ("top", "leaf"):
        close(cluster, name)
    with pytest.raises(Refused, match=r"child queues \(a/leaf\)"):
        cluster.delete(NAMESPACE_QUEUE, "a", "top")
    with pytest.raises(Refused, match="Job a/train"):
        cluster.delete(NAMESPACE_QUEUE, "a", "leaf")
    with pytest.raises(Refused, match=r"child queues \(a/top\)"):
        cluster.delete(QUEUE, "", "pool")

    cluster.delete(JOB, "a", "train")
    for name in ("leaf", "top"):
        cluster.delete(NAMESPACE_QUEUE, "a", name)
    cluster.delete(QUEUE, "", "pool")


def test_an_open_one_goes_with_its_namespace(cluster):
    cluster.patch(NAMESPACE, "", "a", {"metadata": {"finalizers": ["example.com/hold"]}})
    top = cluster.get(NAMESPACE_QUEUE, "a", "top")
    cluster.delete(NAMESPACE, "", "a")
    assert Admission(cluster).review(NAMESPACE_QUEUE, "DELETE", None, top) is None


def test_a_namespace_is_cut_off_only_once_its_queue_is_drained(cluster):
    def allow(*namespaces):
        return cluster.patch(QUEUE, "", "pool", {"spec": {"allowedNamespaces": namespaces}})

    for namespaces, message in ((["*", "a"], "only entry"), (["a", "a"], "duplicate"), (["b"], r"\(a/top\)")):
        with pytest.raises(Refused, match=message):
            allow(*namespaces)
    allow("*")
    close(cluster, "top")
    allow("b")

    with pytest.raises(Refused, match="a/leaf is not authorized"):
        cluster.create(POD_GROUP, group("a", queue="namespace/leaf"))
    assert cluster.patch(NAMESPACE_QUEUE, "a", "top", {"spec": {"priority": 1}})


@pytest.mark.parametrize(("kind", "work"), [(JOB, job), (POD_GROUP, group)])
@pytest.mark.parametrize(
    ("namespace", "spec", "message"),
    [
        ("a", {"queue": "namespace/leaf", "priorityClassName": "any"}, None),
        ("b", {"queue": "pool"}, None),
        ("t", {"priorityClassName": "low"}, None),
        ("t", {"priorityClassName": "usual"}, None),
        ("b", {"queue": "namespace/leaf"}, "no NamespaceQueue 'leaf' in namespace b"),
        ("a", {"queue": "leaf"}, "write namespace/leaf"),
        ("a", {"queue": "namespace/top"}, "only a leaf .* like namespace/leaf"),
        ("a", {"queue": "ours"}, "namespace a may not use queue ours"),
        ("t", {"queue": "pool"}, "only in its own queues, such as ours"),
        ("t", {"queue": "gone"}, "only in its own queues, such as ours"),
        ("t", {"priorityClassName": "high"}, "spec.priorityClassName: priority class high is not allowed"),
    ],
)
def test_which_queue_takes_work(cluster, kind, work, namespace, spec, message):
    cluster.create(PRIORITY_CLASS, {"metadata": {"name": "usual"}, "value": 1, "globalDefault": True})
    if message:
        with pytest.raises(Refused, match=message):
            cluster.create(kind, work(namespace, **spec))
    else:
        assert cluster.create(kind, work(namespace, **spec))


def test_closing_refuses_work_before_the_status_says_so(cluster):
    close(cluster, "leaf", "Open")
    with pytest.raises(Refused, match="a/leaf is Closing"):
        cluster.create(POD_GROUP, group("a", queue="namespace/leaf"))


def test_a_tenant_gets_no_priority_by_template_or_update(cluster):
    with pytest.raises(Refused, match=r"tasks\[0\].template.spec.priorityClassName"):
        cluster.create(JOB, job("t", task(spec=pod_spec(priorityClassName="high"))))
    cluster.create(JOB, job("t"))
    with pytest.raises(Refused, match="high is not allowed"):
        cluster.patch(JOB, "t", "train", {"spec": {"priorityClassName": "high"}})
    assert cluster.patch(JOB, "t", "train", {"spec": {"priorityClassName": "low"}})


def test_work_in_default_keeps_the_tenants_queue(cluster):
    cluster.create(JOB, job("t"))
    with pytest.raises(Refused, match="Job t/train"):
        cluster.delete(QUEUE, "", "ours")
