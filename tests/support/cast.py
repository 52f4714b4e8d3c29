"""The people in every test of permissions. A folder's conftest imports the fixtures."""

from dataclasses import dataclass
from functools import cache

import pytest
from django.contrib.auth.hashers import make_password
from django.test import Client

from controlplane.cluster.connection import current_cluster, use_cluster
from controlplane.db.accounts.models import Role, Scope, User
from controlplane.db.tenants.models import MemberRole, Tenant
from controlplane.services.credentials import issue_token
from controlplane.services.tenancy.provisioning import put_queue
from controlplane.services.tenancy.tenant_manifests import Terms
from controlplane.services.tenancy.tenants import update_tenant

PASSWORD = "a long test password"


@dataclass
class Cast:
    admin: User
    viewer: User
    #: `owner` and `member` belong to it. Its namespace and its default quota are "vision" too.
    tenant: Tenant
    owner: User
    member: User
    #: The same, as "speech".
    other_tenant: Tenant
    other_owner: User
    other_member: User
    #: Has no role and no tenant.
    outsider: User

    def onboard(self, **quota):
        """Puts both tenants in the `cluster`, each with a Queue of these settings."""
        for tenant in (self.tenant, self.other_tenant):
            update_tenant(actor=self.admin, name=tenant.name, settings={}, seen_version=tenant.resource_version)
            put_queue(current_cluster(), Terms.of(tenant), tenant.name, quota, is_default=True)

    def browser(self, who, **options):
        """A client that is signed in as that user, such as "admin", or not at all for "anonymous"."""
        client = Client(**options)
        if who != "anonymous":
            client.force_login(getattr(self, who))
        return client

    def api(self, who, scope=Scope.WRITE):
        """A client that sends a token of that user, or none for "anonymous"."""
        if who == "anonymous":
            return Client(enforce_csrf_checks=True)
        user = getattr(self, who)
        _, secret = issue_token(actor=user, user=user, name="test", scope=scope)
        return Client(enforce_csrf_checks=True, headers={"Authorization": f"Bearer {secret}"})


@cache
def _hashed_password():
    return make_password(PASSWORD)


def _user(name, role=Role.NONE):
    return User.objects.create(username=name, role=role, password=_hashed_password())


def _tenant(name, owner, member):
    tenant = Tenant.objects.create(name=name, display_name=name.title(), groups=[f"{name}-team"])
    tenant.namespaces.create(name=name)
    tenant.quotas.create(name=name, is_default=True)
    people = [_user(owner), _user(member)]
    for user, role in zip(people, (MemberRole.OWNER, MemberRole.MEMBER), strict=True):
        tenant.memberships.create(user=user, role=role)
    return tenant, *people


@pytest.fixture
def cast(db):
    """Only in the database: `onboard` puts the tenants in a cluster."""
    return Cast(
        _user("admin", Role.ADMIN),
        _user("viewer", Role.VIEWER),
        *_tenant("vision", "olga", "mateo"),
        *_tenant("speech", "sunita", "sergei"),
        _user("outsider"),
    )


@pytest.fixture
def cluster(sandbox):
    """The sandbox, as the cluster that services and selectors talk to."""
    use_cluster(sandbox)
    yield sandbox
    use_cluster(None)
