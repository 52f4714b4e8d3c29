"""The WSGI application that answers the API server's AdmissionReviews."""

import base64
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec
from msgspec.structs import replace

from controlplane.admission.guards.pod_quota import goes_around
from controlplane.admission.guards.policies import GUARDS
from controlplane.admission.review import Admission, Operation
from controlplane.admission.tls.callers import PASS, Callers
from controlplane.admission.users.stamps import meta_of
from controlplane.cluster.port import ClusterError, Refused
from scheduler.manifests.codec import read
from scheduler.manifests.kinds import POD, find_kind
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, ManifestError, Part
from scheduler.manifests.names import USER
from scheduler.workloads.inheritance import with_user
from scheduler.workloads.templates import model_request_problems

MUTATE_PATH, VALIDATE_PATH = "/mutate", "/validate"
PODS_PATH, CONFINED_PATH, PASSES_PATH = "/pods", "/confined-jobs", "/passes"
#: The API server tells the two apart, since only it knows what the writer may do.
USERS_PATH, OWNED_PATH = "/user", "/owners-user"
#: Takes off the user that a controller has copied from somewhere.
COPIED_PATH = "/copied-user"
#: Each refuses all that it is sent. Its registration says what that is.
_REFUSALS = {f"/{guard.name}": guard.message for guard in GUARDS}
#: These read nothing of the cluster, or else ask for a pass.
_OPEN_PATHS = (PODS_PATH, CONFINED_PATH, COPIED_PATH, *_REFUSALS)
_PATHS = (MUTATE_PATH, VALIDATE_PATH, PASSES_PATH, USERS_PATH, OWNED_PATH, *_OPEN_PATHS)
#: An update carries two objects, and the API server takes none over 3 MiB.
MAX_BODY_BYTES = 7 * 2**20


class _KindName(Part, frozen=True):
    group: str
    version: str
    kind: str


class _Writer(Part, frozen=True):
    username: str = ""


class _Request(Part, frozen=True):
    uid: str
    kind: _KindName
    operation: Operation
    object: Json | None = None
    old_object: Json | None = None
    dry_run: bool = False
    namespace: str = ""
    user_info: _Writer = _Writer()


class _Review(Part, frozen=True):
    request: _Request


class Webhooks:
    def __init__(self, admission: Admission, callers: Callers) -> None:
        self._admission, self._callers = admission, callers

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, answer = self._answer(environ)
        body = msgspec.json.encode(answer)
        headers = [("Content-Type", "application/json"), ("Content-Length", str(len(body)))]
        start_response(f"{status.value} {status.phrase}", headers)
        return [body]

    def _answer(self, environ: WSGIEnvironment) -> tuple[HTTPStatus, Json]:
        # The registered URL may have a path of its own before these.
        before, _, last = environ["PATH_INFO"].rpartition("/")
        path, is_api_server = f"/{last}", self._callers.knows(before.rpartition("/")[2])
        if environ["REQUEST_METHOD"] != "POST" or path not in _PATHS:
            return HTTPStatus.NOT_FOUND, {"message": f"POST an AdmissionReview to {MUTATE_PATH} or {VALIDATE_PATH}"}
        try:
            request = msgspec.json.decode(environ["wsgi.input"].read(), type=_Review).request
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return HTTPStatus.BAD_REQUEST, {"message": f"This is not an AdmissionReview: {error}"}
        if not (is_api_server or path in _OPEN_PATHS):
            return HTTPStatus.FORBIDDEN, {"message": "Only the API server may call, at the URL that is registered"}

        response: Json = {"uid": request.uid, "allowed": True}
        kind = find_kind(f"{request.kind.group}/{request.kind.version}", request.kind.kind)
        try:
            if path in _REFUSALS:
                raise Refused(403, _REFUSALS[path])
            if path == PASSES_PATH:
                response |= self._give_pass(request)
            elif path == COPIED_PATH:
                response |= _annotating(with_user(meta_of(request.object or {}).annotations, ""))
            elif path == PODS_PATH:
                if not is_api_server:
                    self._require_pass(request)
                self._admission.pods.review(request.kind.kind, request.object or {}, dry_run=request.dry_run)
            elif path == CONFINED_PATH:
                self._admission.confine(request.object or {}, self._require_pass(request))
            elif path in (USERS_PATH, OWNED_PATH):
                response |= self._stamp(request, is_controller=path == OWNED_PATH)
            elif path == MUTATE_PATH:
                if kind and request.object:
                    defaulted = self._admission.defaulted(kind, request.object, request.old_object)
                    response |= _patch(request.object, defaulted)
            elif kind:
                self._admission.review(kind, request.operation, request.object, request.old_object)
                if warnings := self._admission.warnings(kind, request.object, request.old_object):
                    # The API server drops a warning that has a control character.
                    response["warnings"] = ["".join(filter(str.isprintable, each)) for each in warnings]
        except (Refused, ManifestError) as refusal:
            response |= {"allowed": False, "status": {"code": HTTPStatus.BAD_REQUEST.value, "message": str(refusal)}}
        except ClusterError as error:
            return HTTPStatus.SERVICE_UNAVAILABLE, {"message": f"Cannot read the cluster: {error}"}
        return HTTPStatus.OK, {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

    def _give_pass(self, request: _Request) -> Json:
        document = request.object or {}
        if request.kind.kind == POD.name and isinstance(pod := read(POD, document), Pod) and not goes_around(pod):
            return {}
        return _annotating({**meta_of(document).annotations, PASS: self._callers.pass_for(request.namespace)})

    def _require_pass(self, request: _Request) -> str:
        """Returns the namespace that it is for, of which alone the caller may be told."""
        meta = meta_of(request.object or {})
        if not self._callers.honours(meta.annotations.get(PASS, ""), meta.namespace):
            raise Refused(403, "The tenant's limits could not be checked just now; try again")
        return meta.namespace

    def _stamp(self, request: _Request, *, is_controller: bool) -> Json:
        """Touches only the object's own annotations. A change to its template would replace its pods."""
        document, stamps, writer = request.object or {}, self._admission.stamps, request.user_info.username
        meta = replace(meta_of(document), namespace=request.namespace)
        old = meta_of(request.old_object) if request.old_object else None
        user = stamps.user_of(meta, old, writer, is_controller=is_controller)
        if request.kind.kind == POD.name:
            stamps.require_own_group(meta, writer, user, is_controller=is_controller)
            if old is None and isinstance(pod := read(POD, document), Pod):
                for problem in model_request_problems(pod.spec, "spec"):
                    raise problem
        elif old is None and not (is_controller or request.kind.group.endswith("volcano.sh")):
            self._admission.review_workload(document, meta)
        if user == meta.annotations.get(USER, ""):
            return {}
        return _annotating(with_user(meta.annotations, user))


def _annotating(annotations: Mapping[str, str]) -> Json:
    return _patch_of([{"op": "add", "path": "/metadata/annotations", "value": annotations}])


def _patch(document: Json, defaulted: Json) -> Json:
    steps = [
        {"op": "add", "path": f"/{part}", "value": value}
        for part, value in defaulted.items()
        if value != document.get(part)
    ]
    return _patch_of(steps)


def _patch_of(steps: list[Json]) -> Json:
    return {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(steps)).decode()} if steps else {}
