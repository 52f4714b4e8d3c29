"""Changes that the job's owner can make."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Annotated, Self

from scheduler.explain.answers import Patch, Step
from scheduler.explain.changes.base import Change, merge
from scheduler.explain.changes.editing import edit_pods, edit_spec, unbound_pods
from scheduler.explain.world import World
from scheduler.manifests import kinds, names
from scheduler.manifests.amounts import format_amounts, parse_amounts
from scheduler.manifests.codec import plain
from scheduler.manifests.kubernetes.node import Taint
from scheduler.manifests.kubernetes.pod import REQUIRED
from scheduler.manifests.merging import merged
from scheduler.manifests.meta import Json, Requirement
from scheduler.queues.references import IN_NAMESPACE, is_namespaced
from scheduler.reasons.base import counted
from scheduler.reasons.redaction import Harmless, LabelText, Naming, QueueName
from scheduler.state.jobs import Job
from scheduler.state.shapes import NodeRules


def _own(change: Change, message: str, patches: list[Patch], *, resubmits: bool) -> Step | None:
    return Step(change.code, message, "job-owner", tuple(patches), resubmits) if patches else None


@dataclass(frozen=True)
class UseQueue(Change):
    queue: QueueName

    has_alternatives = True

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        name = IN_NAMESPACE + self.queue.partition("/")[2] if is_namespaced(self.queue) else self.queue
        spec = {"queue": name}
        patches = edit_spec(world, job, of_job=spec, of_group=spec, annotations={names.POD_QUEUE_NAME: name})
        return _own(self, f"Use queue {shown.queue} instead.", patches, resubmits=bool(job.owner))


@dataclass(frozen=True)
class DropPriorityClass(Change):
    name: Harmless

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        def edit(spec: Json) -> Json:
            has_it = spec.get("priorityClassName") == self.name
            return dict.fromkeys(("priorityClassName", "priority", "preemptionPolicy")) if has_it else {}

        assert job.group
        spec = {"priorityClassName": None}
        named = job.group.spec.priority_class_name == self.name
        patches = [*(edit_spec(world, job, of_job=spec, of_group=spec) if named else ()), *edit_pods(world, job, edit)]
        return _own(self, f"Submit it without priority class {self.name}.", patches, resubmits=True)


@dataclass(frozen=True)
class AllowTier(Change):
    """For the gang, or with `subgroups` for those of its policies that are held lower. `name` stands for the tier."""

    tier: int
    name: Harmless
    subgroups: bool = False
    #: The name that this mends, if it does.
    misspelt: Harmless = ""

    @property
    def target(self) -> Hashable:
        return AllowTier, self.subgroups

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        assert job.group
        topology = {"highestTierAllowed": None if self.name else self.tier, "highestTierName": self.name or None}
        tiers = world.state.network.fabric.tiers
        name = self.name or next((each.name for each in tiers if each.number == self.tier), "")
        span = f"network tier {self.tier}" + f" ({name})" * bool(name)
        if not any(each.spec.tier >= self.tier for each in world.state.network.hyper_nodes.values()):
            span = f"the whole cluster (network tier {self.tier})"
        message = f"Allow {'its subgroups' if self.subgroups else 'it'} to span {span}."
        if self.misspelt:
            message = f"Write the tier name {self.name} instead of {self.misspelt}."
        if not self.subgroups:
            spec = {"networkTopology": topology}
            patches = edit_spec(
                world, job, of_job=spec, of_group=spec, annotations={names.TOPOLOGY_HIGHEST_TIER: str(self.tier)}
            )
            return _own(self, message, patches, resubmits=bool(job.owner))

        def widened(policy: Json) -> Json:
            own = policy.get("networkTopology")
            is_held = own is not None and own.get("mode") != "soft" and own.get("highestTierAllowed", 0) < self.tier
            return dict(merged(policy, {"networkTopology": topology})) if is_held else policy

        tasks = plain(job.owner.spec.tasks) if job.owner else []
        tasks = [
            task | {"partitionPolicy": widened(task["partitionPolicy"])} if "partitionPolicy" in task else task
            for task in tasks
        ]
        policies = list(map(widened, plain(job.group.spec.sub_group_policy)))
        patches = edit_spec(world, job, of_job={"tasks": tasks}, of_group={"subGroupPolicy": policies})
        return _own(self, message, patches, resubmits=bool(job.owner))


@dataclass(frozen=True)
class LowerMinimum(Change):
    minimum: int
    original: int

    @property
    def size(self) -> int:
        return self.original - self.minimum

    def resized(self, size: int) -> Self:
        return replace(self, minimum=self.original - size)

    def after(self, earlier: Self) -> Self:
        return replace(self, original=earlier.original)

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        assert job.group
        written = parse_amounts(job.group.spec.min_resources, "spec.minResources")
        scaled = {name: -(-amount * self.minimum // max(1, job.min_member)) for name, amount in written.items()}
        spec = {"minMember": self.minimum} | ({"minResources": format_amounts(scaled)} if scaled else {})
        patches = edit_spec(world, job, of_job={"minAvailable": self.minimum}, of_group=spec)
        message = f"Run with a minimum of {counted(self.minimum, 'pod')} instead of {self.original}, if the job can."
        return _own(self, message, patches, resubmits=False)


@dataclass(frozen=True)
class Tolerate(Change):
    #: For the patch. A tenant is not offered one that would write another's name.
    taint: Annotated[Taint, Naming.NOBODY]
    text: LabelText

    @classmethod
    def of(cls, taint: Taint) -> Self:
        return cls(taint, f"{taint.key}={taint.value}".removesuffix("=") + f":{taint.effect}")

    @property
    def target(self) -> Hashable:
        return self.taint

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        taint = self.taint
        how = {"operator": "Equal", "value": taint.value} if taint.value else {"operator": "Exists"}
        toleration = {"key": taint.key, **how, "effect": taint.effect}
        patches = edit_pods(world, job, lambda spec: {"tolerations": [*(spec.get("tolerations") or ()), toleration]})
        return _own(self, f"Tolerate the taint {shown.text}.", patches, resubmits=bool(job.owner))


def asked_labels(rules: NodeRules) -> list[Requirement]:
    """Those that the node selector and the required node affinity ask a node to have."""
    terms = rules.affinity.required.node_selector_terms if rules.affinity.required else ()
    among = (each for term in terms for each in term.match_expressions if each.operator == "In")
    return [each for each in (*rules.selector, *among) if each.values]


@dataclass(frozen=True)
class FixSelector(Change):
    """Replaces a label that the node selector or the required node affinity asks for. With no `meant`, drops it."""

    label: tuple[Harmless, Harmless]
    meant: tuple[LabelText, LabelText] | None

    has_alternatives = True

    @property
    def target(self) -> Hashable:
        return FixSelector, self.label

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        written = "=".join(self.label)
        message = (
            f"Select {'='.join(shown.meant)}: no node has {written}."
            if shown.meant
            else f"Do without the selector {written}."
        )
        return _own(self, message, edit_pods(world, job, self._edit), resubmits=True)

    def _edit(self, spec: Json) -> Json:
        key, value = self.label
        patch: Json = {}
        if (spec.get("nodeSelector") or {}).get(key) == value:
            patch["nodeSelector"] = {key: None} | dict([self.meant] if self.meant else [])
        required = ((spec.get("affinity") or {}).get("nodeAffinity") or {}).get(REQUIRED) or {}
        old = required.get("nodeSelectorTerms") or []
        if (terms := list(map(self._edited_term, old))) != old:
            # A term that asks for nothing matches no node, so then the whole rule goes.
            fixed = {"nodeSelectorTerms": terms} if all(any(term.values()) for term in terms) else None
            patch["affinity"] = {"nodeAffinity": {REQUIRED: fixed}}
        return patch

    def _edited_term(self, term: Json) -> Json:
        key, value = self.label
        expressions = []
        for each in term.get("matchExpressions") or ():
            if (each.get("key"), each.get("operator")) != (key, "In") or value not in (each.get("values") or ()):
                expressions.append(each)
            elif self.meant:
                values = [self.meant[1] if own == value else own for own in each["values"]]
                expressions.append(each | {"key": self.meant[0], "values": values})
        return term | {"matchExpressions": expressions} if term.get("matchExpressions") else term


@dataclass(frozen=True)
class RemoveGates(Change):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        gated = [pod for pod in unbound_pods(world, job) if pod.spec.scheduling_gates]
        patches = [merge(pod, {"spec": {"schedulingGates": None}}) for pod in gated]
        if not patches:
            patches = edit_pods(
                world, job, lambda spec: {"schedulingGates": None} if spec.get("schedulingGates") else {}
            )
        return _own(
            self, "Remove the scheduling gates, once what they wait for is ready.", patches, resubmits=not gated
        )


@dataclass(frozen=True)
class MakePods(Change):
    """Nothing tells what those pods will be, so only the gang's admission can be tried."""

    missing: int
    role: Harmless = ""

    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        pods = counted(self.missing, f"missing {self.role} pod" if self.role else "missing pod")
        message = f"Make its {pods}, or have its operator do so. Pumice makes pods only for a Volcano Job."
        return None if job.owner else Step(self.code, message, "job-owner", ())


@dataclass(frozen=True)
class Resume(Change):
    def step(self, world: World, job: Job, shown: Self) -> Step | None:
        if not job.owner:
            return None  # Only its operator can make its pods again.
        meta, name = job.owner.metadata, f"{job.owner.metadata.name}-resume"
        command = {
            "apiVersion": kinds.COMMAND.api_version,
            "kind": kinds.COMMAND.name,
            "metadata": {"name": name, "namespace": meta.namespace},
            "action": "ResumeJob",
            "target": {"apiVersion": kinds.BATCH, "kind": kinds.JOB.name, "name": meta.name, "uid": meta.uid},
        }
        return _own(
            self, "Resume the job.", [Patch(kinds.COMMAND.name, meta.namespace, name, create=command)], resubmits=False
        )
