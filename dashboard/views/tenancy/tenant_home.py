"""A team's quota, jobs, usage and queues on one page."""

from django.conf import settings
from django.db.models import Case, When
from django.http import HttpResponse
from django.views.decorators.http import require_safe

from controlplane.db.mirror.models import JobState
from controlplane.db.tenants.models import MemberRole, RequestState
from controlplane.selectors.billing import usage
from controlplane.selectors.sharing.standing import default_quota, held_counts, is_top
from controlplane.selectors.tenants import get_tenant, list_members, request_news, with_queues
from controlplane.selectors.time.reservations import reservation_request_news
from controlplane.selectors.workloads.jobs import group_counts, list_jobs
from controlplane.services.permissions import may_own, may_submit_for
from dashboard.pages import PageRequest, or_404, render_live
from dashboard.panels.queue_tree import tenant_tree
from dashboard.panels.standing import meters
from dashboard.timetable.bookings import contested
from scheduler.manifests.amounts import is_gpu

JOBS_SHOWN = 8

_TOTALS = ("allocated", "borrowed", "deserved", "pending")
_WAITING_THEN_RUNNING = Case(When(state=JobState.WAITING, then=0), When(state=JobState.RUNNING, then=1), default=2)


@require_safe
@or_404
def tenant_home(request: PageRequest, tenant: str) -> HttpResponse:
    actor = request.user
    team = get_tenant(actor=actor, name=tenant)
    quotas, jobs = with_queues(team.quotas.all()), list_jobs(actor=actor).filter(tenant=tenant)
    standings = [(quota, meters(quota.queue) if quota.queue else []) for quota in quotas]
    gpus = [
        each.amounts for quota, found in standings if is_top(quota, quotas) for each in found if is_gpu(each.resource)
    ]
    used = usage.UsageReport(actor=actor, query=usage.usage_query(tenant=tenant)).split(["gpu_model"])
    news, held = request_news(actor=actor, team=team), held_counts(jobs)
    asked = {each.quota for each in news if each.state == RequestState.PENDING}
    context = {
        "tenant": team,
        "may_own": may_own(actor, team),
        "may_submit": may_submit_for(actor, team),
        "quota": default_quota(quotas),
        "standings": standings,
        "unconfined": bool(quotas) and not any(quota.queue for quota in quotas),
        "gpus": {part: sum(getattr(each, part) or 0 for each in gpus) for part in _TOTALS},
        "requests": news,
        "reservation_requests": reservation_request_news(actor=actor, team=team),
        "contested": [] if actor.sees_everything else contested(actor),
        "held": [(each, held[each.name]) for each in quotas if each not in asked and each.name in held],
        "counts": group_counts(jobs),
        "jobs": jobs.order_by(_WAITING_THEN_RUNNING, "-created_at", "key")[:JOBS_SHOWN],
        "usage": usage.total_of(used),
        "usage_days": usage.DEFAULT_DAYS,
        "currency": settings.CURRENCY,
        "models": used,
        "owners": [each.user.username for each in list_members(actor=actor, tenant=tenant, role=MemberRole.OWNER)],
        "tree": tenant_tree(actor, team),
    }
    return render_live(request, "tenants/home.html", "tenants/home_live.html", context)
