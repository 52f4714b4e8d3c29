import pytest

from scheduler.engine.config import ConfigError, default_config
from scheduler.engine.job_cache.cache import MANY, RETELL_S, CacheCounts
from scheduler.engine.live import Engine
from tests.support.builders import (
    NOW,
    codes,
    config,
    flatten,
    gang,
    gpus,
    node,
    per_job,
    priority_class,
    queue,
    typed,
    why,
)
from tests.support.random_clusters import REQUIRED

#: The first few of a line, and the last.
LOOKED_AT = 4
NEAR_DB = {
    "podAffinity": {
        REQUIRED: [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "db"}}}]
    }
}


def put(engine, *objects):
    for document in flatten(objects):
        engine.put(typed(document))


def end(engine, job):
    for document in job:
        engine.drop(typed(document))


def backlog(count=40, conf=None, capability=None, **each):
    """An engine at rest, with `count` like jobs behind `running`, which fills the cluster."""
    engine, running = Engine(conf or default_config()), gang("running", gpus=8, on=["n"], queue="lab")
    put(engine, node("n"), queue("org"), queue("lab", parent="org", capability=capability), running)
    put(engine, [gang(f"j{i:03}", **{"gpus": 8, "queue": "lab"} | each) for i in range(count)])
    for _ in range(3):
        engine.session(NOW)
    return engine, running


def test_a_job_that_only_joins_the_line_wakes_no_other():
    engine, _ = backlog(capability=gpus(8))
    put(engine, gang("late", gpus=4, queue="lab"))

    plan = engine.session(NOW)

    assert engine.cache_counts == CacheCounts(skips=40)
    assert codes(plan, "late") == codes(plan, "j020") == ["QueueLimit", "NodesUnfit"]


def test_an_admission_wakes_no_job_that_is_admitted_already():
    engine, _ = backlog(needs={})
    put(engine, gang("late", gpus=4, queue="lab", needs={}))

    assert engine.session(NOW).phases == {"default/late": "Inqueue"}
    assert engine.cache_counts == CacheCounts(skips=39, wakeups=1), "one that has room kept is always looked at"


@pytest.mark.parametrize(("each", "owners"), [({"capability": gpus(8)}, 0), ({"needs": {}}, 1)], ids=["quota", "nodes"])
def test_freed_room_wakes_only_the_ends_of_a_line(each, owners):
    engine, running = backlog(**each)
    end(engine, running)

    plan = engine.session(NOW)

    assert per_job(plan.bindings) == {"j000": 1}
    assert engine.cache_counts == CacheCounts(skips=40 - LOOKED_AT - owners, wakeups=LOOKED_AT + owners)
    assert len(plan.reasons) == 39


def test_room_for_many_wakes_as_many_as_it_takes():
    engine, running = backlog(100, capability=gpus(8), gpus=1)
    end(engine, running)

    assert sorted(per_job(engine.session(NOW).bindings)) == [f"j{i:03}" for i in range(8)]
    assert engine.cache_counts.skips == 75


def test_a_parents_raised_limit_wakes_the_jobs_of_its_children():
    engine, _ = backlog()
    put(engine, queue("org", capability=gpus(8)), node("more", gpus=16))
    assert "queue org" in why(engine.session(NOW), "j020")

    put(engine, queue("org", capability=gpus(24)))

    assert sorted(per_job(engine.session(NOW).bindings)) == ["j000", "j001"]


def test_jobs_that_no_node_suits_all_wake_when_one_does():
    engine, _ = backlog(gpus=1, nodeSelector={"pool": "new"})
    put(engine, node("new", gpus=64, cpu=64, labels={"pool": "new"}))

    assert len(engine.session(NOW).bindings) == 40


def test_a_chance_that_comes_and_goes_between_the_ends_of_a_line_is_not_missed():
    engine, running = backlog(gpus=4, needs={}, affinity=NEAR_DB, conf=config())
    end(engine, running)
    put(engine, gang("j010x", gpus=4, needs={}, queue="lab", labels={"app": "db"}))
    put(engine, gang("j020x", gpus=4, needs={}, queue="lab"))

    assert sorted(per_job(engine.session(NOW).bindings)) == ["j010x", "j011"]


def test_room_that_is_let_go_between_the_ends_of_a_line_is_not_missed():
    only_n = {"gpus": 8, "needs": {}, "queue": "lab", "nodeSelector": {"kubernetes.io/hostname": "n"}}
    by_age = config(plugins=[{"name": "gang", "enableJobOrder": False}, "predicates"])
    engine, _ = backlog(**only_n, conf=by_age)
    put(engine, gang("running", gpus=8, on=["n"], queue="lab", leaving=True), node("other"))
    holder = gang("j010x", gpus=8, needs={}, queue="lab", status={"nominatedNodeName": "n"})
    holder[0]["status"]["phase"] = "Inqueue"
    put(engine, holder, gang("j020x", **only_n, cpu=2))

    plan = engine.session(NOW)

    assert per_job(plan.bindings) == {"j010x": 1}
    assert codes(plan, "j011") == ["RoomBeingFreed"]


def test_the_one_job_of_a_line_that_could_evict_is_not_missed():
    engine, _ = backlog(needs={}, priority="high", affinity=NEAR_DB)
    put(engine, gang("j020", gpus=8, needs={}, queue="lab", priority="high", affinity=NEAR_DB, labels={"app": "db"})[1])
    engine.session(NOW)

    put(engine, priority_class("high", 10))

    assert codes(engine.session(NOW), "j020") == ["RoomBeingFreed"]


def test_a_gang_that_only_a_try_rules_out_is_never_skipped():
    engine, _ = backlog(5, replicas=2, gpus=None, affinity=NEAR_DB)
    put(engine, gang("late", gpus=4, queue="lab", needs={}))

    engine.session(NOW)

    assert engine.cache_counts == CacheCounts(wakeups=5)


def test_the_watchdog_looks_at_every_job_in_its_time():
    engine, _ = backlog(conf=config(unschedulableJobCache={"maxSkipDuration": "1m"}))
    engine.session(NOW + 59)
    assert engine.cache_counts == CacheCounts(skips=40)

    engine.session(NOW + 60)

    assert engine.cache_counts == CacheCounts(expiries=40)


def test_new_numbers_reach_a_long_line_a_little_later():
    engine, _ = backlog(MANY + 1, capability=gpus(8))
    put(engine, node("n", gpus=9), queue("lab", parent="org", capability=gpus(9)))
    assert "limit 8" in why(engine.session(NOW), "j050")
    assert engine.session(NOW).wake_at == NOW + RETELL_S

    assert "limit 9" in why(engine.session(NOW + RETELL_S), "j050")


def test_it_can_be_switched_off():
    engine, _ = backlog(conf=config(unschedulableJobCache={"enabled": False}))

    assert engine.cache_counts == CacheCounts()


def test_it_keeps_nothing_of_jobs_that_have_gone():
    engine, _ = backlog()
    for i in range(40):
        end(engine, gang(f"j{i:03}"))

    assert engine.session(NOW).reasons == {}
    assert engine.cache_counts == CacheCounts()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"maxSkipDuration": "0s"}, "1s or more"),
        ({"enable": False}, "enabled"),
        (False, "^unschedulableJobCache: expected keys"),
    ],
)
def test_a_bad_setting_refuses_the_config(given, message):
    with pytest.raises(ConfigError, match=message):
        config(unschedulableJobCache=given)
