"""Starts the operators that several tests need, on loopback."""

from tests.support.processes import fetch
from tests.support.tools import free_port


def start_jobset(site, peer):
    port, probes = free_port(), free_port()
    config = {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(site.certificates)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{probes}"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    site.install_crds(peer.source / "config/components/crd/bases")
    file = site.write("jobset.json", config)
    operator = site.run("jobset", peer.program, "--config", file, KUBECONFIG=str(site.account("jobset")))
    operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
    site.install_webhooks("jobset", peer.source / "config/components/webhook", port)
    return operator
