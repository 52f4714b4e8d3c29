"""`python -m benchmarks.remedies` runs the same checks over many more seeds."""

import pytest

from scheduler.explain import remedies, world
from tests.support.crowd_answers import crowd_at_rest, faults_of
from tests.support.remedy_checks import Findings, check_random, check_spoiled
from tests.support.spoiling import SPOILERS


def faults_in(seed):
    check_random(seed, findings := Findings())
    assert findings.counts["remedies"]
    return findings.faults


@pytest.mark.parametrize("seed", [1, 15, 21, 38])
def test_every_remedy_starts_the_job_passes_admission_and_is_the_smallest(seed):
    assert faults_in(seed) == []


@pytest.mark.parametrize("seed", [2, 6])
def test_so_it_is_when_the_search_leaves_other_waiting_jobs_out(seed, monkeypatch):
    monkeypatch.setattr(remedies, "FEW_WAITING", 0)

    assert faults_in(seed) == []


@pytest.mark.parametrize(("seed", "kind"), [(1, {}), (2, {"varied": True})])
def test_in_a_crowd_every_answer_is_whole_and_holds_with_everybody_present(seed, kind, monkeypatch):
    monkeypatch.setattr(world, "MOST_SETTLED", 0)

    assert list(faults_of(crowd_at_rest(seed, **kind), asked=5, max_trials=8)) == []


@pytest.mark.parametrize("code", SPOILERS)
def test_where_one_change_suffices_one_is_found(code):
    answer = check_spoiled(code, 0, findings := Findings())

    assert findings.faults == []
    assert any(len(each.steps) == 1 for each in answer.remedies)
