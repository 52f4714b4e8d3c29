"""Every error as `{"code", "detail", "fields"}`."""

import logging
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.core import exceptions as django
from django.db import InterfaceError, OperationalError
from django.http import Http404, HttpRequest, HttpResponse, HttpResponsePermanentRedirect, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from rest_framework import exceptions
from rest_framework.response import Response
from rest_framework.serializers import as_serializer_error

from controlplane.offline.answer import NoAnswer
from controlplane.services.errors import ClusterDown, Effect, StaleEdit, Unconfirmed, WrongState
from controlplane.services.prices import Repricing
from controlplane.services.sharing.previews import Preview
from controlplane.web.api.tenancy.previews import PreviewSerializer

log = logging.getLogger(__name__)

_STATUS_AND_CODE: dict[type[Exception], tuple[int, str]] = {
    django.SuspiciousOperation: (400, "bad_request"),
    django.BadRequest: (400, "bad_request"),
    django.PermissionDenied: (403, "permission_denied"),
    django.ObjectDoesNotExist: (404, "not_found"),
    Http404: (404, "not_found"),
    StaleEdit: (409, "stale_edit"),
    WrongState: (409, "wrong_state"),
    ClusterDown: (503, "cluster_unavailable"),
}


def handle_exception(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, django.ValidationError | exceptions.ValidationError):
        return Response(_invalid(error), 400)
    if isinstance(error, exceptions.APIException):
        challenge = getattr(error, "auth_header", None)
        headers = {"WWW-Authenticate": challenge} if challenge else {}
        if wait := getattr(error, "wait", None):
            headers["Retry-After"] = str(wait)
        return Response(_body(error.default_code, str(error.detail)), error.status_code, headers=headers)
    if isinstance(error, OperationalError | InterfaceError):
        log.warning("The database failed a request: %s", error)
        return Response(_body("database_unavailable", "The database is unavailable. Try again shortly."), 503)
    if isinstance(error, Unconfirmed):
        advice = f"{error} To go ahead, send it again with ?confirm={error.preview.confirmation}"
        return Response(_body("unconfirmed", advice) | {"preview": _preview(error.preview)}, 409)
    if isinstance(error, NoAnswer):
        return Response(_body("no_answer", str(error)), 503, headers={"Retry-After": "5"})
    for kind, (status, code) in _STATUS_AND_CODE.items():
        if isinstance(error, kind):
            return Response(_body(code, str(error) or "Not found."), status)
    return None


@csrf_exempt
@login_not_required
def unknown_route(request: HttpRequest) -> HttpResponse:
    if not request.path.endswith("/"):
        # With Django's own 301, clients would turn a POST into a GET.
        return HttpResponsePermanentRedirect(request.get_full_path(force_append_slash=True), preserve_request=True)
    return JsonResponse(_body("not_found", "There is no such route. /api/schema/ lists them all."), status=404)


def _preview(effect: Effect) -> Mapping[str, Any]:
    if isinstance(effect, Preview):
        return PreviewSerializer(effect).data
    if isinstance(effect, Repricing):
        costs = [
            {"tenant": each.tenant, "before": _cost(each.before), "after": _cost(each.after)} for each in effect.changes
        ]
        return {"costs": costs, "confirm": effect.confirmation}
    return {"confirm": effect.confirmation}


def _cost(cost: Decimal | None) -> str | None:
    return None if cost is None else str(cost)


def _invalid(error: django.ValidationError | exceptions.ValidationError) -> dict[str, Any]:
    found: Any
    if isinstance(error, django.ValidationError):
        found = error.message_dict if hasattr(error, "error_dict") else {django.NON_FIELD_ERRORS: error.messages}
    else:
        found = as_serializer_error(error)
    fields = dict(_by_path(found))
    general = fields.pop(django.NON_FIELD_ERRORS, []) + fields.pop("non_field_errors", [])
    lines = general + [f"{field}: {message}" for field, messages in fields.items() for message in messages]
    return _body("invalid", " ".join(lines), fields)


def _by_path(found: Any, path: str = "") -> Iterator[tuple[str, list[str]]]:
    """A nested field's messages come under a path such as `quota.capability` or `namespaces[0]`."""
    if not isinstance(found, dict):
        yield path, [str(each) for each in found]
        return
    for key, inner in found.items():
        step = f"[{key}]" if isinstance(key, int) else "" if key == "non_field_errors" else f".{key}"
        yield from _by_path(inner, path + step if path else key)


def _body(code: str, detail: str, fields: dict[str, list[str]] | None = None) -> dict[str, Any]:
    return {"code": code, "detail": detail, "fields": fields or {}}
