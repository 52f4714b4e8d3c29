"""The routes for tenants, their people and their quotas."""

from typing import Any

from django.urls import path

from controlplane.web.api.audit import AuditViewSet
from controlplane.web.api.tenancy.members import InvitationViewSet, MemberViewSet
from controlplane.web.api.tenancy.oidc_groups import OidcGroupsViewSet
from controlplane.web.api.tenancy.queue_adoption import AdoptionViewSet
from controlplane.web.api.tenancy.quota_requests import QuotaRequestViewSet
from controlplane.web.api.tenancy.quotas import QuotaViewSet
from controlplane.web.api.tenancy.tenants import TenantViewSet
from controlplane.web.api.tenancy.webhooks import DeliveryViewSet, WebhookViewSet
from controlplane.web.api.tokens import TokenViewSet

_LIST: dict[str, Any] = {"get": "list", "post": "create"}
_FINAL: dict[str, Any] = {"get": "retrieve", "delete": "destroy"}
_EDITABLE: dict[str, Any] = _FINAL | {"patch": "partial_update"}

urlpatterns = [
    path("v1/tenants/", TenantViewSet.as_view(_LIST), name="tenants"),
    path("v1/tenants/<name>/", TenantViewSet.as_view(_EDITABLE), name="tenant"),
    path("v1/tenants/<str:name>/members/", MemberViewSet.as_view(_LIST), name="members"),
    path("v1/tenants/<str:name>/members/<str:username>/", MemberViewSet.as_view(_EDITABLE), name="member"),
    path(
        "v1/tenants/<str:name>/oidc-groups/",
        OidcGroupsViewSet.as_view({"get": "retrieve", "patch": "partial_update"}),
        name="oidc-groups",
    ),
    path("v1/queues/<name>/adoption/", AdoptionViewSet.as_view({"get": "suggest", "post": "adopt"}), name="adoption"),
    path("v1/invitations/", InvitationViewSet.as_view(_LIST), name="invitations"),
    path("v1/invitations/accept/", InvitationViewSet.as_view({"post": "accept"}), name="invitation-accept"),
    path("v1/invitations/<int:id>/", InvitationViewSet.as_view(_FINAL), name="invitation"),
    path("v1/quotas/", QuotaViewSet.as_view(_LIST), name="quotas"),
    path("v1/quotas/<name>/", QuotaViewSet.as_view(_EDITABLE), name="quota"),
    path("v1/quotas/<name>/make-default/", QuotaViewSet.as_view({"post": "make_default"}), name="quota-default"),
    path("v1/quota-requests/", QuotaRequestViewSet.as_view(_LIST), name="requests"),
    path("v1/quota-requests/<int:id>/", QuotaRequestViewSet.as_view({"get": "retrieve"}), name="request"),
    path("v1/quota-requests/<int:id>/effect/", QuotaRequestViewSet.as_view({"get": "effect"}), name="request-effect"),
    *(
        path(f"v1/quota-requests/<int:id>/{verb}/", QuotaRequestViewSet.as_view({"post": verb}), name=f"request-{verb}")
        for verb in ("approve", "decline", "withdraw")
    ),
    path("v1/tokens/", TokenViewSet.as_view(_LIST), name="tokens"),
    path("v1/tokens/<int:id>/", TokenViewSet.as_view(_FINAL), name="token"),
    path("v1/webhooks/", WebhookViewSet.as_view(_LIST), name="webhooks"),
    path("v1/webhooks/<int:id>/", WebhookViewSet.as_view(_FINAL), name="webhook"),
    path("v1/webhooks/<int:id>/test/", WebhookViewSet.as_view({"post": "test"}), name="webhook-test"),
    path("v1/webhooks/<int:id>/deliveries/", DeliveryViewSet.as_view({"get": "list"}), name="webhook-deliveries"),
    path("v1/audit/", AuditViewSet.as_view({"get": "list"}), name="audit"),
]
