"""The device config: key `device-config.yaml` of the ConfigMap that Volcano's device plugins read too."""

from typing import Annotated

import msgspec

from scheduler.manifests.meta import Count, Manifest, ObjectMeta, Part

#: The chip's name goes into annotation keys, and a layout's into a list with separators.
Word = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]*$", max_length=40)]


class MigInstance(Part, frozen=True):
    name: str = ""
    memory: Count = 0
    count: Annotated[int, msgspec.Meta(ge=0, le=64)] = 0


class MigGeometry(Part, frozen=True):
    group: Word
    geometries: Annotated[tuple[MigInstance, ...], msgspec.Meta(max_length=64)] = ()


class MigModels(Part, frozen=True):
    models: tuple[str, ...] = ()
    allowed_geometries: tuple[MigGeometry, ...] = ()


class Nvidia(Part, frozen=True):
    resource_count_name: str = "volcano.sh/vgpu-number"
    resource_memory_name: str = "volcano.sh/vgpu-memory"
    resource_core_name: str = "volcano.sh/vgpu-cores"
    resource_memory_percentage_name: str = ""
    gpu_memory_factor: Count = 1
    known_mig_geometries: tuple[MigModels, ...] = ()


class SliceTemplate(Part, frozen=True):
    name: str
    memory: Count


class Chip(Part, frozen=True):
    common_word: Word
    resource_name: str
    resource_memory_name: str = ""
    memory_allocatable: Count = 0
    memory_capacity: Count = 0
    templates: tuple[SliceTemplate, ...] = ()


class Vnpus(Part, frozen=True):
    hami_vnpu_core: bool = False
    configs: tuple[Chip, ...] = ()


_ASCEND_310P = Chip(
    common_word="Ascend310P",
    resource_name="huawei.com/Ascend310P",
    resource_memory_name="huawei.com/Ascend310P-memory",
    memory_allocatable=21527,
    memory_capacity=24576,
    templates=(SliceTemplate("vir01", 3072), SliceTemplate("vir02", 6144), SliceTemplate("vir04", 12288)),
)


class DeviceConfig(Manifest, frozen=True):
    """No API serves it: whoever reads the ConfigMap makes the one such object. The defaults are Volcano's."""

    metadata: ObjectMeta = ObjectMeta(name="device-config")
    nvidia: Nvidia = Nvidia()
    #: Older configs have the list of chips alone.
    vnpus: Vnpus | tuple[Chip, ...] = Vnpus(configs=(_ASCEND_310P,))
    #: Why the ConfigMap could not be read, if no earlier version of it could be either.
    problem: str = ""

    @property
    def ascend(self) -> Vnpus:
        return self.vnpus if isinstance(self.vnpus, Vnpus) else Vnpus(configs=self.vnpus)
