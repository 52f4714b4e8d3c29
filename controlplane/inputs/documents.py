"""YAML and JSON as people save them, within limits."""

import codecs
import io
import os
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, BinaryIO

import msgspec
import yaml

MAX_NESTING = 100
#: How many values aliases may add to a text.
MAX_ALIASED_VALUES = 1_000_000
#: And how many characters, since one value can be long.
MAX_ALIASED_CHARACTERS = 16_000_000
MAX_NUMBER_LENGTH = 100

_TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"


class InputError(ValueError):
    """What the user gave cannot be used. The message says where and why."""


def _construct_number(loader: yaml.SafeLoader, node: yaml.ScalarNode) -> Any:
    """Kubernetes has no numbers in base 60, so `12:00:00` is text. A long number takes quadratic time to read."""
    if ":" in node.value:
        return node.value
    if len(node.value) > MAX_NUMBER_LENGTH:
        line = node.start_mark.line + 1
        raise InputError(f"line {line}: a number has more than {MAX_NUMBER_LENGTH} characters; quote it if it is text")
    return yaml.SafeLoader.yaml_constructors[node.tag](loader, node)


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Leaves dates and a lone `=` as text, as Kubernetes does."""


for _tag in ("timestamp", "value"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", yaml.SafeLoader.construct_yaml_str)
for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _construct_number)


def read_at_most(file: BinaryIO, most: int) -> bytes:
    """Raises InputError if there is more. A single `read` would set that much memory aside for the smallest file."""
    too_large = InputError(f"larger than the limit of {most // 2**20} MiB")
    with suppress(io.UnsupportedOperation):
        if os.fstat(file.fileno()).st_size > most:
            raise too_large
    data = io.BytesIO()
    while block := file.read(2**20):
        data.write(block)
        if data.tell() > most:
            raise too_large
    return data.getvalue()


def parse_documents(data: bytes) -> list[Any]:
    """The documents of a YAML or JSON text, without the empty ones. Raises InputError."""
    text = decode_text(data)
    if text.lstrip().startswith(("{", "[")) and (documents := _parse_json(text)) is not None:
        return documents
    try:
        _check_structure(text)
        return [document for document in yaml.load_all(text, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f"line {mark.line + 1}, column {mark.column + 1}: " if mark else ""
        tabs = mark and text.split("\n")[mark.line :][:1] and text.split("\n")[mark.line].lstrip(" ").startswith("\t")
        raise InputError(f"{where}{error.problem}" + ("; indent with spaces, not tabs" if tabs else "")) from None
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except LookupError:
        raise InputError("not valid YAML: a value does not fit its tag, such as !!bool or !!int") from None


def decode_text(data: bytes) -> str:
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        # Files that were joined with `cat` have a byte order mark in the middle.
        return data.decode(encoding).replace("\r\n", "\n").replace("\n\ufeff", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def _parse_json(text: str) -> list[Any] | None:
    """One value, or one a line. None if the text is not JSON: it may still be YAML, whose errors name a line."""
    decoder = msgspec.json.Decoder()
    for by_line in (False, True):
        try:
            documents: list[Any] = decoder.decode_lines(text) if by_line else [decoder.decode(text)]
        except msgspec.DecodeError:
            continue
        except RecursionError:
            raise InputError(_TOO_DEEP) from None
        level = documents
        for _ in range(MAX_NESTING + 1):
            containers = [each.values() if type(each) is dict else each for each in level if type(each) in (dict, list)]
            level = [value for container in containers for value in container]
        if containers:
            raise InputError(_TOO_DEEP)
        return documents
    return None


@dataclass(slots=True)
class _Open:
    """A mapping or list whose end has not come yet."""

    anchor: str | None = None
    keys: set[str] | None = None
    items: int = 0
    values: int = 1
    characters: int = 0
    depth: int = 0


def _check_structure(text: str) -> None:
    """Refuses deep nesting, runaway aliases and repeated keys, before anything is built."""
    stack = [_Open()]
    anchors: dict[str | None, _Open] = {}
    aliased = _Open(values=0)
    for event in yaml.parse(text, _Loader):
        parent = stack[-1]
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None))
            if len(stack) > MAX_NESTING + 1:
                raise _at(event, _TOO_DEEP)
            continue
        if isinstance(event, yaml.ScalarEvent):
            if parent.keys is not None and parent.items % 2 == 0 and event.value != "<<":
                if event.value in parent.keys:
                    hint = "; put a line with --- between two objects" if len(stack) == 2 else ""
                    raise _at(event, f"the key {event.value[:64]!r} is given twice{hint}")
                parent.keys.add(event.value)
            parent.items += 1
            parent.values += 1
            parent.characters += len(event.value)
            if event.anchor:
                anchors[event.anchor] = _Open(characters=len(event.value))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            done = anchors[parent.anchor] = stack.pop()
            parent = stack[-1]
        elif isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in stack):
                raise _at(event, f"the alias *{event.anchor} is inside its own anchor")
            done = anchors.get(event.anchor, _Open())
            aliased.values += done.values
            aliased.characters += done.characters
            if aliased.values > MAX_ALIASED_VALUES:
                raise _at(event, f"aliases expand to more than {MAX_ALIASED_VALUES:,} values")
            if aliased.characters > MAX_ALIASED_CHARACTERS:
                raise _at(event, f"aliases expand to more than {MAX_ALIASED_CHARACTERS:,} characters")
            if len(stack) + done.depth > MAX_NESTING:
                raise _at(event, _TOO_DEEP)
        else:
            continue
        parent.items += 1
        parent.values += done.values
        parent.characters += done.characters
        parent.depth = max(parent.depth, done.depth + 1)


def _at(event: yaml.Event, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}" if event.start_mark else problem)
