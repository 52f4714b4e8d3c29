"""The arguments of `deviceshare`, and the pods that they leave unserved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from scheduler.framework.arguments import Arguments, unknown
from scheduler.manifests.amounts import DEVICE_CLASS, is_metered_apart
from scheduler.plugins.deviceshare.book import DeviceBook
from scheduler.plugins.deviceshare.cards import NVIDIA
from scheduler.plugins.deviceshare.picking import BINPACK, SPREAD
from scheduler.plugins.deviceshare.survey import Labels
from scheduler.reasons.devices import DevicesUnserved
from scheduler.state.shapes import Shape

VGPU, ASCEND = "deviceshare.VGPUEnable", "deviceshare.AscendHAMiVNPUEnable"
LOCKS = "deviceshare.NodeLockEnable"
#: The switches of the modes that Pumice does not have, and the resource by which a pod asks for each.
OLDER_MODES = {
    "deviceshare.GPUSharingEnable": "volcano.sh/gpu-memory",
    "deviceshare.GPUNumberEnable": "volcano.sh/gpu-number",
    "deviceshare.AscendMindClusterVNPUEnable": "huawei.com/npu-core",
}


@dataclass(frozen=True, slots=True)
class DeviceSettings:
    vgpu: bool = False
    ascend: bool = False
    #: None leaves it to each node.
    locks: bool | None = None
    policy: str = ""
    weight: int = 0
    exclusive: tuple[Labels, ...] = ()
    older_modes: tuple[str, ...] = ()
    #: The namespace and name of the ConfigMap that has the device config.
    config_map: tuple[str, str] = ("kube-system", "volcano-vgpu-device-config")

    @classmethod
    def read(cls, arguments: Arguments) -> "DeviceSettings":
        policy, (namespace, name) = arguments.text("deviceshare.SchedulePolicy"), cls().config_map
        if policy not in ("", BINPACK, SPREAD):
            raise arguments.error("deviceshare.SchedulePolicy", unknown("policy", policy, (BINPACK, SPREAD)))
        older_modes = tuple(switch for switch in OLDER_MODES if arguments.flag(switch, False))
        for switch in older_modes:
            arguments.report(switch, f"the mode is not supported, so pods that ask for {OLDER_MODES[switch]} wait")
        return cls(
            vgpu=arguments.flag(VGPU, False),
            ascend=arguments.flag(ASCEND, False),
            locks=None if arguments.raw(LOCKS) is None else arguments.flag(LOCKS, False),
            policy=policy,
            weight=arguments.integer("deviceshare.ScheduleWeight", 0),
            exclusive=tuple(_rules(arguments, "deviceshare.GPUExclusiveRules")),
            older_modes=older_modes,
            config_map=(
                arguments.text("deviceshare.KnownGeometriesCMNamespace") or namespace,
                arguments.text("deviceshare.KnownGeometriesCMName") or name,
            ),
        )

    def serves(self, family: str) -> bool:
        return self.vgpu if family == NVIDIA else self.ascend


NOTHING_SERVED = DeviceSettings()


def unserved(book: DeviceBook, settings: DeviceSettings, shape: Shape) -> DevicesUnserved | None:
    """Why such a pod could get no device on any node. A resource that nothing else would check keeps it waiting."""
    for switch in settings.older_modes:
        if OLDER_MODES[switch] in shape.request:
            problem = f"the mode {switch} is not supported; use {ASCEND if 'Ascend' in switch else VGPU}"
            return DevicesUnserved(OLDER_MODES[switch], problem)
    wants = shape.wants.get(DeviceBook)
    wished = {wish.family for wish in wants.wishes} if wants else ()
    served = [family for family in book.families if family.name in wished and settings.serves(family.name)]
    if wants and served and (book.config.problem or wants.in_init):
        return DevicesUnserved(served[0].number, book.config.problem or "an init container cannot have a shared device")
    for resource in shape.request:
        is_unchecked = "/" in resource and DEVICE_CLASS not in resource and is_metered_apart(resource)
        if is_unchecked and not any(resource in family.resources for family in served):
            family = next((each for each in book.families if resource in each.resources), None)
            if not family:
                return DevicesUnserved(resource, book.config.problem or "the device config does not name it")
            if settings.serves(family.name):
                return DevicesUnserved(resource, f"it does not ask for {family.number} too")
            switch = VGPU if family.name == NVIDIA else ASCEND
            return DevicesUnserved(resource, f"the scheduler config lacks the plugin deviceshare with {switch}")
    return None


def _rules(arguments: Arguments, key: str) -> Iterator[Labels]:
    for rule in arguments.items(key):
        if not (isinstance(rule, Mapping) and rule and all(isinstance(each, str) for each in (*rule, *rule.values()))):
            raise arguments.error(key, f"expected labels and their values, as text, not {rule!r:.60}")
        yield frozenset(rule.items())
