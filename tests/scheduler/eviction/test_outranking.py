"""Room that is being freed for pods above a minimum is theirs, all of it."""

import pytest

from tests.support.builders import gang, gpus, node, per_job, priority_class, queue
from tests.support.live import Live


def growing(*others):
    """A job that runs on `a`, and has four more pods for `b` and `c`."""
    own = gang("elastic", 6, minimum=2, gpus=4, queue="lab", on="aa")
    queues = queue("lab", deserved=gpus(24)), queue("guests")
    return Live(*map(node, "abc"), priority_class("high", 9), queues, own, *others)


@pytest.mark.parametrize("has_other_room", [False, True])
def test_a_higher_priority_takes_no_part_of_what_was_cleared_for_them(has_other_room):
    live = growing(gang("borrower", 2, gpus=8, queue="guests", on="bc"))
    assert per_job(live.at(0).evictions) == {"borrower": 2}
    live.put(gang("urgent", gpus=8, queue="guests", priority="high"), [node("small", gpus=4)] * has_other_room)

    plan = live.at(1)

    assert (plan.nominations, plan.evictions) == ([], [])
