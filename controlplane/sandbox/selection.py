"""Label and field selectors."""

from collections.abc import Mapping

from scheduler.manifests.meta import Json


class Selection:
    def __init__(self, labels: str = "", fields: Mapping[str, str] | None = None) -> None:
        self._labels = [term.strip().partition("=") for term in labels.split(",") if term.strip()]
        self._fields = [(path.split("."), wanted) for path, wanted in (fields or {}).items()]

    def matches(self, document: Json) -> bool:
        labels = document["metadata"].get("labels", {})
        return all(
            labels.get(key) == value if equals else key in labels for key, equals, value in self._labels
        ) and all(_text_at(document, path) == wanted for path, wanted in self._fields)


def _text_at(document: Json, path: list[str]) -> str:
    value: object = document
    for step in path:
        value = value.get(step, "") if isinstance(value, dict) else ""
    return str(value).lower() if isinstance(value, bool) else str(value)
