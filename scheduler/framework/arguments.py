"""Reading the arguments of a plugin or an action, once, when the config is loaded."""

import difflib
import math
from collections.abc import Iterable, Mapping

from scheduler.manifests.duration import parse_duration


class ConfigError(ValueError):
    """The scheduler config is refused. The message names the place and the cause."""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Words for a name that is not among the known ones, with the likeliest that is."""
    choices = sorted(known)
    if close := difflib.get_close_matches(name[:100], choices, n=1, cutoff=0.8):
        return f"unknown {what} {name!r}; did you mean {close[0]!r}?"
    return f"unknown {what} {name!r}; " + (f"the known ones are {', '.join(choices)}" if choices else "it takes none")


class Arguments:
    """A mapping from the config. Numbers and booleans may be quoted or bare. Every method raises ConfigError."""

    def __init__(self, given: object, where: str, noun: str = "argument", inert: list[str] | None = None) -> None:
        if not isinstance(given, Mapping | None):
            raise ConfigError(f"{where}: expected keys and values, not {given!r:.60}")
        self.where = where
        #: A sentence for each thing in the config that does nothing. The mappings within this one add theirs.
        self.inert = [] if inert is None else inert
        self._noun = noun
        self._given = {str(key): value for key, value in (given or {}).items() if value is not None}
        self._asked: set[str] = set()

    def keys(self, prefix: str = "") -> list[str]:
        return [key for key in self._given if key.startswith(prefix)]

    def raw(self, key: str) -> object:
        self._asked.add(key)
        return self._given.get(key)

    def number(self, key: str, default: float, *, least: float = 0, most: float = 1e9) -> float:
        value = self.raw(key)
        if value is None:
            return default
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not least <= number <= most:
            bounds = f"of at least {least:g}" if most == 1e9 and not number > most else f"from {least:g} to {most:g}"
            raise self.error(key, f"expected a number {bounds}, not {value!r:.60}")
        return number

    def integer(self, key: str, default: int, *, least: int = 0) -> int:
        number = self.number(key, default, least=least)
        if number != int(number):
            raise self.error(key, f"expected a whole number, not {number}")
        return int(number)

    def flag(self, key: str, default: bool) -> bool:
        value = self.raw(key)
        if value is None:
            return default
        if str(value).lower() not in ("true", "false"):
            raise self.error(key, f"expected true or false, not {value!r:.60}")
        return str(value).lower() == "true"

    def text(self, key: str, default: str = "") -> str:
        value = self.raw(key)
        if not isinstance(value, str | None):
            raise self.error(key, f"expected text, not {value!r:.60}")
        return default if value is None else value.strip()

    def words(self, key: str) -> tuple[str, ...]:
        """A comma-separated string, or a list."""
        value = self.raw(key)
        parts = [str(each) for each in value] if isinstance(value, list) else self.text(key).split(",")
        return tuple(filter(None, (part.strip() for part in parts)))

    def duration(self, key: str, default: float | None) -> float | None:
        value = self.raw(key)
        try:
            return default if value is None else parse_duration(str(value))
        except ValueError as error:
            raise self.error(key, str(error)) from None

    def items(self, key: str) -> list[object]:
        value = self.raw(key)
        if not isinstance(value, list | None):
            raise self.error(key, f"expected a list, not {value!r:.60}")
        return value or []

    def section(self, key: str) -> "Arguments":
        """A nested mapping, which the caller finishes."""
        return self.within(self.raw(key), self._placed(key))

    def within(self, given: object, where: str, noun: str = "key") -> "Arguments":
        """Another mapping of the same config, which the caller finishes."""
        return Arguments(given, where, noun, self.inert)

    def ignore(self, key: str, why: str) -> None:
        """Takes the key, and reports it if it is given. A `*` at its end stands for any text."""
        for each in self.keys(key[:-1]) if key.endswith("*") else [key]:
            if self.raw(each) is not None:
                self.report(each, why)

    def report(self, what: str, why: str) -> None:
        if (sentence := self._placed(f"{what} does nothing: {why}")) not in self.inert:
            self.inert.append(sentence)

    def error(self, key: str, problem: str) -> ConfigError:
        return self._error(f"{key}: {problem}")

    def finish(self) -> None:
        """Refuses any key that nobody asked for."""
        for key in self._given:
            if key not in self._asked:
                raise self._error(unknown(self._noun, key, self._asked))

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(self._placed(problem))

    def _placed(self, text: str) -> str:
        return f"{self.where}: {text}" if self.where else text
