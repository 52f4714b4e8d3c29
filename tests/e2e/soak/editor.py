"""An admin who keeps editing the tenant's quota through REST. Its CPU limit is the edit's serial number."""

from scheduler.manifests.kinds import QUEUE
from scheduler.manifests.names import GPU
from tests.e2e.soak import checks
from tests.e2e.soak.workload import TENANT

FEWEST_GPUS = 8


class Editor:
    def __init__(self, site):
        #: The GPUs that the edits ask for. It may be lowered only while the tenant holds none.
        self.gpus = FEWEST_GPUS
        self.editing, self.count = False, 0
        self._site = site
        self._serial = self._acknowledged = 1000
        self._in_doubt = []
        status, answer = site.rest("POST", "tenants/", {"name": TENANT, "quota": {"capability": self._amounts()}})
        assert status == 201, answer

    def edit(self):
        status, quota = self._site.rest("GET", f"quotas/{TENANT}/")
        if status != 200:
            assert status in (0, 503), quota
            return
        self._serial += 1
        change = {"resource_version": quota["resource_version"], "capability": self._amounts()}
        status, answer = self._site.rest("PATCH", f"quotas/{TENANT}/", change)
        assert status in (0, 200, 409, 503) or "injected: 403" in str(answer), answer
        if status == 200:
            self._acknowledged, self._in_doubt = self._serial, []
            self.count += 1
        elif status != 409:
            self._in_doubt.append(self._serial)

    def lost_in_cluster(self):
        return self._lost(self._site.api.cluster.get(QUEUE, "", TENANT)["spec"])

    def lost_in_rest(self):
        status, quota = self._site.rest("GET", f"quotas/{TENANT}/")
        return self._lost(quota) if status == 200 else [f"reading the quota gives {status}"]

    def _lost(self, holder):
        serial = int(str(holder["capability"]["cpu"]).replace("k", "000"))
        return checks.lost_edit(serial, self._acknowledged, self._in_doubt)

    def _amounts(self):
        return {GPU: self.gpus, "cpu": self._serial}
