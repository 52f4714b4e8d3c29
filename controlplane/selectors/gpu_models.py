"""The cluster's models of GPU, and how a pod asks for one."""

from typing import NamedTuple

from django.db.models import Sum
from django.db.models.fields.json import KeyTextTransform

from controlplane.db.mirror.models import Node
from controlplane.selectors.once import once_a_reading
from scheduler.manifests.amounts import is_gpu
from scheduler.manifests.gpus import MODEL_LABELS
from scheduler.manifests.names import GPU


class GpuModel(NamedTuple):
    name: str
    #: The labels that name it, each on some of its nodes.
    labels: tuple[str, ...]
    #: Its vendor's resource for whole GPUs.
    resource: str


@once_a_reading
def cluster_models() -> dict[str, int]:
    """The thousandths of a GPU that the nodes have of each model, the most first. Any user may know them."""
    rows = Node.objects.filter(thousandths__gt=0).exclude(gpu_model="").values_list("gpu_model")
    return dict(sorted(rows.annotate(Sum("thousandths")), key=lambda row: (-row[1], row[0])))


def gpu_model(name: str) -> GpuModel:
    nodes = Node.objects.filter(gpu_model=name)
    alike = nodes.order_by().values_list(*(KeyTextTransform(label, "labels") for label in MODEL_LABELS)).distinct()
    labels = {label for values in alike for label in _first_set(values)}
    allocatable = nodes.order_by("-gpus").values_list("allocatable", flat=True).first() or {}
    resource = max(filter(is_gpu, allocatable), key=allocatable.__getitem__, default=GPU)
    return GpuModel(name, tuple(sorted(labels, key=MODEL_LABELS.index)), resource)


def _first_set(values: tuple[object, ...]) -> list[str]:
    return [label for label, value in zip(MODEL_LABELS, values, strict=True) if value][:1]
