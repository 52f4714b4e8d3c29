"""The addresses of the pages for tenants and for those who manage them."""

from django.urls import path

from dashboard.views import audit, tokens
from dashboard.views.tenancy import members, queue_adoption, quota_requests, quotas, tenant_home, tenants, webhooks

urlpatterns = [
    path("tenants/", tenants.tenant_list, name="tenants"),
    # No tenant's name has an underscore, so one can be called "new".
    path("tenants/_new/", tenants.onboard, name="tenant-new"),
    path("tenants/_adopt/", queue_adoption.adopt, name="tenant-adopt"),
    path("tenants/<str:tenant>/", tenant_home.tenant_home, name="tenant"),
    path("tenants/<str:tenant>/edit/", tenants.edit_tenant, name="tenant-edit"),
    path("tenants/<str:tenant>/delete/", tenants.delete_tenant, name="tenant-delete"),
    path("tenants/<str:tenant>/members/", members.member_list, name="members"),
    path("tenants/<str:tenant>/members/role/", members.set_role, name="member-role"),
    path("tenants/<str:tenant>/members/remove/", members.remove_member, name="member-remove"),
    path("tenants/<str:tenant>/invitations/<int:pk>/revoke/", members.revoke_invitation, name="invitation-revoke"),
    path("tenants/<str:tenant>/webhooks/", webhooks.webhook_list, name="webhooks"),
    path("tenants/<str:tenant>/webhooks/<int:pk>/test/", webhooks.send_test, name="webhook-test"),
    path("tenants/<str:tenant>/webhooks/<int:pk>/delete/", webhooks.delete_webhook, name="webhook-delete"),
    path("tenants/<str:tenant>/quotas/new/", quotas.new_quota, name="quota-new"),
    path("quotas/<str:name>/edit/", quotas.edit_quota, name="quota-edit"),
    path("quotas/<str:name>/delete/", quotas.delete_quota, name="quota-delete"),
    path("quotas/<str:name>/ask/", quota_requests.ask, name="quota-ask"),
    path("quota-requests/", quota_requests.request_list, name="requests"),
    path("quota-requests/<int:pk>/", quota_requests.request_detail, name="request"),
    path("quota-requests/<int:pk>/withdraw/", quota_requests.withdraw, name="request-withdraw"),
    path("audit/", audit.audit_log, name="audit"),
    path("tokens/", tokens.token_list, name="tokens"),
    path("tokens/<int:pk>/revoke/", tokens.revoke_token, name="token-revoke"),
    path("join/<str:secret>/", members.join, name="join"),
]
