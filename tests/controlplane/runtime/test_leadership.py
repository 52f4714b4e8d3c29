import threading
from queue import SimpleQueue

import pytest

from controlplane.cluster.guard import Fenced
from controlplane.cluster.lease import Lease
from controlplane.runtime import leadership
from scheduler.manifests.kinds import NAMESPACE


def test_a_duty_that_was_fenced_for_an_instant_starts_afresh(sandbox, monkeypatch):
    monkeypatch.setattr(leadership, "RENEW_S", 0.02)
    terms, barred = SimpleQueue(), set()

    def duty(cluster, over):
        terms.put(cluster)
        over.wait()

    lease = Lease(sandbox, "kube-system", "test", "a")
    # Only this thread is barred, so the Lease itself never notices.
    leader = leadership.Leadership(sandbox, lease, duty, allowed=lambda: threading.get_ident() not in barred)
    leader.start()
    first = terms.get(timeout=10)

    barred.add(threading.get_ident())
    with pytest.raises(Fenced):
        first.create(NAMESPACE, {"metadata": {"name": "lab"}})
    barred.clear()

    assert terms.get(timeout=10).create(NAMESPACE, {"metadata": {"name": "lab"}})
    leader.stop()
    leader.join()
