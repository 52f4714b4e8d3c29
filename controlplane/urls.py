"""Where the admin, REST and the pages are served."""

from importlib import import_module

from django.contrib import admin
from django.contrib.auth.decorators import login_not_required
from django.urls import include, path

from controlplane.web.sign_in import admin_password, admin_sign_in

for module in ("accounts", "audit", "mirror", "reservations", "tenants"):
    import_module(f"controlplane.web.admin.{module}")  # each registers its models
admin.site.site_header = admin.site.site_title = "Pumice admin"

urlpatterns = [
    # Ahead of the admin's own form, which has no rate limit.
    path("admin/login/", login_not_required(admin_sign_in)),
    path("admin/password_change/", admin.site.admin_view(admin_password)),
    path("admin/", admin.site.urls),
    path("api/", include("controlplane.web.api.urls")),
    path("", include("dashboard.urls")),
]
