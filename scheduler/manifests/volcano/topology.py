"""Volcano's `topology.volcano.sh/v1alpha1`: HyperNode."""

from typing import Annotated, Literal

import msgspec

from scheduler.manifests.meta import LabelSelector, Manifest, Part
from scheduler.manifests.volcano.scheduling import ObjectName, ObservedCondition, ShortText, Tier


class ExactMatch(Part, frozen=True):
    name: ObjectName


class RegexMatch(Part, frozen=True):
    pattern: str


class MemberSelector(Part, frozen=True):
    exact_match: ExactMatch | None = None
    regex_match: RegexMatch | None = None
    label_match: LabelSelector | None = None


class Member(Part, frozen=True):
    type: Literal["Node", "HyperNode"]
    selector: MemberSelector = MemberSelector()


class HyperNodeSpec(Part, frozen=True):
    tier: Tier
    tier_name: ShortText = ""
    members: tuple[Member, ...] = ()


class HyperNodeStatus(Part, frozen=True):
    node_count: Annotated[int, msgspec.Meta(ge=0)] = 0
    conditions: tuple[ObservedCondition, ...] = ()


class HyperNode(Manifest, frozen=True):
    """One network domain. The lower its tier, the closer its nodes are."""

    spec: HyperNodeSpec = HyperNodeSpec(tier=0)
    status: HyperNodeStatus = HyperNodeStatus()
