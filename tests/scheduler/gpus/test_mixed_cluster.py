"""With every kind of GPU in play, no model, queue or user passes its limit, and every report has the right total."""

import json

import pytest

from scheduler.manifests import names
from tests.support.builders import GPU
from tests.support.mixed_gpus import FORMS, USERS, MixedGpus

WHOLE = {"h0": 4, "h1": 4, "a0": 4, "plain": 2}
BELOW = {"root": ("red", "blue", "green"), "lab": ("red", "blue")}


def is_within(own, queue):
    return own in BELOW.get(queue, [queue])


def held_in(mixed, queue, key, user=None):
    return sum(
        amount
        for (own, model, whose), amount in mixed.held("queue", "model", "user").items()
        if is_within(own, queue) and key in (GPU, names.MODEL_KEY + model) and user in (None, whose)
    )


def limits_of(queue, users):
    """Each with the user that it is for, if any."""
    for_each = json.loads((queue["metadata"]["annotations"] or {}).get(names.USER_CAPABILITY, "{}"))
    yield from ((key, 1000 * most, None) for key, most in queue["spec"].get("capability", {}).items())
    yield from ((key, 1000 * most, user) for key, most in for_each.items() for user in users)


def check_limits(mixed):
    for each in mixed.all("Queue"):
        for key, most, user in limits_of(each, USERS):
            assert held_in(mixed, each["metadata"]["name"], key, user) <= most, (each["metadata"]["name"], key, user)


def check_no_idle_room(mixed):
    """No job waits for one pod, of whole GPUs or a claim, that a node and all its limits have room for, unkept."""
    for pod, job, form in mixed.lacking_one_pod():
        if any(each.code == "RoomKept" for each in mixed.reports.jobs["default/" + job["metadata"]["name"]].reasons):
            continue
        own, user = job["spec"]["queue"], job["metadata"].get("annotations", {}).get(names.USER, "")
        above = [each for each in mixed.all("Queue") if is_within(own, each["metadata"]["name"])]
        size, hosts = FORMS[form][1], {"one": WHOLE, "two": WHOLE, "claimed": {"dra": 3}}.get(form, {})
        for host, cards in hosts.items():
            labels = mixed.objects["Node", host]["metadata"]["labels"]
            keys = GPU, names.MODEL_KEY + labels.get(names.GPU_MODEL, "")
            assert not (
                labels.items() >= pod["spec"]["nodeSelector"].items()
                and mixed.held("node")[host,] + size <= 1000 * cards
                and all(
                    held_in(mixed, each["metadata"]["name"], key, whose) + size <= most
                    for each in above
                    for key, most, whose in limits_of(each, [user])
                    if key in keys
                )
            ), (pod["metadata"]["name"], host, mixed.reports.jobs["default/" + job["metadata"]["name"]].reasons)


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
        check_no_idle_room(mixed)
        check_reports(mixed)
        forms |= {form for (form,) in mixed.held("form")}
        mixed.step()
    return forms, mixed.evictions


@pytest.mark.long
def test_limits_hold_and_totals_agree():
    forms, evictions = zip(*map(play, range(4)), strict=True)
    assert set().union(*forms) == set(FORMS)
    assert any(evictions)
