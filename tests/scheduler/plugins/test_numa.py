import pytest

from scheduler.engine.schedule import schedule
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from tests.support.builders import NOW, cluster, config, flatten, gang, node, placed, pod, priority_class, typed, why

USING = config(plugins=["gang", "numa-aware"])


def machine(name, policy, free="0-7", seen=None, manager="static", reserved=None):
    spec = {
        "policies": {"CPUManagerPolicy": manager, "TopologyManagerPolicy": policy},
        "numares": {"cpu": {"allocatable": free}},
        "resReserved": {"cpu": reserved},
        "cpuDetail": {str(cpu): {"numa": cpu // 4} for cpu in range(8)},
        "podAllocations": [
            {"uid": f"uid-{pod}", "containerAllocations": [{"allocations": {"cpu": cpus}}]}
            for pod, cpus in (seen or {}).items()
        ],
    }
    return [
        node(name),
        {
            "apiVersion": "nodeinfo.volcano.sh/v1alpha1",
            "kind": "Numatopology",
            "metadata": {"name": name},
            "spec": spec,
        },
    ]


def guaranteed(cpu, policy=None, chosen=None):
    annotations = {"volcano.sh/numa-topology-policy": policy, "pumice.dev/numa-cpus": chosen}
    return {"container": {"resources": {"limits": {"cpu": cpu, "memory": "1Gi"}}}, "annotations": annotations}


@pytest.mark.parametrize(
    ("policy", "free", "cpu", "fits"),
    [
        ("single-numa-node", "2-5", 2, True),
        ("single-numa-node", "2-5", 3, False),
        ("single-numa-node", "2-5", "2500m", True),
        ("restricted", "2-5", 3, False),
        ("restricted", "1-6", 5, True),
        ("best-effort", "2-5", 4, True),
        ("best-effort", "2-5", 5, False),
        ("none", "2-5", 2**40, False),
    ],
)
def test_a_static_node_judges_every_guaranteed_pod_by_its_policy(policy, free, cpu, fits):
    assert (
        bool(schedule(cluster(machine("n", policy, free), gang("j", **guaranteed(cpu))), USING, NOW).bindings) == fits
    )


def test_a_pod_with_a_policy_needs_that_policy_and_prefers_fewer_numa_nodes():
    fleet = [machine("a", "restricted"), machine("b", "best-effort", manager="none"), node("c")]
    job = gang("j", **guaranteed(3, "best-effort"))

    assert "3 without the NUMA policy best-effort" in why(schedule(cluster(fleet, job), USING, NOW), "j")
    fleet += [machine("d", "best-effort", "2-5"), machine("e", "best-effort", "0-2")]
    assert placed(schedule(cluster(fleet, job), USING, NOW)) == {"j-0": "e"}


def test_choices_are_deducted_within_a_session_and_rolled_back_with_a_gang():
    jobs = [gang("first", 3, **guaranteed(3)), gang("second", 3, minimum=1, **guaranteed(3))]

    plan = schedule(cluster(machine("n", "single-numa-node"), jobs), USING, NOW)

    assert [(each.name, each.grants[0].annotations(NOW)) for each in plan.bindings] == [
        ("second-0", {"pumice.dev/numa-cpus": "0,1,2"}),
        ("second-1", {"pumice.dev/numa-cpus": "4,5,6"}),
    ]


def test_choices_count_after_a_restart_until_all_their_pods_show():
    running = [pod("a", on="n", **guaranteed(2, chosen="0,1")), pod("b", on="n", **guaranteed(2, chosen="4,5"))]
    state = cluster(machine("n", "single-numa-node", "0-3,6,7", seen={"a": "4-5"}), running, gang("j", **guaranteed(4)))
    assert not schedule(state, USING, NOW).bindings

    state.put(typed(machine("n", "single-numa-node", "0-3", seen={"a": "4-5", "b": "6-7"})[1]))

    assert placed(schedule(state, USING, NOW)) == {"j-0": "n"}


def test_a_garbled_topology_is_set_aside_by_name():
    state = cluster(machine("n", "restricted", "0-99999999"))

    assert "write it like 0,2-4" in state.set_aside["Numatopology", "n"]


@pytest.mark.parametrize(("reserved", "pods"), [(None, 2), ("500m", 1), ("4", 1), ("5", 0)])
def test_reserved_cpus_are_not_free_although_the_exporter_lists_them(reserved, pods):
    state = cluster(machine("n", "single-numa-node", reserved=reserved), gang("j", 2, minimum=1, **guaranteed(4)))

    assert len(schedule(state, USING, NOW).bindings) == pods


def split(*ranks):
    """Each NUMA node has one pod of two CPUs, and a job waits for three."""
    classes = [priority_class(name, value) for name, value in (("low", 1), ("mid", 2), ("high", 3))]
    running = [gang(name, on=["n"], priority=rank, **guaranteed(2)) for name, rank in zip("ab", ranks, strict=True)]
    host = machine("n", "single-numa-node", "2,3,6,7", seen={"a-0": "0,1", "b-0": "4,5"})
    return [classes, host, running, gang("j", priority="high", **guaranteed(3, "single-numa-node"))]


@pytest.mark.parametrize("action", ["preempt", "gangpreempt"])
@pytest.mark.parametrize(("ranks", "victims"), [(("mid", "low"), ["b-0"]), (("high", "high"), [])])
def test_eviction_makes_one_numa_node_whole(action, ranks, victims):
    using = config(f"enqueue, allocate, {action}", ["priority", "numa-aware"])

    assert [each.name for each in schedule(cluster(split(*ranks)), using, NOW).evictions] == victims


def test_nobody_else_goes_while_the_exporter_still_lists_a_deleted_victim():
    state, using = cluster(split("mid", "low")), config("enqueue, allocate, gangpreempt", ["priority", "numa-aware"])
    victim = typed(pod("b-0", group="b", on="n", leaving=True, **guaranteed(2)))
    state.put(victim)
    state.drop(victim)

    plan = schedule(state, using, NOW)

    assert not (plan.evictions or plan.bindings)


def test_waiting_and_a_new_node_are_the_ways_to_a_whole_numa_node():
    found = explain(World(map(typed, flatten(split("mid", "low"))), USING, NOW), "default/j").remedies

    assert sorted(each.steps[0].code for each in found) == ["AddNodes", "WaitForJobs"]


def test_a_pod_shows_by_its_name_whatever_uid_is_listed():
    host = machine("n", "single-numa-node", "0-3", seen={"other": "4-5"})
    host[1]["spec"]["podAllocations"][0] |= {"name": "a", "namespace": "default"}
    state = cluster(host, pod("a", on="n", **guaranteed(2, chosen="0,1")), gang("j", **guaranteed(4)))

    assert placed(schedule(state, USING, NOW)) == {"j-0": "n"}
