"""When a long line's plan over time is worn, so that it is renewed before anybody asks."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.planning.planner import plan_ahead
from scheduler.explain.foresight import LIFETIME_S, Foresight
from scheduler.explain.world import World
from scheduler.manifests import names
from tests.support.builders import NOW, flatten, gang, nodes, typed

HOUR_LONG = {"meta": {"annotations": {names.MAX_RUNTIME: "1h"}}}
HOSTS = ["n0", "n1"]


def job(name, replicas=1, **more):
    return gang(name, replicas, gpus=8, spec=HOUR_LONG, **more)


def running(replicas=1):
    return [job(f"runs-on-{host}", replicas, minimum=1, on=[host]) for host in HOSTS]


def world_of(*objects):
    """Of these 40 waiting jobs and a few more, one is under 3% and two are over."""
    line = [job(f"waits-{i}") for i in range(40)]
    return World(map(typed, flatten([nodes(2), line, objects])), default_config(), NOW, is_live=True)


def renewed(world):
    foresight = Foresight.of(world)
    *_, outlook = foresight.survey(anew=True)
    foresight.take(plan_ahead(outlook))
    return foresight


def put(world, *objects):
    """In the place of any of the same name."""
    for obj in map(typed, flatten(objects)):
        world.drop(obj)
        world.put(obj)


@pytest.mark.parametrize(
    "others",
    [
        pytest.param(running(), id="full"),
        pytest.param([], id="two jobs are about to start"),
        pytest.param(running(replicas=2), id="two running jobs have pods that wait"),
    ],
)
def test_a_new_plan_is_not_worn(others):
    world = world_of(others)
    assert Foresight.of(world).is_worn

    assert not renewed(world).is_worn


@pytest.mark.parametrize(
    ("changes", "is_worn"),
    [
        pytest.param([job("new")], False, id="one arrives"),
        pytest.param([job("new"), job("newer")], True, id="two arrive"),
        pytest.param([job("waits-0", 2), job("waits-1", 2)], True, id="two are resized"),
        pytest.param([job(f"runs-on-{host}") for host in HOSTS], True, id="two are evicted and wait again"),
    ],
)
def test_it_is_worn_once_it_has_over_3_percent_of_the_line_wrong(changes, is_worn):
    foresight = renewed(world := world_of(running()))

    put(world, changes)

    assert foresight.is_worn == is_worn
    assert not renewed(world).is_worn


def test_jobs_that_start_as_planned_do_not_wear_it():
    foresight = renewed(world := world_of([job(f"first-on-{host}", 2, minimum=1, age=9) for host in HOSTS]))

    put(world, [job(f"first-on-{host}", 2, minimum=1, age=9, on=[host]) for host in HOSTS])

    assert not foresight.is_worn


@pytest.mark.parametrize(("age", "is_worn"), [(LIFETIME_S - 1, False), (LIFETIME_S, True)])
def test_it_is_worn_once_it_is_too_old_to_be_used(age, is_worn):
    foresight = renewed(world := world_of(running()))

    world.now += age

    assert foresight.is_worn == is_worn
