"""What the exporter would write after a change, for trials of remedies."""

from collections.abc import Sequence

from scheduler.manifests.codec import plain
from scheduler.manifests.meta import Json
from scheduler.manifests.volcano.numa import Numatopology
from scheduler.plugins.numa.layout import CpuLayout, format_cpus, names_of
from scheduler.state.tasks import Task


def spec_when_empty(topology: Numatopology) -> Json:
    cpus = format_cpus(cpu for own in CpuLayout.read(topology).numa_nodes for cpu in own)
    spec: Json = plain(topology.spec)
    return spec | {"numares": {"cpu": {"allocatable": cpus}}, "podAllocations": []}


def spec_without(topology: Numatopology, tasks: Sequence[Task]) -> Json:
    """A merge patch, for when these pods have ended."""
    layout, names = CpuLayout.read(topology), {name for task in tasks for name in (task.pod.metadata.uid, task.key)}
    free = layout.free.union(*(layout.seen[name] for name in names & layout.seen.keys()))
    left = [each for each in topology.spec.pod_allocations if names.isdisjoint(names_of(each))]
    return {"numares": {"cpu": {"allocatable": format_cpus(free)}}, "podAllocations": plain(left)}
