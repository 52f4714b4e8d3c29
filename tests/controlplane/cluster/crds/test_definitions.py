import pytest
import yaml

from controlplane.cluster.crds import crd_manifests
from controlplane.cluster.crds.schema import INT_OR_STRING, PRESERVE_UNKNOWN
from tests.support.paths import UPSTREAM, needs_upstream

VOLCANO = UPSTREAM / "volcano-crds"
INT32 = 2**31 - 1
OF_VOLCANO = [crd for crd in crd_manifests() if crd["spec"]["group"].endswith(".volcano.sh")]


@pytest.fixture(scope="module", params=OF_VOLCANO, ids=lambda crd: crd["spec"]["names"]["kind"])
def specs(request):
    ours = request.param["spec"]
    file = VOLCANO / f"{ours['group']}_{ours['names']['plural']}.yaml"
    return ours, yaml.load(file.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))["spec"]


def differences(ours, theirs, path=""):
    """Where our schema would refuse, drop or default differently something that theirs accepts."""
    if ours is None:
        yield f"{path}: dropped"
        return
    if ours.get(PRESERVE_UNKNOWN) and theirs["type"] == "object":
        return
    largest = theirs.get("maximum", INT32 if theirs.get("format") == "int32" else float("inf"))
    agrees = {
        **{key: ours.get(key) == theirs.get(key) for key in ("type", "default", INT_OR_STRING)},
        **{key: ours.get(key) in (None, theirs.get(key)) for key in ("pattern", "format", "maxLength", "minItems")},
        "enum": "enum" not in ours or set(ours["enum"]) >= set(theirs.get("enum", [None])),
        "minimum": ours.get("minimum", float("-inf")) <= theirs.get("minimum", float("-inf")),
        "maximum": ours.get("maximum", float("inf")) >= largest,
        "required": set(ours.get("required", ())) <= set(theirs.get("required", ())),
    }
    yield from (f"{path}: {key}" for key, agreed in agrees.items() if not agreed)
    for name, part in theirs.get("properties", {}).items():
        yield from differences(ours["properties"].get(name), part, f"{path}.{name}")
    for key in ("items", "additionalProperties"):
        if key in theirs:
            yield from differences(ours.get(key), theirs[key], f"{path}[]")


@needs_upstream
def test_what_volcano_accepts_is_accepted_and_kept(specs):
    ours, theirs = (spec["versions"][0]["schema"]["openAPIV3Schema"] for spec in specs)
    assert list(differences(ours, theirs)) == []


@needs_upstream
def test_names_and_subresources_are_volcanos(specs):
    ours, theirs = specs
    assert (ours["names"], ours["scope"]) == (theirs["names"], theirs["scope"])
    for field in ("name", "subresources"):
        assert ours["versions"][0][field] == theirs["versions"][0].get(field, {})


@needs_upstream
def test_volcanos_columns_come_first(specs):
    ours, theirs = (spec["versions"][0].get("additionalPrinterColumns", []) for spec in specs)
    assert ours[: len(theirs)] == theirs


def test_volcanos_kube_queues_and_our_own_kinds_and_no_others_are_defined():
    names = {crd["metadata"]["name"] for crd in crd_manifests()}
    assert names >= {"jobs.batch.volcano.sh", "podgroups.scheduling.volcano.sh", "queues.scheduling.volcano.sh"}
    assert {name for name in names if not name.endswith(".volcano.sh")} == {
        "elasticquotatrees.scheduling.sigs.k8s.io",
        "elasticquotas.scheduling.sigs.k8s.io",
        "queues.scheduling.x-k8s.io",
        "queueunits.scheduling.x-k8s.io",
        "reservations.pumice.dev",
    }
