import pytest
import yaml

from controlplane.inputs.files import InputError
from controlplane.offline import manifest_files
from controlplane.offline.manifest_files import read_manifests
from controlplane.offline.proofreading import MAX_WARNINGS
from controlplane.offline.simulation import simulate
from scheduler.engine.config import default_config
from tests.support.builders import node
from tests.support.submissions import job_document, pod_document, pod_spec, queue_document, task

CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
SCRATCH = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": CLAIM}}}]
DEFAULT_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": "csi.example.com",
    "volumeBindingMode": "WaitForFirstConsumer",
}


@pytest.fixture
def read(tmp_path):
    def read(*documents):
        (tmp_path / "in.yaml").write_text(yaml.safe_dump_all(documents, sort_keys=False))
        return read_manifests([tmp_path / "in.yaml"])

    return read


def pod(*args, **fields):
    return {"apiVersion": "v1", "kind": "Pod", **pod_document(*args, **fields)}


def claim(**spec):
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"}, "spec": CLAIM | spec}


@pytest.mark.parametrize(
    ("document", "warning"),
    [
        (job_document(minAvailble=1), "Job default/train: spec.minAvailble: there is no such field; did you mean minA"),
        (job_document(task(spec=pod_spec({"limit": {}}))), "resources.limit: there is no such field; did you mean lim"),
        (pod(nodeSelecter={}), "in.yaml: Pod default/solo: spec.nodeSelecter: there is no such field; did you mean"),
        ({**node("n"), "spec": {"taint": []}}, "did you mean taints?"),
        (
            {"apiVersion": "scheduling.volcano.sh/v1beta1", "kind": "Queue", **queue_document("q", capabilty={})},
            "did you mean capability?",
        ),
        (pod(**{"\x1b[2J": 1}), "spec.?[2J"),
    ],
)
def test_a_misspelt_field_is_warned_of(read, caplog, document, warning):
    assert len(read(document).objects) == 1

    [message] = caplog.messages
    assert warning in message


def test_real_fields_and_stored_objects_get_no_warning(read, caplog):
    read(pod(hostname="h"), pod("stored", {"resourceVersion": "7"}, newerField=1), job_document(), DEFAULT_CLASS)

    assert caplog.messages == []


def test_warnings_are_few(read, caplog):
    read(*(pod(f"p{number}", nodeSelecter={}) for number in range(3 * MAX_WARNINGS)))

    assert len(caplog.messages) == MAX_WARNINGS


def test_a_key_that_is_not_text_is_refused(read):
    document = pod()
    document["spec"][1] = 2

    with pytest.raises(InputError, match="Pod default/solo: spec"):
        read(document)


USES_DATA = pod(volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


@pytest.mark.parametrize(
    ("documents", "placed"),
    [
        pytest.param([job_document(volumes=[{"mountPath": "/d", "volumeClaim": CLAIM}])], 2, id="a Job's own claim"),
        pytest.param([job_document(task(spec=pod_spec(volumes=SCRATCH)))], 2, id="a Job's ephemeral volumes"),
        pytest.param([pod(volumes=SCRATCH)], 1, id="a pod's ephemeral volume"),
        pytest.param([USES_DATA, claim()], 1, id="the default class"),
        pytest.param([USES_DATA, claim(storageClassName="")], 0, id="no class, on purpose"),
        pytest.param([job_document(volumes=[{"mountPath": "/d", "volumeClaimName": "c"}])], 0, id="a missing claim"),
    ],
)
def test_claims_are_as_a_cluster_would_have_them(read, documents, placed):
    result = simulate(read(node("n"), *documents, DEFAULT_CLASS), default_config(), 0)

    assert list(result.pods.values()).count("n") == placed


def test_too_many_claims_are_refused(read, monkeypatch):
    monkeypatch.setattr(manifest_files, "MAX_MADE_CLAIMS", 3)

    with pytest.raises(InputError, match="more than 3 claims"):
        read(job_document(task(replicas=4, spec=pod_spec(volumes=SCRATCH))))
