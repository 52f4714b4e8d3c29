import pytest

from controlplane.cluster.timestamps import timestamp
from controlplane.runtime.volcano import VolcanoGuard
from scheduler.manifests.kinds import DEPLOYMENT, LEASE, VALIDATING_WEBHOOKS

HELD = {"holderIdentity": "them", "leaseDurationSeconds": 3600}


@pytest.mark.parametrize(
    ("kind", "name", "app", "spec", "live"),
    [
        (DEPLOYMENT, "any-release", "volcano-scheduler", {"replicas": 1}, True),
        (DEPLOYMENT, "any-release", "volcano-scheduler", {"replicas": 0}, False),
        (DEPLOYMENT, "volcano-photos", "gallery", {"replicas": 1}, False),
        (LEASE, "volcano", "", HELD | {"renewTime": timestamp()}, True),
        (LEASE, "volcano", "", HELD | {"renewTime": timestamp(0)}, False),
        (VALIDATING_WEBHOOKS, "volcano-admission-service-jobs-validate", "", {}, True),
        (VALIDATING_WEBHOOKS, "pumice", "", {}, False),
    ],
)
def test_signs_of_a_live_volcano(sandbox, kind, name, app, spec, live):
    metadata = {"name": name, "labels": {"app": app}} | ({"namespace": "default"} if kind.namespaced else {})
    sandbox.create(kind, {"metadata": metadata, "spec": spec})
    guard = VolcanoGuard(sandbox)
    assert not guard.clear

    guard.look()

    assert guard.clear != live
    assert any(name in problem for problem in guard.problems) == live
