"""Every address that the site answers to a GET, on what `filled_site` wrote, and the queries that each one takes."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.contrib import admin
from django.db import connection
from django.test import Client
from django.urls import URLPattern, get_resolver, reverse

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import Invitation, QuotaRequest
from controlplane.db.usage.models import Price
from controlplane.services.credentials import issue_token

READERS = {"admin": "admin", "tenant": "team-0"}
WAITING = "/jobs/team-0/waits-0/"
#: What a route's path alone does not reach: filters, searches, deep pages and the parts of pages.
VARIANTS = """
    /search/?q=runs-1 /search/?q=gpu-00 /queues/?resource=cpu /jobs/team-0/runs-0/ /api/v1/jobs/team-0/runs-0/pods/
    /jobs/?state=waiting&sort=-wait /jobs/?state=stuck /jobs/?q=runs-1&sort=name /jobs/?queue=team-0 /jobs/?page=150
    /nodes/?gpus=free&sort=-gpus_free /nodes/?q=gpu-00 /nodes/?page=90 /audit/?q=past-1 /audit/?page=900
    /topology/?by=job /topology/?view=table /topology/?at=spine-000 /topology/?at=rack-001 /topology/?q=gpu-0017
    /topology/?job=Job/team-0/runs-0 /topology/?job=Job/team-0/waits-0
    /topology/?at=spine-000&job=Job/team-0/waits-0 /usage/?tenant=org-0 /fairshare/?queue=team-0
    /timetable/?at=rack-001 /timetable/?view=table /timetable/?job=Job/team-0/runs-0
    /api/v1/jobs/?state=waiting&ordering=-wait /api/v1/jobs/?search=runs-1 /api/v1/jobs/?page=last
    /api/v1/nodes/?gpus=free /api/v1/nodes/?page=last /api/v1/audit/?page=last /api/v1/usage/?by=day,tenant
    /api/v1/usage/runs/?page=last /api/v1/usage/waits/?by=queue /admin/mirror/job/?q=runs-1 /admin/mirror/pod/?q=runs-1
""".split()  # noqa: SIM905

_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>|\(\?P<(\w+)>[^)]*\)")
_POLL = {"HX-Request": "true", "HX-Request-Type": "partial"}


class Route(NamedTuple):
    reader: str
    path: str
    #: As htmx asks for it.
    partial: bool = False

    @property
    def asks_engine(self) -> bool:
        return "part=" in self.path or "/timetable/" in self.path or self.path.endswith("/why/")


class Site:
    """Pages are read in a session, and REST with a token."""

    def __init__(self) -> None:
        self._credentials = {}
        for reader, username in READERS.items():
            user, client = User.objects.get(username=username), Client()
            client.force_login(user)
            cookie = "; ".join(f"{name}={each.value}" for name, each in client.cookies.items())
            _, secret = issue_token(actor=user, user=user, name="benchmark")
            self._credentials[reader] = {"Cookie": cookie}, {"Authorization": f"Bearer {secret}"}
        self._client = Client(headers={"Host": "localhost"})

    def headers(self, route: Route) -> dict[str, str]:
        return self._credentials[route.reader][route.path.startswith("/api/")] | (_POLL if route.partial else {})

    def get(self, route: Route) -> tuple[Any, int]:
        """The response of this process, and how many queries it took."""
        queries = []
        with connection.execute_wrapper(lambda execute, *call: queries.append(call[0]) or execute(*call)):
            self._client.cookies.clear()
            return self._client.get(route.path, headers=self.headers(route)), len(queries)

    def query_counts(self, *, polls: bool, engine: bool) -> dict[Route, int | None]:
        """For each route that its reader may GET. Without `engine`, those that would ask it have None."""
        parts = (f"{WAITING}?part=why", f"{WAITING}?part=start", "/search/?q=runs-1")
        routes = [Route(reader, path) for path in (*paths(), *VARIANTS) for reader in READERS]
        routes += [Route(reader, path, partial=True) for path in parts for reader in READERS]
        counts: dict[Route, int | None] = {}
        for route in routes:
            if route.asks_engine and not engine:
                counts[route] = None
                continue
            response, queries = self.get(route)
            if response.status_code == 200:
                counts[route] = queries
                if polls and b"data-version=" in response.content:
                    routes.append(route._replace(partial=True))
            elif route.path in VARIANTS and route.reader == "admin":
                raise LookupError(f"{route.path} answers {response.status_code}")
        return counts


def paths() -> Iterator[str]:
    """One for each pattern of the URL configuration. Of the admin: each model's list, first row and form."""
    for pattern in _patterns(get_resolver().url_patterns, "/"):
        if not pattern.startswith("/admin/"):
            yield _example(pattern)
    yield "/admin/"
    for model in admin.site._registry:
        name = f"admin:{model._meta.app_label}_{model._meta.model_name}"
        yield from (reverse(f"{name}_changelist"), reverse(f"{name}_add"))
        if row := model._default_manager.order_by("pk").first():
            yield reverse(f"{name}_change", args=[admin.utils.quote(str(row.pk))])


def _patterns(entries: list[Any], prefix: str) -> Iterator[str]:
    for entry in entries:
        text = prefix + str(entry.pattern).removeprefix("^").removesuffix(r"\Z")
        yield from [text] if isinstance(entry, URLPattern) else _patterns(entry.url_patterns, text)


def _example(pattern: str) -> str:
    """Raises KeyError for a parameter that has no example here yet."""
    section = pattern.removeprefix("/api/v1").split("/")[1]
    named = {"jobs": "waits-0", "nodes": "gpu-0000", "hypernodes": "rack-000", "tenants": "org-0"}
    name = "trials" if "queues" in section and "namespace>" in pattern else named.get(section, "team-0")
    rows = {"quota-requests": QuotaRequest, "invitations": Invitation, "tenants": Invitation}.get(section, Price)
    number = rows._default_manager.order_by("pk").values_list("pk", flat=True)[0]
    if section == "tokens":
        number = User.objects.get(username="team-0").tokens.earliest("pk").pk
    values = dict.fromkeys(("namespace", "username"), "team-0") | {"name": name, "tenant": "org-0", "secret": "none"}
    values |= {"pk": str(number), "id": str(number), "uid": "past-0"}
    return _PARAMETER.sub(lambda match: values[match[1] or match[2]], pattern)
