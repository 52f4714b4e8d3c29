"""Where a tenant is told of its jobs. Each service raises PermissionDenied, ValidationError or DoesNotExist."""

import secrets
import uuid
from collections.abc import Collection

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from controlplane.db.accounts.models import User
from controlplane.db.notices.models import DEFAULT_WAIT_MINUTES, TEST, Delivery, DeliveryState, JobEvent, Webhook
from controlplane.db.notices.outbox import delivery
from controlplane.db.notices.sealing import seal
from controlplane.db.tenants.models import Tenant
from controlplane.http.hosts import refusal
from controlplane.selectors.tenants import get_tenant, get_webhook
from controlplane.services.audit import record_change
from controlplane.services.checks import Problems, checked_choice, checked_text
from controlplane.services.errors import WrongState
from controlplane.services.permissions import require_owner

MAX_WEBHOOKS = 5
MAX_URL_LENGTH = 2000
MAX_WAIT_MINUTES = 30 * 24 * 60


@transaction.atomic
def create_webhook(
    *,
    actor: User,
    tenant: str,
    url: str,
    events: Collection[str] = tuple(JobEvent.values),
    wait_minutes: int = DEFAULT_WAIT_MINUTES,
) -> Webhook:
    """Show its `signing_secret` now and never again. Raises WrongState if the tenant has all that it may."""
    team = get_tenant(actor=actor, name=tenant)
    require_owner(actor, team, "add webhooks")
    with Problems() as problems:
        with problems.field("url"):
            url = _checked_url(checked_text(url, MAX_URL_LENGTH, required=True))
        with problems.field("events"):
            if not (chosen := sorted({str(checked_choice(event, JobEvent.values)) for event in events})):
                raise ValidationError("Choose at least one.")
        with problems.field("wait_minutes"):
            if not 1 <= wait_minutes <= MAX_WAIT_MINUTES:
                raise ValidationError(f"Give from 1 to {MAX_WAIT_MINUTES:,} minutes.")
    if Tenant.objects.select_for_update().get(pk=team.pk).webhooks.count() >= MAX_WEBHOOKS:
        raise WrongState(f"A tenant can have {MAX_WEBHOOKS} webhooks. Delete one first.")
    webhook = team.webhooks.create(
        url=url,
        events=chosen,
        wait_minutes=wait_minutes,
        secret=seal(secrets.token_urlsafe(32)),
        added_by=actor,
        added_by_name=actor.get_username(),
    )
    _record(actor, "create", webhook)
    return webhook


@transaction.atomic
def delete_webhook(*, actor: User, pk: int) -> None:
    """Its deliveries go too, sent or not."""
    webhook = get_webhook(actor=actor, pk=pk)
    _record(actor, "delete", webhook)
    webhook.delete()


@transaction.atomic
def send_test(*, actor: User, pk: int) -> Delivery:
    """The worker sends it, once. Raises WrongState if it is stopped, or the last test is still pending."""
    webhook = get_webhook(actor=actor, pk=pk)
    _checked_url(webhook.url)
    if webhook.stopped:
        raise WrongState(f"The webhook is stopped. {webhook.stopped}")
    if webhook.deliveries.filter(event=TEST, state=DeliveryState.PENDING).exists():
        raise WrongState("The last test has not been sent yet. If that lasts, ask an admin whether beat runs.")
    test = delivery(webhook, TEST, uuid.uuid4().hex, timezone.now())
    test.save()
    _record(actor, "test", webhook)
    return test


def _checked_url(url: str) -> str:
    if refused := refusal(url, settings.NOTIFY_HOSTS):
        raise ValidationError(refused)
    return url


def _record(actor: User, action: str, webhook: Webhook) -> None:
    values = {"events": webhook.events, "wait_minutes": webhook.wait_minutes}
    before, after = (values if action == each else None for each in ("delete", "create"))
    record_change(
        actor=actor, action=action, kind="Webhook", name=str(webhook), tenant=webhook.tenant, before=before, after=after
    )
