"""The map of the network."""

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.db.mirror.models import LONGEST_NAME
from dashboard.forms.filters import Filters, carried_field, search_field
from dashboard.pages import PageRequest, render_live
from dashboard.topology.scene import Scene
from dashboard.topology.tally import COLOURINGS


def _carried_name() -> forms.CharField:
    return forms.CharField(required=False, max_length=LONGEST_NAME, widget=forms.HiddenInput)


class MapFilters(Filters):
    q = search_field("Find a node, domain or job")
    at = _carried_name()
    by = carried_field(COLOURINGS)
    job = _carried_name()
    owner = _carried_name()
    node = _carried_name()
    view = carried_field(["table"])


@require_safe
def topology_page(request: PageRequest) -> HttpResponse:
    filters = MapFilters(request.GET)
    query = {name: filters.value(name) for name in filters.fields if name != "q"}
    cookie = f"pumice_hues_{query['by'] or 'tenant'}"
    scene = Scene(request.user, query, filters.value("q"), request.COOKIES.get(cookie, ""))
    context = {"filters": filters, "scene": scene, "text": filters.value("q")}
    response = render_live(request, "topology/page.html", "topology/live.html", context)
    if scene.remembered_hues != request.COOKIES.get(cookie):
        secure = settings.SESSION_COOKIE_SECURE
        response.set_cookie(
            cookie, scene.remembered_hues, path=request.path, secure=secure, httponly=True, samesite="Lax"
        )
    return response
