import pytest

from scheduler.job_queueing.config import parse_queueing
from scheduler.job_queueing.groups import group_of
from scheduler.job_queueing.jobs import read_job
from scheduler.manifests import names
from scheduler.manifests.codec import convert
from scheduler.manifests.kubernetes.apps import BatchJob
from scheduler.manifests.kubernetes.operators import (
    JOB_SET_EXCLUSIVE,
    LWS_SIZE,
    LWS_WORKER,
    WORKLOAD_STATE,
    JobSet,
    LeaderWorkerSet,
)
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.queueing import Workload
from scheduler.manifests.scope import USUAL_SCOPE
from scheduler.workloads.gangs import gang_group, job_set_shares, replica_shares, resting_group
from tests.support.builders import codes, gpus, group, node, nodes, per_job, pod
from tests.support.live import Live
from tests.support.operated import GPU, below, child_job, job_set, leader_worker_set, replicated, template

HEAD, FETCH, WORKERS = replicated("head", 1), replicated("fetch", 1, 0), replicated("w", 5, replicas=2)
READY, COMPLETE = (replicated("w", 5, after=each) for each in ({"head": "Ready"}, {"fetch": "Complete"}))
IN_ORDER = {"startupPolicy": {"startupPolicyOrder": "InOrder"}}
EXCLUSIVE = {"annotations": {JOB_SET_EXCLUSIVE: "rack"}}
FOREIGN = replicated("head", 1, template=template(schedulerName="default-scheduler"))


def made(parts, children, status=None, **more):
    """`children` has, by part, the phases of the pods of its first Job."""
    whole = job_set("j", *parts, **more)
    whole["metadata"]["uid"] = "j"
    jobs, pods = [], []
    for part in (each for each in parts if each["name"] in children):
        job = child_job(whole, part, uid=part["name"]) | {"status": status}
        jobs.append(convert(job, BatchJob))
        for phase in children[part["name"]]:
            spec = part["template"]["spec"]["template"]["spec"] | {"nodeName": "n" * (phase != "Pending")}
            pods.append(convert({"metadata": below(job), "spec": spec, "status": {"phase": phase}}, Pod))
    typed = convert(whole, JobSet)
    return gang_group([typed], list(job_set_shares(typed, jobs, pods, "podgroup-j")), pods, None, USUAL_SCOPE)


def size(made):
    return made.spec.min_member, int(made.spec.min_resources.get(GPU, 0))


ONE = ["Pending"]


@pytest.mark.parametrize(
    ("parts", "children", "more", "wanted"),
    [
        pytest.param([HEAD, WORKERS], {"w": ONE}, {}, (11, 11), id="the whole, from its first pod on"),
        pytest.param([replicated("w", 8, completions=3)], {"w": ONE}, {}, (3, 3), id="fewer completions"),
        pytest.param([replicated("w", 2, completions=9)], {"w": ONE}, {}, (2, 2), id="more completions"),
        pytest.param([replicated("w", 2, completions=9)], {"w": ["Succeeded"] * 3 + ONE}, {}, (3, 2), id="later pods"),
        pytest.param([WORKERS], {"w": ONE}, {"status": {"succeeded": 4}}, (6, 10), id="succeeded pods that are gone"),
        pytest.param([WORKERS], {"w": ONE}, {"status": {"failedIndexes": "0,2-3"}}, (7, 10), id="indexes given up"),
        pytest.param([HEAD, READY], {"head": ONE}, {}, (1, 6), id="before one is ready"),
        pytest.param([HEAD, READY], {"head": ["Running"], "w": ONE}, {}, (6, 6), id="once it is ready"),
        pytest.param([HEAD, WORKERS], {"head": ONE}, IN_ORDER, (1, 11), id="in order"),
        pytest.param([FETCH, COMPLETE], {"fetch": ONE}, {}, (1, 0), id="an initializer needs no GPU quota"),
        pytest.param([FETCH, COMPLETE], {"fetch": ["Succeeded"], "w": ONE}, {}, (6, 5), id="nor stands in for a pod"),
        pytest.param([WORKERS], {"w": ONE}, EXCLUSIVE, (2, 10), id="exclusive: each Job's first pod"),
        pytest.param([WORKERS], {"w": ["Running"]}, EXCLUSIVE, (6, 10), id="exclusive: then its others"),
        pytest.param([FOREIGN, WORKERS], {"w": ONE}, {}, (10, 10), id="another scheduler's part"),
        pytest.param([WORKERS], {"w": ONE}, {"annotations": {names.GROUP_MIN_MEMBER: "4"}}, (4, 4), id="elastic"),
        pytest.param([replicated("w", 9, 0, replicas=2**31 - 1)], {"w": ONE}, {}, (2**31 - 1, 0), id="vast"),
    ],
)
def test_a_job_sets_minimum_and_gpus(parts, children, more, wanted):
    assert size(made(parts, children, **more)) == wanted


def test_the_group_takes_its_workloads_wishes_and_user():
    wishes = {names.POD_QUEUE_NAME: "lab", names.TOPOLOGY_HIGHEST_TIER: "2", names.MAX_RUNTIME: "4h", names.USER: "ada"}

    found = made([WORKERS], {"w": ONE}, annotations=wishes)

    assert (found.spec.queue, found.spec.network_topology.highest_tier_allowed) == ("lab", 2)
    assert found.metadata.annotations.items() >= {names.MAX_RUNTIME: "4h", names.USER: "ada"}.items()


@pytest.mark.parametrize(
    ("policy", "indexes", "annotations", "wanted"),
    [
        ("LeaderCreated", "0", {}, (4, 8)),
        ("LeaderReady", "0", {}, (1, 8)),
        ("LeaderReady", "01", {}, (4, 8)),
        pytest.param("LeaderCreated", "01", {LWS_SIZE: "2"}, (2, 4), id="of an earlier revision"),
    ],
)
def test_a_replicas_minimum_and_gpus(policy, indexes, annotations, wanted):
    whole = convert(leader_worker_set("s", 3, 4, 2, startupPolicy=policy), LeaderWorkerSet)
    metas = ({"labels": {LWS_WORKER: index}, "annotations": annotations} for index in indexes)
    pods = [convert(template(2) | {"metadata": meta}, Pod) for meta in metas]

    assert size(gang_group([whole], list(replica_shares(whole, pods, "g")), pods, 0, USUAL_SCOPE)) == wanted


def operated(name, state="Active", **given):
    return group(name, needs=gpus(12), meta={"annotations": {WORKLOAD_STATE: state}}, **given)


@pytest.mark.parametrize(("count", "started"), [(2, {"a": 1}), (3, {"a": 1, "b": 1})])
def test_a_second_gang_takes_its_first_step_only_with_room_for_the_rest_of_both(count, started):
    firsts = [[operated(name, age=age), pod(f"{name}-0", group=name, gpus=4)] for name, age in (("a", 2), ("b", 1))]

    plan = Live(nodes(count), *firsts).at(0)

    assert per_job(plan.bindings) == started


@pytest.mark.parametrize("minimum", [1, 3], ids=["before its next step", "while that step's pods are being made"])
def test_a_gang_that_has_begun_keeps_another_from_its_first_step(minimum):
    first = operated("a", phase="Running", minimum=minimum), pod("a-0", group="a", gpus=4, on="n0")

    plan = Live(nodes(2), *first, operated("b", phase="Inqueue"), pod("b-0", group="b", gpus=4)).at(0)

    assert (plan.bindings, codes(plan, "b")) == ([], ["AnotherGangStarts"])


def test_a_gang_whose_later_pods_find_no_room_gives_up_its_first():
    live = Live(nodes(2), operated("a", phase="Running"), pod("a-0", group="a", gpus=4, on="n0"))
    live.put(pod("other", gpus=8, on="n1", schedulerName="other"))
    live.at(0)
    live.put(operated("a", phase="Running", minimum=3), *(pod(f"a-{i}", group="a", gpus=4) for i in (1, 2)))

    assert (live.at(1).evictions, per_job(live.at(400).evictions)) == ([], {"a": 1})


@pytest.mark.parametrize("state", ["Suspended", "Failed"])
def test_a_gang_at_rest_holds_no_quota(state):
    live = Live(nodes(2), operated("a", phase="Inqueue"))
    live.at(0)
    assert live.engine.state.queues.all_usage().inqueue

    live.put(operated("a", state, phase="Inqueue"))
    live.at(1)

    assert not live.engine.state.queues.all_usage()


@pytest.mark.parametrize("places", [1, 2, 3])
def test_a_queue_is_named_in_one_way_whether_or_not_the_job_is_suspended(places):
    label, noted, own = ({names.POD_QUEUE_NAME: str(n)} if n <= places else {} for n in (1, 2, 3))
    pods = template() | {"metadata": {"annotations": own}}
    whole, serving = job_set("j", replicated("w", 1, template=pods), suspend=True), leader_worker_set("s", 1, 1)
    serving["spec"]["leaderWorkerTemplate"]["workerTemplate"] = pods
    for each in (whole, serving):
        each["metadata"] |= {"labels": label, "annotations": noted}
    typed, live = convert(whole, JobSet), [convert(pods, Pod)]
    [kind] = [each for each in parse_queueing({}).kinds if each.name == "JobSet"]

    assert {
        group_of(read_job(kind, convert(whole, Workload)), "")["spec"]["queue"],
        gang_group([typed], list(job_set_shares(typed, [], [], "g")), live, None, USUAL_SCOPE).spec.queue,
        resting_group(convert(serving, LeaderWorkerSet)).spec.queue,
    } == {str(places)}


@pytest.mark.parametrize(("second", "started"), [("b200", {"a": 1}), ("l4", {"a": 1, "b": 1})])
def test_only_the_nodes_that_a_gang_may_use_count_as_room_for_its_rest(second, started):
    pools = [
        node(f"{pool}-{i}", labels={"pool": pool}) for pool, count in (("b200", 2), ("l4", 2)) for i in range(count)
    ]
    firsts = [
        [operated(name, age=age), pod(f"{name}-0", group=name, gpus=4, nodeSelector={"pool": pool})]
        for name, age, pool in (("a", 2, "b200"), ("b", 1, second))
    ]

    assert per_job(Live(pools, *firsts).at(0).bindings) == started
