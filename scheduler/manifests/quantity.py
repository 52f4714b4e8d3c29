"""Kubernetes quantities as exact integers: thousandths of a CPU or of a model of GPU, and whole units of all else."""

import math
import re
from fractions import Fraction
from functools import lru_cache

from scheduler.manifests.meta import Quantity
from scheduler.manifests.names import MODEL_KEY

#: Kubernetes caps a quantity at this many units.
LARGEST = 2**63 - 1
MAX_LENGTH = 64

_BINARY = {f"{letter}i": 1024 ** (power + 1) for power, letter in enumerate("KMGTPE")}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SYNTAX = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d+)|([KMGTPE]i|[numkMGTPE]?))", re.ASCII)
# Beyond this exponent, every number of at most MAX_LENGTH digits is either capped or below one thousandth.
_MAX_EXPONENT = 2 * MAX_LENGTH


class QuantityError(ValueError):
    pass


@lru_cache(maxsize=4096)
def parse_quantity(quantity: Quantity) -> Fraction:
    text = str(quantity).strip()
    match = _SYNTAX.fullmatch(text) if len(text) <= MAX_LENGTH else None
    if not match:
        raise QuantityError(f"{text[:MAX_LENGTH]!r} is not a quantity; {_likely_fix(text[:MAX_LENGTH])}")
    digits, exponent, suffix = match.groups()
    if suffix in _BINARY:
        value = Fraction(digits) * _BINARY[suffix]
    else:
        power = _DECIMAL[suffix] if exponent is None else max(-_MAX_EXPONENT, min(int(exponent), _MAX_EXPONENT))
        value = Fraction(digits) * Fraction(10) ** power
    return max(Fraction(-LARGEST), min(value, Fraction(LARGEST)))


def scale_of(resource: str) -> int:
    """How many stored units make one unit of the resource."""
    return 1000 if resource == "cpu" or resource.endswith(".cpu") or resource.startswith(MODEL_KEY) else 1


@lru_cache(maxsize=4096)
def to_amount(resource: str, quantity: Quantity) -> int:
    """Rounds up, as kube-scheduler does. Raises QuantityError, also for a negative quantity."""
    value = parse_quantity(quantity)
    if value < 0:
        raise QuantityError(f"{quantity} is negative; use 0 or more")
    return math.ceil(value * scale_of(resource))


def is_bytes(resource: str) -> bool:
    if "deviceclass/" in resource:
        return "memory.deviceclass/" in resource
    return (resource.endswith(("memory", "storage")) and "/" not in resource) or "hugepages-" in resource


def to_quantity(resource: str, amount: int) -> str:
    """An exact quantity for the amount, with the largest suffix that keeps it whole."""
    if scale_of(resource) == 1000:
        return f"{amount}m" if amount % 1000 else str(amount // 1000)
    if amount and is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
        for suffix in "EPTGMk":
            if amount % 10 ** _DECIMAL[suffix] == 0:
                return f"{amount // 10 ** _DECIMAL[suffix]}{suffix}"
    return str(amount)


def to_text(resource: str, amount: int) -> str:
    """The amount for people: `1.5` CPUs, `1.25Ti` of memory. Bytes are rounded to two decimals."""
    if scale_of(resource) == 1000:
        whole, thousandths = divmod(abs(amount), 1000)
        return "-" * (amount < 0) + f"{whole}.{thousandths:03}".rstrip("0").rstrip(".")
    if is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return f"{amount / size:.2f}".rstrip("0").rstrip(".") + suffix
    return str(amount)


def _likely_fix(text: str) -> str:
    if re.fullmatch(r"\d{1,3}(,\d{3})+\w*", text):
        return f"write it without commas, as {text.replace(',', '')}"
    if re.fullmatch(r"\d+,\d+\w*", text):
        return f"use a decimal point, as in {text.replace(',', '.')}"
    if unit := re.fullmatch(r"(\d+\.?\d*) *([KMGTPE])(i?B?)", text, re.IGNORECASE):
        if unit[2] == "m" and not unit[3]:
            return f"did you mean {unit[1]}m?"
        return f"did you mean {unit[1]}{unit[2].upper()}i?"
    return "write a number with an optional suffix, such as 8, 500m or 16Gi"
