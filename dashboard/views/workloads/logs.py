"""What one container of a job writes, as it writes it."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from controlplane.db.mirror.models import Pod
from controlplane.selectors.workloads.jobs import get_job
from controlplane.selectors.workloads.logs import DEFAULT_TAIL, MOST_TAIL, JobLog, job_log
from dashboard.pages import PageRequest, or_404, render_live
from dashboard.panels.logs import readable


@require_safe
@never_cache
@or_404
def job_logs(request: PageRequest, namespace: str, name: str) -> HttpResponse:
    actor, asked = request.user, request.GET
    job = get_job(actor=actor, namespace=namespace, name=name, kind=asked.get("kind", ""))
    pod, container, previous = asked.get("pod", ""), asked.get("container", ""), "previous" in asked
    tail = MOST_TAIL if "download" in asked else DEFAULT_TAIL
    try:
        log = job_log(actor=actor, job=job, pod=pod, container=container, tail=tail, previous=previous)
    except Pod.DoesNotExist as error:
        log = JobLog(notice=str(error))
    if "download" in asked:
        disposition = content_disposition_header(True, f"{log.pod or name}.log") or ""
        return HttpResponse(log.text, "text/plain; charset=utf-8", headers={"Content-Disposition": disposition})
    context = {"job": job, "log": log, "text": readable(log.text), "previous": previous, "tail": tail}
    return render_live(request, "logs/page.html", "logs/live.html", context)
