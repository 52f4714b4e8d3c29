"""Claims, volumes and storage classes."""

LOCAL = "kubernetes.io/no-provisioner"


def storage_class(name="local", provisioner=LOCAL, mode="WaitForFirstConsumer", **fields):
    head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}}
    return {**head, "provisioner": provisioner, "volumeBindingMode": mode, **fields}


def volume(name, *, on=None, size="10Gi", labels=None, storage="local", **spec):
    if on:
        term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [on]}]}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": storage, **spec}
    metadata = {"name": name, "labels": labels or {}}
    return {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": metadata, "spec": spec}


def claim(name, *, bound_to=None, size="5Gi", storage="local", modes=("ReadWriteOnce",), annotations=None):
    spec = {"storageClassName": storage, "accessModes": list(modes), "resources": {"requests": {"storage": size}}}
    annotations = dict(annotations or {})
    if bound_to:
        spec["volumeName"], annotations["pv.kubernetes.io/bind-completed"] = bound_to, "yes"
    metadata = {"name": name, "namespace": "default", "annotations": annotations}
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec}


def mounts(*claims):
    return [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]


def attach_limit(node, driver, count):
    spec = {"drivers": [{"name": driver, "nodeID": node, "allocatable": {"count": count}}]}
    return {"apiVersion": "storage.k8s.io/v1", "kind": "CSINode", "metadata": {"name": node}, "spec": spec}
