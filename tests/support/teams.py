"""The cast's tenants with their Queues in the cluster and the mirror."""

import pytest

from controlplane.admission import Admission
from controlplane.services.sharing import queue_store
from scheduler.manifests.kinds import NAMESPACE, QUEUE
from scheduler.manifests.names import GPU, TENANT


@pytest.fixture
def teams(cast, cluster):
    """Each has 8 GPUs guaranteed, 16 deserved and 32 at most. The cluster admits as it would for kubectl."""
    cluster.admission = Admission(cluster, None).review
    amounts = {"guarantee": {"resource": {GPU: "8"}}, "deserved": {GPU: "16"}, "capability": {GPU: "32"}}
    for name in ("vision", "speech"):
        cluster.create(NAMESPACE, {"metadata": {"name": name}})
        metadata = {"name": name, "labels": {TENANT: name}}
        queue_store.mirror(
            cluster.create(QUEUE, {"metadata": metadata, "spec": amounts | {"allowedNamespaces": [name]}})
        )
    return cast
