"""A gang whose pods do not come up, under the built-in config."""

import pytest

from controlplane.runtime.reporting.statuses import group_status
from scheduler.engine.config import default_config
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from tests.support.builders import NOW, budget, codes, flatten, gang, gpus, node, nodes, per_job, pod, queue, typed, why
from tests.support.live import Live, since
from tests.support.mixed_gpus import made_by


def stalled(name="stuck", on="n0", at=0, **more):
    return since(NOW + at, gang(name, 2, gpus=4, on=[on, on], phase="Pending", age=30, **more))


def remade(live, attempt, on=None, at=0):
    for i in range(2):
        made = since(NOW + at, pod(f"stuck-{i}", group="stuck", gpus=4, on=on, phase="Pending"))
        live.put(made | {"metadata": made["metadata"] | {"uid": f"{attempt}-{i}"}})


def test_it_keeps_its_room_while_nobody_could_use_it():
    others = [gang("huge", 2, gpus=8), gang("elsewhere", gpus=1, nodeSelector={"no": "such"})]

    assert Live(node("n0"), stalled(), others).at(9999).evictions == []


def test_it_makes_way_after_half_an_hour_and_pauses_for_longer_each_time():
    live = Live(node("n0"), stalled(), waiting := gang("next", gpus=8))
    assert live.at(1).wake_at == NOW + 1800

    assert {(each.job, each.reason) for each in live.at(1800).evictions} == {("default/stuck", "NeverReady")}
    remade(live, 1)
    plan = live.at(1801)
    assert (per_job(plan.bindings), codes(plan, "stuck")[0]) == ({"next": 1}, "BackingOff")

    live.drop(waiting)
    assert live.at(1859).bindings == []
    assert per_job(live.at(1860).bindings) == {"stuck": 2}

    remade(live, 1, on="n0", at=1860)
    live.put(gang("later", gpus=8))
    assert per_job(live.at(3660).evictions) == {"stuck": 2}
    remade(live, 2)
    assert "in 2 attempts" in why(live.at(3661), "stuck")
    assert live.engine.state.jobs["default/stuck"].setback.until == NOW + 3660 + 120


def test_the_pause_outlasts_a_restart():
    group, *_ = objects = stalled()
    live = Live(node("n0"), objects, gang("next", gpus=8))
    live.at(1800)
    status = group_status(typed(group), live.engine.changes().jobs["default/stuck"], None, NOW + 1800)

    again = Live(node("n0"), group | {"status": status})
    remade(again, 1)

    assert codes(again.at(1830), "stuck") == ["BackingOff"]
    assert per_job(again.at(1860).bindings) == {"stuck": 2}


def test_it_also_gives_up_quota_and_no_more_gangs_go_than_are_needed():
    lab = [queue("lab", capability=gpus(16)), stalled(queue="lab"), stalled("newer", "n1", 5, queue="lab")]

    assert per_job(Live(nodes(3), lab, gang("next", gpus=8, queue="lab")).at(2000).evictions) == {"stuck": 2}


def test_a_running_gang_is_not_taken_for_one():
    live = Live(node("n0"), since(NOW, gang("well", gpus=8, on=["n0"])), gang("next", gpus=8))

    assert live.at(9999).evictions == []


def test_when_many_users_pods_stall_on_many_nodes_nobody_is_evicted():
    def evicted(users):
        gangs = [stalled(f"s{i}", f"n{i}", spec={"meta": made_by(user)}) for i, user in enumerate(users)]
        return len(Live(nodes(3), gangs, gang("next", gpus=8)).at(2000).evictions)

    assert (evicted("abc"), evicted("aaa")) == (0, 2)


@pytest.mark.parametrize(("waiting", "start"), [("ContainerCreating", None), ("ImagePullBackOff", NOW + 1800)])
def test_a_forecast_counts_on_the_room_only_of_a_gang_that_is_in_trouble(waiting, start):
    objects = stalled()
    for each in objects[1:]:
        each["status"]["containerStatuses"] = [{"name": "main", "state": {"waiting": {"reason": waiting}}}]
    world = World(map(typed, flatten([node("n0"), objects, gang("next", gpus=8)])), default_config(), NOW)

    assert expected_start(world, "default/next").likely == start
    assert world.state.jobs["default/stuck"].running == 0
    world.now += 1800
    assert per_job(world.settle().evictions) == {"stuck": 2}


def test_a_disruption_budget_does_not_keep_its_room():
    live = Live(node("n0"), stalled(labels={"app": "a"}), budget("all", 0, healthy=2, app="a"), gang("next", gpus=8))

    assert per_job(live.at(1800).evictions) == {"stuck": 2}
