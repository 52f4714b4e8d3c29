"""The tree of queues, and the forms that change them."""

from typing import Any

from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST, require_safe

from controlplane import selectors
from controlplane.mirror.models import Queue
from controlplane.services import queues as services
from controlplane.services.errors import ClusterDown, StaleEdit
from controlplane.services.writing import require_admin
from dashboard.filters import QueueFilters
from dashboard.pages import PageRequest, announce_command, announcing_refusal, posted, render_live, render_page
from dashboard.queue_forms import QueueForm, amount_rows
from dashboard.queue_tree import queue_rows, resources_of


@require_safe
def queue_list(request: PageRequest) -> HttpResponse:
    queues = list(selectors.list_queues(actor=request.user))
    filters = QueueFilters(request.GET)
    default, *others = resources_of(queues)
    filters.offer("resource", others, blank=default)
    resource = filters.value("resource") or default
    rows = queue_rows(queues, resource, selectors.queue_job_counts(actor=request.user))
    context = {"filters": filters, "resource": resource, "rows": rows, "nested": any(row.depth for row in rows)}
    return render_live(request, "queues/page.html", "queues/live.html", context)


def save_queue(request: PageRequest, name: str = "") -> HttpResponse:
    """Edits the queue, or without a name creates one."""
    actor = request.user
    require_admin(request.user, "change queues")
    queue = _find(request, name)
    if name and not queue and request.method != "POST":
        raise Http404
    form = QueueForm(posted(request), queue=queue, queues=list(selectors.list_queues(actor=actor)))
    context: dict[str, Any] = {"form": form, "queue": queue, "deleted": name if not queue else ""}
    context["shut"] = queue and queue.state in services.SHUT_STATES
    if form.is_valid() and not context["deleted"]:
        data = form.cleaned_data
        try:
            if queue:
                services.update_queue(
                    actor=actor, name=name, settings=form.settings(), seen_version=data["seen_version"]
                )
            else:
                services.create_queue(actor=actor, name=data["name"], settings=form.settings())
        except ValidationError as error:
            form.refuse(error)
        except (ClusterDown, Queue.DoesNotExist) as error:
            form.add_error(None, str(error))
        except StaleEdit:
            if newer := _find(request, name):
                form.rebase(newer)
                context |= {"newer": newer, "newer_amounts": amount_rows(newer)}
        else:
            messages.success(request, f"Queue {data['name']} is {'saved' if queue else 'created'}.")
            return redirect("queues")
    return render_page(request, "queues/form.html", context)


def delete_queue(request: PageRequest, name: str) -> HttpResponse:
    require_admin(request.user, "change queues")
    errors = []
    if request.method == "POST":
        try:
            services.delete_queue(actor=request.user, name=name, seen_version=request.POST.get("seen_version"))
        except ValidationError as error:
            errors = error.messages
        except (ClusterDown, StaleEdit) as error:
            errors = [str(error)]
        except Queue.DoesNotExist:
            raise Http404 from None
        else:
            messages.success(request, f"Queue {name} is deleted.")
            return redirect("queues")
    if not (queue := _find(request, name)):
        raise Http404
    return render_page(request, "queues/delete.html", {"queue": queue, "errors": errors})


@require_POST
def close_queue(request: PageRequest, name: str) -> HttpResponse:
    with announcing_refusal(request):
        sent = services.close_queue(actor=request.user, name=name)
        announce_command(request, sent.done, f"Queue {name}", "closed to new work")
    return redirect("queues")


@require_POST
def open_queue(request: PageRequest, name: str) -> HttpResponse:
    with announcing_refusal(request):
        sent = services.open_queue(actor=request.user, name=name)
        announce_command(request, sent.done, f"Queue {name}", "open")
    return redirect("queues")


def _find(request: PageRequest, name: str) -> Queue | None:
    try:
        return selectors.get_queue(actor=request.user, name=name)
    except Queue.DoesNotExist:
        return None
