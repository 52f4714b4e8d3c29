"""Jobs that have ended or were deleted, and running one again."""

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from controlplane.db.usage.models import JobRecord
from controlplane.selectors.scope import UNSET
from controlplane.selectors.workloads.records import get_past_job, list_past_jobs, lives_of, past_facets
from controlplane.services.errors import WrongState
from controlplane.services.workloads import reruns
from dashboard.forms.filters import PastJobFilters
from dashboard.forms.reruns import RerunForm
from dashboard.pages import PAGE_SIZE, PageRequest, is_poll, or_404, posted, posted_uid, render_live, render_page


@require_safe
def past_job_list(request: PageRequest) -> HttpResponse:
    actor, filters = request.user, PastJobFilters(request.GET)
    chosen = {name: filters.value(name) for name in ("tenant", "namespace", "user", "state")}
    records = list_past_jobs(actor=actor, search=filters.value("q"), **chosen)
    if not is_poll(request):
        facets, mine = past_facets(actor=actor), actor.workload_name
        filters.offer("tenant", facets["tenant"])
        filters.offer("namespace", facets["namespace"])
        others = (each for each in facets["user"] if each != mine)
        filters.offer("user", [(mine, f"{mine} (you)"), *others, (UNSET, "No user")])
    page = Paginator(records.none() if filters.errors else records, PAGE_SIZE).get_page(request.GET.get("page"))
    context = {"filters": filters, "page": page, "lives": lives_of(actor=actor, records=list(page))}
    return render_live(request, "jobs/past_list.html", "jobs/past_table.html", context)


@require_safe
@or_404
def past_job(request: PageRequest, uid: str) -> HttpResponse:
    return render_record(request, get_past_job(actor=request.user, uid=uid))


def render_record(request: PageRequest, record: JobRecord) -> HttpResponse:
    (life,) = lives_of(actor=request.user, records=[record])
    return render_live(
        request, "jobs/job.html", "jobs/record.html", {"name": record.title, "job": record, "life": life}
    )


@or_404
def rerun_job(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, uid = request.user, posted_uid(request) or request.GET.get("uid", "")
    try:
        source = reruns.job_to_rerun(actor=actor, namespace=namespace, name=name, uid=uid)
    except WrongState as error:
        messages.error(request, str(error))
        return redirect("job", namespace, name)
    form = RerunForm(posted(request), initial={"name": reruns.free_name(actor=actor, source=source)})
    if form.is_valid():
        with form.showing_refusal():
            made = reruns.rerun_job(
                actor=actor, namespace=namespace, name=name, uid=source.uid, new_name=form.cleaned_data["name"]
            )
            messages.success(request, f"Job {made.row.name} is submitted to queue {made.row.queue}.")
            return redirect("job", made.row.namespace, made.row.name)
    manifest = reruns.manifest_again(source, form["name"].value() or "")
    return render_page(request, "jobs/rerun.html", {"job": source, "form": form, "manifest": manifest})
