from contextlib import closing

from controlplane.answers.encoding import PERIOD_S, SnapshotHeader, decode_part
from controlplane.answers.reader import Replica
from controlplane.db.explain.models import SnapshotPart
from controlplane.tasks.publishing.snapshot import SnapshotWriter
from scheduler.explain.outcomes import baseline
from tests.support.builders import NOW, gang, node, nodes
from tests.support.explained import create, synced_cache
from tests.support.load import measurement
from tests.support.waiting import eventually

CONFIG = {"actions": "enqueue, allocate", "tiers": [{"plugins": [{"name": "usage"}]}]}


def test_explanations_see_the_load_that_the_scheduler_sees(db, sandbox):
    create(sandbox, nodes(1), gang("job"))
    clock, loads, replica = [NOW], [measurement(n0=99)], Replica()

    def starts(reader=replica, later=0):
        clock[0] += PERIOD_S
        writer.flush(lambda: True)
        reader.catch_up()
        return bool(baseline(reader.world(clock[0] + later)).started)

    with (
        synced_cache(sandbox) as cache,
        closing(SnapshotWriter(cache, lambda: SnapshotHeader(CONFIG, load=loads[-1]), lambda: clock[0])) as writer,
    ):
        assert not starts()
        create(sandbox, node("tiny", cpu=0))
        eventually(lambda: not starts() and replica.get("Node", "tiny"))
        assert decode_part(bytes(SnapshotPart.objects.latest("number").data)).header.load is None
        assert not starts(Replica())
        assert starts(Replica(), later=9999)
        loads.append(measurement(clock[0], n0=5))
        assert starts()
