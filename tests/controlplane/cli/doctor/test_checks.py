import base64

import pytest

from controlplane.admission.registration import register
from controlplane.cli.doctor import crds
from controlplane.cli.doctor.stores import check_redis
from controlplane.cli.doctor.volcano import check_config, check_volcano
from controlplane.cli.doctor.webhooks import check_webhooks
from controlplane.cluster.crds import crd_manifests
from scheduler.manifests import kinds
from tests.support.apiserver import self_signed
from tests.support.tools import free_port

CONFIG = "actions: enqueue, allocate\ntiers: [{plugins: [{name: gang}, {name: binpack}]}]"


def said(notes):
    notes = list(notes)
    assert all(note.action for note in notes if note.level != "ok")
    return "\n".join(f"{note.level}: {note.message}" for note in notes)


def version(spec):
    return spec["versions"][0]


def spec_fields(spec):
    return version(spec)["schema"]["openAPIV3Schema"]["properties"]["spec"]


@pytest.mark.parametrize(
    ("spoil", "expected"),
    [
        (lambda spec: None, "ok: All"),
        (lambda spec: version(spec).update(name="v1alpha1"), "error: queues.scheduling.volcano.sh serves v1alpha1"),
        (lambda spec: version(spec).update(subresources={}), "error: queues.scheduling.volcano.sh has no status"),
        (lambda spec: spec.update(scope="Namespaced"), "error: queues.scheduling.volcano.sh has the scope"),
        (lambda spec: spec_fields(spec)["properties"].pop("guarantee"), "have no effect: spec.guarantee."),
        (lambda spec: spec_fields(spec).update({"properties": {}, crds.PRESERVE_UNKNOWN: True}), "ok: All"),
    ],
)
def test_a_crd_is_held_against_pumices(monkeypatch, spoil, expected):
    stored = crd_manifests()
    spoil(next(each["spec"] for each in stored if each["metadata"]["name"] == "queues.scheduling.volcano.sh"))
    monkeypatch.setattr(crds, "objects", lambda *_: stored)

    assert expected in said(crds.check_crds(None))


def test_a_queue_crd_of_volcanos_releases_is_said_to_rule_out_tenants(monkeypatch):
    stored = crd_manifests()
    spec = next(each["spec"] for each in stored if each["metadata"]["name"] == "queues.scheduling.volcano.sh")
    del spec_fields(spec)["properties"]["allowedNamespaces"]
    monkeypatch.setattr(crds, "objects", lambda *_: stored)

    (note,) = crds.check_crds(None)

    assert note.action.startswith("Tenants need spec.allowedNamespaces.")


def test_missing_crds_are_an_error_only_if_scheduling_needs_them(monkeypatch):
    monkeypatch.setattr(crds, "objects", lambda *_: [])

    essential, optional = crds.check_crds(None)

    assert (essential.level, "podgroups" in essential.message) == ("error", True)
    assert (optional.level, "hypernodes" in optional.message) == ("warning", True)


@pytest.mark.parametrize(
    ("theirs", "expected"),
    [
        (CONFIG, "ok: Pumice would load Volcano's config in ConfigMap default/its-config."),
        (CONFIG.replace("gang", "drf"), "adds the plugins gang; lacks the plugins drf."),
        (CONFIG.replace("binpack", "binpack, arguments: {binpack.weight: 3}"), "gives other arguments to binpack."),
        (CONFIG.replace("gang", "gang, enableJobOrder: false"), "sets other switches for gang."),
        (CONFIG.replace("enqueue, ", ""), "runs the actions enqueue, allocate in place of allocate."),
        (CONFIG.replace("gang", "gnag"), "warning: Pumice would refuse Volcano's config"),
        (CONFIG.replace("gang", "gang, enableBestNode: true"), "its-config: plugin gang: enableBestNode does nothing"),
        ("{", "warning: Pumice would refuse Volcano's config"),
    ],
)
def test_volcanos_config_is_found_through_its_deployment_and_compared(sandbox, tmp_path, theirs, expected):
    (own := tmp_path / "own.conf").write_text(CONFIG)
    sandbox.create(kinds.CONFIG_MAP, {"metadata": {"name": "its-config"}, "data": {"volcano-scheduler.conf": theirs}})
    spec = {"template": {"spec": {"volumes": [{"name": "config", "configMap": {"name": "its-config"}}]}}}
    sandbox.create(kinds.DEPLOYMENT, {"metadata": {"name": "vc", "labels": {"app": "volcano-scheduler"}}, "spec": spec})

    report = said(check_config(sandbox, own, ""))

    assert expected in report
    assert ("warning" in report) == (theirs != CONFIG)
    assert "Found: Deployment default/vc." in said(check_volcano(sandbox))


def test_a_config_map_that_was_named_must_exist(sandbox):
    assert said(check_config(sandbox, None, "")).startswith("ok")
    assert said(check_config(sandbox, None, "default/none")).startswith("error: There is no ConfigMap default/none")


def test_webhooks_are_missing_then_broken_then_sound(sandbox, tmp_path):
    levels = [{note.level for note in check_webhooks(sandbox)}]
    for bundle in (base64.b64encode(b"junk"), self_signed(tmp_path, "ca")[0].read_bytes()):
        register(sandbox, "https://127.0.0.1:1", bundle, "secret")
        levels.append({note.level for note in check_webhooks(sandbox)})

    assert levels == [{"warning"}, {"error"}, {"ok"}]


@pytest.mark.parametrize("url", ["redis://:hunter2@127.0.0.1:{}", "redis://:hunter2@127.0.0.1:x", "amqp://hunter2"])
def test_a_redis_that_cannot_be_used_is_an_error_without_its_password(url):
    report = said(check_redis(url.format(free_port())))

    assert report.startswith("error")
    assert "hunter2" not in report
