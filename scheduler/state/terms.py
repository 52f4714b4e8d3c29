"""Rules that relate a pod to other pods: affinity, anti-affinity and topology spread."""

from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from scheduler.manifests.kubernetes.pod import PodAffinityTerm, PodSpec, SpreadConstraint
from scheduler.manifests.meta import LabelSelector, ObjectMeta, Requirement
from scheduler.manifests.selectors import matches, requirements_of

_NOTHING = (Requirement("", "In"),)


class PodQuery(NamedTuple):
    """The pods with these labels, in the named namespaces and in those that the selector picks."""

    labels: tuple[Requirement, ...]
    namespaces: tuple[str, ...]
    namespace_selector: tuple[Requirement, ...] | None = None
    #: The namespace of the pod that asks, if it looks beyond that. A tenant's pod sees only its tenant's pods.
    asked_from: str = ""

    def picks(self, pod: ObjectMeta, namespace_labels: Mapping[str, str]) -> bool:
        selector = self.namespace_selector
        in_scope = pod.namespace in self.namespaces or (selector is not None and matches(selector, namespace_labels))
        return in_scope and matches(self.labels, pod.labels)

    @property
    def anchor(self) -> Requirement | None:
        """A label that every picked pod has, with one of a few values. Indexes are kept by it."""
        return next((each for each in self.labels if each.operator == "In"), None)


class Term(NamedTuple):
    kind: Literal["affinity", "anti-affinity", "spread"]
    query: PodQuery
    topology_key: str
    #: 0 for a hard rule.
    weight: int = 0
    max_skew: int = 0
    min_domains: int = 1
    honours_affinity: bool = True
    honours_taints: bool = False


def terms_of(meta: ObjectMeta, spec: PodSpec) -> tuple[Term, ...]:
    if not (spec.affinity or spec.topology_spread_constraints):
        return ()
    return (*_affinities(meta, spec), *(_spread(meta, each) for each in spec.topology_spread_constraints))


def _affinities(meta: ObjectMeta, spec: PodSpec) -> Iterator[Term]:
    if not spec.affinity:
        return
    rules = spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity
    for kind, rule in zip(("affinity", "anti-affinity"), rules, strict=True):
        weighted = [(0, each) for each in rule.required]
        weighted += [(each.weight, each.pod_affinity_term) for each in rule.preferred if each.weight]
        for weight, term in weighted:
            yield Term(kind, _query(meta, term), term.topology_key, weight)  # type: ignore[arg-type]


def _query(meta: ObjectMeta, term: PodAffinityTerm) -> PodQuery:
    labels = _labels(meta, term.label_selector, term.match_label_keys, term.mismatch_label_keys)
    if term.namespace_selector is not None:
        return PodQuery(labels, term.namespaces, requirements_of(term.namespace_selector), meta.namespace)
    if set(term.namespaces) <= {meta.namespace}:
        return PodQuery(labels, (meta.namespace,))
    return PodQuery(labels, term.namespaces, None, meta.namespace)


def _spread(meta: ObjectMeta, constraint: SpreadConstraint) -> Term:
    return Term(
        "spread",
        PodQuery(_labels(meta, constraint.label_selector, constraint.match_label_keys), (meta.namespace,)),
        constraint.topology_key,
        weight=int(constraint.when_unsatisfiable == "ScheduleAnyway"),
        max_skew=constraint.max_skew,
        min_domains=constraint.min_domains or 1,
        honours_affinity=constraint.node_affinity_policy == "Honor",
        honours_taints=constraint.node_taints_policy == "Honor",
    )


def _labels(
    meta: ObjectMeta, selector: LabelSelector | None, same: tuple[str, ...], different: tuple[str, ...] = ()
) -> tuple[Requirement, ...]:
    if selector is None:
        return _NOTHING
    own = [
        Requirement(key, operator, (meta.labels[key],))
        for operator, keys in (("In", same), ("NotIn", different))
        for key in keys
        if key in meta.labels
    ]
    return tuple(dict.fromkeys((*requirements_of(selector), *own)))
