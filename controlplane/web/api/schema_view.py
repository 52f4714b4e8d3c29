"""`/api/schema/`."""

from typing import Any, ClassVar

from django.http import HttpResponse
from drf_spectacular.utils import extend_schema
from drf_spectacular.views import SpectacularAPIView
from rest_framework.request import Request


class SchemaView(SpectacularAPIView):
    """Working the schema out takes longer than any other request, and it changes only with the code."""

    _made: ClassVar[dict[str, str | bytes]] = {}

    @extend_schema(exclude=True)
    def get(self, request: Request, *args: Any, **kwargs: Any) -> HttpResponse:
        renderer = request.accepted_renderer
        if renderer.format not in self._made:
            schema = super().get(request, *args, **kwargs).data  # type: ignore[no-untyped-call]
            self._made[renderer.format] = renderer.render(schema, renderer.media_type, {})
        named = {"Content-Disposition": f'inline; filename="Pumice.{renderer.format}"'}
        return HttpResponse(self._made[renderer.format], content_type=renderer.media_type, headers=named)
