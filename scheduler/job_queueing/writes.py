"""One change to the cluster that job queueing asks for."""

from dataclasses import dataclass, field
from typing import Literal

from scheduler.manifests.meta import Json, ObjectMeta


@dataclass(frozen=True, slots=True)
class Write:
    #: The unit's or the Queue's.
    key: str
    target: Literal["job", "unit", "queue"]
    verb: Literal["create", "patch", "status", "delete"]
    #: Of the object as it was read. For a creation, only the namespace and the name.
    metadata: ObjectMeta
    body: Json = field(default_factory=dict)
    #: The kind of a job.
    kind: str = ""
    #: The type, reason and message of an event on the job, once the write has landed.
    event: tuple[Literal["Normal", "Warning"], str, str] | None = None


def at_version(metadata: ObjectMeta, merge: Json) -> Json:
    return merge | {"metadata": merge.get("metadata", {}) | {"resourceVersion": metadata.resource_version}}


def owned_by(api_version: str, kind: str, owner: ObjectMeta) -> list[Json]:
    return [{"apiVersion": api_version, "kind": kind, "name": owner.name, "uid": owner.uid, "controller": True}]
