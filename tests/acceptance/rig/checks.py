"""The expectations of a case, each judged against the cluster as it is now."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from typing import Any

from api import Api, ApiError, Object
from manifests import GROUP_ANNOTATION, WORKLOAD_LABEL, quantity

OWNER_LABELS = (WORKLOAD_LABEL, "volcano.sh/job-name", "batch.kubernetes.io/job-name")
MISSING = object()


def split(workload: str) -> tuple[str, str]:
    namespace, _, name = workload.rpartition("/")
    return namespace or "default", name


def belongs(pod: Object, workload: str) -> bool:
    namespace, name = split(workload)
    meta = pod["metadata"]
    owner = next((meta["labels"][key] for key in OWNER_LABELS if key in meta.get("labels", {})), None)
    named = owner == name if owner else meta["name"].startswith(f"{name}-")
    return meta["namespace"] == namespace and (named or meta["name"] == name)


def is_live(pod: Object) -> bool:
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] not in ("Succeeded", "Failed")


def agrees(found: int, wanted: int | list[int]) -> bool:
    return wanted[0] <= found <= wanted[1] if isinstance(wanted, list) else found == wanted


def dig(value: Any, path: list[Any]) -> Any:
    for key in path:
        if isinstance(key, dict):
            items = value if isinstance(value, list) else []
            value = next((item for item in items if all(str(item.get(k)) == str(v) for k, v in key.items())), MISSING)
        else:
            try:
                value = value[key]
            except (KeyError, IndexError, TypeError):
                return MISSING
    return value


def same(found: Any, wanted: Any) -> bool:
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(same(found[key], wanted[key]) for key in found)
    return found == wanted or (quantity(found) is not None and quantity(found) == quantity(wanted))


def locate(api: Api, where: Object) -> str:
    """The object's path. Without an `apiVersion`, the first group that has such an object wins."""
    paths = [
        api.path(where["kind"], where.get("namespace"), where["name"], served["apiVersion"])
        for served in api.kinds(where["kind"], where.get("apiVersion"))
    ]
    for path in paths:
        try:
            api.call("GET", path)
            return path
        except ApiError:
            continue
    raise ApiError(404, f"no {where['kind']} {where['name']}")


class Checks:
    """One look at the cluster. Each public method is a key of `expect` and yields what is wrong."""

    def __init__(self, api: Api, ever_bound: list[Object], removed: set[str]) -> None:
        self._api = api
        self._pods = api.list("Pod")
        present = {pod["metadata"]["uid"] for pod in self._pods if "deletionTimestamp" not in pod["metadata"]}
        self._evicted = [pod for pod in ever_bound if pod["metadata"]["uid"] not in present | removed]

    def _live(self, workloads: str) -> list[Object]:
        return [
            pod for pod in self._pods if is_live(pod) and any(belongs(pod, w.strip()) for w in workloads.split("+"))
        ]

    def _nodes(self, workloads: str) -> list[str]:
        return [pod["spec"]["nodeName"] for pod in self._live(workloads) if pod["spec"].get("nodeName")]

    def _group(self, workload: str) -> Object:
        namespace, name = split(workload)
        names = {name} | {
            p["metadata"].get("annotations", {}).get(GROUP_ANNOTATION) for p in self._pods if belongs(p, workload)
        }
        for group in self._api.list("PodGroup", namespace):
            owners = [owner["name"] for owner in group["metadata"].get("ownerReferences", [])]
            if group["metadata"]["name"] in names or name in owners:
                return group
        return {}

    def bound(self, wanted: Object) -> Iterator[str]:
        for workload, count in wanted.items():
            if not agrees(found := len(self._nodes(workload)), count):
                yield f"{workload} has {found} pods bound, not {count}"

    def pods(self, wanted: Object) -> Iterator[str]:
        for workload, count in wanted.items():
            if not agrees(found := len(self._live(workload)), count):
                yield f"{workload} has {found} pods, not {count}"

    def evicted(self, wanted: Object) -> Iterator[str]:
        for workloads, count in wanted.items():
            found = sum(belongs(pod, w.strip()) for pod in self._evicted for w in workloads.split("+"))
            if not agrees(found, count):
                yield f"{workloads} lost {found} pods, not {count}"

    def phase(self, wanted: Object) -> Iterator[str]:
        for workload, phases in wanted.items():
            found = self._group(workload).get("status", {}).get("phase")
            if found not in (phases if isinstance(phases, list) else [phases]):
                yield f"{workload} is {found}, not {phases}"

    def within_nodes(self, wanted: Object) -> Iterator[str]:
        for workload, patterns in wanted.items():
            found = self._nodes(workload)
            if not found or not all(any(fnmatch(node, pattern) for pattern in patterns) for node in found):
                yield f"{workload} is on {sorted(set(found))}, not within {patterns}"

    def domains(self, wanted: Object) -> Iterator[str]:
        labels = {node["metadata"]["name"]: node["metadata"]["labels"] for node in self._api.list("Node")}
        for workload, rule in wanted.items():
            found = {labels.get(node, {}).get(rule["label"]) for node in self._nodes(workload)}
            if not agrees(len(found), rule["count"]):
                yield f"{workload} spans {len(found)} values of {rule['label']}, not {rule['count']}"

    def says(self, wanted: Object) -> Iterator[str]:
        for workload, pattern in wanted.items():
            subjects = [obj for obj in (self._group(workload), *self._live(workload)) if obj]
            uids = {obj["metadata"]["uid"] for obj in subjects}
            notes = [c for obj in subjects for c in obj.get("status", {}).get("conditions", [])]
            notes += [e for e in self._api.list("Event", split(workload)[0]) if e["involvedObject"].get("uid") in uids]
            texts = {f"{note.get('reason', '')}: {note.get('message', '')}" for note in notes}
            if not any(re.search(pattern, text, re.IGNORECASE | re.DOTALL) for text in texts):
                yield f"{workload} does not say /{pattern}/, but {sorted(texts)}"

    def field(self, wanted: list[Object]) -> Iterator[str]:
        for rule in wanted:
            try:
                found = dig(self._api.call("GET", locate(self._api, rule)), rule.get("path", []))
            except ApiError:
                found = MISSING
            if "absent" in rule:
                holds = (found is MISSING) == bool(rule["absent"])
            elif "matches" in rule:
                holds = found is not MISSING and re.search(rule["matches"], str(found)) is not None
            else:
                holds = same(found, rule["equals"])
            if not holds:
                yield f"{rule} found {'nothing' if found is MISSING else repr(found)}"

    def count(self, wanted: list[Object]) -> Iterator[str]:
        for rule in wanted:
            selector = rule.get("selector", "")
            if isinstance(selector, dict):
                selector = ",".join(f"{key}={value}" for key, value in selector.items())
            found = len(self._api.list(rule["kind"], rule.get("namespace"), selector, rule.get("apiVersion")))
            if not agrees(found, rule["is"]):
                yield f"{rule} found {found}"
