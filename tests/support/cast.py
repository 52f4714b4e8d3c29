"""The people in every test of permissions. A folder's conftest imports the fixtures."""

from dataclasses import dataclass

import pytest
from django.test import Client

from controlplane.accounts.models import Role, Scope, User
from controlplane.accounts.services import issue_token
from controlplane.cluster.connection import use_cluster

PASSWORD = "a long test password"


@dataclass
class Cast:
    admin: User
    viewer: User

    def browser(self, who, **options):
        """A client that is signed in as "admin" or "viewer", or not at all for "anonymous"."""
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


@pytest.fixture
def cast(db):
    return Cast(
        admin=User.objects.create_user("admin", PASSWORD, Role.ADMIN),
        viewer=User.objects.create_user("viewer", PASSWORD, Role.VIEWER),
    )


@pytest.fixture
def cluster(sandbox):
    """The sandbox, as the cluster that services and selectors talk to."""
    use_cluster(sandbox)
    yield sandbox
    use_cluster(None)
