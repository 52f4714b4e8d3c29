"""The mistakes in a pod's tolerations, affinity and spread for which the API server would refuse it."""

from collections.abc import Iterator, Sequence

from scheduler.manifests.kubernetes.pod import (
    PREFERRED,
    REQUIRED,
    NodeAffinity,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    SpreadConstraint,
    Toleration,
)
from scheduler.manifests.meta import LabelSelector, ManifestError, Requirement
from scheduler.manifests.selectors import OPERATORS

_LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def placement_problems(spec: PodSpec, field: str) -> Iterator[ManifestError]:
    for position, toleration in enumerate(spec.tolerations):
        yield from _toleration_problems(toleration, f"{field}.tolerations[{position}]")
    for position, constraint in enumerate(spec.topology_spread_constraints):
        yield from _spread_problems(constraint, f"{field}.topologySpreadConstraints[{position}]")
    if affinity := spec.affinity:
        yield from _node_affinity_problems(affinity.node_affinity, f"{field}.affinity.nodeAffinity")
        yield from _pod_affinity_problems(affinity.pod_affinity, f"{field}.affinity.podAffinity")
        yield from _pod_affinity_problems(affinity.pod_anti_affinity, f"{field}.affinity.podAntiAffinity")


def selector_problems(selector: LabelSelector | None, field: str) -> Iterator[ManifestError]:
    return _requirement_problems(selector.match_expressions if selector else (), _LABEL_OPERATORS, field)


def _toleration_problems(toleration: Toleration, field: str) -> Iterator[ManifestError]:
    # Gt and Lt are for the cluster to judge: a feature gate allows them.
    yield from _one_of(toleration.operator or "Equal", ("Equal", "Exists", "Gt", "Lt"), f"{field}.operator")
    if toleration.effect:
        yield from _one_of(toleration.effect, _EFFECTS, f"{field}.effect")
    if toleration.operator == "Exists" and toleration.value:
        yield ManifestError(f"{field}.value", "the operator Exists takes no value; remove it, or use Equal")
    elif toleration.operator != "Exists" and not toleration.key:
        yield ManifestError(f"{field}.key", "it is missing; name a taint, or match every one with the operator Exists")


def _spread_problems(constraint: SpreadConstraint, field: str) -> Iterator[ManifestError]:
    if constraint.max_skew < 1:
        yield ManifestError(f"{field}.maxSkew", f"it is {constraint.max_skew}; use 1 or more")
    yield from _one_of(constraint.when_unsatisfiable, ("DoNotSchedule", "ScheduleAnyway"), f"{field}.whenUnsatisfiable")
    yield from _one_of(constraint.node_affinity_policy, ("Honor", "Ignore"), f"{field}.nodeAffinityPolicy")
    yield from _one_of(constraint.node_taints_policy, ("Honor", "Ignore"), f"{field}.nodeTaintsPolicy")
    yield from _peer_problems(constraint, field)


def _node_affinity_problems(affinity: NodeAffinity, field: str) -> Iterator[ManifestError]:
    if affinity.required:
        at = f"{field}.{REQUIRED}.nodeSelectorTerms"
        if not affinity.required.node_selector_terms:
            yield ManifestError(at, "there is none; add a term")
        for position, term in enumerate(affinity.required.node_selector_terms):
            yield from _requirement_problems(term.match_expressions, OPERATORS, f"{at}[{position}]")
    for position, preferred in enumerate(affinity.preferred):
        at = f"{field}.{PREFERRED}[{position}]"
        yield from _weight_problems(preferred.weight, at)
        yield from _requirement_problems(preferred.preference.match_expressions, OPERATORS, f"{at}.preference")


def _pod_affinity_problems(affinity: PodAffinity, field: str) -> Iterator[ManifestError]:
    for position, term in enumerate(affinity.required):
        yield from _peer_problems(term, f"{field}.{REQUIRED}[{position}]")
    for position, preferred in enumerate(affinity.preferred):
        at = f"{field}.{PREFERRED}[{position}]"
        yield from _weight_problems(preferred.weight, at)
        yield from _peer_problems(preferred.pod_affinity_term, f"{at}.podAffinityTerm")


def _peer_problems(term: PodAffinityTerm | SpreadConstraint, field: str) -> Iterator[ManifestError]:
    if not term.topology_key:
        yield ManifestError(f"{field}.topologyKey", "it is empty; name a node label, such as kubernetes.io/hostname")
    yield from selector_problems(term.label_selector, f"{field}.labelSelector")


def _requirement_problems(
    requirements: Sequence[Requirement], operators: Sequence[str], field: str
) -> Iterator[ManifestError]:
    for position, each in enumerate(requirements):
        at = f"{field}.matchExpressions[{position}]"
        if each.operator not in operators:
            yield from _one_of(each.operator, operators, f"{at}.operator")
        elif each.operator in ("In", "NotIn") and not each.values:
            yield ManifestError(f"{at}.values", f"the operator {each.operator} needs values; add one")
        elif each.operator in ("Exists", "DoesNotExist") and each.values:
            yield ManifestError(f"{at}.values", f"the operator {each.operator} takes no values; remove them")
        elif each.operator in ("Gt", "Lt") and len(each.values) != 1:
            yield ManifestError(f"{at}.values", f"the operator {each.operator} compares with one value; give just one")


def _weight_problems(weight: int, field: str) -> Iterator[ManifestError]:
    if not 1 <= weight <= 100:
        yield ManifestError(f"{field}.weight", f"it is {weight}; use 1 to 100")


def _one_of(value: str, choices: Sequence[str], field: str) -> Iterator[ManifestError]:
    if value not in choices:
        yield ManifestError(field, f"{value[:64]!r} is unknown; use one of {', '.join(choices)}")
