import pytest

from scheduler.job_queueing.decision import decide
from scheduler.job_queueing.ledger import Entry, Ledger, Rules
from scheduler.job_queueing.quotas import UnitQuota
from scheduler.job_queueing.remedies import explain_unit


def quota(name, most=None, **fields):
    limits = {"cpu": most} if most else {}
    return UnitQuota("kube-system", name, "ElasticQuotaTree", "tree", max=limits, **{"namespaces": (name,)} | fields)


def unit(name, cpu, namespace="q", **fields):
    return Entry(name, namespace, "Job", name, {"cpu": cpu}, **fields)


def ledger_of(quotas, *entries):
    ledger = Ledger(quotas)
    for entry in entries:
        ledger.put(entry.key, entry)
    return ledger


@pytest.mark.parametrize(
    ("policy", "waiting", "released"),
    [
        ("Round", [unit("a", 2, parked=1), unit("b", 2, parked=2, priority=9)], ["a"]),
        ("Priority", [unit("a", 2, parked=1), unit("b", 2, parked=2, priority=9)], ["b"]),
        ("Priority", [unit("a", 3), unit("b", 1)], ["b"]),
        ("Block", [unit("a", 3), unit("b", 1)], []),
        pytest.param("Block", [unit("a", 4), unit("b", 1)], ["b"], id="one above max blocks nobody"),
    ],
)
def test_policies(policy, waiting, released):
    ledger = ledger_of([quota("q", 3, policy=policy)], unit("running", 1, active=True), *waiting)

    decision = decide(ledger, 0)

    assert decision.released == released
    assert decision.reasons.keys() == {"a", "b"} - set(released)
    assert decide(ledger, 0) == decision


@pytest.mark.parametrize(("least", "first"), [({}, "b"), ({"cpu": 1}, "a")])
def test_a_queue_below_its_min_goes_before_one_of_higher_priority(least, first):
    root = quota("root", 1, leaf=False, namespaces=())
    quotas = [root, quota("x", parent="root", min=least), quota("y", parent="root")]
    ledger = ledger_of(quotas, unit("a", 1, "x"), unit("b", 1, "y"))
    ledger.rules["kube-system/y"] = Rules(priority=5)

    assert decide(ledger, 0).released == [first]


def test_a_unit_ahead_is_named_only_in_its_own_namespace():
    shared = quota("q", 2, policy="Block", namespaces=("q", "r"))
    ledger = ledger_of([shared], unit("running", 1, active=True), unit("a", 2), unit("b", 1), unit("c", 1, "r"))

    reasons = decide(ledger, 0).reasons

    assert (reasons["b"].ahead, reasons["c"].ahead) == ("Job a", "")


def test_remedies_allow_for_the_units_ahead():
    waiting = unit("a", 2000), unit("b", 1000)
    ledger = ledger_of([quota("q", 2000, policy="Block")], unit("running", 1000, active=True), *waiting)

    found = explain_unit(ledger, "b", 0)

    # Waiting for `running` would release only `a`.
    assert [remedy.message for remedy in found.remedies] == [
        "Set the job's annotation scheduling.x-k8s.io/priority to 1.",
        "In ElasticQuotaTree tree, raise the max of q to 4 cpu.",
    ]
    assert (found.place.position, found.place.behind.name) == (2, "a")
