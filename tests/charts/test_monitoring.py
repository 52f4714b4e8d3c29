"""The alert rules and the Grafana dashboard, against what a worker serves and what Prometheus takes."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.worker import Runtime
from tests.support.tools import find_tool
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]
ALERTS = ROOT / "charts/pumice/files/alerts.yaml"
ALERT_TESTS = ROOT / "tests/charts/alerts.test.yaml"
RULES = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
DASHBOARD = json.loads((ROOT / "charts/pumice/files/dashboard.json").read_text())
QUERIES = [target["expr"] for panel in DASHBOARD["panels"] for target in panel.get("targets", ())]
METRIC = re.compile(r"\b(?:volcano|pumice|hero|process)_\w+")


class Idle:
    offer = flush = close = lambda *_: None


@pytest.fixture
def served(sandbox):
    runtime = Runtime(sandbox, identity="a", config_file=ConfigFile(None))
    runtime.start()
    runtime.publish_with(lambda cache: Idle())
    eventually(lambda: runtime.metrics.registry.get_sample_value("volcano_queue_share", {"queue_name": "default"}))
    endings = {"counter": "_total", "histogram": "_bucket"}
    yield {family.name + endings.get(family.type, "") for family in runtime.metrics.registry.collect()}
    runtime.stop()


def promtool(*arguments):
    done = subprocess.run([find_tool("promtool"), *arguments], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_each_query_and_rule_names_only_served_metrics(served):
    variables = [each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query"]

    for query in [*QUERIES, *variables, *(rule["expr"] for rule in RULES)]:
        assert set() < set(METRIC.findall(query)) <= served, query


def test_each_alert_is_tested_and_has_advice():
    for rule in RULES:
        assert f'"{rule["alert"]}"' in ALERT_TESTS.read_text()
        assert f"`{rule['alert']}`" in (ROOT / "docs/tasks/monitor.md").read_text()


@pytest.mark.real
def test_the_alerts_fire_when_they_should():
    promtool("check", "rules", ALERTS)
    promtool("test", "rules", ALERT_TESTS)


@pytest.mark.real
def test_prometheus_parses_each_query_of_the_dashboard(tmp_path):
    filled = [query.replace("$__rate_interval", "5m") for query in QUERIES]
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(filled)]
    (path := tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "all", "rules": rules}]}))

    promtool("check", "rules", path)
