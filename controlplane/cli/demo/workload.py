"""The demo's jobs. Each follows from its number alone, so a restart carries on with the same stream."""

import random
from dataclasses import dataclass, replace

from controlplane.cli.demo.estate import (
    A100,
    BIOLOGY,
    ENGINEER,
    H100,
    HERO,
    L4,
    L40S,
    LANGUAGE,
    LEAD,
    NODES_IN_A_RACK,
    RACK,
    RESEARCHER,
    ROBOTICS,
    SPEECH,
    SPINE,
    VISION,
    DemoTeam,
    NodePool,
)
from controlplane.cluster.scope import current_scope
from controlplane.sandbox import EXIT_CODE, RUNTIME, SHUTDOWN, UNREACHABLE
from scheduler.manifests import names
from scheduler.manifests.kinds import JOB
from scheduler.manifests.meta import Json
from scheduler.queues.references import IN_NAMESPACE

#: On the demo's own jobs, which are the only ones that it counts or deletes.
DEMO_LABEL = "pumice.dev/demo"

_SHORTEST_S, _LONGEST_S = 30, 240
_FAILING_SHARE = 0.08
#: After the opening, every this many jobs one is the hero. The first comes early, so that a visitor sees it.
_HERO_EVERY, _FIRST_HERO = 30, 6
#: Shorter than Kubernetes' five minutes, so that a visitor sees what follows a node's death.
_TOLERATION = {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 20}


@dataclass(frozen=True, slots=True)
class DemoJob:
    team: DemoTeam
    name: str
    pool: NodePool
    workers: int
    gpus: int
    seconds: int = _SHORTEST_S
    priority: str = "normal"
    exit_code: int = 0
    #: Whether a pod without GPUs leads the workers.
    launcher: bool = False
    #: Whether the first worker is the master of the `pytorch` plugin.
    pytorch: bool = False
    #: Whether a failed pod restarts the job.
    retried: bool = False
    #: Whether it is suspended as soon as it is submitted.
    suspended: bool = False
    #: The NamespaceQueue that takes it, if its team has divided its quota.
    division: str = ""
    #: The name of the tier in one domain of which all its pods must lie.
    within: str = ""
    #: One of its team's projects, or "" for the team's own namespace.
    project: str = ""
    #: The role of the team's account that submits it.
    by: str = RESEARCHER
    #: The time limit that it asks for, or "".
    limit: str = ""

    @property
    def queue(self) -> str:
        return IN_NAMESPACE + self.division if self.division else self.team.name


_ORDINARY = (
    DemoJob(LANGUAGE, "pretrain", H100, 4, 8, 200, launcher=True, division="pretraining", within=SPINE, by=LEAD),
    DemoJob(LANGUAGE, "finetune", H100, 2, 8, 110, pytorch=True, division="experiments", within=RACK),
    # The first of these is killed for memory.
    DemoJob(LANGUAGE, "evaluate", L40S, 4, 1, 30, "urgent", exit_code=137, division="experiments", by=ENGINEER),
    DemoJob(VISION, "diffusion", H100, 3, 8, 150, launcher=True, limit="5m"),
    DemoJob(VISION, "segment", L40S, 4, 2, 35, exit_code=1, retried=True, by=ENGINEER),
    DemoJob(ROBOTICS, "policy", H100, 4, 4, 90, pytorch=True, retried=True),
    DemoJob(ROBOTICS, "simulate", L40S, 8, 1, 60, "low", project="sim", by=ENGINEER),
    DemoJob(SPEECH, "recognise", H100, 2, 4, 130, by=LEAD),
    DemoJob(SPEECH, "synthesise", L40S, 2, 2, 45, by=ENGINEER),
    DemoJob(BIOLOGY, "fold", H100, 3, 4, 170, limit="5m"),
    DemoJob(BIOLOGY, "dock", L40S, 4, 1, 190, "low", by=ENGINEER),
    DemoJob(VISION, "detect", A100, 3, 4, 160, within=RACK),
    DemoJob(ROBOTICS, "grasp", A100, 3, 3, 140, project="arms", by=LEAD),
    DemoJob(SPEECH, "translate", A100, 3, 8, 180, pytorch=True, within=RACK, project="research"),
    DemoJob(VISION, "embed", A100, 2, 3, 120, "low", by=ENGINEER),
    # It outlives its limit.
    DemoJob(SPEECH, "notebook", L4, 1, 1, 220, project="research", limit="3m"),
)
#: It needs a whole rack, which the ordinary runs seldom leave free.
HERO_RUN = DemoJob(VISION, "foundation", H100, NODES_IN_A_RACK, 8, 75, HERO, within=RACK, by=LEAD)
#: The ordinary runs get a moment to start before this job of the opening is submitted.
FIRST_TO_WAIT = len(_ORDINARY)
#: Submitted at once. The ordinary runs fill most of the cluster, so that the others have something to wait for.
OPENING = (
    *_ORDINARY,
    # These two are over what is left of their queues' quotas: of H100s, and of all GPUs.
    DemoJob(BIOLOGY, "fold", H100, 2, 4, 80, by=LEAD),
    DemoJob(SPEECH, "recognise", H100, 2, 8, 100, "low"),
    # Within its quota, but more whole nodes than are free.
    DemoJob(LANGUAGE, "distil", H100, 2, 8, 120, division="pretraining"),
    # There are GPUs enough for it, but not in one rack.
    DemoJob(ROBOTICS, "locomotion", A100, 6, 2, 100, "low", within=RACK),
    # No node has this many GPUs, so it waits for ever.
    DemoJob(ROBOTICS, "world-model", H100, 1, 12, 240),
    DemoJob(VISION, "ablation", L40S, 2, 2, 90, pytorch=True, suspended=True),
    # Within its team's quota, but over what one user may have.
    DemoJob(BIOLOGY, "dock", L40S, 4, 1, 75, "low", by=ENGINEER),
)
#: They follow the opening. Each needs a whole L4 node, and the only idle one rejects them.
_REJECTED = (
    DemoJob(LANGUAGE, "deduplicate", L4, 1, 2, division="experiments", by=ENGINEER),
    DemoJob(LANGUAGE, "tokenise", L4, 1, 2, division="experiments", by=ENGINEER),
    DemoJob(LANGUAGE, "quantise", L4, 1, 2, division="experiments"),
)
_SCRIPTED = (*OPENING, *_REJECTED)


def run_number(number: int) -> DemoJob:
    if number < len(_SCRIPTED):
        return _SCRIPTED[number]
    if (number - len(OPENING)) % _HERO_EVERY == _FIRST_HERO:
        return HERO_RUN
    dice = random.Random(number)
    usual = dice.choice(_ORDINARY)
    workers = dice.randint(max(1, usual.workers // 2), usual.workers * 3 // 2)
    nodes = NODES_IN_A_RACK if usual.within == RACK else usual.pool.nodes
    return replace(
        usual,
        workers=min(
            workers, usual.team.most_for_one_job(usual.pool) // usual.gpus, nodes * usual.pool.gpus // usual.gpus
        ),
        seconds=dice.randint(_SHORTEST_S, _LONGEST_S),
        priority=dice.choice((usual.priority, "normal", "normal", "low")),
        exit_code=dice.choice((1, 137)) if dice.random() < _FAILING_SHARE else 0,
    )


def job_manifest(run: DemoJob, number: int) -> Json:
    tasks = [_task(run, "launcher", 1, 0)] if run.launcher else []
    if run.pytorch:
        tasks.append(_task(run, "master", 1, run.gpus))
    if workers := run.workers - run.pytorch:
        tasks.append(_task(run, "worker", workers, run.gpus))
    namespace = run.team.namespace_of(run.project)
    return {
        "metadata": {
            "namespace": namespace,
            "name": f"{run.name}-{number + 1}",
            "labels": {DEMO_LABEL: "true"},
            "annotations": {names.EXPECTED_RUNTIME: f"{run.seconds}s", names.USER: run.team.user(run.by)}
            | ({names.MAX_RUNTIME: run.limit} if run.limit else {}),
        },
        "spec": {
            "schedulerName": current_scope().scheduler_names[0],
            "queue": run.queue,
            "priorityClassName": run.priority,
            "minAvailable": sum(task["replicas"] for task in tasks),
            "plugins": {"pytorch": []} if run.pytorch else {},
            "policies": [{"event": "PodFailed", "action": "RestartJob"}] if run.retried else [],
            "tasks": tasks,
            **({"networkTopology": {"mode": "hard", "highestTierName": run.within}} if run.within else {}),
        },
    }


def suspension(job: Json) -> Json:
    """The Command that suspends a stored Job."""
    meta = job["metadata"]
    target = {"apiVersion": JOB.api_version, "kind": JOB.name, "name": meta["name"], "uid": meta["uid"]}
    return {"metadata": {"namespace": meta["namespace"], "name": meta["name"]}, "action": "AbortJob", "target": target}


def _task(run: DemoJob, name: str, replicas: int, gpus: int) -> Json:
    # Less than a GPU's share of the node, so that GPUs are what runs out.
    limits = {"cpu": str(8 * gpus or 2), "memory": f"{run.pool.memory_gib // 2 * gpus or 8}Gi"}
    container = {
        "name": name,
        "image": f"registry.example.com/{run.team.name}/{run.name}:latest",
        "resources": {"limits": limits | ({names.GPU: str(gpus)} if gpus else {})},
    }
    # The large ones take a while to save a checkpoint, which makes a drain last long enough to be seen.
    shutdown = "20s" if run.pool == H100 else "0s"
    behaviour = {RUNTIME: f"{run.seconds}s", EXIT_CODE: str(run.exit_code), SHUTDOWN: shutdown}
    return {
        "name": name,
        "replicas": replicas,
        "template": {
            "metadata": {"labels": {DEMO_LABEL: "true"}, "annotations": behaviour},
            "spec": {
                "restartPolicy": "Never",
                "nodeSelector": {names.GPU_MODEL: run.pool.product},
                "tolerations": [_TOLERATION],
                "containers": [container],
            },
        },
    }
