"""What the resources of the API share."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, cast

from django.db.models import Model, QuerySet
from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers
from rest_framework.permissions import SAFE_METHODS
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import GenericViewSet

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import as_gpus
from scheduler.manifests.amounts import Amounts

M = TypeVar("M", bound=Model)
Action = TypeVar("Action", bound=Callable[..., Response])

#: The headers of an answer that holds a secret.
NOT_CACHED = {"Cache-Control": "no-store"}


@extend_schema_field({"type": "object", "additionalProperties": {"type": "number"}, "example": {"NVIDIA-L4": 2.5}})
class ExactGpusField(serializers.Field[Amounts, Any, dict[str, float], Any]):
    """Shows thousandths as GPUs."""

    def to_representation(self, value: Amounts) -> dict[str, float]:
        return {name: as_gpus(thousandths) for name, thousandths in value.items()}


class GpuCountsSerializer(serializers.Serializer[Any]):
    total = serializers.FloatField()
    allocated = serializers.FloatField()
    free = serializers.FloatField()
    tainted = serializers.FloatField(help_text="Those of the free ones that are behind a taint.")
    unavailable = serializers.FloatField()


class Input(serializers.Serializer[Any]):
    """Refuses a name that it does not know, since a mistyped limit or filter would otherwise pass unnoticed."""

    ignored: tuple[str, ...] = ()

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, Mapping) and (unknown := sorted(data.keys() - self.fields.keys() - set(self.ignored))):
            advice = [f"Unknown. Use one of: {', '.join(self.fields)}." if self.fields else "Unknown. Leave it out."]
            raise serializers.ValidationError({name[:80]: advice for name in unknown[:10]})
        return super().to_internal_value(data)

    @classmethod
    def read(cls, data: Any) -> dict[str, Any]:
        serializer = cls(data=data)
        serializer.is_valid(raise_exception=True)
        return dict(serializer.validated_data)


class Filters(Input):
    ignored = ("page", "page_size", "format")


class DeleteOptions(Input):
    resource_version = serializers.CharField(
        required=False, source="seen_version", help_text="Refuse if it has changed since."
    )


def optional_text(help_text: str, **options: Any) -> serializers.CharField:
    return serializers.CharField(required=False, allow_blank=True, max_length=320, help_text=help_text, **options)


def refuse_changes(data: Any, advice: str, **fixed: object) -> None:
    """A field that an edit cannot change may be sent back as it was read, but a change must not pass unnoticed."""
    if changed := [field for field, value in fixed.items() if data.get(field, value) != value]:
        raise serializers.ValidationError({field: [advice] for field in changed})


def takes_dry_run(action: Action) -> Action:
    """For an action that reads `?dry_run=`. Every other write refuses it, and so is never made by mistake."""
    action.takes_dry_run = True  # type: ignore[attr-defined]
    return action


class Resource(GenericViewSet[M]):
    lookup_field = "name"
    lookup_value_regex = "[^/]+"

    def initial(self, request: Request, *args: Any, **kwargs: Any) -> None:
        super().initial(request, *args, **kwargs)
        if request.method not in SAFE_METHODS and "dry_run" in request.query_params:
            action = getattr(self, self.action or "", None)
            if action and not hasattr(action, "takes_dry_run"):
                raise serializers.ValidationError({"dry_run": ["This route takes no ?dry_run=. Nothing was done."]})

    @property
    def actor(self) -> User:
        return cast("User", self.request.user)

    def page_of(self, rows: QuerySet[M] | Sequence[Any]) -> Response:
        return self.get_paginated_response(self.get_serializer(self.paginate_queryset(rows), many=True).data)
