"""`/api/v1/fairshare/`."""

from dataclasses import asdict
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.usage.models import LedgerAccount
from controlplane.selectors.billing.fairshare import ledger_state, list_standings, standing_history
from controlplane.web.api.base import Filters, Resource, optional_text


class LedgerPointSerializer(serializers.Serializer[Any]):
    at = serializers.DateTimeField()
    usage = serializers.FloatField()


class UserStandingSerializer(serializers.Serializer[Any]):
    user = serializers.CharField(allow_blank=True, help_text="Empty for all work that names nobody.")
    position = serializers.IntegerField(help_text="From 1, in the order in which the namespace's users are served.")
    usage = serializers.FloatField(help_text="Decayed resource-seconds.")
    share = serializers.FloatField(help_text="Their part of the usage of the namespace's users, from 0 to 1.")
    running = serializers.FloatField()
    waiting_jobs = serializers.IntegerField()


class StandingSerializer(serializers.Serializer[Any]):
    queue = serializers.CharField()
    namespace = serializers.CharField()
    position = serializers.IntegerField(help_text="From 1, in the order in which the queue serves its namespaces.")
    resource = serializers.CharField()
    usage = serializers.FloatField(help_text="Decayed resource-seconds.")
    share = serializers.FloatField(help_text="Its part of the queue's usage, from 0 to 1.")
    running = serializers.FloatField(help_text="How much of the resource it holds.")
    waiting_jobs = serializers.IntegerField()
    users = UserStandingSerializer(many=True, help_text="Empty if none of its work names a user.")
    as_of = serializers.DateTimeField(help_text="When the ledger was last saved.")
    half_life_seconds = serializers.FloatField()
    history = LedgerPointSerializer(many=True, required=False, help_text="Only with `history=true`.")


class StandingFilters(Filters):
    queue = optional_text("The queue's name, or `namespace/name` for a NamespaceQueue.")
    namespace = optional_text("The namespace.")
    history = serializers.BooleanField(default=False, help_text="Add the last 24 hours, in steps of 5 minutes.")


class FairshareViewSet(Resource[LedgerAccount]):
    queryset = LedgerAccount.objects.none()
    serializer_class = StandingSerializer

    @extend_schema(parameters=[StandingFilters])
    def list(self, request: Request) -> Response:
        """Lists each queue's namespaces in scheduling order, with their decayed usage."""
        given = StandingFilters.read(request.query_params)
        with_history, state = given.pop("history"), ledger_state()
        standings: Any = list_standings(actor=self.actor, **given) if state else []
        page = list(self.paginate_queryset(standings) or ())
        common = {"as_of": state.saved_at, "half_life_seconds": state.half_life.total_seconds()} if state else {}
        rows = [asdict(each) | common for each in page]
        if with_history:
            for row, points in zip(rows, standing_history(page).values(), strict=True):
                row["history"] = [{"at": at, "usage": usage} for at, usage in points]
        return self.get_paginated_response(StandingSerializer(rows, many=True).data)
