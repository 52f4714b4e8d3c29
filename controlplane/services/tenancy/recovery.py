"""Finishes a restore in the cluster: the backup's queues that are missing there, with their tenants' namespaces."""

import logging
import threading

from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import Error, connection

from controlplane.cluster.connection import current_cluster
from controlplane.cluster.port import Cluster, ClusterError
from controlplane.db.tenants.models import Quota, RestoredQueue, Tenant
from controlplane.services.errors import StaleEdit
from controlplane.services.sharing import queue_store
from controlplane.services.tenancy import provisioning
from controlplane.services.tenancy.tenant_manifests import Terms, bound_queue, marked_default, owner_of, stand_in_name

log = logging.getLogger(__name__)

RETRY_S = 5.0


def recover_in_background(stopping: threading.Event) -> None:
    """For a process that has the web role's rights. It tries until all is done."""

    def run() -> None:
        said: list[str] = []
        while not stopping.is_set():
            try:
                problems = recover_queues(current_cluster())
            except Error as error:
                log.debug("Cannot look for restored queues yet: %s", error)
            else:
                if not problems:
                    return
                for problem in set(problems) - set(said):
                    log.warning("%s", problem)
                said = problems
            finally:
                connection.close()
            stopping.wait(RETRY_S)

    if not settings.OBSERVE:
        threading.Thread(target=run, name="recovery", daemon=True).start()


def recover_queues(cluster: Cluster) -> list[str]:
    """Returns why some must wait. A queue that the cluster has is left as it is."""
    while True:
        rows, problems = list(RestoredQueue.objects.order_by("key")), []
        for row in rows:
            try:
                _put_back(cluster, row)
            except (ClusterError, ValidationError) as error:
                problems.append(f"The queue {row.key} from the backup cannot be made yet: {error}")
            else:
                row.delete()
        # A child is refused until its parent is there.
        if len(problems) in (0, len(rows)):
            return problems + _confine_tenants_without_quota(cluster)


def _confine_tenants_without_quota(cluster: Cluster) -> list[str]:
    problems = []
    for tenant in Tenant.objects.filter(quotas=None):
        try:
            if not queue_store.find(cluster, stand_in_name(tenant.name)):
                terms = Terms.of(tenant)
                provisioning.check_namespaces(cluster, terms.tenant, terms.namespaces)
                provisioning.put_stand_in(cluster, terms)
        except (ClusterError, ValidationError, StaleEdit) as error:
            problems.append(f"The tenant {tenant.name} has no quota, and cannot be confined yet: {error}")
    return problems


def _put_back(cluster: Cluster, row: RestoredQueue) -> None:
    manifest, (namespace, _, name) = row.manifest, row.key.rpartition("/")
    if queue_store.find(cluster, name, namespace):
        return
    if quota := Quota.objects.filter(name=row.key).first():
        terms = Terms.of(quota.tenant)
        provisioning.check_namespaces(cluster, terms.tenant, terms.namespaces)
        provisioning.apply_access(cluster, terms)
        manifest = marked_default(bound_queue(manifest, terms), quota.is_default)
    elif (owner := owner_of(manifest)) and not Tenant.objects.filter(name=owner).exists():
        return
    queue_store.create(cluster, manifest, for_tenant=bool(quota))
