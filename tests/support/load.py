"""Measured load, for the engine and from a real Prometheus."""

import subprocess
from contextlib import contextmanager

from scheduler.plugins.load.book import LoadBook
from scheduler.state.readings import Measurement, Reading
from tests.support.builders import NOW
from tests.support.processes import Process, fetch
from tests.support.tools import find_tool, free_port


def measurement(at=NOW, **percentages):
    """For each node, one figure for both CPU and memory, or a pair."""
    pairs = {name: each if isinstance(each, tuple) else (each, each) for name, each in percentages.items()}
    readings = {name: Reading(*pair, at) for name, pair in pairs.items()}
    return Measurement(at, 30, {300: readings, 600: readings})


def measured(state, at=NOW, **percentages):
    state.book(LoadBook).measure(measurement(at, **percentages))
    return state


@contextmanager
def prometheus(folder, series, now):
    """Gives the address of a server that scrapes nothing, and holds the last hour of the series.

    Each is a function from a sample's age in seconds to its value, or to None for no sample.
    """
    lines = [
        f"{name} {value} {int(now) - age}"
        for name, value_at in sorted(series.items())
        for age in range(3600, -1, -30)
        if (value := value_at(age)) is not None
    ]
    (folder / "samples").write_text("\n".join([*lines, "# EOF\n"]))
    (folder / "prometheus.yml").write_text("scrape_configs: []\n")
    backfill = [find_tool("promtool"), "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(backfill, cwd=folder, check=True, capture_output=True)
    port = free_port()
    options = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address=127.0.0.1:{port}"]
    with Process([find_tool("prometheus"), *options], folder / "prometheus.log", cwd=folder) as server:
        server.until(lambda: fetch(port, "/-/ready")[0] == 200)
        yield f"http://127.0.0.1:{port}"
