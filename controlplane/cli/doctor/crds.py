"""Whether the cluster's CRDs can store what Pumice writes."""

from collections.abc import Iterator

from controlplane.cli.doctor import Note
from controlplane.cluster.crds import crd_manifests
from controlplane.cluster.crds.schema import PRESERVE_UNKNOWN
from controlplane.cluster.listing import objects
from controlplane.cluster.port import Cluster
from scheduler.manifests.kinds import CRD, JOB, POD_GROUP, QUEUE
from scheduler.manifests.meta import Json

_ESSENTIAL = {f"{kind.plural}.{kind.group}" for kind in (POD_GROUP, QUEUE, JOB)}
_CREATE = "Run `pumice crds | kubectl create -f -`. It adds those that are missing, and leaves the others."
_REPLACE = "Once Volcano is stopped, run `pumice crds | kubectl apply --server-side --force-conflicts -f -`."
_NAMESPACES = "spec.allowedNamespaces"
MOST_NAMED = 8


def check_crds(cluster: Cluster) -> Iterator[Note]:
    """Raises ClusterError."""
    stored = {each["metadata"]["name"]: each for each in objects(cluster, CRD)}
    wanted = {each["metadata"]["name"]: each for each in crd_manifests()}
    notes = [note for name in wanted if name in stored for note in _compare(name, wanted[name], stored[name])]
    missing = wanted.keys() - stored.keys()
    if essential := sorted(missing & _ESSENTIAL):
        notes.append(Note("error", f"These CRDs are missing: {', '.join(essential)}.", _CREATE))
    if others := sorted(missing - _ESSENTIAL):
        notes.append(Note("warning", f"What rests on these missing CRDs is off: {', '.join(others)}.", _CREATE))
    yield from notes or [Note("ok", f"All {len(wanted)} CRDs are served, with every field that Pumice uses.")]


def _compare(name: str, wanted: Json, stored: Json) -> Iterator[Note]:
    (ours,) = wanted["spec"]["versions"]
    served = {each["name"]: each for each in stored["spec"]["versions"] if each["served"]}
    if not (theirs := served.get(ours["name"])):
        message = f"{name} serves {', '.join(served) or 'no version'}, and Pumice needs {ours['name']}."
        yield Note("error", message, f"Make it serve {ours['name']}; `pumice crds` prints that version.")
        return
    if (scope := stored["spec"]["scope"]) != wanted["spec"]["scope"]:
        action = "A scope cannot change. Save its objects, delete the CRD, and create the one from `pumice crds`."
        yield Note("error", f"{name} has the scope {scope}, and Pumice needs {wanted['spec']['scope']}.", action)
    if (has := "status" in theirs.get("subresources", {})) != ("status" in ours["subresources"]):
        message = f"{name} has {'a' if has else 'no'} status subresource, so the statuses that Pumice writes are lost."
        yield Note("error", message, _REPLACE)
    if lost := list(pruned(ours["schema"]["openAPIV3Schema"], theirs.get("schema", {}).get("openAPIV3Schema", {}))):
        more = f" and {len(lost) - MOST_NAMED} more" if len(lost) > MOST_NAMED else ""
        message = f"{name} drops these fields, so they have no effect: {', '.join(lost[:MOST_NAMED])}{more}."
        action = f"Tenants need {_NAMESPACES}." if _NAMESPACES in lost else "Nothing, unless you need them."
        yield Note("warning", message, f"{action} {_REPLACE}")


def pruned(ours: Json, theirs: Json, path: str = "") -> Iterator[str]:
    """The outermost fields of our schema that the API server would drop under theirs."""
    for name, inner in ours.get("properties", {}).items():
        if not path and name in ("apiVersion", "kind", "metadata"):
            continue
        place = f"{path}.{name}".removeprefix(".")
        known = theirs.get("properties", {}).get(name, theirs.get("additionalProperties"))
        if isinstance(known, dict):
            yield from pruned(inner, known, place)
        elif not (known or theirs.get(PRESERVE_UNKNOWN)):
            yield place
    for keyword, step in (("items", "[]"), ("additionalProperties", ".*")):
        if keyword in ours and isinstance(theirs.get(keyword), dict):
            yield from pruned(ours[keyword], theirs[keyword], path + step)
