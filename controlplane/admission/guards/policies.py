"""Writes that the API server refuses by itself, as ValidatingAdmissionPolicies."""

from collections.abc import Collection, Sequence
from copy import deepcopy
from typing import NamedTuple

from controlplane.admission.users.trust import FORGED, Trust
from controlplane.cluster.workloads import WORKLOADS
from scheduler.manifests.kinds import ADMISSION_POLICY, ADMISSION_POLICY_BINDING, COMMAND, POD, POD_GROUP, QUEUE, Kind
from scheduler.manifests.meta import Json
from scheduler.manifests.names import BOUND_IN_QUEUE, DRAIN_PREFIX, GROUP_NAME, RUNTIME_PREFIX, USER

#: Admins and Pumice's own roles. The API server asks its own authorizer.
PRIVILEGED = "authorizer.group('').resource('nodes').check('patch').allowed()"
_NAMESPACE_NAME = "kubernetes.io/metadata.name"


def _writes_of(group: str, *plurals: str) -> Json:
    """Creations and updates in any version, with the API server's defaults written out."""
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": list(plurals),
        "operations": ["CREATE", "UPDATE"],
        "scope": "*",
    }


WORKLOAD_WRITES = [_writes_of(group, *plurals) for group, plurals in WORKLOADS.items()]


class Guard(NamedTuple):
    name: str
    #: In CEL, whether a write is to be refused.
    refuses: str
    message: str
    only_tenants: bool = False
    rules: Sequence[Json] = (_writes_of(POD_GROUP.group, POD_GROUP.plural),)
    spares_trusted: bool = False

    @property
    def policy_name(self) -> str:
        return f"pumice-{self.name}"

    def conditions(self, trust: Trust | None) -> list[Json]:
        """Raises ClusterError."""
        return [{"name": "is-not-trusted", "expression": trust.is_guarded}] if trust and self.spares_trusted else []


def _changes_annotation(test: str) -> str:
    """`test` picks annotations by their `key`."""
    return f"({_has_one_unlike(test, 'object', 'oldObject')} || {_has_one_unlike(test, 'oldObject', 'object')})"


def _has_one_unlike(test: str, one: str, other: str) -> str:
    ours, theirs = f"{one}.metadata.annotations", f"{other}.metadata.annotations"
    return (
        f"{one} != null && has({ours}) && {ours}.exists(key, {test} && "
        f"({other} == null || !has({theirs}) || !(key in {theirs}) || {theirs}[key] != {ours}[key]))"
    )


def _names_queue(pod: str) -> str:
    return f"{pod} != null && has({pod}.metadata.annotations) && '{BOUND_IN_QUEUE}' in {pod}.metadata.annotations"


def _runs(group: str) -> str:
    status = f"{group}.status"
    return (
        f"(has({status}) && (has({status}.running) && {status}.running > 0 || "
        f"has({status}.phase) && {status}.phase in ['Running', 'Unknown']))"
    )


def _queue(group: str) -> str:
    return f"(has({group}.spec) && has({group}.spec.queue) ? {group}.spec.queue : 'default')"


GUARDS = (
    # To remove an annotation would end a cool-off or undo an admin's cancellation, and to set one could extend a limit.
    Guard(
        "drains",
        _changes_annotation(f"(key.startsWith('{DRAIN_PREFIX}') || key.startsWith('{RUNTIME_PREFIX}'))")
        + f" && !{PRIVILEGED}",
        f"Only someone who may patch nodes can set or remove the annotations {DRAIN_PREFIX}* "
        f"and {RUNTIME_PREFIX}*. Ask an admin.",
    ),
    # A PodGroup has no status subresource, so whoever may write one could first make it look as if it waited.
    Guard(
        "running-jobs",
        f"oldObject != null && {_runs('oldObject')} && "
        f"({_queue('object')} != {_queue('oldObject')} || !{_runs('object')} && !{PRIVILEGED})",
        "A tenant's job cannot change its queue while it runs, nor clear its status; submit it again.",
        only_tenants=True,
    ),
    # A new worker learns from these which queue a job started in, as its PodGroup may have been made anew.
    Guard(
        "bound-pods",
        f"({_names_queue('object')} || {_names_queue('oldObject')}) && "
        + _changes_annotation(f"key in ['{BOUND_IN_QUEUE}', '{GROUP_NAME}']")
        + f" && !{PRIVILEGED}",
        f"Only Pumice sets the annotation {BOUND_IN_QUEUE}, and a pod that has it keeps its PodGroup. "
        "Leave it out of a new pod.",
        only_tenants=True,
        rules=(_writes_of(POD.group, POD.plural),),
    ),
    # To suspend a Job takes the right to create Commands, which would reach every tenant's Queue.
    Guard(
        "queue-commands",
        f"has(object.target) && has(object.target.kind) && object.target.kind == '{QUEUE.name}' && "
        f"!authorizer.group('{QUEUE.group}').resource('{QUEUE.plural}').check('patch').allowed()",
        "Only someone who may patch Queues can close or open one. Ask an admin.",
        only_tenants=True,
        rules=(_writes_of(COMMAND.group, COMMAND.plural),),
    ),
    Guard(
        "users",
        FORGED,
        f"Only Pumice writes the annotation {USER}. Leave it out of a new object, and as it is on a stored one.",
        rules=WORKLOAD_WRITES,
        spares_trusted=True,
    ),
)


def selector_of(namespaces: Collection[str]) -> Json:
    """Every namespace has the label, so with no names it selects none."""
    test = {"operator": "In", "values": sorted(namespaces)} if namespaces else {"operator": "DoesNotExist"}
    return {"matchExpressions": [{"key": _NAMESPACE_NAME, **test}]}


def selector_without(namespaces: Collection[str]) -> Json:
    return {"matchExpressions": [{"key": _NAMESPACE_NAME, "operator": "NotIn", "values": sorted(namespaces)}]}


def policy_objects(
    tenants: Json | None, trust: Trust | None = None, guards: Sequence[Guard] = GUARDS
) -> list[tuple[Kind, Json]]:
    """With the API server's defaults written out. `tenants` selects their namespaces; the chart leaves both open."""
    found: list[tuple[Kind, Json]] = []
    for guard in guards:
        policy: Json = {
            "failurePolicy": "Fail",
            "matchConstraints": _matching({}) | {"resourceRules": deepcopy(list(guard.rules))},
            "validations": [{"expression": f"!({guard.refuses})", "message": guard.message}],
        }
        if conditions := guard.conditions(trust):
            policy["matchConditions"] = conditions
        binding: Json = {"policyName": guard.policy_name, "validationActions": ["Deny"]}
        if guard.only_tenants and tenants:
            binding["matchResources"] = _matching(tenants)
        for kind, spec in ((ADMISSION_POLICY, policy), (ADMISSION_POLICY_BINDING, binding)):
            named = {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": guard.policy_name}}
            found.append((kind, named | {"spec": spec}))
    return found


def _matching(namespaces: Json) -> Json:
    return {"matchPolicy": "Equivalent", "namespaceSelector": namespaces, "objectSelector": {}}
