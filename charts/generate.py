"""Writes the chart's generated/ folder from the code. Run by `make chart`."""

from pathlib import Path

import yaml

from controlplane.admission.guards.policies import policy_objects
from controlplane.cluster.crds import crd_manifests
from controlplane.cluster.rights import RIGHTS

FOLDER = Path(__file__).parent / "pumice" / "generated"
HEADER = "# Made by `make chart`. Do not edit.\n"


def rights():
    """RBAC rules, by role and then by place."""
    found = {}
    for role, rules in RIGHTS.items():
        for rule in rules:
            written = {"apiGroups": [rule.group], "resources": list(rule.resources), "verbs": list(rule.verbs)}
            names = {"resourceNames": list(rule.names)} if rule.names else {}
            found.setdefault(role, {}).setdefault(rule.place, []).append(written | names)
    return found


def main():
    policies = [each for _, each in policy_objects(None)]
    documents = {"rights": rights(), "crds": {"items": crd_manifests()}, "policies": {"items": policies}}
    for name, document in documents.items():
        text = yaml.safe_dump(document, sort_keys=False, default_flow_style=None, width=120)
        (FOLDER / f"{name}.yaml").write_text(HEADER + text)


if __name__ == "__main__":
    main()
