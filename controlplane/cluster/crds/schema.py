"""A struct as the structural OpenAPI schema that a CRD carries."""

import inspect
from typing import Any

from msgspec import inspect as types

from scheduler.manifests.meta import STORED_DEFAULT, Json, Manifest, Quantity

INT_OR_STRING = "x-kubernetes-int-or-string"
PRESERVE_UNKNOWN = "x-kubernetes-preserve-unknown-fields"

_NUMBER = r"(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))"
QUANTITY_PATTERN = f"^{_NUMBER}(([KMGTPE]i)|[numkMGTPE]|([eE]{_NUMBER}))?$"

_QUANTITY = types.type_info(Quantity)


def schema_of(struct: type[Manifest]) -> Json:
    schema = _schema(types.type_info(struct))
    # The API server owns these three, and refuses a schema that says more about them.
    schema["properties"] |= {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    return _present(description=inspect.cleandoc(struct.__doc__ or "") or None) | schema


def _schema(info: types.Type) -> Json:
    match info:
        case types.Metadata():
            return _schema(info.type) | (info.extra_json_schema or {})
        case types.UnionType() if info == _QUANTITY:
            return {
                "anyOf": [{"type": "integer"}, {"type": "string"}],
                "pattern": QUANTITY_PATTERN,
                INT_OR_STRING: True,
            }
        case types.UnionType(types=(only, types.NoneType())):
            return _schema(only)
        case types.StructType():
            properties = {field.encode_name: _property(field) for field in info.fields}
            required = [field.encode_name for field in info.fields if field.required]
            return _present(type="object", properties=properties, required=required or None)
        case types.DictType(value_type=types.AnyType()):
            return {"type": "object", PRESERVE_UNKNOWN: True}
        case types.DictType():
            return {"type": "object", "additionalProperties": _schema(info.value_type)}
        case types.VarTupleType() | types.ListType():
            return _present(type="array", items=_schema(info.item_type), minItems=info.min_length)
        case types.LiteralType():
            return {"type": "string", "enum": list(info.values)}
        case types.StrType():
            return _present(type="string", pattern=info.pattern, maxLength=info.max_length)
        case types.IntType():
            return _present(type="integer", minimum=info.ge, maximum=info.le)
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
    raise TypeError(f"{info} has no CRD schema")


def _property(field: types.Field) -> Json:
    stored = isinstance(field.type, types.Metadata) and field.type.extra == STORED_DEFAULT.extra
    return _schema(field.type) | ({"default": field.default} if stored else {})


def _present(**keywords: Any) -> Json:
    return {name: value for name, value in keywords.items() if value is not None}
