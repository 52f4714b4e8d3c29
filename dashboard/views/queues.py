"""The tree of queues, and the forms that change them. With a `namespace`, a view is about a NamespaceQueue."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.http import Http404, HttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import patch_vary_headers
from django.views.decorators.http import require_POST, require_safe

from controlplane.db.accounts.models import User
from controlplane.db.mirror.models import Queue
from controlplane.db.tenants.models import MemberRole, TenantNamespace
from controlplane.selectors.scope import namespaces_of, visible
from controlplane.selectors.sharing.queue_room import parent_room, possible_parents
from controlplane.selectors.sharing.queues import get_queue
from controlplane.selectors.tenants import list_quotas
from controlplane.selectors.workloads.queueing import list_job_queues
from controlplane.services.errors import ClusterDown, StaleEdit, Unconfirmed, WrongState
from controlplane.services.permissions import require_admin, require_tenant_owner
from controlplane.services.sharing import namespace_queues, queues
from dashboard.forms.filters import QueueFilters
from dashboard.forms.queues import BaseQueueForm, NamespaceQueueForm, QueueForm
from dashboard.pages import (
    PageRequest,
    announce_command,
    announcing_refusal,
    is_poll,
    or_404,
    posted,
    render_live,
    render_page,
)
from dashboard.panels.queue_tree import queue_tree, queue_url
from dashboard.panels.queue_use import use_of
from dashboard.panels.what_if import asking_first, confirmed, is_trial, try_form
from scheduler.manifests.dns import is_dns_label
from scheduler.manifests.meta import object_key
from scheduler.manifests.names import ROOT_QUEUE


@require_safe
def queue_list(request: PageRequest) -> HttpResponse:
    filters = QueueFilters(request.GET)
    tree = queue_tree(request.user, filters.value("resource"))
    filters.offer("resource", tree.choices[1:], blank=tree.choices[0][1])
    context = {"filters": filters, "tree": tree, "job_queues": list_job_queues(actor=request.user)}
    return render_live(request, "queues/page.html", "queues/live.html", context)


@require_safe
@or_404
def queue_use(request: PageRequest, name: str, namespace: str = "") -> HttpResponse:
    queue = get_queue(actor=request.user, namespace=namespace, name=name)
    return render_live(request, "queues/queue.html", "queues/use.html", {"use": use_of(request.user, queue)})


def new_queue(request: PageRequest) -> HttpResponse:
    require_admin(request.user, "change queues")
    return _form_page(request, QueueForm(posted(request), queue=None))


def new_namespace_queue(request: PageRequest) -> HttpResponse:
    actor, form = request.user, NamespaceQueueForm(posted(request), queue=None)
    asked = request.GET.get("namespace", "")
    if actor.is_admin:
        form.initial["namespace"] = asked or visible(TenantNamespace, actor).values_list("name", flat=True).first()
    elif owned := namespaces_of(actor, role=MemberRole.OWNER):
        form.initial["namespace"] = asked if asked in owned else owned[0]
        form.fields["namespace"].widget = forms.Select(choices=[(name, name) for name in owned])
    else:
        raise PermissionDenied("Only an admin or the owner of a tenant can make a NamespaceQueue.")
    return _form_page(request, form)


def edit_queue(request: PageRequest, name: str, namespace: str = "") -> HttpResponse:
    _require_editor(request.user, namespace)
    queue = _find(request.user, namespace, name)
    if not queue and request.method != "POST":
        raise Http404
    form = (NamespaceQueueForm if namespace else QueueForm)(posted(request), queue=queue)
    return _form_page(request, form, deleted="" if queue else object_key(namespace, name))


@asking_first("Delete queue", "seen_version")
def delete_queue(request: PageRequest, name: str, namespace: str = "") -> HttpResponse:
    actor, errors = request.user, []
    _require_editor(actor, namespace)
    if request.method == "POST":
        seen = request.POST.get("seen_version")
        try:
            delete = (
                partial(namespace_queues.delete_namespace_queue, namespace=namespace)
                if namespace
                else queues.delete_queue
            )
            confirmed(request, lambda: delete(actor=actor, name=name, seen_version=seen))
        except ValidationError as error:
            errors = error.messages
        except (ClusterDown, StaleEdit, WrongState) as error:
            errors = [str(error)]
        except Queue.DoesNotExist:
            raise Http404 from None
        else:
            messages.success(request, f"Queue {object_key(namespace, name)} is deleted.")
            return redirect("queues")
    if not (queue := _find(actor, namespace, name)):
        raise Http404
    return render_page(request, "queues/delete.html", {"queue": queue, "urls": _urls(queue), "errors": errors})


@require_POST
@asking_first("Close queue")
def close_queue(request: PageRequest, name: str, namespace: str = "") -> HttpResponse:
    with announcing_refusal(request):
        if namespace:
            confirmed(
                request,
                lambda: namespace_queues.close_namespace_queue(actor=request.user, namespace=namespace, name=name),
            )
        done = bool(namespace) or confirmed(request, lambda: queues.close_queue(actor=request.user, name=name)).done
        announce_command(request, done, f"Queue {object_key(namespace, name)}", "closed to new work")
    return redirect("queues")


@require_POST
@asking_first("Open queue")
def open_queue(request: PageRequest, name: str, namespace: str = "") -> HttpResponse:
    with announcing_refusal(request):
        if namespace:
            confirmed(
                request,
                lambda: namespace_queues.open_namespace_queue(actor=request.user, namespace=namespace, name=name),
            )
        done = bool(namespace) or confirmed(request, lambda: queues.open_queue(actor=request.user, name=name)).done
        announce_command(request, done, f"Queue {object_key(namespace, name)}", "open")
    return redirect("queues")


def _form_page(request: PageRequest, form: BaseQueueForm, deleted: str = "") -> HttpResponse:
    """Saves the form or shows it. Choosing another parent asks for the part that shows that parent's room."""
    actor, queue = request.user, form.queue
    if is_trial(request):
        return try_form(request, form, partial(_save, actor, form))
    context: dict[str, Any] = {"deleted": deleted}
    if not deleted and form.is_valid():
        try:
            saved = confirmed(request, partial(_save, actor, form))
        except Unconfirmed as error:
            form.unconfirmed = error
        except ValidationError as error:
            form.refuse(error)
        except (ClusterDown, Queue.DoesNotExist) as error:
            form.add_error(None, str(error))
        except StaleEdit as error:
            if queue and (newer := _find(actor, queue.namespace, queue.name)):
                form, changes = form.merged_with(newer)
                context |= {"conflict": True, "changes": changes}
            else:
                form.add_error(None, str(error))
        else:
            messages.success(request, f"Queue {saved.key} is {'saved' if queue else 'created'}.")
            return redirect("queues")
    context |= _placement(request, form) | {"form": form, "queue": form.queue, "urls": queue and _urls(queue)}
    if queue and isinstance(form, QueueForm) and (quota := list_quotas(actor=actor).filter(name=queue.key).first()):
        form.leave_namespaces_to(quota.tenant.name)
        context["quota"] = quota
    if is_poll(request):
        response = render(request, "queues/placement.html", context)
    else:
        response = render_page(request, "queues/form.html", context)
    patch_vary_headers(response, ["HX-Request-Type"])
    return response


def _save(actor: User, form: BaseQueueForm) -> Queue:
    data = form.cleaned_data
    given = {"actor": actor, "name": data["name"], "settings": form.settings()}
    if form.queue:
        given["seen_version"] = data["seen_version"]
    if "namespace" not in data:
        return queues.update_queue(**given) if form.queue else queues.create_queue(**given)
    given["namespace"] = data["namespace"]
    if form.queue:
        return namespace_queues.update_namespace_queue(**given)
    return namespace_queues.create_namespace_queue(**given)


def _placement(request: PageRequest, form: BaseQueueForm) -> dict[str, Any]:
    """Offers the parents that the queue can have, and gives the chosen one's room."""
    actor, queue, namespaced = request.user, form.queue, "namespace" in form.fields
    namespace = str(form["namespace"].value() or "").strip() if namespaced else ""
    usable = not namespaced or is_dns_label(namespace)
    found = possible_parents(actor=actor, namespace=namespace, child=queue) if usable else []
    parents = {each.as_parent if namespaced else each.name: each for each in found}
    if (asked := request.GET.get("parent")) in parents:
        form.initial["parent"] = asked
    elif not queue:
        form.initial["parent"] = next(iter(parents), "") if namespaced else ROOT_QUEUE * (ROOT_QUEUE in parents)
    chosen = form["parent"].value() or ""
    none = [] if parents and chosen and (namespaced or ROOT_QUEUE in parents) else [("", "None")]
    form.offer("parent", [*none, *((name, name) for name in parents)])
    # `cluster/default` stands for the tenant's own default queue.
    kept = (each for each in found if queue and chosen == queue.named_parent and each.key == queue.parent)
    parent = parents.get(chosen) or next(kept, None)
    room = parent_room(actor=actor, parent=parent, namespaced=namespaced, child=queue) if parent else []
    return {"namespaced": namespaced, "parent": parent, "room": room}


def _require_editor(actor: User, namespace: str) -> None:
    if namespace:
        require_tenant_owner(actor, namespace)
    else:
        require_admin(actor, "change queues")


def _urls(queue: Queue) -> dict[str, str]:
    return {action: queue_url(action, queue) for action in ("edit", "delete", "close", "open")}


def _find(actor: User, namespace: str, name: str) -> Queue | None:
    try:
        return get_queue(actor=actor, namespace=namespace, name=name)
    except Queue.DoesNotExist:
        return None
