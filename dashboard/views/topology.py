"""The map of the network."""

from django.http import HttpResponse
from django.views.decorators.http import require_safe

from dashboard.forms.filters import Filters, carried_field, carried_name, search_field
from dashboard.pages import PageRequest, remember, render_live
from dashboard.topology.scene import Scene
from dashboard.topology.tally import COLOURINGS


class MapFilters(Filters):
    q = search_field("Find a node, domain or job")
    at = carried_name()
    by = carried_field(COLOURINGS)
    job = carried_name()
    owner = carried_name()
    node = carried_name()
    view = carried_field(["table"])
    waiting = carried_field(["all"])


@require_safe
def topology_page(request: PageRequest) -> HttpResponse:
    filters = MapFilters(request.GET)
    query = {name: filters.value(name) for name in filters.fields if name != "q"}
    cookie = f"pumice_hues_{query['by'] or 'tenant'}"
    scene = Scene(request.user, query, filters.value("q"), request.COOKIES.get(cookie, ""))
    context = {"filters": filters, "scene": scene, "text": filters.value("q")}
    response = render_live(request, "topology/page.html", "topology/live.html", context)
    remember(request, response, cookie, scene.remembered_hues)
    return response
