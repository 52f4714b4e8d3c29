"""Icons, states, amounts and times, worded alike on every page."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any
from urllib.parse import quote

import yaml
from django import template
from django.conf import settings
from django.template import Context
from django.templatetags.static import static
from django.urls import reverse
from django.utils import timezone
from django.utils.html import format_html
from django.utils.text import Truncator

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Job, JobKind, Node, as_gpus
from controlplane.db.notices.models import JobEvent, Webhook
from controlplane.db.tenants.models import Quota
from controlplane.selectors.gpu_models import cluster_models
from controlplane.selectors.scope import sees_all, teams_of
from controlplane.selectors.tenants import list_quotas
from controlplane.services.permissions import may_own, may_work_in
from controlplane.services.workloads import jobs
from dashboard.forms.base import resource_label
from dashboard.navigation import current_link, links_for
from dashboard.panels.bars import stacked_bar
from dashboard.panels.gpu_models import exact_text, gpus_text, models_text, with_model_names
from dashboard.panels.why import ReasonPanel
from dashboard.theme import THEMES, theme_of
from scheduler.manifests.duration import short_duration
from scheduler.manifests.quantity import to_text
from scheduler.reasons.base import amounts_text
from scheduler.reasons.health import BackingOff, GangBroken, NodeNotReady

register = template.Library()
register.filter("models", models_text)
register.filter("amounts", amounts_text)
register.filter("resource_label", resource_label)

_NOTHING = "–"
_KEPT_END = 13
_UNITS = (("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
#: By the leading reason, what is said of a job in place of its state.
_TROUBLES = {NodeNotReady.__name__: "node-down", GangBroken.__name__: "broken", BackingOff.__name__: "backing-off"}
#: Tone and icon for the states of jobs, pods, nodes, queues and events.
_LOOKS = {
    state: (tone, picture)
    for tone, picture, states in (
        ("good", "circle-play", ("running",)),
        ("good", "circle-check", ("ready", "open", "scheduling", "approved", "active")),
        ("wait", "clock", ("waiting", "pending", "closing", "terminating", "standby")),
        ("wait", "rotate-cw", ("restarting",)),
        ("wait", "circle-pause", ("suspended",)),
        ("wait", "ban", ("cordoned", "closed")),
        ("wait", "triangle-alert", ("warning",)),
        ("bad", "circle-x", ("failed", "not-ready", "unreadable", "not-reporting", "declined", "refused")),
        ("bad", "triangle-alert", ("sick", "unhealthy", "broken", "node-down")),
        ("bad", "ban", ("quarantined",)),
        ("wait", "clock", ("backing-off",)),
        ("good", "circle-check", ("recovered", "healthy")),
        ("muted", "circle-check", ("succeeded", "ended")),
        ("muted", "circle-stop", ("terminated", "withdrawn")),
        ("muted", "info", ("normal",)),
        ("good", "circle-check", ("placed", "completed")),
        ("wait", "rotate-cw", ("tainting", "evicting")),
        ("wait", "clock", ("cooling-off", "blocked")),
        ("bad", "circle-x", ("exhausted", "timed-out")),
        ("muted", "circle-stop", ("cancelled", "released")),
        ("muted", "flask-conical", ("planned",)),
    )
    for state in states
}


@register.simple_tag
@lru_cache(maxsize=256)
def icon(name: str) -> str:
    sprite = static("vendor/lucide-1.94.0/sprite.svg")
    return format_html('<svg class="icon" aria-hidden="true"><use href="{}#{}"/></svg>', sprite, name)


@register.simple_tag
@lru_cache(maxsize=256)
def status(state: str) -> str:
    tone, picture = _LOOKS.get(state.lower(), ("muted", "circle-dashed"))
    word = state.replace("-", " ").capitalize() or "Unknown"
    return format_html('<span class="status tone-{}">{}{}</span>', tone, icon(picture), word)


@register.simple_tag
def job_status(job: Job) -> str:
    return status(_TROUBLES.get(job.reason_code, job.state))


@register.filter
def node_url(name: str) -> str:
    """A pod may name any text as its node, which `reverse` could refuse."""
    return f"{reverse('nodes')}{quote(name, safe='')}/"


@register.simple_tag
def observing() -> bool:
    return bool(settings.OBSERVE)


@register.simple_tag(takes_context=True)
def theme(context: Context) -> str:
    return theme_of(context.get("request"))


@register.inclusion_tag("parts/theme_menu.html", takes_context=True)
def theme_menu(context: Context) -> dict[str, Any]:
    return {"themes": THEMES, "current": theme_of(context["request"])}


@register.inclusion_tag("parts/navigation.html", takes_context=True)
def navigation(context: Context) -> dict[str, Any]:
    request = context["request"]
    if not hasattr(request, "navigation"):  # a page has it twice: beside it, and folded for narrow screens
        request.navigation = links_for(request.user)
    return {"links": request.navigation, "current": current_link(request.navigation, request.path)}


@register.inclusion_tag("parts/sort_header.html", takes_context=True)
def sort_header(context: Context, label: str, first: str, css: str = "") -> dict[str, Any]:
    """A column's heading. `first` is the ordering that the first click gives; the next one reverses it."""
    key, current = first.lstrip("-"), context["filters"].ordering
    direction = {key: "ascending", f"-{key}": "descending"}.get(current)
    query = context["request"].GET.copy()
    query.pop("page", None)
    query["sort"] = {"ascending": f"-{key}", "descending": key, None: first}[direction]
    return {"label": label, "key": key, "css": css, "direction": direction, "query": query.urlencode()}


@register.filter
def may_submit(user: User) -> bool:
    return jobs.may_submit(user)


@register.filter
def may_change(user: User, job: Job) -> bool:
    return may_work_in(user, job.namespace)


@register.filter
def quota_to_raise(user: User, why: ReasonPanel) -> Quota | None:
    """The quota whose capability this reason blames, if the user may ask for more of it."""
    if all(each.shortfall.limited_by != "capability" for each in why.sums):
        return None
    quota = list_quotas(actor=user).filter(name=why.reason["details"].get("queue")).first()
    return quota if quota and may_own(user, quota.tenant) else None


@register.filter
def number(count: float) -> str:
    return f"{count:,}" if isinstance(count, int) else gpus_text(count)


@register.filter
def percent_of(held: float, total: float) -> str:
    """Shares can count for more than their cards, which are then merely full."""
    return f"{min(1, held / total):.0%}"


@register.filter
def gpu_size(job: Job) -> str:
    """Shares, slices and claims that no node could hold have no size, which 0 would not say."""
    return gpus_text(job.size) if job.size else _NOTHING


@register.filter
def spoken(text: str) -> str:
    """The engine's words, with `H100` for that model's key."""
    return with_model_names(text, cluster_models)


@register.filter
def clipped(text: str, most: int) -> str:
    """`truncatechars`, which looks at every character, only where there is something to cut."""
    return text if len(text) <= most else Truncator(text).chars(most)


@register.filter
def keeping_end(name: str) -> str:
    """For a box that cuts its text off: a long name loses its middle, since like names differ at their ends."""
    if len(name) <= 2 * _KEPT_END:
        return name
    tag = '<span class="ends" title="{}"><span>{}</span><span>{}</span></span>'
    return format_html(tag, name, name[:-_KEPT_END], name[-_KEPT_END:])


@register.filter
def in_no_team(user: User) -> bool:
    return not (sees_all(user) or teams_of(user))


@register.filter
def occasions(webhook: Webhook) -> list[str]:
    """Its events, each as it follows "when a job"."""
    words = {event: event.label.removeprefix("A job ") for event in JobEvent}
    words[JobEvent.WAITING] = f"waits {webhook.wait_minutes} min"
    return [text for event, text in words.items() if event in webhook.events]


@register.filter
def amount(stored: float | None, resource: str) -> str:
    return _NOTHING if stored is None else exact_text(resource, stored)


@register.filter
def of(amounts: Mapping[str, int], resource: str) -> str:
    return to_text(resource, amounts.get(resource, 0))


@register.filter
def span(duration: timedelta | None) -> str:
    """The two largest units, as in `3h 20m`."""
    if duration is None:
        return _NOTHING
    seconds = max(0, int(duration.total_seconds()))
    for (unit, size), (next_unit, next_size) in pairwise(_UNITS):
        if seconds >= size:
            return f"{seconds // size}{unit} {seconds % size // next_size}{next_unit}"
    return f"{seconds}s"


@register.filter
def duration(seconds: float) -> str:
    """Exactly, as in an annotation."""
    return short_duration(seconds)


@register.filter
def since(moment: datetime | None) -> str:
    """The time since then, which the browser keeps counting."""
    if moment is None:
        return _NOTHING
    tag = '<time data-since datetime="{}" title="{} UTC">{}</time>'
    return format_html(tag, moment.isoformat(), f"{moment:%Y-%m-%d %H:%M:%S}", span(timezone.now() - moment))


@register.filter
def until(moment: datetime | None) -> str:
    """The time left, which the browser keeps counting down."""
    if moment is None:
        return _NOTHING
    tag = '<time data-until datetime="{}" title="{} UTC">{}</time>'
    return format_html(tag, moment.isoformat(), f"{moment:%Y-%m-%d %H:%M:%S}", span(moment - timezone.now()))


@register.filter
def wait(job: Job) -> str:
    return since(job.wait_began) if job.wait_began else span(job.waited)


@register.filter
def as_yaml(manifest: Mapping[str, Any]) -> str:
    return yaml.safe_dump(manifest, sort_keys=False, allow_unicode=True)


@register.filter
def plain(value: object) -> str:
    """A value from JSON, without its punctuation."""
    if isinstance(value, list):
        return ", ".join(map(plain, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "none" if value is None else str(value)


@register.filter
def job_url(job: Job) -> str:
    return reverse("job", args=[job.namespace, job.name], query={} if job.kind == JobKind.JOB else {"kind": job.kind})


@register.filter
def gpus_working(node: Node) -> float:
    return as_gpus(node.thousandths - node.thousandths_lost)


@register.filter
def gpu_bar(node: Node) -> str:
    gpus = node.exact_gpus
    return stacked_bar({state: gpus[state] for state in ("allocated", "free", "unavailable")}, scale=gpus["total"]).svg


@register.filter
def milliseconds(seconds: float | None) -> str:
    return _NOTHING if seconds is None else f"{seconds * 1000:,.1f} ms"
