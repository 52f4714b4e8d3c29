"""Which claims a pod names, and what they ask of a node."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.kubernetes.resource import ResourceClaimSpec
from scheduler.manifests.meta import object_key
from scheduler.plugins.dra.accounts import ClaimAccount
from scheduler.plugins.dra.demands import MAX_DEVICES, ClaimDemand


class Reference(NamedTuple):
    #: For messages: the claim's name or, since a generated one differs from pod to pod, the pod's name for it.
    title: str
    key: str
    #: The key of the template that it is made from, or "".
    template: str
    is_made: bool = True


class Template(NamedTuple):
    spec: ResourceClaimSpec
    demand: ClaimDemand


class ClaimNeed(NamedTuple):
    """Equal for the pods of a gang that each have a claim from one template."""

    title: str
    demand: ClaimDemand | None
    #: The claim's key if it matters which claim it is: it may be shared, or is allocated already. Else "".
    key: str = ""
    is_stored: bool = False
    #: Whether its charge is part of the pod's request: no other pod names it, and it costs the same anywhere.
    is_paid: bool = False
    #: Why no node can serve it, worded to follow its title.
    problem: str = ""


def references_of(pod: Pod) -> list[Reference]:
    """One for each claim. One that is yet to be made gets a key that no object can have."""
    meta, found = pod.metadata, {}
    made = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for each in pod.spec.resource_claims:
        template = object_key(meta.namespace, each.resource_claim_template_name)
        if name := each.resource_claim_name:
            reference = Reference(name, object_key(meta.namespace, name), "")
        elif each.name not in made:
            reference = Reference(each.name, f"{pod.key} {each.name}", template, is_made=False)
        elif name := made[each.name]:
            reference = Reference(each.name, object_key(meta.namespace, name), template)
        else:
            continue  # Kubernetes has found that the pod needs none
        found[reference.key] = reference
    return list(found.values())


def unmade_need(reference: Reference, templates: Mapping[str, Template], stands_in: bool) -> ClaimNeed:
    name = reference.template.rpartition("/")[2]
    if not (template := templates.get(reference.template)):
        return ClaimNeed(
            reference.title, None, problem=f"cannot be made, as its template {name} is missing or unreadable"
        )
    need = _need(reference, template.demand, is_alone=True)
    return need if stands_in else need._replace(problem=need.problem or f"has not been made from template {name} yet")


def need_of(pod: Pod, reference: Reference, account: ClaimAccount | None) -> ClaimNeed:
    if not (account and account.claim):
        return ClaimNeed(reference.title, None, reference.key, problem="was not found")
    if isinstance(account.demand, str):
        return ClaimNeed(reference.title, None, reference.key, problem=f"cannot be read: {account.demand}")
    is_alone = len(account.users) <= (pod.metadata.name in account.users)
    meta, need = account.claim.metadata, _need(reference, account.demand, is_alone)
    if pod.spec.node_name:
        return need
    if account.stored:
        need = need._replace(key=reference.key, is_stored=True)
    if meta.deletion_timestamp:
        return need._replace(problem="is being deleted")
    if reference.template and pod.metadata.uid and not (meta.controller and meta.controller.uid == pod.metadata.uid):
        return need._replace(problem="was made for another pod")
    return need


def _need(reference: Reference, demand: ClaimDemand, is_alone: bool) -> ClaimNeed:
    key = "" if reference.template and is_alone else reference.key
    if (fewest := demand.fewest_devices) > MAX_DEVICES:
        problem = f"asks for {fewest} devices, and a claim can hold at most {MAX_DEVICES}"
        return ClaimNeed(reference.title, demand, key, problem=problem)
    return ClaimNeed(reference.title, demand, key, is_paid=is_alone and demand.is_fixed)
