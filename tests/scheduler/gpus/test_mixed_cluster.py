"""With every kind of GPU in play, no model, queue or user passes its limit, and every report has the right total."""

import json

from scheduler.manifests import names
from tests.support.builders import GPU
from tests.support.mixed_gpus import FORMS, MixedGpus

BELOW = {"root": ("red", "blue", "green"), "lab": ("red", "blue")}


def held_in(mixed, queue, key, user=None):
    return sum(
        amount
        for (own, model, whose), amount in mixed.held("queue", "model", "user").items()
        if own in BELOW.get(queue, [queue]) and key in (GPU, names.MODEL_KEY + model) and user in (None, whose)
    )


def check_limits(mixed):
    for each in mixed.all("Queue"):
        name = each["metadata"]["name"]
        for key, most in each["spec"].get("capability", {}).items():
            assert held_in(mixed, name, key) <= 1000 * most, (name, key)
        for key, most in json.loads((each["metadata"]["annotations"] or {}).get(names.USER_CAPABILITY, "{}")).items():
            for (user,) in mixed.held("user"):
                assert held_in(mixed, name, key, user) <= 1000 * most, (name, key, user)


def check_reports(mixed):
    reports = mixed.reports
    jobs = [each for each in reports.jobs.values() if each]
    assert {(job.name, job.user, model): amount for job in jobs for model, amount in job.gpus.items()} == mixed.held(
        "job", "user", "model"
    )
    assert {(name,): each.gpus_held for name, each in reports.nodes.items() if each.gpus_held} == mixed.held("node")
    by_pod = [reports.holdings[each["metadata"]["uid"]] for each in mixed.running()]
    assert sum(each.thousandths for each in by_pod) == mixed.held()[()]
    for name, report in reports.queues.items():
        total = held_in(mixed, name, GPU)
        assert sum(report.gpus.values()) == total
        assert report.allocated.get(GPU, 0) == -(-total // 1000)
        for model in ("H100", "A100", "T4", "L40"):
            assert report.allocated.get(names.MODEL_KEY + model, 0) == held_in(mixed, name, names.MODEL_KEY + model)


def play(seed):
    mixed, forms = MixedGpus(seed), set()
    for _ in range(20):
        mixed.come_to_rest()
        check_limits(mixed)
        check_reports(mixed)
        forms |= {form for (form,) in mixed.held("form")}
        mixed.step()
    return forms, mixed.evictions


def test_limits_hold_and_totals_agree():
    forms, evictions = zip(*map(play, range(4)), strict=True)
    assert set().union(*forms) == set(FORMS)
    assert any(evictions)
