"""An account that may only read, on an API server that logs what that account asks."""

import json

from controlplane.cluster.rights import OBSERVER, RIGHTS
from scheduler.manifests.kinds import RBAC, Kind
from tests.support.apiserver import write_kubeconfig

ACCOUNT = "observer"
USER = f"system:serviceaccount:default:{ACCOUNT}"
CLUSTER_ROLE = Kind(RBAC, "ClusterRole", "clusterroles", namespaced=False)
CLUSTER_BINDING = Kind(RBAC, "ClusterRoleBinding", "clusterrolebindings", namespaced=False)


def audit_flags(folder):
    """For ApiServer."""
    rules = [{"level": "Metadata", "users": [USER], "omitStages": ["RequestReceived"]}]
    policy = folder / "audit-policy.json"
    policy.write_text(json.dumps({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}))
    return {"audit_policy_file": policy, "audit_log_path": folder / "audit.log"}


def requests_logged(folder):
    """The account's requests, as (verb, path, status)."""
    entries = map(json.loads, (folder / "audit.log").read_text().splitlines())
    return [(each["verb"], each["requestURI"], each["responseStatus"]["code"]) for each in entries]


def observer_kubeconfig(server, folder):
    """Of a service account that has the role `observer`, and nothing else."""
    rules = [
        {"apiGroups": [rule.group], "resources": rule.resources, "verbs": rule.verbs, "resourceNames": rule.names}
        for rule in RIGHTS[OBSERVER]
    ]
    named = {"metadata": {"name": ACCOUNT}}
    server.cluster.create(Kind("v1", "ServiceAccount", "serviceaccounts"), named)
    server.cluster.create(CLUSTER_ROLE, named | {"rules": rules})
    subject = {"kind": "ServiceAccount", "namespace": "default", "name": ACCOUNT}
    role = {"apiGroup": CLUSTER_ROLE.group, "kind": CLUSTER_ROLE.name, "name": ACCOUNT}
    server.cluster.create(CLUSTER_BINDING, named | {"roleRef": role, "subjects": [subject]})
    request = Kind("authentication.k8s.io/v1", "TokenRequest", "")
    body = json.dumps({"apiVersion": request.api_version, "kind": request.name, "spec": {}}).encode()
    path = f"/api/v1/namespaces/default/serviceaccounts/{ACCOUNT}/token"
    token = json.loads(server.cluster._transport.call("POST", path, body))["status"]["token"]
    return write_kubeconfig(folder / "observer.kubeconfig", server.server, {"token": token})
