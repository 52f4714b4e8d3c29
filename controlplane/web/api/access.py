"""Who is calling, and what their token allows. What their role allows is up to the selectors and services."""

from typing import TYPE_CHECKING

from django.conf import settings
from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import APIException, AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from controlplane.db.accounts.models import ApiToken, Scope, User
from controlplane.services.credentials import check_token
from controlplane.web.rates import seconds_to_wait, too_many

if TYPE_CHECKING:
    from rest_framework.views import APIView


class TooManyRequests(APIException):
    status_code = 429
    default_code = "rate_limited"

    def __init__(self, wait: int) -> None:
        super().__init__(too_many(wait))
        self.wait = wait


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if token := check_token(secret.strip()):
            return token.user, token
        if wait := seconds_to_wait(request, None):
            raise TooManyRequests(wait)
        advice = " If you sign in with single sign-on, do so again." if settings.OIDC_ISSUER else ""
        raise AuthenticationFailed(f"The token is unknown, revoked or expired.{advice}")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class WithinScope(BasePermission):
    message = "This token can only read. Use one with the write scope."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        # DRF refuses a visitor before it asks the throttle.
        if not request.user.is_authenticated and (wait := seconds_to_wait(request, None)):
            raise TooManyRequests(wait)
        read_only = isinstance(request.auth, ApiToken) and request.auth.scope != Scope.WRITE
        return request.user.is_authenticated and (request.method in SAFE_METHODS or not read_only)


class WithinRate(BaseThrottle):
    def allow_request(self, request: Request, view: "APIView") -> bool:
        if wait := seconds_to_wait(request, request.user.pk):
            raise TooManyRequests(wait)
        return True
