"""Gives tenants their quotas, for admins: in the cluster first, then in the database.

Each service raises PermissionDenied, ValidationError, a model's DoesNotExist, StaleEdit or ClusterDown.
"""

from functools import partial

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import AMOUNT_FIELDS, EACH_USER, Quota, Tenant
from controlplane.selectors.tenants import get_quota, get_tenant
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import NAME_RULE, Problems
from controlplane.services.errors import StaleEdit, WrongState
from controlplane.services.permissions import require_admin
from controlplane.services.quantities import parse_quantities
from controlplane.services.sharing import queue_store
from controlplane.services.sharing.queue_writes import blamed_field, changed_since_read
from controlplane.services.sharing.queues import QueueSettings, update_queue
from controlplane.services.tenancy import provisioning
from controlplane.services.tenancy.tenant_manifests import Terms, marked_default
from controlplane.services.writing import reaching_cluster
from scheduler.manifests.amounts import format_amounts
from scheduler.manifests.dns import is_dns_subdomain
from scheduler.manifests.names import DEFAULT_QUEUE, ROOT_QUEUE


def create_quota(*, actor: User, tenant: str, name: str, settings: QueueSettings, is_default: bool = False) -> Quota:
    """Makes the Queue `name`. A tenant's first quota is its default."""
    team = get_tenant(actor=actor, name=tenant)
    require_admin(actor, "change quotas")
    with Problems() as problems:
        with problems.field("name"):
            check_quota_name(name)
        settings = checked_quota(problems, tenant, settings)
    first, terms = not team.quotas.exists(), Terms.of(team)
    with reaching_cluster(blamed_field) as cluster:
        provisioning.check_namespaces(cluster, tenant, terms.namespaces)
        provisioning.put_queue(cluster, terms, name, settings, is_default=first)
        provisioning.drop_stand_in(cluster, tenant)
    try:
        with transaction.atomic():
            quota = store_quota(actor, team, name, is_default=first)
    except IntegrityError:
        raise StaleEdit(f"The quotas of {tenant} have just changed. Look at them, then try again.") from None
    return make_default_quota(actor=actor, name=name) if is_default and not first else quota


def update_quota(*, actor: User, name: str, settings: QueueSettings, seen_version: str) -> Quota:
    """`seen_version` is the quota's `resource_version`. If its Queue has been deleted, this makes it again."""
    quota = get_quota(actor=actor, name=name)
    require_admin(actor, "change quotas")
    with Problems() as problems:
        settings = checked_quota(problems, quota.tenant.name, settings)
    if quota.queue:
        update_queue(actor=actor, name=name, settings=settings, seen_version=seen_version)
        return get_quota(actor=actor, name=name)
    with reaching_cluster(blamed_field) as cluster:
        if live := queue_store.find(cluster, name):
            queue_store.mirror(live)
            raise changed_since_read(name)
        provisioning.put_queue(cluster, Terms.of(quota.tenant), name, settings, is_default=quota.is_default)
    before, quota = quota_values(quota), get_quota(actor=actor, name=name)
    _record(actor, "restore", quota, before, quota_values(quota))
    return quota


def make_default_quota(*, actor: User, name: str) -> Quota:
    """It then takes the tenant's jobs that name no queue. Raises WrongState if its Queue has been deleted."""
    quota = get_quota(actor=actor, name=name)
    require_admin(actor, "change quotas")
    siblings = quota.tenant.quotas.exclude(pk=quota.pk)
    with reaching_cluster() as cluster:
        if not queue_store.find(cluster, name):
            raise WrongState(f"The Queue {name} has been deleted. Save the quota's amounts to make it again.")
        # The new mark first: with none, the oldest Queue would be the default for a moment.
        for each in (quota, *siblings):
            provisioning.edit_queue(cluster, each.name, partial(marked_default, is_default=each == quota))
    with transaction.atomic():
        Tenant.objects.select_for_update().get(pk=quota.tenant_id)
        siblings.update(is_default=False)
        Quota.objects.filter(pk=quota.pk).update(is_default=True)
        _record(actor, "update", quota, {"is_default": quota.is_default}, {"is_default": True})
    return get_quota(actor=actor, name=name)


def delete_quota(*, actor: User, name: str) -> None:
    """Deletes its Queue and its requests too. Raises WrongState for the default quota, unless it is the last."""
    quota = get_quota(actor=actor, name=name)
    require_admin(actor, "change quotas")
    if quota.is_default and quota.tenant.quotas.count() > 1:
        raise WrongState(f"{name} is the default quota of {quota.tenant}. Make another the default first.")
    before = quota_values(quota)
    with reaching_cluster() as cluster:
        provisioning.delete_queues(cluster, quota.tenant.name, [name])
        if quota.tenant.quotas.count() == 1:
            provisioning.put_stand_in(cluster, Terms.of(quota.tenant))
    with transaction.atomic():
        if quota.delete()[0]:
            _record(actor, "delete", quota, before, None)


def check_quota_name(name: str) -> None:
    if not is_dns_subdomain(name):
        raise ValidationError(NAME_RULE)
    if name in (ROOT_QUEUE, DEFAULT_QUEUE):
        raise ValidationError(f"The queue {name} is built in and cannot be a tenant's. Choose another name.")
    if Quota.objects.filter(name=name).exists():
        raise ValidationError(f"A quota named {name} exists already.")


def store_quota(actor: User, tenant: Tenant, name: str, *, is_default: bool) -> Quota:
    """For a Queue that is in the cluster already."""
    quota = tenant.quotas.create(name=name, is_default=is_default)
    _record(actor, "create", quota, None, quota_values(quota))
    return quota


def quota_values(quota: Quota) -> Values:
    """For the audit log."""
    values: dict[str, object] = {"is_default": quota.is_default}
    if queue := quota.queue:
        values |= {field: getattr(queue, field) for field in ("parent", "weight", "priority", "reclaimable")}
        values |= {field: format_amounts(getattr(queue, field)) for field in (*AMOUNT_FIELDS, EACH_USER)}
        values |= {setting: text for setting, text in queue.times.items() if text}
    return values


def checked_quota(problems: Problems, tenant: str, settings: QueueSettings) -> QueueSettings:
    """With canonical quantities."""
    checked = settings.copy()
    for field in (*AMOUNT_FIELDS, EACH_USER):
        if field in settings:
            with problems.field(field):
                checked[field] = parse_quantities(settings[field])
    with problems.field("parent"):
        if (parent := settings.get("parent")) and not is_dns_subdomain(parent):
            raise ValidationError(NAME_RULE)
        if parent and Quota.objects.filter(name=parent).exclude(tenant__name=tenant).exists():
            raise ValidationError(f"{parent} is another tenant's quota. Choose a queue that belongs to no tenant.")
    return checked


def _record(actor: User, action: str, quota: Quota, before: Values | None, after: Values | None) -> None:
    name, tenant = quota.name, quota.tenant
    record_change(actor=actor, action=action, kind="Quota", name=name, tenant=tenant, before=before, after=after)
