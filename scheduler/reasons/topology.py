"""Reasons of the topology stage: the nodes have room, but not where the job may use it."""

from scheduler.manifests.amounts import Amounts
from scheduler.reasons.base import Reason, amounts_text, counted, listed
from scheduler.reasons.causes import NodeCount, ReasonWithCauses
from scheduler.reasons.redaction import Harmless, ObjectKey


class TopologyUnfit(ReasonWithCauses, frozen=True):
    """No domain up to `tier` holds `needed` pods that each ask for `request`. The nearest, `domain`, holds `fit`."""

    tier: int
    tier_name: Harmless
    needed: int
    fit: int
    request: Amounts
    #: "" if there is no domain that it could use.
    domain: Harmless
    #: What stops the nodes of that domain from taking one more.
    causes: tuple[NodeCount, ...]
    #: How many such pods all the nodes together have room for.
    elsewhere: int
    #: The subgroup whose limit this is, or "" for the gang's.
    subgroup: Harmless = ""
    #: Whether pods that it has already tie it to that domain.
    anchored: bool = False
    #: Whether no domain could hold the pods even if nothing else ran.
    never: bool = False
    #: If its pods are unlike: how many it needs of all kinds, and how many of those the domain holds.
    in_all: int = 0
    fit_in_all: int = 0

    stage = "topology"
    title = "No network domain has room"

    @property
    def permanent(self) -> bool:
        return self.never

    @property
    def more_nodes_would_help(self) -> bool:
        return True

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, str(self.tier), str(self.never), str(self.anchored), str(bool(self.domain)))

    @property
    def _limit(self) -> str:
        return f"tier {self.tier}" + (f" ({self.tier_name})" if self.tier_name else "")

    @property
    def summary(self) -> str:
        if not self.domain:
            return f"No HyperNode of {self._limit} or lower is open to it"
        needed, fit = (self.in_all, self.fit_in_all) if self.in_all else (self.needed, self.fit)
        return f"Needs {counted(needed, 'pod')} in one domain of {self._limit}; {self.domain} holds {fit}"

    @property
    def message(self) -> str:
        who = f"Subgroup {self.subgroup}" if self.subgroup else "The job"
        message = f"{who} must lie in one network topology domain (HyperNode) of {self._limit} or lower"
        if not self.domain:
            return f"{message}, and {'none holds all the pods that it has' if self.anchored else 'there is none'}."
        nearest = f"Its pods tie it to {self.domain}, which" if self.anchored else f"The nearest, {self.domain},"
        causes = ", ".join(f"{each.nodes} {each.cause.text}" for each in self.causes)
        whole = f"{self.fit_in_all} of its {self.in_all} pods: beside the others, for " * (self.in_all > self.needed)
        message += (
            f". {nearest} has room for {whole}{self.fit} of {counted(self.needed, 'pod')} asking for "
            f"{amounts_text(self.request)}{f' (its nodes: {causes})' if causes else ''}."
        )
        if self.never:
            return f"{message} No such domain could hold them even if nothing else ran."
        return f"{message} The whole cluster has room for {self.elsewhere}{' such' * bool(whole)}."


class UnknownTier(Reason, frozen=True):
    tier_name: Harmless
    #: The tiers that carry the name: none, or more than one.
    tiers: tuple[int, ...]
    known: tuple[Harmless, ...]

    stage = "topology"
    title = "Unknown network tier"

    @property
    def permanent(self) -> bool:
        return True

    @property
    def summary(self) -> str:
        return f"The tier name {self.tier_name} is {'ambiguous' if self.tiers else 'unknown'}"

    @property
    def message(self) -> str:
        if self.tiers:
            return (
                f"{self.summary}: HyperNodes of tiers {listed(map(str, self.tiers))} carry it. Give the tier's number."
            )
        others = f" The known ones are {listed(self.known)}." if self.known else ""
        return (
            f"{self.summary}: no HyperNode has that tierName, so the job waits rather than break a hard rule.{others}"
        )


class HeroDrain(Reason, frozen=True):
    """Where a hero's drain stands. `state` and `note` are those of its report."""

    state: Harmless
    domain: Harmless
    note: Harmless
    #: Once a drain has timed out: the first of the `pods` in its way that were told to stop, and have not.
    pod: ObjectKey = ""
    pods: int = 0

    stage = "topology"
    title = "Hero drain"

    @property
    def gist(self) -> tuple[str, ...]:
        return (self.code, self.state, self.domain)

    @property
    def summary(self) -> str:
        return (
            f"{self.domain} is being drained for it" if self.domain else f"Its drain is {self.state.replace('-', ' ')}"
        )

    @property
    def message(self) -> str:
        others = f" and {counted(self.pods - 1, 'other')} have" if self.pods > 1 else " has"
        return f"{self.note} Pod {self.pod}{others} been told to stop, but not stopped." if self.pods else self.note
