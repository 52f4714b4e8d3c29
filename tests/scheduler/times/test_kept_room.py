"""Room is kept for the first jobs in line, and lent only to those that will be gone in time."""

import heapq
import random

import pytest

from scheduler.manifests import names
from scheduler.plan.timetable import PastRun
from tests.support import device_claims as dra
from tests.support.builders import (
    NOW,
    codes,
    gang,
    gpus,
    node,
    nodes,
    per_job,
    placed,
    priority_class,
    queue,
    volcano_job,
    why,
)
from tests.support.live import Live, since, stamp
from tests.support.racks import hyper_node
from tests.support.reservations import reservation

HOUR = 3600
ONE_RACK = {"networkTopology": {"mode": "hard", "highestTierAllowed": 1}}


def job(name, replicas=1, *, limit=None, at=0, user="", spec=None, **each):
    """Submitted, and if it has nodes started, so long after NOW."""
    annotations = ({names.MAX_RUNTIME: f"{limit}s"} if limit else {}) | ({names.USER: user} if user else {})
    meta = {"annotations": annotations, "creationTimestamp": stamp(NOW + at)}
    return since(NOW + at, gang(name, replicas, spec={"meta": meta, **(spec or {})}, **{"gpus": 8} | each))


def kept(plan):
    """By job, its nodes, and in how many seconds they will be free."""
    return {
        key.partition("/")[2]: (sorted(room.amounts), room.start and room.start - NOW)
        for key, room in plan.kept.items()
    }


def half_full(*others):
    return Live(nodes(2), job("old", limit=2 * HOUR, on=["n0"]), job("big", 2, limit=HOUR), *others)


def test_kept_room_is_lent_to_the_shortest_of_those_that_end_in_time():
    live = half_full(job("long", limit=3 * HOUR, at=1), job("medium", limit=HOUR, at=2), job("short", limit=60, at=3))

    plan = live.at(5)

    assert (kept(plan), per_job(plan.bindings)) == ({"big": (["n0", "n1"], 2 * HOUR)}, {"short": 1})


def test_a_job_that_it_keeps_waiting_is_told_for_whom_and_until_when():
    plan = half_full(job("long", limit=3 * HOUR, at=1), job("endless", at=1)).at(5)

    assert plan.bindings == []
    assert "Room is kept for job default/big until about 2027-01-15 10:00 UTC" in why(plan, "long")
    assert (codes(plan, "endless")[0], codes(plan, "big")[-1]) == ("RoomKept", "RoomKeptForIt")


def test_a_job_that_is_not_in_the_way_starts_whatever_its_length():
    running = job("old", gpus=4, limit=HOUR, on=["n"])
    later = [job("fits", gpus=2, at=1), job("takes-too-much", gpus=2, at=2), job("no-gpu", gpus=None, at=3)]

    assert per_job(Live(node("n"), running, job("big", gpus=6), later).at(5).bindings) == {"fits": 1, "no-gpu": 1}


def test_without_run_times_it_is_kept_only_after_a_wait_and_none_is_lent():
    live = Live(
        nodes(2), queue("default", annotations={names.RESERVE_AFTER: "10m"}), job("old", on=["n0"]), job("big", 2)
    )
    assert ((early := live.at(5)).kept, early.wake_at) == ({}, NOW + 600)
    live.put(job("short", limit=60, at=600))

    plan = live.at(600)

    assert (kept(plan), plan.bindings) == ({"big": (["n0", "n1"], None)}, [])


def test_it_is_kept_in_the_rack_that_is_free_soonest_and_only_on_nodes_that_it_may_use():
    racks = [hyper_node("a", 1, ["n0", "n1"]), hyper_node("b", 1, ["n2", "n3"])]
    running = [job(f"r{i}", limit=hours * HOUR, on=[f"n{i}"]) for i, hours in enumerate((1, 4, 2, 3))]

    plan = Live(nodes(4), node("off", unschedulable=True), racks, running, job("big", 2, spec=ONE_RACK)).at(1)

    assert kept(plan) == {"big": (["n2", "n3"], 3 * HOUR)}


def test_nothing_is_kept_for_a_job_beyond_its_quota_or_behind_a_service():
    owner = {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}
    service = gang("web", gpus=8, on=["n0"], spec={"meta": owner})
    capped = queue("default", capability=gpus(16))

    assert Live(nodes(2), service, job("big", 2)).at(9 * HOUR).kept == {}
    assert Live(nodes(2), capped, job("old", limit=HOUR, on=["n0"]), job("big", 2)).at(1).kept == {}


def test_the_quota_that_its_owner_needs_is_kept_too():
    queues = [queue("lab", capability=gpus(16)), node("small", gpus=4)]
    live = Live(nodes(2), queues, job("old", limit=HOUR, on=["n0"]), job("big", 2, queue="lab"))
    live.at(1)
    live.put(job("later", gpus=4, queue="lab", at=2))

    plan = live.at(2)

    assert (plan.bindings, list(kept(plan))) == ([], ["big"])


def test_a_job_that_room_was_cleared_for_starts_although_an_owner_needs_its_quota():
    lab = queue("lab", capability=gpus(16))
    live = Live(nodes(2), node("small", gpus=4), lab, job("old", limit=HOUR, on=["n0"]), job("big", 2, queue="lab"))
    live.at(1)
    live.put(job("cleared", gpus=4, queue="lab", at=2, needs={}, status={"nominatedNodeName": "small"}))
    live.engine.state.set_standing(live.engine.state.jobs["default/cleared"], "Inqueue", False)

    assert placed(live.at(2)) == {"cleared-0": "small"}


@pytest.mark.parametrize("each", [{"priority": "high"}, {"queue": "owed"}])
def test_priority_and_shares_come_first(each):
    live = half_full(priority_class("high", 9), queue("owed", deserved=gpus(8)))
    live.at(1)
    live.put(job("first", at=2, **each))

    plan = live.at(2)

    assert (placed(plan), plan.evictions) == ({"first-0": "n1"}, [])


def test_a_job_that_outranks_the_owner_takes_its_room_only_if_no_other_is_free():
    busy = [job("old", gpus=4, limit=HOUR, on=["n0"]), job("longer", gpus=2, limit=9 * HOUR, on=["n1"])]
    live = Live(nodes(2), priority_class("high", 9), busy, job("big"))
    assert kept(live.at(1)) == {"big": (["n0"], HOUR)}
    live.put(job("urgent", gpus=4, priority="high", at=2))

    assert placed(live.at(2)) == {"urgent-0": "n1"}


def test_room_that_comes_free_unforeseen_goes_to_the_first_of_its_owners():
    running = {f"n{i}": job(f"r{i}", on=[f"n{i}"]) for i in range(21)}
    live = Live(nodes(21), [*running.values()], job("older", 2, at=1), job("newer", 2, at=2))
    rooms = kept(live.at(2 * HOUR))
    live.drop(running[rooms["older"][0][0]], running[rooms["newer"][0][0]])

    assert per_job(live.at(2 * HOUR + 1).bindings) == {"older": 2}


def test_the_quota_of_all_its_owners_is_kept():
    running = [job(f"r{i}", limit=HOUR, on=[f"n{i}"]) for i in range(21)]
    owners = [job(name, 2, queue="lab") for name in "ab"]
    live = Live(nodes(21), node("small", gpus=4), queue("lab", capability=gpus(32)), running, owners)
    live.at(1)
    live.put(job("later", gpus=4, queue="lab", at=2))

    plan = live.at(2)

    assert (plan.bindings, list(kept(plan))) == ([], ["a", "b"])


def test_a_job_of_several_pods_gets_what_the_owner_leaves_on_a_node_and_no_more():
    live = Live(node("n"), job("old", gpus=4, limit=HOUR, on=["n"]), job("big", gpus=6))
    live.at(1)
    live.put(job("gang", 3, gpus=1, at=2))
    assert codes(live.at(2), "gang")[0] == "RoomKept"
    live.put(job("elastic", 4, minimum=1, gpus=1, at=3))

    assert per_job(live.at(3).bindings) == {"elastic": 2}


def related(kind, key):
    term = {"topologyKey": key, "labelSelector": {"matchLabels": {"app": "a"}}}
    return {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}


PORT = {"container": {"ports": [{"containerPort": 29500, "hostPort": 29500}]}}
APP, SHY = {"labels": {"app": "a"}}, related("podAntiAffinity", "kubernetes.io/hostname")


@pytest.mark.parametrize(("owner", "later"), [(PORT, PORT), (APP, SHY), (SHY, APP)])
def test_a_job_that_the_owner_could_not_share_a_node_with_is_in_its_way(owner, later):
    live = Live(node("n"), job("old", gpus=4, limit=HOUR, on=["n"]), job("big", gpus=6, **owner))
    live.at(1)
    live.put(job("clashes", gpus=1, at=2, **later), job("harmless", gpus=1, at=3))

    assert per_job(live.at(3).bindings) == {"harmless": 1}


SKEW = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
SPREAD = {"topologySpreadConstraints": [SKEW | {"labelSelector": {"matchLabels": {"app": "a"}}}]}


@pytest.mark.parametrize(
    ("rule", "zones", "room"),
    [
        (related("podAffinity", "zone"), "abab", ["n0", "n2"]),
        (related("podAffinity", "zone"), "abcd", None),
        (related("podAntiAffinity", "zone"), "aaab", ["n0", "n3"]),
        (related("podAntiAffinity", "zone"), "aaaa", None),
        (SPREAD, "aabb", ["n0", "n2"]),
        (SPREAD, [None] * 4, None),
    ],
)
def test_the_room_suits_the_rules_that_its_pods_have_about_each_other(rule, zones, room):
    zoned = [node(f"n{i}", labels=zone and {"zone": zone}) for i, zone in enumerate(zones)]
    running = [job(f"r{i}", limit=HOUR + i, on=[f"n{i}"]) for i in range(4)]

    plan = Live(zoned, running, job("big", 2, **APP, **rule)).at(1)

    assert kept(plan).get("big", [None])[0] == room


@pytest.mark.parametrize(("old_runs", "bound"), [(True, {}), (False, {"big": 2})])
def test_an_owner_keeps_its_place_over_a_restart(old_runs, bound):
    big, running = job("big", 2, limit=99 * HOUR), [job("old", limit=2 * HOUR, on=["n0"])] * old_runs
    big[0]["status"]["conditions"] = [{"type": names.KEEPS_ROOM, "status": "True"}]

    plan = Live(nodes(2), running, big, job("later", limit=3 * HOUR, at=60)).at(HOUR)

    assert (per_job(plan.bindings), list(kept(plan))) == (bound, ["big"] * old_runs)


def test_no_room_is_kept_from_the_queue_that_the_nodes_are_booked_for():
    live = half_full(queue("launch"))
    live.at(1)
    live.put(reservation("run", 0, 9, now=NOW, nodes=["n1"], queues=["launch"]), job("invited", queue="launch", at=2))

    assert placed(live.at(2)) == {"invited-0": "n1"}


@pytest.mark.parametrize(("limit", "rooms"), [(HOUR, {"big": (["n0", "n1"], 22 * HOUR)}), (None, {})])
def test_room_after_maintenance_is_kept_only_if_it_can_be_lent_until_then(limit, rooms):
    window = reservation("firmware", 20, 22, now=NOW, nodes=["n0", "n1"])
    live = Live(nodes(2), window, job("old", limit=limit, on=["n0"]), job("big", 2, at=-2 * HOUR))
    assert kept(live.at(1)) == rooms
    live.put(job("short", limit=600, at=2))

    assert placed(live.at(2)) == {"short-0": "n1"}


SERVICE = {"meta": {"ownerReferences": [{"kind": "ReplicaSet", "name": "web", "controller": True}]}}


def claiming(name, pods, count, **more):
    """With the claims that Kubernetes makes from its template."""
    group, *own = job(name, pods, gpus=None, **dra.own(name), **more)
    claims = [dra.claim(f"{name}-{i}-gpu", dra.ask(count)) for i in range(pods)]
    for pod, claim in zip(own, claims, strict=True):
        pod["status"]["resourceClaimStatuses"] = [{"name": "gpu", "resourceClaimName": claim["metadata"]["name"]}]
        owner = {key: pod["metadata"][key] for key in ("name", "uid")}
        claim["metadata"]["ownerReferences"] = [owner | {"kind": "Pod", "controller": True}]
    return [dra.template(name, dra.ask(count)), claims, group, own]


@pytest.mark.parametrize(("pods", "count"), [(2, 8), (4, 4)])
def test_claimed_gpus_are_kept_also_on_nodes_that_serve_without_any(pods, count):
    devices = [dra.device_class(), dra.devices_on("n0", 8), dra.devices_on("n1", 8)]
    held = dra.claim("held", dra.ask(4), holds=["g0", "g1", "g2", "g3"], pool="n0", reserved=["old-0"])
    running = [job("old", gpus=None, limit=HOUR, on=["n0"], **dra.using("held")), gang("web", on=["n0"], spec=SERVICE)]
    live = Live(nodes(2, gpus=None), devices, held, running, claiming("big", pods, count))
    live.at(1)
    live.put(claiming("later", 1, 1, at=2))

    plan = live.at(2)

    assert (kept(plan), plan.bindings) == ({"big": (["n0", "n1"], HOUR)}, [])


def test_a_long_line_does_not_empty_the_cluster():
    running = [job(f"r{i}", limit=HOUR + i, on=[f"n{i}"]) for i in range(40)]

    plan = Live(nodes(40), running, [job(f"j{i}", 2, at=i) for i in range(30)]).at(31)

    assert list(kept(plan)) == ["j0", "j1"]


def test_a_job_that_needs_every_node_is_not_crowded_out_by_owners_that_come_after_it():
    running = [job(f"r{i}", limit=HOUR + i, on=[f"n{i}"]) for i in range(40)]
    live = Live(nodes(40), running, job("first", limit=HOUR), job("whole", 40, at=1), job("later", at=2))
    assert list(kept(live.at(3))) == ["first"]
    live.drop(running[0])

    assert list(kept(live.at(4))) == ["whole"]


def test_a_volcano_job_gets_its_pods_once_room_is_kept_for_it():
    plan = Live(nodes(2), job("old", limit=HOUR, on=["n0"]), with_group(volcano_job("big", 2, gpus=8))).at(1)

    assert [room.start for room in plan.kept.values()] == [NOW + HOUR]
    assert list(plan.phases.values()) == ["Inqueue"]


@pytest.mark.parametrize("shut", [{"unschedulable": True}, {"taints": [{"key": "team", "effect": "NoSchedule"}]}])
def test_no_room_is_kept_for_a_volcano_job_where_its_pods_could_not_go(shut):
    running = job("old", limit=HOUR, on=["n0"])

    plan = Live(nodes(2), node("shut", **shut), running, with_group(volcano_job("big", 2, gpus=8))).at(1)

    assert kept(plan) == {"big-u": (["n0", "n1"], HOUR)}


def with_group(owner):
    owner["metadata"]["uid"] = "u"
    return [owner, job("big-u", 2)[0]]


def test_history_lets_a_job_in_that_its_limit_would_not_and_an_estimate_is_corrected():
    live = half_full()
    live.at(0)
    live.engine.learn(PastRun("default", "ann", "default", "quick", 8, 10 * HOUR, 600))
    live.put(job("quick", limit=10 * HOUR, user="ann", at=1))
    assert per_job(live.at(1).bindings) == {"quick": 1}

    assert (kept(live.at(2))["big"][1], kept(live.at(601))["big"][1]) == (2 * HOUR, 10 * HOUR + 1)


@pytest.mark.parametrize("trials", [1, 5])
def test_short_trials_do_not_let_a_long_job_in(trials):
    live = half_full()
    live.at(0)
    for _ in range(trials):
        live.engine.learn(PastRun("default", "ann", "default", "trial", 8, 1200, 4))
    live.put(job("long", limit=10 * HOUR, user="ann", at=1))

    assert live.at(1).bindings == []


def test_a_job_whose_run_time_is_a_guess_first_waits_twice_that():
    live = Live(nodes(2), job("old", limit=9 * HOUR, on=["n0"]), job("big", 2, limit=HOUR, user="ann"))
    live.engine.learn(PastRun("default", "ann", "default", "big", 16, HOUR, 600))

    assert ((early := live.at(1)).kept, early.wake_at, list(kept(live.at(1200)))) == ({}, NOW + 1200, ["big"])


def test_a_wait_counts_against_the_run_time_until_a_job_is_overdue():
    def first(waited):
        jobs = [job("long", limit=100 * HOUR, at=-waited), job("short", limit=600, at=-HOUR)]
        return list(per_job(Live(node("n"), jobs).at(0).bindings))

    assert (first(20 * HOUR), first(25 * HOUR)) == (["short"], ["long"])


@pytest.mark.parametrize("capability", [None, gpus(8)], ids=["kept room", "quota"])
def test_a_sweep_whose_jobs_run_one_at_a_time_lets_a_colleague_in(capability):
    sweep = {f"a{i}": job(f"a{i}", limit=HOUR, user="ann") for i in range(9)}
    live, order = Live(node("n"), queue("default", capability=capability), list(sweep.values())), []
    for hour in range(5):
        order += per_job(live.at(hour * HOUR).bindings)
        if hour == 1:
            live.put(sweep.setdefault("b", job("b", limit=HOUR, user="bo", at=1.5 * HOUR)))
        live.at((hour + 0.6) * HOUR)
        live.drop(sweep[order[-1]])

    assert "b" in order[:4]


def test_an_end_that_is_due_this_very_moment_does_not_lose_the_owner_its_room():
    live = Live(nodes(2), job("old", limit=9 * HOUR, on=["n0"], user="ann"), job("big", 2))
    for seconds in (1000, 1001):
        live.engine.learn(PastRun("default", "ann", "default", "old", 8, 9 * HOUR, seconds / 3))

    assert list(kept(live.engine.session(live.at(1).wake_at))) == ["big"]


@pytest.mark.parametrize("seed", range(3))
def test_with_true_limits_no_job_starts_later_than_the_time_that_was_kept_for_it(seed):
    draw = random.Random(seed)
    models = [node(f"n{i}", labels={names.GPU_MODEL: "AB"[i // 16]}) for i in range(24)]
    racks = [hyper_node(f"r{i}", 1, [f"n{4 * i + j}" for j in range(4)]) for i in range(6)]
    live = Live(models, racks, queue("a"), queue("b", capability=gpus(120)))
    events = [(i * 150 + draw.randrange(100), f"j{i}") for i in range(60)]
    jobs, promised, kept_to = {}, {}, 0
    while events:
        now, name = heapq.heappop(events)
        if name in jobs:
            objects, limit, size, user = jobs[name]
            live.drop(objects)
            live.engine.learn(PastRun("default", user, "a", name, size, limit, limit))
        else:
            pods, each = draw.choice([(1, 1), (1, 2), (1, 4), (1, 8), (2, 8), (3, 4), (4, 8), (7, 8)])
            rules = {"nodeSelector": draw.choice([{}, {names.GPU_MODEL: "A"}, {names.GPU_MODEL: "B"}])}
            spec = ONE_RACK if pods <= 4 and draw.random() < 0.5 else {}
            limit, user = draw.choice([300, 2000, 9000]) + draw.randrange(99), draw.choice("uvw")
            own = job(
                name, pods, gpus=each, limit=limit, at=now, user=user, queue=draw.choice("ab"), spec=spec, **rules
            )
            jobs[name] = own, limit, pods * each, user
            live.put(own)
        while live.engine.stale and not (events and events[0][0] == now):
            plan = live.at(now)
            assert not plan.evictions
            for started in per_job(plan.bindings):
                assert now <= promised.get(started, now), started
                kept_to += started in promised
                heapq.heappush(events, (now + jobs[started][1], started))
            for waiting, (_, start) in kept(plan).items():
                promised[waiting] = min(start, promised.get(waiting, start))
    assert kept_to >= 5
