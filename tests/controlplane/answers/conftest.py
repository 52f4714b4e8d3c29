import pytest

from controlplane.services import commands
from scheduler.manifests.kinds import QUEUE
from tests.support.builders import GPU, node, queue
from tests.support.explained import create, publish
from tests.support.rest import Rest
from tests.support.submissions import job_document, pod_spec, task


class Site:
    """Tenants vision and speech, each limited to 4 GPUs, on one node of 8."""

    def __init__(self, cast, cluster):
        self.cast, self.cluster = cast, cluster

    def api(self, who):
        return Rest(self.cast.api(who))

    def submit(self, *, gpus=2, replicas=1, name="train", namespace="vision", pod=None, metadata=None, **spec):
        work = task(replicas=replicas, spec=pod_spec({"limits": {GPU: str(gpus)}}, **(pod or {})))
        document = job_document(work, name=name, metadata={"namespace": namespace} | (metadata or {}), **spec)
        made = self.api("admin").post("jobs/", document, 201)
        publish(self.cluster)
        return made

    def why(self, who="member", job="vision/train"):
        return self.api(who).get(f"jobs/{job}/why/")

    def remedy(self, code, who="member", job="vision/train"):
        remedies = self.why(who, job)["remedies"]
        (found,) = [each for each in remedies if [step["code"] for step in each["steps"]] == [code]]
        return found

    def apply(self, remedy, who="member", status=200, job="vision/train"):
        return self.api(who).post(f"jobs/{job}/remedies/", {"remedy": remedy["id"]}, status)

    def starts(self, job="vision/train"):
        publish(self.cluster)
        return self.why("admin", job)["starts"]


@pytest.fixture
def site(cast, cluster, monkeypatch):
    monkeypatch.setattr(commands, "PATIENCE_S", 0)
    create(cluster, node("n"), queue("root"), queue("default"))
    cast.onboard(capability={GPU: 4})
    for name in ("vision", "speech"):
        cluster.patch(QUEUE, "", name, {"status": {"state": "Open"}}, status=True)
    publish(cluster)
    return Site(cast, cluster)
