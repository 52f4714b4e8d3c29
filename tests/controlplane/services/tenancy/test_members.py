from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied, ValidationError
from django.utils import timezone

from controlplane.db.accounts.models import ApiToken, User
from controlplane.db.audit.models import AuditEntry
from controlplane.db.tenants.models import Invitation, Tenant
from controlplane.selectors.tenants import list_invitations, list_members, list_tokens
from controlplane.services.accounts import tokens
from controlplane.services.credentials import check_token
from controlplane.services.errors import WrongState
from controlplane.services.tenancy import members
from tests.support.cast import PASSWORD


def invite(cast, **given):
    return members.invite_member(actor=cast.owner, tenant="vision", **given)[1]


def roles(cast):
    return {each.user.username: each.role for each in list_members(actor=cast.admin, tenant="vision")}


def test_an_invitation_lets_one_person_in_and_its_secret_is_stored_nowhere(cast):
    secret = invite(cast, note="Kim")
    assert secret not in str([*Invitation.objects.values(), *AuditEntry.objects.values()])
    assert not list_invitations(actor=cast.member) and not list_invitations(actor=cast.viewer)

    members.accept_invitation(actor=cast.owner, secret=secret)
    members.accept_invitation(actor=cast.outsider, secret=secret)

    with pytest.raises(Invitation.DoesNotExist):
        members.accept_invitation(actor=cast.other_member, secret=secret)
    assert roles(cast) == {"olga": "owner", "mateo": "member", "outsider": "member"}
    assert AuditEntry.objects.first().after == {"role": "member", "invited_by": "olga"}


@pytest.mark.parametrize(
    "void",
    [
        pytest.param(lambda cast: Invitation.objects.update(expires_at=timezone.now()), id="expired"),
        pytest.param(
            lambda cast: members.revoke_invitation(actor=cast.owner, pk=Invitation.objects.get().pk), id="revoked"
        ),
        pytest.param(lambda cast: members.remove_member(actor=cast.admin, tenant="vision", username="olga"), id="left"),
        pytest.param(lambda cast: User.objects.filter(username="olga").update(is_active=False), id="deactivated"),
    ],
)
def test_a_void_invitation_makes_no_account(cast, void):
    secret = invite(cast, role="owner")
    void(cast)
    with pytest.raises(Invitation.DoesNotExist):
        members.register_by_invitation(secret=secret, username="kim", password=PASSWORD)
    assert not User.objects.filter(username="kim")


def test_a_newcomer_registers_after_a_refusal_with_the_same_link(cast):
    secret = invite(cast)
    for username in ("OLGA", "two words", "a\0", ""):
        with pytest.raises(ValidationError) as refusal:
            members.register_by_invitation(secret=secret, username=username, password="12345")
        assert refusal.value.message_dict.keys() == {"username", "password"}

    kim = members.register_by_invitation(secret=secret, username=" kim ", password=PASSWORD).user

    assert (kim.username, kim.role, kim.check_password(PASSWORD)) == ("kim", "none", True)


def test_the_last_owner_hands_over_before_leaving(cast):
    olga = {"actor": cast.owner, "tenant": "vision", "username": "olga"}
    with pytest.raises(WrongState, match="only owner"):
        members.remove_member(**olga)
    with pytest.raises(WrongState, match="only owner"):
        members.set_member_role(**olga, role="member")

    members.accept_invitation(actor=cast.member, secret=invite(cast, role="owner"))
    members.remove_member(**olga)

    assert roles(cast) == {"mateo": "owner"}


@pytest.mark.parametrize(
    ("who", "error"), [("member", PermissionDenied), ("viewer", PermissionDenied), ("other_owner", Tenant.DoesNotExist)]
)
def test_only_owners_and_admins_manage_members(cast, who, error):
    asking = {"actor": getattr(cast, who), "tenant": "vision"}
    with pytest.raises(error):
        members.invite_member(**asking)
    with pytest.raises(error):
        members.set_member_role(**asking, username="mateo", role="owner")
    with pytest.raises(error):
        members.remove_member(**asking, username="olga")


def test_only_an_admin_adds_by_name(cast):
    with pytest.raises(PermissionDenied):
        members.add_member(actor=cast.owner, tenant="vision", username="sunita")
    members.add_member(actor=cast.admin, tenant="vision", username="sunita")
    for username, advice in (("sunita", "already"), ("nobody", "no user")):
        with pytest.raises(ValidationError, match=advice):
            members.add_member(actor=cast.admin, tenant="vision", username=username)


def test_a_token_is_its_users_alone(cast):
    token, secret = tokens.create_token(actor=cast.member, name="ci")
    assert check_token(secret) == token and not list_tokens(actor=cast.owner) and not list_tokens(actor=cast.viewer)
    with pytest.raises(ApiToken.DoesNotExist):
        tokens.revoke_token(actor=cast.owner, pk=token.pk)
    with pytest.raises(PermissionDenied):
        tokens.create_token(actor=cast.member, name="ci", user=cast.admin)

    tokens.revoke_token(actor=cast.member, pk=token.pk)

    assert check_token(secret) is None
    assert [each.action for each in AuditEntry.objects.all()] == ["revoke", "create"]
    assert secret not in str(AuditEntry.objects.values())


def test_a_token_is_refused_for_every_bad_field_at_once(cast):
    with pytest.raises(ValidationError) as refusal:
        tokens.create_token(actor=cast.member, name=" ", scope="root", expires_at=timezone.now())
    assert refusal.value.message_dict.keys() == {"name", "scope", "expires_at"}


def test_a_token_cannot_make_one_that_outlives_it(cast):
    tomorrow = timezone.now() + timedelta(days=1)
    using, _ = tokens.create_token(actor=cast.member, name="short", scope="write", expires_at=tomorrow)
    for expires_at in (None, tomorrow + timedelta(seconds=1)):
        with pytest.raises(ValidationError, match="outlive"):
            tokens.create_token(actor=cast.member, name="long", expires_at=expires_at, using=using)


def test_tokens_and_invitations_are_limited(cast, monkeypatch):
    monkeypatch.setattr(tokens, "MAX_TOKENS", 1)
    monkeypatch.setattr(members, "MAX_INVITATIONS", 1)
    for make in (lambda: tokens.create_token(actor=cast.owner, name="ci"), lambda: invite(cast)):
        make()
        with pytest.raises(ValidationError, match="at most 1"):
            make()
    assert (ApiToken.objects.count(), Invitation.objects.count()) == (1, 1)
