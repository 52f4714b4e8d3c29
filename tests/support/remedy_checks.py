"""Judges explanations without the World that gave them: patches go onto plain JSON, which is settled from scratch."""

import json
import random
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace

from msgspec.structs import replace

from controlplane.admission.review import Admission
from controlplane.cluster.port import NotFound, Refused
from scheduler.engine.settle import settle, state_of
from scheduler.explain.explanation import explain
from scheduler.explain.world import World
from scheduler.manifests import kinds, names
from tests.support.builders import GPU, NOW, queue, typed
from tests.support.spoiling import SPOILERS, prepare
from tests.support.waiting_clusters import waiting_cluster


@dataclass
class Findings:
    counts: Counter = field(default_factory=Counter)
    #: What is wrong: the kind of fault, the seed, the job, and the remedy or the reasons.
    faults: list = field(default_factory=list)


def check_random(seed, findings):
    documents, config, asked = waiting_cluster(seed)
    world = World(map(typed, documents), config, NOW)
    for job in asked:
        _check(documents, config, job, explain(world, world.find(*job)), seed, findings)


def check_spoiled(code, seed, findings):
    """In the first cluster of the seed's series where the job starts, and no longer does once it is spoiled."""
    for attempt in count():
        documents, config, (job, *_) = waiting_cluster(f"{code} {seed} {attempt}")
        prepare(code, [each for each in documents if _belongs_to(each, job)])
        if not starts(documents, config, job):
            continue
        spoiled, state = deepcopy(documents), state_of(map(typed, documents))
        own = [each for each in spoiled if _belongs_to(each, job)]
        SPOILERS[code](spoiled, own, _find(state, job), random.Random(attempt))
        if spoiled != documents and not starts(spoiled, config, job):
            break
    world = World(map(typed, spoiled), config, NOW)
    answer = explain(world, world.find(*job))
    _check(spoiled, config, job, answer, (code, seed, attempt), findings)
    findings.counts["spoiled"] += 1
    findings.counts["spoiled, with a remedy"] += bool(answer.remedies)
    findings.counts["spoiled, with a one-step remedy"] += any(len(each.steps) == 1 for each in answer.remedies)
    return answer


def starts(documents, config, job, now=NOW):
    """A group without pods can only be admitted."""
    state = state_of(map(typed, documents))
    settle(state, config, now)
    if not (found := _find(state, job)):
        return False  # a lone pod that was placed, and then evicted
    if not (found.owner or any(found.tasks)):
        return found.admitted and not found.hopeless
    return found.ready >= max(1, found.min_member) and found.has_minimum


def tried_at(remedy, now=NOW):
    return max([now, *(step.until for step in remedy.steps if step.until and step.code != "WaitForJobs")])


def patched(documents, patches):
    by_address = {_address(each): each for each in documents}
    for patch in patches:
        address = patch.kind, patch.namespace, patch.name
        assert (address in by_address) == (patch.create is None), patch
        if patch.delete:
            del by_address[address]
        else:
            by_address[address] = patch.create or _merged(by_address[address], patch.merge)
    return list(by_address.values())


def _check(documents, config, job, answer, seed, findings):
    def expect(holds, fault, about):
        if not holds:
            findings.faults.append((fault, seed, job, about))

    reasons = [each.message for each in answer.reasons]
    if starts(documents, config, job):
        expect(answer.starts or all(each.stage == "gang" for each in answer.reasons), "starts after all", reasons)
        expect(not answer.remedies, "needless remedy", reasons)
        return
    findings.counts.update({"waiting": 1, "with a remedy": bool(answer.remedies), "remedies": len(answer.remedies)})
    expect(reasons and not answer.starts, "no reason", reasons)
    alone = [each for each in documents if each["kind"] not in ("Job", "PodGroup", "Pod") or _belongs_to(each, job)]
    expect(answer.never != starts(alone, config, job), "wrongly never" if answer.never else "wrongly waits", reasons)
    for remedy in answer.remedies:
        findings.counts.update(step.code for step in remedy.steps)
        then = tried_at(remedy)
        expect(starts(patched(documents, remedy.patches), config, job, then), "does not start", remedy.message)
        expect(not (refusal := _refusal(documents, remedy)), "refused", (remedy.message, refusal))
        smaller = (patched(documents, patches) for patches in _one_less(documents, remedy))
        expect(not any(starts(each, config, job) for each in smaller), "not the smallest", remedy.message)


def _one_less(documents, remedy):
    """The remedy's patches without one step, or with one GPU, pod, node or job less in one."""
    for i, step in enumerate(remedy.steps):
        before, after = (
            [patch for each in part for patch in each.patches] for part in (remedy.steps[:i], remedy.steps[i + 1 :])
        )
        # A later step's patch holds whole lists, and with them an earlier step's edits.
        if {patch[:3] for patch in map(_fields, step.patches)}.isdisjoint(patch[:3] for patch in map(_fields, after)):
            for patches in _smaller(patched(documents, before), step):
                yield [*before, *patches, *after]


def _fields(patch):
    return patch.kind, patch.namespace, patch.name


def _smaller(documents, step):
    *others, last = step.patches
    yield []
    if step.code in ("RaiseLimit", "RaiseDeserved") and GPU in step.amounts:
        (name,) = last.merge["spec"]
        yield [*others, replace(last, merge=_merged(last.merge, {"spec": {name: {GPU: int(step.amounts[GPU]) - 1}}}))]
    elif step.code == "LowerGuarantee":
        more = {GPU: int(step.amounts[GPU]) + 1}
        yield [*others, replace(last, merge={"spec": {"guarantee": {"resource": more}}})]
    elif step.code in ("AddNodes", "Uncordon"):
        nodes = [each for each in step.patches if each.kind == "Node"]
        yield [each for each in step.patches if each is not nodes[-1]]
    elif step.code == "WaitForJobs":
        gone = {_address(each): each for each in documents}
        for ref in step.jobs:
            yield [each for each in step.patches if not _belongs_to(gone[_fields(each)], (ref.namespace, ref.name))]
    elif step.code == "LowerMinimum" and len(step.patches) == 1:
        spec = last.merge["spec"]
        name = "minAvailable" if last.kind == "Job" else "minMember"
        needs = {
            key: int(amount) * (spec[name] + 1) // spec[name] for key, amount in spec.get("minResources", {}).items()
        }
        yield [
            replace(last, merge={"spec": spec | {name: spec[name] + 1} | ({"minResources": needs} if needs else {})})
        ]


def _refusal(documents, remedy):
    """What admission says to the patches of the steps that do not resubmit, one after another."""
    for step in remedy.steps:
        for patch in step.patches:
            after = patched(documents, [patch])
            old, new = (next((d for d in each if _address(d) == _fields(patch)), None) for each in (documents, after))
            if new and not step.resubmits:
                kind = kinds.find_kind(new["apiVersion"], new["kind"])
                if kind is kinds.POD and not set(patch.merge.get("spec", ())) <= {"tolerations", "schedulingGates"}:
                    return "Kubernetes keeps the rest of a pod's spec fixed"
                try:
                    Admission(_Stored(documents)).review(kind, "UPDATE" if old else "CREATE", new, old)
                except Refused as error:
                    return str(error)
            documents = after
    return ""


class _Stored:
    """As much of a cluster as admission reads."""

    def __init__(self, documents):
        self._documents = [queue(names.ROOT_QUEUE), *documents]

    def list(self, kind, namespace=""):
        own = [each for each in self._documents if each["kind"] == kind.name and namespace in ("", _address(each)[1])]
        return SimpleNamespace(items=[json.dumps(_merged({}, each)).encode() for each in own])

    def get(self, kind, namespace, name):
        raise NotFound(404, name)


def _merged(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = _merged(result.get(key), value)
    return result


def _address(document):
    return document["kind"], document["metadata"].get("namespace") or "", document["metadata"]["name"]


def _belongs_to(document, job):
    (_, namespace, name), (own_namespace, own) = _address(document), job
    return namespace == own_namespace and (name == own or name.startswith(f"{own}-"))


def _find(state, job):
    key = "/".join(job)
    if key in state.tasks:
        return state.jobs[state.tasks[key].job]
    return next((each for each in state.jobs.values() if each.title == key), None)
