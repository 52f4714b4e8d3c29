import pytest

from controlplane.cluster.cache import Cache
from controlplane.runtime.configs.config_file import ConfigFile
from controlplane.runtime.vetting import Vetting
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import NODE
from scheduler.manifests.names import DRAIN_OWNER
from scheduler.manifests.volcano.scheduling import PodGroup
from scheduler.plan.plan import DrainStep
from scheduler.state.drains.book import NO_RECORD
from scheduler.state.drains.record import DrainRecord

UNDER_WAY, COOLING = DrainRecord("rack-1", 7_000_000_000), DrainRecord(attempts=2, cool_off_until=1_700_000_000)


@pytest.fixture
def vetting(sandbox):
    sandbox.create(NODE, {"metadata": {"name": "n", "annotations": {DRAIN_OWNER: "lab/marked"}}})
    cache = Cache(sandbox)
    nodes = cache.store(NODE)
    assert cache.wait_synced(10)
    yield Vetting(nodes, lambda: ConfigFile(None).config)
    cache.stop()


def believed(vetting, record, name="hero", resuming=False):
    annotations = {key: value for key, value in record.patch(NO_RECORD) if value}
    group = convert({"metadata": {"namespace": "lab", "name": name, "uid": name, "annotations": annotations}}, PodGroup)
    return DrainRecord.read(vetting.vetted(group, resuming=resuming).metadata.annotations)


def test_only_a_record_that_the_engine_decided_is_believed(vetting):
    assert believed(vetting, UNDER_WAY) == NO_RECORD

    vetting.decided([DrainStep("lab", "hero", "hero", COOLING.patch(NO_RECORD), "", "", "", None)])

    assert believed(vetting, COOLING) == believed(vetting, NO_RECORD) == believed(vetting, UNDER_WAY) == COOLING


def test_a_drain_is_resumed_only_if_its_nodes_bear_it_out(vetting):
    assert believed(vetting, UNDER_WAY, "marked", resuming=True) == UNDER_WAY
    assert believed(vetting, UNDER_WAY, "forged", resuming=True) == NO_RECORD
    assert believed(vetting, COOLING, "cooling", resuming=True) == COOLING
