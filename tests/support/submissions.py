"""Jobs, pods and Queues as a user would submit them."""

from scheduler.manifests.codec import convert
from scheduler.manifests.volcano.batch import Job


def pod_spec(resources=None, container=None, **spec):
    main = {"name": "main", "image": "busybox", "resources": resources or {}, **(container or {})}
    return {"restartPolicy": "Never", "containers": [main], **spec}


def task(name="work", replicas=2, spec=None, **fields):
    named = {"name": name} if name else {}
    return {**named, "replicas": replicas, "template": {"spec": spec or pod_spec()}, **fields}


def job_document(*tasks, name="train", metadata=None, **spec):
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": name, "namespace": "default", **(metadata or {})},
        "spec": {"tasks": list(tasks or [task()]), **spec},
    }


def stored_job(*tasks, metadata=None, status=None, **spec):
    document = job_document(*tasks, metadata={"uid": "u1", **(metadata or {})}, **spec)
    return convert({**document, "status": status}, Job)


def pod_document(name="solo", metadata=None, **spec):
    return {
        "metadata": {"name": name, "namespace": "default", **(metadata or {})},
        "spec": pod_spec(**{"schedulerName": "volcano", **spec}),
    }


def queue_document(name, annotations=None, **spec):
    return {"metadata": {"name": name, "annotations": annotations or {}}, "spec": spec}
