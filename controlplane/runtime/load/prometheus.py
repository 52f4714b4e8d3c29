"""Instant queries, each of which serves all nodes."""

import math
from typing import Literal
from urllib.parse import urlencode

import msgspec

from controlplane.runtime.load.http import post
from scheduler.framework.metrics_source import MetricsSource

_CPU = '100 - 100 * avg by (instance) (rate(node_cpu_seconds_total{mode="idle"}[5m]))'
_MEMORY = "100 - 100 * max by (instance) (node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes)"


class _Sample(msgspec.Struct, gc=False):
    metric: dict[str, str]
    value: tuple[float, str]


class _Vector(msgspec.Struct):
    result: list[_Sample]


class _Reply(msgspec.Struct):
    status: Literal["success"]
    data: _Vector


def query(source: MetricsSource, expression: str) -> list[tuple[dict[str, str], float]]:
    """The labels and value of each series that has a finite one. Raises ExchangeFailed."""
    body = urlencode({"query": expression}).encode()
    reply = post(source, "/api/v1/query", body, "application/x-www-form-urlencoded", _Reply)
    return [(each.metric, value) for each in reply.data.result if math.isfinite(value := _number(each.value[1]))]


def node_percentages(source: MetricsSource, period: int) -> list[dict[str, float]]:
    """Of CPU and of memory, by node. Raises ExchangeFailed."""
    steps = f"[{period}s:{min(30, period)}s]"
    # A mean outlives its exporter by the whole period, so the node must also be scraped still.
    means = (
        query(source, f"avg_over_time(clamp_min({each}, 0){steps}) and on (instance) node_memory_MemTotal_bytes")
        for each in (_CPU, _MEMORY)
    )
    # No node's name has a colon, so what follows one is the exporter's port.
    return [{labels.get("instance", "").partition(":")[0]: value for labels, value in each} for each in means]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
