import random

import pytest

from scheduler.engine.config import default_config
from scheduler.manifests.names import GPU_MODEL
from scheduler.replay.fill import fill, pods_to_offer
from scheduler.replay.stage import fit_for
from scheduler.replay.trace import Fleet, Machine, Needs, ReplayError, TraceJob
from tests.support.builders import config

GIB = 2**30
KINDS = [(96, 8, "A"), (32, 4, "B"), (104, 2, "B"), (64, 0, "")]
FLEET = Fleet(
    tuple(
        Machine(f"n{i}", cpus * 1000, 4 * cpus * GIB, gpus, {GPU_MODEL: model})
        for i, (cpus, gpus, model) in enumerate(KINDS * 4)
    )
)


def trace(parts, models=((),)):
    draw = random.Random(1)
    asks = [(0, 1000), (1, 1000), (1, 1000), (2, 1000), *((1, part) for part in parts)]
    hosts = [(draw.choice([0, 2, 6, 14]) * 1000, draw.choice([0, 8, 48]) * GIB) for _ in range(60)]
    return [TraceJob(f"p{i}", Needs(*host, *draw.choice(asks), draw.choice(models))) for i, host in enumerate(hosts)]


def filled(jobs, using, seed=0):
    return fill(pods_to_offer(jobs, FLEET, 1.3, seed), FLEET, fit_for(using, jobs)[0])


@pytest.mark.parametrize("using", [default_config(), config("backfill, allocate, preempt, enqueue", ["drf"])])
@pytest.mark.parametrize("parts", [(), (170, 333, 470, 810)], ids=["whole", "shared"])
def test_every_pod_fits_where_it_is_put_and_none_that_fits_is_turned_away(parts, using):
    free = {each.name: [each.cpu, each.memory, [1000] * each.gpus, each.labels[GPU_MODEL]] for each in FLEET.machines}

    def fits(needs, cpu, memory, cards, model):
        enough = sum(each >= needs.part for each in cards) >= needs.cards
        return enough and needs.cpu <= cpu and needs.memory <= memory and model in (needs.models or [model])

    result = filled(trace(parts, models=[(), (), ("A",), ("A", "B")]), using)

    for pod, seat, _, _ in result.offers:
        assert bool(seat) == any(fits(pod.needs, *each) for each in free.values())
        if seat:
            host = free[seat.node]
            assert fits(pod.needs, *host)
            assert len(set(seat.cards)) == pod.needs.cards
            host[:2] = host[0] - pod.needs.cpu, host[1] - pod.needs.memory
            for card in seat.cards:
                host[2][card] -= pod.needs.part
                assert host[2][card] >= 0
    assert not all(each.seat for each in result.offers)
    assert result.offers[-1].allocated == FLEET.gpus - sum(sum(each[2]) for each in free.values())


def test_later_pods_change_no_earlier_placing():
    pods = pods_to_offer(trace((250, 600)), FLEET, 1, seed=3)

    first, longer = (fill(each, FLEET, default_config()).offers for each in (pods[:30], pods))

    assert [each.seat for each in first] == [each.seat for each in longer[:30]]


def test_the_whole_trace_is_offered_before_any_pod_is_drawn_again():
    jobs = trace((500,))

    pods = pods_to_offer(jobs, FLEET, 3, seed=0)

    assert sorted(each.name for each in pods[:60]) == sorted(each.name for each in jobs)
    assert sum(each.gpus for each in pods[:-1]) < 3 * FLEET.gpus <= sum(each.gpus for each in pods)
    assert pods == pods_to_offer(jobs, FLEET, 3, seed=0) != pods_to_offer(jobs, FLEET, 3, seed=1)


def test_a_gap_is_fragmented_for_the_pods_that_it_is_too_small_for():
    fleet = Fleet((Machine("n", 1000, GIB, 1, {}),))
    pods = [TraceJob(f"p{part}", Needs(cards=1, part=part)) for part in (600, 500, 700, 100)]

    assert [each.fragmented for each in fill(pods, fleet, default_config()).offers] == [300, 300, 300, 225]


@pytest.mark.parametrize(
    ("jobs", "problem"),
    [
        ([TraceJob("cpu", Needs(cpu=1))], "no pod asks for a GPU"),
        ([TraceJob("tiny", Needs(cards=1, part=1)), TraceJob("cpu", Needs(), pods=99)], "more than 500,000 pods"),
    ],
)
def test_a_trace_that_cannot_fill_the_nodes_is_refused(jobs, problem):
    with pytest.raises(ReplayError, match=problem):
        pods_to_offer(jobs, FLEET, 1.3, 0)
