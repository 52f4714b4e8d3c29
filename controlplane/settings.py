"""Django's settings, from the environment. The defaults are for production, behind a proxy that ends TLS."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

import django
import environ
from django.core.exceptions import ImproperlyConfigured

from controlplane.db.boot import default_data_dir, stored_secret
from controlplane.http.hosts import allowed_origins

env = environ.Env()

DATA_DIR = Path(env.str("PUMICE_DATA_DIR", "") or default_data_dir()).expanduser().resolve()
REDIS_URL: str = env.str("REDIS_URL", "")
#: Served over plain HTTP on loopback, as by `pumice up`.
LOCAL: bool = env.bool("PUMICE_LOCAL", False)
#: The cluster is the embedded sandbox.
SANDBOX: bool = env.bool("PUMICE_SANDBOX", False)
#: Nothing is written to the cluster.
OBSERVE: bool = env.bool("PUMICE_OBSERVE", False)
#: How many proxies in front of Pumice append to `X-Forwarded-For`.
PROXIES: int = env.int("PUMICE_PROXIES", 0)
#: What prices and costs are in. It is only a label.
CURRENCY: str = env.str("PUMICE_CURRENCY", "USD")
#: How long usage runs, waits, drains, decided requests and the audit log are kept. 0 is for ever.
HISTORY_DAYS: int = env.int("PUMICE_HISTORY_DAYS", 0)
#: Where tenants' webhooks may be sent.
NOTIFY_HOSTS = allowed_origins(env.list("PUMICE_NOTIFY_HOSTS", default=[]))
#: Requests a second for each user. 0 is no limit.
REQUEST_RATE: int = env.int("PUMICE_REQUEST_RATE", 50)
if REQUEST_RATE < 0:
    raise ImproperlyConfigured("PUMICE_REQUEST_RATE is negative; use 0 for no limit.")


def _names(variable: str) -> list[str]:
    return [name.strip() for name in env.list(variable, default=[]) if name.strip()]


#: Empty while there is no OIDC provider.
OIDC_ISSUER: str = env.str("PUMICE_OIDC_ISSUER", "")
OIDC_CLIENT_ID: str = env.str("PUMICE_OIDC_CLIENT_ID", "")
# Not through `env`, which takes a value that starts with $ for the name of another variable.
OIDC_CLIENT_SECRET = os.environ.get("PUMICE_OIDC_CLIENT_SECRET", "")
OIDC_SCOPES: str = env.str("PUMICE_OIDC_SCOPES", "")
OIDC_GROUPS_CLAIM: str = env.str("PUMICE_OIDC_GROUPS_CLAIM", "") or "groups"
OIDC_ADMIN_GROUPS = _names("PUMICE_OIDC_ADMIN_GROUPS")
OIDC_VIEWER_GROUPS = _names("PUMICE_OIDC_VIEWER_GROUPS")
#: For how long after its user's last OIDC sign-in a token works.
OIDC_TOKEN_DAYS: int = env.int("PUMICE_OIDC_TOKEN_DAYS", 30)
if OIDC_ISSUER and not re.match(r"https://.|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/|$)", OIDC_ISSUER):
    raise ImproperlyConfigured("PUMICE_OIDC_ISSUER must start with https://, unless it is on loopback.")
if OIDC_ISSUER and not OIDC_CLIENT_ID:
    raise ImproperlyConfigured("PUMICE_OIDC_ISSUER needs PUMICE_OIDC_CLIENT_ID.")

# Not through `env` either, since a key may start with $.
SECRET_KEY = os.environ.get("PUMICE_SECRET_KEY") or stored_secret(DATA_DIR / "secret-key")
ALLOWED_HOSTS = [*_names("PUMICE_ALLOWED_HOSTS"), "localhost", "127.0.0.1", "[::1]"]

_database: dict[str, Any]
if _url := env.str("DATABASE_URL", ""):
    _database = env.db_url_config(_url)
else:
    DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    _database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(DATA_DIR / "pumice.sqlite3")}
if _database["ENGINE"].endswith("sqlite3"):
    # `boot.migrate` puts the file in WAL mode.
    _options = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA synchronous=NORMAL"}
else:
    _options = {"connect_timeout": 5}
_database["OPTIONS"] = _options | _database.get("OPTIONS", {})
DATABASES: dict[str, dict[str, Any]] = {"default": {"CONN_MAX_AGE": 60, "CONN_HEALTH_CHECKS": True} | _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

# The REST libraries need no entry here, and the admin's modules are found by `urls`: none of them slows the start.
INSTALLED_APPS = [
    "dashboard",
    "controlplane.db.accounts",
    "controlplane.db.mirror",
    "controlplane.db.tenants",
    "controlplane.db.audit",
    "controlplane.db.usage",
    "controlplane.db.drains",
    "controlplane.db.explain",
    "controlplane.db.load",
    "controlplane.db.adoption",
    "controlplane.db.notices",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "csp.middleware.CSPMiddleware",
    "controlplane.web.middleware.refuse_nul",
    "controlplane.web.middleware.StaticFiles",
    "controlplane.web.middleware.mark_readings",
    "controlplane.web.second_sends.answer_second_sends",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "controlplane.web.rates.PageRate",
    "controlplane.web.sign_in.SignInRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
ROOT_URLCONF = "controlplane.urls"
WSGI_APPLICATION = "controlplane.wsgi.application"
LOGGING_CONFIG = None
TIME_ZONE = "UTC"
USE_I18N = False

# The wheel has `templates` and `static` inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
_assets = _package if (_package / "templates").is_dir() else _package.parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_assets / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
# One hash for all files, since scripts import each other by relative names. The admin's files change with Django.
_digest = hashlib.sha256(django.__version__.encode())
for _file in sorted(filter(Path.is_file, (_assets / "static").rglob("*"))):
    _digest.update(_file.name.encode() + _file.read_bytes())
STATIC_URL = f"/static/{_digest.hexdigest()[:12]}/"
STATICFILES_DIRS = [_assets / "static"]
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "accounts.User"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.NumericPasswordValidator"},
    {"NAME": "django.contrib.auth.password_validation.UserAttributeSimilarityValidator"},
]
LOGIN_URL = "sign-in"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL

# Cookies ignore ports, so Django's own names would clash with any other Django site on localhost.
SESSION_COOKIE_NAME = "pumice_session"
CSRF_COOKIE_NAME = "pumice_csrf"
if not LOCAL:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_HSTS_SECONDS = 365 * 24 * 3600
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
DATA_UPLOAD_MAX_MEMORY_SIZE = 1024 * 1024
CONTENT_SECURITY_POLICY = {
    "DIRECTIVES": {
        "default-src": ["'self'"],
        "object-src": ["'none'"],
        "base-uri": ["'none'"],
        "form-action": ["'self'"],
        "frame-ancestors": ["'none'"],
    }
}

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "controlplane.web.api.access.BearerAuthentication",
        "rest_framework.authentication.SessionAuthentication",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["controlplane.web.api.access.WithinScope"],
    "DEFAULT_THROTTLE_CLASSES": ["controlplane.web.api.access.WithinRate"],
    "DEFAULT_PAGINATION_CLASS": "controlplane.web.api.paging.Pages",
    "DEFAULT_PARSER_CLASSES": ["controlplane.web.api.parsing.BoundedJsonParser"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_SCHEMA_CLASS": "controlplane.web.api.schema.Schema",
    "DEFAULT_METADATA_CLASS": None,
    "EXCEPTION_HANDLER": "controlplane.web.api.errors.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Pumice",
    "DESCRIPTION": "Tenants, quotas, queues, jobs and nodes of a GPU cluster. Amounts are Kubernetes quantities.",
    "VERSION": "v1",
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "SERVE_INCLUDE_SCHEMA": False,
    "COMPONENT_SPLIT_REQUEST": True,
    "COMPONENT_SPLIT_PATCH": False,
    "ENUM_NAME_OVERRIDES": {
        "DrainState": "controlplane.web.api.workloads.drains.DRAIN_STATES",
        "JobState": "controlplane.db.mirror.models.JobState",
        "NodeState": "controlplane.db.mirror.models.NodeState",
        "RequestState": "controlplane.db.tenants.models.RequestState",
    },
}
