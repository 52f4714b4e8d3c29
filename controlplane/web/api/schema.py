"""What drf-spectacular cannot work out by itself."""

from typing import Any

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from rest_framework import serializers


class ErrorSerializer(serializers.Serializer[Any]):
    code = serializers.CharField()
    detail = serializers.CharField()
    preview = serializers.JSONField(required=False, help_text="With the code `unconfirmed`: its effect and `confirm`.")

    def get_fields(self) -> dict[str, "serializers.Field[Any, Any, Any, Any]"]:
        # A serializer has an attribute of this name, so it cannot be declared as the others are.
        messages = serializers.ListField(child=serializers.CharField())
        return super().get_fields() | {"fields": serializers.DictField(child=messages)}


class Schema(AutoSchema):
    """Adds the error body to every operation, and the preview to those that have one."""

    def get_operation(self, *args: Any, **kwargs: Any) -> dict[str, Any] | None:
        operation = super().get_operation(*args, **kwargs)
        if operation:
            content = {"application/json": {"schema": self.resolve_serializer(ErrorSerializer(), "response").ref}}
            operation["responses"]["4XX"] = {"description": "The request was refused.", "content": content}
            operation["responses"]["503"] = {"description": "The cluster or database is down.", "content": content}
            action = getattr(self.view, getattr(self.view, "action", None) or "", None)
            if preview := getattr(action, "preview_serializer", None):
                self._add_preview(operation["responses"], preview())
        return operation

    def _add_preview(self, responses: dict[str, Any], preview: serializers.Serializer[Any]) -> None:
        shape = self.resolve_serializer(preview, "response").ref
        if usual := responses.get("200"):
            shape = {"anyOf": [usual["content"]["application/json"]["schema"], shape]}
        responses["200"] = {
            "description": "With `dry_run`, a preview.",
            "content": {"application/json": {"schema": shape}},
        }


class BearerScheme(OpenApiAuthenticationExtension):  # type: ignore[no-untyped-call]
    target_class = "controlplane.web.api.access.BearerAuthentication"
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer"}
