"""Queue trees, borrowing and reclaim, tenants, and weighted shares."""

import pytest

from scheduler.engine.config import default_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.engine.settle import settle
from scheduler.queues.filling import Claimant, fill
from scheduler.state.queues.limits import Levels
from scheduler.state.queues.tree import QueueRecord, QueueTree
from tests.support.builders import (
    GPU,
    NOW,
    cluster,
    codes,
    config,
    flatten,
    gang,
    gpus,
    node,
    per_job,
    pod,
    priority_class,
    queue,
    typed,
    why,
)

TREE = {"name": "capacity", "enableHierarchy": True}
RECLAIM = "enqueue, allocate, backfill, reclaim"
POD_BY_POD = config(RECLAIM, ["priority", {"name": "gang", "enableReclaimable": False}, TREE], ["predicates"])
BY_WEIGHT = config(RECLAIM, ["priority", "gang"], ["predicates", "proportion"])
BOTH = pytest.mark.parametrize("using", [POD_BY_POD, default_config()], ids=["reclaim", "gangreclaim"])


def decide(*objects, using=None):
    return schedule(cluster(*objects), using or default_config(), NOW)


def sweep(name, queue, size, running=0, **more):
    return gang(name, size, minimum=1, gpus=1, queue=queue, on="n" * running, **more)


def tenant(name, **spec):
    labels, classes = {"pumice.dev/tenant": name}, {"pumice.dev/priority-classes": "usual"}
    return queue(name, labels=labels, annotations=classes, allowedNamespaces=[name], **spec)


def test_limits_hold_at_every_level_and_the_reason_names_the_one_that_binds():
    tree = [queue("org", capability=gpus(6)), queue("vision", parent="org", capability=gpus(4))]
    tree += [queue("language", parent="org"), queue("speech", parent="language")]

    plan = decide(node("n", gpus=16), tree, sweep("detect", "vision", 5, running=4), sweep("listen", "speech", 5))

    assert per_job(plan.bindings) == {"listen": 2}
    assert "in queue vision" in why(plan, "detect")
    assert "in queue org" in why(plan, "listen")


def test_real_limits_leave_siblings_their_guarantees_at_each_level():
    queues = [queue("root"), queue("oncall", guarantee=gpus(3)), queue("org", guarantee=gpus(2))]
    queues += [queue("a", parent="org", guarantee=gpus(2)), queue("b", parent="org")]

    tree = QueueTree()
    for each in queues:
        tree.put(QueueRecord.read(typed(each)))
    tree.resolve()

    levels = Levels(tree, gpus(10), hierarchy=True)

    assert {key: levels.of_queue(key).limit(GPU).amount for key in tree.records} == {
        "root": 10,
        "oncall": 8,
        "org": 7,
        "a": 7,
        "b": 5,
    }


@pytest.mark.parametrize(
    ("queues", "cause"),
    [
        ([queue("bad"), queue("child", parent="bad")], "NotALeaf"),
        ([queue("bad", parent="gone")], "ParentNotFound"),
        ([queue("bad", parent="other"), queue("other", parent="bad")], "HierarchyCycle"),
    ],
)
def test_a_broken_queue_stops_only_its_own_jobs(queues, cause):
    plan = decide(node("n"), queues, gang("stuck", gpus=1, queue="bad"), gang("fine", gpus=1))

    assert per_job(plan.bindings) == {"fine": 1}
    assert cause in why(plan, "stuck")


def test_leaves_take_turns_by_their_ancestors_shares():
    tree = [queue("east", deserved=gpus(6)), queue("west", deserved=gpus(2))]
    tree += [queue(name, parent=name[:4], deserved=gpus(1)) for name in ("east1", "west1", "west2")]

    plan = decide(node("n"), tree, [sweep(name, name, 8) for name in ("east1", "west1", "west2")])

    assert per_job(plan.bindings) == {"east1": 6, "west1": 1, "west2": 1}


@BOTH
@pytest.mark.parametrize(
    ("borrower", "asked", "evicted"),
    [
        ({}, 4, 4),
        ({}, 5, 0),
        ({"deserved": gpus(6)}, 2, 2),
        ({"deserved": gpus(6)}, 3, 0),
        ({"guarantee": gpus(4), "deserved": gpus(4)}, 4, 4),
        ({"guarantee": {"cpu": 20}, "deserved": {"cpu": 20, GPU: 2}}, 4, 4),
        ({"reclaimable": False}, 1, 0),
    ],
)
def test_the_owner_takes_back_its_share_and_no_more(using, borrower, asked, evicted):
    queues = [queue("owner", deserved=gpus(4)), queue("borrower", **borrower)]
    running = sweep("sweep", "borrower", 8, running=8, priority="high")

    plan = decide(
        node("n"), priority_class("high", 9), queues, running, gang("train", gpus=asked, queue="owner"), using=using
    )

    assert len(plan.evictions) == evicted


@BOTH
def test_a_pod_stays_whose_queue_would_fall_below_its_guarantee(using):
    queues = [queue("owner", deserved=gpus(4)), queue("borrower", guarantee=gpus(2), deserved=gpus(2))]
    running = gang("one", gpus=8, queue="borrower", on="n")

    assert not decide(node("n"), queues, running, gang("train", gpus=2, queue="owner"), using=using).evictions


@BOTH
def test_the_nearest_relative_is_reclaimed_first_even_when_the_parent_is_full(using):
    tree = [queue("east", deserved=gpus(6), capability=gpus(3)), queue("owner", parent="east", deserved=gpus(2))]
    tree += [queue("sibling", parent="east", deserved=gpus(1))]
    running = [[gang(f"near{i}", gpus=1, queue="sibling", on="n") for i in range(3)], sweep("far", "default", 5, 5)]

    plan = decide(node("n"), tree, running, gang("train", gpus=2, queue="owner"), using=using)

    assert [each.name[:4] for each in plan.evictions] == ["near", "near"]


def test_an_ancestors_share_entitles_and_shields_only_within_the_reclaim_level():
    tree = [queue("east", deserved=gpus(4)), queue("west", deserved=gpus(6))]
    tree += [queue("east1", parent="east"), queue("west1", parent="west")]
    running = [node("n"), tree, sweep("sweep", "west1", 8, running=8)]

    assert not decide(running, gang("train", gpus=2, queue="east1"), using=POD_BY_POD).evictions
    assert len(decide(running, gang("train", gpus=2, queue="east1")).evictions) == 2
    assert not decide(running, gang("train", gpus=3, queue="east1")).evictions


def test_a_borrower_of_higher_priority_cannot_take_the_room_that_was_reclaimed_from_it():
    owner = gang("train", gpus=8, queue="owner", status={"nominatedNodeName": "n"})
    owner[0]["status"]["phase"] = "Inqueue"
    back = gang("back", gpus=4, priority="high")

    plan = decide(node("n"), priority_class("high", 9), queue("owner", deserved=gpus(8)), owner, back)

    assert per_job(plan.bindings) == {"train": 1}


def test_a_pod_placed_in_the_same_session_is_not_bound_only_to_be_evicted():
    queues = [queue("owner", deserved=gpus(8)), queue("first", priority=5)]

    plan = settle(
        cluster(node("n"), queues, gang("quick", 2, gpus=2, queue="first"), gang("train", gpus=6, queue="owner")),
        default_config(),
        NOW,
    )

    assert (per_job(plan.bindings), plan.evictions) == ({"train": 1}, [])


class TestNamespaceQueues:
    POOL = (node("n"), queue("pool", capability=gpus(6), allowedNamespaces=["*"]))

    def test_one_name_in_two_namespaces_is_two_queues_under_one_limit(self):
        own = [
            queue("main", namespace=name, parent="cluster/pool", capability=gpus(most))
            for name, most in (("a", 2), ("b", 5))
        ]

        plan = decide(self.POOL, own, [sweep(name, "namespace/main", 6, namespace=name) for name in "ab"])

        assert per_job(plan.bindings) == {"a": 2, "b": 4}

    def test_one_that_is_not_ready_stops_and_reserves_nothing_of_others(self):
        greedy = queue("main", namespace="a", parent="cluster/pool", guarantee=gpus(5), capability=gpus(7))

        plan = decide(self.POOL, greedy, sweep("a", "namespace/main", 1, namespace="a"), sweep("b", "pool", 8))

        assert per_job(plan.bindings) == {"b": 6}
        assert "ParentConstraintViolation" in why(plan, "a", "a")

    def test_they_need_hierarchy(self):
        own = queue("main", namespace="a", parent="cluster/pool")

        plan = decide(self.POOL, own, sweep("a", "namespace/main", 1, namespace="a"), using=config())

        assert "enableHierarchy" in why(plan, "a", "a")

    def test_one_takes_its_share_back_from_its_parents_own_jobs(self):
        queues = [tenant("a", deserved=gpus(8)), queue("main", namespace="a", parent="cluster/a", deserved=gpus(3))]
        work = [
            sweep("direct", "a", 8, running=8, namespace="a"),
            gang("mine", gpus=3, queue="namespace/main", namespace="a"),
        ]

        assert per_job(decide(node("n"), queues, work).evictions) == {"direct": 3}


class TestTenants:
    def test_work_goes_only_to_the_tenants_queues_with_its_classes(self):
        jobs = [
            gang("plain", gpus=1, namespace="a", priority="usual"),
            gang("over", gpus=2, namespace="a"),
            gang("astray", gpus=1, namespace="a", queue="open"),
            gang("pushy", gpus=1, namespace="a", priority="top"),
            gang("guest", gpus=1, queue="a"),
        ]

        plan = decide(node("n"), priority_class("usual", 1), queue("open"), tenant("a", capability=gpus(2)), jobs)

        assert per_job(plan.bindings) == {"plain": 1}
        assert [codes(plan, name, "a") for name in ("over", "astray", "pushy")] == [
            ["QueueLimit"],
            ["QueueNotAllowed"],
            ["PriorityClassNotAllowed"],
        ]
        assert codes(plan, "guest") == ["QueueNotAllowed"]

    def test_other_schedulers_gpu_pods_are_charged_while_the_namespace_is_a_tenants(self):
        engine, own = Engine(default_config()), typed(tenant("a"))
        for each in flatten([node("n"), queue("default"), pod("x", namespace="a", on="n", gpus=3, schedulerName="x")]):
            engine.put(typed(each))

        engine.put(own)
        assert engine.changes().queues["a"].allocated[GPU] == 3
        engine.put(typed(queue("a")))
        assert engine.changes().queues["a"].allocated == {}

    @pytest.mark.parametrize("trick", ["another tenant's queue", "no such queue", "no group"])
    def test_running_pods_stay_charged_to_their_tenant(self, trick):
        head, member = gang("runs", gpus=2, namespace="a", on="n")
        state = cluster(node("n"), tenant("a", capability=gpus(2)), tenant("b", capability=gpus(2)), head, member)
        schedule(state, default_config(), NOW)

        if trick == "no group":
            state.drop(typed(head))
        else:
            state.put(typed(head | {"spec": head["spec"] | {"queue": "gone" if trick == "no such queue" else "b"}}))
        for each in flatten([gang(f"next-{name}", gpus=2, namespace=name) for name in "ab"]):
            state.put(typed(each))

        assert per_job(schedule(state, default_config(), NOW).bindings) == {"next-b": 1}
        state.put(typed(queue("a")))
        assert state.queues.own("a").allocated == {}

    def test_a_victim_learns_no_name_of_another_tenant_and_cannot_opt_out_through_its_own_queue(self):
        queues = [tenant("a", deserved=gpus(4)), tenant("b"), queue("main", namespace="b", reclaimable=False)]
        work = [sweep("sweep", "namespace/main", 8, running=8, namespace="b"), gang("secret", gpus=1, namespace="a")]

        (victim,) = decide(node("n"), queues, work).evictions

        assert victim.message.startswith("Reclaimed for a job of another queue, which is owed this room: queue b/main")


class TestProportion:
    def test_queues_split_by_weight_and_what_one_does_not_want_is_split_again(self):
        queues = [queue("a", weight=1), queue("b", weight=3), queue("c", weight=4)]
        jobs = [sweep("a", "a", 10), sweep("b", "b", 10), sweep("c", "c", 4)]

        plan = decide(node("n", gpus=12), queues, jobs, using=BY_WEIGHT)

        assert per_job(plan.bindings) == {"a": 2, "b": 6, "c": 4}
        assert "weighted share" in why(plan, "a")

    def test_one_of_two_gangs_above_their_shares_runs(self):
        jobs = [gang(name, 3, gpus=2, queue=name) for name in "ab"]

        assert per_job(decide(node("n"), queue("a"), queue("b"), jobs, using=BY_WEIGHT).bindings) == {"a": 3}

    def test_pods_above_the_share_are_reclaimed(self):
        jobs = [sweep("a", "a", 8, running=8), gang("b", gpus=3, queue="b")]

        assert per_job(decide(node("n"), queue("a"), queue("b"), jobs, using=BY_WEIGHT).evictions) == {"a": 3}

    @pytest.mark.parametrize(
        ("demands", "expected"),
        [
            ([Claimant(9), Claimant(9), Claimant(1)], [4, 4, 1]),
            ([Claimant(9), Claimant(9, least=8)], [2, 8]),
            ([Claimant(0, least=6), Claimant(9, least=6)], [6, 6]),
            ([Claimant(2), Claimant(3)], [2, 3]),
        ],
    )
    def test_filling(self, demands, expected):
        assert list(fill(10, dict(enumerate(demands))).values()) == expected


def test_hierarchical_drf_shares_by_branch_and_weight():
    def branch(name, path, weights):
        return queue(name, annotations={"volcano.sh/hierarchy": path, "volcano.sh/hierarchy-weights": weights})

    queues = [
        branch("sci", "root/sci", "1/1"),
        branch("dev", "root/eng/dev", "1/2/1"),
        branch("prod", "root/eng/prod", "1/2/3"),
    ]
    using = config(plugins=["gang", {"name": "drf", "enableHierarchy": True}])

    plan = decide(
        node("n", gpus=12, cpu=99), queues, [sweep(name, name, 12) for name in ("sci", "dev", "prod")], using=using
    )

    assert per_job(plan.bindings) == {"sci": 4, "dev": 2, "prod": 6}
