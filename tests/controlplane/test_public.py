"""Releases have promised these names. Add to them, but change none."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

from controlplane import public
from scheduler.plan.plan import Eviction, Nomination
from tests.support.processes import environment

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/reference/python-api.md").read_text()
TYPES = {"Config", "InputError", "Manifest", "Plan", "Reason", "State"}
FUNCTIONS = {
    "read_manifests": "(*paths)",
    "load_config": "(path=None)",
    "build_state": "(manifests)",
    "schedule": "(state, config, now)",
    "settle": "(state, config, now)",
}
MOVE = {"namespace", "name", "node", "job"}


def bare_signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def test_the_names_and_signatures_are_those_of_the_page():
    assert set(public.__all__) == TYPES | FUNCTIONS.keys()
    assert {name: bare_signature(getattr(public, name)) for name in FUNCTIONS} == FUNCTIONS
    assert all(f"`{name}{FUNCTIONS.get(name, '')}`" in PAGE for name in public.__all__)


def test_a_plan_has_the_promised_fields():
    state, config = public.build_state(public.read_manifests(ROOT / "examples/two-teams.yaml")), public.load_config()

    first, again, plan = (run(state, config, 0.0) for run in (public.schedule, public.schedule, public.settle))

    assert first == again and first.phases["default/detect"] == "Inqueue" and not first.bindings
    assert (len(plan.bindings), plan.evictions, plan.nominations, plan.wake_at) == (5, [], [], None)
    assert isinstance(plan, public.Plan) and isinstance(plan.reasons["default/segment"][0], public.Reason)
    assert {*plan.bindings[0]._fields} & {*Nomination._fields} >= MOVE
    assert MOVE | {"reason", "message"} <= {*Eviction._fields}


@pytest.mark.parametrize("read", [public.read_manifests, public.load_config])
def test_a_bad_file_is_an_input_error(read, tmp_path):
    (file := tmp_path / "bad.yaml").write_text("tiers: [")

    with pytest.raises(public.InputError, match=r"bad\.yaml"):
        read(str(file))


def test_the_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)

    printed = subprocess.check_output([sys.executable, "-c", example], cwd=ROOT, env=environment(), text=True)

    assert printed.count(" goes to gpu-") == 5
    assert "default/segment waits (QueueLimit): Insufficient quota in queue vision" in printed
