"""Makes a tenant of a Queue that exists."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect

from controlplane.selectors.sharing.queues import adoptable_queues, queue_job_counts
from controlplane.services.permissions import require_admin
from controlplane.services.tenancy.queue_adoption import ShutsOutWork, adopt_queue, suggest_adoption
from dashboard.forms.tenants import AdoptForm
from dashboard.pages import PAGE_SIZE, PageRequest, announcing_refusal, posted, render_page
from dashboard.panels.what_if import confirmed


def adopt(request: PageRequest) -> HttpResponse:
    require_admin(request.user, "adopt a queue")
    if not (queue := request.GET.get("queue")):
        return _choose(request)
    with announcing_refusal(request):
        return _adopt(request, queue)
    return redirect("tenant-adopt")


def _choose(request: PageRequest) -> HttpResponse:
    page = Paginator(adoptable_queues(actor=request.user), PAGE_SIZE).get_page(request.GET.get("page"))
    counts = queue_job_counts(actor=request.user)
    rows = [(queue, counts[queue.key]) for queue in page]
    return render_page(request, "tenants/adoptable.html", {"page": page, "rows": rows})


def _adopt(request: PageRequest, queue: str) -> HttpResponse:
    suggestion = suggest_adoption(actor=request.user, queue=queue)
    form, affected, refused = AdoptForm(posted(request), suggestion=suggestion), suggestion.affected, False
    if form.is_valid():
        with form.showing_refusal():
            options = {field: form.cleaned_data[field] for field in ("name", "force")}
            try:
                tenant = confirmed(
                    request, lambda: adopt_queue(actor=request.user, queue=queue, settings=form.settings(), **options)
                )
            except ShutsOutWork as refusal:
                affected, refused = refusal.affected, True
            else:
                messages.success(request, f"Queue {queue} is now the quota of {tenant.title}. Invite its first owner.")
                return redirect("members", tenant.name)
    context = {"queue": queue, "form": form, "refused": refused, "affected": affected[:PAGE_SIZE]}
    counts = {"shut_out": sum(each.shut_out for each in affected), "unlisted": len(affected[PAGE_SIZE:])}
    return render_page(request, "tenants/adopt.html", context | counts)
