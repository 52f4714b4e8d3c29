"""`/api/v1/job-queues/`."""

from rest_framework import serializers
from rest_framework.request import Request
from rest_framework.response import Response

from controlplane.db.mirror.models import JobQueue
from controlplane.selectors.workloads.queueing import list_job_queues
from controlplane.web.api.base import Filters, Resource
from controlplane.web.fields import ApiAmountsField


class JobQueueSerializer(serializers.ModelSerializer[JobQueue]):
    reference = serializers.CharField(help_text="The `queue` of its jobs.")
    namespaces = serializers.ListField(child=serializers.CharField(), help_text="Those whose jobs it takes.")
    min = ApiAmountsField()
    max = ApiAmountsField()
    limit = ApiAmountsField(help_text="`max` times the oversell rate.")
    used = ApiAmountsField()
    pending = ApiAmountsField()

    class Meta:
        model = JobQueue
        fields = (
            *("namespace", "name", "reference", "uid", "created_at", "source", "namespaces", "policy", "priority"),
            *("min", "max", "limit", "used", "pending", "waiting"),
        )


class JobQueueViewSet(Resource[JobQueue]):
    queryset = JobQueue.objects.none()
    serializer_class = JobQueueSerializer

    def list(self, request: Request) -> Response:
        """Lists the queues in which suspended jobs wait for an ElasticQuotaTree, an ElasticQuota or a ResourceQuota."""
        Filters.read(request.query_params)
        return self.page_of(list_job_queues(actor=self.actor))
