"""The tree that HyperNodes describe. One that is at fault is set aside, and the rest stands."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import re2

from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.topology import HyperNode, Member
from scheduler.reasons.base import listed
from scheduler.workloads.placement_fields import selector_problems

MAX_PATTERN_LENGTH = 1024


class Fault(NamedTuple):
    #: InvalidMember, Cycle, SeveralParents or TierNotAboveChild.
    reason: str
    message: str


class Tree:
    """All by name. A child that does not exist adds nothing."""

    def __init__(self, hyper_nodes: Mapping[str, HyperNode]) -> None:
        self.faults: dict[str, Fault] = {}
        named = {name: sorted(_children(each) & hyper_nodes.keys()) for name, each in sorted(hyper_nodes.items())}
        for name in named:
            if error := next(member_errors(hyper_nodes[name]), None):
                self.faults[name] = Fault("InvalidMember", f"{error}.")
        for cycle in _cycles(named):
            for name in cycle:
                self.faults.setdefault(name, Fault("Cycle", f"It is part of a cycle: {_some(cycle)}."))
        for name in [name for name in named if name not in self.faults]:
            tier = hyper_nodes[name].spec.tier
            high = [each for each in named[name] if each not in self.faults and hyper_nodes[each].spec.tier >= tier]
            if high:
                message = f"Its tier, {tier}, must be above that of its member {high[0]}."
                self.faults[name] = Fault("TierNotAboveChild", message)
        claimed: dict[str, list[str]] = {}
        for name in [name for name in named if name not in self.faults]:
            for child in named[name]:
                claimed.setdefault(child, []).append(name)
        for name, parents in claimed.items():
            if len(parents) > 1:
                self.faults.setdefault(name, Fault("SeveralParents", f"It is a member of {_some(parents)}; keep one."))
        #: The sound ones, the lowest tier first and then by name.
        self.sound = {
            name: hyper_nodes[name]
            for name in sorted(named.keys() - self.faults.keys(), key=lambda name: (hyper_nodes[name].spec.tier, name))
        }
        self.children = {name: [each for each in named[name] if each in self.sound] for name in self.sound}
        self.parents = {child: name for name, children in self.children.items() for child in children}


def member_errors(hyper_node: HyperNode) -> Iterator[ManifestError]:
    """What is wrong with it, whatever other objects exist."""
    if not hyper_node.spec.members:
        yield ManifestError("spec.members", "a HyperNode needs at least one member")
    for i, member in enumerate(hyper_node.spec.members):
        if problem := _member_problem(member):
            yield ManifestError(f"spec.members[{i}].selector{problem[0]}", problem[1])


def quiet_options() -> object:
    options = re2.Options()
    options.log_errors = False
    return options


def _member_problem(member: Member) -> tuple[str, str] | None:
    selector = member.selector
    if sum(each is not None for each in (selector.exact_match, selector.regex_match, selector.label_match)) != 1:
        return "", "give exactly one of exactMatch, regexMatch and labelMatch"
    if member.type == "HyperNode" and not selector.exact_match:
        return "", "a member of type HyperNode can be picked only by exactMatch"
    if selector.exact_match and not selector.exact_match.name:
        return ".exactMatch.name", "give a name"
    if selector.regex_match and (problem := _pattern_problem(selector.regex_match.pattern)):
        return ".regexMatch.pattern", problem
    if error := next(selector_problems(selector.label_match, ".labelMatch"), None):
        return error.field, error.problem
    return None


@lru_cache(maxsize=8192)
def _pattern_problem(pattern: str) -> str:
    if not 0 < len(pattern) <= MAX_PATTERN_LENGTH:
        return f"a pattern has 1 to {MAX_PATTERN_LENGTH} characters"
    try:
        re2.compile(pattern, quiet_options())
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        return f"the pattern is no valid regular expression (RE2): {cause}"
    return ""


def _children(hyper_node: HyperNode) -> set[str]:
    selectors = (each.selector.exact_match for each in hyper_node.spec.members if each.type == "HyperNode")
    return {each.name for each in selectors if each}


def _cycles(children: Mapping[str, list[str]]) -> Iterator[list[str]]:
    """The strongly connected components that hold a cycle, by Kosaraju's two passes."""
    finished: dict[str, None] = {}
    seen: set[str] = set()
    for start in children:
        stack = [] if start in seen else [(start, iter(children[start]))]
        seen.add(start)
        while stack:
            if child := next((each for each in stack[-1][1] if each not in seen), None):
                seen.add(child)
                stack.append((child, iter(children[child])))
            else:
                finished[stack.pop()[0]] = None
    parents: dict[str, list[str]] = {name: [] for name in children}
    for name, own in children.items():
        for child in own:
            parents[child].append(name)
    for start in reversed(finished):
        component = [start] if start in seen else []
        seen.discard(start)
        for name in component:
            component += [each for each in parents[name] if each in seen]
            seen.difference_update(parents[name])
        if len(component) > 1 or (component and start in children[start]):
            yield sorted(component)


def _some(names: list[str]) -> str:
    return listed(names if len(names) <= 5 else [*names[:4], f"{len(names) - 4} more"])
