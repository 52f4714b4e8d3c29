"""Runs a selector's CEL on one device, within a limit on its steps."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import celpy
from celpy.celparser import CELParseError
from celpy.celtypes import BoolType, IntType, MapType, StringType
from celpy.evaluation import Activation, CELEvalError, Evaluator
from lark import Tree

from scheduler.manifests.kubernetes.resource import Attribute
from scheduler.plugins.dra.cel_functions import FUNCTIONS, SELECT, Amount, semver
from scheduler.plugins.dra.devices import Device

#: Kubernetes' own limit on an expression, in characters.
MAX_LENGTH = 10 * 1024
MAX_STEPS = 20_000

_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_TOKEN = re.compile(rf"{_STRING}|\.\?(\w+)|(?<![\w.])(sets|optional)\.(\w+)(?=\s*\()|\[\s*\?|[\[\]]")
TOO_COSTLY = f"takes more than {MAX_STEPS} steps, or nests too deeply"


class Program:
    def __init__(self, expression: str) -> None:
        self._tree: Tree[Any] | None = None
        self._fault = f"is longer than {MAX_LENGTH} characters"
        if len(expression) <= MAX_LENGTH:
            try:
                self._tree = _environment().compile(_in_plain_cel(expression))
            except CELParseError as error:
                self._fault = f"cannot be parsed at line {error.line}, column {error.column}"

    def run(self, device: Device) -> tuple[bool | str, int]:
        """Whether it accepts the device, or else what went wrong, worded to follow "a selector that"; and the steps."""
        if self._tree is None:
            return self._fault, 0
        meter = _Meter()
        activation = Activation(annotations=_environment().annotations, functions=FUNCTIONS)
        try:
            result = _Metered(self._tree, activation, meter).evaluate({"device": _variable(device)})
        except (_OverLimit, RecursionError):
            return TOO_COSTLY, MAX_STEPS
        except Exception as error:  # the library lets Python's own errors through for some ill-typed expressions
            return f"fails ({_gist(error)})", meter.steps
        return bool(result) if isinstance(result, BoolType | bool) else "gives neither true nor false", meter.steps


def _in_plain_cel(expression: str) -> str:
    """The library's grammar lacks `.?name`, `[?key]` and functions with a dot in their names, so they become calls."""
    closers: list[str] = []

    def rewrite(found: re.Match[str]) -> str:
        token = found[0]
        if found[1]:
            return f'.{SELECT}("{found[1]}")'
        if found[2]:
            return f"{found[2]}_{found[3]}"
        if token.startswith("["):
            closers.append("]" if token == "[" else ")")
            return token if token == "[" else f".{SELECT}("
        return closers.pop() if token == "]" and closers else token

    return _TOKEN.sub(rewrite, expression)


class _OverLimit(BaseException):
    """No Exception, so that the library cannot turn it into a value that `||` then discards."""


class _Meter:
    def __init__(self) -> None:
        self.steps = 0

    def add(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise _OverLimit

    def weigh(self, value: object) -> None:
        """Values cost by their size, since a few steps could otherwise double one again and again."""
        if isinstance(value, str | bytes):
            self.add(len(value) // 16)
        elif isinstance(value, list | dict) and not isinstance(value, _Given):
            self.add(len(value))
            for item in value.values() if isinstance(value, dict) else value:
                self.weigh(item)


class _Metered(Evaluator):
    def __init__(self, tree: Tree[Any], activation: Activation, meter: _Meter) -> None:
        super().__init__(tree, activation)
        self._meter = meter

    def sub_evaluator(self, ast: Tree[Any]) -> "_Metered":
        return _Metered(ast, self.activation, self._meter)

    def _visit_tree(self, tree: Tree[Any]) -> Any:
        self._meter.add(1)
        value = super()._visit_tree(tree)
        if tree.data in ("primary", "member_dot_arg"):
            self._meter.weigh(value)
        return value

    def member_dot_arg(self, tree: Tree[Any]) -> Any:
        """Adds `cel.bind(name, value, expression)`."""
        receiver, method, *arguments = tree.children
        if method == "bind" and _name_in(receiver) == "cel":
            name, value, body = arguments[0].children
            return self.sub_evaluator(body).evaluate({_name_in(name): self._visit_tree(value)})
        return super().member_dot_arg(tree)


class _Given(MapType):
    """A part of the device."""


class _Domains(_Given):
    def __missing__(self, domain: str) -> MapType:
        return _Given()


@cache
def _environment() -> celpy.Environment:
    return celpy.Environment()


def _name_in(tree: Tree[Any]) -> str:
    return "".join(tree.scan_values(lambda token: token is not None))


def _variable(device: Device) -> MapType:
    fields = {
        "driver": StringType(device.id.driver),
        "allowMultipleAllocations": BoolType(device.spec.allow_multiple_allocations),
        "attributes": _by_domain({name: _typed(each) for name, each in device.attributes.items()}),
        "capacity": _by_domain({name: Amount(each.value) for name, each in device.capacity.items()}),
    }
    return _Given({StringType(name): value for name, value in fields.items()})


def _by_domain(values: Mapping[str, Any]) -> _Domains:
    domains: dict[Any, Any] = {}
    for qualified, value in values.items():
        domain, _, name = qualified.partition("/")
        domains.setdefault(StringType(domain), _Given())[StringType(name)] = value
    return _Domains(domains)


def _typed(attribute: Attribute) -> object:
    if attribute.version is not None:
        try:
            return semver(attribute.version)
        except ValueError:
            return StringType(attribute.version)  # only a selector that compares it fails
    if attribute.number is not None:
        return IntType(attribute.number)
    return StringType(attribute.string or "") if attribute.flag is None else BoolType(attribute.flag)


def _gist(error: Exception) -> str:
    cause = error.__cause__ if isinstance(error, CELEvalError) and isinstance(error.__cause__, ValueError) else error
    return str(cause.args[0] if cause.args else type(cause).__name__).partition(" (in activation")[0][:120]
