"""`?dry_run=true` and `?confirm=`, for every route that changes a queue, a quota or a tenant."""

from functools import partial, wraps
from typing import Any, cast

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.offline.answer import WhatIf
from controlplane.services.sharing.previews import carry_out, preview
from controlplane.web.api.base import Action, Input, Resource, takes_dry_run
from scheduler.manifests.codec import plain
from scheduler.manifests.quantity import to_quantity


class QuantityField(serializers.CharField):
    """An amount of the `resource` that its object names."""

    def get_attribute(self, instance: Any) -> str:
        return to_quantity(instance.resource, getattr(instance, self.source))  # type: ignore[arg-type]


class LimitChangeSerializer(serializers.Serializer[Any]):
    queue = serializers.CharField()
    tenant = serializers.CharField(allow_blank=True)
    resource = serializers.CharField()
    before = QuantityField()
    after = QuantityField()
    allocated = QuantityField()
    guarantee = QuantityField()
    over_limit = serializers.BooleanField(help_text="Whether it holds more than it then may.")
    harmful = serializers.BooleanField(help_text="Whether another queue's change leaves it less than it deserves.")


class CoverageSerializer(serializers.Serializer[Any]):
    resource = serializers.CharField()
    total = QuantityField(help_text="What the cluster has.")
    deserved_before = QuantityField()
    deserved_after = QuantityField()
    guaranteed_before = QuantityField()
    guaranteed_after = QuantityField()
    covered = serializers.BooleanField(help_text="Whether the cluster has all that is then deserved.")
    guarantees_covered = serializers.BooleanField()


class AffectedPodsSerializer(serializers.Serializer[Any]):
    """The four names are empty for a job that you may not see."""

    namespace, name, group, queue = (serializers.CharField(allow_blank=True) for _ in range(4))
    pods = serializers.IntegerField()
    gpus = serializers.IntegerField()


class StrandedSerializer(serializers.Serializer[Any]):
    job = AffectedPodsSerializer()
    code = serializers.CharField(allow_blank=True, help_text="That of its reason.")
    message = serializers.CharField(allow_blank=True)


class QueueEffectSerializer(serializers.Serializer[Any]):
    queue = serializers.CharField()
    code = serializers.CharField(help_text="`stops`, `parent` or `tenant`.")
    message = serializers.CharField()
    harmful = serializers.BooleanField(help_text="Whether it needs a confirmation.")


class ChangeEffectsSerializer(serializers.Serializer[Any]):
    starts, held_back, evicts = (AffectedPodsSerializer(many=True) for _ in range(3))
    verified = serializers.BooleanField()
    snapshot_at = serializers.DateTimeField()
    stranded = StrandedSerializer(many=True, help_text="Waiting jobs that could then never run.")
    queues = QueueEffectSerializer(many=True, help_text="Those that stop, become parents or change their tenant.")
    limits = LimitChangeSerializer(many=True)
    coverage = CoverageSerializer(many=True)
    complete = serializers.BooleanField(help_text="False if only the front of a long line was tried for evictions.")

    def to_representation(self, instance: WhatIf) -> dict[str, Any]:
        amounts = {
            name: self.fields[name].to_representation(getattr(instance, name)) for name in ("limits", "coverage")
        }
        return {**plain(instance), **amounts}


class PreviewSerializer(serializers.Serializer[Any]):
    effects = ChangeEffectsSerializer(allow_null=True)
    untried = serializers.CharField(allow_blank=True, help_text="Why `effects` is null.")
    confirm = serializers.CharField(
        source="confirmation", allow_blank=True, help_text="To send as `?confirm=`. Empty if the change is harmless."
    )


class ChangeOptions(Input):
    """Beside those that `previewed` reads."""

    ignored = ("dry_run", "confirm")


class _PreviewOptions(Input):
    # Not a BooleanField, which takes a bare `?dry_run` for false and would make the change.
    dry_run = serializers.ChoiceField(["true", "false"], required=False, help_text="Say what it would do, and stop.")
    confirm = serializers.CharField(
        required=False, allow_blank=True, max_length=1000, help_text="From the preview of a change that harms work."
    )

    ignored = ("resource_version", "keep_queues", "format")


def previewed(action: Action) -> Action:
    @takes_dry_run
    @wraps(action)
    def guarded(view: Resource[Any], request: Request, **names: object) -> Response:
        options, change = _PreviewOptions.read(request.query_params.dict()), partial(action, view, request, **names)
        if options.get("dry_run") == "true":
            return Response(PreviewSerializer(preview(view.actor, change)).data)
        return carry_out(view.actor, change, options.get("confirm", ""))

    guarded.preview_serializer = PreviewSerializer  # type: ignore[attr-defined]
    return cast("Action", extend_schema(parameters=[_PreviewOptions])(guarded))
