from itertools import chain

import pytest

from scheduler.engine.config import parse_config
from scheduler.kueue.drainer import Drainer, awaits_kueue
from scheduler.kueue.manifests import (
    OWNER,
    POD_SET,
    TAINT,
    Affixed,
    AssignmentSlice,
    LevelValues,
    PodCounts,
    TopologyAssignment,
)
from scheduler.kueue.view import VIEWED, View
from scheduler.manifests.codec import read
from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GPU, HOSTNAME
from scheduler.state.drains.record import moment
from tests.support import kueue
from tests.support.builders import node, pod
from tests.support.kueue import RACK, admitted, cluster_queue, hero, pod_of

NOW = 1_800_000_000
UNDER_WAY = {"domain": "gpu/b", "started": moment(NOW - 10)}
BUDGET = {
    "kind": "PodDisruptionBudget",
    "metadata": {"name": "all", "namespace": "default"},
    "spec": {"selector": {"matchLabels": {POD_SET: "main"}}},
    "status": {"disruptionsAllowed": 0, "desiredHealthy": 1},
}


def marked(name, taint=TAINT, owner=OWNER):
    made = node(name, labels={RACK: name[0], "pool": "gpu"}, taints=[kueue.TOLERATION | {"key": taint}])
    made["metadata"]["annotations"] = {owner: "default/big"}
    return made


def view(*changes):
    """Rack a has 4 GPUs in use, and rack b has 2. A change replaces the object of its name."""
    usual = [*kueue.rack_nodes(), *kueue.kueue_setup(), hero(), admitted("on-a", 4, "a0"), admitted("on-b", 2, "b0")]
    kinds = []
    for kind in VIEWED:
        found = (read(kind, each) for each in chain(usual, changes) if each["kind"] == kind.name)
        kinds.append({each.key: each for each in found})
    return View(*kinds)


def plan(*changes, now=NOW, **arguments):
    settings = {f"hero.{key}": value for key, value in arguments.items()}
    config = parse_config({"actions": "drain", "tiers": [{"plugins": [{"name": "hero", "arguments": settings}]}]})
    return Drainer(config).plan(view(*changes), now)


def started(plan):
    return [step.domain for step in plan.drain_steps if step.event == "DrainStarted"]


def bare(workload):
    return workload | {"metadata": workload["metadata"] | {"ownerReferences": []}}


@pytest.mark.parametrize(
    ("changes", "domain"),
    [
        pytest.param([], "gpu/b", id="the cheapest"),
        pytest.param([pod("other", gpus=1, on="b1")], "gpu/a", id="a pod that is not Kueue's"),
        pytest.param([admitted("on-b", 2, "b0", priority=1000)], "gpu/a", id="equal priority"),
        pytest.param([admitted("on-b", 2, "b0", tolerations=[{"operator": "Exists"}])], "gpu/a", id="would return"),
        pytest.param([bare(admitted("on-b", 2, "b0"))], "gpu/a", id="no job that Kueue could stop"),
        pytest.param([admitted("on-b", 3, "b0", "b1")], "gpu/a", id="a Workload goes whole"),
        pytest.param([marked("b1", DRAIN_TAINT, DRAIN_OWNER)], "gpu/a", id="the scheduler's drain"),
        pytest.param([node("b1", labels={RACK: "b", "pool": "old"})], "gpu/a", id="another flavor's node"),
        pytest.param([pod_of("on-b", 2, "b0"), BUDGET], "gpu/a", id="a disruption budget"),
        pytest.param([pod_of("on-b", 2, "b0")], "gpu/b", id="a pod is not counted twice"),
        pytest.param([cluster_queue("flagship", 8, heroes=True, cohortName="all")], "gpu/b", id="borrowed quota"),
        pytest.param(
            [hero(count=4, gpus=4, request={"podSetSliceRequiredTopology": HOSTNAME, "podSetSliceSize": 2})],
            "gpu/b",
            id="slices",
        ),
    ],
)
def test_the_domain_that_is_drained(changes, domain):
    made = plan(*changes)

    assert (started(made), made.evictions, made.bindings, made.marks) == ([domain], [], [], [])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        pytest.param([hero(says="insufficient unused quota for x in flavor gpu")], "for quota", id="Kueue says quota"),
        pytest.param([admitted("on-a", 4, "a0", queue="flagship")], "for quota", id="quota went since Kueue looked"),
        pytest.param([hero(says="ClusterQueue flagship is inactive")], "QuotaReserved", id="another cause"),
        pytest.param([hero(says=f"{kueue.NO_DOMAIN}. Pending the preemption of 1")], "QuotaReserved", id="preempts"),
        pytest.param([hero(active=False)], "deactivated", id="deactivated"),
        pytest.param([hero(tolerations=())], f"key: {TAINT}, value: flagship", id="no toleration"),
        pytest.param([kueue.topology(RACK)], HOSTNAME, id="Kueue would ignore the taint"),
        pytest.param([kueue.flavor(nodeTaints=[{"key": "spot", "effect": "NoSchedule"}])], "flavor", id="flavor taint"),
        pytest.param([hero(count=2**31 - 1)], "at most 10,000", id="too many pods"),
        pytest.param([hero(count=3, gpus=5)], "even if it were empty", id="larger than any rack"),
        pytest.param([admitted("on-b", 2, "a1")], "needs no drain", id="there is room"),
        pytest.param([admitted("on-b", 2, "b0", active=False)], "needs no drain", id="room is coming free"),
    ],
)
def test_a_hero_that_gets_no_drain_is_told_why(changes, words):
    made = plan(*changes)

    assert (made.drain_steps, made.evictions, made.drains["default/big"].state) == ([], [], "blocked")
    assert words in made.drains["default/big"].note


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(cluster_queue("flagship"), id="not opted in"),
        pytest.param(hero(priorityClassRef={"kind": "PriorityClass", "name": "hero"}), id="a pod's class"),
        pytest.param(hero(request={"required": ""}), id="no required topology"),
    ],
)
def test_others_are_no_heroes(change):
    assert plan(change).drains == {}


def test_annotations_are_no_record():
    forged = hero()
    forged["metadata"]["annotations"] = {
        f"pumice.dev/drain-{k}": v for k, v in (UNDER_WAY | {"command": "start"}).items()
    }

    made = plan(forged, dryRun=True)

    assert ([step.event for step in made.drain_steps], made.marks) == (["DrainPlannedDryRun"], [])


def test_nobody_is_evicted_until_the_whole_domain_is_tainted():
    half = plan(hero(record=UNDER_WAY), marked("b0"))
    whole = plan(hero(record=UNDER_WAY), marked("b0"), marked("b1"))

    assert ([mark.node for mark in half.marks], half.evictions) == (["b1"], [])
    assert (whole.marks, [each.job for each in whole.evictions]) == ([], ["default/on-b"])
    assert "big" not in whole.evictions[0].message


@pytest.mark.parametrize(
    ("bound", "now", "events", "state"),
    [
        pytest.param(["b0"], NOW, [], "placed", id="a pod is not bound yet"),
        pytest.param(["b0"], NOW + 1800, ["DrainTimedOut"], "cooling-off", id="it never is"),
        pytest.param(["b0", "b1"], NOW, ["DrainCompleted"], None, id="all are bound"),
    ],
)
def test_the_taints_stay_until_an_admitted_heros_pods_are_bound(bound, now, events, state):
    big = hero(record=UNDER_WAY)
    big["status"]["admission"] = kueue.admission("flagship", 8, ["b0", "b1"])
    pods = (pod_of("big", 8, each) for each in bound)

    made = plan(big, admitted("on-b", 2, "a1"), marked("b0"), marked("b1"), *pods, now=now)

    assert ([step.event for step in made.drain_steps], len(made.marks), made.evictions) == (events, 2 * len(events), [])
    assert [each.state for each in made.drains.values()] == [state] * bool(state)


@pytest.mark.parametrize(
    ("big", "events"),
    [
        pytest.param(hero(record=UNDER_WAY, active=False), ["DrainCancelled"], id="deactivated"),
        pytest.param(hero(record=UNDER_WAY, says="insufficient quota"), ["DrainCancelled"], id="lost its quota"),
        pytest.param(hero(record=UNDER_WAY, says="Workload no longer fits"), [], id="a passing word"),
    ],
)
def test_what_ends_a_drain_early(big, events):
    made = plan(big, marked("b0"), marked("b1"))

    assert ([step.event for step in made.drain_steps], bool(made.evictions)) == (events, not events)


@pytest.mark.parametrize(
    ("changes", "is_reminded"),
    [
        pytest.param([], False, id="no room"),
        pytest.param([hero(record=UNDER_WAY), marked("b0"), marked("b1")], False, id="not evicted yet"),
        pytest.param([admitted("on-b", 2, "a1")], True, id="room came free in another cohort"),
        pytest.param([admitted("on-b", 2, "a1"), hero(record={"attempts": "3"})], True, id="out of attempts"),
        pytest.param(
            [admitted("on-b", 2, "a1"), hero(record=UNDER_WAY), marked("b0"), marked("b1")], True, id="drained"
        ),
    ],
)
def test_kueue_is_reminded_of_a_hero_that_has_room(changes, is_reminded):
    assert awaits_kueue(view(*changes), plan(*changes)) == is_reminded


def test_the_janitor_lifts_only_its_own_marks():
    made = plan(hero(request={"required": ""}), marked("a0", DRAIN_TAINT, DRAIN_OWNER), marked("b0"))

    assert made.marks == [("b0", "", "")]


def test_an_assignment_is_read_in_both_of_its_forms():
    many = AssignmentSlice((LevelValues(individual=Affixed("n-", ".x", ("1", "2"))),), PodCounts(individual=(3, 4)))
    one = AssignmentSlice((LevelValues("m"),), PodCounts(5))

    assert dict(TopologyAssignment((HOSTNAME,), (many, one)).hosts()) == {"n-1.x": 3, "n-2.x": 4, "m": 5}


def test_a_drain_that_loses_its_quota_counts_as_an_attempt_and_cools_off():
    lost = plan(hero(record=UNDER_WAY), marked("b0"), marked("b1"), admitted("small", 1, "a1", queue="flagship"))
    record = {key.removeprefix("pumice.dev/drain-"): value for key, value in lost.drain_steps[0].annotations if value}

    assert record == {"attempts": "1", "cool-off-until": moment(NOW + 600)}
    assert [started(plan(hero(record=record), now=NOW + at)) for at in (10, 600)] == [[], ["gpu/b"]]


def refusal(words, pod_set="main"):
    return f"couldn't assign flavors to pod set {pod_set}: {words}"


OLD_IS_SMALL = "insufficient quota for nvidia.com/gpu in flavor old, request (16) > maximum capacity (8)"
TWO_FLAVORS = [kueue.flavor("old"), cluster_queue("flagship", heroes=True, flavors=("gpu", "old"))]


@pytest.mark.parametrize(
    ("says", "changes", "domains"),
    [
        pytest.param(refusal(OLD_IS_SMALL), [], ["gpu/b"], id="the last lacks quota"),
        pytest.param(refusal("flavor old doesn't match node affinity"), [], ["gpu/b"], id="the last does not suit"),
        pytest.param(refusal(f"{OLD_IS_SMALL}, insufficient unused quota for x in flavor gpu"), [], [], id="both"),
        pytest.param(refusal(OLD_IS_SMALL), [admitted("on-a", 4, "a0", queue="flagship")], [], id="the first is used"),
        pytest.param(refusal(OLD_IS_SMALL, "launcher"), [], [], id="another pod set"),
    ],
)
def test_kueue_rules_out_only_the_flavors_that_it_names(says, changes, domains):
    going_on = plan(*TWO_FLAVORS, *changes, hero(says=says, record=UNDER_WAY), marked("b0"), marked("b1"))

    assert started(plan(*TWO_FLAVORS, *changes, hero(says=says))) == domains
    assert bool(going_on.evictions) == bool(domains)


def test_no_flavor_stands_in_for_one_of_another_resource_group():
    queue = cluster_queue("flagship", heroes=True)
    queue["spec"]["resourceGroups"].append({"flavors": [{"name": "cpus"}]})

    made = plan(queue, hero(says=refusal("insufficient unused quota for cpu in flavor cpus, 1 more needed")))

    assert (started(made), "for quota" in made.drains["default/big"].note) == ([], True)


def second_hero(**given):
    made = hero(**given)
    return made | {"metadata": made["metadata"] | {"name": "next", "uid": "next"}}


@pytest.mark.parametrize(
    ("changes", "draining", "behind"),
    [
        pytest.param([], ["big"], ["next"], id="quota for one"),
        pytest.param([cluster_queue("flagship", heroes=True, cohortName="all")], ["big"], ["next"], id="in a cohort"),
        pytest.param([cluster_queue("flagship", 32, heroes=True)], ["big", "next"], [], id="quota for both"),
        pytest.param([second_hero(record=UNDER_WAY)], ["next"], ["big"], id="under way comes first"),
        pytest.param([hero(record={"attempts": "3"})], ["next"], [], id="exhausted"),
        pytest.param([hero(record={"cool-off-until": moment(NOW + 9)})], ["next"], [], id="cooling off"),
        pytest.param([hero(count=3, gpus=5)], ["next"], [], id="no domain"),
        pytest.param([admitted("on-b", 2, "b0", active=False)], [], ["next"], id="room is coming free for the first"),
        pytest.param([admitted("on-b", 2, "a1")], [], ["next"], id="there is room for the first"),
    ],
)
def test_heroes_take_turns_for_quota(changes, draining, behind):
    reports = {key.removeprefix("default/"): each for key, each in plan(second_hero(), *changes).drains.items()}

    assert sorted(name for name, each in reports.items() if each.domain) == draining
    assert [name for name, each in reports.items() if "Another hero is ahead" in each.note] == behind


def test_a_drain_holds_its_quota_before_the_cluster_shows_it():
    drainer = Drainer(parse_config({"actions": "drain", "tiers": [{"plugins": [{"name": "hero"}]}]}))

    assert [started(drainer.plan(view(second_hero()), NOW + at)) for at in (0, 1)] == [["gpu/b"], []]


@pytest.mark.parametrize(
    ("changes", "events"),
    [
        pytest.param([], ["DrainCancelled"], id="another can be cleared"),
        pytest.param([admitted("on-a", 4, "a0", priority=1000)], [], id="no other can"),
        pytest.param([hero(record=UNDER_WAY | {"victims": "0a=1"})], [], id="an admin confirmed this one"),
    ],
)
def test_a_drain_whose_domain_is_taken_moves_on(changes, events):
    thief = admitted("thief", 6, "b1", priority=1000)

    made = plan(hero(record=UNDER_WAY), marked("b0"), marked("b1"), thief, *changes)

    assert ([step.event for step in made.drain_steps], made.evictions) == (events, [])
    for step in made.drain_steps:
        assert {key: value for key, value in step.annotations if value} == {"pumice.dev/drain-attempts": "1"}
        assert started(plan(hero(record={"attempts": "1"}), thief)) == ["gpu/a"]


@pytest.mark.parametrize(("finished", "admitted_pods", "used"), [(0, 4, 8), (1, 4, 6), (4, 4, 0), (1, 2, 4), (3, 2, 2)])
def test_finished_pods_give_their_quota_back(finished, admitted_pods, used):
    own = admitted("own", 2, *["a1"] * admitted_pods, queue="flagship")
    own["spec"]["podSets"][0]["count"] = 4
    own["status"]["admission"]["podSetAssignments"][0]["count"] = admitted_pods
    own["status"]["reclaimablePods"] = [{"name": "main", "count": finished}]
    one_gpu = view(admitted("own", 1, "a1", queue="flagship")).used["flagship", "gpu", GPU]

    assert view(own).used["flagship", "gpu", GPU] == used * one_gpu
