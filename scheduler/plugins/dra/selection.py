"""Which devices a selector accepts. CEL is slow, so it runs once for all the devices that it cannot tell apart."""

import math
import re
from collections.abc import Hashable
from typing import TYPE_CHECKING

from scheduler.plugins.dra.allowance import STEPS_TO_PARSE, STEPS_TO_START, Allowance
from scheduler.plugins.dra.devices import Device

if TYPE_CHECKING:
    from scheduler.plugins.dra.cel import Program

#: Over all the devices that one selector can tell apart. Past this it accepts no further ones.
MAX_TOTAL_STEPS = 1_000_000

_PLAIN_READ = re.compile(
    r"""\bdevice\.(?:driver\b|allowMultipleAllocations\b|(attributes|capacity)\[["']([\w.-]+)["']\]"""
    r"""(?:\.\??(\w+)\b(?!\s*\()|\[["'](\w+)["']\]))"""
)


class Selector:
    def __init__(self, expression: str) -> None:
        self._expression = expression
        self._program: Program | None = None
        self._reads = _reads_of(expression)
        self._verdicts: dict[Hashable, bool | str] = {}
        self._steps = 0
        #: Why it is run on no further device, if so.
        self._fault = ""

    def judge(self, device: Device, allowance: Allowance | None = None) -> bool | str:
        """Whether it accepts the device, or else what went wrong, worded to follow "a selector that".

        Raises Spent, rather than run the expression on an allowance that is used up.
        """
        seen = device.id.driver, device.spec.allow_multiple_allocations, self._seen_of(device)
        if seen not in self._verdicts:
            if self._fault:
                return self._fault
            self._verdicts[seen] = self._run(device, allowance or Allowance(math.inf))
        return self._verdicts[seen]

    def _run(self, device: Device, allowance: Allowance) -> bool | str:
        # The library takes a while to load, which a cluster without claims is spared.
        from scheduler.plugins.dra.cel import MAX_LENGTH, TOO_COSTLY, Program

        allowance.check()
        if not self._program:
            self._program = Program(self._expression)
            allowance.spend(min(len(self._expression), MAX_LENGTH) * STEPS_TO_PARSE)
        verdict, steps = self._program.run(device)
        allowance.spend(steps + STEPS_TO_START)
        self._steps += steps
        if verdict == TOO_COSTLY:
            self._fault = TOO_COSTLY
        elif self._steps > MAX_TOTAL_STEPS:
            self._fault = f"takes more than {MAX_TOTAL_STEPS} steps over all devices"
        return verdict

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
