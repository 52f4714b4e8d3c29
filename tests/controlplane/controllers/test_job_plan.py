from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from controlplane.controllers.job.plan import plan_job
from controlplane.db.mirror.rows import pod_row
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.volcano.scheduling import PodGroup, PodGroupCondition, PodGroupStatus
from scheduler.workloads.jobs import pod_manifest, with_defaults
from scheduler.workloads.ledger import eviction_note, read_ledger
from scheduler.workloads.slots import Slot
from tests.support.submissions import stored_job, task

NOW = datetime(2026, 1, 1, tzinfo=UTC)
ADMITTED = PodGroup(status=PodGroupStatus(phase="Inqueue"))
#: `x` is a pod that failed because it is being deleted, and `-` one that is missing.
PHASES = {"p": "Pending", "r": "Running", "s": "Succeeded", "f": "Failed", "x": "Failed"}


def plan(pods, was="Running", group=ADMITTED, tasks=None, status=None, after=0, conditions=(), **spec):
    """`pods` has a letter for each pod, and a word for each task."""
    tasks = tasks or [task(replicas=len(pods))]
    job = with_defaults(stored_job(*tasks, status={"state": {"phase": was}, **(status or {})}, **spec))
    made = []
    for each, letters in zip(job.spec.tasks, pods.split(), strict=True):
        for index, letter in enumerate(letters):
            if letter != "-":
                pod = pod_manifest(job, each, index)
                pod["metadata"]["deletionTimestamp"] = NOW if letter == "x" else None
                pod["metadata"]["creationTimestamp"] = NOW
                made.append(convert({**pod, "status": {"phase": PHASES[letter], "conditions": conditions}}, Pod))
    return plan_job(job, group, made, {}, NOW + timedelta(seconds=after))


TWO_TASKS = [task("a", 2, minAvailable=1), task("b", 2, minAvailable=1)]


@pytest.mark.parametrize(
    ("pods", "given", "phase"),
    [
        ("---", {"was": None, "group": None}, "Pending"),
        ("rrp", {"was": "Pending"}, "Pending"),
        ("rrp", {"was": "Pending", "minAvailable": 2}, "Running"),
        ("rsf", {"was": "Pending"}, "Running"),
        ("sss", {"was": "Pending"}, "Completed"),
        ("rr-", {}, "Running"),
        ("rrp", {}, "Pending"),
        ("ssx", {}, "Running"),
        ("ssf", {}, "Failed"),
        ("ssf", {"minAvailable": 2}, "Completed"),
        ("ssf", {"minAvailable": 2, "minSuccess": 3}, "Failed"),
        ("srp", {"minSuccess": 1}, "Completed"),
        ("sf sf", {"tasks": TWO_TASKS}, "Completed"),
        ("ss ff", {"tasks": TWO_TASKS}, "Failed"),
        ("ss ff", {"tasks": TWO_TASKS, "minAvailable": 1}, "Completed"),
        ("---", {"was": "Completed"}, "Completed"),
    ],
)
def test_phase(pods, given, phase):
    assert plan(pods, **given).status.state.phase == phase


@pytest.mark.parametrize(
    ("pods", "policy", "phase"),
    [
        ("r-", None, "Running"),
        ("ss", None, "Completed"),
        ("sf", None, "Failed"),
        ("rf", {"event": "PodFailed", "action": "TerminateJob"}, "Terminating"),
        ("ff", {"event": "PodFailed", "action": "RestartJob"}, "Running"),
        ("rf", {"event": "PodFailed", "action": "TerminateJob", "timeout": "soon"}, "Running"),
    ],
)
def test_an_invalid_job_that_volcano_started_can_end_but_gets_no_pod(pods, policy, phase):
    planned = plan(pods, plugins={"unheard-of": []}, policies=[policy] if policy else [])

    assert planned.status.state.phase == phase
    assert (planned.status.state.reason == "InvalidJob") == (phase == "Running")
    assert planned.status.running == pods.count("r")
    assert not (planned.missing or planned.unwanted or planned.group)


def test_a_task_that_waits_for_a_failed_pod_says_so():
    state = plan("f -", tasks=[task("a", 1), task("b", 1, dependsOn={"name": ["a"]})]).status.state

    assert state.message.endswith("1 of a. Pod train-a-0 has failed; delete it to have it run again")


def test_only_absent_pods_of_an_admitted_job_are_made():
    assert [indexes for _, indexes in plan("-fxr-").missing] == [[0, 4]]
    assert plan("--", group=PodGroup(status=PodGroupStatus(phase="Pending"))).missing == []


def test_nothing_is_cleaned_up_until_the_end_is_stored():
    assert not plan("sr", minSuccess=1).unwanted
    assert len(plan("sr", was="Completed", minSuccess=1).unwanted) == 2


def test_final_counts_outlast_the_pods():
    ended = plan("--", was="Completed", group=None, status={"succeeded": 2})

    assert (ended.status.succeeded, ended.missing, ended.group) == (2, [], None)


def delayed(event):
    return [{"event": event, "action": "AbortJob", "timeout": "1m"}]


@pytest.mark.parametrize(
    ("event", "first", "then", "after", "phase"),
    [
        ("PodPending", "rp", "rp", 59, "Pending"),
        ("PodPending", "rp", "rp", 61, "Aborting"),
        ("PodPending", "rp", "rr", 61, "Running"),
        ("PodFailed", "ff", "ff", 59, "Running"),
        ("PodFailed", "ff", "ff", 60, "Aborting"),
        ("PodFailed", "rf", "rp", 60, "Aborting"),
        ("PodFailed", "rf", "rr", 60, "Running"),
    ],
)
def test_a_timeout_runs_from_the_stored_start(event, first, then, after, phase):
    stored = plain(plan(first, policies=delayed(event)).status)

    assert plan(then, status=stored, after=after, policies=delayed(event)).status.state.phase == phase


def test_an_eviction_is_stored_before_its_pod_is_made_again():
    def step(pods, previous, after=0):
        return plan(pods, status=previous and plain(previous.status), after=after, policies=delayed("PodEvicted"))

    noticed = step("r-", step("rr", None))
    remade = step("r-", noticed)

    assert (noticed.missing, len(remade.missing), remade.wake_at) == ([], 1, NOW.timestamp() + 60)
    assert step("rp", remade, after=60).status.state.phase == "Aborting"


def test_an_eviction_is_acted_on_when_the_deletion_starts():
    policies = [{"event": "PodEvicted", "action": "AbortJob"}]

    def after(first, then):
        return plan(then, status=plain(plan(first, policies=policies).status), policies=policies).status.state.phase

    assert [after("rr", "rx"), after("rs", "r-"), after("rf", "r-")] == ["Aborting", "Running", "Running"]


@pytest.mark.parametrize(
    ("tasks", "pods", "given", "members", "by_task"),
    [
        ([task("a", 3)], "ssr", {}, 1, {"a": 1}),
        ([task("a", 4, minAvailable=1), task("b", 2)], "ssss rr", {}, 2, {"a": 0, "b": 2}),
        ([task("a", 2), task("b", 2)], "sr rr", {"minAvailable": 3}, 2, {"a": 1, "b": 2}),
    ],
)
def test_the_group_asks_for_no_pod_that_succeeded_and_went(tasks, pods, given, members, by_task):
    before = plan(pods, tasks=tasks, **given)
    after = plan(pods.replace("s", "-"), tasks=tasks, status=plain(before.status), **given)

    assert (after.group.spec.min_member, after.group.spec.min_task_member) == (members, by_task)
    assert after.group.spec.min_resources["pods"] == str(members)
    assert (after.missing, after.status.succeeded, after.status.terminating) == ([], pods.count("s"), 0)


def test_the_rest_of_a_partition_needs_no_pod_that_succeeded_and_went():
    tasks = [task("w", 6, partitionPolicy={"totalPartitions": 3, "partitionSize": 2, "minPartitions": 3})]

    [policy] = plan("---rrr", tasks=tasks, status=plain(plan("sssrrr", tasks=tasks).status)).group.spec.sub_group_policy

    assert (policy.min_sub_groups, policy.label_selector.match_expressions[0].values) == (1, ("1",))


def test_a_group_that_misses_only_a_pod_that_succeeded_is_not_split():
    given = {"policies": [{"event": "Unknown", "action": "AbortJob"}]}
    split = PodGroup(status=PodGroupStatus(phase="Unknown"))

    assert plan("-r", group=split, status=plain(plan("sr", **given).status), **given).status.state.phase == "Running"


def noted(planned, *numbers):
    status = plain(planned.status)
    note = eviction_note([Slot("work", each) for each in numbers], NOW.timestamp())
    return status | {"controlledResources": status.get("controlledResources", {}) | note}


@pytest.mark.parametrize(("after", "retries"), [(59, 0), (60, 1)])
def test_the_note_of_an_eviction_that_never_came_lapses(after, retries):
    policies = [{"event": "PodEvicted", "action": "RestartJob"}]
    waited = plan("rr", status=noted(plan("rr", policies=policies), 1), after=after, policies=policies)

    assert plan("rx", status=plain(waited.status), after=after, policies=policies).status.retry_count == retries


def test_a_victims_wait_in_line_is_no_pending_timeout():
    given = {"policies": delayed("PodPending")}
    evicted = plan("--", status=noted(plan("rr", **given), 0, 1), **given)

    assert plan("pp", status=plain(evicted.status), after=999, **given).status.state.phase == "Pending"


def test_pending_means_nothing_without_a_timeout():
    assert plan("pp", after=999, policies=[{"event": "*", "action": "AbortJob"}]).status.state.phase == "Pending"


def test_an_end_waits_for_the_live_pods():
    assert [plan(pods, was="Aborting").status.state.phase for pods in ("rs", "-s")] == ["Aborting", "Aborted"]


def test_the_time_to_live_counts_from_the_end():
    ended = {"state": {"phase": "Failed", "lastTransitionTime": NOW}}
    early, late = (plan("f", group=None, status=ended, after=after, ttlSecondsAfterFinished=9) for after in (8, 9))

    assert (early.unwanted, early.wake_at) == ([], NOW.timestamp() + 9)
    assert [each.key for each in late.unwanted] == ["default/train"]


@pytest.mark.parametrize("ledger", ["{", '{"counted": 1}', '{"counted": {"work": [[5, 9000000000000]]}}'])
def test_a_damaged_ledger_does_no_harm(ledger):
    status = {"controlledResources": {"pumice-ledger": ledger}}

    assert plan("rr", status=status, policies=delayed("PodEvicted")).status.state.phase == "Running"


@pytest.mark.parametrize(
    ("phase", "pod_reason", "reason"),
    [
        ("Pending", "", "NotAdmitted"),
        ("Inqueue", "", ""),
        ("Inqueue", "Unschedulable", "NotEnoughResources"),
        ("Inqueue", "QueueClosed", "QueueClosed"),
        ("Running", "Unschedulable", ""),
    ],
)
def test_the_reason_says_what_kind_of_wait_it_is(phase, pod_reason, reason):
    waits = PodGroupCondition("Unschedulable", "True", "NotEnoughResources", "Why.")
    conditions = [{"type": "PodScheduled", "status": "False", "reason": pod_reason}] if pod_reason else []

    state = plan("pp", group=PodGroup(status=PodGroupStatus(phase, (waits,))), conditions=conditions).status.state

    assert (state.reason, state.message) == (reason, reason and "Why.")


def test_the_message_ends_with_the_expected_start():
    told = PodGroupCondition("ExpectedStart", "True", "Planned", "When.")
    waits = PodGroupCondition("Unschedulable", "True", "NotEnoughResources", "Why.")

    assert (
        plan("pp", group=PodGroup(status=PodGroupStatus("Pending", (told, waits)))).status.state.message == "Why. When."
    )


@pytest.mark.parametrize(
    ("replicas", "policies"), [(1, []), (2, []), (1, [{"event": "PodFailed", "action": "RestartJob"}])]
)
def test_what_the_kubelet_says_of_a_pod_that_it_rejected_is_in_the_jobs_status(replicas, policies):
    job = with_defaults(stored_job(task(replicas=replicas), status={"state": {"phase": "Running"}}, policies=policies))
    statuses = [{"phase": "Failed", "reason": "OutOfcpu", "message": "Node didn't have enough"}, {"phase": "Running"}]
    pods = [convert(pod_manifest(job, job.spec.tasks[0], i) | {"status": statuses[i]}, Pod) for i in range(replicas)]

    said = plan_job(job, ADMITTED, pods, {}, NOW).status.state.message

    assert "-0 failed (OutOfcpu: Node didn't have enough)" in said
    assert pod_row(pods[0], "g")["reason"] == "OutOfcpu"


def test_a_restart_remembers_the_nodes_on_which_pods_failed():
    job = with_defaults(stored_job(policies=[{"event": "PodFailed", "action": "RestartJob"}]))
    for host in ("first", "second"):
        made = pod_manifest(job, job.spec.tasks[0], 0)
        failed = convert(made | {"spec": made["spec"] | {"nodeName": host}, "status": {"phase": "Failed"}}, Pod)
        for pods, group in (([failed], ADMITTED), ([], None)):
            job = replace(job, status=plan_job(job, group, pods, {}, NOW).status)

    assert (job.status.state.phase, read_ledger(job.status).failed_on) == ("Pending", ("second", "first"))


@pytest.mark.parametrize("policies", [[], [{"event": "PodEvicted", "action": "RestartJob"}]])
def test_a_rejected_pod_that_no_policy_answers_is_made_again_and_spends_no_retry(policies):
    job = with_defaults(stored_job(task(replicas=2), policies=policies))

    def bound(index, host, status):
        made = pod_manifest(job, job.spec.tasks[0], index)
        made["metadata"]["creationTimestamp"] = NOW
        return convert(made | {"spec": made["spec"] | {"nodeName": host}, "status": status}, Pod)

    well = bound(0, "well", {"phase": "Running"})
    rejected = bound(1, "sick", {"phase": "Failed", "reason": "UnexpectedAdmissionError"})
    later = NOW + timedelta(seconds=30)

    at_first = plan_job(job, ADMITTED, [well, rejected], {}, NOW)
    due = plan_job(replace(job, status=at_first.status), ADMITTED, [well, rejected], {}, later)
    after = plan_job(replace(job, status=due.status), ADMITTED, [well], {}, later)

    assert (list(at_first.unwanted), at_first.wake_at, list(due.unwanted)) == ([], later.timestamp(), [rejected])
    assert [indexes for _, indexes in after.missing] == [[1]]
    assert (after.status.retry_count, read_ledger(after.status).failed_on) == (0, ("sick",))


def test_each_remaking_of_a_rejected_pod_is_counted_once():
    job, later = with_defaults(stored_job(task(replicas=2))), NOW + timedelta(seconds=30)

    def bound(index, host, **status):
        made = pod_manifest(job, job.spec.tasks[0], index)
        made["metadata"] |= {"creationTimestamp": NOW, "uid": host}
        return convert(made | {"spec": made["spec"] | {"nodeName": host}, "status": status}, Pod)

    for host in ("a", "a", "b", "b"):
        pods = [bound(0, "well", phase="Running"), bound(1, host, phase="Failed", reason="UnexpectedAdmissionError")]
        job = replace(job, status=plan_job(job, ADMITTED, pods, {}, later).status)

    assert read_ledger(job.status).rejections[:3] == (2, int(later.timestamp()), ("b", "a"))
