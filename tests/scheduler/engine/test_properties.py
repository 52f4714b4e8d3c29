"""What holds on any cluster. The sums here are made from the manifests, not from the engine's state."""

import random
from collections import Counter, defaultdict

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.framework.memo import Memo
from scheduler.framework.nodes import placer
from scheduler.manifests.amounts import parse_amounts, pod_request
from scheduler.manifests.kubernetes.node import Node
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.volcano.scheduling import PodGroup, Queue
from tests.support.builders import GPU, NOW, USUAL_PLUGINS, cluster, config, gang, node, pod, typed
from tests.support.random_clusters import random_cluster

GROUP = "scheduling.k8s.io/group-name"
CONFIGS = [config(), default_config(), config("allocate, backfill", ["gang", "predicates", "capacity", "binpack"])]
SEEDS = range(150)


def of_type(documents, wanted):
    return {obj.metadata.name: obj for obj in map(typed, documents) if isinstance(obj, wanted)}


def request(pod):
    return Counter(pod_request(pod.spec) | {"pods": 1})


@pytest.mark.parametrize("seed", SEEDS)
def test_no_node_gang_or_queue_is_broken_and_whoever_waits_is_told_why(seed):
    documents = random_cluster(seed)
    pods, groups = of_type(documents, Pod), of_type(documents, PodGroup)

    plan = schedule(cluster(documents), CONFIGS[seed % len(CONFIGS)], NOW)

    on_node, in_group, in_queue = defaultdict(list), defaultdict(list), defaultdict(Counter)
    for binding in plan.bindings:
        bound = pods.pop(binding.name)
        on_node[binding.node].append(bound)
        in_group[bound.metadata.annotations[GROUP]].append(bound)
        in_queue[groups[bound.metadata.annotations[GROUP]].spec.queue] += request(bound)
    for name, host in of_type(documents, Node).items():
        new = sum(map(request, on_node[name]), Counter())
        old = sum((request(each) for each in pods.values() if each.spec.node_name == name), Counter())
        has = parse_amounts(host.status.allocatable, "")
        assert all(new[resource] + old[resource] <= has[resource] for resource in new)
        assert sum(bool(each.spec.containers[0].ports) for each in on_node[name]) <= 1
        for each in on_node[name]:
            assert host.ready
            assert each.spec.node_selector.items() <= host.metadata.labels.items()
            assert each.spec.tolerations or not (host.spec.taints or host.spec.unschedulable)
    for name, members in in_group.items():
        roles = Counter(each.metadata.annotations["volcano.sh/task-spec"] for each in members)
        assert len(members) >= groups[name].spec.min_member
        assert roles >= Counter(groups[name].spec.min_task_member)
        for policy in groups[name].spec.sub_group_policy:
            pairs = Counter(each.metadata.labels["pair"] for each in members if each.metadata.labels["role"] == "work")
            assert set(pairs.values()) <= {2}
            assert len(pairs) >= policy.min_sub_groups
    for name, each in of_type(documents, Queue).items():
        assert all(in_queue[name][key] <= most for key, most in parse_amounts(each.spec.capability, "").items())
    for waiting in pods.values():
        if not waiting.spec.node_name:
            assert plan.reasons[f"default/{waiting.metadata.annotations[GROUP]}"][0].message


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_the_plan_depends_on_the_objects_alone(seed):
    documents, using = random_cluster(seed), CONFIGS[seed % len(CONFIGS)]
    expected = schedule(cluster(documents), using, NOW)

    # The same objects, reached from another cluster by events in a random order, with a memo from before.
    earlier, memo = random_cluster(seed + 1000), Memo()
    state = cluster(earlier)
    schedule(state, using, NOW, memo)
    kept = {(each["kind"], each["metadata"]["name"]) for each in documents}
    events = [(state.drop, each) for each in earlier if (each["kind"], each["metadata"]["name"]) not in kept]
    events += [(state.put, each) for each in documents]
    random.Random(seed).shuffle(events)
    for number, (apply, document) in enumerate(events):
        apply(typed(document))
        if number % 10 == 0:
            schedule(state, using, NOW, memo)

    assert schedule(state, using, NOW, memo) == expected
    assert schedule(state, using, NOW, memo) == expected


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_settling_comes_to_rest(seed):
    state = cluster(random_cluster(seed))
    settle(state, config(), NOW)

    plan = schedule(state, config(), NOW)

    assert not (plan.bindings or plan.evictions or plan.phases)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_a_shape_at_a_time_equals_pod_by_pod(seed, monkeypatch):
    draw = random.Random(seed)
    fleet = [node(f"n{i}", gpus=draw.choice([4, 8]), cpu=draw.choice([16, 32, 96])) for i in range(draw.randint(2, 30))]
    residents = [pod(f"old{i}", on=f"n{draw.randrange(len(fleet))}", cpu=draw.randint(1, 8), gpus=1) for i in range(15)]
    jobs = [gang(f"j{i}", draw.randint(1, 25), gpus=draw.randint(0, 2), cpu=draw.randint(1, 6)) for i in range(4)]
    packing = {"binpack.weight": draw.choice([0, 1, 3]), "binpack.resources": GPU}
    using = config(plugins=[*USUAL_PLUGINS[:-1], {"name": "binpack", "arguments": packing}])
    state = cluster(fleet, residents, jobs)

    together = schedule(state, using, NOW)
    monkeypatch.setattr(placer, "MATRIX_SIZE", 1)

    assert schedule(state, using, NOW).bindings == together.bindings
