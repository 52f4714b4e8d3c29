"""The engine admits a queued job's PodGroup, in one account with all else in the tenant's queue."""

import json
import math
import random
from itertools import permutations

import pytest

from controlplane.admission.guards.pod_quota import charge_of
from scheduler.engine.config import default_config
from scheduler.engine.planning.planner import plan_ahead
from scheduler.engine.schedule import schedule
from scheduler.job_queueing.config import parse_queueing
from scheduler.job_queueing.groups import group_of
from scheduler.job_queueing.jobs import read_job
from scheduler.manifests import kinds, names
from scheduler.manifests.codec import convert
from scheduler.manifests.queueing import Workload
from scheduler.queues.directory import Directory
from scheduler.times.limits import LimitBook
from tests.support.builders import GPU, NOW, cluster, codes, gang, node, pod, priority_class, queue, typed
from tests.support.live import Live, since
from tests.support.operated import job_set, replicated, template
from tests.support.queueing import gpu_job

KINDS = {each.name: each for each in parse_queueing({}).kinds}
H100 = {names.GPU_MODEL: "H100"}


def tenant(name="vision", most=4, annotations=None, **spec):
    marks = {names.TENANT_PRIORITY_CLASSES: "high"} | (annotations or {})
    spec = {"capability": {GPU: most}, "allowedNamespaces": ["vision"], "parent": "root"} | spec
    return queue(name, labels={names.TENANT: "vision"}, annotations=marks, **spec)


def queued(name, *, age=0, phase="Pending", minimum=None, job=None, **given):
    job = job or gpu_job(name, uid=name, generation=1, **given)
    group = group_of(read_job(KINDS[job["kind"]], convert(job, Workload)), "")
    group["metadata"] |= {"uid": name, "creationTimestamp": f"2026-01-01T00:{59 - age:02}:00Z"}
    group["spec"] |= {"minMember": minimum} if minimum else {}
    return group | {"apiVersion": kinds.SCHEDULING, "kind": "PodGroup", "status": {"phase": phase}}


def guest(name, job, gpus=2, **given):
    given = {"on": "n", "namespace": "vision", "schedulerName": "default-scheduler"} | given
    return pod(name, group=f"podgroup-{job}", gpus=gpus, annotations={names.JOINED: "true"}, **given)


def own(name, gpus, **given):
    return gang(name, gpus=gpus, namespace="vision", **given)


def plan_for(*objects):
    return schedule(cluster(*objects), default_config(), NOW)


def admitted(plan):
    return {key.rpartition("-")[2] for key, phase in plan.phases.items() if phase == "Inqueue" and "podgroup" in key}


def test_the_tenants_own_jobs_and_other_schedulers_pods_count():
    stray = pod("stray", namespace="vision", gpus=1, on="n", schedulerName="default-scheduler")

    plan = plan_for(node("n"), tenant(), own("run", 2, on=["n"]), stray, queued("a", age=1), queued("b", gpus=1))

    assert admitted(plan) == {"b"}
    assert codes(plan, "podgroup-a", "vision") == ["QueueLimit"]


@pytest.mark.parametrize("phases", [(), ("Running",), ("Running", "Running"), ("Succeeded",)])
def test_a_released_job_counts_once_whichever_pods_it_has(phases):
    phase = "Running" if phases else "Inqueue"
    released = queued("first", gpus=1, pods=2, age=9, phase=phase, minimum=1 if phases else 2)
    pods = [guest(f"p{i}", "first", 1, phase=each) for i, each in enumerate(phases)]

    plan = plan_for(node("n"), tenant(), released, pods, queued("big", gpus=3, age=1), queued("fits", gpus=2))

    assert admitted(plan) - {"first"} == {"fits"}


def test_pumices_own_pods_do_not_take_what_a_released_job_has_yet_to_use():
    waiting = own("own", 3, age=9)
    waiting[0]["status"]["phase"] = "Inqueue"

    plan = plan_for(node("n"), tenant(), queued("released", phase="Inqueue"), waiting)

    assert (plan.bindings, codes(plan, "own", "vision")[0]) == ([], "QueueLimit")


def test_an_ancestors_limit_holds():
    above = queue("research", parent="root", capability={GPU: 3})

    plan = plan_for(node("n"), above, tenant(most=0, capability={}, parent="research"), queued("a", age=1), queued("b"))

    assert admitted(plan) == {"a"}


def test_a_limit_by_model_holds_before_any_pod_exists():
    quota = tenant(capability={GPU: 8, f"{names.MODEL_KEY}H100": 2})
    jobs = [queued(name, age=age, pod={"nodeSelector": H100}) for age, name in enumerate("ba")]

    assert admitted(plan_for(node("n", labels=H100), quota, jobs)) == {"a"}


def test_each_users_limit_holds():
    quota = tenant(most=8, annotations={names.USER_CAPABILITY: json.dumps({GPU: 2})})
    users = {"c": "bob", "b": "ann", "a": "ann"}
    jobs = [queued(name, age=age, annotations={names.USER: users[name]}) for age, name in enumerate(users)]

    assert admitted(plan_for(node("n"), quota, jobs)) == {"a", "c"}


def test_a_job_may_name_another_queue_of_its_tenant_and_no_other():
    theirs = queue("speech", parent="root", labels={names.TENANT: "speech"}, allowedNamespaces=["speech"])
    jobs = [queued(name, labels={names.POD_QUEUE_NAME: name}) for name in ("spare", "speech")]
    full = tenant(annotations={names.TENANT_DEFAULT_QUEUE: "true"}), own("run", 4, on=["n"])

    plan = plan_for(node("n"), full, tenant("spare"), theirs, jobs, queued("plain"))

    assert admitted(plan) == {"spare"}
    assert codes(plan, "podgroup-speech", "vision") == ["QueueNotAllowed"]


@pytest.mark.parametrize(("age", "first"), [(9, "queued"), (0, "own")])
def test_free_quota_goes_to_the_older_of_either_kind(age, first):
    plan = plan_for(node("n"), tenant(), queued("queued", gpus=4, age=age), own("own", 4, age=5))

    assert admitted(plan) | {each.job.partition("/")[2] for each in plan.bindings} == {first}


def test_on_a_full_cluster_it_has_room_kept_and_is_released_when_that_is_free():
    limited = {"meta": {"annotations": {names.MAX_RUNTIME: "10m"}}}
    first, second = (since(NOW, gang(name, gpus=4, on=["n"], spec=limited)) for name in ("first", "second"))
    live = Live(node("n"), tenant(most=8), first, second, queued("big", gpus=8, age=9), gang("small", gpus=4))

    plan = live.at(1)
    assert (admitted(plan), "vision/podgroup-big" in plan.kept) == (set(), True)

    live.drop(first)
    plan = live.at(2)
    assert (admitted(plan), plan.bindings) == (set(), [])

    live.drop(second)
    plan = live.at(3)
    assert (admitted(plan), plan.bindings) == ({"big"}, [])


def test_two_jobs_are_not_released_to_one_room():
    plan = plan_for(node("n"), tenant(most=16), queued("a", gpus=6, age=1), queued("b", gpus=6))

    assert admitted(plan) == {"a"}
    assert codes(plan, "podgroup-b", "vision")


def test_another_schedulers_pods_are_no_victims_and_make_none():
    high = priority_class("high", 100)
    running = queued("run", gpus=4, phase="Running"), guest("p", "run", 4)
    urgent = queued("urgent", gpus=4)
    urgent["spec"]["priorityClassName"] = "high"

    assert plan_for(node("n"), tenant(), high, own("low", 4, on=["n"]), own("hi", 4, priority="high")).evictions
    assert not plan_for(node("n"), tenant(), high, running, own("hi", 4, priority="high")).evictions
    assert not admitted(plan_for(node("n"), tenant(), high, own("low", 4, on=["n"]), urgent))


def test_a_spark_application_asks_for_its_driver_and_executors():
    executor = {"instances": 2, "gpu": {"name": GPU, "quantity": 2}, "nodeSelector": H100}
    metadata = {"name": "s", "namespace": "vision", "uid": "s"}
    app = {"kind": "SparkApplication", "metadata": metadata, "spec": {"suspend": True, "executor": executor}}

    job = cluster(tenant(), queued("s", job=app)).jobs["vision/podgroup-s"]

    assert [(each.size, each.shape.gpus) for each in job.templates] == [(1, 0), (2, 2)]
    assert (job.min_resources[GPU], job.models_asked) == (4, {f"{names.MODEL_KEY}H100": 4000})


@pytest.mark.parametrize("text", ["{", '[{"count": 10001}]', "[" * 5000])
def test_a_group_with_unreadable_pod_sets_is_set_aside(text):
    group = queued("a")
    group["metadata"]["annotations"][names.POD_SETS] = text
    state = cluster(tenant())

    state.put(typed(group))

    assert names.POD_SETS in state.set_aside["PodGroup", "vision/podgroup-a"]


def test_a_huge_job_is_judged_by_its_sum_alone():
    plan = plan_for(node("n"), tenant(), queued("a", gpus=1, pods=10**9))

    assert codes(plan, "podgroup-a", "vision")[0] == "QueueLimit"


@pytest.mark.parametrize(("phase", "payer"), [("Inqueue", "spare"), ("Pending", "vision")])
def test_admission_charges_a_released_jobs_new_pod_to_that_jobs_queue(phase, payer):
    group = typed(queued("a", phase=phase, labels={names.POD_QUEUE_NAME: "spare"}))
    new = pod("p", namespace="vision", gpus=2, schedulerName="default-scheduler")
    new["metadata"]["ownerReferences"] = [{"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "a"}]
    queues = queue("root"), tenant(annotations={names.TENANT_DEFAULT_QUEUE: "true"}), tenant("spare")

    assert (
        charge_of(typed(new), {group.key: group}, Directory({each.key: each for each in map(typed, queues)})).queue
        == payer
    )


def test_quota_that_a_running_job_keeps_for_pods_to_come_is_not_given_away_with_kept_room():
    driver = own("driver", 1, on=["n"], needs={GPU: 7}, queue="vision")

    plan = plan_for(
        node("n", gpus=16), tenant(most=8), driver, queued("next", gpus=3, pod={"schedulerName": "volcano"})
    )

    assert not (plan.phases or plan.kept)


@pytest.mark.parametrize("is_queued", [False, True])
def test_a_foreign_pod_is_no_part_of_a_gang_with_pumices_pods_in_any_order(is_queued):
    group, mine = own("podgroup-low", 2, on=["n"], phase="Running")
    group = queued("low", gpus=1, phase="Running") if is_queued else group
    for order in permutations([group, mine, guest("g", "low", 1)]):
        state = cluster(node("n"), tenant(), priority_class("high", 100))
        for each in order:
            state.put(typed(each))

        job = state.jobs["vision/podgroup-low"]
        assert (job.ready, job.allocated[GPU], job.usage().inqueue.get(GPU, 0)) == (1, 2, 0)
        for each in own("hi", 3, priority="high"):
            state.put(typed(each))
        assert len(schedule(state, default_config(), NOW).evictions) == 1


def test_guests_are_charged_once_while_a_pod_of_pumices_comes_and_goes():
    mine = typed(pod("mine", group="podgroup-a", namespace="vision", gpus=1, on="n"))
    state = cluster(node("n"), tenant(), guest("g", "a"), queued("a", phase="Running"), queued("b", gpus=1))

    state.put(mine)
    assert not state.tasks["vision/g"].job
    assert "b" in admitted(schedule(state, default_config(), NOW))

    state.drop(mine)
    assert state.tasks["vision/g"].job == "vision/podgroup-a"


def asked(*parts, **given):
    whole = job_set("j", *parts, suspend=True, **given)
    spec = group_of(read_job(KINDS["JobSet"], convert(whole, Workload)), "")["spec"]
    return spec["minMember"], int(spec["minResources"][GPU])


def test_a_job_set_asks_for_the_most_that_must_run_at_once():
    elastic, first = {names.GROUP_MIN_MEMBER: "2"}, replicated("a", 2, 4)
    foreign = replicated("f", 4, template=template(4, schedulerName="default-scheduler"))
    each_job = replicated("w", 4, 1, replicas=3)
    each_job["template"]["metadata"] = {"annotations": elastic}

    assert asked(replicated("w", 4, 4), annotations=elastic) == (2, 8)
    assert asked(each_job) == (6, 6)
    assert asked(foreign, annotations=elastic) == (4, 16)
    assert asked(first, replicated("b", 3, 4, after={"a": "Complete"})) == (3, 12)
    assert asked(first, replicated("b", 3, 4, after={"a": "Ready"})) == (5, 20)
    assert asked(first, foreign) == (2, 24)


def two_schedulers(name, phase):
    """Ada's JobSet in the queue `spare`: 1 GPU by Pumice, and 3 by kube-scheduler."""
    other = replicated("other", 1, template=template(3, schedulerName="default-scheduler"))
    whole = job_set(name, replicated("own", 1, 1), other, suspend=True, annotations={names.USER: "ada"})
    whole["metadata"] |= {"uid": name, "namespace": "vision", "labels": {names.POD_QUEUE_NAME: "spare"}}
    return queued(name, job=whole, phase=phase)


def test_a_job_of_two_schedulers_counts_whole_for_its_queue_and_its_user_in_any_order():
    default, spare = tenant(annotations={names.TENANT_DEFAULT_QUEUE: "true"}), tenant("spare", 16)
    group, other = two_schedulers("a", "Running"), guest("other", "a", 3)
    mine = pod("mine", group="podgroup-a", namespace="vision", gpus=1, on="n")

    def charged(state):
        sums = (
            state.queues.total("vision"),
            state.queues.total("spare"),
            state.charges.of_user("spare", "vision", "ada"),
        )
        return [(each.allocated.get(GPU, 0), each.inqueue.get(GPU, 0)) for each in sums]

    for order in permutations([group, mine, other]):
        state = cluster(node("n"), default, spare)
        for each in order:
            state.put(typed(each))
        assert (charged(state), state.jobs["vision/podgroup-a"].ready) == ([(0, 0), (4, 0), (4, 0)], 1)
        state.drop(typed(other))
        assert charged(state) == [(0, 0), (1, 3), (1, 3)]
        state.put(typed(other))
        state.drop(typed(mine))
        state.drop(typed(group))
        assert (charged(state), state.jobs) == ([(3, 0), (0, 0), (0, 0)], {})


@pytest.mark.parametrize("seed", range(4))
def test_whatever_befalls_guests_and_their_group_the_sums_are_those_of_a_fresh_state(seed):
    draw, estate = (
        random.Random(seed),
        (node("n"), tenant(annotations={names.TENANT_DEFAULT_QUEUE: "true"}), tenant("spare")),
    )
    leaving = guest("g", "a", 3)
    leaving["metadata"] = leaving["metadata"] | {"deletionTimestamp": "2030-01-01T00:00:00Z"}
    forms = {
        "group": [
            two_schedulers("a", "Running"),
            queued("a", phase="Running"),
            own("podgroup-a", 1, phase="Running")[0],
        ],
        "g": [guest("g", "a", 3), leaving, guest("g", "a", 3, phase="Failed")],
        "h": [guest("h", "a", 1)],
        "mine": [pod("mine", group="podgroup-a", namespace="vision", gpus=1, on="n")],
    }

    def sums(state):
        return [state.queues.total(each).allocated for each in ("vision", "spare")]

    state, present = cluster(*estate), {}
    for _ in range(60):
        if (name := draw.choice(list(forms))) in present and draw.random() < 0.4:
            state.drop(typed(present.pop(name)))
        else:
            present[name] = draw.choice(forms[name])
            state.put(typed(present[name]))
        assert sums(state) == sums(cluster(*estate, *present.values()))


@pytest.mark.parametrize(("labels", "payer"), [({names.QUEUEING: "true"}, "spare"), ({}, "vision")])
def test_admission_charges_a_pod_that_says_it_has_joined_as_the_engine_does(labels, payer):
    group, joiner = two_schedulers("a", "Running"), guest("p", "a")
    group["metadata"]["labels"] = labels
    queues = queue("root"), tenant(annotations={names.TENANT_DEFAULT_QUEUE: "true"}), tenant("spare")
    directory = Directory({each.key: each for each in map(typed, queues)})

    assert charge_of(typed(joiner), {"vision/podgroup-a": typed(group)}, directory).queue == payer
    assert cluster(node("n"), *queues[1:], group, joiner).queues.total(payer).allocated[GPU] == 2


@pytest.mark.parametrize(("scheduler", "limit", "expected"), [("volcano", 60, None), ("other", math.inf, "1m")])
def test_a_limit_that_nothing_would_enforce_is_only_an_estimate(scheduler, limit, expected):
    group = queued("a", annotations={names.MAX_RUNTIME: "1m"}, pod={"schedulerName": scheduler})
    state = cluster(tenant(annotations={names.MAX_RUNTIME: "1h"}), group)

    assert state.book(LimitBook).limit_of(state.jobs["vision/podgroup-a"]) == limit
    assert group["metadata"]["annotations"].get(names.EXPECTED_RUNTIME) == expected


def test_reasons_name_a_job_as_its_user_knows_it():
    group = queued("train", job=gpu_job("train", uid="0123", generation=1))

    assert cluster(tenant(), group).jobs["vision/podgroup-0123"].title == "vision/train"


OURS = {"schedulerName": "volcano"}


def member(name, job, **given):
    return pod(name, group=f"podgroup-{job}", namespace="vision", gpus=2, **given)


@pytest.mark.parametrize("next_wave", [0, 2])
def test_a_batch_job_keeps_its_quota_while_the_pods_of_its_next_wave_are_made(next_wave):
    first = [member("a-0", "a", on="n", phase="Succeeded"), member("a-1", "a", on="n")]
    if next_wave:
        first[1:] = [member(f"a-{2 + i}", "a") for i in range(next_wave)]
    a = queued("a", age=2, pods=2, pod=OURS, phase="Running", minimum=1 if next_wave else 2)

    plan = plan_for(node("n"), tenant(), a, *first, queued("b", pod=OURS))

    assert (admitted(plan), len(plan.bindings)) == (set(), next_wave)


@pytest.mark.parametrize(
    ("completions", "done", "lost", "pods"),
    [(6, 2, "", 4), (4, 3, "", 1), (4, 4, "", 1), (None, 0, "", 4), (None, 3, "", 1), (6, 1, "1,3-4", 2)],
)
def test_a_batch_job_asks_only_for_what_it_has_left(completions, done, lost, pods):
    job = gpu_job("a", pods=4, uid="a", generation=1) | {"status": {"succeeded": done, "failedIndexes": lost}}
    job["spec"]["completions"] = completions

    assert queued("a", job=job)["spec"]["minResources"][GPU] == str(2 * pods)


def test_a_running_batch_job_gives_its_quota_up_to_a_job_that_preempts_it():
    running = queued("a", pods=2, pod=OURS, phase="Running"), *(member(f"a-{i}", "a", on="n") for i in range(2))
    urgent = own("urgent", 4, priority="high", spec={"minResources": {GPU: "4"}})

    plan = plan_for(node("n"), tenant(), priority_class("high", 100), *running, urgent)

    assert sorted(each.name for each in plan.evictions) == ["a-0", "a-1"]


def forecast_of(job, *objects):
    live = Live(*objects)
    live.at(1)
    return next(each.start for each in plan_ahead(live.engine.outlook()).stays if each.job == job)


def test_a_job_behind_one_of_two_schedulers_is_expected_when_that_ends():
    first = two_schedulers("a", "Running")
    first["metadata"]["annotations"][names.EXPECTED_RUNTIME] = "1h"
    pods = since(NOW, [pod("mine", group="podgroup-a", namespace="vision", gpus=1, on="n"), guest("other", "a", 3)])
    behind = own("b", 8, queue="spare")

    assert forecast_of("vision/b", node("n"), tenant(), tenant("spare", 8), first, pods, behind) == NOW + 3600


def test_a_resumed_job_whose_earlier_pods_succeeded_is_planned_like_any_that_waits():
    limited = {"meta": {"annotations": {names.MAX_RUNTIME: "10m"}}}
    running = since(NOW, own("first", 4, on=["n"], spec=limited))
    resumed = queued("a", pod=OURS), member("a-0", "a", on="n", phase="Succeeded")

    assert forecast_of("vision/podgroup-a", node("n"), tenant(), running, *resumed) == NOW + 600
