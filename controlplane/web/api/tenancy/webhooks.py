"""`/api/v1/webhooks/`."""

import json
from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.notices.models import DEFAULT_WAIT_MINUTES, Delivery, JobEvent, Webhook
from controlplane.selectors.tenants import get_webhook, list_deliveries, list_webhooks
from controlplane.services.tenancy.webhooks import create_webhook, delete_webhook, send_test
from controlplane.web.api.base import NOT_CACHED, Filters, Input, Resource, optional_text


class WebhookSerializer(serializers.ModelSerializer[Webhook]):
    tenant = serializers.CharField(source="tenant.name")
    events = serializers.ListField(child=serializers.ChoiceField(JobEvent.choices))
    added_by = serializers.CharField(source="added_by_name")
    stopped = serializers.CharField(help_text="Why nothing is sent to it. Empty while it works.")

    class Meta:
        model = Webhook
        fields: tuple[str, ...] = ("id", "tenant", "url", "events", "wait_minutes", "created_at", "added_by", "stopped")


class CreatedWebhookSerializer(WebhookSerializer):
    secret = serializers.CharField(source="signing_secret")

    class Meta(WebhookSerializer.Meta):
        fields = (*WebhookSerializer.Meta.fields, "secret")


class WebhookFilters(Filters):
    tenant = optional_text("The tenant's name.")


class NewWebhookSerializer(Input):
    tenant = serializers.CharField()
    url = serializers.CharField(help_text="On a host that an admin allows.")
    events = serializers.ListField(
        child=serializers.ChoiceField(JobEvent.choices), required=False, max_length=10, help_text="By default, all."
    )
    wait_minutes = serializers.IntegerField(default=DEFAULT_WAIT_MINUTES, help_text="When `job.waiting` is sent.")


class DeliverySerializer(serializers.ModelSerializer[Delivery]):
    payload = serializers.SerializerMethodField()

    class Meta:
        model = Delivery
        fields = ("id", "webhook", "event", "state", "attempts", "problem", "created_at", "next_attempt_at", "payload")

    def get_payload(self, delivery: Delivery) -> dict[str, Any]:
        return dict(json.loads(delivery.body))


class WebhookViewSet(Resource[Webhook]):
    queryset = Webhook.objects.none()
    serializer_class = WebhookSerializer

    @extend_schema(parameters=[WebhookFilters])
    def list(self, request: Request) -> Response:
        """Lists the webhooks of the tenants that you own, oldest first."""
        return self.page_of(list_webhooks(actor=self.actor, **WebhookFilters.read(request.query_params)))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads a webhook, without its secret."""
        return Response(WebhookSerializer(get_webhook(actor=self.actor, pk=id)).data)

    @extend_schema(request=NewWebhookSerializer, responses={201: CreatedWebhookSerializer})
    def create(self, request: Request) -> Response:
        """Adds a webhook. Only this answer has its secret. Answers 409 if the tenant has all that it may."""
        webhook = create_webhook(actor=self.actor, **NewWebhookSerializer.read(request.data))
        return Response(CreatedWebhookSerializer(webhook).data, 201, headers=NOT_CACHED)

    def destroy(self, request: Request, id: int) -> Response:
        """Deletes a webhook and its deliveries."""
        delete_webhook(actor=self.actor, pk=id)
        return Response(status=204)

    @extend_schema(request=None, responses={202: DeliverySerializer})
    def test(self, request: Request, id: int) -> Response:
        """Queues a test delivery. Answers 409 while the last one is pending."""
        return Response(DeliverySerializer(send_test(actor=self.actor, pk=id)).data, 202)


class DeliveryViewSet(Resource[Delivery]):
    queryset = Delivery.objects.none()
    serializer_class = DeliverySerializer

    def list(self, request: Request, id: int) -> Response:
        """Lists a webhook's deliveries of the last seven days, newest first."""
        Filters.read(request.query_params)
        return self.page_of(list_deliveries(actor=self.actor).filter(webhook=get_webhook(actor=self.actor, pk=id)))
