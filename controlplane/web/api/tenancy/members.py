"""`/api/v1/tenants/{name}/members/` and `/api/v1/invitations/`."""

from django.urls import reverse
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import Invitation, MemberRole, Membership
from controlplane.selectors.tenants import get_invitation, get_member, get_tenant, list_invitations, list_members
from controlplane.services.tenancy.members import (
    accept_invitation,
    add_member,
    invite_member,
    remove_member,
    revoke_invitation,
    set_member_role,
)
from controlplane.web.api.base import NOT_CACHED, Filters, Input, Resource, optional_text


class MemberSerializer(serializers.ModelSerializer[Membership]):
    tenant = serializers.CharField(source="tenant.name")
    username = serializers.CharField(source="user.username")
    workload_name = serializers.CharField(source="user.workload_name", help_text="The user that their jobs name.")

    class Meta:
        model = Membership
        fields = ("tenant", "username", "workload_name", "role", "from_groups", "created_at")


class MemberFilters(Filters):
    role = serializers.ChoiceField(MemberRole.choices, required=False)


class NewMemberSerializer(Input):
    username = serializers.CharField()
    role = serializers.ChoiceField(MemberRole.choices, default=MemberRole.MEMBER.value)


class MemberChangeSerializer(Input):
    ignored = MemberSerializer.Meta.fields

    role = serializers.ChoiceField(MemberRole.choices)


class MemberViewSet(Resource[Membership]):
    queryset = Membership.objects.none()
    serializer_class = MemberSerializer

    @extend_schema(parameters=[MemberFilters])
    def list(self, request: Request, name: str) -> Response:
        """Lists a tenant's people, owners first."""
        get_tenant(actor=self.actor, name=name)
        return self.page_of(list_members(actor=self.actor, tenant=name, **MemberFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str, username: str) -> Response:
        """Reads a membership."""
        return Response(MemberSerializer(get_member(actor=self.actor, tenant=name, username=username)).data)

    @extend_schema(request=NewMemberSerializer, responses={201: MemberSerializer})
    def create(self, request: Request, name: str) -> Response:
        """Adds a user by name. It is for admins; an owner sends an invitation."""
        member = add_member(actor=self.actor, tenant=name, **NewMemberSerializer.read(request.data))
        return Response(MemberSerializer(member).data, 201)

    @extend_schema(request=MemberChangeSerializer)
    def partial_update(self, request: Request, name: str, username: str) -> Response:
        """Changes a role. Answers 409 if the last owner would step down."""
        role = MemberChangeSerializer.read(request.data)["role"]
        member = set_member_role(actor=self.actor, tenant=name, username=username, role=role)
        return Response(MemberSerializer(member).data)

    def destroy(self, request: Request, name: str, username: str) -> Response:
        """Removes a member. Anyone may remove themselves, except the last owner."""
        remove_member(actor=self.actor, tenant=name, username=username)
        return Response(status=204)


class InvitationSerializer(serializers.ModelSerializer[Invitation]):
    tenant = serializers.CharField(source="tenant.name")
    invited_by = serializers.CharField(source="invited_by.username")

    class Meta:
        model = Invitation
        fields: tuple[str, ...] = ("id", "tenant", "role", "note", "invited_by", "created_at", "expires_at")


class IssuedInvitationSerializer(InvitationSerializer):
    secret = serializers.CharField(read_only=True, help_text="For `invitations/accept/`.")
    link = serializers.CharField(read_only=True, help_text="For a browser. It also lets a newcomer make an account.")

    class Meta(InvitationSerializer.Meta):
        fields = (*InvitationSerializer.Meta.fields, "secret", "link")


class InvitationFilters(Filters):
    tenant = optional_text("The tenant's name.")


class NewInvitationSerializer(Input):
    tenant = serializers.CharField()
    role = serializers.ChoiceField(MemberRole.choices, default=MemberRole.MEMBER.value)
    note = optional_text("Whom it is for.")


class AcceptanceSerializer(Input):
    secret = serializers.CharField()


class InvitationViewSet(Resource[Invitation]):
    queryset = Invitation.objects.none()
    serializer_class = InvitationSerializer

    @extend_schema(parameters=[InvitationFilters])
    def list(self, request: Request) -> Response:
        """Lists the open invitations of the tenants that you own, newest first."""
        return self.page_of(list_invitations(actor=self.actor, **InvitationFilters.read(request.query_params)))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads an invitation, without its secret."""
        return Response(InvitationSerializer(get_invitation(actor=self.actor, pk=id)).data)

    @extend_schema(request=NewInvitationSerializer, responses={201: IssuedInvitationSerializer})
    def create(self, request: Request) -> Response:
        """Makes an invitation for one person. Only this answer has its secret and link."""
        invitation, secret = invite_member(actor=self.actor, **NewInvitationSerializer.read(request.data))
        link = request.build_absolute_uri(reverse("join", args=[secret]))
        return Response(
            {**InvitationSerializer(invitation).data, "secret": secret, "link": link}, 201, headers=NOT_CACHED
        )

    def destroy(self, request: Request, id: int) -> Response:
        """Revokes an invitation."""
        revoke_invitation(actor=self.actor, pk=id)
        return Response(status=204)

    @extend_schema(request=AcceptanceSerializer, responses=MemberSerializer)
    def accept(self, request: Request) -> Response:
        """Joins the tenant that an invitation is for, and uses the invitation up."""
        member = accept_invitation(actor=self.actor, **AcceptanceSerializer.read(request.data))
        return Response(MemberSerializer(member).data)
