"""Node labels as columns of numbers, so that a selector is an array operation."""

from collections.abc import Iterable, Mapping

import numpy as np

from scheduler.manifests.meta import Requirement
from scheduler.manifests.selectors import accepts
from scheduler.state.arrays import Ints, Mask

#: The code of a node that lacks the label.
NO_VALUE = 0


class LabelColumn:
    """One label key. Each of its values has a small code, and each node the code of its value."""

    def __init__(self, size: int) -> None:
        self.codes: Ints = np.zeros(size, np.int64)
        self.values: list[str | None] = [None]
        self._code_of: dict[str, int] = {}

    def set(self, index: int, value: str | None) -> None:
        if value is not None and value not in self._code_of:
            self._code_of[value] = len(self.values)
            self.values.append(value)
        self.codes[index] = NO_VALUE if value is None else self._code_of[value]

    def domain_sums(self, counts: Ints) -> Ints:
        """For each node, the sum over the nodes that share its value. 0 for a node without the label."""
        sums = np.bincount(self.codes, counts, len(self.values)).astype(np.int64)
        sums[NO_VALUE] = 0
        return sums[self.codes]

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self.codes, NO_VALUE)

    def accepted(self, requirement: Requirement) -> Mask:
        if requirement.operator in ("Gt", "Lt"):
            verdicts = np.array([accepts(requirement, value) for value in self.values])
        else:
            verdicts = np.full(len(self.values), requirement.operator in ("NotIn", "Exists"))
            verdicts[NO_VALUE] = accepts(requirement, None)
            for value in requirement.values:
                if code := self._code_of.get(value):
                    verdicts[code] = accepts(requirement, value)
        return verdicts[self.codes]


class LabelTable:
    """A key gets its column when it is first asked for; from then on events keep it."""

    def __init__(self) -> None:
        self._size = 0
        self._values: dict[str, dict[int, str]] = {}
        self._columns: dict[str, LabelColumn] = {}

    def column(self, key: str) -> LabelColumn:
        if column := self._columns.get(key):
            return column
        column = LabelColumn(self._size)
        if key in self._values:
            for index, value in self._values[key].items():
                column.set(index, value)
            self._columns[key] = column
        return column

    @property
    def known_keys(self) -> list[str]:
        return list(self._values)

    def values_of(self, key: str) -> set[str]:
        return set(self._values.get(key, {}).values())

    def matching(self, requirements: Iterable[Requirement]) -> Mask:
        mask = np.ones(self._size, bool)
        for requirement in requirements:
            mask &= self.column(requirement.key).accepted(requirement)
        return mask

    def relabel(self, index: int, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        for key in old.keys() - new.keys():
            del self._values[key][index]
            if not self._values[key]:
                del self._values[key]
                self._columns.pop(key, None)
            elif column := self._columns.get(key):
                column.set(index, None)
        for key, value in new.items():
            self._values.setdefault(key, {})[index] = value
            if column := self._columns.get(key):
                column.set(index, value)
                if len(column.values) > 2 * self._size:  # mostly values that no node has any more
                    del self._columns[key]

    def resize(self, size: int) -> None:
        self._size = size
        self._columns.clear()
