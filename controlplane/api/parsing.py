"""Reads request bodies, within limits."""

from collections.abc import Mapping
from typing import IO, Any

import msgspec
from rest_framework.exceptions import APIException, ParseError
from rest_framework.parsers import BaseParser

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32


class TooLarge(APIException):
    status_code = 413
    default_code = "too_large"
    default_detail = f"The body is larger than {MAX_BYTES // 1024} KiB."


class BoundedJsonParser(BaseParser):
    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        body = stream.read(MAX_BYTES + 1)
        if len(body) > MAX_BYTES:
            raise TooLarge
        too_deep = ParseError(f"The body is nested more than {MAX_DEPTH} levels deep.")
        try:
            document = msgspec.json.decode(body, type=dict[str, Any])
        except RecursionError:
            raise too_deep from None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise ParseError(f"The body must be a JSON object: {error}") from None
        if _deeper_than(MAX_DEPTH, document):
            raise too_deep
        return document


def _deeper_than(levels: int, value: object) -> bool:
    if not isinstance(value, dict | list):
        return False
    children = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_deeper_than(levels - 1, child) for child in children)
