"""Each of the soak's checks can fail."""

import pytest

from scheduler.manifests.names import DRAIN_OWNER, DRAIN_TAINT, GROUP_NAME, QUARANTINE
from tests.e2e.soak import checks
from tests.support.workloads import pod_spec

RUN = checks.Run("a", 2, 100, 110, exact=True)
GROUPS = [{"metadata": {"name": "train"}, "spec": {"minMember": 2}}]


def pod(gpus, node="n", phase="Running"):
    metadata = {"namespace": "lab", "annotations": {GROUP_NAME: "train"}}
    return {"metadata": metadata, "spec": pod_spec(gpus, nodeName=node), "status": {"phase": phase}}


def node(taint=DRAIN_TAINT, **annotations):
    return {"metadata": {"name": "n", "annotations": annotations}, "spec": {"taints": [{"key": taint}]}}


def usage(*booked, seconds=None):
    total = sum(run.gpus * (run.ended - run.started) for run in booked if run.ended)
    return checks.wrong_usage(booked, [RUN], seconds or total)


@pytest.mark.parametrize(
    ("check", "sound", "broken"),
    [
        (checks.overcommitted_nodes, [pod(8), pod(1, phase="Succeeded")], [pod(8), pod(1, phase="Pending")]),
        (lambda pods: checks.overcommitted_quota(pods, "lab", 4), [pod(4), pod(1, None)], [pod(4), pod(1, "m")]),
        (lambda pods: checks.partial_gangs(pods, GROUPS), [pod(1), pod(1)], [pod(1), pod(1, None)]),
        (lambda dead: checks.held_by_broken_gangs([pod(1), pod(1, "m")], GROUPS, dead), None, "m"),
        (lambda sick: checks.wrong_quarantine([node(QUARANTINE)], sick), "n", None),
        (lambda sick: checks.wrong_quarantine([node()], sick), None, "n"),
        (lambda lost: checks.wrong_usage([RUN], [RUN._replace(ended=150, exact=False, lost=lost)], 20), 110, 140),
        (lambda heroes: checks.stray_marks([node(**{DRAIN_OWNER: "lab/big"})], heroes), ["lab/big"], []),
        (lambda nodes: checks.stray_marks(nodes, ["lab/big"]), [], [node()]),
        (lambda stored: checks.lost_edit(stored, 5, [7]), 7, 4),
        (lambda runs: usage(*runs), [RUN], [RUN, RUN]),
        (lambda runs: usage(*runs), [RUN], []),
        (usage, RUN, RUN._replace(gpus=4)),
        (usage, RUN, RUN._replace(started=101)),
        (usage, RUN, RUN._replace(ended=None)),
        (usage, RUN._replace(ended=105, exact=False), RUN._replace(ended=111)),
        (lambda seconds: usage(RUN, seconds=seconds), 20, 40),
        (lambda peak: checks.grown_memory(100, peak), 110, 140),
    ],
)
def test_a_check_tells_sound_from_broken(check, sound, broken):
    assert not check(sound)
    assert check(broken)
