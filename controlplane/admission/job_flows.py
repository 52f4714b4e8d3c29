"""Why a JobFlow or a JobTemplate may not be stored. Pure."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from controlplane.admission.jobs import new_job_problems
from scheduler.manifests.meta import ManifestError, ObjectMeta
from scheduler.manifests.volcano.batch import Job
from scheduler.manifests.volcano.flow import JobFlow, JobTemplate
from scheduler.workloads.validation import MAX_PROBLEMS

_SHORTEST_FLOW_NAME = "f"


def job_template_problems(template: JobTemplate) -> list[ManifestError]:
    return new_job_problems(Job(ObjectMeta(name=f"{_SHORTEST_FLOW_NAME}-{template.metadata.name}"), template.spec))


def job_flow_problems(flow: JobFlow) -> list[ManifestError]:
    return list(islice(_problems(flow), MAX_PROBLEMS))


def targets_by_step(flow: JobFlow) -> dict[str, list[str]]:
    """A step that is listed twice runs once, after the targets of both."""
    targets: dict[str, list[str]] = {}
    for step in flow.spec.flows:
        targets.setdefault(step.name, []).extend(step.depends_on.targets)
    return targets


def _problems(flow: JobFlow) -> Iterator[ManifestError]:
    targets = targets_by_step(flow)
    for position, step in enumerate(flow.spec.flows):
        field = f"spec.flows[{position}]"
        if not step.name:
            yield ManifestError(f"{field}.name", "it is missing; name a JobTemplate")
        if any(step.patch.values()):
            yield ManifestError(f"{field}.patch", "it would have no effect; put the change in a JobTemplate of its own")
        if any(step.depends_on.probe.values()):
            yield ManifestError(f"{field}.dependsOn.probe", "it would have no effect; remove it, and rely on targets")
        for target in step.depends_on.targets:
            if target not in targets:
                problem = f"the target {target[:64]!r} is unknown; name an entry of spec.flows"
                yield ManifestError(f"{field}.dependsOn.targets", problem)
    try:
        TopologicalSorter(targets).prepare()
    except CycleError as error:
        cycle = " -> ".join(name[:64] for name in error.args[1][::-1][:MAX_PROBLEMS])
        yield ManifestError(
            "spec.flows", f"dependsOn forms a cycle, {cycle}, and not a DAG; remove one of these targets"
        )
