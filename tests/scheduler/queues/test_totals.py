from tests.support.builders import gang, node, queue
from tests.support.live import Live


def test_no_total_is_kept_for_a_queue_that_went_before_its_jobs():
    live = Live(node("n"), lab := queue("lab"), job := gang("j", gpus=1, on=["n"], queue="lab"))
    for gone in ([], lab, job):
        live.drop(gone)
        live.at(0)
        live.engine.changes()

    assert "lab" not in live.engine.state.queues._totals
