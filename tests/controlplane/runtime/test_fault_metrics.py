import json
from types import SimpleNamespace

from controlplane.runtime.metrics.faults import Faults
from controlplane.runtime.metrics.registry import Metrics
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import NODE
from scheduler.manifests.names import NODE_HISTORY, QUARANTINE
from scheduler.plan.plan import Eviction
from scheduler.plan.reports import NodeReport
from scheduler.reasons.health import GangBroken


def node(name, noted=None, **parts):
    return read(NODE, {"metadata": {"name": name, "annotations": noted or {}}, **parts})


def test_nodes_count_by_their_worst_fault_and_idle_gpus_add_up_over_time():
    down = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    shut = {"taints": [{"key": QUARANTINE, "effect": "NoSchedule"}]}
    failures = {NODE_HISTORY: json.dumps([{"at": 1, "what": "failed", "job": job} for job in "abc"])}
    nodes = [node("a", status=down, spec=shut), node("b", status=down), node("c", failures, spec=shut)]
    nodes += [node("d", failures), node("ill"), node("f")]
    sick = {"ill": (("XIDErrors", ""),)}
    reports = {
        each.key: NodeReport(each.key, {}, {}, True, False, gpus=8000, gpus_held=2000, sick=sick.get(each.key, ()))
        for each in nodes
    }
    gang = SimpleNamespace(reasons=(GangBroken(1, 2, 0),), gpus={"H100": 2000})
    metrics, times = Metrics(), iter([0, 5, 35])
    faults = Faults(metrics, lambda: next(times))

    found = {
        each.labels.get("health", each.name): each.value
        for family in faults.collect(nodes, reports, [gang])
        for each in family.samples
    }
    list(faults.collect([], {}, []))

    assert [found[each] for each in ("not_ready", "quarantined", "quarantine_withheld", "sick", "healthy")] == [
        2,
        1,
        1,
        1,
        1,
    ]
    assert found["pumice_node_outage"] == found["pumice_broken_gangs"] == 1
    for cause, gpus in {"not_ready": 16, "quarantined": 6, "sick": 6, "broken_gang": 2}.items():
        assert metrics.registry.get_sample_value("pumice_fault_gpu_seconds_total", {"cause": cause}) == gpus * 30


def test_an_eviction_costs_the_gpu_time_that_its_pod_had_used():
    metrics = Metrics()

    for started in (1000, 0):
        metrics.record_eviction(Eviction("team", "p", "u", "n1", "team/j", "GangBroken", "", 500, started), 1060)

    assert metrics.registry.get_sample_value("pumice_evicted_gpu_seconds_total", {"reason": "GangBroken"}) == 30
