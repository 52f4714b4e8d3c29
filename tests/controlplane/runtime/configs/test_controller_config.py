import json

import pytest

from controlplane.controllers.discovery.config import LabelSource, SecretRef, UfmSource
from controlplane.inputs.files import InputError
from controlplane.runtime.configs.controller_config import CONFIG_MAP_KEY, load_controller_config
from scheduler.manifests.names import HOSTNAME


def label(*keys, name="ib"):
    types = {name: [{"nodeLabel": key} for key in keys]}
    return {"source": "label", "enabled": True, "config": {"networkTopologyTypes": types}}


def ufm(endpoint="ufm.example:8443/", **fields):
    credentials = {"secretRef": {"name": "ufm", "namespace": "net"}}
    return {"source": "ufm", "enabled": True, "credentials": credentials, "config": {"endpoint": endpoint}, **fields}


@pytest.fixture
def load(tmp_path):
    def load(document):
        (file := tmp_path / "controller.conf").write_text(json.dumps(document) if document else "")
        return load_controller_config(file).discovery

    return load


def test_a_config_is_read_bare_or_from_its_config_map(load):
    sources = [label("block", "rack", HOSTNAME), ufm(interval="10m"), {"source": "roce", "config": {"token": 1}}]
    document = {"networkTopologyDiscovery": sources}

    assert load(document) == {
        "label": LabelSource({"ib": ("rack", "block")}),
        "ufm": UfmSource("https://ufm.example:8443", SecretRef("ufm", "net"), 600),
    }
    assert load({"kind": "ConfigMap", "data": {CONFIG_MAP_KEY: json.dumps(document)}}) == load(document)
    assert load(None) == load({"kind": "ConfigMap", "data": {CONFIG_MAP_KEY: ""}}) == {}


@pytest.mark.parametrize(
    ("sources", "named"),
    [
        ([{"source": "roce", "enabled": True}], "[0].source: 'roce' is not supported"),
        ([{"source": "label", "enable": True}], "unknown field enable"),
        ([{"source": "label", "enabled": True}], "networkTopologyTypes: there is none"),
        ([ufm(), ufm()], "[1].source: ufm is enabled twice"),
        ([ufm(interval="soon")], "[0].interval: 'soon' is not a duration"),
        ([ufm(interval="1ns")], "use 100ms to"),
        ([ufm(credentials=None)], "credentials.secretRef"),
        *(([ufm(bad)], "config.endpoint") for bad in ("", "ftp://u", "u:port", "https://u:hunter2@u", "u/?x", "a b")),
        ([ufm(3)], "config.endpoint: expected text"),
        ([label("rack", "rack", HOSTNAME)], "listed twice"),
        ([label("block", "rack")], f"and then {HOSTNAME}"),
        ([label(HOSTNAME)], "a label for each tier"),
        ([label("a rack", HOSTNAME)], "ib[0].nodeLabel"),
        ([label("rack", HOSTNAME, name="x" * 21)], "1 to 20 characters"),
    ],
)
def test_a_mistake_is_named(load, sources, named):
    with pytest.raises(InputError, match=r"controller\.conf: networkTopologyDiscovery") as refusal:
        load({"networkTopologyDiscovery": sources})

    assert named in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
