import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.settle import settle
from scheduler.plugins.dra import cel, tables
from scheduler.plugins.dra.allowance import JOB_STEPS, TENANT_STEPS
from tests.support.builders import NOW, cluster, codes, flatten, gang, node, placed, queue, typed, why
from tests.support.device_claims import ATTRIBUTE, ask, claim, device, device_class, devices_on, using

TEN = "[0,1,2,3,4,5,6,7,8,9].all(x, "
NODES = [
    [node(f"n{n}"), devices_on(f"n{n}", [device(f"g{i}", uuid=f"{n}-{i}", rail=i // 2) for i in range(8)])]
    for n in range(3)
]


def slow(depth, unlike="x"):
    return TEN * depth + f'{ATTRIBUTE}.uuid != "{unlike}"' + ")" * depth


def job(name, selector=None, age=5):
    return claim(name, ask(where=selector)), gang(name, age=age, **using(name))


def engine_with(*objects):
    engine = Engine(default_config())
    for each in flatten([queue("root"), queue("default"), device_class(), NODES, objects]):
        engine.put(typed(each))
    return engine


@pytest.fixture
def steps(monkeypatch):
    """Those of each run of a selector."""
    taken, run = [], cel.Program.run

    def counted(program, device):
        result = run(program, device)
        taken.append(result[1])
        return result

    monkeypatch.setattr(cel.Program, "run", counted)
    return taken


def test_a_selector_that_is_too_costly_is_run_once_and_the_rest_go_on(steps):
    engine = engine_with(job("plain", age=9), job("costly", slow(3)), gang("other"))

    plans = [engine.session(NOW + second) for second in range(4)]

    assert {name for plan in plans for name in placed(plan)} == {"plain-0", "other-0"}
    assert "other-0" in placed(plans[0])
    assert "takes more than 20000 steps" in why(plans[-1], "costly")
    assert steps.count(cel.MAX_STEPS) == 1


def test_a_slow_job_gets_a_share_of_each_second_until_it_starts(steps):
    engine = engine_with(job("slow", slow(2)), gang("other"))

    plan = engine.session(NOW)
    assert (set(placed(plan)), codes(plan, "slow"), plan.wake_at) == ({"other-0"}, ["WorkBudgetSpent"], NOW + 1)
    assert (paid := sum(steps)) < JOB_STEPS + max(steps)

    assert (codes(engine.session(NOW + 0.5), "slow"), sum(steps)) == (["WorkBudgetSpent"], paid)

    assert any("slow-0" in placed(engine.session(NOW + second)) for second in range(1, 30))
    assert len(steps) == 24 + 1  # once for each device, and the class's selector


def test_many_slow_jobs_of_one_tenant_share_a_budget(steps):
    engine_with([job(f"j{i}", slow(2, unlike=i)) for i in range(10)]).session(NOW)

    assert JOB_STEPS < sum(steps) < TENANT_STEPS + max(steps)


def test_offline_the_work_is_carried_through():
    plan = settle(cluster(device_class(), NODES, job("slow", slow(2))), default_config(), NOW)

    assert set(placed(plan)) == {"slow-0"}


def test_hard_searches_share_their_steps(monkeypatch):
    monkeypatch.setattr(tables, "PLAIN_STEPS", 2)
    monkeypatch.setattr(tables, "HARD_NODES", 0.001)
    rule = {"constraints": [{"matchAttribute": "gpu.example.com/rail"}]}

    plan = engine_with(claim("c", ask(3), **rule), gang("j", **using("c"))).session(NOW)

    assert "too many ways to try" in why(plan, "j")
