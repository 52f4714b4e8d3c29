"""Each parser gives a sound value or its own error, whatever it is given."""

import math
from contextlib import suppress

from hypothesis import given
from hypothesis import strategies as st

from controlplane.inputs.documents import InputError, parse_documents
from scheduler.engine.schedule import schedule
from scheduler.manifests.duration import format_duration, parse_duration
from scheduler.manifests.quantity import (
    LARGEST,
    QuantityError,
    parse_quantity,
    scale_of,
    to_amount,
    to_quantity,
    to_text,
)
from scheduler.manifests.selectors import OPERATORS
from tests.fuzzing.texts import fuzzing, texts
from tests.support.builders import NOW, budget, cluster, config, gang, node, placed, pod

QUANTITIES = texts("8", "500m", "1.5Gi", "12e3", "1E-3", "1,000", "16 GB", ".5k") | st.integers() | st.floats()
USING = config("enqueue, allocate, preempt", ["priority", "gang", "pdb"], ["predicates", "nodeorder", "binpack"])


@fuzzing(150)
@given(st.sampled_from(["cpu", "memory", "nvidia.com/gpu"]), QUANTITIES)
def test_quantities(resource, quantity):
    with suppress(QuantityError):
        amount = to_amount(resource, quantity)
        assert 0 <= amount <= LARGEST * scale_of(resource) and to_text(resource, amount)
        assert parse_quantity(to_quantity(resource, amount)) * scale_of(resource) == amount


@fuzzing(100)
@given(texts("1h30m", "1.5s", ".5ms", "0", "10µs"))
def test_durations(text):
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        assert "is not a duration" in str(error) and len(str(error)) < 800
    else:
        assert 0 <= seconds < math.inf and format_duration(seconds)


@fuzzing(150)
@given(
    texts(
        '{"a": [1, 2.5, "x"]}\n{"b": null}',
        "a: &a {b: [1, 0x1f, 0b1, 1:30, 1:30.5, .inf]}\nc: *a\nd: {<<: *a}\n---\n? [e]\n: =",
        "- !!int 1\n- !!bool yes\n- !!float 1.5\n- !!binary YQ==\n- !!set {a}\n- !!omap [a: 1]",
        '%YAML 1.1\n---\na: "\\x41\\U00000041"\nb: |2\n   c',
    ).map(str.encode)
    | st.binary(max_size=20)
)
def test_documents(data):
    with suppress(InputError):
        assert isinstance(parse_documents(data), list)


_VALUES, _KEYS = texts("7", "a"), st.sampled_from(["size", "metadata.name"]) | texts("a/b")
_OPERATORS = st.sampled_from([*OPERATORS, "Equal"]) | texts("In")
_RULES = st.lists(
    st.fixed_dictionaries({"key": _KEYS, "operator": _OPERATORS, "values": st.lists(_VALUES, max_size=2)}), max_size=2
)


def _uses_of(rules, key, value, operator):
    selector, hard = {"matchExpressions": rules}, "requiredDuringSchedulingIgnoredDuringExecution"
    term = {"labelSelector": selector, "namespaceSelector": selector, "topologyKey": key, "matchLabelKeys": [key]}
    spread = term | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    soft = [{"weight": 1, "preference": selector}]
    return [
        {"nodeSelector": {key: value}},
        {"affinity": {"nodeAffinity": {hard: {"nodeSelectorTerms": [selector, {"matchFields": rules}]}}}},
        {"affinity": {"nodeAffinity": {hard.replace("required", "preferred"): soft}}},
        {"affinity": {"podAffinity": {hard: [term]}}},
        {"affinity": {"podAntiAffinity": {hard: [term]}}},
        {"topologySpreadConstraints": [spread]},
        {"tolerations": [{"key": key, "operator": operator, "value": value}]},
    ]


@fuzzing(25)
@given(_RULES, _KEYS, _VALUES, _OPERATORS, QUANTITIES)
def test_no_selector_or_quantity_stops_a_session(rules, key, value, operator, quantity):
    guard = budget("guard", 0)
    guard["spec"]["selector"] = {"matchExpressions": rules}
    state = cluster(
        node("odd", labels={"size": value}, taints=[{"key": key, "value": value, "effect": "NoSchedule"}]),
        node("odder", memory=quantity),
        node("plain", labels={"size": "8"}),
        guard,
        pod("running", on="odd", labels={"size": value}, memory=quantity),
        [gang(f"j{i}", age=0, **use) for i, use in enumerate(_uses_of(rules, key, value, operator))],
        gang("greedy", cpu=quantity, age=0),
        gang("bystander", age=9),
    )
    assert "bystander-0" in placed(schedule(state, USING, NOW))
