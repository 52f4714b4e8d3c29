"""A gang that has lost pods, under the built-in config."""

import pytest

from controlplane.runtime.reporting.statuses import group_status
from scheduler.manifests import names
from scheduler.manifests.codec import plain
from scheduler.manifests.volcano.batch import JobStatus
from scheduler.workloads.ledger import JobLedger, Rejections, with_ledger
from tests.support.builders import (
    NOW,
    budget,
    codes,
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
    why,
)
from tests.support.live import Live, since, stamp


def ring(**more):
    """A group and two pods. It runs on n0 and n1."""
    return since(NOW - 9999, gang("ring", 2, gpus=8, on=["n0", "n1"], **more))


def successor(name="ring-1", **more):
    made = pod(name, group="ring", gpus=8, **more)
    made["metadata"] |= {"uid": "new", "creationTimestamp": stamp(NOW)}
    return made


def broken(*others, **more):
    """Its second pod was deleted, and the successor has no node to go to."""
    live = Live(node("n0"), node("n1", unschedulable=True), ring(**more), *others)
    live.put(successor())
    return live


def test_a_job_says_at_once_that_its_node_is_not_ready_and_stops_when_it_is_back():
    live = Live(nodes(3), ring())
    assert live.at(0).reasons == {}

    live.put(node("n1", ready=False))
    assert why(live.at(1), "ring").startswith("Pod ring-1 is on node n1, which is not ready.")

    live.put(node("n1"))
    assert live.at(2).reasons == {}


def test_it_gets_what_it_lacks_before_an_older_job_of_a_higher_priority():
    live = broken(
        priority_class("high", 9), queue("other", priority=5), gang("x", gpus=8, queue="other", priority="high")
    )
    live.at(0)

    live.put(node("n1"))

    assert placed(live.at(1)) == {"ring-1": "n1"}


def test_the_room_of_a_deleted_pod_is_kept_for_a_moment_for_its_successor():
    live = Live(nodes(2), objects := ring(), gang("filler", gpus=8))
    live.at(0)

    live.drop(objects[2])
    plan = live.at(1)

    assert (plan.bindings, plan.wake_at) == ([], NOW + 11)
    assert "kept for a moment" in why(plan, "filler")
    assert placed(live.at(11)) == {"filler-0": "n1"}


def test_it_may_evict_as_when_it_started():
    shares = [queue("lab", deserved=gpus(16)), node("n2"), gang("borrower", gpus=8, on=["n2"])]

    assert per_job(broken(shares, queue="lab").at(0).evictions) == {"borrower": 1}


@pytest.mark.parametrize(
    ("set_to", "timeout"), [({}, 300), ({names.REPAIR_TIMEOUT: "20s"}, 20), ({names.REPAIR_TIMEOUT: "soon"}, 300)]
)
def test_it_is_released_after_the_timeout_of_its_queues_parent(set_to, timeout):
    live = broken(queue("top", annotations=set_to), queue("lab", parent="top"), queue="lab")

    first = live.at(0)

    assert (set(codes(first, "ring")), first.wake_at) == ({"GangBroken", "NodesUnfit"}, NOW + timeout)
    assert live.at(timeout - 1).evictions == []
    assert [(each.name, each.reason) for each in live.at(timeout).evictions] == [("ring-0", "GangBroken")]


def test_an_eviction_says_what_its_pod_held_and_since_when():
    group, first, second = ring()
    first["status"]["startTime"] = stamp(NOW - 500)
    live = Live(node("n0"), node("n1", unschedulable=True), group, first, second)
    live.put(successor())
    live.at(0)

    assert [(each.thousandths, each.started) for each in live.at(300).evictions] == [(8000, NOW - 500)]


def test_a_restart_does_not_reset_the_clock():
    group, first, _ = ring()
    told = {"type": "Unschedulable", "status": "True", "lastTransitionTime": stamp(NOW - 290)}
    live = Live(node("n0"), group | {"status": {"phase": "Unknown", "conditions": [told]}}, first, successor())

    assert live.at(0).wake_at == NOW + 10
    assert per_job(live.at(10).evictions) == {"ring": 1}


def test_nor_does_it_forget_a_lost_pod_that_has_no_successor():
    group, first, second = objects = ring()
    live = Live(nodes(2), objects)
    live.drop(second)
    live.at(0)
    status = group_status(typed(group), live.engine.changes().jobs["default/ring"], None, NOW)

    again = Live(nodes(2), group | {"status": status}, first)

    assert codes(again.at(299), "ring")[0] == "GangBroken"
    assert per_job(again.at(300).evictions) == {"ring": 1}


def test_a_failed_pods_successor_is_waited_for_no_longer():
    group, first, second = ring()
    live = Live(node("n0"), group, first, second | {"status": {"phase": "Failed"}}, successor("ring-2"))

    assert live.at(299).evictions == []
    assert per_job(live.at(300).evictions) == {"ring": 1}


def test_a_spare_pod_that_has_long_waited_does_not_shorten_the_time_for_repair():
    group, first, second = ring()
    end = {"name": "main", "state": {"terminated": {"exitCode": 1, "finishedAt": stamp(NOW)}}}
    failed = second | {"status": {"phase": "Failed", "containerStatuses": [end]}}
    live = Live(node("n0"), group, first, failed, since(NOW - 9999, successor("ring-2")))

    assert live.at(299).evictions == []
    assert per_job(live.at(300).evictions) == {"ring": 1}


def test_a_lost_pod_without_a_successor_releases_the_rest():
    live = Live(nodes(3), ring())
    live.put(node("n1", ready=False), pod("ring-1", group="ring", gpus=8, on="n1", leaving=True))

    assert {"NodeNotReady", "GangBroken"} <= set(codes(live.at(0), "ring"))
    assert per_job(live.at(300).evictions) == {"ring": 1}


def test_a_deleted_job_does_not_wait_because_a_dead_node_keeps_its_pod():
    live = Live(node("n0"), node("n1", ready=False), pod("ring-1", group="ring", gpus=8, on="n1", leaving=True))

    live.at(0)

    assert live.engine.changes().jobs["default/ring"].reasons == ()


def is_left_alone(live):
    return not (live.at(0).evictions or live.at(9999).evictions)


def test_a_gang_that_is_finishing_is_left_alone():
    live = Live(nodes(2), objects := ring())
    live.put(objects[2] | {"status": {"phase": "Succeeded"}})
    live.drop(objects[2])

    assert is_left_alone(live)


def test_so_is_a_service():
    live, (_, first, _) = broken(), ring()
    first["metadata"]["ownerReferences"] = [{"kind": "ReplicaSet", "name": "web", "uid": "u", "controller": True}]
    live.put(first)

    assert is_left_alone(live)


def test_and_the_gangs_of_a_queue_that_says_so():
    assert is_left_alone(broken(queue("lab", annotations={names.REPAIR_TIMEOUT: "0"}), queue="lab"))


def test_nothing_is_released_while_many_nodes_are_not_ready():
    live = broken([node(f"far{i}", ready=False) for i in range(2)])

    assert is_left_alone(live)
    live.drop(node("far0"))
    assert per_job(live.at(10000).evictions) == {"ring": 1}


def growing(*others):
    """Its minimum is raised to three, and there is no node for the third pod."""
    live = Live(nodes(2), objects := ring(), *others)
    live.at(0)
    group = objects[0] | {"spec": objects[0]["spec"] | {"minMember": 3}}
    live.put(group, successor("ring-2"))
    return live, [group, *objects[1:], successor("ring-2")]


def test_a_gang_whose_minimum_was_raised_keeps_running_across_a_restart():
    live, (group, *pods) = growing()
    assert is_left_alone(live)
    status = group_status(typed(group), live.engine.changes().jobs["default/ring"], None, NOW)

    again = Live(nodes(2), group | {"status": status}, pods)

    assert "GangBroken" not in codes(again.at(0), "ring")
    assert is_left_alone(again)


def test_raising_the_minimum_does_not_jump_the_line():
    live, _ = growing(priority_class("high", 9), since(NOW, gang("x", gpus=8, priority="high", queue="other")))
    live.put(queue("other", priority=5), node("n2"))

    assert placed(live.at(1)) == {"x-0": "n2"}


def test_once_it_has_grown_the_new_minimum_counts():
    live, _ = growing()
    live.put(node("n2"))
    assert placed(live.at(1)) == {"ring-2": "n2"}
    live.put(third := successor("ring-2", on="n2"))
    live.at(2)

    live.drop(third)
    live.at(3)

    assert per_job(live.at(303).evictions) == {"ring": 2}


@pytest.mark.parametrize("shield", [{"app": "ring"}, {names.COOLDOWN_TIME: "999h"}])
def test_its_owners_shields_do_not_keep_it_from_being_released(shield):
    live = broken(budget("all", 0, healthy=2, app="ring"), labels=shield)
    live.at(0)

    assert per_job(live.at(300).evictions) == {"ring": 1}


def test_a_critical_pod_stays_all_the_same():
    assert is_left_alone(broken(priority_class("system-node-critical", 9), priority="system-node-critical"))


def rejected(times, *others):
    """A Volcano Job that runs on n0, and whose other pod has been made again after n1 rejected it."""
    status = with_ledger(JobStatus(), JobLedger(failed_on=("n1",), rejections=Rejections(times, int(NOW), ("n1",))))
    job = volcano_job("ring", 2, gpus=8) | {"status": plain(status)}
    job["metadata"]["uid"] = "u"
    group, first, second = since(NOW - 9999, gang("ring-u", 2, gpus=8, on=["n0"]))
    return Live(nodes(2), job, group | {"status": {"phase": "Running"}}, first, second, *others), first


def test_a_node_that_rejected_a_pod_once_gets_its_successor_if_no_other_has_room():
    assert placed(rejected(1)[0].at(0)) == {"ring-u-1": "n1"}


@pytest.mark.parametrize(("times", "pause"), [(2, 60), (3, 120), (30, 3600)])
def test_one_that_did_so_again_is_avoided_until_after_the_gang_is_released(times, pause):
    live, first = rejected(times)
    assert "1 avoided for a while after rejecting its pods" in why(live.at(0), "ring-u")

    assert [each.name for each in live.at(300).evictions] == ["ring-u-0"]
    live.drop(first)
    live.put(pod("ring-u-0", group="ring-u", gpus=8))

    assert (live.at(301).bindings, live.at(299 + pause).bindings) == ([], [])
    assert per_job(live.at(300 + pause).bindings) == {"ring-u": 2}


def test_another_node_repairs_it_meanwhile():
    assert placed(rejected(2, node("n2"))[0].at(0)) == {"ring-u-1": "n2"}


@pytest.mark.parametrize("stops", [True, False])
def test_an_evicted_batch_jobs_next_run_waits_for_the_last_to_stop_or_use_up_its_grace(stops):
    old = pod("old", group="j", gpus=8, on="n0", annotations={names.EVICTED_AT: str(int(NOW))})
    old["metadata"]["deletionTimestamp"] = stamp(NOW + 30)
    live = Live(nodes(3), gang("j", 2, gpus=8), old)

    plan = live.at(0)
    assert (plan.bindings, codes(plan, "j")[0], plan.wake_at) == ([], "LastRunStopping", NOW + 30)

    if stops:
        live.drop(old)
    assert per_job(live.at(1 if stops else 30).bindings) == {"j": 2}
