"""Volcano's own programs and CRDs, on a test API server."""

import base64
import socket
from contextlib import ExitStack, contextmanager, suppress

import yaml

from controlplane.cluster.listing import objects
from controlplane.cluster.port import ClusterError, NotFound
from scheduler.manifests import kinds
from tests.support.apiserver import self_signed
from tests.support.processes import Process, environment
from tests.support.tools import free_port
from tests.support.waiting import eventually

NAMESPACE = "volcano-system"
#: As its chart has it.
CONFIG = """\
actions: "enqueue, allocate, backfill"
tiers:
- plugins:
  - name: priority
  - {name: gang, enablePreemptable: false}
  - name: conformance
- plugins:
  - name: overcommit
  - {name: drf, enablePreemptable: false}
  - name: predicates
  - name: proportion
  - name: nodeorder
  - name: binpack
"""
WEBHOOKS = (
    (kinds.MUTATING_WEBHOOKS, kinds.JOB, "mutate", ["CREATE"]),
    (kinds.VALIDATING_WEBHOOKS, kinds.JOB, "validate", ["CREATE", "UPDATE"]),
    (kinds.MUTATING_WEBHOOKS, kinds.QUEUE, "mutate", ["CREATE"]),
    (kinds.VALIDATING_WEBHOOKS, kinds.QUEUE, "validate", ["CREATE", "UPDATE", "DELETE"]),
    (kinds.VALIDATING_WEBHOOKS, kinds.POD_GROUP, "validate", ["CREATE"]),
)


def install(cluster, crd_folder):
    """Puts Volcano's CRDs in place of Pumice's, and makes its ConfigMaps."""
    for crd in objects(cluster, kinds.CRD):
        cluster.delete(kinds.CRD, "", crd["metadata"]["name"])
    eventually(lambda: not objects(cluster, kinds.CRD), 60)
    for file in sorted(crd_folder.glob("*.yaml")):
        cluster.create(kinds.CRD, yaml.safe_load(file.read_text()))
    for kind in (kinds.JOB, kinds.QUEUE, kinds.POD_GROUP, kinds.HYPER_NODE):
        eventually(lambda kind=kind: _serves(cluster, kind), 60)
    cluster.create(kinds.NAMESPACE, {"metadata": {"name": NAMESPACE}})
    for part, text in (("scheduler", CONFIG), ("controller", "networkTopologyDiscovery: []")):
        metadata = {"namespace": NAMESPACE, "name": f"volcano-{part}-configmap"}
        cluster.create(kinds.CONFIG_MAP, {"metadata": metadata, "data": {f"volcano-{part}.conf": text}})


@contextmanager
def running(server, programs, folder):
    """Its scheduler, controllers and webhooks. At the end they are killed, and the webhooks are deleted."""
    folder.mkdir()
    (config := folder / "scheduler.conf").write_text(CONFIG)
    (certificate, key), port = self_signed(folder, "webhooks"), free_port()
    settings = environment(KUBE_POD_NAMESPACE=NAMESPACE, HELM_RELEASE_NAME="volcano", DEBUG_SOCKET_DIR=str(folder))
    with ExitStack() as stack:

        def start(program, *flags):
            command = [programs / program, "--kubeconfig", server.kubeconfig, *flags]
            return stack.enter_context(Process(command, folder / f"{program}.log", env=settings))

        for kind, of, verb, operations in WEBHOOKS:
            name = f"volcano-admission-service-{of.plural}-{verb}"
            hook = {
                "name": f"{verb}.{of.plural}.volcano.sh",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "NoneOnDryRun",
                "clientConfig": {
                    "url": f"https://127.0.0.1:{port}/{of.plural}/{verb}",
                    "caBundle": base64.b64encode(certificate.read_bytes()).decode(),
                },
                "rules": [
                    {"apiGroups": [of.group], "apiVersions": ["*"], "resources": [of.plural], "operations": operations}
                ],
            }
            server.cluster.create(kind, {"metadata": {"name": name}, "webhooks": [hook]})
            stack.callback(server.cluster.delete, kind, "", name)
        paths = ",".join(f"/{of.plural}/{verb}" for _, of, verb, _ in WEBHOOKS)
        start(
            "webhook-manager",
            *("--enabled-admission", paths, "--listen-address", "127.0.0.1", "--port", port),
            *("--webhook-url", f"https://127.0.0.1:{port}", "--ca-cert-file", certificate),
            *("--tls-cert-file", certificate, "--tls-private-key-file", key),
        ).until(lambda: _listens(port))
        start("controller-manager", "--leader-elect=false")
        start("scheduler", "--leader-elect=false", "--scheduler-conf", config, "--cache-dumper=false")
        eventually(lambda: _is_open(server.cluster), 90)
        yield


def _serves(cluster, kind):
    with suppress(ClusterError):
        return cluster.list(kind)


def _is_open(cluster):
    with suppress(NotFound):
        return cluster.get(kinds.QUEUE, "", "default").get("status", {}).get("state") == "Open"


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
