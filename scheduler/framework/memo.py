"""Results that outlive a session. Losing them changes no decision."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

T = TypeVar("T")


class Memo:
    """Serves one state under one config. Each topic keeps its most recently used entries."""

    def __init__(self) -> None:
        self._topics: dict[str, OrderedDict[Hashable, tuple[object, Any]]] = {}

    def get(self, topic: str, key: Hashable, version: object, compute: Callable[[], T], keep: int = 256) -> T:
        """The remembered value, unless it was computed for another `version` of what it read."""
        if topic not in self._topics:
            self._topics[topic] = OrderedDict()
        entries = self._topics[topic]
        entry = entries.get(key)
        if entry is None or entry[0] != version:
            entry = entries[key] = version, compute()
        entries.move_to_end(key)
        while len(entries) > keep:
            entries.popitem(last=False)
        return cast("T", entry[1])

    def forget(self, topic: str, key: Hashable) -> None:
        if topic in self._topics:
            self._topics[topic].pop(key, None)
