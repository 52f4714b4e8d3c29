"""`/api/v1/queues/{name}/adoption/`."""

from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import Tenant
from controlplane.services.tenancy.queue_adoption import adopt_queue, suggest_adoption
from controlplane.services.tenancy.tenant_settings import TenantSettings
from controlplane.web.api.base import Resource
from controlplane.web.api.tenancy.previews import previewed
from controlplane.web.api.tenancy.tenants import TenantSerializer, TenantSettingsInput


class AffectedJobSerializer(serializers.Serializer[Any]):
    kind = serializers.CharField(source="work.kind")
    namespace = serializers.CharField(source="work.namespace")
    name = serializers.CharField(source="work.name")
    running = serializers.BooleanField(source="work.running")
    shut_out = serializers.BooleanField(help_text="Otherwise it goes on, and counts against the adopted Queue.")
    message = serializers.CharField()


class AdoptionSuggestionSerializer(serializers.Serializer[Any]):
    name = serializers.CharField(help_text="For the tenant.")
    namespaces = serializers.ListField(child=serializers.CharField(), source="settings.namespaces")
    priority_classes = serializers.ListField(child=serializers.CharField(), source="settings.priority_classes")
    affected = AffectedJobSerializer(many=True, help_text="If it is adopted with these settings.")


class AdoptionSerializer(TenantSettingsInput):
    # So that a suggestion can be sent back.
    ignored = ("affected",)

    name = serializers.CharField(help_text="The new tenant's.")
    namespaces = serializers.ListField(
        child=serializers.CharField(), allow_empty=False, help_text="The tenant will see all the work in them."
    )
    force = serializers.BooleanField(default=False, help_text="Adopt it even if that shuts out unfinished work.")


class AdoptionViewSet(Resource[Tenant]):
    queryset = Tenant.objects.none()
    serializer_class = TenantSerializer

    @extend_schema(responses=AdoptionSuggestionSerializer)
    def suggest(self, request: Request, name: str) -> Response:
        """Suggests a tenant for a Queue that exists, and says which unfinished jobs that would affect."""
        return Response(AdoptionSuggestionSerializer(suggest_adoption(actor=self.actor, queue=name)).data)

    @previewed
    @extend_schema(request=AdoptionSerializer, responses={201: TenantSerializer})
    def adopt(self, request: Request, name: str) -> Response:
        """Makes a tenant with the Queue as its quota. Priority classes default to those in use."""
        given = AdoptionSerializer.read(request.data)
        options = {"name": given.pop("name"), "force": given.pop("force")}
        tenant = adopt_queue(actor=self.actor, queue=name, settings=cast("TenantSettings", given), **options)
        return Response(TenantSerializer(tenant).data, 201)
