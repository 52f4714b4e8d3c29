"""What Kubernetes adds to CEL for device selectors: quantities, semantic versions, optionals and some of strings."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from celpy.celtypes import BoolType, DoubleType, IntType, ListType, StringType

from scheduler.manifests.quantity import QuantityError, parse_quantity

_NUMBER = r"(0|[1-9][0-9]{0,18})"
_WORDS = r"[0-9A-Za-z-]{1,64}(?:\.[0-9A-Za-z-]{1,64})*"
_SEMVER = re.compile(rf"{_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-({_WORDS}))?(?:\+{_WORDS})?")


@dataclass(frozen=True, order=True)
class Amount:
    value: Fraction


@dataclass(frozen=True, order=True)
class Version:
    numbers: tuple[int, ...]
    is_release: bool
    #: Numeric identifiers sort before the others.
    prerelease: tuple[tuple[bool, int, str], ...]


@dataclass(frozen=True)
class Maybe:
    #: Empty, or the one value.
    values: tuple[Any, ...]


def quantity(text: str) -> Amount:
    return Amount(parse_quantity(str(text)))


def semver(text: str, normalize: bool = False) -> Version:
    """Raises ValueError. `normalize` forgives a `v`, leading zeros and missing parts."""
    if normalize and (loose := re.fullmatch(r"v?([0-9]{1,19}(?:\.[0-9]{1,19}){0,2})([-+].*)?", text)):
        text = ".".join([*(str(int(each)) for each in loose[1].split(".")), "0", "0"][:3]) + (loose[2] or "")
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text[:64]!r} is not a semantic version")
    words = match[4].split(".") if match[4] else []
    prerelease = tuple((False, int(each), "") if each.isdigit() else (True, 0, each) for each in words)
    return Version(tuple(map(int, match.groups()[:3])), not words, prerelease)


def _parses(parse: Callable[..., object]) -> Callable[..., BoolType]:
    def check(*arguments: Any) -> BoolType:
        try:
            parse(*arguments)
        except (QuantityError, ValueError):
            return BoolType(False)
        return BoolType(True)

    return check


def _compare(first: Any, second: Any) -> IntType:
    return IntType((first > second) - (first < second))


def _value(operand: Amount | int) -> Fraction:
    return operand.value if isinstance(operand, Amount) else Fraction(int(operand))


def _as_integer(amount: Amount) -> IntType:
    if amount.value.denominator != 1:
        raise ValueError("the quantity is not an integer")
    return IntType(amount.value.numerator)


def _select(holder: Any, name: str) -> Maybe:
    maps = holder.values if isinstance(holder, Maybe) else (holder,)
    return Maybe(tuple(each[name] for each in maps if name in each))


def _split(text: str, separator: str) -> ListType:
    return ListType(map(StringType, text.split(separator) if separator else text))


#: `.?name` is rewritten to a call of this, since the library's grammar lacks it.
SELECT = "optionalField"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "quantity": quantity,
    "isQuantity": _parses(quantity),
    "isInteger": _parses(_as_integer),
    "asInteger": _as_integer,
    "asApproximateFloat": lambda amount: DoubleType(float(amount.value)),
    "sign": lambda amount: _compare(amount.value, 0),
    "add": lambda amount, other: Amount(amount.value + _value(other)),
    "sub": lambda amount, other: Amount(amount.value - _value(other)),
    "semver": semver,
    "isSemver": _parses(semver),
    "major": lambda version: IntType(version.numbers[0]),
    "minor": lambda version: IntType(version.numbers[1]),
    "patch": lambda version: IntType(version.numbers[2]),
    "compareTo": _compare,
    "isGreaterThan": lambda first, second: BoolType(first > second),
    "isLessThan": lambda first, second: BoolType(first < second),
    SELECT: _select,
    "hasValue": lambda maybe: BoolType(bool(maybe.values)),
    "value": lambda maybe: maybe.values[0],
    "orValue": lambda maybe, otherwise: maybe.values[0] if maybe.values else otherwise,
    "lowerAscii": lambda text: StringType(text.encode().lower().decode()),
    "upperAscii": lambda text: StringType(text.encode().upper().decode()),
    "trim": lambda text: StringType(text.strip()),
    "split": _split,
    "indexOf": lambda text, part, start=0: IntType(text.find(part, start)),
    "substring": lambda text, start, end=None: StringType(text[start:end]),
}
