"""Judges the answers about a crowd by settling all of it anew, with every waiting job looked at in full."""

from scheduler.engine.config import default_config
from scheduler.explain.explanation import explain
from scheduler.explain.outcomes import has_started
from scheduler.explain.timetable import expected_start
from scheduler.explain.world import World
from tests.support.builders import typed
from tests.support.crowds import Crowd
from tests.support.remedy_checks import patched, tried_at
from tests.support.rest_checks import job_of, key_of


def crowd_at_rest(seed, *, nodes=32, waiting=40, **more):
    (crowd := Crowd(nodes, 6, waiting, seed, **more)).come_to_rest(most_sessions=200)
    return crowd


def world_of(crowd, documents=None, **more):
    documents = crowd.objects.values() if documents is None else documents
    keys = {key_of(each) for each in documents if each["kind"] == "PodGroup"}
    kept = {key: room for key, room in crowd.engine.state.kept.items() if key in keys}
    return World(map(typed, documents), default_config(), crowd.now, kept=kept, **more)


def faults_of(crowd, asked, max_trials):
    """Of so many waiting jobs, from all over the line."""
    world = world_of(crowd, is_live=True)
    assert world.is_crowded
    keys = [job.key for job in world.state.waiting_jobs() if not has_started(job)]
    for key in keys[:: len(keys) // asked][:asked]:
        answer = explain(world, key, max_trials=max_trials)
        if answer.starts != starts(crowd, list(crowd.objects.values()), key, crowd.now):
            yield "wrong about its start", key
        elif not (answer.starts or answer.never or (answer.remedies and expected_start(world, key).likely)):
            yield "not whole", key, answer.reasons
        for remedy in answer.remedies:
            gone = {f"{ref.namespace}/{ref.group}" for step in remedy.steps for ref in step.ahead}
            left = [each for each in patched(crowd.objects.values(), remedy.patches) if _job_of(each) not in gone]
            if not starts(crowd, left, key, tried_at(remedy, crowd.now)):
                yield "does not start", key, remedy.message


def starts(crowd, documents, key, now):
    world = world_of(crowd, documents)
    with world.trial(told=()):
        world.pass_time(now)
        world.settle()
        return has_started(world.state.jobs[key])


def _job_of(document):
    kind = document["kind"]
    return job_of(document) if kind == "Pod" else key_of(document) + "-uid" * (kind == "Job")
