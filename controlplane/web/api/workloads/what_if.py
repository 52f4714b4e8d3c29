"""`/api/v1/what-if/`."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.permissions import IsAuthenticated
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import Job
from controlplane.services.what_if import try_changes
from controlplane.web.api.base import Input, Resource
from controlplane.web.api.queues import NameListField, SettingsInput
from controlplane.web.api.tenancy.previews import ChangeEffectsSerializer
from controlplane.web.api.time.reservations import ReservationInput
from controlplane.web.api.workloads.answers import EffectsSerializer


class ChangesInput(Input):
    queues = serializers.DictField(
        child=SettingsInput(),
        required=False,
        help_text="By name, or `namespace/name`. A setting replaces the queue's own whole. A new name is created.",
    )
    cordon = NameListField(required=False, help_text="Nodes that take no new pods. Their pods stay.")
    uncordon = NameListField(required=False)
    config = serializers.CharField(required=False, trim_whitespace=False, help_text="A scheduler config, as YAML.")
    job = serializers.JSONField(required=False, help_text="A Volcano Job to submit.")
    limits = serializers.DictField(
        child=serializers.CharField(), required=False, help_text="Time limits for waiting jobs, by `namespace/name`."
    )
    reservation = ReservationInput(required=False)


class WholeEffectsSerializer(EffectsSerializer, ChangeEffectsSerializer):  # type: ignore[misc]
    """With what would become of a job or a reservation that is tried too."""


class WhatIfViewSet(Resource[Job]):
    queryset = Job.objects.none()
    # It is a POST only for its body, so a token that can only read may ask.
    permission_classes = (IsAuthenticated,)

    @extend_schema(request=ChangesInput, responses=WholeEffectsSerializer)
    def create(self, request: Request) -> Response:
        """Says who would start and who would be evicted after all these changes. It changes nothing."""
        changes: dict[str, Any] = ChangesInput.read(request.data)
        return Response(WholeEffectsSerializer(try_changes(actor=self.actor, **changes)).data)
