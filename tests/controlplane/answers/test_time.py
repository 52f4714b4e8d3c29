"""A time limit as a remedy, and limits and reservations as what-ifs, over REST."""

import time

import pytest

from scheduler.manifests.kinds import JOB
from scheduler.manifests.names import MAX_RUNTIME
from tests.support.explained import create
from tests.support.reservations import moment, reservation


@pytest.fixture
def booked(site):
    create(site.cluster, reservation("repair", 2.5, 4, now=time.time(), nodes=["n"]))
    site.submit()
    return site


def test_a_member_applies_a_limit_and_the_job_keeps_its_place(booked):
    remedy, uid = booked.remedy("LimitRuntime"), booked.cluster.get(JOB, "vision", "train")["metadata"]["uid"]

    booked.apply(remedy, "viewer", 403)
    booked.apply(remedy)

    meta = booked.cluster.get(JOB, "vision", "train")["metadata"]
    assert (meta["annotations"][MAX_RUNTIME], meta["uid"]) == ("2h", uid)
    assert booked.starts()


def test_a_limit_that_was_set_meanwhile_is_not_overwritten(booked):
    remedy = booked.remedy("LimitRuntime")
    booked.cluster.patch(JOB, "vision", "train", {"metadata": {"annotations": {MAX_RUNTIME: "1h"}}})

    booked.apply(remedy, status=409)


def test_waiting_for_a_reservation_has_nothing_to_apply(booked):
    remedy = booked.remedy("WaitForReservation")

    assert (remedy["action"], remedy["obstacle"], remedy["by_hand"]) == ("none", "", [])


@pytest.mark.parametrize(("limit", "starts"), [("2h", ["train"]), ("3h", [])])
def test_what_if_tries_a_limit(booked, limit, starts):
    effects = booked.api("member").post("what-if/", {"limits": {"vision/train": limit}})

    assert [each["name"] for each in effects["starts"]] == starts


@pytest.mark.parametrize(
    ("who", "key", "limit", "words"),
    [
        ("member", "vision/train", "soon", "not a duration"),
        ("member", "train\0", "2h", "There is no job"),
        ("other_owner", "vision/train", "2h", "There is no job"),
    ],
)
def test_a_limit_that_cannot_be_tried_is_refused(booked, who, key, limit, words):
    assert words in str(booked.api(who).post("what-if/", {"limits": {key: limit}}, 400))


def test_what_if_tries_a_reservation(site):
    site.submit()
    span = {"start": moment(1, time.time()), "end": moment(2, time.time())}

    def ask(who, on, status):
        return site.api(who).post("what-if/", {"reservation": span | {"nodes": on}}, status)

    assert [each["name"] for each in ask("viewer", ["n"], 200)["held_back"]] == ["train"]
    assert "gone" in str(ask("admin", ["gone"], 400))
    assert "reservation" in str(ask("admin", [], 400))
    ask("owner", ["n"], 403)
