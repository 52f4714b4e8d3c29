"""`/api/v1/tenants/`."""

from typing import Any, cast

from django.core.exceptions import ValidationError
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import Tenant
from controlplane.selectors.tenants import get_tenant, list_tenants
from controlplane.services.tenancy.tenant_settings import TenantSettings
from controlplane.services.tenancy.tenants import create_tenant, delete_tenant, update_tenant
from controlplane.web.api.base import DeleteOptions, Filters, Input, Resource, optional_text, refuse_changes
from controlplane.web.api.tenancy.previews import ChangeOptions, previewed
from controlplane.web.api.tenancy.quotas import QuotaSettingsSerializer


def _names(**options: Any) -> serializers.ListField:
    return serializers.ListField(child=serializers.CharField(), **options)


class TenantSerializer(serializers.ModelSerializer[Tenant]):
    resource_version = serializers.CharField()
    namespaces = _names(source="namespace_names")
    groups = _names()
    priority_classes = _names()
    service_accounts = _names()
    quotas = serializers.SerializerMethodField()

    class Meta:
        model = Tenant
        fields = ("name", "resource_version", "created_at", *TenantSettings.__annotations__, "quotas")

    def get_quotas(self, tenant: Tenant) -> list[str]:
        return [quota.name for quota in tenant.quotas.all()]


class TenantFilters(Filters):
    search = optional_text("Part of the name, the display name or a namespace.")


class TenantSettingsInput(Input):
    display_name = serializers.CharField(required=False, allow_blank=True)
    namespaces = _names(required=False, help_text="Those that are missing are made. By default, the tenant's name.")
    groups = _names(required=False, help_text="Kubernetes groups that may manage NamespaceQueues in its namespaces.")
    priority_classes = _names(required=False, help_text="Those that its jobs may use.")
    service_accounts = _names(required=False, help_text="Those that its jobs may use, beside `default`.")
    kubectl = serializers.BooleanField(required=False, help_text="Its groups may use kubectl for its jobs.")
    ipc_lock = serializers.BooleanField(required=False, help_text="Its jobs may add the capability IPC_LOCK, for RDMA.")
    queue_suspended = serializers.BooleanField(
        required=False,
        help_text="Jobs created suspended wait for its quota. On by default, except for an adopted queue.",
    )


class NewTenantSerializer(TenantSettingsInput):
    name = serializers.CharField()
    quota = QuotaSettingsSerializer(required=False, help_text="Its first quota, whose Queue gets the tenant's name.")


class TenantChangeSerializer(TenantSettingsInput):
    # So that a tenant that was read can be sent back with its changes.
    ignored = TenantSerializer.Meta.fields

    resource_version = serializers.CharField(help_text="As it was when you read the tenant.")


class TenantDeleteOptions(DeleteOptions, ChangeOptions):
    keep_queues = serializers.BooleanField(default=False, help_text="Leave its Queues, with their work, to no tenant.")


def _by_path(error: ValidationError) -> ValidationError:
    """The service names a quota's fields as it does the tenant's own."""
    paths = {field: f"quota.{field}" for field in QuotaSettingsSerializer().get_fields()}
    return ValidationError({paths.get(field, field): each for field, each in error.update_error_dict({}).items()})


class TenantViewSet(Resource[Tenant]):
    queryset = Tenant.objects.none()
    serializer_class = TenantSerializer

    @extend_schema(parameters=[TenantFilters])
    def list(self, request: Request) -> Response:
        """Lists tenants by name."""
        return self.page_of(list_tenants(actor=self.actor, **TenantFilters.read(request.query_params)))

    def retrieve(self, request: Request, name: str) -> Response:
        """Reads a tenant."""
        return Response(TenantSerializer(get_tenant(actor=self.actor, name=name)).data)

    @previewed
    @extend_schema(request=NewTenantSerializer, responses={201: TenantSerializer})
    def create(self, request: Request) -> Response:
        """Onboards a tenant: makes its namespaces, its groups' RBAC and, with a quota, its Queue."""
        given = NewTenantSerializer.read(request.data)
        name, quota = given.pop("name"), given.pop("quota", None)
        try:
            tenant = create_tenant(actor=self.actor, name=name, settings=cast("TenantSettings", given), quota=quota)
        except ValidationError as error:
            raise _by_path(error) from None
        return Response(TenantSerializer(tenant).data, 201)

    @previewed
    @extend_schema(request=TenantChangeSerializer)
    def partial_update(self, request: Request, name: str) -> Response:
        """Replaces the settings that are given. Answers 409 if the tenant changed after `resource_version`."""
        given = TenantChangeSerializer.read(request.data)
        refuse_changes(request.data, "It cannot be changed.", name=name)
        seen = given.pop("resource_version")
        tenant = update_tenant(actor=self.actor, name=name, settings=cast("TenantSettings", given), seen_version=seen)
        return Response(TenantSerializer(tenant).data)

    @previewed
    @extend_schema(parameters=[TenantDeleteOptions])
    def destroy(self, request: Request, name: str) -> Response:
        """Deletes a tenant with its Queues and RBAC. Its namespaces and users stay."""
        delete_tenant(actor=self.actor, name=name, **TenantDeleteOptions.read(request.query_params))
        return Response(status=204)
