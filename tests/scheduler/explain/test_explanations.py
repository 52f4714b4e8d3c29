import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.explain.answers import JobRef, Patch
from scheduler.explain.explanation import explain
from scheduler.explain.timetable import expected_start
from scheduler.explain.what_if import what_if
from scheduler.explain.world import World
from scheduler.manifests.meta import ManifestError
from scheduler.plan.timetable import PastRun
from scheduler.reasons.redaction import Redactor
from scheduler.times.history import HistoryBook
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    config,
    flatten,
    gang,
    gpus,
    group,
    node,
    nodes,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
    why,
)
from tests.support.racks import racks, within
from tests.support.random_clusters import random_cluster

TAINT = {"key": "team", "value": "ml", "effect": "NoSchedule"}
HOUR = 3600


def world_of(*objects, using=None):
    return World(map(typed, flatten(objects)), using or default_config(), NOW)


def ask(*objects, name="j", namespace="default", using=None, **more):
    world = world_of(*objects, using=using)
    return explain(world, world.find(namespace, name), **more)


def remedies(*objects, **more):
    return [each.message for each in ask(*objects, **more).remedies]


def test_a_full_queue_has_every_kind_of_way_out():
    lab = [
        nodes(2),
        queue("lab", capability=gpus(8)),
        gang("a", gpus=2, queue="lab", on=["n0"]),
        gang("b", gpus=4, queue="lab", on=["n0"]),
    ]

    for rigid in (volcano_job("j", 4, gpus=1, queue="lab"), gang("j", 4, gpus=1, queue="lab")):
        assert not any("minimum" in each for each in remedies(lab, rigid))
    assert remedies(lab, volcano_job("j", 5, gpus=1, queue="lab", minAvailable=4)) == [
        "Use queue default instead.",
        "Run with a minimum of 2 pods instead of 4, if the job can.",
        "Wait for job default/a to end.",
        "Raise the capability of queue lab by 2 nvidia.com/gpu (to 10).",
    ]


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([node("n", taints=[TAINT]), gang("j")], "Tolerate the taint team=ml:NoSchedule."),
        ([node("n", taints=[TAINT]), pod("j")], "Tolerate the taint team=ml:NoSchedule."),
        (
            [node("n", labels={"gpu": "NVIDIA-H100"}), gang("j", nodeSelector={"gpu": "h100"})],
            "Select gpu=NVIDIA-H100: no node has gpu=h100.",
        ),
        (
            [node("n", labels={"zone": "a"}), gang("j", nodeSelector={"zoen": "a"})],
            "Select zone=a: no node has zoen=a.",
        ),
        ([node("n", unschedulable=True), gang("j")], "Uncordon node n."),
        ([node("n"), gang("j", 3, gpus=8)], "Add 2 nodes like n (8 nvidia.com/gpu, 32 cpu and 128Gi memory)."),
        (
            [racks(a=1, b=1, blocks=["ab"]), gang("j", 2, gpus=8, spec=within("rack"))],
            "Allow it to span network tier 2 (block).",
        ),
        (
            [racks(a=1, b=1), gang("j", 2, gpus=8, spec=within(1))],
            "Add 1 node like a0 (8 nvidia.com/gpu, 32 cpu and 128Gi memory) to rack-a.",
        ),
        ([racks(a=1), gang("j", spec=within("rakc"))], "Write the tier name rack instead of rakc."),
        ([node("n"), queue("vision"), gang("j", queue="visoin")], "Use queue vision instead."),
        ([node("n"), queue("lab", state="Closed"), gang("j", queue="lab")], "Open queue lab."),
        (
            [node("n"), queue("idle", guarantee=gpus(4)), gang("j", gpus=6)],
            "Lower the guarantee of queue idle by 2 nvidia.com/gpu (to 2).",
        ),
        (
            [node("n"), gang("j", schedulingGates=[{"name": "data"}])],
            "Remove the scheduling gates, once what they wait for is ready.",
        ),
        ([node("n"), volcano_job("j") | {"status": {"state": {"phase": "Aborted"}}}], "Resume the job."),
        (
            [
                node("n"),
                queue("org", capability=gpus(2)),
                queue("lab", parent="org", capability=gpus(2)),
                gang("j", gpus=4, queue="lab"),
            ],
            "Raise the capability of queue lab by 2 nvidia.com/gpu (to 4), and its ancestors' to match.",
        ),
    ],
)
def test_each_blocker_has_its_remedy(objects, expected):
    assert expected in remedies(objects)


def test_blockers_are_all_told_and_their_remedies_combined():
    objects = [
        node("n", taints=[TAINT], labels={"zone": "east"}),
        queue("default", capability=gpus(2)),
        gang("j", gpus=4, nodeSelector={"zone": "eats"}),
    ]

    answer = ask(objects)

    assert (answer.never, {each.code for each in answer.reasons}) == (True, {"QueueLimit", "NodesUnfit"})
    assert [sorted(step.code for step in each.steps) for each in answer.remedies] == [
        ["FixSelector", "RaiseLimit", "Tolerate"]
    ]


def test_a_job_that_is_not_admitted_is_told_of_every_limit_and_of_the_nodes_too():
    tree = [queue("org", capability=gpus(6)), queue("lab", parent="org", capability=gpus(5))]
    running = [gang("a", gpus=4, queue="lab", on="n"), gang("b", gpus=3, on="n")]

    plan = schedule(cluster(node("n"), tree, running, volcano_job("j", gpus=3, queue="lab")), default_config(), NOW)

    assert codes(plan, "j") == ["QueueLimit", "QueueLimit", "NodesUnfit"]


def test_a_bound_job_says_why_it_does_not_run():
    waiting = {
        "containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff", "message": "no such image"}}}]
    }
    state = cluster(node("n"), gang("j", on="n", phase="Pending", status=waiting))

    assert why(schedule(state, config(), NOW), "j").endswith(
        "j-0 cannot pull an image (ImagePullBackOff): no such image."
    )
    state.put(typed(gang("j", on="n")[1]))
    assert not schedule(state, config(), NOW).reasons


def test_new_nodes_are_counted_with_the_jobs_that_would_take_them_first():
    full = [node("n"), gang("held", gpus=8, on="n"), [gang(f"older{i}", gpus=8, age=9) for i in range(4)]]

    answer = ask(full, gang("j", gpus=8))

    assert any(each.message.startswith("Add 5 nodes") for each in answer.remedies)
    assert (answer.place.position, answer.place.behind.name, answer.place.rule) == (5, "older3", "it is older")


def test_a_remedy_names_who_would_be_evicted_but_not_to_another_tenant():
    objects = [
        node("n"),
        queue("lab"),
        gang("secret", 8, minimum=1, gpus=1, on="n" * 8, namespace="other"),
        gang("j", gpus=3, queue="lab"),
    ]

    def found(code, **more):
        return next(each for each in ask(objects, **more).remedies if each.steps[0].code == code)

    assert found("RaiseDeserved").evicts == (JobRef("other", "secret", "secret", "default", 3, 3),)
    assert found("RaiseDeserved", redactor=Redactor(frozenset({"default"}))).evicts == (JobRef("", "", "", "", 3, 3),)
    assert "secret" not in repr(ask(objects, redactor=Redactor(frozenset({"default"}))))
    assert (
        found("WaitForJobs", redactor=Redactor(frozenset({"default"}))).message
        == "Wait for 1 job of other teams to end."
    )


def test_a_group_without_pods_has_only_its_admission_verified():
    answer = ask(node("n"), queue("default", capability=gpus(2)), group("j", needs=gpus(4)))

    assert [each.proof for each in answer.remedies] == ["admitted"]


@pytest.mark.parametrize("seed", range(12))
def test_questions_leave_the_world_as_it_was(seed):
    world = world_of(random_cluster(seed))
    before = schedule(world.state, world.config, NOW)

    for key in list(before.reasons)[:3]:
        explain(world, key, max_trials=10)
        expected_start(world, key)

    assert schedule(world.state, world.config, NOW, world.memo) == before


class TestWhatIf:
    OBJECTS = (
        nodes(2),
        priority_class("high", 9),
        queue("lab", capability=gpus(8)),
        gang("a", gpus=8, queue="lab", on=["n0"]),
    )

    def test_a_quota_edit_starts_a_job_and_a_cordon_holds_one_back(self):
        raised = Patch("Queue", "", "lab", merge={"spec": {"capability": {GPU: "16"}}})
        cordon = Patch("Node", "", "n1", merge={"spec": {"unschedulable": True}})

        assert [
            each.name for each in what_if(world_of(self.OBJECTS, gang("b", gpus=8, queue="lab")), [raised]).starts
        ] == ["b"]
        assert [each.name for each in what_if(world_of(self.OBJECTS, gang("c", gpus=8)), [cordon]).held_back] == ["c"]

    def test_a_submission_evicts_under_one_config_and_waits_under_another(self):
        world = world_of(self.OBJECTS)
        urgent = Patch("Job", "default", "j", create=volcano_job("j", gpus=8, queue="lab", priorityClassName="high"))

        usual, gentle = what_if(world, [urgent]), what_if(world, [urgent], config=config())

        assert (usual.submitted[0].starts, [(each.name, each.gpus) for each in usual.evicts]) == (True, [("a", 8)])
        assert (gentle.submitted[0].reasons[0].code, gentle.evicts) == ("QueueLimit", ())

    def test_a_tenant_is_not_told_another_s_name_in_why_its_job_is_stranded(self):
        world = world_of(self.OBJECTS, gang("b", gpus=8, queue="lab"))
        tainted = [Patch("Node", "", name, merge={"spec": {"taints": [TAINT]}}) for name in ("n0", "n1")]

        (to_admin,) = what_if(world, tainted).stranded
        (to_tenant,) = what_if(world, tainted, redactor=Redactor(frozenset({"default"}), frozenset({"ml"}))).stranded

        assert "2 with the untolerated taint team=ml:NoSchedule." in to_admin.message
        assert to_tenant.message == to_admin.message.replace("team=ml:NoSchedule", "(in use)")

    @pytest.mark.parametrize(
        ("patch", "words"),
        [
            (Patch("Queue", "", "gone", delete=True), "Queue gone was not found"),
            (Patch("Secret", "", "x", delete=True), "does not read 'Secret'"),
            (Patch("Queue", "", "lab", merge={"spec": {"capability": {"memory": "16GB"}}}), "did you mean 16Gi"),
        ],
    )
    def test_a_bad_patch_is_refused(self, patch, words):
        with pytest.raises(ManifestError, match=words):
            what_if(world_of(self.OBJECTS), [patch])


class TestExpectedStart:
    STARTED = {"startTime": "2027-01-15T07:00:00Z"}  # an hour before NOW

    def hours(self, *objects, history=()):
        world = world_of(node("n"), objects, gang("j", gpus=8))
        for seconds in history:
            world.state.book(HistoryBook).learn(PastRun("default", "", "default", "runs", 8, None, seconds))
        answer = expected_start(world, "default/j")
        return [
            each and round((each - NOW) / HOUR, 2) for each in (answer.earliest, answer.likely, answer.latest)
        ], answer.basis

    def test_it_waits_for_the_running_job_and_for_the_one_before_it(self):
        two_hours = {"pumice.dev/expected-runtime": "2h"}
        jobs = [
            gang("runs", gpus=8, on="n", annotations=two_hours, status=self.STARTED),
            gang("next", gpus=8, age=5, annotations=two_hours),
        ]

        hours, basis = self.hours(jobs)

        assert hours == [2.2, 3, 4]
        assert "declared run times" in basis

    @pytest.mark.parametrize(("median", "likely"), [(3 * HOUR, 2), (0.75 * HOUR, 0.5)])
    def test_history_gives_the_median_which_doubles_once_it_is_outlived(self, median, likely):
        hours, basis = self.hours(gang("runs", gpus=8, on="n", status=self.STARTED), history=[60, median, 9 * HOUR])

        assert (hours[1:], "the history of like jobs" in basis) == ([likely, 8], True)

    def test_a_deadline_is_the_latest_end(self):
        running = gang("runs", gpus=8, on="n", status=self.STARTED, activeDeadlineSeconds=5 * HOUR)

        assert self.hours(running)[0] == [0, 4, 4]

    def test_it_is_unknown_without_any_run_time(self):
        assert self.hours(gang("runs", gpus=8, on="n")) == (
            [None] * 3,
            "It waits for jobs that have no limit, declare no run time and have no history.",
        )


def test_a_job_to_wait_for_that_has_not_started_is_said_to_be_ahead():
    objects = [node("n"), gang("runs", gpus=8, on="n"), gang("next", gpus=8, age=9), gang("j", gpus=8)]

    assert "Wait for jobs default/next and default/runs to end. Of those, 1 has yet to start." in remedies(objects)


def test_a_suspended_job_is_not_one_that_can_never_run():
    assert not ask(node("n"), volcano_job("j") | {"status": {"state": {"phase": "Aborted"}}}).never


def test_a_guarantee_that_is_kept_against_several_queues_can_be_lowered():
    queues = [queue("sure", guarantee=gpus(8)), queue("a"), queue("b")]
    held = [gang(name, gpus=8, queue=name, on=[host]) for name, host in (("a", "n0"), ("b", "n1"))]

    found = remedies(nodes(3), queues, held, gang("j", gpus=4, queue="a"))

    assert "Lower the guarantee of queue sure by 4 nvidia.com/gpu (to 4)." in found
