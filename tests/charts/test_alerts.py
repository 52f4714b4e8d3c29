import re
from pathlib import Path

import yaml

from controlplane.runtime.metrics import Metrics

ALERTS = Path(__file__).parents[2] / "charts/pumice/files/alerts.yaml"


def test_each_drain_alert_reads_a_metric_that_is_there_from_the_start():
    (group,) = (each for each in yaml.safe_load(ALERTS.read_text())["groups"] if each["name"] == "pumice-drains")
    names = [re.search(r"hero_\w+", rule["expr"])[0] for rule in group["rules"]]

    assert "hero_drains_timed_out_total" in names
    assert {Metrics().registry.get_sample_value(name) for name in names} == {0}
