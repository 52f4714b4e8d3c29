import json
import time

import pytest

from controlplane.cluster.port import Listing, Refused
from controlplane.cluster.timestamps import timestamp
from controlplane.controllers.limits import controller
from controlplane.controllers.limits.asking import of_operators
from controlplane.controllers.limits.course import Terms, advance
from controlplane.controllers.limits.stopwatch import Stopwatch
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.kinds import BATCH_JOB, JOB, POD, POD_GROUP, QUEUE
from scheduler.manifests.meta import Manifest
from scheduler.manifests.time.attempts import Attempt
from scheduler.manifests.time.limits import TimePolicy
from tests.support.builders import volcano_job
from tests.support.submissions import pod_spec
from tests.support.waiting import eventually

HOUR, DAY = 3600, 86400
NONE, FOUR_HOURS = TimePolicy(), TimePolicy(max_runtime=4 * HOUR)
SECOND = {names.MAX_RUNTIME: "1s"}


def play(*steps):
    attempt = None
    for ran, *terms in steps:
        attempt = advance(attempt, Terms(*terms), 0, ran)
    return attempt and (attempt.allowed, attempt.warned)


@pytest.mark.parametrize(
    ("steps", "outcome"),
    [
        pytest.param([(0, NONE, None)], None, id="no limit by default"),
        pytest.param([(0, FOUR_HOURS, None)], (4 * HOUR, False), id="the queue's"),
        pytest.param([(0, NONE, HOUR), (3240, NONE, HOUR)], (HOUR, True), id="warned a tenth before"),
        pytest.param([(0, NONE, HOUR), (5000, NONE, HOUR)], (5360, True), id="a missed warning is made up for"),
        pytest.param([(3 * DAY, FOUR_HOURS, None)], (3 * DAY + HOUR, True), id="newly set on a job that is past it"),
        pytest.param([(0, FOUR_HOURS, None), (7200, TimePolicy(HOUR), None)], (7920, True), id="tightened"),
        pytest.param(
            [(0, FOUR_HOURS, None), (7200, TimePolicy(HOUR), None), (7300, FOUR_HOURS, None)],
            (4 * HOUR, False),
            id="tightened and undone",
        ),
        pytest.param([(0, NONE, HOUR), (60, NONE, DAY)], (HOUR, False), id="its owner raises it"),
        pytest.param([(0, NONE, HOUR), (60, NONE, None)], (HOUR, False), id="its owner removes it"),
        pytest.param([(0, NONE, HOUR), (60, NONE, 600)], (600, False), id="its owner shortens it"),
        pytest.param([(0, NONE, HOUR), (3500, NONE, HOUR), (3501, NONE, HOUR, HOUR)], (7200, False), id="extended"),
    ],
)
def test_the_course_of_an_attempt(steps, outcome):
    assert play(*steps) == outcome


def test_a_workers_clock_that_is_ahead_adds_nothing_to_an_attempt():
    class DayBehind:
        def create(self, kind, body, dry_run):
            return {"metadata": {"creationTimestamp": timestamp(time.time() - DAY)}}

    origin = Stopwatch(DayBehind()).origin("default", int(time.time()) - DAY - 100)

    assert 90 < time.monotonic() - origin < 200


def bind_all(stage, count=1):
    def grouped():
        return [each for each in stage.all(POD) if names.GROUP_NAME in each["metadata"].get("annotations", {})]

    eventually(lambda: len(grouped()) == count)
    for each in grouped():
        stage.cluster.bind("default", each["metadata"]["name"], each["metadata"]["uid"], "n")


def bare_pod(stage, annotations=None):
    metadata = {"name": "p", "annotations": annotations or {}}
    stage.cluster.create(POD, {"metadata": metadata, "spec": pod_spec(schedulerName="volcano")})
    bind_all(stage)


def attempt_of(stage):
    return next((Attempt.of(convert(each, Manifest).metadata) for each in stage.all(POD_GROUP)), None)


def is_leaving(stage):
    return all("deletionTimestamp" in each["metadata"] for each in stage.all(POD))


def test_a_volcano_job_is_warned_and_terminated_without_a_retry(stage):
    job = volcano_job("train", policies=[{"event": "PodEvicted", "action": "RestartJob"}])
    job["metadata"]["annotations"] = SECOND | {names.RUNTIME_EXTENSION: "1h"}
    stage.cluster.create(JOB, job)
    stage.set_group(phase="Inqueue")
    bind_all(stage)

    eventually(lambda: stage.status(JOB, "train")["state"].get("reason") == "TimeLimit")

    assert stage.status(JOB, "train")["state"]["phase"] in ("Terminating", "Terminated")
    assert not stage.status(JOB, "train").get("retryCount")
    assert "time limit of 1s" in stage.events("TimeLimitNear")[0]


def test_a_batch_job_fails(stage):
    spec = {"template": {"spec": pod_spec(schedulerName="volcano")}}
    stage.cluster.create(BATCH_JOB, {"metadata": {"name": "sweep", "annotations": SECOND}, "spec": spec})
    bind_all(stage)

    assert eventually(lambda: stage.status(BATCH_JOB, "sweep").get("conditions"))[0]["type"] == "Failed"


def test_an_operators_pods_are_evicted_and_their_group_is_requeued(stage):
    stage.cluster.create(POD_GROUP, {"metadata": {"name": "g"}, "spec": {"minMember": 1}})
    bare_pod(stage, SECOND | {names.GROUP_NAME: "g"})

    eventually(lambda: is_leaving(stage))

    marks = stage.cluster.get(POD_GROUP, "default", "g")["metadata"]["annotations"]
    assert (marks[names.MAX_RUNTIME], marks[names.RUNTIME_REQUEUED]) == ("1s", str(attempt_of(stage).ends))


def test_a_new_limit_leaves_an_old_job_a_grace_which_a_restart_keeps(stage):
    bare_pod(stage)
    placed = {"type": "PodScheduled", "status": "True", "lastTransitionTime": timestamp(time.time() - 3 * DAY)}
    old = convert(stage.cluster.patch(POD, "default", "p", {"status": {"conditions": [placed]}}, status=True), Manifest)
    eventually(lambda: stage.cache.store(POD).get("default/p").metadata == old.metadata)

    eventually(lambda: "default" in stage.names(QUEUE))
    stage.cluster.patch(QUEUE, "", "default", {"metadata": {"annotations": {names.MAX_RUNTIME: "1h"}}})
    before = eventually(lambda: attempt_of(stage))
    stage.stop()
    stage.start()
    [group] = stage.names(POD_GROUP)
    stage.cluster.patch(POD_GROUP, "default", group, {"metadata": {"annotations": {names.RUNTIME_EXTENSION: "1s"}}})
    eventually(lambda: attempt_of(stage).limit == HOUR + 1)

    assert before.ends > time.time() + HOUR / 2
    assert (attempt_of(stage).ends, len(stage.events("TimeLimitNear")), is_leaving(stage)) == (before.ends, 1, False)


def test_a_job_that_cannot_be_ended_is_reported(stage, monkeypatch):
    def refuse(*args, **kwargs):
        raise Refused(403, "a webhook says no")

    monkeypatch.setattr(controller, "PATIENCE_S", 0.0)
    monkeypatch.setattr(stage.cluster, "evict", refuse)
    bare_pod(stage, SECOND)

    assert "could not be ended: a webhook says no" in eventually(stage.controllers.problems)[0]
    assert eventually(lambda: attempt_of(stage).problem) == "a webhook says no"


def test_a_pod_that_never_stops_is_reported_until_it_has_gone(stage, monkeypatch):
    monkeypatch.setattr(controller, "LONGEST_STOP_S", 0.05)
    metadata = {"name": "p", "annotations": SECOND, "finalizers": ["example.com/hold"]}
    stage.cluster.create(POD, {"metadata": metadata, "spec": pod_spec(schedulerName="volcano")})
    bind_all(stage)

    assert "pod p is still stopping" in eventually(stage.controllers.problems)[0]
    stage.set_pod("p", "Failed")
    eventually(lambda: not stage.controllers.problems())


def test_the_limit_of_the_topmost_operators_object_is_found():
    def made(name, owner=None, **annotations):
        owners = [{"apiVersion": "ray.io/v1", "kind": owner, "name": name, "controller": True}] if owner else []
        return {"metadata": {"name": name, "annotations": annotations, "ownerReferences": owners}}

    class Operators:
        def list(self, kind, fields, labels):
            found = made("r", "RayJob") if kind.plural == "rayclusters" else made("r", **{names.MAX_RUNTIME: "2h"})
            return Listing([json.dumps(found).encode()], "1")

    group = convert(made("r", "RayCluster"), Manifest)

    assert of_operators(Operators(), group.metadata) == {names.MAX_RUNTIME: "2h"}
