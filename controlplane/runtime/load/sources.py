"""The nodes' mean load, from each type of source."""

import math
from datetime import datetime
from urllib.parse import quote

import msgspec

from controlplane.cluster.port import Cluster, ClusterError, NotFound
from controlplane.http.outbound import ExchangeFailed
from controlplane.runtime.load import prometheus
from controlplane.runtime.load.http import post
from scheduler.framework.metrics_source import ADAPTOR, PROMETHEUS, MetricsSource
from scheduler.manifests.amounts import CPU
from scheduler.manifests.kinds import Kind
from scheduler.manifests.quantity import QuantityError, to_amount
from scheduler.state.readings import Reading

#: Elasticsearch is asked for this many hosts at most.
MAX_HOSTS = 20_000
_CUSTOM_METRICS = "custom.metrics.k8s.io"


class _Described(msgspec.Struct):
    name: str


class _MetricValue(msgspec.Struct, rename="camel"):
    described_object: _Described
    timestamp: datetime
    value: str


class _Value(msgspec.Struct):
    value: float | None = None


class _Host(msgspec.Struct):
    key: str
    cpu: _Value
    memory: _Value
    latest: _Value


class _Hosts(msgspec.Struct):
    buckets: list[_Host] = []


class _Search(msgspec.Struct):
    timed_out: bool
    #: Missing if no index matches.
    aggregations: dict[str, _Hosts] = {}


def read_nodes(source: MetricsSource, cluster: Cluster, period: int, now: float) -> dict[str, Reading]:
    """A node that lacks either figure has no reading. Raises ExchangeFailed."""
    if source.type == PROMETHEUS:
        cpu, memory = prometheus.node_percentages(source, period)
        found = {name: Reading(cpu[name], memory[name], now) for name in cpu.keys() & memory.keys()}
    else:
        found = _from_adaptor(cluster) if source.type == ADAPTOR else _from_elasticsearch(source, period)
    # A clock that runs ahead must not keep a reading fresh.
    return {
        name: Reading(_percent(each.cpu), _percent(each.memory), min(each.at, now))
        for name, each in found.items()
        if math.isfinite(each.cpu + each.memory)
    }


def _percent(value: float) -> float:
    return round(min(100.0, max(0.0, value)), 2)


def _from_adaptor(cluster: Cluster) -> dict[str, Reading]:
    cpu, memory = _custom_metric(cluster, "node_cpu_usage_avg"), _custom_metric(cluster, "node_memory_usage_avg")
    return {
        name: Reading(cpu[name][0], memory[name][0], min(cpu[name][1], memory[name][1]))
        for name in cpu.keys() & memory.keys()
    }


def _custom_metric(cluster: Cluster, metric: str) -> dict[str, tuple[float, float]]:
    """By node, the percentage and its time."""
    for version in ("v1beta2", "v1beta1"):
        kind = Kind(f"{_CUSTOM_METRICS}/{version}", "MetricValue", f"nodes/*/{metric}", namespaced=False)
        try:
            items = cluster.list(kind).items
        except NotFound:
            continue
        except ClusterError as error:
            cause = f"the API server answered {error.status}" if error.status else "the API server did not answer"
            hint = f"; let the worker list nodes/* in {_CUSTOM_METRICS}" if error.status == 403 else ""
            raise ExchangeFailed(cause + hint) from None
        found = {}
        for item in items:
            try:
                each = msgspec.json.decode(item, type=_MetricValue)
                # The value is a fraction, and CPUs are parsed as thousandths.
                found[each.described_object.name] = to_amount(CPU, each.value) / 10, each.timestamp.timestamp()
            except (msgspec.DecodeError, QuantityError):
                continue
        return found
    raise ExchangeFailed(f"the cluster serves no custom metric {metric} for nodes")


def _from_elasticsearch(source: MetricsSource, period: int) -> dict[str, Reading]:
    means = {
        "cpu": {"avg": {"field": "host.cpu.usage"}},
        "memory": {"avg": {"field": "system.memory.actual.used.pct"}},
        "latest": {"max": {"field": "@timestamp"}},
    }
    search = {
        "size": 0,
        "query": {"range": {"@timestamp": {"gte": f"now-{period}s", "lt": "now"}}},
        "aggs": {"hosts": {"terms": {"field": source.hostname_field, "size": MAX_HOSTS}, "aggs": means}},
    }
    path = f"/{quote(source.index, safe='*,')}/_search"
    reply = post(source, path, msgspec.json.encode(search), "application/json", _Search)
    if reply.timed_out:
        raise ExchangeFailed("its search timed out")
    return {
        host.key: Reading(100 * host.cpu.value, 100 * host.memory.value, host.latest.value / 1000)
        for host in reply.aggregations.get("hosts", _Hosts()).buckets
        if host.cpu.value is not None and host.memory.value is not None and host.latest.value is not None
    }
