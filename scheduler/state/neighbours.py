"""Where the pods are that affinity and spread rules speak of, kept up to date by events."""

from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from scheduler.manifests.meta import ObjectMeta
from scheduler.state.arrays import Ints
from scheduler.state.nodes.table import NodeTable
from scheduler.state.tally import add_count
from scheduler.state.tasks import ON_A_NODE, Status, Task
from scheduler.state.terms import PodQuery, Term

T = TypeVar("T", bound=Hashable)

#: The pods that all of these queries pick.
Queries = tuple[PodQuery, ...]

MAX_CENSUSES = 1024
NO_TERMS: frozenset[Term] = frozenset()


class Census:
    """How many of some pods each node has."""

    def __init__(self) -> None:
        self._staying: Counter[int] = Counter()
        self._leaving: Counter[int] = Counter()

    def count(self, task: Task, index: int, sign: int) -> None:
        add_count(self._leaving if task.status is Status.LEAVING else self._staying, index, sign)

    @property
    def staying(self) -> int:
        return self._staying.total()

    def by_node(self, size: int, with_leaving: bool) -> Ints:
        pods = np.zeros(size, np.int64)
        for counts in (self._staying, self._leaving)[: 1 + with_leaving]:
            pods[np.fromiter(counts, np.int64)] += np.fromiter(counts.values(), np.int64)
        return pods


class _ByAnchor(Generic[T]):
    """Finds the few items whose query may pick a pod, without trying them all."""

    def __init__(self) -> None:
        self._items: dict[tuple[str, str] | None, set[T]] = {}

    def add(self, item: T, query: PodQuery) -> None:
        for place in self._places(query):
            self._items.setdefault(place, set()).add(item)

    def remove(self, item: T, query: PodQuery) -> None:
        for place in self._places(query):
            self._items[place].remove(item)
            if not self._items[place]:
                del self._items[place]

    def candidates(self, labels: Mapping[str, str]) -> Iterator[T]:
        for place in (None, *labels.items()):
            yield from self._items.get(place, ())

    @staticmethod
    def _places(query: PodQuery) -> set[tuple[str, str] | None]:
        anchor = query.anchor
        return {(anchor.key, value) for value in anchor.values} if anchor else {None}


class Neighbours:
    def __init__(self, nodes: NodeTable, tasks: Mapping[str, Task]) -> None:
        self._nodes, self._tasks = nodes, tasks
        #: Rises whenever `terms_picking` could change for some pod.
        self.epoch = 0
        self._namespace_labels: dict[str, dict[str, str]] = {}
        self._tenants: Mapping[str, str] = {}
        # Every term that some pod carries: how many do, and where those are.
        self._carried: Counter[Term] = Counter()
        self._carriers: dict[Term, Census] = {}
        self._terms: _ByAnchor[Term] = _ByAnchor()
        # Made when first asked for, and from then on kept by events.
        self._censuses: OrderedDict[Queries, Census] = OrderedDict()
        self._counted: _ByAnchor[Queries] = _ByAnchor()
        self._labelled: dict[str, dict[str, set[Task]]] = {}

    @property
    def has_terms(self) -> bool:
        return bool(self._carried)

    def terms_picking(self, task: Task) -> frozenset[Term]:
        """The terms of any pod, placed or not and this one included, that speak of this pod."""
        if not self._carried:
            return NO_TERMS
        meta = task.pod.metadata
        return frozenset(term for term in self._terms.candidates(meta.labels) if self._picks((term.query,), meta))

    def carriers(self, term: Term) -> Census:
        """The placed pods that have this term."""
        return self._carriers.get(term) or Census()

    def census(self, queries: Queries) -> Census:
        """The placed pods that all the queries pick."""
        if queries not in self._censuses:
            census = self._censuses[queries] = Census()
            self._counted.add(queries, queries[0])
            for task in self._candidates(queries[0]):
                if task.status in ON_A_NODE and self._picks(queries, task.pod.metadata):
                    census.count(task, self._nodes.records[task.node].index, 1)
            if len(self._censuses) > MAX_CENSUSES:
                self._forget(next(iter(self._censuses)))
        self._censuses.move_to_end(queries)
        return self._censuses[queries]

    def label_namespace(self, name: str, labels: dict[str, str]) -> bool:
        """Returns whether that changes anything."""
        changed = self._namespace_labels.pop(name, {}) != labels
        if changed:
            self.epoch += 1
            for queries in [each for each in self._censuses if any(query.namespace_selector for query in each)]:
                self._forget(queries)
        if labels:
            self._namespace_labels[name] = labels
        return changed

    def follow_tenants(self, tenants: Mapping[str, str]) -> None:
        """`tenants` has the tenant of each namespace that has one."""
        if tenants != self._tenants:
            self._tenants = tenants
            self.epoch += 1
            for queries in [each for each in self._censuses if any(query.asked_from for query in each)]:
                self._forget(queries)

    def _reaches(self, asked_from: str, namespace: str) -> bool:
        """Whether a rule of the one namespace may speak of pods in the other. Else a tenant could bar every node."""
        tenant = self._tenants.get(asked_from)
        return tenant is None or tenant == self._tenants.get(namespace)

    def know_task(self, task: Task, sign: int) -> None:
        """The task has come to exist (1), or is gone (-1)."""
        for term in task.shape.terms:
            self._carried[term] += sign
            self.epoch += self._carried[term] == (sign > 0)
            if term not in self._carriers:
                self._carriers[term] = Census()
                self._terms.add(term, term.query)
            elif not self._carried[term]:
                del self._carried[term], self._carriers[term]
                self._terms.remove(term, term.query)
        for key, by_value in self._labelled.items():
            if (value := task.pod.metadata.labels.get(key)) is not None:
                by_value.setdefault(value, set()).symmetric_difference_update((task,))
                if not by_value[value]:
                    del by_value[value]

    def count_tasks(self, tasks: Sequence[Task], sign: int) -> None:
        """Tasks of one shape come to their nodes (1), or leave them (-1)."""
        terms = tasks[0].shape.terms
        for task in tasks if terms or self._censuses else ():
            meta, index = task.pod.metadata, self._nodes.records[task.node].index
            for term in terms:
                self._carriers[term].count(task, index, sign)
            for queries in self._counted.candidates(meta.labels):
                if self._picks(queries, meta):
                    self._censuses[queries].count(task, index, sign)

    def namespace_labels(self, name: str) -> Mapping[str, str]:
        return self._namespace_labels.get(name) or {"kubernetes.io/metadata.name": name}

    def _picks(self, queries: Queries, pod: ObjectMeta) -> bool:
        labels = self.namespace_labels(pod.namespace)
        return all(
            query.picks(pod, labels) and (not query.asked_from or self._reaches(query.asked_from, pod.namespace))
            for query in queries
        )

    def _candidates(self, query: PodQuery) -> Iterable[Task]:
        anchor = query.anchor
        if not anchor:
            return self._tasks.values()
        if anchor.key not in self._labelled:
            by_value = self._labelled[anchor.key] = {}
            for task in self._tasks.values():
                if (value := task.pod.metadata.labels.get(anchor.key)) is not None:
                    by_value.setdefault(value, set()).add(task)
        return [task for value in set(anchor.values) for task in self._labelled[anchor.key].get(value, ())]

    def _forget(self, queries: Queries) -> None:
        del self._censuses[queries]
        self._counted.remove(queries, queries[0])
