"""The routes under `/api/`."""

from django.urls import include, path, re_path

from controlplane.web.api import namespace_queues
from controlplane.web.api.billing.fairshare import FairshareViewSet
from controlplane.web.api.billing.prices import PriceViewSet
from controlplane.web.api.billing.usage import UsageViewSet
from controlplane.web.api.differences import DifferenceViewSet
from controlplane.web.api.errors import unknown_route
from controlplane.web.api.hypernodes import HyperNodeViewSet
from controlplane.web.api.nodes import NodeViewSet
from controlplane.web.api.nodes import actions as node_actions
from controlplane.web.api.queues import QueueViewSet
from controlplane.web.api.schema_view import SchemaView
from controlplane.web.api.tenancy import tenant_urls
from controlplane.web.api.time import reservation_requests, reservations
from controlplane.web.api.time.timetable import TimetableViewSet
from controlplane.web.api.workloads import drains
from controlplane.web.api.workloads.job_queues import JobQueueViewSet
from controlplane.web.api.workloads.jobs import (
    CancelViewSet,
    ExtensionViewSet,
    JobUserViewSet,
    JobViewSet,
    PodViewSet,
    RerunViewSet,
)
from controlplane.web.api.workloads.logs import LogViewSet
from controlplane.web.api.workloads.past_jobs import PastJobViewSet
from controlplane.web.api.workloads.simple_jobs import SimpleJobViewSet
from controlplane.web.api.workloads.what_if import WhatIfViewSet
from controlplane.web.api.workloads.why import WhyViewSet

app_name = "api"

_queue = QueueViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})
_price = PriceViewSet.as_view({"get": "retrieve", "patch": "partial_update", "delete": "destroy"})

urlpatterns = [
    path("schema/", SchemaView.as_view(), name="schema"),
    path("v1/queues/", QueueViewSet.as_view({"get": "list", "post": "create"}), name="queues"),
    path("v1/queues/<name>/", _queue, name="queue"),
    path("v1/queues/<name>/close/", QueueViewSet.as_view({"post": "close"}), name="queue-close"),
    path("v1/queues/<name>/open/", QueueViewSet.as_view({"post": "open"}), name="queue-open"),
    path("v1/namespace-queues/", include(namespace_queues.urlpatterns)),
    path("v1/job-queues/", JobQueueViewSet.as_view({"get": "list"}), name="job-queues"),
    path("v1/jobs/", JobViewSet.as_view({"get": "list", "post": "create"}), name="jobs"),
    path("v1/jobs/by-user/", JobUserViewSet.as_view({"get": "list"}), name="jobs-by-user"),
    path("v1/jobs/cancel/", CancelViewSet.as_view({"post": "cancel"}), name="jobs-cancel"),
    path("v1/jobs/<namespace>/<name>/", JobViewSet.as_view({"get": "retrieve", "delete": "destroy"}), name="job"),
    path("v1/jobs/<namespace>/<name>/suspend/", JobViewSet.as_view({"post": "suspend"}), name="job-suspend"),
    path("v1/jobs/<namespace>/<name>/resume/", JobViewSet.as_view({"post": "resume"}), name="job-resume"),
    path("v1/jobs/<namespace>/<name>/extend/", ExtensionViewSet.as_view({"post": "extend"}), name="job-extend"),
    path("v1/jobs/<namespace>/<name>/pods/", PodViewSet.as_view({"get": "list"}), name="job-pods"),
    path("v1/jobs/<namespace>/<name>/logs/", LogViewSet.as_view({"get": "retrieve"}), name="job-logs"),
    path("v1/jobs/<namespace>/<name>/why/", WhyViewSet.as_view({"get": "retrieve"}), name="job-why"),
    path("v1/jobs/<namespace>/<name>/remedies/", WhyViewSet.as_view({"post": "apply"}), name="job-remedies"),
    path("v1/jobs/<namespace>/<name>/rerun/", RerunViewSet.as_view({"post": "rerun"}), name="job-rerun"),
    path("v1/past-jobs/", PastJobViewSet.as_view({"get": "list"}), name="past-jobs"),
    path("v1/past-jobs/<uid>/", PastJobViewSet.as_view({"get": "retrieve"}), name="past-job"),
    path("v1/simple-jobs/", SimpleJobViewSet.as_view({"post": "create"}), name="simple-jobs"),
    path("v1/what-if/", WhatIfViewSet.as_view({"post": "create"}), name="what-if"),
    path("v1/timetable/", TimetableViewSet.as_view({"get": "list"}), name="timetable"),
    path("v1/nodes/", NodeViewSet.as_view({"get": "list"}), name="nodes"),
    path("v1/nodes/<name>/", NodeViewSet.as_view({"get": "retrieve"}), name="node"),
    path("v1/nodes/<name>/", include(node_actions)),
    path("v1/drains/", include(drains.urlpatterns)),
    path("v1/hypernodes/", HyperNodeViewSet.as_view({"get": "list"}), name="hypernodes"),
    path("v1/hypernodes/<name>/", HyperNodeViewSet.as_view({"get": "retrieve"}), name="hypernode"),
    path("v1/reservations/", include(reservations.urlpatterns)),
    path("v1/reservation-requests/", include(reservation_requests.urlpatterns)),
    path("v1/differences/", DifferenceViewSet.as_view({"get": "list"}), name="differences"),
    path("v1/fairshare/", FairshareViewSet.as_view({"get": "list"}), name="fairshare"),
    path("v1/usage/", UsageViewSet.as_view({"get": "list"}), name="usage"),
    path("v1/usage/csv/", UsageViewSet.as_view({"get": "csv"}), name="usage-csv"),
    path("v1/usage/runs/", UsageViewSet.as_view({"get": "runs"}), name="usage-runs"),
    path("v1/usage/waits/", UsageViewSet.as_view({"get": "waits"}), name="usage-waits"),
    path("v1/prices/", PriceViewSet.as_view({"get": "list", "post": "create"}), name="prices"),
    path("v1/prices/<int:id>/", _price, name="price"),
    *tenant_urls.urlpatterns,
    re_path("", unknown_route),
]
