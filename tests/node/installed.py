"""The chart, installed on a Machine."""

import json

from scheduler.manifests import kinds
from tests.node.machine import OUTSIDE, POSTGRES_PORT, REDIS_PORT
from tests.support.chart import Release

HOST = "pumice.example.com"
COMPONENTS = ("admission", "beat", "web", "worker")
VALUES = {
    "image": {"repository": "localhost/pumice", "tag": "test"},
    "web": {"replicas": 1, "hosts": [HOST]},
    "worker": {"replicas": 1},
    "admission": {"replicas": 1},
    # For emulation alone, under which a start takes minutes.
    "pods": {"startupSeconds": 1200, "probeTimeoutSeconds": 60},
    "env": {"PUMICE_WEB_PROCESSES": 1},
}


def install(machine, folder):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    addresses = {
        "DATABASE_URL": f"postgres://pumice@{OUTSIDE}:{POSTGRES_PORT}/postgres",
        "REDIS_URL": f"redis://{OUTSIDE}:{REDIS_PORT}/0",
    }
    machine.cluster.create(kinds.NAMESPACE, {"metadata": {"name": "pumice", "labels": labels}})
    secret = {"metadata": {"namespace": "pumice", "name": "pumice"}, "stringData": addresses}
    machine.cluster.create(kinds.SECRET, secret)
    Release(machine.api, "pumice", folder).apply(**VALUES)


class Pumice:
    """Waits until every Deployment is ready."""

    def __init__(self, machine):
        self._machine = machine
        machine.until(self._is_ready, timeout=1200)
        self._token = self.command("token").strip()
        self._address = machine.cluster.get(kinds.SERVICE, "pumice", "pumice-web")["spec"]["clusterIP"]

    def _is_ready(self):
        deployments = self._machine.objects("-n", "pumice", "deployments")
        waiting = [each["metadata"]["name"] for each in deployments if not each["status"].get("readyReplicas")]
        assert not waiting, self._machine.kubectl("-n", "pumice", "get", "pods,events")
        return deployments

    def command(self, *arguments):
        return self._machine.kubectl(
            "-n", "pumice", "exec", "deploy/pumice-web", "-c", "web", "--", "pumice", *arguments
        )

    def log(self, component):
        return self._machine.kubectl("-n", "pumice", "logs", f"deploy/pumice-{component}", "--all-containers")

    def fetch(self, path, method="GET", body=None):
        """As through a proxy that ends TLS."""
        headers = {"Host": HOST, "X-Forwarded-Proto": "https", "X-Forwarded-For": "192.0.2.1"}
        headers |= {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        status, text = self._machine.request(self._address, 80, method, path, body and json.dumps(body), headers)
        assert status < 300, text
        return text

    def get(self, path):
        return json.loads(self.fetch(f"/api/v1/{path}"))

    def post(self, path, body):
        return json.loads(self.fetch(f"/api/v1/{path}", "POST", body))
