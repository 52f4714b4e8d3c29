"""Makes the demo's teams tenants, through the services that an admin would use."""

import logging
from decimal import Decimal

from django.core.exceptions import ValidationError
from django.db import connection
from django.db.models import F

from controlplane.cli.demo.estate import A100, BIOLOGY, H100, L4, L40S, ROLES, TEAMS, DemoTeam
from controlplane.db.accounts.models import Role, User
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.db.usage.models import Price
from controlplane.services.errors import ClusterDown, StaleEdit, WrongState
from controlplane.services.prices import create_price
from controlplane.services.sharing.queues import QueueSettings
from controlplane.services.tenancy.members import add_member
from controlplane.services.tenancy.quota_requests import ask_for_quota
from controlplane.services.tenancy.tenant_settings import TenantSettings
from controlplane.services.tenancy.tenants import create_tenant
from scheduler.manifests.names import GPU

log = logging.getLogger(__name__)

_PRICES = {H100: "2.50", A100: "1.40", L40S: "0.80", L4: "0.35"}


def onboard_teams() -> None:
    """Leaves alone what is there already. Nobody can sign in to the teams' accounts, which have no password."""
    # Never saved: it only signs the audit log.
    admin = User(username="demo", role=Role.ADMIN)
    try:
        for team in TEAMS:
            if not Tenant.objects.filter(name=team.name).exists():
                _onboard(admin, team)
        for pool, price in _PRICES.items():
            if not Price.objects.filter(gpu_model=pool.product).exists():
                create_price(actor=admin, gpu_model=pool.product, per_hour=Decimal(price))
    finally:
        # The demo's thread has no request whose end would close it.
        connection.close_if_unusable_or_obsolete()


def _onboard(admin: User, team: DemoTeam) -> None:
    settings = TenantSettings(
        display_name=team.name.title(),
        namespaces=team.namespaces,
        groups=[f"{team.name}-team"],
        priority_classes=team.priority_classes,
    )
    try:
        create_tenant(actor=admin, name=team.name, settings=settings, quota=QueueSettings())
        # A real user of the same name must not be given a team.
        free = [name for name in map(team.user, ROLES) if not User.objects.filter(username=name)]
        people = [User.objects.create_user(name) for name in free]
        # So that the demo's jobs are theirs.
        User.objects.filter(username__in=free).update(kubernetes_user=F("username"))
        for user in people:
            role = MemberRole.OWNER if user == people[0] else MemberRole.MEMBER
            add_member(actor=admin, tenant=team.name, username=user.username, role=role)
        if team is BIOLOGY and people:
            _ask_for_more(people[0], team)
    except (ValidationError, ClusterDown, StaleEdit, WrongState) as refusal:
        log.warning("The demo could not set up the tenant %s: %s", team.name, refusal)


def _ask_for_more(owner: User, team: DemoTeam) -> None:
    ask_for_quota(
        actor=owner,
        quota=team.name,
        reason="The protein screen starts next week. We need two folding runs side by side until the end of the month.",
        guarantee={GPU: 8},
        deserved={GPU: 24, H100.key: 20},
        capability={GPU: 32, H100.key: 24},
    )
