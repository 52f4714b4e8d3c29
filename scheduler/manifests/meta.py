"""What every Kubernetes object has."""

from datetime import datetime
from typing import Annotated, Any

import msgspec

Json = dict[str, Any]
Quantity = str | int | float
ResourceList = dict[str, Quantity]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**31 - 1)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=2**31 - 1)]

#: Marks a field whose default the API server fills in. Use it as `Annotated[str, STORED_DEFAULT] = "x"`.
STORED_DEFAULT = msgspec.Meta(extra={"stored_default": True})


class ManifestError(ValueError):
    """One field of an object is wrong."""

    def __init__(self, field: str, problem: str) -> None:
        super().__init__(f"{field}: {problem}" if field else problem)
        self.field = field
        self.problem = problem


class Part(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """A piece of a manifest. Fields that it does not declare are skipped when decoding."""


class OwnerReference(Part, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


class ObjectMeta(Part, frozen=True):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    deletion_grace_period_seconds: int | None = None

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    @property
    def created(self) -> float:
        """Unix seconds, or 0 for an object that no API server has stored."""
        return self.creation_timestamp.timestamp() if self.creation_timestamp else 0.0


def same_but_for_version(first: ObjectMeta, second: ObjectMeta) -> bool:
    return (
        msgspec.structs.replace(first, resource_version=second.resource_version, generation=second.generation) == second
    )


class Requirement(Part, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()


class LabelSelector(Part, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class Condition(Part, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None


def object_key(namespace: str, name: str) -> str:
    """`namespace/name`, or the bare name of a cluster-scoped object."""
    return f"{namespace}/{name}" if namespace else name


class Manifest(Part, frozen=True):
    """A whole object. Its `apiVersion` and `kind` follow from its type; see `kinds.kind_of`."""

    metadata: ObjectMeta = ObjectMeta()

    @property
    def key(self) -> str:
        meta = self.metadata
        return f"{meta.namespace}/{meta.name}" if meta.namespace else meta.name


class Unreadable(Manifest, frozen=True):
    """Stands in for an object that could not be decoded, so that it can be set aside by name."""

    manifest_type: type[Manifest] = Manifest
    error: str = ""
