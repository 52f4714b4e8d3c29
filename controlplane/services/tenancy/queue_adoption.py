"""Makes a tenant of a Queue that exists, for admins. The Queue keeps its amounts, its children and its work.

Each service raises PermissionDenied, Queue.DoesNotExist, WrongState (if it cannot be adopted) or ClusterDown.
They read the cluster, since the mirror may trail it. `delete_tenant` with `keep_queues` is the way back.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from django.core.exceptions import ValidationError

from controlplane.admission.lookups import Lookups
from controlplane.admission.work import Work
from controlplane.cluster.port import Cluster
from controlplane.cluster.scope import current_scope
from controlplane.db.accounts.models import User
from controlplane.db.mirror import models
from controlplane.db.tenants.models import Quota, Tenant, TenantNamespace
from controlplane.selectors.tenants import get_tenant
from controlplane.services.checks import Problems
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queue_use import Affected, QueuedWork, affected_by, classes_in_use, users_of
from controlplane.services.sharing.queue_writes import audited
from controlplane.services.tenancy import provisioning
from controlplane.services.tenancy.quotas import store_quota
from controlplane.services.tenancy.tenant_manifests import Terms, adopted_queue, allowing, owner_of, unbound_queue
from controlplane.services.tenancy.tenant_settings import (
    TenantSettings,
    blank_settings,
    check_tenant_name,
    checked_settings,
    store_tenant,
    storing,
    terms_of,
)
from controlplane.services.tenancy.tenants import undone_on_failure
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.codec import convert, decode
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.kinds import POD
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json
from scheduler.manifests.names import DEFAULT_QUEUE, GROUP_NAME, ROOT_QUEUE, TENANT, TENANT_PRIORITY_CLASSES
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.scheduling import Queue
from scheduler.queues.directory import Directory
from scheduler.reasons.base import counted

log = logging.getLogger(__name__)

_NAMED_JOBS = 5


@dataclass(frozen=True)
class Suggestion:
    name: str
    settings: TenantSettings
    #: If the Queue is adopted with those settings.
    affected: list[Affected]


class ShutsOutWork(ValidationError):
    def __init__(self, affected: Sequence[Affected]) -> None:
        self.affected = list(affected)
        barred = [each for each in affected if each.shut_out]
        named = [f"{each.work.namespace}/{each.work.name}: {each.message}" for each in barred[:_NAMED_JOBS]]
        advice = "Change the settings, wait for that work to end, or force the adoption."
        super().__init__([f"This would shut out {counted(len(barred), 'unfinished job')}. {advice}", *named])


@dataclass(frozen=True)
class _Survey:
    live: Json
    directory: Directory
    work: list[QueuedWork]

    def affected(self, terms: Terms) -> list[Affected]:
        return affected_by(convert(adopted_queue(self.live, terms), Queue), self.directory, self.work)


def suggest_adoption(*, actor: User, queue: str) -> Suggestion:
    """The namespaces and priority classes that use the Queue today. Writes nothing."""
    require_admin(actor, "adopt a queue")
    with reaching_cluster() as cluster:
        survey = _survey(cluster, queue)
    name = owner_of(survey.live) or queue.replace(".", "-")[:63].rstrip("-")
    settings = _suggested(survey, queue, name, {})
    return Suggestion(name, settings, survey.affected(terms_of(name, blank_settings() | settings)))


def adopt_queue(*, actor: User, queue: str, name: str, settings: TenantSettings, force: bool = False) -> Tenant:
    """`settings` must name the namespaces, whose work the tenant will see. Priority classes default to those in use.

    Raises ValidationError, by field, and StaleEdit. Without `force`, it raises ShutsOutWork too.
    """
    require_admin(actor, "adopt a queue")
    with reaching_cluster() as cluster:
        survey = _survey(cluster, queue)
    with Problems() as problems:
        with problems.field("name"):
            check_tenant_name(name)
        with problems.field("namespaces"):
            if not settings.get("namespaces"):
                raise ValidationError("Name the tenant's namespaces. Its people will see all the work in them.")
        values = blank_settings() | checked_settings(problems, name, _suggested(survey, queue, name, settings))
    terms = terms_of(name, values)

    def edit(live: Json) -> Json:
        if (owner := owner_of(live)) not in ("", name):
            raise ValidationError({"name": f"The queue is labelled for the tenant {owner}. Use that name."})
        return adopted_queue(live, terms)

    with reaching_cluster() as cluster:
        provisioning.edit_queue(cluster, queue, edit, check_only=True)
        provisioning.check_namespaces(cluster, name, terms.namespaces)
    affected = survey.affected(terms)
    shut_out = sum(each.shut_out for each in affected)
    if shut_out and not force:
        raise ShutsOutWork(affected)
    with undone_on_failure(terms), _given_back_on_failure(survey.live, name):
        with reaching_cluster() as cluster:
            provisioning.apply_access(cluster, terms)
            provisioning.edit_queue(cluster, queue, edit)
            adopted = _live(cluster, queue)
        with storing(name):
            tenant = store_tenant(actor, name, values)
            store_quota(actor, tenant, queue, is_default=True)
            # Not for the tenant to read: the namespaces that the Queue listed may be other people's.
            after = {"spec": adopted["spec"] | {"tenant": name, "jobs_shut_out": shut_out}}
            audited(actor, "adopt", models.Queue(key=queue, name=queue), survey.live, after, shared=False)
    return get_tenant(actor=actor, name=name)


def _suggested(survey: _Survey, queue: str, name: str, given: TenantSettings) -> TenantSettings:
    taken = set(TenantNamespace.objects.values_list("name", flat=True))
    users = users_of(survey.directory, queue, survey.work) - taken
    tenant_of = survey.directory.tenancy.tenant_of
    free = sorted(each for each in users if not each.startswith("kube-") and tenant_of(each) in ("", name))
    namespaces = given.get("namespaces") or free or [name]
    listed = survey.directory.queues[queue].metadata.annotations.get(TENANT_PRIORITY_CLASSES, "")
    classes = sorted({*classes_in_use(survey.work, namespaces), *map(str.strip, listed.split(","))} - {""})
    return given | {"namespaces": namespaces, "priority_classes": given.get("priority_classes", classes)}


def _live(cluster: Cluster, queue: str) -> Json:
    if not (is_dns_subdomain(queue) and (live := queue_store.find(cluster, queue))):
        raise models.Queue.DoesNotExist(f"There is no queue {queue[:253]}.")
    return live


def _survey(cluster: Cluster, queue: str) -> _Survey:
    if queue in (ROOT_QUEUE, DEFAULT_QUEUE, current_scope().default_queue):
        raise WrongState(f"The queue {queue} is built in and cannot be a tenant's.")
    live, lookups = _live(cluster, queue), Lookups(cluster, None)
    directory = lookups.directory()
    if live["metadata"].get("deletionTimestamp"):
        raise WrongState(f"The queue {queue} is being deleted.")
    if queue not in directory.queues:
        raise WrongState(f"The queue {queue} cannot be read. Mend it first.")
    if quota := Quota.objects.filter(name=queue).first():
        raise WrongState(f"The queue {queue} is a quota of the tenant {quota.tenant} already.")
    for key in (*directory.path(queue)[1:], *(each for level in directory.levels_below(queue) for each in level)):
        owner = directory.queues[key].metadata.labels.get(TENANT) if key in directory.queues else ""
        if owner and owner != owner_of(live):
            raise WrongState(f"The queue {queue} is above or below {key}, of the tenant {owner}. Tenants do not nest.")
    return _Survey(live, directory, list(_workloads(cluster, lookups)))


def _workloads(cluster: Cluster, lookups: Lookups) -> Iterator[QueuedWork]:
    unfinished = lookups.unfinished()
    # A PodGroup has no templates, so only its pods tell which priority classes they name.
    of_pods: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for namespace in {each.metadata.namespace for each in unfinished if not isinstance(each, Job)}:
        for item in cluster.list(POD, namespace).items:
            if isinstance(pod := decode(POD, item), Pod) and not pod.ended:
                of_pods[namespace, pod.metadata.annotations.get(GROUP_NAME, "")].add(pod.spec.priority_class_name)
    unnamed = lookups.default_classes() | {""}
    for each in unfinished:
        work, name = Work.of(each), each.metadata.name
        classes = {*work.priority_classes.values(), *(() if work.is_job else of_pods[work.namespace, name])}
        running = (each.status.state.phase if isinstance(each, Job) else each.status.phase) == "Running"
        yield QueuedWork(
            work.namespace, name, type(each).__name__, work.queue, running, tuple(sorted(classes - unnamed))
        )


@contextmanager
def _given_back_on_failure(before: Json, tenant: str) -> Iterator[None]:
    """A Queue that kept the label would shut work out for a tenant that does not exist."""
    queue, listed = before["metadata"]["name"], (before.get("spec") or {}).get("allowedNamespaces") or []
    try:
        yield
    except Exception:
        if not owner_of(before) and not Quota.objects.filter(name=queue).exists():
            try:
                with reaching_cluster() as cluster:
                    provisioning.edit_queue(
                        cluster, queue, lambda live: allowing(unbound_queue(live), listed), only_of=tenant
                    )
            except (ClusterDown, StaleEdit, ValidationError) as error:
                log.warning("The queue %s may keep the label of the tenant %s: %s", queue, tenant, error)
        raise
