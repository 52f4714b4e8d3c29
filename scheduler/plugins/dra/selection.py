"""Which devices a selector accepts. CEL is slow, so it runs once for all the devices that it cannot tell apart."""

import re
from collections.abc import Hashable

from scheduler.plugins.dra.devices import Device

#: Over all the devices that one selector can tell apart. Past this it accepts no further ones.
MAX_TOTAL_STEPS = 1_000_000

_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver\b|allowMultipleAllocations\b|(attributes|capacity)\[["']([\w.-]+)["']\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[["'](\w+)["']\]))"""
)


class Selector:
    def __init__(self, expression: str) -> None:
        # The library takes a while to load, which a cluster without claims is spared.
        from scheduler.plugins.dra.cel import Program

        self._program = Program(expression)
        self._reads = _reads_of(expression)
        self._verdicts: dict[Hashable, bool | str] = {}
        self._steps = 0

    def judge(self, device: Device) -> bool | str:
        """Whether it accepts the device, or else what went wrong, worded to follow "a selector that"."""
        seen = device.id.driver, device.spec.allow_multiple_allocations, self._seen_of(device)
        if seen not in self._verdicts:
            if self._steps > MAX_TOTAL_STEPS:
                return f"takes more than {MAX_TOTAL_STEPS} steps over all devices"
            self._verdicts[seen], steps = self._program.run(device)
            self._steps += steps
        return self._verdicts[seen]

    def _seen_of(self, device: Device) -> Hashable:
        if self._reads is None:
            return tuple(device.attributes.items()), tuple(device.capacity.items())
        return tuple([(device.capacity if sized else device.attributes).get(name) for sized, name in self._reads])


def _reads_of(expression: str) -> list[tuple[bool, str]] | None:
    """Whether each is a capacity, and its name. None unless every mention of `device` plainly says what it reads."""
    reads = _PLAIN_READ.findall(expression)
    if "//" in expression or len(reads) != len(re.findall(r"\bdevice\b", expression)):
        return None
    return sorted({(part == "capacity", f"{domain}/{field or key}") for part, domain, field, key in reads if part})
