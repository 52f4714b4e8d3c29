import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from tests.support.builders import (
    NOW,
    budget,
    cluster,
    codes,
    config,
    flatten,
    gang,
    gpus,
    node,
    nodes,
    per_job,
    placed,
    pod,
    priority_class,
    queue,
    typed,
    volcano_job,
)

CLASSES = [priority_class("low", 10), priority_class("mid", 100), priority_class("high", 1000)]
CLASSES.append(priority_class("polite", 2000, preemptionPolicy="Never"))
LOOSE_GANG = {"name": "gang", "enablePreemptable": False}
ACTIONS = "enqueue, allocate, preempt, backfill"
POD_BY_POD = config(ACTIONS, ["priority", LOOSE_GANG, "conformance", "pdb", "cdp"], ["predicates", "capacity"])
SPARE_ONLY = config(ACTIONS, ["priority", "gang"], ["predicates", "capacity"])
BOTH = pytest.mark.parametrize("using", [POD_BY_POD, default_config()], ids=["preempt", "gangpreempt"])


def decide(using, *objects):
    return schedule(cluster(CLASSES, *objects), using, NOW)


def nominated(plan):
    return {each.name: each.node for each in plan.nominations}


@BOTH
def test_the_lowest_priority_in_the_same_queue_goes_and_is_told_who_took_its_place(using):
    plan = decide(
        using,
        node("n"),
        queue("other"),
        gang("outsider", gpus=4, queue="other", on="n"),
        gang("scratch", gpus=2, priority="low", on="n"),
        gang("steady", gpus=2, priority="mid", on="n"),
        gang("urgent", gpus=2, priority="high"),
    )

    (victim,) = plan.evictions
    assert (victim.name, victim.reason) == ("scratch-0", "PreemptionByScheduler")
    assert victim.message.startswith("Preempted by job default/urgent, which has a higher priority (1000, against 10)")
    assert (nominated(plan), plan.bindings, codes(plan, "urgent")) == ({"urgent-0": "n"}, [], ["RoomBeingFreed"])


@BOTH
@pytest.mark.parametrize(
    ("victim", "claimant"),
    [
        ({"priority": "high"}, {}),
        ({"annotations": {"volcano.sh/preemptable": "false"}}, {}),
        ({"labels": {"volcano.sh/preemptable": "perhaps"}}, {}),
        ({"namespace": "kube-system"}, {}),
        ({"labels": {"app": "guarded"}}, {}),
        ({}, {"priority": "polite"}),
        ({}, {"replicas": 2}),
        ({}, {"nodeSelector": {"zone": "elsewhere"}}),
    ],
)
def test_nobody_is_evicted(using, victim, claimant):
    running = gang("running", gpus=8, on="n", **victim)
    urgent = gang("urgent", gpus=8, needs={}, **{"priority": "high"} | claimant)
    spare = pod("foreign", on="m", gpus=8, schedulerName="other")

    plan = decide(using, node("n"), node("m"), spare, budget("guard", 0, app="guarded"), running, urgent)

    assert not (plan.evictions or plan.nominations)


@BOTH
def test_extra_pods_evict_only_where_no_plugin_says_that_their_job_is_fed(using):
    greedy = gang("greedy", 3, minimum=1, gpus=4, priority="high", on="n")

    plan = decide(using, node("n"), gang("low", gpus=4, on="n"), greedy)

    assert per_job(plan.evictions) == ({"low": 1} if using.runs("gangpreempt") else {})


@BOTH
def test_the_node_with_the_fewest_victims_is_cleared(using):
    crowd = [gang(f"small{i}", gpus=1, on=["n0"]) for i in range(8)]
    pair = [gang(f"half{i}", gpus=4, on=["n1"]) for i in range(2)]

    plan = decide(using, nodes(2), crowd, pair, gang("urgent", gpus=8, priority="high"))

    assert per_job(plan.evictions) == {"half0": 1, "half1": 1}


@BOTH
def test_no_victim_goes_that_the_job_can_do_without(using):
    small, large = gang("small", gpus=2, on="n"), gang("large", gpus=6, priority="low", on="n")

    plan = decide(using, node("n"), small, large, gang("urgent", 3, gpus=2, priority="high"))

    assert per_job(plan.evictions) == {"large": 1}


def test_gang_offers_only_spare_pods_unless_a_later_tier_offers_more():
    running = gang("elastic", 8, minimum=6, gpus=1, on="n" * 8)
    later = config(ACTIONS, ["priority", "gang"], ["predicates", "conformance"])

    def evicted(using, size):
        return [
            each.name for each in decide(using, node("n"), running, gang("up", gpus=size, priority="high")).evictions
        ]

    assert evicted(SPARE_ONLY, 2) == ["elastic-7", "elastic-6"]
    assert evicted(SPARE_ONLY, 3) == []
    assert evicted(later, 3) == ["elastic-7", "elastic-6", "elastic-5"]


def test_by_gang_spare_pods_go_first_and_a_broken_gang_goes_whole():
    running = [gang("rigid", 4, gpus=1, on="nnnn"), gang("elastic", 4, minimum=2, gpus=1, priority="mid", on="nnnn")]

    def evicted(size, using=None):
        return per_job(
            decide(using or default_config(), node("n"), running, gang("up", gpus=size, priority="high")).evictions
        )

    assert evicted(2) == {"elastic": 2}
    assert evicted(3) == {"rigid": 4}
    assert evicted(5) == {"rigid": 4, "elastic": 1}
    assert evicted(7) == {"rigid": 4, "elastic": 4}
    arguments = [{"name": "gangpreempt", "arguments": {"allowWholeBundle": "false"}}]
    assert evicted(3, config("allocate, gangpreempt", configurations=arguments)) == {}


def test_by_gang_a_subgroup_that_can_be_spared_goes_whole():
    policy = {"subGroupPolicy": [{"name": "pairs", "matchLabelKeys": ["pair"], "subGroupSize": 2, "minSubGroups": 1}]}
    head, *pods = gang("pairs", 4, minimum=2, gpus=2, on="nnnn", spec=policy)
    for i, each in enumerate(pods):
        each["metadata"]["labels"] = {"pair": str(i // 2)}

    plan = decide(default_config(), node("n"), head, pods, gang("up", gpus=1, priority="high"))

    assert [each.name for each in plan.evictions] == ["pairs-2", "pairs-3"]


@BOTH
def test_a_budget_is_spent_across_jobs_and_sessions(using):
    serve = gang("serve", 8, minimum=1, gpus=1, on="n" * 8, labels={"app": "serve"})
    urgent = [gang(f"urgent{i}", gpus=1, priority="high") for i in range(3)]
    state = cluster(CLASSES, node("n"), serve, budget("serve", 2, healthy=6, app="serve"), urgent)

    assert per_job(settle(state, using, NOW).evictions) == {"serve": 2}


@BOTH
def test_a_cooling_pod_is_taken_when_its_time_is_up(using):
    scheduled = {"type": "PodScheduled", "status": "True", "lastTransitionTime": "2027-01-15T08:00:00Z"}
    warm = gang("warm", gpus=8, on="n", labels={"volcano.sh/cooldown-time": "90s"}, status={"conditions": [scheduled]})
    state = cluster(CLASSES, node("n"), warm, gang("urgent", gpus=8, priority="high", needs={}))

    early = schedule(state, using, NOW)

    assert (early.evictions, early.wake_at) == ([], NOW + 90)
    assert per_job(schedule(state, using, NOW + 90).evictions) == {"warm": 1}


@BOTH
def test_a_full_queue_admits_a_job_that_can_replace_a_lesser_one(using):
    lab = [node("n"), queue("lab", capability=gpus(4)), gang("scratch", gpus=4, queue="lab", on="n")]
    jobs = [volcano_job(name, gpus=4, queue="lab", priorityClassName="high") for name in ("first", "second")]

    plan = settle(cluster(CLASSES, lab, jobs), using, NOW)

    assert (per_job(plan.evictions), list(placed(plan))) == ({"scratch": 1}, ["first-w-0"])
    assert [reasons[0].code for key, reasons in plan.reasons.items() if "second" in key] == ["QueueLimit"]


@BOTH
def test_the_pod_that_holds_a_port_or_repels_the_job_is_the_victim(using):
    port = {"ports": [{"hostPort": 80}]}
    running = [gang("other", gpus=1, on="n"), gang("web", container=port, on="n", priority="low")]

    plan = decide(using, node("n"), running, gang("urgent", container=port, priority="high"))

    assert per_job(plan.evictions) == {"web": 1}


def test_drf_lets_a_small_job_take_from_a_large_one_of_equal_priority():
    using = config(ACTIONS, ["priority", "gang"], ["drf", "predicates"])
    hog = gang("hog", 8, minimum=1, gpus=1, on="n" * 8)

    assert per_job(decide(using, node("n"), hog, gang("small", gpus=2)).evictions) == {"hog": 2}
    assert not decide(using, node("n"), hog, gang("large", gpus=6)).evictions


class TestKeptRoom:
    VICTIM = gang("slow", gpus=4, on="n", leaving=True)
    KEPT = gang("urgent", gpus=6, priority="mid", age=0, status={"nominatedNodeName": "n"})

    @BOTH
    def test_it_outlasts_a_restart_and_nobody_more_is_evicted(self, using):
        rival = gang("older", gpus=2, priority="mid", age=9)

        plan = decide(
            using, node("n"), self.VICTIM, self.admitted(), gang("steady", gpus=2, on="n", priority="mid"), rival
        )

        assert not (plan.bindings or plan.evictions or plan.nominations)
        assert codes(plan, "urgent") == ["RoomBeingFreed"]

    @BOTH
    def test_the_job_goes_to_its_nominated_node(self, using):
        assert placed(decide(using, node("a"), node("n"), self.admitted())) == {"urgent-0": "n"}

    @BOTH
    def test_a_nomination_that_no_longer_fits_is_dropped(self, using):
        foreign = pod("foreign", on="n", gpus=4, schedulerName="other")

        assert nominated(decide(using, node("n"), foreign, self.admitted())) == {"urgent-0": ""}

    @BOTH
    def test_a_higher_priority_takes_it(self, using):
        top = gang("top", gpus=4, priority="high", needs={})

        plan = decide(using, node("n"), self.VICTIM, self.admitted(), top)

        assert (placed(plan), nominated(plan), codes(plan, "urgent")[:1]) == (
            {"top-0": "n"},
            {"urgent-0": ""},
            ["NodesUnfit"],
        )

    def test_the_engine_keeps_it_before_the_pod_shows_it(self):
        engine = Engine(default_config())
        objects = [node("n"), queue("default"), CLASSES, gang("slow", gpus=4, on="n")]
        urgent = gang("urgent", gpus=8, priority="high")
        for each in flatten([objects, urgent]):
            engine.put(typed(each))
        assert nominated(engine.session(NOW)) == {"urgent-0": "n"}

        for each in flatten([urgent, gang("small", gpus=1, priority="high", age=9, needs={})]):
            engine.put(typed(each))

        assert not engine.session(NOW + 1).bindings

    def admitted(self):
        head, member = self.KEPT
        return [head | {"status": {"phase": "Inqueue"}}, member]
