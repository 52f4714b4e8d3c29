"""A remedy's steps as shell commands."""

import json
import shlex

from msgspec.structs import replace

from scheduler.engine.live import Engine
from scheduler.explain.answers import Patch, Step, StepCode
from scheduler.manifests.kinds import COMMAND, JOB, QUEUE
from scheduler.manifests.meta import Json

_KINDS = {kind.name: kind for kind in Engine.KINDS}
#: Their patches only say what was tried.
_NOT_COMMANDS = (StepCode.WAIT_FOR_JOBS, StepCode.ADD_NODES)
MOST_COMMANDS = 5


def patches_to_write(step: Step) -> list[Patch]:
    """A Volcano Job's controller brings its PodGroup and its pods into line."""
    if step.code in _NOT_COMMANDS:
        return []
    if step.code == StepCode.RESUME:
        return [
            Patch(JOB.name, each.namespace, each.create["target"]["name"], {}) for each in step.patches if each.create
        ]
    if step.code == StepCode.UNCORDON:
        # As `kubectl uncordon` does. Kubernetes then lifts the taint that stands for the cordon.
        return [replace(each, merge={"spec": {"unschedulable": None}}) for each in step.patches]
    return [patch for patch in step.patches if patch.kind == JOB.name] or list(step.patches)


def by_hand(step: Step) -> list[str]:
    """Lines that start with `#` are comments."""
    patches = patches_to_write(step)
    if step.resubmits and not any(patch.kind == JOB.name for patch in patches):
        return ["# A cluster cannot change this in place. Change what makes the pods, and have it make them again."]
    lines = [line for patch in patches[:MOST_COMMANDS] for line in _commands(step, patch)]
    return lines + [f"# And the same for {len(patches) - MOST_COMMANDS} more."] * (len(patches) > MOST_COMMANDS)


def _commands(step: Step, patch: Patch) -> list[str]:
    kind = _KINDS[patch.kind]
    target = [f"{kind.plural}.{kind.group}".rstrip("."), patch.name, *(["-n", patch.namespace] * kind.namespaced)]
    if patch.create:
        return [_create(patch.create)]
    if patch.delete:
        return [_kubectl("delete", *target)]
    if step.code == StepCode.UNCORDON:
        return [_kubectl("uncordon", patch.name)]
    if step.code == StepCode.RESUME:
        return _command(patch, "ResumeJob")
    if step.code == StepCode.OPEN_QUEUE and kind is QUEUE:
        return _command(patch, "OpenQueue")
    merge = _compact(patch.merge or {})
    if not step.resubmits:
        return [_kubectl("patch", *target, "--type=merge", "-p", merge)]
    # Not NAME.yaml, which is likely to be the user's own manifest.
    saved = shlex.quote(f"{patch.name[:200]}.before-{step.code}.yaml")
    return [
        "# This deletes the Job, with its pods and the volumes that it made, and creates it again.",
        f"{_kubectl('get', *target, '-o', 'yaml')} > {saved}",
        f"kubectl patch --local -f {saved} --type=merge -p {shlex.quote(merge)} -o yaml | kubectl replace --force -f -",
    ]


def _command(patch: Patch, action: str) -> list[str]:
    kind = _KINDS[patch.kind]
    target = {"apiVersion": kind.api_version, "kind": kind.name, "name": patch.name, "uid": ""}
    metadata = {"generateName": f"{patch.name[:40]}-", "namespace": patch.namespace or "default"}
    body = {"apiVersion": COMMAND.api_version, "kind": COMMAND.name, "metadata": metadata}
    return [_create(body | {"action": action, "target": target})]


def _create(manifest: Json) -> str:
    return f"printf %s {shlex.quote(_compact(manifest))} | kubectl create -f -"


def _kubectl(*words: str) -> str:
    return shlex.join(["kubectl", *words])


def _compact(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"))
