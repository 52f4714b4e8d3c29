import msgspec

from controlplane.db.mirror import rows
from scheduler.engine.live import Engine
from tests.support.builders import NOW, flatten, queue, typed
from tests.support.cast import cast  # noqa: F401
from tests.support.devices import card, device_config, gpu_node, holding, mig_card, mig_settings, sharing
from tests.support.mirror import node_row


def mirror(*objects):
    engine = Engine(sharing())
    for each in flatten([queue("default"), *objects]):
        engine.put(typed(each))
    engine.session(NOW)
    for name, report in engine.changes().nodes.items():
        row = rows.node_row(engine.state.nodes.records[name].manifest, report)
        node_row(
            name, gpus=0, devices=msgspec.to_builtins(row["devices"]), unreadable_devices=row["unreadable_devices"]
        )


def test_the_gpus_page_shows_each_share_of_a_device(cast):  # noqa: F811
    mirror(
        device_config(mig_settings()),
        gpu_node("n", card("a"), card("<b>", healthy=False), card("c"), mig_card("m")),
        gpu_node("garbled", register="junk"),
        *(holding("x", "n", "a", 4000, 30), holding("y", "n", "a", 8000), holding("z", "n", "c", 1, 100)),
        holding("in-instance", "n", "m[mixed-0]", 15000),
    )

    response = cast.browser("admin").get("/gpus/")

    panel = response.context["shared"]
    sums = [(each.name, each.idle, each.shares, each.memory_used, each.largest_free) for each, _ in panel["types"]]
    assert sums == [("NVIDIA-T4", 0, 3, 12001, 4000), ("NVIDIA-A100", 0, 1, 20000, 20000)]
    parts = [(each.kind, each.width) for each in panel["rows"][0][2].parts]
    assert parts == [("share", "50.00%"), ("share", "25.00%"), ("free", "25.00%")]
    assert "The list of NVIDIA devices on garbled is empty or unreadable" in response.text
    assert "&lt;b&gt;" in response.text
    assert "No GPUs" not in response.text
