"""Volcano's `nodeinfo.volcano.sh/v1alpha1`: Numatopology."""

from typing import Annotated

import msgspec

from scheduler.manifests.meta import Manifest, Part

Id = Annotated[int, msgspec.Meta(ge=0)]


class CpuDetail(Part, frozen=True):
    numa: Id = 0
    socket: Id = 0
    core: Id = 0


class NumaResource(Part, frozen=True):
    #: For CPUs, the free ones, as in `0,2-4`.
    allocatable: str = ""
    capacity: int = 0


class ContainerAllocation(Part, frozen=True):
    name: str = ""
    allocations: dict[str, str] = {}


class PodAllocation(Part, frozen=True):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    container_allocations: tuple[ContainerAllocation, ...] = ()


class NumatopologySpec(Part, frozen=True):
    policies: dict[str, str] = {}
    numares: dict[str, NumaResource] = {}
    cpu_detail: dict[str, CpuDetail] = {}
    res_reserved: dict[str, str] = {}
    pod_allocations: tuple[PodAllocation, ...] = ()


class Numatopology(Manifest, frozen=True):
    """The CPUs of the node of the same name, as an exporter sees them."""

    spec: NumatopologySpec = NumatopologySpec()
