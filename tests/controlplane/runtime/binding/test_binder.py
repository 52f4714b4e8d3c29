from queue import SimpleQueue

from controlplane.cluster.port import Conflict
from controlplane.runtime.binding.binder import Binder
from scheduler.manifests.kinds import POD
from scheduler.plan.plan import Binding, Eviction
from tests.support.workloads import add_gang, add_node, node_of


def send(cluster, move):
    """The error that ended the move, or None."""
    errors = SimpleQueue()
    binder = Binder(cluster, lambda _, error: errors.put(error))
    binder.start()
    binder.submit([move])
    binder.stop(grace=10)
    return errors.get_nowait()


def bound_pod(cluster):
    add_node(cluster, "n1")
    add_gang(cluster, "train")
    pod = ("default", "train-0", cluster.get(POD, "default", "train-0")["metadata"]["uid"])
    cluster.bind(*pod, "n1")
    return pod


def test_a_pod_that_someone_bound_elsewhere_is_a_failed_bind(sandbox):
    error = send(sandbox, Binding(*bound_pod(sandbox), "n2", "default/train"))

    assert isinstance(error, Conflict)
    assert node_of(sandbox, "train-0") == "n1"


def test_an_eviction_deletes_the_pod(sandbox):
    error = send(sandbox, Eviction(*bound_pod(sandbox), "n1", "default/train", "Preempted", "Needed elsewhere."))

    assert error is None
    assert sandbox.get(POD, "default", "train-0")["metadata"]["deletionTimestamp"]
