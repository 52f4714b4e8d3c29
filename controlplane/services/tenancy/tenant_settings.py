"""A tenant's settings: what they may be, and how they are stored."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypedDict

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import Tenant, TenantNamespace
from controlplane.services.audit import Values, record_change
from controlplane.services.checks import LABEL_RULE, NAME_RULE, Problems, checked_names, checked_text
from controlplane.services.errors import StaleEdit
from controlplane.services.tenancy.tenant_manifests import Terms
from scheduler.manifests.dns import is_dns_label, is_dns_subdomain

_EVERYBODY = ("system:authenticated", "system:unauthenticated", "system:serviceaccounts")


class TenantSettings(TypedDict, total=False):
    """A setting that is given replaces the tenant's own whole; the others stay as they are."""

    display_name: str
    namespaces: Sequence[str]
    groups: Sequence[str]
    priority_classes: Sequence[str]
    #: Beside `default`, which is always allowed.
    service_accounts: Sequence[str]
    #: Its groups may submit, watch and delete its jobs with kubectl.
    kubectl: bool
    #: Its jobs may add the capability IPC_LOCK.
    ipc_lock: bool
    #: Its jobs that are created suspended wait for its quota, and are then resumed.
    queue_suspended: bool


_NAME_LISTS: dict[str, tuple[Callable[[str], object], str]] = {
    "namespaces": (is_dns_label, LABEL_RULE),
    "groups": (
        lambda name: len(name) <= 253 and name.isprintable() and name not in _EVERYBODY,
        "Use at most 253 printable characters, and no group that holds everybody.",
    ),
    "priority_classes": (is_dns_subdomain, NAME_RULE),
    "service_accounts": (is_dns_subdomain, NAME_RULE),
}
_SWITCHES = ("kubectl", "ipc_lock", "queue_suspended")


def blank_settings() -> dict[str, Any]:
    return {"display_name": ""} | {field: [] for field in _NAME_LISTS} | dict.fromkeys(_SWITCHES, False)


def check_tenant_name(name: str) -> None:
    if not is_dns_label(name):
        raise ValidationError(LABEL_RULE)
    if Tenant.objects.filter(name=name).exists():
        raise ValidationError(f"A tenant named {name} exists already.")


def checked_settings(problems: Problems, tenant: str, settings: TenantSettings) -> dict[str, Any]:
    given: dict[str, Any] = dict(settings)
    checked: dict[str, Any] = {field: bool(given[field]) for field in _SWITCHES if field in given}
    if "display_name" in given:
        with problems.field("display_name"):
            checked["display_name"] = checked_text(given["display_name"], 100)
    for field in _NAME_LISTS.keys() & given.keys():
        with problems.field(field):
            checked[field] = checked_names(given[field], *_NAME_LISTS[field])
    if "namespaces" in checked:
        with problems.field("namespaces"):
            _check_free(tenant, checked["namespaces"])
    return checked


def _check_free(tenant: str, namespaces: list[str]) -> None:
    if not namespaces:
        raise ValidationError("A tenant needs at least one namespace.")
    taken = TenantNamespace.objects.filter(name__in=namespaces).values_list("name", "tenant__name")
    refusals = [f"{name} belongs to the tenant {owner}." for name, owner in taken if owner != tenant]
    refusals += [f"{name} is reserved for Kubernetes." for name in namespaces if name.startswith("kube-")]
    if refusals:
        raise ValidationError(refusals)


@contextmanager
def storing(name: str) -> Iterator[None]:
    try:
        with transaction.atomic():
            yield
    except IntegrityError:
        raise StaleEdit(f"Someone has just taken the name or a namespace of {name}. Try again.") from None


def store_tenant(actor: User, name: str, values: dict[str, Any]) -> Tenant:
    tenant = Tenant.objects.create(name=name)
    store_settings(tenant, values)
    record_tenant(actor, "create", tenant, None, values)
    return tenant


def store_settings(tenant: Tenant, values: dict[str, Any]) -> None:
    columns, wanted = {field: value for field, value in values.items() if field != "namespaces"}, values["namespaces"]
    Tenant.objects.filter(pk=tenant.pk).update(**columns)
    rows = TenantNamespace.objects.filter(tenant=tenant)
    rows.exclude(name__in=wanted).delete()
    for name in sorted({*wanted} - {*rows.values_list("name", flat=True)}):
        rows.create(tenant=tenant, name=name)


def settings_of(tenant: Tenant) -> dict[str, Any]:
    fields = TenantSettings.__annotations__
    return {field: getattr(tenant, field) for field in fields} | {"namespaces": sorted(tenant.namespace_names)}


def terms_of(name: str, values: dict[str, Any]) -> Terms:
    lists: dict[str, Any] = {field: frozenset(values[field]) for field in _NAME_LISTS}
    return Terms(name, **lists, **{field: values[field] for field in _SWITCHES})


def record_tenant(actor: User, action: str, tenant: Tenant, before: Values | None, after: Values | None) -> None:
    record_change(
        actor=actor, action=action, kind="Tenant", name=tenant.name, tenant=tenant, before=before, after=after
    )
