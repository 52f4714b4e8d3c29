"""The pages in the side bar. A new page joins by adding a line."""

from dataclasses import dataclass
from typing import Literal

from django.urls import reverse

from controlplane.db.accounts.models import User
from controlplane.db.tenants.models import RequestState
from controlplane.selectors.scope import teams_of
from controlplane.selectors.tenants import list_quota_requests
from controlplane.selectors.time.reservations import list_reservation_requests


@dataclass(frozen=True, slots=True)
class Page:
    label: str
    url_name: str
    #: A symbol in the icon sprite.
    icon: str
    group: str = "Cluster"
    #: Who is offered it. "overseers" are admins and viewers. The selectors decide what it then shows.
    audience: Literal["everybody", "overseers"] = "everybody"


@dataclass(frozen=True, slots=True)
class Link:
    group: str
    label: str
    url: str
    icon: str
    #: How many things wait there for this user.
    waiting: int = 0


PAGES = (
    Page("Overview", "overview", "layout-dashboard"),
    Page("Topology", "topology", "network"),
    Page("Timetable", "timetable", "calendar-range"),
    Page("GPUs", "gpus", "gpu"),
    Page("Queues", "queues", "list-tree"),
    Page("Jobs", "jobs", "layers"),
    Page("Past jobs", "past-jobs", "table-2"),
    Page("What if", "what-if", "flask-conical"),
    Page("Nodes", "nodes", "server"),
    Page("Drains", "drains", "circle-arrow-up"),
    Page("Fairshare", "fairshare", "clock"),
    Page("Usage", "usage", "chart-line"),
    Page("Tenants", "tenants", "users", "Manage", "overseers"),
    Page("Reservations", "reservations", "calendar-clock", "Manage"),
    Page("Requests", "requests", "inbox", "Manage"),
    Page("Audit", "audit", "scroll-text", "Manage"),
)


def links_for(user: User) -> list[Link]:
    """The user's own jobs and teams, then the pages that have something for them."""
    teams = teams_of(user)
    links = [Link("My work", "My jobs", reverse("my-jobs"), "circle-user")] if teams or user.is_admin else []
    links += [Link("My teams", team.title, reverse("tenant", args=[team.name]), "house") for team in teams]
    undecided = _undecided(user) if user.is_admin else {}
    for page in PAGES if teams or user.sees_everything else PAGES[:1]:
        if user.sees_everything or page.audience == "everybody":
            waiting = undecided.get(page.url_name, 0)
            links.append(Link(page.group, page.label, reverse(page.url_name), page.icon, waiting))
    return links


def _undecided(admin: User) -> dict[str, int]:
    return {
        "requests": list_quota_requests(actor=admin, state=RequestState.PENDING).count(),
        "reservations": list_reservation_requests(actor=admin, state=RequestState.PENDING).count(),
    }


def current_link(links: list[Link], path: str) -> Link | None:
    holding = (link for link in links if path == link.url or (link.url != "/" and path.startswith(link.url)))
    return max(holding, key=lambda link: len(link.url), default=None)


def home_of(user: User) -> str:
    """Where signing in leads."""
    teams = [] if user.sees_everything else teams_of(user)
    return reverse("tenant", args=[teams[0].name]) if teams else reverse("overview")
