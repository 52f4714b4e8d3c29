import pytest

from scheduler.engine.live import Engine
from tests.support.builders import GPU, NOW, config, flatten, gang, group, node, pod, queue, typed


@pytest.fixture
def engine():
    engine = Engine(config())
    put(engine, queue("default"), node("n"))
    return engine


def put(engine, *objects):
    for document in flatten(objects):
        engine.put(typed(document))


def test_a_binding_counts_until_the_watch_agrees(engine):
    put(engine, gang("j", gpus=8))
    assert len(engine.session(NOW).bindings) == 1

    put(engine, gang("j", gpus=8), gang("next", gpus=8, needs={}))  # as the watch still has it

    assert engine.session(NOW).bindings == []
    assert engine.changes().jobs["default/j"].phase == "Inqueue"  # until its bind has landed


def test_the_watch_confirming_our_own_writes_wakes_nothing(engine):
    put(engine, gang("j", gpus=8))
    engine.session(NOW)

    put(engine, gang("j", gpus=8, on=["n"]), node("n"), queue("default"))

    assert not engine.stale
    report = engine.changes().jobs["default/j"]
    assert (report.phase, report.running) == ("Running", 1)


def test_a_failed_bind_is_placed_again(engine):
    put(engine, gang("j", 2, gpus=4))
    failed = engine.session(NOW).bindings[1]

    engine.forget_binding(failed)

    assert engine.stale
    assert engine.changes().jobs["default/j"].phase == "Inqueue"
    assert engine.session(NOW).bindings == [failed]


def test_a_pod_made_again_under_the_same_name_is_a_new_pod(engine):
    put(engine, gang("j", gpus=8))
    engine.session(NOW)
    again = pod("j-0", group="j", gpus=8)
    again["metadata"]["uid"] = "another"

    put(engine, again)

    assert [binding.uid for binding in engine.session(NOW).bindings] == ["another"]


def test_changes_tell_only_of_what_differs(engine):
    put(engine, gang("j", gpus=2), gang("big", gpus=8))
    engine.session(NOW)

    changes = engine.changes()

    assert changes.nodes["n"].allocated[GPU] == changes.queues["default"].allocated[GPU] == 8
    assert changes.jobs["default/j"].waiting_pods == ("j-0",)
    engine.session(NOW)
    engine.changes()
    engine.session(NOW)
    assert not engine.changes()


def test_what_is_deleted_is_reported_gone_and_leaves_nothing_behind(engine):
    objects = gang("j", gpus=2, on=["n"])
    put(engine, objects)
    engine.changes()

    for document in (node("n"), queue("default"), *objects):
        engine.drop(typed(document))
    changes = engine.changes()

    assert (changes.jobs, changes.nodes, changes.queues) == ({"default/j": None}, {"n": None}, {"default": None})
    assert not (engine.state.jobs or engine.state.tasks or engine.state.nodes.records)


def test_an_unreadable_object_counts_again_once_it_is_mended(engine):
    put(engine, group("j", needs={"cpu": "lots"}), pod("p", group="j"))
    assert engine.session(NOW).bindings == []
    assert "spec.minResources.cpu" in engine.state.set_aside["PodGroup", "default/j"]

    put(engine, group("j"))

    assert len(engine.session(NOW).bindings) == 1
    assert not engine.state.set_aside


def test_a_gang_whose_last_bind_keeps_failing_is_released(engine):
    put(engine, gang("j", 2, gpus=4))
    for second in range(3):
        refused = engine.session(NOW + second).bindings[-1]
        put(engine, group("j", minimum=2, phase=engine.changes().jobs["default/j"].phase))
        engine.forget_binding(refused)

    plan = engine.session(NOW + 60)

    assert (plan.bindings, [eviction.name for eviction in plan.evictions]) == ([], ["j-0"])


def test_the_root_queue_may_have_the_whole_cluster(engine):
    put(engine, queue("root"), queue("oncall", guarantee={GPU: 3}))

    limits = {name: report.limit[GPU] for name, report in engine.changes().queues.items()}

    assert limits == {"root": 8, "oncall": 8, "default": 5}


def test_a_bound_pod_that_becomes_unreadable_keeps_its_room(engine):
    put(engine, gang("old", gpus=8, on=["n"]))

    put(engine, pod("old-0", group="old", on="n", tolerations="garbled"), gang("j", gpus=8, needs={}))

    assert engine.session(NOW).bindings == []
