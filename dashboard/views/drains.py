"""Heroes and their drains, and the pages on which an admin confirms a command."""

from collections.abc import Callable
from functools import partial

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.db.drains.models import Outcome
from controlplane.db.mirror.models import Job
from controlplane.selectors.drains import drain_history, get_hero, list_heroes
from controlplane.services import drains as services
from controlplane.services.commands import Commanded
from controlplane.services.errors import Unconfirmed
from controlplane.services.permissions import require_admin
from dashboard.pages import (
    PAGE_SIZE,
    PageRequest,
    announcing_refusal,
    posted,
    posted_confirmation,
    posted_uid,
    render_live,
    render_page,
)
from dashboard.panels.drains import HeroPanel
from scheduler.manifests.meta import Json
from scheduler.plan.drains import UNDER_WAY

HEROES_A_PAGE = 20

_asks_then_acts = require_http_methods(["GET", "HEAD", "POST"])


@require_safe
def drain_list(request: PageRequest) -> HttpResponse:
    jobs = Paginator(list_heroes(actor=request.user), HEROES_A_PAGE).get_page(request.GET.get("heroes"))
    past = drain_history(actor=request.user).exclude(outcome=Outcome.UNDER_WAY)
    going = drain_history(actor=request.user, outcome=Outcome.UNDER_WAY).reverse()
    records = {(drain.namespace, drain.group): drain for drain in going}
    context = {
        "jobs": jobs,
        "heroes": [HeroPanel.of(job, records.get((job.namespace, job.group))) for job in jobs],
        "page": Paginator(past, PAGE_SIZE).get_page(request.GET.get("page")),
    }
    return render_live(request, "drains/page.html", "drains/live.html", context)


@_asks_then_acts
def start_drain(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    require_admin(request.user, "start drains")
    domain = (posted(request) or request.GET).get("domain", "")
    with announcing_refusal(request):
        if sent := _send(request, partial(services.start_drain, domain=domain), namespace, name):
            _announce_start(request, sent, "has started")
        else:
            job = get_hero(actor=request.user, namespace=namespace, name=name)
            return _ask(request, "drains/start.html", job, services.choice_for(job, domain))
    return redirect("drains")


@_asks_then_acts
def cancel_drain(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    require_admin(request.user, "cancel drains")
    with announcing_refusal(request):
        if not (sent := _send(request, services.cancel_drain, namespace, name)):
            services.require_under_way(job := get_hero(actor=request.user, namespace=namespace, name=name))
            return _ask(request, "drains/cancel.html", job, None)
        if sent.done and not sent.row.drain:
            messages.warning(request, f"{sent.row.title} no longer waits, so its drain is over in any case.")
        elif sent.done and sent.row.drain_state in UNDER_WAY:
            messages.warning(request, f"A drain still shows as under way for {sent.row.title}. Look at it again.")
        else:
            _announce(request, sent, "is cancelled")
    return redirect("drains")


@_asks_then_acts
def retry_drain(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    require_admin(request.user, "retry drains")
    with announcing_refusal(request):
        if not (sent := _send(request, services.retry_drain, namespace, name)):
            services.require_retriable(job := get_hero(actor=request.user, namespace=namespace, name=name))
            return _ask(request, "drains/retry.html", job, services.cheapest(job))
        _announce_start(request, sent, "is tried again")
    return redirect("drains")


def _send(
    request: PageRequest, service: Callable[..., Commanded[Job]], namespace: str, name: str
) -> Commanded[Job] | None:
    """None if the admin has yet to be asked, or has to be asked again."""
    if request.method != "POST":
        return None
    confirm = posted_confirmation(request)
    try:
        return service(
            actor=request.user, namespace=namespace, name=name, seen_uid=posted_uid(request), confirm=confirm
        )
    except Unconfirmed as error:
        messages.warning(request, f"Nothing was done. {error}")
        return None


def _ask(request: PageRequest, template: str, job: Job, choice: Json | None) -> HttpResponse:
    context = {"job": job, "choice": choice, "confirmation": services.confirmation_of(job, choice)}
    return render_page(request, template, context)


def _announce_start(request: PageRequest, sent: Commanded[Job], outcome: str) -> None:
    if sent.done and sent.row.drain and sent.row.drain_state not in UNDER_WAY:
        messages.warning(request, f"No drain shows as started for {sent.row.title}. {sent.row.drain['note']}")
    else:
        _announce(request, sent, outcome)


def _announce(request: PageRequest, sent: Commanded[Job], outcome: str) -> None:
    if sent.done:
        messages.success(request, f"The drain for {sent.row.title} {outcome}.")
    else:
        messages.warning(request, f"The command for {sent.row.title} is stored. The scheduler has yet to act on it.")
