"""What-ifs over REST."""

import json

import pytest

from controlplane.db.accounts.models import Scope
from scheduler.manifests.kinds import JOB, QUEUE
from tests.support.builders import GPU, gang
from tests.support.explained import create, publish
from tests.support.mixed_gpus import for_each_user
from tests.support.rest import Rest
from tests.support.submissions import job_document, pod_spec, task

RAISE = {"queues": {"vision": {"capability": {GPU: 6}}}}


def new_job(gpus, namespace="vision", replicas=1, **spec):
    work = task(replicas=replicas, spec=pod_spec({"limits": {GPU: str(gpus)}}))
    return {"job": job_document(work, name="new", metadata={"namespace": namespace}, **spec)}


def names(effects, field):
    return [each["name"] for each in effects[field]]


@pytest.mark.parametrize("who", ["admin", "viewer", "owner"])
def test_a_higher_limit_starts_a_job_and_nothing_is_written(site, who):
    site.submit(gpus=6)
    version = site.cluster.list(QUEUE).version

    effects = Rest(site.cast.api(who, Scope.READ)).post("what-if/", RAISE)

    assert (names(effects, "starts"), effects["evicts"], effects["verified"]) == (["train"], [], True)
    assert site.cluster.list(QUEUE).version == version and not site.why()["starts"]


def test_a_limit_can_be_taken_away(site):
    site.submit(gpus=6)

    assert names(site.api("admin").post("what-if/", {"queues": {"vision": {"capability": {}}}}), "starts") == ["train"]


@pytest.mark.parametrize("change", [{"cordon": ["n"]}, {"config": "actions: enqueue\ntiers: []"}], ids=str)
def test_a_cordon_or_a_config_holds_a_job_back(site, change):
    site.submit()

    assert names(site.api("admin").post("what-if/", change), "held_back") == ["train"]


def test_a_queue_that_is_newer_than_the_snapshot_is_tried_as_the_cluster_has_it(site):
    site.api("admin").post("queues/", {"name": "fresh"}, 201)

    site.api("admin").post("what-if/", {"queues": {"fresh": {"weight": 2}, "below": {"parent": "fresh"}}})
    effects = site.api("admin").post("what-if/", {"queues": {"fresh": {"capability": {GPU: 2}}}})

    assert [(each["queue"], each["before"], each["after"]) for each in effects["limits"]] == [("fresh", "8", "2")]


def test_a_submission_is_explained_and_not_stored(site):
    fits, too_large = (site.api("member").post("what-if/", new_job(gpus))["submitted"][0] for gpus in (2, 6))

    assert (fits["starts"], too_large["never"]) == (True, True)
    assert not site.cluster.list(JOB).items


def test_a_tenant_learns_how_many_would_be_evicted_but_not_who(site):
    site.cluster.patch(QUEUE, "", "speech", {"spec": {"capability": None}})
    create(site.cluster, gang("secret", gpus=8, on=["n"], namespace="speech", queue="speech"))
    site.submit()
    change = {"queues": {"vision": {"deserved": {GPU: 4}}}}

    mine, whole = (site.api(who).post("what-if/", change) for who in ("owner", "admin"))

    assert names(whole, "evicts") == ["secret"]
    assert mine["evicts"][0]["gpus"] == 8 and "speech" not in json.dumps(mine) and "secret" not in json.dumps(mine)


@pytest.mark.parametrize(
    ("who", "change"),
    [
        ("member", RAISE),
        ("other_owner", RAISE),
        ("outsider", RAISE),
        ("owner", {"queues": {"vision": {"priority": 9}}}),
        ("owner", {"queues": {"speech/sub": {}}}),
        ("owner", {"queues": {"vision/sub": {"parent": "cluster/speech"}}}),
        ("owner", {"cordon": ["n"]}),
        ("owner", {"config": "actions: enqueue"}),
        ("viewer", new_job(1)),
    ],
)
def test_nobody_asks_about_what_they_could_neither_do_nor_request(site, who, change):
    site.api(who).post("what-if/", change, 403)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "Give a change"),
        ({"cordn": ["n"]}, "Unknown"),
        ({"cordon": ["m"]}, "no node 'm'"),
        ({"cordon": ["n"] * 1001}, "at most 1,000"),
        ({"cordon": ["n"], "uncordon": ["n"]}, "Name it once"),
        ({"config": "actions: alocate"}, "alocate"),
        ({"config": "[" * 500}, "config"),
        ({"queues": {"vision": {"capability": {GPU: "lots"}}}}, "lots"),
        ({"queues": {"Not a name": {}}}, "Not a name"),
        ({"queues": {"vision/sub": {"weight": 2}}}, "no setting 'weight'"),
        ({"job": {"kind": "Pod"}}, "Volcano Job"),
        (new_job(1, replicas=10_001), "10,"),
    ],
)
def test_bad_input_is_refused_with_its_cause(site, change, words):
    assert words in site.api("admin").post("what-if/", change, 400)["detail"]


def test_a_new_job_counts_as_the_askers(site):
    site.cluster.patch(QUEUE, "", "vision", {"metadata": {"annotations": for_each_user({GPU: 2})}})
    site.api("member").post("jobs/", new_job(2)["job"] | {"metadata": {"namespace": "vision", "name": "first"}}, 201)
    publish(site.cluster)

    mine, theirs = (site.api(who).post("what-if/", new_job(1))["submitted"][0] for who in ("member", "owner"))

    assert ([each["code"] for each in mine["reasons"]], theirs["starts"]) == (["UserLimit"], True)
