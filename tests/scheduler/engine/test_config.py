import pytest

from scheduler.engine.config import ConfigError, default_config, parse_config
from scheduler.engine.schedule import schedule
from tests.support.builders import NOW, cluster, config, gang, node, per_job


def with_plugin(**plugin):
    return {"actions": "allocate", "tiers": [{"plugins": [plugin]}]}


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ("allocate", "expected a mapping"),
        ({"tiers": []}, "actions: none is given"),
        ({"actions": "alocate"}, "unknown action 'alocate'; did you mean 'allocate'"),
        ({"actions": "allocate", "tier": []}, "unknown key 'tier'; did you mean 'tiers'"),
        ({"actions": "allocate", "tiers": {}}, "tiers: expected a list"),
        ({"actions": "allocate", "tiers": [{"plugins": ["gang"]}]}, r"tiers\[0\].plugins\[0\]: expected keys"),
        ({"actions": "allocate", "tiers": [{"plugins": [{"name": "gang"}] * 2}]}, "gang is listed twice"),
        ({"actions": "allocate", "configurations": [{"name": "allocate", "arguments": {"x": 1}}]}, "action allocate"),
        (with_plugin(name="gangs"), r"tiers\[0\].plugins\[0\]: name: unknown plugin 'gangs'"),
        (with_plugin(name="gang", enablePreemtable=False), "did you mean 'enablePreemptable'"),
        (with_plugin(name="gang", enableJobOrder="no way"), "expected true or false"),
        (with_plugin(name="gang", arguments={"size": 1}), "plugin gang: unknown argument 'size'; it takes none"),
        (with_plugin(name="binpack", arguments={"binpack.weight": "heavy"}), "binpack.weight: expected a number"),
        (with_plugin(name="binpack", arguments={"binpack.weight": float("nan")}), "binpack.weight: expected a number"),
        (with_plugin(name="overcommit", arguments={"overcommit-factor": 0.5}), "at least 1"),
    ],
)
def test_a_bad_config_is_refused_by_place_and_cause(document, message):
    with pytest.raises(ConfigError, match=message):
        parse_config(document)


def with_configurations(*entries):
    return {"actions": "allocate, preempt", "configurations": list(entries)}


@pytest.mark.parametrize(
    ("document", "said"),
    [
        (with_plugin(name="gang", enabledSubJobReady=False), "plugin gang: enabledSubJobReady does nothing"),
        (with_plugin(name="proportion", enableHierarchy=True), "plugin proportion: enableHierarchy does nothing"),
        (with_plugin(name="binpack", arguments={"binpack.resources.x": 1}), "also listed in binpack.resources"),
        (with_plugin(name="predicates", arguments={"predicate.resources.a/gpu.cpu": 4}), "a/gpu.cpu does nothing"),
        (with_plugin(name="fairshare", arguments={"fairshare.persistState": False}), "always saved"),
        (
            with_plugin(
                name="rescheduling",
                arguments={"strategies": [{"name": "lowNodeUtilization", "params": {"thresholds": {"pods": 5}}}]},
            ),
            "strategies[0]: params: thresholds: pods does nothing",
        ),
        (
            with_configurations({"name": "preempt", "arguments": {"minCandidateNodesAbsolute": 1}}),
            "action preempt: min",
        ),
        (with_configurations({"name": "reclaim"}), "not among the actions"),
        (with_configurations({"name": "preempt"}, {"name": "preempt"}), "configurations[1]: preempt does nothing"),
        ({"actions": "allocate", "metrics": {"interval": "5s"}}, "metrics does nothing"),
    ],
)
def test_what_does_nothing_is_reported_once(document, said):
    [sentence] = parse_config(document).inert

    assert said in sentence


def test_what_is_heeded_is_not_reported():
    assert default_config().inert == ()
    assert parse_config(with_plugin(name="gang", enablePreemptable=False, enableJobStarving=False)).inert == ()


def test_numbers_and_booleans_may_be_quoted():
    loaded = parse_config(
        with_plugin(name="overcommit", enableJobEnqueued="false", arguments={"overcommit-factor": "2"})
    )

    assert loaded.plugins[0].settings == 2
    assert loaded.plugins[0].hooks == ()


def test_a_switch_turns_off_one_hook():
    state = cluster(node("n", gpus=8), gang("train", 3, gpus=4))

    plan = schedule(state, config(plugins=[{"name": "gang", "enableJobReady": False}]), NOW)

    assert per_job(plan.bindings) == {"train": 2}
