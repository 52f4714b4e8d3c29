"""Remedies and what-ifs where kept room, a reservation or a least run time is in the way."""

import pytest

from scheduler.engine.config import default_config
from scheduler.explain.answers import Patch
from scheduler.explain.changes.time import limits_within
from scheduler.explain.explanation import explain
from scheduler.explain.what_if import what_if
from scheduler.explain.world import World
from scheduler.manifests import names
from scheduler.manifests.meta import ManifestError
from scheduler.reasons.redaction import Redactor
from tests.support.builders import flatten, gang, node, nodes, priority_class, queue, typed
from tests.support.remedy_checks import patched, starts, tried_at
from tests.support.reservations import HOUR, NOW, moment, reservation

STARTED = {"conditions": [{"type": "PodScheduled", "status": "True", "lastTransitionTime": moment(0)}]}


def timed(limit=None, expected=None):
    given = {names.MAX_RUNTIME: limit, names.EXPECTED_RUNTIME: expected}
    return {"meta": {"annotations": {key: value for key, value in given.items() if value}}}


def world_of(*objects):
    return World(map(typed, flatten(objects)), default_config(), NOW)


def remedies(*objects, **more):
    """By their steps' codes. Each is checked on a cluster that is built anew."""
    found = explain(world_of(*objects), "default/j", **more).remedies
    for each in () if more else found:
        changed = patched(flatten(objects), each.patches)
        assert starts(changed, default_config(), ("default", "j"), tried_at(each, NOW)), each.message
    return {" ".join(step.code for step in each.steps): each for each in found}


def kept_for_big(**own):
    """One node is idle, and kept for `big` until the other is free in two and a half hours."""
    running = gang("old", gpus=8, on=["n0"], spec=timed("150m"), status=STARTED)
    return nodes(2), running, gang("big", 2, gpus=8, age=9, spec=timed("1h")), gang("j", gpus=8, spec=timed(**own))


@pytest.mark.parametrize(
    ("gaps", "least", "limits"),
    [
        ([2.5], 0, [2]),
        ([2.1, 7, 2.2], 0, [6, 2]),
        ([2.5], 2.25, [2.25]),
        ([2.5], 3, []),
        ([0.01], 0, []),
        ([80], 0, [72]),
    ],
)
def test_a_limit_is_round_fits_its_gap_and_is_no_less_than_is_needed(gaps, least, limits):
    assert limits_within([each * HOUR for each in gaps], least * HOUR) == tuple(each * HOUR for each in limits)


@pytest.mark.parametrize("own", [{}, {"limit": "1d"}], ids=str)
def test_a_limit_lets_it_into_kept_room_and_no_nodes_are_asked_for(own):
    found = remedies(*kept_for_big(**own))

    assert found["LimitRuntime"].patches[0].merge == {"metadata": {"annotations": {names.MAX_RUNTIME: "2h"}}}
    assert not any("AddNodes" in codes for codes in found)


def test_no_limit_is_offered_that_would_cut_it_short():
    assert not any("LimitRuntime" in codes for codes in remedies(*kept_for_big(expected="3h")))


def test_it_waits_for_the_owner_of_kept_room_until_that_has_ended():
    (step,) = remedies(*kept_for_big(expected="3h"))["WaitForJobs"].steps

    assert "big" in [each.name for each in step.jobs]
    assert step.until == NOW + 3.5 * HOUR and "2027-01-04 11:30 UTC" in step.message


def test_the_longest_limit_that_works_is_offered():
    windows = reservation("soon", 1, 9, nodes=["n0"]), reservation("later", 5, 9, nodes=["n1"])

    one, both = (remedies(nodes(2), windows, gang("j", pods, gpus=8))["LimitRuntime"] for pods in (1, 2))

    assert "of 4h," in one.message and "of 45m," in both.message


def test_it_can_wait_for_a_reservation_to_end():
    found = remedies(node("n0"), reservation("repair", -1, 4, nodes=["n0"]), gang("j", gpus=8))

    assert found["WaitForReservation"].message == "Wait until 2027-01-04 12:00 UTC, when reservation repair ends."
    assert "LimitRuntime" not in found


def test_it_waits_out_reservations_that_follow_each_other():
    windows = reservation("a", -1, 4, nodes=["n0"]), reservation("b", 4, 6, nodes=["n0"])

    assert remedies(node("n0"), windows, gang("j", gpus=8))["WaitForReservation"].steps[0].until == NOW + 6 * HOUR


def test_a_tenant_is_not_told_a_reservation_s_name_that_names_another():
    redactor = Redactor(frozenset({"default"}), taken=frozenset({"speech"}))

    found = remedies(node("n0"), reservation("speech-run", -1, 4, nodes=["n0"]), gang("j", gpus=8), redactor=redactor)

    assert "speech" not in found["WaitForReservation"].message


def test_it_can_wait_until_its_victims_have_had_their_time():
    sheltering = queue("default", annotations={names.MIN_RUNTIME: "2h"}), priority_class("high", 100)
    jobs = gang("old", gpus=8, on=["n0"], status=STARTED), gang("j", gpus=8, priority="high")

    remedy = remedies(node("n0"), sheltering, jobs)["WaitForMinRuntime"]

    assert (remedy.steps[0].until, [each.name for each in remedy.evicts]) == (NOW + 2 * HOUR, ["old"])


def test_what_if_says_whom_a_reservation_puts_off():
    world = world_of(kept_for_big(expected="3h"))

    def effects(*hours, on="n0"):
        return what_if(world, [Patch("Reservation", "", "r", create=reservation("r", *hours, nodes=[on]))])

    assert "big" in [each.name for each in effects(3, 20).put_off]
    assert effects(100, 101).put_off == ()
    with pytest.raises(ManifestError, match="gone"):
        effects(3, 4, on="gone")
