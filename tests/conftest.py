import gc
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

from controlplane.cli import YOUNG_OBJECTS
from controlplane.cluster.scope import use_scope
from controlplane.sandbox import Sandbox
from scheduler.manifests.scope import USUAL_SCOPE
from tests.support.paths import NO_UPSTREAM, UPSTREAM

settings.register_profile(
    "pumice", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("pumice")
# A controller stops its watches a moment after it is told to. Their complaint must not reach the next test's log.
logging.getLogger("controlplane.cluster.cache").addFilter(lambda record: "sandbox is closed" not in record.getMessage())


@pytest.fixture
def sandbox():
    cluster = Sandbox()
    yield cluster
    cluster.close()


@pytest.fixture(scope="session")
def api_server():
    """Shared by the whole run, so a test must use names of its own."""
    from tests.support.apiserver import ApiServer

    with ApiServer() as server:
        yield server


def pytest_collection_finish():
    """The garbage collector is set as `pumice` sets it, and leaves alone the thousands of collected tests."""
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)


def pytest_sessionfinish(session):
    """In CI a skip means a missing tool, which must not pass for a green run. Only others' data may be absent."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not (os.environ.get("CI") and reporter):
        return
    excuse = None if UPSTREAM.is_dir() else f"Skipped: {NO_UPSTREAM}"
    if skipped := [report for report in reporter.stats.get("skipped", ()) if report.longrepr[2] != excuse]:
        reporter.line("")
        for report in skipped:
            reporter.line(f"CI allows no skipped test: {report.nodeid}: {report.longrepr[2]}", red=True)
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED


@pytest.fixture(autouse=True)
def usual_scope():
    """A command that a test runs in this process sets the scope for good."""
    yield
    use_scope(USUAL_SCOPE)
