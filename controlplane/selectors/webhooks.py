"""Tenants' webhooks and their deliveries, which only owners and admins see."""

from django.db.models import QuerySet

from controlplane.db.accounts.models import User
from controlplane.db.notices.models import Delivery, Webhook
from controlplane.selectors.scope import matching, visible


def list_webhooks(*, actor: User, tenant: str = "") -> QuerySet[Webhook]:
    """Oldest first."""
    return matching(visible(Webhook, actor).select_related("tenant"), tenant__name=tenant)


def get_webhook(*, actor: User, pk: int, tenant: str = "") -> Webhook:
    if webhook := list_webhooks(actor=actor, tenant=tenant).filter(pk=pk).first():
        return webhook
    raise Webhook.DoesNotExist(f"There is no webhook {pk}.")


def list_deliveries(*, actor: User, tenant: str = "") -> QuerySet[Delivery]:
    """Newest first."""
    return Delivery.objects.filter(webhook__in=list_webhooks(actor=actor, tenant=tenant))
