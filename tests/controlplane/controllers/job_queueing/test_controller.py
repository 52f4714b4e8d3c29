import threading

import pytest

from controlplane.admission import Admission
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import NotFound, Refused, Unavailable
from controlplane.sandbox.jobs import SandboxJobController
from scheduler.manifests.kinds import (
    BATCH_JOB,
    ELASTIC_QUOTA,
    ELASTIC_QUOTA_TREE,
    POD,
    QUEUE_UNIT,
    QUEUEING_KINDS,
    RESOURCE_QUOTA,
    UNIT_QUEUE,
)
from tests.support.queueing import FINISHED, elastic_quota, held_job, phases, quota_tree, released, stored, template
from tests.support.waiting import eventually


class Interfering:
    """The sandbox, with `around(kind, name, call)` in the way of every write of a job or a unit."""

    def __init__(self, sandbox, around):
        self._sandbox, self._around, self._lock = sandbox, around, threading.Lock()

    def __getattr__(self, name):
        method = getattr(self._sandbox, name)

        def write(kind, *arguments, **options):
            if kind.name not in ("Job", "QueueUnit"):
                return method(kind, *arguments, **options)
            with self._lock:
                return self._around(kind.name, arguments, lambda: method(kind, *arguments, **options))

        return write if name in ("create", "patch", "delete") else method


def submit(sandbox, *names):
    sandbox.create(ELASTIC_QUOTA, elastic_quota(cpu=1))
    for name in names:
        sandbox.create(BATCH_JOB, held_job(name))


def status(sandbox, job):
    return stored(sandbox, QUEUE_UNIT).get(f"job-{job}", {}).get("status", {})


def killed_after(sandbox, queueing, is_last, **settings):
    """Runs a controller whose chosen write lands unanswered, and which then writes no more."""
    dead = threading.Event()

    def around(kind, arguments, call):
        if not dead.is_set():
            answer = call()
            if not is_last(kind, arguments):
                return answer
            dead.set()
        raise Unavailable(0, "killed")

    controller = queueing(Interfering(sandbox, around), **settings)
    assert dead.wait(10)
    controller.stop()


@pytest.mark.parametrize("writes", range(1, 8))
def test_a_kill_after_any_write_strands_no_job_and_doubles_no_slot(sandbox, queueing, writes):
    submit(sandbox, "b", "c")
    left = iter(range(writes - 1, -1, -1))
    killed_after(sandbox, queueing, lambda *_: next(left) == 0)
    sandbox.create(BATCH_JOB, held_job("a", annotations={"scheduling.x-k8s.io/priority": "9"}))
    promised = status(sandbox, "b").get("phase") == "Dequeued"

    queueing()

    done = []
    for _ in "abc":
        eventually(lambda: sorted(map(str, phases(sandbox).values())).count("Enqueued") == 2 - len(done))
        [running] = eventually(lambda: set(released(sandbox)) - set(done))
        done.append(running)
        sandbox.patch(BATCH_JOB, "default", running, FINISHED, status=True)
    assert done[0] == ("b" if promised else "a")
    eventually(lambda: set(phases(sandbox).values()) == {"Succeed"})


def test_a_timeout_that_is_cut_short_is_not_taken_for_a_release(sandbox, queueing):
    submit(sandbox, "a", "b")
    killed_after(sandbox, queueing, lambda _, arguments: "queue-attempts" in str(arguments), startTimeout="100ms")
    assert (released(sandbox), status(sandbox, "a")["phase"]) == ([], "Dequeued")

    queueing()

    eventually(lambda: released(sandbox) == ["b"] and "did not start" in status(sandbox, "a").get("message", ""))
    assert status(sandbox, "a")["attempts"] == 1


def test_a_job_that_grows_during_its_release_has_to_fit_again(sandbox, queueing):
    submit(sandbox, "a")
    killed_after(sandbox, queueing, lambda _, arguments: "Dequeued" in str(arguments))
    sandbox.patch(BATCH_JOB, "default", "a", {"spec": {"parallelism": 2}})

    queueing()

    eventually(lambda: "needs 2 cpu" in status(sandbox, "a").get("message", ""))
    assert released(sandbox) == []


def test_a_job_whose_release_is_refused_gives_up_its_turn(sandbox, queueing):
    def around(kind, arguments, call):
        if kind == "Job" and arguments[1] == "a" and "spec" in arguments[2]:
            raise Refused(403, "a policy forbids it")
        return call()

    submit(sandbox, "a", "b")
    queueing(Interfering(sandbox, around))

    eventually(lambda: released(sandbox) == ["b"] and "a policy forbids it" in status(sandbox, "a").get("message", ""))


def test_held_jobs_stay_held_when_their_quota_goes(sandbox, queueing):
    submit(sandbox, "a", "b")
    queueing()
    eventually(lambda: released(sandbox) and status(sandbox, "b") and stored(sandbox, UNIT_QUEUE))

    sandbox.delete(ELASTIC_QUOTA, "default", "team")

    eventually(lambda: "no quota" in status(sandbox, "b")["message"] and not stored(sandbox, UNIT_QUEUE))
    assert released(sandbox) == ["a"]


def test_other_pods_count_against_a_resource_quota_and_a_units_own_do_not(sandbox, queueing):
    labels = {"pumice.dev/job-queueing": "true"}
    sandbox.create(RESOURCE_QUOTA, {"metadata": {"name": "q", "labels": labels}, "spec": {"hard": {"cpu": "2"}}})
    sandbox.create(POD, {"metadata": {"name": "other"}} | template(cpu=1))
    for name in "ab":
        sandbox.create(BATCH_JOB, held_job(name))
    runner = SandboxJobController(sandbox, cache := Cache(sandbox))
    runner.start()
    queueing()
    eventually(lambda: len(stored(sandbox, POD)) == 2 and "allocated 2" in status(sandbox, "b").get("message", ""))

    sandbox.delete(POD, "default", "other")

    eventually(lambda: len(stored(sandbox, POD)) == 2 and released(sandbox) == ["a", "b"])
    for name in stored(sandbox, POD):
        sandbox.patch(POD, "default", name, {"status": {"phase": "Succeeded"}}, status=True)
    eventually(lambda: set(phases(sandbox).values()) == {"Succeed"})
    runner.stop()
    cache.stop()


def test_a_job_is_charged_what_its_pods_take_beyond_its_request(sandbox, queueing):
    sandbox.create(ELASTIC_QUOTA, elastic_quota(cpu=3))
    sandbox.create(POD, {"metadata": {"name": "of-no-job"}} | template(cpu=5))
    job = sandbox.create(BATCH_JOB, held_job("a"))
    queueing()
    eventually(lambda: released(sandbox) == ["a"])

    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": job["metadata"]["uid"], "controller": True}
    driver = sandbox.create(POD, {"metadata": {"name": "driver", "ownerReferences": [owner]}} | template(cpu=1))
    owner |= {"apiVersion": "v1", "kind": "Pod", "name": "driver", "uid": driver["metadata"]["uid"]}
    sandbox.create(POD, {"metadata": {"name": "executor", "ownerReferences": [owner]}} | template(cpu=2))
    eventually(
        lambda: [each for each in stored(sandbox, UNIT_QUEUE).values() if each.get("status", {}).get("usedByOthers")]
    )
    sandbox.create(BATCH_JOB, held_job("b"))
    eventually(lambda: "allocated 3" in status(sandbox, "b").get("message", ""))

    sandbox.delete(POD, "default", "executor")

    eventually(lambda: released(sandbox) == ["a", "b"])


def test_another_controllers_unit_gets_only_its_status(sandbox, queueing):
    submit(sandbox)
    spec = {"consumerRef": {"kind": "Thing", "name": "t"}, "queue": "any", "resource": {"cpu": 1}}
    for name in "ab":
        sandbox.create(QUEUE_UNIT, {"metadata": {"name": name}, "spec": spec | {"priority": ord(name)}})
    queueing()
    eventually(lambda: phases(sandbox) == {"a": "Enqueued", "b": "Dequeued"})

    sandbox.patch(QUEUE_UNIT, "default", "b", {"status": {"phase": "Succeed"}}, status=True)

    eventually(lambda: phases(sandbox) == {"a": "Dequeued", "b": "Succeed"})
    assert stored(sandbox, QUEUE_UNIT)["a"]["spec"] == spec | {"priority": ord("a")}


@pytest.mark.parametrize("crds", [True, False])
def test_without_quotas_no_job_is_even_listed(sandbox, queueing, crds):
    listed = set()

    class Listing(Interfering):
        def list(self, kind, **options):
            listed.add(kind)
            if not crds:
                raise NotFound(404, "no such kind")
            return sandbox.list(kind, **options)

    controller = queueing(Listing(sandbox, None))

    eventually(lambda: len(listed) == 4 and (controller.settled or not crds))
    assert (listed, controller.problems()) == (set(QUEUEING_KINDS), [])


def test_a_tree_that_was_stored_unchecked_holds_its_jobs_and_is_reported(sandbox, queueing):
    sandbox.create(
        ELASTIC_QUOTA_TREE, quota_tree({"name": "a", "max": {"cpu": 2}, "namespaces": ["default"]}, max={"cpu": 1})
    )
    submit(sandbox, "a")

    controller = queueing()

    eventually(lambda: "ElasticQuotaTree tree, is invalid" in status(sandbox, "a").get("message", ""))
    assert "root-a has 2, above the 1" in controller.problems()[0]


@pytest.mark.parametrize(
    ("children", "said"),
    [
        (
            [{"name": "a", "children": [{"name": "b", "max": {"cpu": 9}}]}],
            "root-a-b has 9, above the 8 of its ancestor",
        ),
        ([{"name": "a", "min": {"cpu": 2}, "max": {"cpu": 1}}], "root-a's min of 2 is above its max of 1"),
        ([{"name": name, "namespaces": ["x"]} for name in "ab"], "x is listed twice, under root-a and root-b"),
        ([{"name": "a", "namespaces": ["x"], "children": [{"name": "b"}]}], "root-a has children"),
        ([{"name": "a-b"}, {"name": "a", "children": [{"name": "b"}]}], "two nodes have the path root-a-b"),
        ([{"name": "a", "attributes": {"kube-queue/queue-policy": "Lifo"}}], "'Lifo' is no queue policy"),
        ([{"name": "a", "max": {"cpu": "lots"}}], r"children\[0\].max.cpu"),
        ([{"name": "A_"}], "cannot name a Queue"),
    ],
)
def test_admission_refuses_a_bad_tree_by_name(sandbox, children, said):
    with pytest.raises(Refused, match=said):
        Admission(sandbox).review(ELASTIC_QUOTA_TREE, "CREATE", quota_tree(*children, max={"cpu": 8}), None)
