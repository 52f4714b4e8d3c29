"""Starts the operators of JobSet and LeaderWorkerSet, on loopback."""

from tests.support.processes import fetch
from tests.support.tools import free_port


def start_jobset(site, peer):
    return _start(site, "jobset", peer.program, peer.source / "config/components")


def start_lws(site, peer, **settings):
    return _start(site, "lws", peer.program, peer.source / "config", "--metrics-bind-address=0", **settings)


def _start(site, name, program, manifests, *flags, **settings):
    port, probes = free_port(), free_port()
    config = {
        "apiVersion": f"config.{name}.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "webhook": {"host": "127.0.0.1", "port": port, "certDir": str(site.certificates)},
        "health": {"healthProbeBindAddress": f"127.0.0.1:{probes}"},
        "metrics": {"bindAddress": "0"},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    site.install_crds(manifests / "crd/bases")
    file = site.write(f"{name}.json", config | settings)
    operator = site.run(name, program, "--config", file, *flags, KUBECONFIG=str(site.account(name)))
    operator.until(lambda: fetch(probes, "/readyz")[0] == 200)
    site.install_webhooks(name, manifests / "webhook", port)
    return operator
