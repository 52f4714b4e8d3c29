"""A plugin's arguments, read as Go's `flag` package reads them."""

import re
from collections.abc import Mapping, Sequence

from scheduler.manifests.meta import ManifestError

Flags = Mapping[str, str | int | bool]

_BOOLEANS = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"[-+]?[0-9]\w{0,63}", re.ASCII)
_OCTAL_PREFIX = re.compile(r"^([-+]?)0(?=[0-9_])")


def parse_flags(defaults: Flags, arguments: Sequence[str], field: str) -> Flags:
    """Every flag's value; its default gives its type. Raises ManifestError, also for what Go would drop unread."""
    flags = dict(defaults)
    remaining = iter(arguments)
    for argument in remaining:
        if argument in ("-", "--") or not argument.startswith("-"):
            _refuse_unread([*remaining] if argument == "--" else [argument, *remaining], field)
            break
        name, has_value, given = argument[1:].removeprefix("-").partition("=")
        if name not in defaults:
            known = ", ".join(f"--{flag}" for flag in defaults) or "no flags"
            raise ManifestError(field, f"{argument.partition('=')[0][:64]!r} is not its flag; it takes {known}")
        default = defaults[name]
        value = given if has_value else "true" if isinstance(default, bool) else next(remaining, None)
        if value is None:
            raise ManifestError(field, f"--{name} has no value; write --{name}=VALUE")
        try:
            flags[name] = _typed(value, default)
        except (KeyError, ValueError):
            wanted = "true or false" if isinstance(default, bool) else "a whole number"
            raise ManifestError(field, f"--{name} is {value[:64]!r}; use {wanted}") from None
    return flags


def _refuse_unread(arguments: Sequence[str], field: str) -> None:
    # `[""]` and `[--switch, "true"]` are common, and mean what they seem to.
    if stray := next((argument for argument in arguments if argument not in ("", "true")), ""):
        problem = f"{stray.partition('=')[0][:64]!r} would be ignored; write each argument as --flag=value"
        raise ManifestError(field, problem)


def _typed(value: str, default: str | int | bool) -> str | int | bool:
    if isinstance(default, bool):
        return _BOOLEANS[value]
    if isinstance(default, str):
        return value
    if not _NUMBER.fullmatch(value):
        raise ValueError(value)
    return int(_OCTAL_PREFIX.sub(r"\g<1>0o", value), 0)
