"""In CEL: the pods, binds and Jobs that go around Pumice, and what refuses them where no webhook could check them."""

import json

from controlplane.admission.guards.policies import PRIVILEGED, WORKLOAD_WRITES, Guard
from controlplane.admission.users.trust import COPIED
from controlplane.cluster.port import BINDER
from controlplane.cluster.rights import SUBMIT_CONFINED
from controlplane.cluster.scope import current_scope
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json
from scheduler.manifests.names import USER

#: Stand for the list of scheduler names and for the test of a resource's name, which are known only at run time.
_OUR_NAMES, _IS_COUNTED = "OUR_NAMES", "IS_COUNTED"
GOES_AROUND = {
    "name": "asks-for-devices-and-is-not-for-pumice-to-place",
    "expression": "(has(object.spec.nodeName) && object.spec.nodeName != '' || "
    f"!(object.spec.schedulerName in {_OUR_NAMES})) && "
    "(has(object.spec.resourceClaims) && size(object.spec.resourceClaims) > 0 || "
    "(object.spec.containers + (has(object.spec.initContainers) ? object.spec.initContainers : [])).exists(each, "
    f"has(each.resources) && has(each.resources.limits) && each.resources.limits.exists(name, {_IS_COUNTED})))",
}
BY_PUMICE = f"has(request.options.fieldManager) && request.options.fieldManager == '{BINDER}' && {PRIVILEGED}"
#: Told by its right to bind in every namespace, since clouds and second schedulers have account names of their own.
BY_A_SCHEDULER = (
    "authorizer.group('').resource(request.resource.resource)"
    ".subresource(request.resource.resource == 'pods' ? 'binding' : '').check('create').allowed()"
)
BY_HAND = f"!({BY_PUMICE}) && !{BY_A_SCHEDULER}"
BINDINGS = ["pods/binding", "bindings"]
_ON_JOBS = f"authorizer.group('{JOB.group}').resource('{JOB.plural}').namespace(request.namespace)"
#: Whether the writer's right to make Jobs is the one that Pumice grants to tenants. A wildcard would include its verb.
IS_CONFINED = f"{_ON_JOBS}.check('{SUBMIT_CONFINED}').allowed() && !{_ON_JOBS}.check('*').allowed()"
_NO_WEBHOOK = "Pumice runs without --webhook-url"


def filled_in(expression: str, counted: str) -> str:
    return expression.replace(_OUR_NAMES, json.dumps(current_scope().scheduler_names)).replace(_IS_COUNTED, counted)


def stand_ins(counted: str = "") -> tuple[Guard, ...]:
    """They refuse what the webhooks that fail closed refuse while admission is down."""
    ours = current_scope().scheduler_names[0]
    return (
        Guard(
            "unchecked-pods",
            filled_in(GOES_AROUND["expression"], counted),
            f"{_NO_WEBHOOK}, so it cannot check this pod's devices against the tenant's quota. "
            f"Give the pod schedulerName: {ours} and no nodeName.",
            only_tenants=True,
            rules=(creations_of("pods"),),
        ),
        Guard(
            "unchecked-binds",
            BY_HAND,
            f"{_NO_WEBHOOK}, so it cannot check a bind against the tenant's quota. Leave the pod to a scheduler.",
            only_tenants=True,
            rules=(creations_of(*BINDINGS),),
        ),
        Guard(
            "unchecked-jobs",
            IS_CONFINED,
            f"{_NO_WEBHOOK}, so it cannot check what this Job's pods may do. Use `pumice submit`.",
            rules=(creations_of(JOB.plural, group=JOB.group),),
            spares_trusted=True,
        ),
        Guard(
            "copied-users",
            COPIED,
            f"{_NO_WEBHOOK}, so it cannot tell who wrote the annotation {USER}. Leave it out of templates.",
            rules=WORKLOAD_WRITES,
            spares_trusted=True,
        ),
    )


def creations_of(*plurals: str, group: str = "") -> Json:
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "resources": list(plurals),
        "operations": ["CREATE"],
        "scope": "*",
    }
