"""Who is calling, and what their token allows. What their role allows is up to the selectors and services."""

from typing import TYPE_CHECKING

from rest_framework.authentication import BaseAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.permissions import SAFE_METHODS, BasePermission
from rest_framework.request import Request

from controlplane.accounts.models import ApiToken, Scope, User
from controlplane.accounts.services import check_token

if TYPE_CHECKING:
    from rest_framework.views import APIView


class BearerAuthentication(BaseAuthentication):
    def authenticate(self, request: Request) -> tuple[User, ApiToken] | None:
        scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        if token := check_token(secret.strip()):
            return token.user, token
        raise AuthenticationFailed("The token is unknown, revoked or expired.")

    def authenticate_header(self, request: Request) -> str:
        return "Bearer"


class WithinScope(BasePermission):
    message = "This token can only read. Use one with the write scope."

    def has_permission(self, request: Request, view: "APIView") -> bool:
        read_only = isinstance(request.auth, ApiToken) and request.auth.scope != Scope.WRITE
        return request.user.is_authenticated and (request.method in SAFE_METHODS or not read_only)
