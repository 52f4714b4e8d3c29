import re

import pytest

from scheduler.manifests.kubernetes.pod import PREFERRED, REQUIRED
from scheduler.workloads.validation import MAX_PROBLEMS, job_problems
from tests.support.submissions import pod_spec, stored_job, task

ABORT = {"event": "PodFailed", "action": "AbortJob"}
PARTITIONS = {"totalPartitions": 2, "partitionSize": 2}
GPU = "nvidia.com/gpu"
NAMED_BY_VOLCANO = {"mountPath": "/d", "volumeClaim": {}, "volumeClaimName": "train-pvc-x7k2m9q4b1zc"}
SPREAD = {"topologyKey": "zone", "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}


def with_pod(*args, **spec):
    return stored_job(task(spec=pod_spec(*args, **spec)))


def on_nodes(operator, *values):
    term = {"matchExpressions": [{"key": "zone", "operator": operator, "values": values}]}
    return with_pod(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})


@pytest.mark.parametrize(
    "job",
    [
        stored_job(),
        stored_job(metadata={"generation": 2}, volumes=[NAMED_BY_VOLCANO]),
        on_nodes("Gt", "3"),
        with_pod(tolerations=[{"operator": "Exists"}, {"key": "k", "operator": "", "effect": "NoExecute"}]),
        with_pod(topologySpreadConstraints=[SPREAD]),
        stored_job(task(replicas=100_000)),
        stored_job(
            task("boss", 1), plugins={"mpi": ["--master", "boss", "-port=2"], "svc": ["--inject-hosts-env=false"]}
        ),
        stored_job(
            task("a"), task("b", dependsOn={"name": ["a"]}), policies=[ABORT, {"exitCode": 3, "action": "AbortJob"}]
        ),
        stored_job(task(replicas=4, partitionPolicy={**PARTITIONS, "minPartitions": 1})),
        with_pod({"requests": {"cpu": "1", GPU: 1}, "limits": {"cpu": "2", GPU: "1"}}),
    ],
)
def test_a_good_job_has_no_problem(job):
    assert job_problems(job) == []


@pytest.mark.parametrize(
    ("job", "problem"),
    [
        (stored_job(tasks=[]), "spec.tasks: there is no task"),
        (stored_job(task(replicas=1_000_000)), "1,000,000 pods, and a Job may have 100,000"),
        (stored_job(task(), task()), r"tasks\[1\].name: duplicate"),
        (stored_job(task("Work")), "not a task name"),
        (stored_job(task("w" * 55, 11)), "over 63 characters"),
        (stored_job(minAvailable=3), "spec.minAvailable: 3 is above"),
        (stored_job(minSuccess=3), "spec.minSuccess: 3 is above"),
        (stored_job(task(minAvailable=3), minAvailable=1), r"tasks\[0\].minAvailable: 3 is above"),
        (stored_job(task(template={})), "containers: there is none"),
        (stored_job(task(template={"spec": []})), "template.spec: expected a mapping"),
        (stored_job(task(template={"metadata": {"labels": {"a": "b c"}}, "spec": pod_spec()})), "not a label value"),
        (with_pod(container={"image": ""}), r"containers\[0\].image: it is missing"),
        (with_pod(container={"name": "Main"}), "not a container name"),
        (with_pod(container={"env": [{"name": "N", "value": 1}]}), r"env\[0\].value: expected text"),
        (with_pod(container={"volumeMounts": [{"name": "data"}]}), "no volume 'data'"),
        (with_pod(container={"ports": [{"containerPort": 70000}]}), "1 to 65535"),
        (with_pod(initContainers=pod_spec()["containers"]), "'main' is used twice"),
        (with_pod(restartPolicy="never"), "restartPolicy: 'never' is unknown"),
        (with_pod(dnsPolicy=["Default"]), "dnsPolicy: .* is unknown"),
        (with_pod(container={"imagePullPolicy": "always"}), "imagePullPolicy: 'always' is unknown"),
        (with_pod(container={"ports": [{"containerPort": 80, "protocol": "tcp"}]}), "protocol: 'tcp' is unknown"),
        (with_pod(volumes=[{"name": "v"}, {"name": "v"}]), "'v' is used twice"),
        (with_pod(container={"volumeMounts": [{"name": "v"}]}, volumes=[{"name": "v"}]), "mountPath: it is missing"),
        (stored_job(task(template={"metadata": {"labels": {"a b": "c"}}, "spec": pod_spec()})), "not a label key"),
        (with_pod({"limits": {"memory": "8GB"}}), "limits.memory: .*did you mean 8Gi"),
        (with_pod({"requests": {"cpu": -1}}), "negative"),
        (with_pod({"limits": {"gpu": 1}}), "no such resource"),
        (with_pod({"limits": {GPU: 0.5}}), "not whole"),
        (with_pod({"requests": {"cpu": 2}, "limits": {"cpu": 1}}), "above its limit"),
        (with_pod({"requests": {GPU: 1}, "limits": {GPU: 2}}), "make them equal"),
        (stored_job(plugins={"jax": []}), "plugins.jax: there is no such plugin"),
        (stored_job(plugins={"ssh": ["--prot=1"]}), "'--prot' is not its flag"),
        (stored_job(plugins={"ssh": ["--ssh-port=x"]}), "use a whole number"),
        (stored_job(plugins={"mpi": []}), "master task 'master' is missing"),
        (stored_job(plugins={"ray": []}), "head task"),
        (stored_job(task(dependsOn={"name": ["ghost"]})), "no task 'ghost'"),
        (stored_job(task("a", dependsOn={"name": ["b"]}), task("b", dependsOn={"name": ["a"]})), "cycle, a -> b -> a"),
        (stored_job(task(partitionPolicy=PARTITIONS)), "replicas: .*use 4"),
        (stored_job(task(replicas=4, minAvailable=3, partitionPolicy={**PARTITIONS, "minPartitions": 1})), "use 2"),
        (stored_job(networkTopology={"highestTierAllowed": 1, "highestTierName": "rack"}), "not both"),
        (stored_job(task(spec=pod_spec({"limits": {"cpu": 1.5}}), topologyPolicy="restricted")), "whole CPUs"),
        (stored_job(volumes=[{"mountPath": "/d"}]), "either a volumeClaim"),
        (stored_job(volumes=[{"mountPath": "/d", "volumeClaimName": "c"}] * 2), "duplicate path"),
        (stored_job(metadata={"generation": 1}, volumes=[NAMED_BY_VOLCANO]), "and not both"),
        (stored_job(metadata={"generation": 2}, volumes=[{**NAMED_BY_VOLCANO, "volumeClaimName": "c"}]), "not both"),
        (stored_job(volumes=[{"mountPath": "/d", "volumeClaimName": "My_Data"}]), "not a claim's name"),
        (with_pod(tolerations=[{"key": "k", "operator": "Exists", "value": "v"}]), "Exists takes no value"),
        (with_pod(tolerations=[{"key": "k", "operator": "Equals"}]), "operator: 'Equals' is unknown"),
        (with_pod(tolerations=[{"key": "k", "effect": "noSchedule"}]), "effect: 'noSchedule' is unknown"),
        (with_pod(tolerations=[{"effect": "NoSchedule"}]), "key: it is missing"),
        (with_pod(topologySpreadConstraints=[{**SPREAD, "maxSkew": 0}]), "maxSkew: it is 0"),
        (with_pod(topologySpreadConstraints=[{**SPREAD, "whenUnsatisfiable": "Never"}]), "'Never' is unknown"),
        (on_nodes("in", "a"), "operator: 'in' is unknown"),
        (on_nodes("In"), "In needs values"),
        (on_nodes("Exists", "a"), "Exists takes no values"),
        (on_nodes("Lt", "1", "2"), "compares with one value"),
        (with_pod(affinity={"nodeAffinity": {REQUIRED: {}}}), "nodeSelectorTerms: there is none"),
        (with_pod(affinity={"nodeAffinity": {PREFERRED: [{"weight": 200}]}}), "weight: it is 200"),
        (with_pod(affinity={"podAntiAffinity": {REQUIRED: [{"topologyKey": ""}]}}), "topologyKey: it is empty"),
        (stored_job(policies=[{"action": "AbortJob"}]), "either an event or an exitCode"),
        (stored_job(policies=[{"exitCode": 0, "action": "AbortJob"}]), "0 is not an error code"),
        (stored_job(policies=[{"exitCode": 2, "action": "AbortJob"}] * 2), "duplicate exit code"),
        (stored_job(policies=[{**ABORT, "action": "Reboot"}]), "'Reboot' is unknown"),
        (stored_job(policies=[{**ABORT, "event": "OutOfSync"}]), "no policy can match OutOfSync"),
        (stored_job(policies=[{**ABORT, "timeout": "soon"}]), "not a duration"),
        (stored_job(policies=[ABORT, {**ABORT, "event": "*"}]), "already matches"),
        (stored_job(task(policies=[ABORT, ABORT])), r"tasks\[0\].policies\[1\].event: duplicate event PodFailed"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_job_is_told_the_field(job, problem):
    [found] = job_problems(job)

    assert re.search(problem, str(found))


def test_only_the_first_problems_are_told():
    assert len(job_problems(stored_job(*[task(template={})] * 500))) == MAX_PROBLEMS
