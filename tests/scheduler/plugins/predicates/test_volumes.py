import pytest

from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from tests.support.builders import (
    NOW,
    cluster,
    config,
    flatten,
    gang,
    group,
    node,
    nodes,
    placed,
    pod,
    queue,
    typed,
    why,
)
from tests.support.storage import attach_limit, claim, mounts, storage_class, volume

ZONE = "topology.kubernetes.io/zone"


def decide(*objects):
    return schedule(cluster(storage_class(), *objects), config(), NOW)


def given(plan):
    return {each.claim.partition("/")[2]: each.volume for binding in plan.bindings for each in binding.claims}


def users(*claims):
    """One gang, with a pod for each claim."""
    return [
        group("j", minimum=len(claims)),
        [pod(f"j-{i}", group="j", volumes=mounts(c)) for i, c in enumerate(claims)],
    ]


@pytest.mark.parametrize(
    ("objects", "problem"),
    [
        ([], "data was not found"),
        ([claim("data", storage="gone")], "its storage class gone was not found"),
        ([storage_class("now", mode="Immediate"), claim("data", storage="now")], "is not bound to a volume"),
        ([claim("data", bound_to="lost")], "bound to volume lost, which was not found"),
        ([claim("data", size="lots")], "spec.resources.requests.storage"),
        (
            [claim("data"), volume("small", size="1Gi"), volume("other", storage="x")],
            "2 with no volume for the claim data",
        ),
    ],
)
def test_a_pod_waits_for_its_claim_and_says_why(objects, problem):
    plan = decide(nodes(2), objects, users("data"))

    assert not plan.bindings
    assert problem in why(plan, "j")


def test_a_pod_follows_its_bound_volume():
    assert placed(decide(nodes(3), volume("v", on="n2"), claim("data", bound_to="v"), users("data"))) == {"j-0": "n2"}


def test_a_volumes_zone_holds():
    fleet = [node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "west"})]
    zonal = volume("v", labels={"failure-domain.beta.kubernetes.io/zone": "north__west"})

    assert placed(decide(fleet, zonal, claim("data", bound_to="v"), users("data"))) == {"j-0": "b"}


def test_each_claim_gets_the_smallest_volume_of_its_own():
    volumes = [volume("big", on="n1", size="90Gi"), volume("fit", on="n1"), volume("lone", on="n0")]

    plan = decide(nodes(2), volumes, claim("a"), claim("b"), gang("j", volumes=mounts("a", "b")))

    assert (placed(plan), given(plan)) == ({"j-0": "n1"}, {"a": "fit", "b": "big"})


def test_a_gang_that_lacks_one_volume_takes_none():
    objects = [nodes(2), volume("only", on="n0"), claim("a"), claim("b"), claim("c"), users("a", "b")]

    assert given(decide(objects, gang("next", volumes=mounts("c")))) == {"c": "only"}


def test_pods_that_share_a_new_volume_share_its_node():
    allowed = [{"matchLabelExpressions": [{"key": "kubernetes.io/hostname", "values": ["n1", "n2"]}]}]
    objects = [storage_class("cloud", "disk.example.com", allowedTopologies=allowed), claim("data", storage="cloud")]

    plan = decide(nodes(3), objects, users("data", "data"))

    assert (set(placed(plan).values()), given(plan)) == ({"n1"}, {"data": ""})


def test_a_driver_that_reports_capacity_provisions_only_where_it_has_enough():
    def pool(host, capacity):
        head = {"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity", "metadata": {"name": host}}
        return {
            **head,
            "storageClassName": "lvm",
            "capacity": capacity,
            "nodeTopology": {"matchLabels": {"kubernetes.io/hostname": host}},
        }

    driver = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSIDriver",
        "metadata": {"name": "lvm"},
        "spec": {"storageCapacity": True},
    }
    objects = [storage_class("lvm", "lvm"), driver, pool("n0", "1Gi"), pool("n2", "1Ti"), claim("data", storage="lvm")]

    assert placed(decide(nodes(3), objects, users("data"))) == {"j-0": "n2"}


@pytest.mark.parametrize(("claims", "bound"), [(["b"], 1), (["a", "b", "b"], 3), (["b", "c"], 0)])
def test_attach_limits_count_each_volume_once(claims, bound):
    disks = [[volume(name, csi={"driver": "disk"}), claim(name, bound_to=name)] for name in "abc"]

    plan = decide(
        node("n"), pod("old", on="n", volumes=mounts("a")), attach_limit("n", "disk", 2), disks, users(*claims)
    )

    assert len(plan.bindings) == bound


def test_a_claim_for_one_pod_serves_one():
    exclusive = [volume("v"), claim("data", bound_to="v", modes=["ReadWriteOncePod"])]

    plan = decide(nodes(2), exclusive, gang("j", 2, minimum=1, volumes=mounts("data")))

    assert len(plan.bindings) == 1
    assert "ReadWriteOncePod" in why(plan, "j")


def test_a_late_claim_wakes_its_pod_and_a_promised_volume_is_not_given_twice():
    engine = Engine(config())
    for document in flatten([queue("default"), node("n"), storage_class(), volume("v"), users("a")]):
        engine.put(typed(document))
    engine.session(NOW)

    engine.put(typed(claim("a")))
    assert engine.stale
    first = engine.session(NOW)
    for document in (claim("b"), *gang("next", volumes=mounts("b"))):
        engine.put(typed(document))

    assert (given(first), given(engine.session(NOW))) == ({"a": "v"}, {})
    engine.drop(typed(pod("j-0")))
    assert given(engine.session(NOW)) == {"b": "v"}


def ebs(name):
    return {"awsElasticBlockStore": {"volumeID": name}}


@pytest.mark.parametrize(
    ("wanted", "bound"),
    [
        pytest.param([ebs("b")], 1, id="inline, within the limit"),
        pytest.param([*mounts("bound"), *mounts("bound")], 2, id="each disk counts once"),
        pytest.param([ebs("b"), ebs("c")], 0, id="inline, past the limit"),
        pytest.param([ebs("b"), *mounts("bound")], 0, id="an in-tree volume"),
        pytest.param([ebs("b"), *mounts("late")], 0, id="an in-tree provisioner"),
        pytest.param(mounts("late"), 1, id="which alone fits"),
        pytest.param([ebs("b"), {"gcePersistentDisk": {"pdName": "c"}}], 2, id="another driver"),
    ],
)
def test_in_tree_disks_count_for_the_driver_that_replaced_them(wanted, bound):
    claims = [volume("v", **ebs("v")), claim("bound", bound_to="v"), claim("late", storage="gp2")]
    pods = [pod(f"j-{i}", group="j", volumes=[{"name": "d"} | each]) for i, each in enumerate(wanted)]
    held = [node("n"), attach_limit("n", "ebs.csi.aws.com", 2), pod("old", on="n", volumes=[ebs("a")])]

    plan = decide(held, storage_class("gp2", "kubernetes.io/aws-ebs"), claims, group("j", minimum=len(pods)), pods)

    assert len(plan.bindings) == bound
    assert bound or "limit of attached ebs.csi.aws.com volumes" in why(plan, "j")
