from unittest.mock import Mock

import pytest

from controlplane.runtime.health import Health
from controlplane.tasks.publishing import publishers

WRITERS = (
    "SnapshotWriter",
    "GpuUseWriter",
    "DifferenceWriter",
    "LedgerKeeper",
    "MirrorWriter",
    "Bookkeeper",
    "Recorder",
    "Historian",
    "Noticer",
)


@pytest.mark.parametrize("broken", WRITERS)
def test_a_failure_holds_up_only_the_sinks_that_read_its_rows(broken, monkeypatch):
    writes = {name: Mock(side_effect=ValueError(name) if name in (broken, "Noticer") else None) for name in WRITERS}
    for name, write in writes.items():
        monkeypatch.setattr(publishers, name, Mock(return_value=Mock(flush=write, write=write, keep_ledger=write)))
    publisher = publishers.publishers_for(Mock())(Mock())

    with pytest.raises(ValueError, match=broken):
        publisher.flush(Health("a", False, False, None, 0.0, 0, 0, ()), lambda: True)

    held_up = [name for name, write in writes.items() if not write.called]
    assert held_up == (["Recorder", "Historian", "Noticer"] if broken == "MirrorWriter" else [])
