"""`/api/v1/tenants/{name}/oidc-groups/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import Tenant
from controlplane.selectors.tenants import get_tenant
from controlplane.services.accounts.oidc import set_tenant_groups
from controlplane.web.api.base import Input, Resource


class OidcGroupsSerializer(Input):
    owner_groups = serializers.ListField(child=serializers.CharField(), required=False)
    member_groups = serializers.ListField(child=serializers.CharField(), required=False)


class OidcGroupsViewSet(Resource[Tenant]):
    queryset = Tenant.objects.none()
    serializer_class = OidcGroupsSerializer

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads which of the OIDC provider's groups make their people owners of a tenant, and which members."""
        return Response(OidcGroupsSerializer(get_tenant(actor=self.actor, name=name)).data)

    @extend_schema(request=OidcGroupsSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        """Replaces the lists that are given, and changes memberships at once. It is for admins."""
        tenant = set_tenant_groups(actor=self.actor, tenant=name, **OidcGroupsSerializer.read(request.data))
        return Response(OidcGroupsSerializer(tenant).data)
