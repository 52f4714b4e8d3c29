"""No route lets one tenant read or change another's anything. A new route needs a line in `table.py`."""

import re

import pytest
from django.contrib import admin
from django.http import HttpResponse
from django.urls import path, resolve

from controlplane import urls
from controlplane.db.tenants.models import Tenant
from controlplane.web.api.errors import unknown_route
from tests.isolation.probes import Needs, Probe, get, post, routes
from tests.isolation.table import API, PAGES, PROBES
from tests.isolation.walk import STRANGERS, faults


def unprobed(world):
    """Routes with no probe, and methods that a route takes but no probe sends."""
    probed = {(probe.match.route, probe.method) for probe in PROBES if not probe.refused}
    samples = {probe.match.route: probe.path for probe in PROBES}
    for route, view in routes():
        if route.startswith("admin/") or view is unknown_route:
            continue
        if route not in samples:
            yield route
            continue
        # A page tells only GET from POST.
        methods = {each.upper() for each in getattr(view, "actions", ("get", "post"))} - {"HEAD"}
        for method in sorted(each for each in methods if (route, each) not in probed):
            if world.ask("admin", Probe(method, samples[route], Needs.ADMIN), world.victim).status != 405:
                yield f"{method} {route}"


def test_every_route_has_a_probe(world):
    assert not list(unprobed(world)), "Add a line for each to tests/isolation/table.py."


@pytest.mark.long
@pytest.mark.parametrize("probes", [PAGES, API], ids=["pages", "api"])
def test_tenants_are_kept_apart(world, subtests, probes):
    for probe in probes:
        with subtests.test(str(probe)):
            found = list(faults(world, probe))
            assert not found, "\n".join(found)


@pytest.mark.long
def test_the_admin_site_is_only_for_admins(world):
    """Its routes need no line in the table, since each must send everybody else away before it looks at anything."""
    for route in [route for route, _ in routes() if route.startswith("admin/")]:
        address = "/" + re.sub(r"\(\?P<\w+>(\w*).*?\)|<[^>]+>", lambda group: group[1] or "1", route).rstrip("$")
        assert resolve(address).route == route or resolve(address).func.__name__ == "admin_sign_in", route
        for who in (*STRANGERS, "viewer", "victim's member", "victim's owner"):
            for probe in (get(address), post(address, Needs.ADMIN)):
                answer = world.ask(who, probe, {})
                assert answer.status == 403 or re.match("/sign-in/|/admin/(login/|$)", answer.location), answer
                assert not (answer.changes or answer.leaks), answer


def test_an_admin_can_open_every_list_of_the_admin_site(world):
    for model in admin.site._registry:
        probe = get(f"/admin/{model._meta.app_label}/{model._meta.model_name}/?q=a")
        assert world.ask("admin", probe, {}).status == 200


def careless(request, fault, name):
    tenants = Tenant.objects.filter(name=name)
    if fault == "writes":
        tenants.update(display_name="Taken")
    if fault == "tells":
        return HttpResponse(status=403 if tenants else 404)
    return HttpResponse(str(list(Tenant.objects.all())) if fault == "shows" else "")


urlpatterns = [path("careless/<fault>/<name>/", careless), *urls.urlpatterns]


@pytest.mark.urls(__name__)
def test_the_walk_catches_a_careless_route(world):
    assert "careless/<fault>/<name>/" in unprobed(world)
    for fault, words in {"shows": "it shows", "writes": "'Taken'", "tells": "the name exists"}.items():
        found = faults(world, post(f"/careless/{fault}/{{tenant}}/", Needs.OWNER))
        assert any(words in each and "neighbour's owner" in each for each in found)
