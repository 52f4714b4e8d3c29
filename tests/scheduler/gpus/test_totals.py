"""What the cluster's size means for queues, where not all of its GPUs are whole."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.settle import settle
from tests.support import devices
from tests.support.builders import GPU, NOW, cluster, gang, node, placed, queue
from tests.support.mixed_gpus import MixedGpus, model_key


def test_root_may_have_every_kind_of_gpu_and_follows_the_devices():
    world = MixedGpus(0)
    world.come_to_rest()
    limit = world.reports.queues["root"].limit
    assert (limit[GPU], limit[model_key("L40")]) == (21, 3000)

    world.drop("ResourceSlice", world.all("ResourceSlice")[0]["metadata"]["name"])
    world.come_to_rest()
    assert world.reports.queues["root"].limit[GPU] == 18


@pytest.mark.parametrize(("in_use", "started"), [(["whole"], 4), ([], 2)])
def test_shares_that_sum_past_their_cards_are_stopped_only_for_an_unused_guarantee(in_use, started):
    nodes = [devices.gpu_node("shared"), node("whole", gpus=2)]
    queues = [queue("lab"), queue("owed", guarantee={GPU: 2}, deserved={GPU: 2})]
    forms = [devices.vgpu(12000, 10), devices.vgpu(2000, 80)] * 2
    shares = [devices.asking(f"s{i}", each, queue="lab") for i, each in enumerate(forms)]
    owed = [gang("owed", gpus=2, queue="owed", on=in_use)] if in_use else []

    assert len(placed(settle(cluster(nodes, queues, shares, owed), default_config(), NOW))) == started


@pytest.mark.parametrize("seed", range(3))
def test_what_waits_is_measured_as_it_will_be_held(seed):
    world = MixedGpus(seed)
    world.come_to_rest()

    waiting = world.awaited()
    assert {key: each.gpus_pending for key, each in world.reports.jobs.items() if each and each.gpus_pending} == waiting
    assert any(each % 1000 for each in waiting.values())
