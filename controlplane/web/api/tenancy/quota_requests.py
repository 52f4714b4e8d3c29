"""`/api/v1/quota-requests/`."""

from typing import Any

from django.core.exceptions import PermissionDenied, ValidationError
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.tenants.models import AMOUNT_FIELDS, QuotaRequest, RequestState
from controlplane.selectors.scope import sees_all
from controlplane.selectors.tenants import get_quota_request, list_quota_requests
from controlplane.services.errors import WrongState
from controlplane.services.tenancy.quota_requests import (
    approve_request,
    ask_for_quota,
    decline_request,
    preview_approval,
    withdraw_request,
)
from controlplane.web.api.base import Filters, Input, Resource, optional_text
from controlplane.web.api.tenancy.previews import (
    CoverageSerializer,
    LimitChangeSerializer,
    PreviewSerializer,
    previewed,
)
from controlplane.web.fields import ApiAmountsField


class QuotaRequestSerializer(serializers.ModelSerializer[QuotaRequest]):
    tenant = serializers.CharField(source="tenant.name")
    quota = serializers.CharField(source="quota.name")
    capability = ApiAmountsField()
    deserved = ApiAmountsField()
    guarantee = ApiAmountsField()
    requested_by = serializers.CharField(source="requested_by.username", allow_null=True)
    decided_by = serializers.CharField(source="decided_by.username", allow_null=True)

    class Meta:
        model = QuotaRequest
        fields = (
            *("id", "tenant", "quota", *AMOUNT_FIELDS, "reason", "state"),
            *("requested_by", "created_at", "decided_by", "decided_at", "decision_note"),
        )


class EffectSerializer(serializers.Serializer[Any]):
    own = LimitChangeSerializer(many=True, help_text="The real limits of the asking tenant that would change.")
    others = LimitChangeSerializer(many=True, help_text="Those of everybody else.")
    coverage = CoverageSerializer(many=True)
    problems = serializers.ListField(child=serializers.CharField(), help_text="Why an approval would be refused.")
    preview = PreviewSerializer(allow_null=True, help_text="All that it would do. Null if it would be refused.")


class QuotaRequestFilters(Filters):
    tenant = optional_text("The tenant's name.")
    quota = optional_text("The quota's name.")
    state = serializers.ChoiceField(RequestState.choices, required=False)


class AskSerializer(Input):
    quota = serializers.CharField()
    reason = serializers.CharField()
    capability = ApiAmountsField(required=False)
    deserved = ApiAmountsField(required=False)
    guarantee = ApiAmountsField(required=False)


class DecisionSerializer(Input):
    note = serializers.CharField(required=False, allow_blank=True, help_text="The tenant reads it.")


class QuotaRequestViewSet(Resource[QuotaRequest]):
    queryset = QuotaRequest.objects.none()
    serializer_class = QuotaRequestSerializer

    @extend_schema(parameters=[QuotaRequestFilters])
    def list(self, request: Request) -> Response:
        """Lists requests for quota, newest first."""
        return self.page_of(list_quota_requests(actor=self.actor, **QuotaRequestFilters.read(request.query_params)))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads a request."""
        return Response(QuotaRequestSerializer(get_quota_request(actor=self.actor, pk=id)).data)

    @extend_schema(request=AskSerializer, responses={201: QuotaRequestSerializer})
    def create(self, request: Request) -> Response:
        """Asks for new totals of the resources that are named. Answers 409 if the quota has a request pending."""
        asked = ask_for_quota(actor=self.actor, **AskSerializer.read(request.data))
        return Response(QuotaRequestSerializer(asked).data, 201)

    @extend_schema(responses=EffectSerializer)
    def effect(self, request: Request, id: int) -> Response:
        """Shows what approving it now would do to other queues. It is for admins and viewers."""
        tenant = get_quota_request(actor=self.actor, pk=id).tenant.name
        if not sees_all(self.actor):
            raise PermissionDenied("Only an admin or a viewer can see the effect on other tenants.")
        shown, problems = None, []
        try:
            shown = preview_approval(actor=self.actor, pk=id)
        except ValidationError as error:
            problems = error.messages
        except WrongState as error:
            problems = [str(error)]
        effects = shown.effects if shown else None
        limits, coverage = (effects.limits, effects.coverage) if effects else ((), ())
        own, others = ([each for each in limits if (each.tenant == tenant) == wanted] for wanted in (True, False))
        found = {"own": own, "others": others, "coverage": coverage, "problems": problems, "preview": shown}
        return Response(EffectSerializer(found).data)

    @previewed
    @extend_schema(request=DecisionSerializer)
    def approve(self, request: Request, id: int) -> Response:
        """Writes the amounts to the quota's Queue. Answers 409 unless the request is pending."""
        approved = approve_request(actor=self.actor, pk=id, **DecisionSerializer.read(request.data))
        return Response(QuotaRequestSerializer(approved).data)

    @extend_schema(request=DecisionSerializer)
    def decline(self, request: Request, id: int) -> Response:
        """Declines a request. Answers 409 unless it is pending."""
        declined = decline_request(actor=self.actor, pk=id, **DecisionSerializer.read(request.data))
        return Response(QuotaRequestSerializer(declined).data)

    @extend_schema(request=None)
    def withdraw(self, request: Request, id: int) -> Response:
        """Takes a request back. Answers 409 unless it is pending."""
        return Response(QuotaRequestSerializer(withdraw_request(actor=self.actor, pk=id)).data)
