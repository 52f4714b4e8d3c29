import pytest

from scheduler.manifests.amounts import pod_request
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.pod import PodSpec
from scheduler.manifests.meta import ManifestError


def container(cpu, **fields):
    return {"resources": {"requests": {"cpu": cpu}}, **fields}


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cpus"),
    [
        pytest.param({"containers": [container(1), container(2)]}, 3, id="containers add up"),
        pytest.param({"containers": [container(1)], "initContainers": [container(4), container(3)]}, 4, id="init"),
        pytest.param(
            {"containers": [container(1)], "initContainers": [sidecar(2), container(4)]}, 6, id="sidecar first"
        ),
        pytest.param(
            {"containers": [container(3)], "initContainers": [container(4), sidecar(2)]}, 5, id="sidecar last"
        ),
        pytest.param({"containers": [container(1)], "overhead": {"cpu": 1}}, 2, id="overhead"),
        pytest.param({"containers": [{"resources": {"limits": {"cpu": 2}}}]}, 2, id="a limit stands in"),
        pytest.param({"containers": [container(1)], "resources": {"requests": {"cpu": 5}}}, 5, id="pod level"),
        pytest.param({"containers": [container(1)], "resources": {"limits": {"cpu": 5}}}, 1, id="pod-level limit"),
        pytest.param({"containers": [{}], "resources": {"limits": {"cpu": 5}}}, 5, id="pod-level limit alone"),
    ],
)
def test_a_pods_request_follows_kubernetes(spec, cpus):
    assert pod_request(convert(spec, PodSpec)) == {"cpu": cpus * 1000}


def test_a_bad_request_names_its_field():
    with pytest.raises(ManifestError, match=r"spec.containers\[1\].resources.requests.cpu: 'two'"):
        pod_request(convert({"containers": [container(1), container("two")]}, PodSpec))
