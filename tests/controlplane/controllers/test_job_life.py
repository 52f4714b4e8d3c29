from contextlib import closing
from itertools import count

import pytest

from controlplane.sandbox import Sandbox
from scheduler.manifests.kinds import COMMAND, CONFIG_MAP, JOB, POD, POD_GROUP
from tests.support.job_bench import JobBench
from tests.support.submissions import job_document, task
from tests.support.waiting import eventually


def on(event, action, **more):
    return {"exitCode" if isinstance(event, int) else "event": event, "action": action, **more}


def fail(*pods, code=1):
    return lambda bench: [bench.set_pod(pod, "Failed", code) for pod in pods]


def finish(*pods):
    return lambda bench: [bench.set_pod(pod, "Succeeded") for pod in pods]


def evict(*pods):
    return lambda bench: [bench.evict(pod) for pod in pods]


def reclaim(*pods):
    return lambda bench: bench.reclaim(*pods)


def issue(*actions):
    return lambda bench: [bench.command(action) for action in actions]


def scale(replicas):
    tasks = [task("w", replicas, minAvailable=1)]
    return lambda bench: bench.cluster.patch(JOB, "default", "train", {"spec": {"tasks": tasks}})


def job(*policies, tasks=None, **spec):
    return job_document(*(tasks or [task("w")]), policies=list(policies), **spec)


def play(cluster, document, steps=(), lives=None):
    bench = JobBench(cluster, lives)
    cluster.create(JOB, document)
    bench.settle()
    for step in steps:
        step(bench)
        bench.settle()
    return bench


def outcome(bench):
    """The phase, the retries, a letter for each pod's phase, and how often each pod and then the PodGroup was made."""
    status, made = bench.status(), bench.made
    phases = "".join(phase[0] for _, phase in sorted(bench.pods().items()))
    times = "".join(str(made[name]) for name in sorted(made) if name.islower())
    return f"{status['state']['phase']} {status.get('retryCount', 0)} {phases or '-'} {times} {made['PodGroup']}"


HALVES = task("w", 4, partitionPolicy={"totalPartitions": 2, "partitionSize": 2})
PAIR = [task("a", 1), task("w")]
LIVES = {
    "the Job restarts until no retry is left": (
        job(on("*", "RestartJob"), plugins={"svc": []}),
        [fail("w-0", "w-1"), evict("w-1"), fail("w-1")],
        "Failed 3 F 33 3",
    ),
    "a task restarts": (job(on("*", "RestartTask"), tasks=PAIR), [fail("w-0", "w-1")], "Running 1 RRR 122 1"),
    "two pods restart": (job(on("*", "RestartPod"), tasks=PAIR), [fail("w-0", "a-0")], "Running 2 RRR 221 1"),
    "two pods are evicted": (job(on("PodEvicted", "RestartPod")), [evict("w-0", "w-1")], "Running 2 RR 22 1"),
    "a partition restarts": (job(on("*", "RestartPartition"), tasks=[HALVES]), [fail("w-3")], "Running 1 RRRR 1122 1"),
    "the task's policy comes first": (
        job(on("PodFailed", "AbortJob"), tasks=[task("w", policies=[on(7, "RestartPod"), on(9, "TerminateJob")])]),
        [fail("w-0", code=7), fail("w-1", code=9)],
        "Terminated 1 F 21 1",
    ),
    "a task completes the Job": (
        job(on("TaskCompleted", "CompleteJob"), tasks=PAIR),
        [finish("w-0"), finish("w-1")],
        "Completed 0 SS 111 1",
    ),
    "restarts add up to a failed task": (
        job(on("TaskFailed", "RestartPod")),
        [lambda b: b.set_pod("w-0", "Running", restarts=2), lambda b: b.set_pod("w-1", "Running", restarts=1)],
        "Running 1 RR 21 1",
    ),
    "the gang breaks": (job(on("Unknown", "RestartJob")), [lambda b: b.set_group("Unknown")], "Running 1 RR 22 2"),
    "an action with nothing to act on": (
        job(on("Unknown", "RestartPod"), on("PodFailed", "RestartPartition")),
        [lambda b: b.set_group("Unknown"), fail("w-0")],
        "Running 0 FR 11 1",
    ),
    "a suspended Job resumes": (
        job(on("PodEvicted", "RestartJob"), maxRetry=1),
        [finish("w-0"), issue("AbortJob"), issue("ResumeJob")],
        "Running 0 SR 12 2",
    ),
    "a failure from before the suspension": (
        job(on("PodFailed", "AbortJob")),
        [fail("w-0"), issue("ResumeJob")],
        "Running 0 FR 12 2",
    ),
    "each Command runs once, in order": (job(), [issue("RestartJob", "RestartJob", "AbortJob")], "Aborted 2 - 11 1"),
    "scaling evicts nothing": (
        job(on("PodEvicted", "RestartJob"), tasks=[task("w", 2, minAvailable=1)]),
        [scale(1), scale(3)],
        "Running 0 RRR 121 1",
    ),
    "a pod that runs again drops the action": (
        job(on("PodEvicted", "AbortJob", timeout="1h")),
        [evict("w-0")],
        "Running 0 RR 21 1",
    ),
    "the scheduler's evictions spend no retry, and keep the group": (
        job(on("*", "RestartJob"), maxRetry=1),
        [reclaim("w-0", "w-1"), reclaim("w-1")],
        "Running 0 RR 33 1",
    ),
    "a deletion after the scheduler's eviction counts": (
        job(on("PodEvicted", "RestartPod")),
        [reclaim("w-0", "w-1"), evict("w-0")],
        "Running 1 RR 32 1",
    ),
    "a pod fails for want of its evicted peer": (
        job(on("PodFailed", "RestartJob")),
        [lambda b: (b.reclaim("w-0"), b.set_pod("w-1", "Failed")), fail("w-1")],
        "Running 1 RR 33 2",
    ),
    "a Job that must not run twice ends when it is evicted": (
        job(on("PodEvicted", "TerminateJob")),
        [reclaim("w-0")],
        "Terminated 0 - 11 1",
    ),
    "a pod that succeeded and went is not run again": (
        job(on("PodEvicted", "RestartJob")),
        [finish("w-0"), evict("w-0"), issue("AbortJob"), issue("ResumeJob"), finish("w-1")],
        "Completed 0 S 12 2",
    ),
    "a task completes although its first pod went": (
        job(on("TaskCompleted", "CompleteJob"), tasks=PAIR),
        [finish("w-0"), evict("w-0"), finish("w-1")],
        "Completed 0 S 111 1",
    ),
    "a restart of the Job runs every pod again": (
        job(on("PodFailed", "RestartJob")),
        [finish("w-0"), evict("w-0"), fail("w-1")],
        "Running 1 RR 22 2",
    ),
    "a spent group is replaced": (
        job(on("PodFailed", "RestartPod"), tasks=[task("w", 1)]),
        [lambda b: (b.set_pod("w-0", "Failed"), b.set_group("Completed"))],
        "Running 1 R 2 2",
    ),
}


@pytest.mark.parametrize(("document", "steps", "expected"), LIVES.values(), ids=LIVES)
def test_a_life_is_the_same_wherever_the_controller_is_killed(document, steps, expected):
    for lives in count(1):
        with closing(Sandbox()) as cluster:
            bench = play(cluster, document, steps, lives)
            bench.controller.stop()
            assert outcome(bench) == expected, f"killed after write {lives}"
            assert bench.all(COMMAND) == []
            assert "raised" not in str(bench.status())
        if not bench.kills:
            break
    assert lives > 5


@pytest.mark.parametrize(("action", "made"), [("RestartPod", 1), ("RestartJob", 2)])
def test_only_a_whole_restart_renews_the_plugins_objects(sandbox, action, made):
    bench = play(sandbox, job(on("PodFailed", action), plugins={"svc": []}), [fail("w-0")])
    assert (bench.made["ConfigMap"], bench.status()["controlledResources"]) == (made, {"plugin-svc": "svc"})

    issue("TerminateJob")(bench)
    bench.settle()

    assert bench.all(CONFIG_MAP) == bench.all(POD_GROUP) == []


def test_the_status_says_what_used_the_last_retry(sandbox):
    state = play(sandbox, job(on(3, "RestartJob"), maxRetry=1), [fail("w-1", code=3)]).status()["state"]

    assert (state["reason"], state["message"]) == (
        "MaxRetryReached",
        "Pod train-w-1 failed with exit code 3: RestartJob, "
        "which brings retryCount to 1 of maxRetry 1. No retry is left",
    )


def test_a_dependent_task_waits_for_readiness_and_says_so(sandbox):
    bench = JobBench(sandbox)
    bench.unplaceable = {"a-0"}
    sandbox.create(JOB, job(tasks=[task("a", 1), task("w", dependsOn={"name": ["a"]})]))
    bench.settle()
    bench.set_pod("a-0", "Running", ready=False)
    bench.settle()
    assert (list(bench.pods()), bench.status()["state"]["reason"]) == (["a-0"], "WaitingForTasks")

    bench.set_pod("a-0", "Running")
    bench.settle()

    assert outcome(bench) == "Running 0 RRR 111 1"


@pytest.mark.parametrize("failed", ["containerStatuses", "initContainerStatuses"])
def test_an_exit_code_is_that_of_any_container(sandbox, failed):
    def ended(name, code):
        return {"name": name, "state": {"terminated": {"exitCode": code}}}

    document = job(on(75, "AbortJob"), tasks=[task("w", 1)])
    spec = document["spec"]["tasks"][0]["template"]["spec"]
    spec.setdefault(failed.replace("Statuses", "s"), []).append({"name": "other", "image": "busybox"})
    status = {"phase": "Failed", "containerStatuses": [ended("main", 1)]}
    status.setdefault(failed, []).append(ended("other", 75))

    def end(bench):
        bench.cluster.patch(POD, "default", "train-w-0", {"status": status}, status=True)

    assert "exit code 75: AbortJob" in play(sandbox, document, [end]).status()["state"]["message"]


def test_a_pod_that_goes_as_soon_as_it_has_succeeded_is_remembered(stage):
    stage.cluster.create(JOB, job(on("PodEvicted", "TerminateJob")))
    stage.set_group(phase="Inqueue")
    stage.set_pod("train-w-1", "Running")
    stage.set_pod("train-w-0", "Succeeded")
    stage.cluster.delete(POD, "default", "train-w-0")

    eventually(lambda: stage.all(POD_GROUP)[0]["spec"]["minMember"] == 1)

    assert (stage.status(JOB, "train")["succeeded"], stage.names(POD)) == (1, ["train-w-1"])


def test_a_missing_claim_holds_back_the_group(sandbox):
    bench = play(sandbox, job(volumes=[{"mountPath": "/data", "volumeClaimName": "corpus"}]))

    assert not bench.made
    assert "corpus" in bench.status()["state"]["message"]


def test_a_cache_that_lacks_a_pod_evicts_nothing(sandbox):
    bench = play(sandbox, job(on("PodEvicted", "TerminateJob")))
    bench.cache.frozen = {POD}
    bench.cache.store(POD).replace([])

    bench.settle()

    assert outcome(bench) == "Running 0 RR 11 1"


@pytest.mark.parametrize(
    ("action", "kind", "said"),
    [
        ("Reboot", "Job", "'Reboot' is unknown; use one of AbortJob"),
        ("RestartPod", "Job", "needs the pod"),
        ("ResumeJob", "Job", "the Job is Running"),
        ("AbortJob", "Pod", "'Pod' takes no Commands"),
    ],
)
def test_a_command_that_cannot_run_is_deleted_with_an_event(sandbox, action, kind, said):
    bench = play(sandbox, job(), [lambda bench: bench.command(action, kind)])

    [event] = bench.events("CommandRefused")
    assert said in event
    assert (bench.all(COMMAND), outcome(bench)) == ([], "Running 0 RR 11 1")


def test_a_command_without_its_job_goes_and_a_queues_stays(sandbox):
    bench = JobBench(sandbox)
    bench.command("AbortJob")
    bench.command("CloseQueue", "Queue")

    bench.settle()

    assert [each["action"] for each in bench.all(COMMAND)] == ["CloseQueue"]
    assert "has no Job 'train'" in bench.events("CommandRefused")[0]


@pytest.mark.parametrize(("action", "kept"), [("TerminateJob", 0), ("CompleteJob", 0), ("AbortJob", 1)])
def test_only_a_finished_job_expires(sandbox, action, kept):
    assert len(play(sandbox, job(ttlSecondsAfterFinished=0), [issue(action)]).all(JOB)) == kept
