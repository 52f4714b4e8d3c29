"""Kubernetes' label selectors and tolerations, on one object."""

import re
from collections.abc import Iterable, Mapping

from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import Toleration
from scheduler.manifests.meta import LabelSelector, Requirement

OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def requirements_of(selector: LabelSelector) -> tuple[Requirement, ...]:
    return (*equalities(selector.match_labels), *selector.match_expressions)


def equalities(labels: Mapping[str, str]) -> tuple[Requirement, ...]:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def accepts(requirement: Requirement, value: str | None) -> bool:
    """`value` is None for an object without the label. An unknown operator accepts nothing."""
    match requirement.operator:
        case "In":
            return value in requirement.values
        case "NotIn":
            return value not in requirement.values
        case "Exists":
            return value is not None
        case "DoesNotExist":
            return value is None
        case "Gt" | "Lt" if len(requirement.values) == 1:
            return _compares(requirement.operator, value or "", requirement.values[0])
    return False


def matches(requirements: Iterable[Requirement], labels: Mapping[str, str]) -> bool:
    return all(accepts(each, labels.get(each.key)) for each in requirements)


def tolerates(tolerations: Iterable[Toleration], taint: Taint) -> bool:
    return any(
        each.effect in ("", taint.effect) and each.key in ("", taint.key) and _tolerates_value(each, taint.value)
        for each in tolerations
    )


def _tolerates_value(toleration: Toleration, value: str) -> bool:
    if toleration.operator in ("Gt", "Lt"):
        return _compares(toleration.operator, value, toleration.value)
    return toleration.operator == "Exists" or (toleration.operator in ("Equal", "") and toleration.value == value)


def _compares(operator: str, value: str, bound: str) -> bool:
    if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(bound)):
        return False
    return int(value) > int(bound) if operator == "Gt" else int(value) < int(bound)
