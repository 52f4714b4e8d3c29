"""What Kubernetes adds to CEL for device selectors: quantities, versions, optionals, strings, lists and sets."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice, pairwise
from typing import Any

import re2
from celpy.celtypes import BoolType, DoubleType, IntType, ListType, StringType

from scheduler.manifests.quantity import QuantityError, parse_quantity

#: A call is one step however much it does, so these bound what one may build and compare.
MAX_TEXT, MAX_PAIRS = 65_536, 4096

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


def _select(holder: Any, key: Any) -> Maybe:
    holders = holder.values if isinstance(holder, Maybe) else (holder,)
    return Maybe(tuple(each[key] for each in holders if key in (range(len(each)) if isinstance(each, list) else each)))


def _at_most(size: int, most: int) -> None:
    if size > most:
        raise ValueError("its arguments are too large")


def _replace(text: str, old: str, new: str, count: int = -1) -> StringType:
    _at_most(len(text) + text.count(old) * len(new), MAX_TEXT)
    return StringType(text.replace(old, new, count))


def _join(texts: list[str], separator: str = "") -> StringType:
    _at_most(len(texts) * len(separator), MAX_TEXT)
    return StringType(separator.join(texts))


def _find_all(text: str, pattern: str, count: int = -1) -> ListType:
    _at_most(len(text), MAX_PAIRS)
    found = islice(re2.finditer(str(pattern), str(text)), None if count < 0 else int(count))
    return ListType(StringType(each.group()) for each in found)


def _index(whole: Any, part: Any, start: int = 0) -> IntType:
    if isinstance(whole, list):
        return IntType(whole.index(part) if part in whole else -1)
    return IntType(whole.find(part, start))


def _last_index(whole: Any, part: Any, start: int | None = None) -> IntType:
    if isinstance(whole, list):
        return IntType(len(whole) - 1 - whole[::-1].index(part) if part in whole else -1)
    return IntType(whole.rfind(part, 0, None if start is None else start + len(part)))


def _sum(items: list[Any]) -> Any:
    if not all(isinstance(each, int | float) for each in items):
        raise ValueError("only numbers have a sum")
    return sum(items[1:], items[0]) if items else IntType(0)


def _among(items: list[Any], others: list[Any]) -> list[bool]:
    _at_most(len(items) * len(others), MAX_PAIRS)
    return [each in others for each in items]


def _split(text: str, separator: str, count: int = -1) -> ListType:
    parts = text.split(separator, count - 1 if count > 0 else -1) if separator else text
    return ListType(map(StringType, parts if count else ()))


#: `.?name` and `[?key]` are rewritten to calls of this.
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
    "or": lambda maybe, other: maybe if maybe.values else other,
    "optional_of": lambda value: Maybe((value,)),
    "optional_none": lambda: Maybe(()),
    "lowerAscii": lambda text: StringType(text.encode().lower().decode()),
    "upperAscii": lambda text: StringType(text.encode().upper().decode()),
    "trim": lambda text: StringType(text.strip()),
    "split": _split,
    "join": _join,
    "replace": _replace,
    "find": lambda text, pattern: next(iter(_find_all(text, pattern, 1)), StringType("")),
    "findAll": _find_all,
    "charAt": lambda text, index: StringType(text[index : index + 1]),
    "indexOf": _index,
    "lastIndexOf": _last_index,
    "isSorted": lambda items: BoolType(all(first <= second for first, second in pairwise(items))),
    "sum": _sum,
    "min": min,
    "max": max,
    "sets_contains": lambda items, part: BoolType(all(_among(part, items))),
    "sets_equivalent": lambda first, second: BoolType(all(_among(first, second) + _among(second, first))),
    "sets_intersects": lambda first, second: BoolType(any(_among(first, second))),
    "substring": lambda text, start, end=None: StringType(text[start:end]),
}
