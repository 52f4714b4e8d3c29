import time

import pytest

from controlplane.runtime.load.gpus import GpuReport, IdleHolder, NodeUse
from controlplane.tasks.publishing.gpu_use import GpuUseWriter
from tests.support.mirror import job_row, node_row

NOTEBOOK = IdleHolder("vision", "notebook-0", "notebook", "n0", 4)
WHISPER = IdleHolder("speech", "whisper-0", "", "n0", 1)


@pytest.fixture
def page(cast):
    node_row("n0", allocated=8)
    node_row("n1")
    job_row("notebook", namespace="vision", tenant="vision", state="running")
    return lambda who="admin": cast.browser(who).get("/gpus/").content.decode()


def report(*idle, age=0, nodes=None):
    nodes = {"n0": NodeUse(8, 2.46), "unknown": NodeUse(8, 8)} if nodes is None else nodes
    GpuUseWriter().write(GpuReport(time.time() - age, nodes, idle))


def test_use_stands_beside_allocation_with_the_idle_pods(page):
    report(WHISPER, NOTEBOOK)

    html = page()

    assert "<strong>2.5</strong> GPUs' worth in use, on the 8 that are measured" in html
    assert "5 GPUs below 5% use for 30 minutes" in html
    assert html.index("notebook-0") < html.index("whisper-0")
    assert 'href="/jobs/vision/notebook/"' in html


def test_a_tenant_sees_only_its_own_idle_pods(page):
    report(WHISPER, NOTEBOOK)

    html = page("member")

    assert "4 GPUs below" in html
    assert "whisper" not in html
    assert "speech" not in html


def test_old_figures_are_not_shown(page):
    report(NOTEBOOK, age=601)

    html = page()

    assert "too long ago to show" in html
    assert "notebook-0" not in html
    assert "worth in use" not in html


def test_without_dcgm_series_the_page_says_nothing_of_use(page):
    report(NOTEBOOK)
    report(nodes={})

    assert "Held but idle" not in page()
