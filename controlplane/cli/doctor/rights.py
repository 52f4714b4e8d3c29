"""Whether an account has a role's rights, as the API server judges it."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from controlplane.cli.doctor import Note
from controlplane.cluster.port import Cluster
from controlplane.cluster.rights import RIGHTS, Place, Rule
from scheduler.manifests.kinds import Kind
from scheduler.manifests.meta import Json
from scheduler.reasons.base import counted

THREADS = 4
_API = "authorization.k8s.io/v1"
#: A review is a question. The API server stores none.
_OWN_REVIEW = Kind(_API, "SelfSubjectAccessReview", "selfsubjectaccessreviews", namespaced=False)
_REVIEW = Kind(_API, "SubjectAccessReview", "subjectaccessreviews", namespaced=False)


def check_rights(cluster: Cluster, role: str, account: str, namespaces: Mapping[Place, str]) -> Iterator[Note]:
    """`account` is a service account's `namespace/name`, or "" for whoever asks. Raises ClusterError."""
    asked = [(rule, each) for rule in RIGHTS[role] for each in _attributes(rule, namespaces.get(rule.place, ""))]
    with ThreadPoolExecutor(THREADS) as pool:
        answers = list(pool.map(lambda each: _may(cluster, account, each[1]), asked))
    lacking: dict[str, dict[str, dict[str, None]]] = {}
    for (rule, attributes), allowed in zip(asked, answers, strict=True):
        if not allowed:
            lacking.setdefault(_target(attributes), {}).setdefault(rule.purpose, {})[attributes["verb"]] = None
    by_purpose: dict[str, list[str]] = {}
    for target, purposes in lacking.items():
        for purpose, verbs in purposes.items():
            by_purpose.setdefault(purpose, []).append(f"{', '.join(verbs)} {target}")
    who = f"Service account {account}" if account else "This account"
    for purpose, rights in by_purpose.items():
        yield Note(
            "error",
            f"{who} lacks what the role {role} needs to {purpose}: {'; '.join(rights)}.",
            "Grant these in a role that is bound to the account, as the Helm chart does.",
        )
    if not lacking:
        yield Note("ok", f"{who} has the {counted(len(asked), 'right')} of the role {role}.")


def _attributes(rule: Rule, namespace: str) -> Iterator[Json]:
    for resource, verb, name in product(rule.resources, rule.verbs, rule.names or ("",)):
        plural, _, part = resource.partition("/")
        yield {
            "group": rule.group,
            "resource": plural,
            "subresource": part,
            "verb": verb,
            "name": name,
            "namespace": namespace,
        }


def _target(attributes: Json) -> str:
    marks = {"group": ".", "subresource": "/", "name": " named ", "namespace": " in "}
    return str(attributes["resource"]) + "".join(
        mark + attributes[key] for key, mark in marks.items() if attributes[key]
    )


def _may(cluster: Cluster, account: str, attributes: Json) -> bool:
    spec: Json = {"resourceAttributes": attributes}
    if account:
        namespace, _, name = account.partition("/")
        groups = ["system:serviceaccounts", f"system:serviceaccounts:{namespace}", "system:authenticated"]
        spec |= {"user": f"system:serviceaccount:{namespace}:{name}", "groups": groups}
    return bool(cluster.create(_REVIEW if account else _OWN_REVIEW, {"spec": spec})["status"].get("allowed"))
