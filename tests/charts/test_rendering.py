"""What the chart renders. These need Helm, but no server."""

import json
import shutil
import subprocess
import tomllib

import pytest
import yaml

from controlplane.cluster.rights import RIGHTS
from controlplane.http.server import DRAIN_S
from tests.support.chart import CHART, OFFLINE, HelmFailed, helm, objects_in, rendered
from tests.support.processes import PUMICE

pytestmark = pytest.mark.real

NO_CRDS = {"crds": {"install": False}}
PLACES = {"cluster": "", "leases": "kube-system", "secret": "pumice"}
SOURCE = {"source": "ufm", "enabled": True, "credentials": {"secretRef": {"namespace": "fabric", "name": "ufm"}}}


def named(objects, kind):
    return {each["metadata"]["name"]: each for each in objects if each["kind"] == kind}


def granted(objects, account):
    rules = {(each["kind"], each["metadata"].get("namespace", ""), each["metadata"]["name"]): each for each in objects}
    return {
        (namespace, group, resource, verb, name)
        for (_, namespace, _), binding in rules.items()
        if {"kind": "ServiceAccount", "namespace": "pumice", "name": account} in binding.get("subjects", ())
        for rule in rules[binding["roleRef"]["kind"], namespace, binding["roleRef"]["name"]]["rules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        for name in rule.get("resourceNames", [""])
    }


def needed(*roles):
    return {
        (PLACES[rule.place], rule.group, resource, verb, name)
        for role in roles
        for rule in RIGHTS[role]
        for resource in rule.resources
        for verb in rule.verbs
        for name in rule.names or [""]
    }


def test_it_passes_the_linter_and_has_the_packages_version():
    version = tomllib.loads((CHART.parents[1] / "pyproject.toml").read_text())["project"]["version"]
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, *OFFLINE)
    assert (chart["version"], chart["appVersion"]) == (version, version)


def test_its_crds_are_those_that_pumice_prints():
    printed = objects_in(subprocess.run([*PUMICE, "crds"], check=True, capture_output=True, text=True).stdout)
    for each in printed:
        each["metadata"].setdefault("annotations", {})["helm.sh/resource-policy"] = "keep"

    kind = "CustomResourceDefinition"
    assert named(rendered(), kind) == named(printed, kind), "run `make chart`"


@pytest.mark.parametrize(
    ("values", "roles"),
    [
        pytest.param({}, {"web": "web", "worker": "worker hypernodes", "admission": "admission", "beat": ""}, id="all"),
        pytest.param(
            {"hypernodes": {"mode": "alone"}, "admission": {"enabled": False}},
            {"web": "web", "worker": "worker", "hypernodes": "hypernodes", "beat": ""},
            id="discovery alone, no admission",
        ),
        pytest.param(
            {"hypernodes": {"mode": "none"}},
            {"web": "web", "worker": "worker", "admission": "admission", "beat": ""},
            id="no discovery",
        ),
        pytest.param({"hypernodes": {"mode": "only"}}, {"hypernodes": "hypernodes"}, id="only discovery"),
        pytest.param({"kueueDrains": {"mode": "only"}}, {"kueue-drains": "kueue-drains"}, id="only drains for Kueue"),
        pytest.param(
            {"kueueDrains": {"mode": "alone"}, "admission": {"enabled": False}},
            {"web": "web", "worker": "worker hypernodes", "kueue-drains": "kueue-drains", "beat": ""},
            id="drains for Kueue too",
        ),
        pytest.param({"observe": True}, {"web": "observer", "worker": "observer", "beat": ""}, id="observe"),
    ],
)
def test_each_deployment_has_the_rights_of_its_roles_and_no_other(values, roles):
    objects = rendered(**values, **NO_CRDS)

    pods = {name: each["spec"]["template"]["spec"] for name, each in named(objects, "Deployment").items()}
    assert {name: granted(objects, pod["serviceAccountName"]) for name, pod in pods.items()} == {
        f"pumice-{component}": needed(*names.split()) for component, names in roles.items()
    }, "run `make chart`"
    if roles.get("worker") == "worker":
        assert pods["pumice-worker"]["containers"][0]["args"] == ["worker", "--role=scheduler", "--role=controllers"]


@pytest.mark.parametrize(("mode", "has_database"), [("only", False), ("alone", True)])
def test_drains_for_kueue_need_no_database_or_crd_by_themselves(mode, has_database):
    objects = rendered(kueueDrains={"mode": mode}, scheduler={"config": {"actions": "drain"}})

    (container,) = named(objects, "Deployment")["pumice-kueue-drains"]["spec"]["template"]["spec"]["containers"]
    given = {each["name"] for each in container["env"]}
    assert given & {"REDIS_URL", "PUMICE_SCHEDULER_CONFIG"} == {"PUMICE_SCHEDULER_CONFIG"}
    assert ("DATABASE_URL" in given, bool(named(objects, "CustomResourceDefinition"))) == (has_database, has_database)


def test_an_observer_can_write_nothing_and_installs_nothing_that_volcano_would_feel():
    objects = rendered(observe=True)

    assert {verb for *_, verb, _ in granted(objects, "pumice-observer")} == {"get", "list", "watch"}
    assert "secrets" not in {resource for _, _, resource, *_ in granted(objects, "pumice-observer")}
    assert not [each for each in objects if each["kind"].endswith(("Definition", "WebhookConfiguration"))]
    assert named(objects, "Deployment")["pumice-worker"]["spec"]["replicas"] == 1


@pytest.mark.parametrize("written", [dict, yaml.safe_dump])
def test_discovery_alone_may_read_the_secret_that_its_config_names(written):
    config = {"networkTopologyDiscovery": [SOURCE]}

    objects = rendered(hypernodes={"mode": "only"}, controllers={"config": written(config)})

    assert granted(objects, "pumice-hypernodes") - needed("hypernodes") == {("fabric", "", "secrets", "get", "ufm")}
    assert (
        yaml.safe_load(named(objects, "ConfigMap")["pumice-controllers"]["data"]["volcano-controller.conf"]) == config
    )
    assert list(named(objects, "CustomResourceDefinition")) == ["hypernodes.topology.volcano.sh"]


def test_the_worker_may_queue_the_kinds_that_its_config_adds():
    added = [{"apiVersion": "example.com/v1", "kind": kind} for kind in ("Render", "Study", "Batch", "Replay")]

    objects = rendered(controllers={"config": {"jobQueueing": {"kinds": added}}}, **NO_CRDS)

    assert granted(objects, "pumice-worker") - needed("worker", "hypernodes") == {
        ("", "example.com", plural, verb, "")
        for plural in ("renders", "studies", "batches", "replays")
        for verb in ("list", "watch", "patch")
    }


def test_it_uses_volcanos_config_map_and_the_given_key_and_settings():
    objects = rendered(
        scheduler={"existingConfigMap": "volcano-scheduler-configmap"},
        secretKey={"secret": "mine"},
        monitoring={"token": {"secret": "mine"}},
        env={"PUMICE_STATUS_RATE": 1_000_000, "PUMICE_HOST": "::"},
        rbac={"extraRules": {"worker": [{"apiGroups": ["example.com"], "resources": ["runs"], "verbs": ["patch"]}]}},
    )

    pod = named(objects, "Deployment")["pumice-worker"]["spec"]["template"]["spec"]
    env = [(each["name"], each.get("value") or each.get("valueFrom")) for each in pod["containers"][0]["env"]]
    assert {"name": "scheduler", "configMap": {"name": "volcano-scheduler-configmap"}} in pod["volumes"]
    assert ("PUMICE_SECRET_KEY", {"secretKeyRef": {"name": "mine", "key": "PUMICE_SECRET_KEY"}}) in env
    assert ("PUMICE_STATUS_RATE", "1000000") in env
    assert [value for name, value in env if name == "PUMICE_HOST"] == ["::"]
    assert ("", "example.com", "runs", "patch", "") in granted(objects, "pumice-worker")
    assert list(named(objects, "ConfigMap")) == ["pumice-controllers"]
    assert list(named(objects, "Secret")) == ["pumice-admission-ca"]


def test_monitoring_carries_the_alerts_and_the_dashboard_and_finds_the_workers():
    parts = ("serviceMonitor", "prometheusRule", "grafanaDashboard")

    objects = rendered(monitoring={part: {"enabled": True, "labels": {"release": "stack"}} for part in parts})

    monitor, service = (named(objects, kind)["pumice-metrics"] for kind in ("ServiceMonitor", "Service"))
    pods = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in named(objects, "Deployment").items()}
    env = named(objects, "Deployment")["pumice-worker"]["spec"]["template"]["spec"]["containers"][0]["env"]
    token = monitor["spec"]["endpoints"][0]["authorization"]["credentials"]
    assert {"name": "PUMICE_METRICS_TOKEN", "valueFrom": {"secretKeyRef": token}} in env
    assert len(named(objects, "Secret")[token["name"]]["data"][token["key"]]) == 64
    assert monitor["metadata"]["labels"]["release"] == "stack"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert [name for name in pods if service["spec"]["selector"].items() <= pods[name].items()] == ["pumice-worker"]
    alerts, dashboard = ((CHART / "files" / name).read_text() for name in ("alerts.yaml", "dashboard.json"))
    assert named(objects, "PrometheusRule")["pumice-alerts"]["spec"] == yaml.safe_load(alerts)
    assert json.loads(named(objects, "ConfigMap")["pumice-dashboard"]["data"]["pumice.json"]) == json.loads(dashboard)


def test_only_an_install_without_workers_lacks_the_alert_for_a_missing_scheduler():
    def alerts(mode):
        objects = rendered(hypernodes={"mode": mode}, monitoring={"prometheusRule": {"enabled": True}}, **NO_CRDS)
        groups = named(objects, "PrometheusRule")["pumice-alerts"]["spec"]["groups"]
        return {rule["alert"] for group in groups for rule in group["rules"]}

    assert alerts("alone") - alerts("only") == {"PumiceNoScheduler"}


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"workers": {"replicas": 3}}, "'workers' not allowed"),
        ({"hypernodes": {"mode": False}}, "must be one of 'builtIn'"),
        ({"admission": {"port": 443}}, "/admission/port"),
        ({"ingress": {"enabled": True}}, "web.hosts"),
        ({"scheduler": {"config": "actions: allocate", "existingConfigMap": "theirs"}}, "not both"),
        ({"observe": True, "hypernodes": {"mode": "only"}}, "choose one"),
    ],
)
def test_bad_values_are_refused_by_name(values, message):
    with pytest.raises(HelmFailed, match=message):
        rendered(**values)


@pytest.mark.parametrize("name", ["pumice-web", "pumice-admission"])
def test_a_pod_behind_a_service_has_time_to_drain(name):
    pod = named(rendered(**NO_CRDS), "Deployment")[name]["spec"]["template"]["spec"]
    program, pause = pod["containers"][0]["lifecycle"]["preStop"]["exec"]["command"]

    assert program == "sleep"
    assert pod["terminationGracePeriodSeconds"] > int(pause) + DRAIN_S


def test_admissions_service_lists_no_pod_that_starts_or_stops():
    objects = rendered(**NO_CRDS)
    container = named(objects, "Deployment")["pumice-admission"]["spec"]["template"]["spec"]["containers"][0]

    assert "publishNotReadyAddresses" not in named(objects, "Service")["pumice-admission"]["spec"]
    assert container["readinessProbe"]["httpGet"]["path"] == "/readyz/registered"


def test_a_slow_node_can_be_given_longer_for_probes():
    objects = rendered(pods={"startupSeconds": 600, "probeTimeoutSeconds": 30}, **NO_CRDS)
    container = named(objects, "Deployment")["pumice-worker"]["spec"]["template"]["spec"]["containers"][0]

    assert container["startupProbe"]["periodSeconds"] * container["startupProbe"]["failureThreshold"] == 600
    assert {container[f"{each}Probe"]["timeoutSeconds"] for each in ("startup", "liveness", "readiness")} == {30}


def test_every_role_is_given_the_scope():
    scope = {"names": ["a", "b"], "nodeSelector": ["role:train", "role:serve"], "defaultQueue": "lab"}
    wanted = {"PUMICE_SCHEDULER_NAME": "a,b", "PUMICE_NODE_SELECTOR": "role:train,role:serve"}
    wanted["PUMICE_DEFAULT_QUEUE"] = "lab"
    deployments = named(rendered(scheduler=scope, **NO_CRDS), "Deployment")

    for role in ("web", "worker", "admission"):
        env = deployments[f"pumice-{role}"]["spec"]["template"]["spec"]["containers"][0]["env"]
        assert {each["name"]: each.get("value") for each in env}.items() >= wanted.items()


def test_the_worker_may_read_only_the_secret_that_its_discovery_names():
    objects = rendered(controllers={"config": {"networkTopologyDiscovery": [SOURCE]}}, **NO_CRDS)

    reads = {each for each in granted(objects, "pumice-worker") if each[2:4] == ("secrets", "get")}
    assert reads == {("fabric", "", "secrets", "get", "ufm")}


def test_only_the_listed_namespaces_reach_the_metrics():
    objects = rendered(**NO_CRDS)

    spec = named(objects, "NetworkPolicy")["pumice-metrics"]["spec"]
    assert spec["podSelector"]["matchLabels"] == named(objects, "Service")["pumice-metrics"]["spec"]["selector"]
    [test] = spec["ingress"][0]["from"][0]["namespaceSelector"]["matchExpressions"]
    assert test["values"] == ["kube-system", "monitoring", "pumice"]
    assert not named(rendered(monitoring={"namespaces": []}, **NO_CRDS), "NetworkPolicy")


def test_the_notes_name_the_scheduler_names_that_were_given(tmp_path):
    # Only an install prints the notes, and offline it cannot be told a version of Kubernetes.
    about = shutil.copytree(CHART, tmp_path / "pumice") / "Chart.yaml"
    about.write_text(yaml.safe_dump(yaml.safe_load(about.read_text()) | {"kubeVersion": ""}))
    values = NO_CRDS | {"scheduler": {"names": ["batch", "train"]}}

    printed = helm("install", "pumice", about.parent, "--dry-run=client", values=values)

    assert "whose schedulerName is batch or train," in printed
