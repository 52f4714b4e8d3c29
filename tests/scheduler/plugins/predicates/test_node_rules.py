import pytest

from scheduler.engine.schedule import schedule
from tests.support.builders import GPU, NOW, cluster, config, gang, node, nodes, placed, pod, why

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
FLEET = [
    node("old", gpus=1, labels={"model": "a100", "generation": "8"}),
    node("new", gpus=1, labels={"model": "h100", "generation": "10"}),
    node("bare", gpus=1),
    node("ml", gpus=1, taints=[{"key": "team", "value": "ml", "effect": "NoSchedule"}]),
    node("cordoned", gpus=1, unschedulable=True),
    node("down", gpus=1, ready=False),
]


def decide(*objects, using=None):
    return schedule(cluster(*objects), using or config(), NOW)


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def requires(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(*expressions):
    return {"matchExpressions": list(expressions)}


@pytest.mark.parametrize(
    ("spec", "allowed"),
    [
        ({}, "old new bare"),
        ({"nodeSelector": {"model": "h100"}}, "new"),
        ({"nodeSelector": {"unheard": "of"}}, ""),
        (requires(term(expression("generation", "Gt", "9"))), "new"),
        (requires(term(expression("generation", "Lt", "9"))), "old"),
        (requires(term(expression("model", "NotIn", "a100"))), "new bare"),
        (requires(term(expression("model", "Exists"), expression("generation", "In", "8", "9"))), "old"),
        (requires(term(expression("model", "DoesNotExist")), term(expression("model", "In", "a100"))), "old bare"),
        (requires({"matchFields": [expression("metadata.name", "NotIn", "old")]}), "new bare"),
        (requires({}), ""),
        ({"tolerations": [{"key": "team", "value": "ml"}]}, "old new bare ml"),
        ({"tolerations": [{"key": "team", "value": "web"}]}, "old new bare"),
        ({"tolerations": [{"key": "team", "operator": "Exists", "effect": "NoExecute"}]}, "old new bare"),
        ({"tolerations": [{"operator": "Exists"}]}, "old new bare ml cordoned"),
    ],
)
def test_a_pod_goes_only_where_its_rules_allow(spec, allowed):
    plan = decide(FLEET, gang("j", 6, minimum=1, gpus=1, **spec))

    assert sorted(placed(plan).values()) == sorted(allowed.split())


def test_nodes_are_counted_by_cause():
    plan = decide(FLEET, gang("j", gpus=2, nodeSelector={"model": "h100"}))

    assert (
        "3 not matching the node selector model=h100, 1 not ready, 1 cordoned (unschedulable), "
        f"1 with insufficient {GPU}. No node has more than 1 {GPU}. "
        "The nodes could not hold the job even if nothing else ran."
    ) in why(plan, "j")


@pytest.mark.parametrize(
    ("held", "wanted", "bound"),
    [
        ({}, {}, 1),
        ({}, {"protocol": "UDP"}, 2),
        ({}, {"hostIP": "127.0.0.2"}, 1),
        ({"hostIP": "127.0.0.2"}, {"hostIP": "127.0.0.3"}, 2),
        ({"hostIP": "127.0.0.2"}, {}, 1),
    ],
)
def test_a_host_port_is_given_once(held, wanted, bound):
    def listening(port):
        return {"ports": [{"containerPort": 80, "hostPort": 80, **port}]}

    plan = decide(
        nodes(2), pod("old", on="n0", container=listening(held)), gang("j", 3, minimum=1, container=listening(wanted))
    )

    assert len(set(placed(plan).values())) == len(plan.bindings) == bound
    assert "host port" in why(plan, "j")


EBS, GCE = ("awsElasticBlockStore", {"volumeID": "a"}), ("gcePersistentDisk", {"pdName": "a"})
ISCSI, RBD = ("iscsi", {"iqn": "a"}), ("rbd", {"monitors": ["m", "n"], "image": "a"})
READS = {"readOnly": True}


@pytest.mark.parametrize(
    ("disk", "held", "wanted", "bound"),
    [
        (EBS, READS, READS, 1),
        (EBS, {"volumeID": "b"}, {}, 2),
        (GCE, READS, READS, 3),
        (GCE, READS, {}, 1),
        (ISCSI, {}, {}, 1),
        (ISCSI, {"iqn": "b"}, READS, 3),
        (RBD, {"monitors": ["n", "o"], "pool": "rbd"}, {}, 1),
        (RBD, {"monitors": ["o"]}, {}, 2),
    ],
)
def test_only_readers_share_an_inline_disk_on_a_node(disk, held, wanted, bound):
    def mounting(own):
        return {"volumes": [{"name": "data", disk[0]: disk[1] | own}]}

    plan = decide(nodes(2), pod("old", on="n0", **mounting(held)), gang("j", 3, minimum=1, **mounting(wanted)))

    assert len(plan.bindings) == bound
    assert bound == 3 or "another pod has the disk" in why(plan, "j")


def test_sums_saturate_and_never_wrap():
    vast = [pod(f"vast-{i}", on="n", memory="7Ei") for i in range(3)]

    assert not decide(node("n", memory="7Ei"), vast, gang("j")).bindings
    assert not decide(node("n", cpu="1E"), gang("j", cpu="2E")).bindings
    assert len(decide(node("n", memory="7Ei"), gang("j", 3, minimum=1, memory="3Ei")).bindings) == 2
    assert len(decide(node("n", memory=2**60 + 1), gang("j", 2, minimum=1, memory=2**59 + 1)).bindings) == 1


def test_a_node_that_lost_gpus_in_use_still_takes_cpu_work():
    plan = decide(node("n", gpus=5), pod("old", on="n", gpus=8), gang("gpus", gpus=1, needs={}), gang("cpus"))

    assert placed(plan) == {"cpus-0": "n"}


@pytest.mark.parametrize(
    ("plugin", "spec", "chosen"),
    [
        ("nodeorder", {}, "empty"),
        ("binpack", {}, "cpus"),
        ({"name": "binpack", "arguments": {"binpack.resources": GPU, f"binpack.resources.{GPU}": 10}}, {}, "gpus"),
        ({"name": "nodeorder", "arguments": {"leastrequested.weight": 0, "mostrequested.weight": 5}}, {}, "cpus"),
        (
            "nodeorder",
            {
                "affinity": {
                    "nodeAffinity": {PREFERRED: [{"weight": 1, "preference": term(expression("fast", "Exists"))}]}
                }
            },
            "gpus",
        ),
    ],
)
def test_scores_pick_the_node(plugin, spec, chosen):
    plan = decide(
        [node("avoided", taints=[{"key": "spot", "effect": "PreferNoSchedule"}]), node("empty")],
        [node("cpus"), pod("crunch", on="cpus", cpu=24, memory="96Gi")],
        [node("gpus", labels={"fast": ""}), pod("serve", on="gpus", gpus=4)],
        gang("j", gpus=1, **spec),
        using=config(plugins=[plugin]),
    )

    assert placed(plan) == {"j-0": chosen}


def test_ties_go_to_the_first_name():
    assert placed(decide([node(name) for name in "cab"], gang("j", 2, gpus=8))) == {"j-0": "a", "j-1": "b"}


def test_the_summary_speaks_of_the_nodes_that_the_job_may_use():
    fleet = [nodes(3), node("own", labels={"pool": "a"}), pod("busy", on="own", gpus=8)]

    plan = schedule(cluster(fleet, gang("j", gpus=1, nodeSelector={"pool": "a"})), config(), NOW)

    assert plan.reasons["default/j"][0].summary == "Room for 0 of 1 pod; 1 node with insufficient nvidia.com/gpu"
