"""`/api/v1/prices/`."""

from django.conf import settings
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.usage.models import Price
from controlplane.selectors.billing.prices import get_price, list_prices
from controlplane.services.prices import create_price, delete_price, update_price
from controlplane.web.api.base import Filters, Input, Resource, optional_text


class PriceSerializer(serializers.ModelSerializer[Price]):
    resource_version = serializers.CharField()
    currency = serializers.SerializerMethodField()

    class Meta:
        model = Price
        fields = ("id", "resource_version", "gpu_model", "valid_from", "per_hour", "currency")

    def get_currency(self, price: Price) -> str:
        return settings.CURRENCY


class PriceFilters(Filters):
    gpu_model = optional_text("The GPU model, or `-` for nodes without the label.")


class NewPriceSerializer(Input):
    gpu_model = serializers.CharField(allow_blank=True, max_length=63, help_text="Empty for nodes without the label.")
    per_hour = serializers.DecimalField(12, 4)
    valid_from = serializers.DateField(required=False, help_text="A UTC day. By default, today.")


class PriceChangeSerializer(Input):
    # So that a price that was read can be sent back with its changes.
    ignored = PriceSerializer.Meta.fields

    resource_version = serializers.CharField(source="seen_version", help_text="As it was when you read the price.")
    per_hour = serializers.DecimalField(12, 4, required=False)
    valid_from = serializers.DateField(required=False)


class ConfirmOption(Input):
    ignored = ("format",)

    confirm = optional_text("From the 409 that a change of past costs first gets.")


class PriceViewSet(Resource[Price]):
    queryset = Price.objects.none()
    serializer_class = PriceSerializer
    lookup_field = "id"

    def _confirm(self) -> str:
        return str(ConfirmOption.read(self.request.query_params.dict()).get("confirm", ""))

    @extend_schema(parameters=[PriceFilters])
    def list(self, request: Request) -> Response:
        """Lists prices by model, then by day."""
        return self.page_of(list_prices(actor=self.actor, **PriceFilters.read(request.query_params)))

    def retrieve(self, request: Request, id: int) -> Response:
        """Reads a price."""
        return Response(PriceSerializer(get_price(actor=self.actor, id=id)).data)

    @extend_schema(parameters=[ConfirmOption], request=NewPriceSerializer, responses={201: PriceSerializer})
    def create(self, request: Request) -> Response:
        """Sets a model's price from a day on. A model's earliest price also covers the days before it."""
        price = create_price(actor=self.actor, confirm=self._confirm(), **NewPriceSerializer.read(request.data))
        return Response(PriceSerializer(price).data, 201)

    @extend_schema(parameters=[ConfirmOption], request=PriceChangeSerializer)
    def partial_update(self, request: Request, id: int) -> Response:
        """Corrects a price. Answers 409 if it changed after `resource_version`."""
        price = update_price(
            actor=self.actor, id=id, confirm=self._confirm(), **PriceChangeSerializer.read(request.data)
        )
        return Response(PriceSerializer(price).data)

    @extend_schema(parameters=[ConfirmOption])
    def destroy(self, request: Request, id: int) -> Response:
        """Deletes a price. Its days take the model's price before it."""
        delete_price(actor=self.actor, id=id, confirm=self._confirm())
        return Response(status=204)
