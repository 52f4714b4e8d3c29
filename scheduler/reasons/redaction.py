"""Types that say what a text names, and the one function that hides those names from a tenant.

The types are annotations on plain strings, so a session pays nothing for them. Values are redacted on their way out.
"""

import dataclasses
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from functools import cache
from typing import Annotated, Any, Self, TypeVar, get_args, get_type_hints

import msgspec

from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE

T = TypeVar("T")

IN_USE = "(in use)"

#: Names that say nothing of anyone. The last two begin a reference to a queue.
_COMMON = frozenset({DEFAULT_QUEUE, ROOT_QUEUE, "cluster", "namespace"})
_WORD = re.compile(r"\w(?:[-\w.=:/]*\w)?")
_SEPARATOR = re.compile(r"[=:/]")
_PIECE = re.compile(r"[^-_.]+")
_LONGEST_LABEL, _MOST_PIECES = 253, 8


class Naming(Enum):
    QUEUE = auto()
    NAMESPACE = auto()
    OBJECT = auto()
    LABEL = auto()
    PROSE = auto()
    NOBODY = auto()


#: A Queue's name, a NamespaceQueue's key, or a quota's name.
QueueName = Annotated[str, Naming.QUEUE]
NamespaceName = Annotated[str, Naming.NAMESPACE]
#: `namespace/name` of a job, or of any other object in a namespace.
ObjectKey = Annotated[str, Naming.OBJECT]
#: A node's label or taint, or a part of one.
LabelText = Annotated[str, Naming.LABEL]
#: Text whose parts have no fixed meaning, such as the kubelet's. It is redacted word by word.
Prose = Annotated[str, Naming.PROSE]
#: It cannot name another tenant: fixed words, what all tenants share, or what the job's own manifests say.
Harmless = Annotated[str, Naming.NOBODY]


class Redactor(msgspec.Struct, frozen=True):
    """What one tenant, or one user of some tenants, may be told. Whoever may see everything has none."""

    namespaces: frozenset[str]
    #: The names of all tenants, with their namespaces and queues, and those of them that are the reader's own.
    taken: frozenset[str] = frozenset()
    known: frozenset[str] = frozenset()
    #: The queue that the job names. To hide it would tell its author that the name is somebody's.
    queue: str = ""
    #: What to call it instead, if its name tells more than the reader may know.
    alias: str = ""

    def for_queue(self, queue: str, alias: str = "") -> Self:
        return msgspec.structs.replace(self, queue=queue, alias=alias)

    def without(self, names: Iterable[str]) -> Self:
        """Hides these too, although they are no tenant's."""
        return msgspec.structs.replace(self, taken=self.taken.union(names))

    def names_another(self, label: str) -> bool:
        """Also as a part of a longer word, as in `speech-only` or `speech_gpu`, unless that is the reader's own."""
        words = (word for word in _SEPARATOR.split(label.lower()) if not self._is_own(word))
        return any(self._hides(part) for word in words for part in _parts_of(word[:_LONGEST_LABEL]))

    def prose(self, text: str) -> str:
        def hides(word: str) -> bool:
            return word != self.queue and self.names_another(word)

        return _WORD.sub(lambda word: IN_USE if hides(word[0]) else word[0], text)

    def shown(self, text: str, naming: Naming) -> str:
        match naming:
            case Naming.NOBODY:
                hidden = False
            case Naming.PROSE:
                return self.prose(text)
            case Naming.LABEL:
                hidden = self.names_another(text)
            case Naming.QUEUE if text == self.queue:
                return self.alias or text
            case Naming.QUEUE if "/" not in text:
                hidden = self._hides(text)
            case _:
                hidden = text.partition("/")[0] not in self.namespaces
        return IN_USE if text and hidden else text

    def _hides(self, name: str) -> bool:
        return name in self.taken and not self._is_own(name)

    def _is_own(self, name: str) -> bool:
        return name in self.known or name in self.namespaces or name in _COMMON


def _parts_of(word: str) -> Iterator[str]:
    """Itself, and every short run of its pieces."""
    pieces = [each.span() for each in _PIECE.finditer(word)]
    yield word
    yield from (word[start:end] for i, (start, _) in enumerate(pieces) for _, end in pieces[i : i + _MOST_PIECES])


def redact(value: T, redactor: Redactor | None) -> T:
    """A reason, or any struct, dataclass, tuple, list or set of them, as that reader may see it. Word the result."""
    redacted: T = value if redactor is None else _redacted(value, Naming.PROSE, redactor)
    return redacted


def _redacted(value: Any, naming: Naming, redactor: Redactor) -> Any:
    if naming is Naming.NOBODY:
        return value
    if type(value) is str:
        return redactor.shown(value, naming)
    if type(value) in (tuple, list, set, frozenset):
        return type(value)(_redacted(each, naming, redactor) for each in value)
    changes = {}
    for field, its_naming in _fields(value.__class__):
        old = getattr(value, field)
        if (new := _redacted(old, its_naming, redactor)) != old:
            changes[field] = new
    if not changes:
        return value
    if isinstance(value, msgspec.Struct):
        return msgspec.structs.replace(value, **changes)
    return dataclasses.replace(value, **changes)


@cache
def _fields(cls: type) -> tuple[tuple[str, Naming], ...]:
    """A text that does not say what it names is taken for prose."""
    return tuple((name, next(_namings(hint), Naming.PROSE)) for name, hint in field_types(cls).items())


def field_types(cls: type) -> dict[str, Any]:
    """Empty for a class that `redact` does not look into."""
    if issubclass(cls, msgspec.Struct):
        names = cls.__struct_fields__
    elif dataclasses.is_dataclass(cls):
        names = tuple(each.name for each in dataclasses.fields(cls))
    else:
        return {}
    hints = get_type_hints(cls, include_extras=True)
    return {name: hints[name] for name in names}


def _namings(hint: object) -> Iterator[Naming]:
    for part in get_args(hint):
        yield from [part] if isinstance(part, Naming) else _namings(part)
