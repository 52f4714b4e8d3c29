"""`/api/v1/quotas/`."""

from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models.queues import TIME_SETTINGS
from controlplane.db.tenants.models import Quota
from controlplane.selectors.tenants import get_quota, list_quotas, with_queues
from controlplane.services.sharing.queues import QueueSettings
from controlplane.services.tenancy.quotas import create_quota, delete_quota, make_default_quota, update_quota
from controlplane.web.api.base import Filters, Input, Resource, optional_text, refuse_changes
from controlplane.web.api.tenancy.previews import ChangeOptions, previewed
from controlplane.web.fields import ApiAmountsField
from controlplane.web.time_fields import TimesInput


class QuotaSerializer(serializers.ModelSerializer[Quota]):
    """From `state` on, the fields are its Queue's. They are null if that has been deleted in the cluster."""

    tenant = serializers.CharField(source="tenant.name")
    resource_version = serializers.CharField(allow_blank=True)
    state = serializers.CharField(source="queue.state", allow_null=True)
    parent = serializers.CharField(source="queue.parent", allow_null=True)  # type: ignore[assignment]
    weight = serializers.IntegerField(source="queue.weight", allow_null=True)
    priority = serializers.IntegerField(source="queue.priority", allow_null=True)
    reclaimable = serializers.BooleanField(source="queue.reclaimable", allow_null=True)
    capability = ApiAmountsField(source="queue.capability", allow_null=True)
    deserved = ApiAmountsField(source="queue.deserved", allow_null=True)
    guarantee = ApiAmountsField(source="queue.guarantee", allow_null=True)
    user_capability = ApiAmountsField(source="queue.user_capability", allow_null=True)
    max_runtime = serializers.CharField(source="queue.times.max_runtime", allow_blank=True, allow_null=True)
    default_runtime = serializers.CharField(source="queue.times.default_runtime", allow_blank=True, allow_null=True)
    min_runtime = serializers.CharField(source="queue.times.min_runtime", allow_blank=True, allow_null=True)
    idle_timeout = serializers.CharField(source="queue.times.idle_timeout", allow_blank=True, allow_null=True)
    reserve_after = serializers.CharField(source="queue.times.reserve_after", allow_blank=True, allow_null=True)
    allocated = ApiAmountsField(source="queue.allocated", allow_null=True)
    pending = ApiAmountsField(source="queue.pending", allow_null=True)
    limit = ApiAmountsField(source="queue.limit", allow_null=True)

    class Meta:
        model = Quota
        fields = (
            *("name", "tenant", "is_default", "resource_version", "created_at", "state"),
            *("parent", "weight", "priority", "reclaimable", "capability", "deserved", "guarantee"),
            *("user_capability", *TIME_SETTINGS, "allocated", "pending", "limit"),
        )


class QuotaFilters(Filters):
    tenant = optional_text("The tenant's name.")
    search = optional_text("Part of the name.")


class QuotaSettingsSerializer(Input, TimesInput):
    parent = optional_text("The name of the parent queue.")  # type: ignore[assignment]
    weight = serializers.IntegerField(required=False)
    priority = serializers.IntegerField(required=False)
    reclaimable = serializers.BooleanField(required=False)
    capability = ApiAmountsField(required=False, help_text="The most that it may use.")
    deserved = ApiAmountsField(required=False, help_text="Its share; beyond this it borrows.")
    guarantee = ApiAmountsField(required=False, help_text="Kept for it even when idle.")
    user_capability = ApiAmountsField(required=False, help_text="The most that each user may use.")


class NewQuotaSerializer(QuotaSettingsSerializer):
    tenant = serializers.CharField()
    name = serializers.CharField(help_text="The name of its Queue.")
    is_default = serializers.BooleanField(default=False, help_text="A tenant's first quota is its default anyway.")


class QuotaChangeSerializer(QuotaSettingsSerializer):
    # So that a quota that was read can be sent back with its changes.
    ignored = QuotaSerializer.Meta.fields

    resource_version = serializers.CharField(allow_blank=True, help_text="As it was when you read the quota.")


class QuotaViewSet(Resource[Quota]):
    queryset = Quota.objects.none()
    serializer_class = QuotaSerializer

    def paginate_queryset(self, queryset: Any) -> Any:
        return with_queues(super().paginate_queryset(queryset) or [])

    @extend_schema(parameters=[QuotaFilters])
    def list(self, request: Request) -> Response:
        """Lists quotas by name."""
        return self.page_of(list_quotas(actor=self.actor, **QuotaFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a quota."""
        return Response(QuotaSerializer(get_quota(actor=self.actor, name=name)).data)

    @previewed
    @extend_schema(request=NewQuotaSerializer, responses={201: QuotaSerializer})
    def create(self, request: Request) -> Response:
        """Gives a tenant a quota, and makes its Queue."""
        given = NewQuotaSerializer.read(request.data)
        identity = {field: given.pop(field) for field in ("tenant", "name", "is_default")}
        quota = create_quota(actor=self.actor, settings=cast("QueueSettings", given), **identity)
        return Response(QuotaSerializer(quota).data, 201)

    @previewed
    @extend_schema(request=QuotaChangeSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        """Replaces the settings that are given. Answers 409 if its Queue's spec changed after `resource_version`."""
        given = QuotaChangeSerializer.read(request.data)
        quota = get_quota(actor=self.actor, name=name)
        refuse_changes(request.data, "It cannot be changed.", name=name, tenant=quota.tenant.name)
        refuse_changes(request.data, "POST to a quota's make-default/ instead.", is_default=quota.is_default)
        seen = given.pop("resource_version")
        quota = update_quota(actor=self.actor, name=name, settings=cast("QueueSettings", given), seen_version=seen)
        return Response(QuotaSerializer(quota).data)

    @previewed
    def destroy(self, request: Request, name: str) -> Response:
        """Deletes a quota, with its Queue and its requests."""
        ChangeOptions.read(request.query_params)
        delete_quota(actor=self.actor, name=name)
        return Response(status=204)

    @previewed
    @extend_schema(request=None)
    def make_default(self, request: Request, name: str) -> Response:
        """Makes it take its tenant's jobs that name no queue."""
        return Response(QuotaSerializer(make_default_quota(actor=self.actor, name=name)).data)
