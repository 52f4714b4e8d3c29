from contextlib import ExitStack, closing

import pytest

from controlplane.cluster.cache import Cache
from controlplane.cluster.kubernetes import KubernetesCluster
from controlplane.controllers.job_queueing.controller import QueueingController
from scheduler.job_queueing.config import parse_queueing
from scheduler.job_queueing.trainer import API_VERSION, RUNTIMES
from scheduler.manifests.kinds import CRD, ELASTIC_QUOTA, NAMESPACE, QUEUE_UNIT, Kind
from tests.support.queueing import elastic_quota, stored, template
from tests.support.waiting import eventually

pytestmark = pytest.mark.real

TRAIN_JOB = Kind(API_VERSION, "TrainJob", "trainjobs")


def define(cluster, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": kind.group,
        "scope": "Namespaced" if kind.namespaced else "Cluster",
        "names": {"kind": kind.name, "plural": kind.plural},
        "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
    }
    name = cluster.create(CRD, {"metadata": {"name": f"{kind.plural}.{kind.group}"}, "spec": spec})["metadata"]["name"]
    eventually(lambda: "Established" in str(cluster.get(CRD, "", name)["status"].get("conditions")))


def test_a_train_job_is_released_once_its_runtime_is_there(api_server):
    with ExitStack() as stack:
        cluster = stack.enter_context(closing(KubernetesCluster(api_server.kubeconfig)))
        for kind in (TRAIN_JOB, *RUNTIMES):
            define(cluster, kind)
        cluster.create(NAMESPACE, {"metadata": {"name": "trainers"}})
        cluster.create(ELASTIC_QUOTA, elastic_quota(cpu=4, namespace="trainers"))
        stack.callback(cluster.delete, ELASTIC_QUOTA, "trainers", "team")
        spec = {"suspend": True, "runtimeRef": {"name": "torch"}, "trainer": {"numNodes": 3}}
        cluster.create(TRAIN_JOB, {"metadata": {"name": "t", "namespace": "trainers"}, "spec": spec})
        cache, config = Cache(cluster), parse_queueing({})
        stack.callback(cache.stop)
        controller = QueueingController(cluster, cache, lambda: config)
        controller.start()
        stack.callback(controller.stop)
        eventually(lambda: "ClusterTrainingRuntime torch was not found" in str(stored(cluster, QUEUE_UNIT)))

        labels = {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}
        part = {"name": "node", "template": {"metadata": {"labels": labels}, "spec": {"template": template(cpu=1)}}}
        runtime = {"template": {"spec": {"replicatedJobs": [part]}}}
        cluster.create(RUNTIMES[0], {"metadata": {"name": "torch"}, "spec": runtime})

        eventually(lambda: cluster.get(TRAIN_JOB, "trainers", "t")["spec"]["suspend"] is False)
        assert stored(cluster, QUEUE_UNIT)["trainjob-t"]["spec"]["resource"] == {"cpu": "3"}
