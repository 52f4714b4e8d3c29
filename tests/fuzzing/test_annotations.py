"""No value of any annotation stops a session, an explanation, admission or a controller's plan."""

import json
from contextlib import closing, suppress
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from controlplane.admission.review import Admission
from controlplane.cluster.port import Refused
from controlplane.controllers.cron_plan import _scheduled_for
from controlplane.controllers.job.roster import Roster
from controlplane.db.mirror.rows import node_row, pod_row
from controlplane.runtime.binding.node_locks import _time_of
from controlplane.sandbox import Sandbox
from scheduler.engine.config import DEFAULT, parse_config
from scheduler.engine.live import Engine
from scheduler.engine.schedule import schedule
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.job_queueing.built_in import BATCH_JOB
from scheduler.job_queueing.jobs import read_job
from scheduler.job_queueing.units import job_created
from scheduler.manifests import kinds
from scheduler.manifests.kubernetes.apps import PodOwner
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.queueing import QueueUnit, Workload
from scheduler.workloads.pods import group_of_pod
from tests.fuzzing.texts import fuzzing, texts
from tests.support import builders as make
from tests.support.devices import asking, gpu_node, npu, npu_node, vgpu
from tests.support.racks import racks, within

_TIME = "2026-01-01T00:00:00Z"
_NPU = {"id": "npu0", "count": 7, "devmem": 21527, "devcore": 8, "health": True, "custominfo": {"NetworkID": 1}}
#: Annotations that are read together, with a good value for each.
FAMILIES = {
    "groups": {
        "scheduling.k8s.io/group-name": "waits",
        "scheduling.volcano.sh/queue-name": "lab",
        "scheduling.volcano.sh/group-min-member": "2",
        "volcano.sh/task-spec": "w",
        "volcano.sh/task-priority": "5",
        "volcano.sh/job-version": "1",
        "volcano.sh/network-topology-mode": "hard",
        "volcano.sh/network-topology-highest-tier": "1",
    },
    "times": {
        "sla-waiting-time": "1h30m",
        "volcano.sh/cooldown-time": "600s",
        "pumice.dev/expected-runtime": "1h30m",
        "volcano.sh/cronjob-scheduled-timestamp": _TIME,
        "hami.io/mutex.lock": f"{_TIME},default,a",
    },
    "evictions": {
        "volcano.sh/preemptable": "true",
        "volcano.sh/revocable-zone": "*",
        "volcano.sh/jdb-min-available": "50%",
        "volcano.sh/jdb-max-unavailable": "1",
    },
    "placement": {
        "volcano.sh/task-topology-affinity": "w,ps;chief",
        "volcano.sh/task-topology-anti-affinity": "w",
        "volcano.sh/task-topology-task-order": "ps,w",
        "volcano.sh/resource-strategy-scoring-type": "MostAllocated",
        "volcano.sh/resource-strategy-weight": '{"cpu": 2, "memory": 1}',
        "volcano.sh/numa-topology-policy": "restricted",
        "pumice.dev/numa-cpus": "0-2,5",
    },
    "queues": {
        "volcano.sh/hierarchy": "root/a/b",
        "volcano.sh/hierarchy-weights": "1/2/8",
        "volcano.sh/nodegroup-resource-limits": '{"g": {"cpu": "1", "nvidia.com/gpu": 2}}',
        "volcano.sh/closed-by-parent": "true",
        "pumice.dev/priority-classes": "hero,low",
        "pumice.dev/default-queue": "true",
    },
    "GPUs": {
        "volcano.sh/node-vgpu-register": "ga,10,16000,NVIDIA-T4,true,hami-core:gb,10,40000,NVIDIA-A100,true,mig:",
        "volcano.sh/vgpu-ids-new": "ga,NVIDIA,1000,10:gb[group1-0],NVIDIA,5120,0:;",
        "volcano.sh/vgpu-nouse-gpuuuid": "gb,gc",
        "volcano.sh/vgpu-use-gpuuuid": "ga,gb",
        "volcano.sh/vgpu-mode": "hami-core",
        "volcano.sh/vgpu-podgroup-policy": "spread",
    },
    "NPUs": {
        "hami.io/node-register-Ascend310P": json.dumps([_NPU]),
        "hami.io/Ascend310P-devices-allocated": "npu0,Ascend310P,3072,1:;",
        "hami.io/use-Ascend310P-uuid": "npu0",
        "hami-vnpu-core": "true",
        "huawei.com/vnpu-mode": "hami-core",
    },
    "drains": {
        "pumice.dev/drain-domain": "rack-a",
        "pumice.dev/drain-started": _TIME,
        "pumice.dev/drain-attempts": "2",
        "pumice.dev/drain-cool-off-until": _TIME,
        "pumice.dev/drain-cancelled": "true",
        "pumice.dev/drain-command": "start:rack-a",
        "pumice.dev/drain-owner": "default/hero",
    },
    "job queueing": {
        "scheduling.x-k8s.io/priority": "-5",
        "scheduling.x-k8s.io/suspend": "true",
        "pumice.dev/queue-state": "held",
        "pumice.dev/queue-attempts": "2",
        "pumice.dev/job-created": "1767225600",
    },
}


def _config():
    document = deepcopy(DEFAULT) | {"actions": f"{DEFAULT['actions']}, shuffle"}
    plugins = {each["name"]: each for each in document["tiers"][1]["plugins"]}
    plugins["deviceshare"]["arguments"]["deviceshare.AscendHAMiVNPUEnable"] = True
    more = [
        *({"name": name} for name in ("sla", "numa-aware", "resource-strategy-fit")),
        {"name": "nodegroup", "arguments": {"strict": False}},
        {"name": "tdm", "arguments": {"tdm.revocable-zone.rz": "10:00-21:00"}},
    ]
    return parse_config(document | {"tiers": [*document["tiers"], {"plugins": more}]})


CONFIGS = [
    _config(),
    make.config(
        "enqueue, allocate, preempt, reclaim",
        ["priority", "gang", "cdp", "sla"],
        [{"name": "drf", "enableHierarchy": True}, "predicates", "task-topology", "nodeorder"],
    ),
]
_OWN = {"nodeSelector": {"kubernetes.io/hostname": "plain"}, "tolerations": [{"operator": "Exists"}]}
BYSTANDERS = make.flatten(
    [
        make.node("plain", gpus=0, taints=[{"key": "own", "effect": "NoSchedule"}]),
        make.queue("own"),
        make.gang("bystander", queue="own", namespace="own", **_OWN),
    ]
)
ANNOTATED = make.flatten(
    [
        racks(a=2),
        gpu_node("g", labels={"volcano.sh/nodegroup-name": "g"}),
        npu_node("npu", {}),
        make.queue("lab", labels={"pumice.dev/hero-enabled": "true"}),
        make.priority_class("hero", 100),
        make.gang("runs", 2, gpus=1, on=["a0", "a1"], queue="lab", role="w"),
        make.gang("waits", 2, gpus=1, queue="lab", role="w"),
        make.gang("hero", 2, gpus=8, queue="lab", priority="hero", spec=within(1)),
        asking("holds", vgpu(1000), on=["g"], queue="lab"),
        asking("holds-npu", npu(3072), on=["npu"], queue="lab"),
        asking("shares", vgpu(1000), replicas=2, queue="lab"),
        asking("shares-npu", npu(3072), queue="lab"),
        asking("too-large", vgpu(1000, number=3), queue="lab"),
        make.pod("lone"),
        make.volcano_job("job", 2, gpus=1, queue="lab"),
    ]
)


@st.composite
def annotations_of(draw, family):
    """Some are good, so that the bad ones are reached."""
    found = {key: draw(st.none() | st.just(good)) for key, good in family.items()}
    for key in draw(st.lists(st.sampled_from(sorted(family)), min_size=1, max_size=2)):
        found[key] = draw(texts(family[key]))
    return {key: value for key, value in found.items() if value is not None}


def annotated(document, annotations):
    meta = document["metadata"]
    return document | {"metadata": meta | {"annotations": (meta.get("annotations") or {}) | annotations}}


@pytest.mark.parametrize("family", FAMILIES.values(), ids=FAMILIES)
@fuzzing(4)
@given(data=st.data())
def test_the_engine_schedules_everybody_else(family, data):
    annotations, config = data.draw(annotations_of(family)), data.draw(st.sampled_from(CONFIGS))
    objects = [make.typed(each) for each in (*BYSTANDERS, *(annotated(each, annotations) for each in ANNOTATED))]
    engine = Engine(config)
    for each in objects:
        engine.put(each)

    plan = engine.session(make.NOW)

    assert make.placed(plan).get("bystander-0") == "plain"
    assert all(reason.message for reasons in plan.reasons.values() for reason in reasons)
    engine.session(make.NOW + 3600)
    engine.changes()
    world = World(objects, config, make.NOW)
    if waiting := sorted(plan.reasons.keys() & world.state.jobs.keys()):
        assert explain(world, data.draw(st.sampled_from(waiting)), max_trials=2).namespace == "default"


@pytest.fixture(scope="module")
def admission():
    with closing(Sandbox()) as sandbox:
        yield Admission(sandbox)


@fuzzing(60)
@given(annotations=st.sampled_from(list(FAMILIES.values())).flatmap(annotations_of))
def test_admission_and_the_controllers_raise_only_their_own_errors(admission, annotations):
    job, queue, group, pod, node = (
        annotated(each, annotations)
        for each in (make.volcano_job("j"), make.queue("q"), make.group("g"), make.pod("j-w-0"), make.node("n"))
    )
    for kind, document in ((kinds.JOB, job), (kinds.QUEUE, queue), (kinds.POD_GROUP, group)):
        with suppress(Refused):
            admission.review(kind, "CREATE", document, None)
    job, pod, meta = make.typed(job), make.typed(pod), ObjectMeta(name="a", generation=1, annotations=annotations)
    with suppress(ManifestError):
        assert 0 <= group_of_pod(pod, PodOwner(meta)).spec.min_member < 2**31
    assert abs(read_job(BATCH_JOB, Workload(meta, {"suspend": True})).priority or 0) <= 2**31
    assert job_created(QueueUnit(meta)) >= 0
    assert Roster(job, [pod], (), ()).is_current(pod)
    assert (when := _scheduled_for(job, make.NOW)) is None or when.timestamp() <= make.NOW
    assert all(isinstance(_time_of(value, 0.0), float) for value in annotations.values())
    assert (pod_row(pod, "g")["key"], node_row(make.typed(node), None)["key"]) == ("default/j-w-0", "n")


def test_limits_for_too_many_node_groups_are_refused():
    limits = {"volcano.sh/nodegroup-resource-limits": json.dumps({f"g{i}": {"cpu": 1} for i in range(257)})}
    state = make.cluster(make.node("n"), make.queue("lab", annotations=limits), make.gang("j", queue="lab"))
    assert "more than 256 groups" in make.why(schedule(state, CONFIGS[0], make.NOW), "j")
