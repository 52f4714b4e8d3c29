"""Reads request bodies, within limits."""

from collections.abc import Mapping
from typing import IO, Any

import msgspec
from rest_framework.exceptions import APIException, ParseError
from rest_framework.parsers import BaseParser

from controlplane.inputs.documents import InputError, parse_documents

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
        body = _bounded(stream)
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


class ManifestParser(BaseParser):
    """Gives the body's documents."""

    media_type = "application/json"

    def parse(
        self, stream: IO[Any], media_type: str | None = None, parser_context: Mapping[str, Any] | None = None
    ) -> Any:
        try:
            return parse_documents(_bounded(stream))
        except InputError as error:
            raise ParseError(f"The body cannot be read: {error}") from None


class YamlManifestParser(ManifestParser):
    media_type = "application/yaml"


class TextYamlManifestParser(ManifestParser):
    media_type = "text/yaml"


class XYamlManifestParser(ManifestParser):
    media_type = "application/x-yaml"


MANIFEST_PARSERS = (ManifestParser, YamlManifestParser, TextYamlManifestParser, XYamlManifestParser)


def _bounded(stream: IO[Any]) -> bytes:
    body: bytes = stream.read(MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        raise TooLarge
    return body
