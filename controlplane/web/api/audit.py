"""`/api/v1/audit/`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.audit.models import AuditEntry
from controlplane.selectors.audit import list_audit
from controlplane.web.api.base import Filters, Resource, optional_text


class DifferenceSerializer(serializers.Serializer[Any]):
    field = serializers.CharField(help_text="Dotted, such as `capability.cpu`.")
    before = serializers.JSONField(allow_null=True)
    after = serializers.JSONField(allow_null=True)


class AuditEntrySerializer(serializers.ModelSerializer[AuditEntry]):
    tenant = serializers.CharField(source="tenant_name", allow_blank=True)
    differences = DifferenceSerializer(many=True)

    class Meta:
        model = AuditEntry
        fields = ("id", "at", "actor", "action", "kind", "name", "tenant", "before", "after", "differences")


class AuditFilters(Filters):
    tenant = optional_text("The tenant's name.")
    actor = optional_text("The username of who made the change.", source="by")
    action = optional_text("A verb, such as `create`, `update` or `approve`.")
    kind = optional_text("What was changed, such as `Queue` or `Membership`.")
    search = optional_text("Part of the changed object's name.")
    since = serializers.DateTimeField(required=False, help_text="From this time on.")
    until = serializers.DateTimeField(required=False, help_text="Before this time.")


class AuditViewSet(Resource[AuditEntry]):
    queryset = AuditEntry.objects.none()
    serializer_class = AuditEntrySerializer

    @extend_schema(parameters=[AuditFilters])
    def list(self, request: Request) -> Response:
        """Lists who changed what, newest first."""
        return self.page_of(list_audit(actor=self.actor, **AuditFilters.read(request.query_params)))
