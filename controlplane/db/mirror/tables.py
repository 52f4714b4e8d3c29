"""Writes rows to the mirror. It is plain SQL because `bulk_create` has no condition, and costs ten times as much."""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import cache, partial
from typing import Any

import msgspec
from django.db import connection, connections, models, transaction

from controlplane.db.mirror.models import LARGEST_COUNT, LONGEST_NAME, Mirrored, Revision
from scheduler.manifests.meta import Manifest

#: A value for each column of a table. JSON columns take anything that msgspec can encode.
Row = dict[str, Any]


_JSON = msgspec.json.Encoder(order="deterministic")
_ESCAPED_NUL = re.compile(r"(?<!\\)((?:\\\\)*)\\u0000")


def identity_columns(obj: Manifest) -> Row:
    meta = obj.metadata
    return {
        "key": obj.key,
        "name": meta.name,
        "uid": meta.uid,
        "version": version_number(meta.resource_version),
        "created_at": meta.creation_timestamp,
    }


def version_number(resource_version: str) -> int:
    return int(resource_version) if resource_version.isdecimal() and len(resource_version) < 19 else 0


def clamped(count: int) -> int:
    return min(count, LARGEST_COUNT)


def storable_name(name: str) -> str:
    """For a name that Kubernetes does not check, such as one in an annotation."""
    return storable_text(name[:LONGEST_NAME])


def write(
    model: type[Mirrored],
    rows: Sequence[Row],
    gone: Collection[str] = (),
    keep: Collection[str] = (),
    *,
    only_newer: bool = False,
) -> None:
    """Upserts and deletes in one transaction. A newer version of the same object stays, as do the columns in `keep`.

    With `only_newer`, a row of the same version stays too.
    """
    columns = (_encoded(field, [row[field.name] for row in rows]) for field in model._meta.concrete_fields)
    values = list(zip(*columns, strict=True))
    with transaction.atomic(), connection.cursor() as cursor:
        # Its lock comes before any row's, or a transaction that writes twice could deadlock with another.
        _bump_revision(by=0)
        changed = model._default_manager.filter(key__in=gone).delete()[0] if gone else 0
        if values:
            cursor.executemany(_upsert(model, tuple(keep), ">" if only_newer else ">=", connection.vendor), values)
            changed += cursor.rowcount
        if changed:
            _bump_revision()


def _bump_revision(by: int = 1) -> None:
    table = Revision._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} (id, number) VALUES (1, %s) "
            f"ON CONFLICT (id) DO UPDATE SET number = {table}.number + excluded.number",
            [by],
        )


@cache
def _upsert(model: type[Mirrored], keep: tuple[str, ...], newer: str, vendor: str) -> str:
    quote, table = connection.ops.quote_name, model._meta.db_table
    names = [field.name for field in model._meta.concrete_fields]
    updated = [quote(name) for name in names if name != "key" and name not in keep]
    old, new = (", ".join(f"{source}.{column}" for column in updated) for source in (table, "excluded"))
    differs = "IS NOT" if vendor == "sqlite" else "IS DISTINCT FROM"
    return (
        f"INSERT INTO {table} ({', '.join(map(quote, names))}) VALUES ({', '.join(['%s'] * len(names))}) "
        f'ON CONFLICT ("key") DO UPDATE SET ({", ".join(updated)}) = ({new}) '
        f"WHERE (excluded.version {newer} {table}.version OR excluded.uid <> {table}.uid) "
        f"AND ({old}) {differs} ({new})"
    )


def _encoded(field: "models.Field[Any, Any]", column: list[Any]) -> Iterable[Any]:
    """A column at a time, since most need no work and the rest repeat their values."""
    if isinstance(field, models.JSONField):
        texts = list(map(bytes.decode, map(_JSON.encode, column)))
        return map(_without_escaped_nul, texts) if "\\u0000" in "".join(texts) else texts
    if isinstance(field, models.TextField):
        # The drivers are slow to take a subclass of str, such as a choice.
        return map(storable_text, column) if "\0" in "".join(column) else map(str, column)
    if isinstance(field, models.IntegerField):
        return map(int, column)
    prepare = partial(field.get_db_prep_value, connection=connections["default"], prepared=True)
    return map({value: prepare(value) for value in set(column)}.__getitem__, column)


def storable_text(text: str) -> str:
    """Kubernetes stores a NUL, but PostgreSQL would refuse the whole batch for it."""
    return text.replace("\0", "\ufffd")


def storable_json(value: object) -> Any:
    """As dicts, lists and scalars."""
    return msgspec.json.decode(_without_escaped_nul(_JSON.encode(value).decode()))


def _without_escaped_nul(text: str) -> str:
    return _ESCAPED_NUL.sub(r"\1\\ufffd", text)
