"""The real kube-scheduler, as a peer to compare the engine with."""

import json
import subprocess
from contextlib import contextmanager

from scheduler.manifests import kinds
from tests.support.tools import find_tool


@contextmanager
def kube_scheduler(server, *flags):
    file = server.folder / "kube-scheduler.json"
    settings = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(server.kubeconfig), "qps": 1000, "burst": 1000},
        "leaderElection": {"leaderElect": False},
    }
    file.write_text(json.dumps(settings))
    command = [find_tool("kube-scheduler"), "--config", file, "--secure-port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as peer:
        try:
            yield
        finally:
            peer.kill()


def peers_verdict(cluster, name):
    """The pod once the peer has bound it or given up."""
    stored = cluster.get(kinds.POD, "default", name)
    return stored if stored["status"].get("conditions") else None
