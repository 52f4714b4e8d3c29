"""What spares a pass over all nodes, or a trial, changes no plan."""

import random

import pytest

from scheduler.engine.assume import assume
from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.eviction.candidates import Candidates, Cost
from scheduler.eviction.clearing import Clearing
from scheduler.framework.nodes import domain_sums, shortlist
from tests.support.builders import GPU, NOW, cluster, flatten, gang, node, queue, typed

NODES = 12
IN_A_RACK = {"mode": "hard", "highestTierAllowed": 1}


def rack(number):
    """It shares a node with the next."""
    names = [f"n{i % NODES}" for i in range(3 * number, 3 * number + 4)]
    members = [{"type": "Node", "selector": {"exactMatch": {"name": name}}} for name in names]
    spec = {"tier": 1, "members": members}
    meta = {"name": f"rack{number}"}
    return {"apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": meta, "spec": spec}


def draw_job(draw, name, owner, has_racks):
    size = draw.randint(1, 5)
    minimum, gpus = draw.choice([size, draw.randint(1, size)]), draw.choice([1, 1, 2, 4])
    job = list(flatten([gang(name, size, minimum=minimum, queue=owner, gpus=gpus, cpu=draw.choice([1, 3]))]))
    if has_racks and draw.random() < 0.6:
        next(each for each in job if each["kind"] == "PodGroup")["spec"]["networkTopology"] = IN_A_RACK
    return job


def plans(seed):
    """A borrower fills the cluster, and then the owner comes."""
    draw, has_racks = random.Random(seed), seed % 2
    fleet = [node(f"n{i}", gpus=draw.choice([4, 8]), cpu=draw.choice([16, 32])) for i in range(NODES)]
    queues = [queue("root"), queue("borrower", deserved={GPU: 1}), queue("owner", deserved={GPU: 48})]
    state, found = cluster(fleet, queues, [rack(i) for i in range(4 * has_racks)]), []
    for owner, jobs in (("borrower", 20), ("owner", 4)):
        for document in flatten([draw_job(draw, f"{owner}{i}", owner, has_racks) for i in range(jobs)]):
            state.put(typed(document))
        found.append(schedule(state, default_config(), NOW))
        assume(state, found[-1], NOW)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_following_the_changed_nodes_equals_looking_at_all(seed, monkeypatch):
    expected = plans(seed)
    monkeypatch.setattr(shortlist, "LENGTH", 3)
    monkeypatch.setattr(domain_sums, "_LOOK_UP", 0)

    assert plans(seed) == expected


def test_bounds_pick_the_victims_that_costing_every_node_and_domain_would(monkeypatch):
    def no_bounds(self, columns, request):
        return ((Cost(self.ranks[0], (0, 0), 0), column) for column in columns.tolist())

    expected = [plans(seed) for seed in range(8)]
    monkeypatch.setattr(Candidates, "least_costs", no_bounds)
    monkeypatch.setattr(Clearing, "least_cost", lambda *_: ())

    assert sum(bool(each[-1].evictions) for each in expected) >= 4
    assert [plans(seed) for seed in range(8)] == expected


def test_queue_reports_follow_charges_up_the_tree_and_the_clusters_size():
    engine = Engine(default_config())

    def reports_after(*documents):
        for each in flatten(documents):
            engine.put(typed(each))
        engine.session(NOW)
        return engine.changes().queues

    reports_after(node("n0", gpus=8), queue("root"), queue("org"), queue("team", parent="org"), queue("other"))

    charged = reports_after(gang("train", 2, gpus=1, queue="team"))
    assert {name: each.allocated[GPU] for name, each in charged.items()} == {"team": 2, "org": 2, "root": 2}
    assert reports_after() == {}
    assert "other" in reports_after(node("n1", gpus=8))
