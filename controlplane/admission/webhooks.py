"""The WSGI application that answers the API server's AdmissionReviews."""

import base64
from collections.abc import Iterable
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from controlplane.admission.guards.policies import GUARDS
from controlplane.admission.review import Admission, Operation
from controlplane.cluster.port import ClusterError, Refused
from scheduler.manifests.kinds import find_kind
from scheduler.manifests.meta import Json, Part

MUTATE_PATH, VALIDATE_PATH = "/mutate", "/validate"
PODS_PATH = "/pods"
#: Each refuses all that it is sent. Its registration says what that is.
_REFUSALS = {f"/{guard.name}": guard.message for guard in GUARDS}
#: An update carries two objects, and the API server takes none over 3 MiB.
MAX_BODY_BYTES = 7 * 2**20


class _KindName(Part, frozen=True):
    group: str
    version: str
    kind: str


class _Request(Part, frozen=True):
    uid: str
    kind: _KindName
    operation: Operation
    object: Json | None = None
    old_object: Json | None = None
    dry_run: bool = False


class _Review(Part, frozen=True):
    request: _Request


class Webhooks:
    def __init__(self, admission: Admission) -> None:
        self._admission = admission

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, answer = self._answer(environ)
        body = msgspec.json.encode(answer)
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        start_response(f"{status.value} {status.phrase}", headers)
        return [body]

    def _answer(self, environ: WSGIEnvironment) -> tuple[HTTPStatus, Json]:
        # The registered URL may have a path of its own before these.
        path = "/" + environ["PATH_INFO"].rpartition("/")[2]
        if environ["REQUEST_METHOD"] != "POST" or path not in (MUTATE_PATH, VALIDATE_PATH, PODS_PATH, *_REFUSALS):
            return HTTPStatus.NOT_FOUND, {"message": f"POST an AdmissionReview to {MUTATE_PATH} or {VALIDATE_PATH}"}
        try:
            request = msgspec.json.decode(environ["wsgi.input"].read(), type=_Review).request
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, {"message": f"This is not an AdmissionReview: {error}"}

        response: Json = {"uid": request.uid, "allowed": True}
        kind = find_kind(f"{request.kind.group}/{request.kind.version}", request.kind.kind)
        try:
            if path in _REFUSALS:
                raise Refused(403, _REFUSALS[path])
            if path == PODS_PATH:
                self._admission.pods.review(request.kind.kind, request.object or {}, dry_run=request.dry_run)
            elif path == MUTATE_PATH:
                if kind and request.object:
                    defaulted = self._admission.defaulted(kind, request.object, request.old_object)
                    response |= _patch(request.object, defaulted)
            elif kind:
                self._admission.review(kind, request.operation, request.object, request.old_object)
        except Refused as refusal:
            response |= {"allowed": False, "status": {"code": HTTPStatus.BAD_REQUEST.value, "message": str(refusal)}}
        except ClusterError as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, {"message": f"Cannot read the cluster: {error}"}
        return HTTPStatus.OK, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}


def _patch(document: Json, defaulted: Json) -> Json:
    steps = [
        {"op": "add", "path": f"/{part}", "value": value}
        for part, value in defaulted.items()
        if value != document.get(part)
    ]
    return {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(steps)).decode()} if steps else {}
