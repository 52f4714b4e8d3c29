"""What a SparkApplication's pods will ask for. It has no full templates: Spark works that out at submission."""

import re
from collections.abc import Iterator
from typing import Any

from scheduler.job_queueing.job_kinds import PodSet, asking, count_at, counted, dig, pod_set
from scheduler.manifests.amounts import CPU, MEMORY, Amounts, larger_of, parse_amounts
from scheduler.manifests.meta import Json, ManifestError

_MIB = 2**20
_LEAST_OVERHEAD_MIB = 384
_DEFAULT_EXECUTORS = 1
_SIZE = re.compile(r"(\d{1,18})(?:([kmgtp])b?|(b))?", re.ASCII)
_RESOURCE = re.compile(r"spark\.(driver|executor)\.resource\.([^.]+)\.amount")
_FACTOR = re.compile(r"\d{1,3}(\.\d{0,9})?|\.\d{1,9}", re.ASCII)


def pod_sets(job: Json) -> Iterator[PodSet]:
    for role, pods in (("driver", 1), ("executor", _executors(job))):
        at = f"spec.{role}"
        cores = dig(job, f"{at}.coreRequest") or _conf(job, f"kubernetes.{role}.request.cores")
        request = parse_amounts({CPU: cores or dig(job, f"{at}.cores") or _conf(job, f"{role}.cores") or 1}, at)
        request[MEMORY] = _memory_mib(job, role) * _MIB
        for devices in _devices(job, role):
            request = larger_of(request, devices)
        named = dig(job, f"{at}.priorityClassName") or dig(job, f"{at}.template.spec.priorityClassName", "")
        yield asking(pod_set(pods, _placing(job, role), at), request)._replace(priority_class=str(named))


def _placing(job: Json, role: str) -> Json:
    """A template with what says who places the role's pods, and where."""
    given = {
        field: dig(job, f"spec.{role}.{field}") or dig(job, f"spec.{role}.template.spec.{field}")
        for field in ("schedulerName", "nodeSelector", "affinity", "tolerations")
    }
    given["schedulerName"] = dig(job, "spec.batchScheduler") or given["schedulerName"]
    given["nodeSelector"] = given["nodeSelector"] or dig(job, "spec.nodeSelector")
    return {"spec": {field: value for field, value in given.items() if value}}


def _devices(job: Json, role: str) -> Iterator[Amounts]:
    """By each of the three ways to ask for them. All set the same container's limits, so they do not add up."""
    at = f"spec.{role}"
    if gpu := dig(job, f"{at}.gpu.name"):
        yield {str(gpu): count_at(job, f"{at}.gpu.quantity", 0)}
    if dig(job, f"{at}.template.spec"):
        request = pod_set(1, dig(job, f"{at}.template"), f"{at}.template").request
        yield {resource: amount for resource, amount in request.items() if resource not in (CPU, MEMORY)}
    settings = dig(job, "spec.sparkConf")
    for key in settings if isinstance(settings, dict) else ():
        # Without a vendor Spark refuses to make the pod.
        if (found := _RESOURCE.fullmatch(key)) and (vendor := _conf(job, f"{role}.resource.{found[2]}.vendor")):
            yield parse_amounts({f"{vendor}/{found[2]}": settings[key]} if found[1] == role else {}, "spec.sparkConf")


def _executors(job: Json) -> int:
    """Those that it starts with."""
    given = [dig(job, "spec.executor.instances", _conf(job, "executor.instances"))]
    if dig(job, "spec.dynamicAllocation.enabled") or _conf(job, "dynamicAllocation.enabled") == "true":
        for name in ("initialExecutors", "minExecutors"):
            given.append(dig(job, f"spec.dynamicAllocation.{name}", _conf(job, f"dynamicAllocation.{name}")) or 0)
    numbers = (int(each) if re.fullmatch(r"[0-9]{1,9}", str(each)) else each for each in given if each is not None)
    return max((counted(each, "spec.executor.instances") for each in numbers), default=_DEFAULT_EXECUTORS)


def _memory_mib(job: Json, role: str) -> int:
    at = f"spec.{role}.memory"
    heap = _mib(dig(job, at) or _conf(job, f"{role}.memory") or "1g", at)
    if overhead := dig(job, f"{at}Overhead") or _conf(job, f"{role}.memoryOverhead"):
        total = heap + _mib(overhead, f"{at}Overhead")
    else:
        total = heap + max(int(heap * _overhead_factor(job, role)), _LEAST_OVERHEAD_MIB)
    if role == "executor":
        if dig(job, "spec.type") == "Python":
            total += _mib(_conf(job, "executor.pyspark.memory") or 0, "spec.sparkConf")
        if str(_conf(job, "memory.offHeap.enabled")).lower() == "true":
            total += _mib(_conf(job, "memory.offHeap.size") or 0, "spec.sparkConf", bare=1)
    return total


def _overhead_factor(job: Json, role: str) -> float:
    given = _conf(job, f"{role}.memoryOverheadFactor") or _conf(job, "kubernetes.memoryOverheadFactor")
    if not (given := given or dig(job, "spec.memoryOverheadFactor")):
        return 0.4 if dig(job, "spec.type") in ("Python", "R") else 0.1
    if not _FACTOR.fullmatch(str(given)):
        raise ManifestError("spec.memoryOverheadFactor", f"{str(given)[:64]!r} is not a number such as 0.1")
    return float(given)


def _mib(size: object, field: str, bare: int = _MIB) -> int:
    """`bare` is the unit of a number that has none. The JVM's `m` and `g` are binary."""
    if not (match := _SIZE.fullmatch(str(size).strip().lower())):
        raise ManifestError(field, f"{str(size)[:64]!r} is not a size that Spark reads; write it like 512m or 4g")
    unit: int = 1024 ** ("kmgtp".index(match[2]) + 1) if match[2] else 1 if match[3] else bare
    return int(match[1]) * unit // _MIB


def _conf(job: Json, name: str) -> Any:
    settings = dig(job, "spec.sparkConf")
    return settings.get(f"spark.{name}") if isinstance(settings, dict) else None
