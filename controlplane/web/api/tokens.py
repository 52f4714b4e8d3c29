"""`/api/v1/tokens/`."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.accounts.models import ApiToken, Scope
from controlplane.selectors.tenants import get_token, list_tokens
from controlplane.services.accounts.tokens import create_token, revoke_token
from controlplane.web.api.base import NOT_CACHED, Filters, Input, Resource, optional_text


class TokenSerializer(serializers.ModelSerializer[ApiToken]):
    username = serializers.CharField(source="user.username")

    class Meta:
        model = ApiToken
        fields: tuple[str, ...] = (
            *("id", "name", "username", "scope", "prefix"),
            *("created_at", "expires_at", "last_used_at"),
        )


class IssuedTokenSerializer(TokenSerializer):
    secret = serializers.CharField(read_only=True, help_text="For `Authorization: Bearer`.")

    class Meta(TokenSerializer.Meta):
        fields = (*TokenSerializer.Meta.fields, "secret")


class TokenFilters(Filters):
    username = optional_text("Whose tokens.")


class NewTokenSerializer(Input):
    name = serializers.CharField(help_text="What it is for.")
    scope = serializers.ChoiceField(Scope.choices, default=Scope.READ.value)
    expires_at = serializers.DateTimeField(required=False, allow_null=True, help_text="Leave it out to never expire.")


class TokenViewSet(Resource[ApiToken]):
    queryset = ApiToken.objects.none()
    serializer_class = TokenSerializer

    @extend_schema(parameters=[TokenFilters])
    def list(self, request: Request) -> Response:
        """Lists your tokens, newest first. An admin sees everybody's."""
        return self.page_of(list_tokens(actor=self.actor, **TokenFilters.read(request.query_params)))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads a token, without its secret."""
        return Response(TokenSerializer(get_token(actor=self.actor, pk=id)).data)

    @extend_schema(request=NewTokenSerializer, responses={201: IssuedTokenSerializer})
    def create(self, request: Request) -> Response:
        """Makes a token for you. Only this answer has its secret. It cannot outlive the token that asks for it."""
        using = request.auth if isinstance(request.auth, ApiToken) else None
        token, secret = create_token(actor=self.actor, using=using, **NewTokenSerializer.read(request.data))
        return Response({**TokenSerializer(token).data, "secret": secret}, 201, headers=NOT_CACHED)

    def destroy(self, request: Request, id: int) -> Response:
        """Revokes a token."""
        revoke_token(actor=self.actor, pk=id)
        return Response(status=204)
