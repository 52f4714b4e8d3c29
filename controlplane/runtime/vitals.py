"""The metrics of a worker's own parts, read at each scrape."""

import time
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client.core import GaugeMetricFamily

from controlplane.runtime.configs.config_file import ReloadedFile
from controlplane.runtime.health import Health
from controlplane.runtime.publishing import Publishing
from controlplane.runtime.scheduling import Scheduling


def problem_vitals(health: Health) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily("pumice_problems", "Problems that the Overview page names.", len(health.problems))


def config_vitals(files: Mapping[str, ReloadedFile[Any]]) -> Iterator[GaugeMetricFamily]:
    good = GaugeMetricFamily("pumice_config_valid", "0 while the file's last edit is refused.", labels=["config"])
    loaded = GaugeMetricFamily(
        "pumice_config_loaded_timestamp_seconds", "When the config in force was read.", labels=["config"]
    )
    for name, file in files.items():
        good.add_metric([name], not file.problem)
        loaded.add_metric([name], file.loaded_at)
    yield from (good, loaded)


def publishing_vitals(publishing: Publishing) -> Iterator[GaugeMetricFamily]:
    if (flushed_at := publishing.flushed_at) is not None:
        yield GaugeMetricFamily("pumice_database_up", "0 while writes to the database fail.", not publishing.failures)
        age = time.monotonic() - flushed_at
        yield GaugeMetricFamily("pumice_publisher_age_seconds", "Since the publisher last finished a round.", age)


def loop_vitals(looked_at: float) -> Iterator[GaugeMetricFamily]:
    age = time.monotonic() - looked_at
    yield GaugeMetricFamily("pumice_loop_age_seconds", "Since the scheduler last looked for work.", age)


def scheduling_vitals(scheduling: Scheduling) -> Iterator[GaugeMetricFamily]:
    yield from loop_vitals(scheduling.looked_at)
    yield GaugeMetricFamily("pumice_statuses_owed", "Statuses that wait for their turn.", scheduling.reporter.owed())
