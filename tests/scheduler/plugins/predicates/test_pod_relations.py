from collections import Counter

import pytest

from scheduler.engine.schedule import schedule
from tests.support.builders import NOW, cluster, config, gang, group, node, per_job, placed, pod, typed, why

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
FLEET = [node(f"{zone}-{i}", gpus=2, labels={"zone": zone}) for zone in ("east", "west") for i in range(2)]


def decide(*objects):
    return schedule(cluster(*objects), config(), NOW)


def term(app, key="zone", **fields):
    return {"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}, **fields}


def near(*terms):
    return {"podAffinity": {REQUIRED: list(terms)}}


def apart(*terms):
    return {"podAntiAffinity": {REQUIRED: list(terms)}}


def zones(plan):
    return Counter(each.partition("-")[0] for each in placed(plan).values())


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ({}, {}),
        ({"namespaces": ["data"]}, {"west": 4}),
        ({"namespaceSelector": {}}, {"west": 4}),
        ({"namespaceSelector": {"matchLabels": {"team": "a"}}}, {"west": 4}),
        ({"namespaceSelector": {"matchLabels": {"team": "b"}}}, {}),
    ],
)
def test_affinity_joins_its_peers_domain(scope, expected):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "data", "labels": {"team": "a"}}}
    peer = pod("cache", namespace="data", labels={"app": "cache"}, on="west-0")

    plan = decide(FLEET, namespace, peer, gang("j", 8, minimum=1, gpus=1, affinity=near(term("cache", **scope))))

    assert zones(plan) == expected
    assert "pod affinity by zone" in why(plan, "j")


def test_a_gang_that_must_stay_together_starts_where_all_of_it_fits():
    busy = pod("busy", on="east-1", gpus=2)

    plan = decide(FLEET, busy, gang("j", 3, gpus=1, labels={"app": "j"}, affinity=near(term("j"))))

    assert zones(plan) == {"west": 3}


def test_a_pod_that_needs_a_peer_of_its_own_gang_goes_after_it():
    worker = pod("a-worker", group="j", gpus=2, affinity=near(term("lead", HOST)))

    plan = decide(FLEET, group("j", minimum=2), worker, pod("b-lead", group="j", labels={"app": "lead"}))

    assert placed(plan)["a-worker"] == placed(plan)["b-lead"]


def test_anti_affinity_keeps_a_gang_apart_and_tells_when_it_never_can():
    def decide_for(replicas):
        return decide(FLEET, gang("j", replicas, labels={"app": "j"}, affinity=apart(term("j", HOST))))

    assert len(set(placed(decide_for(4)).values())) == 4
    assert decide_for(5).reasons["default/j"][0].permanent


def test_a_running_pods_anti_affinity_bars_only_the_pods_that_it_names():
    loner = pod("loner", on="east-0", affinity=apart(term("noisy")), schedulerName="other")
    pods = [pod(f"j-{i}", group="j", gpus=2, labels={"app": "noisy" if i < 3 else "quiet"}) for i in range(4)]

    plan = decide(FLEET, loner, group("j"), pods)

    assert placed(plan) == {"j-0": "west-0", "j-1": "west-1", "j-3": "east-0"}
    assert "other pods' anti-affinity" in why(plan, "j")


def test_counts_follow_events():
    peer = pod("peer", on="east-0", labels={"app": "db"})
    state = cluster(FLEET, peer, gang("j", affinity=apart(term("db")), nodeSelector={"zone": "east"}))
    assert not schedule(state, config(), NOW).bindings

    state.put(typed(pod("peer", on="east-0", labels={"app": "other"})))
    assert schedule(state, config(), NOW).bindings

    state.put(typed(peer))
    state.put(typed(node("east-0", labels={"zone": "north"})))
    assert placed(schedule(state, config(), NOW)) == {"j-0": "east-1"}


@pytest.mark.parametrize(
    ("fields", "selector", "expected"),
    [
        ({}, {}, {"east": 2, "west": 1}),
        ({"maxSkew": 2}, {}, {"east": 3, "west": 1}),
        ({"minDomains": 3}, {}, {"east": 1, "west": 1}),
        ({}, {"zone": "east"}, {"east": 6}),
        ({"nodeAffinityPolicy": "Ignore"}, {"zone": "east"}, {"east": 1}),
        ({"whenUnsatisfiable": "ScheduleAnyway"}, {}, {"east": 5, "west": 1}),
    ],
)
def test_spread_holds_pods_back_rather_than_skew(fields, selector, expected):
    fleet = [node("east-0", labels={"zone": "east"}), node("west-0", gpus=1, labels={"zone": "west"}), node("nowhere")]
    constraint = term("j", **{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} | fields)

    plan = decide(
        fleet,
        gang(
            "j",
            6,
            minimum=1,
            gpus=1,
            labels={"app": "j"},
            nodeSelector=selector,
            topologySpreadConstraints=[constraint],
        ),
    )

    assert zones(plan) == expected


@pytest.mark.parametrize(("kind", "zone"), [("podAffinity", "west"), ("podAntiAffinity", "east")])
def test_preferences_work_in_both_directions(kind, zone):
    def prefers(app):
        return {kind: {PREFERRED: [{"weight": 10, "podAffinityTerm": term(app)}]}}

    own = decide(FLEET, pod("peer", on="west-1", labels={"app": "db"}), gang("j", 2, affinity=prefers("db")))
    others = decide(FLEET, pod("peer", on="west-1", affinity=prefers("j")), gang("j", 2, labels={"app": "j"}))

    assert zones(own) == zones(others) == {zone: 2}


def test_a_node_that_has_the_image_is_preferred():
    has_it = node("z", status={"images": [{"names": ["busybox:latest"], "sizeBytes": 2**30}]})

    assert placed(decide(node("a"), has_it, gang("j"))) == {"j-0": "z"}


def test_a_gang_that_fails_leaves_no_trace_for_the_next():
    first = gang("first", 3, age=1, labels={"app": "x"}, affinity=apart(term("x")))

    plan = decide(FLEET, first, gang("second", 2, labels={"app": "x"}, affinity=apart(term("x"))))

    assert per_job(plan.bindings) == {"second": 2}
