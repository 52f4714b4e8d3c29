import pytest

from controlplane.db.mirror.models import Node
from controlplane.db.usage.models import Coverage, JobWait, PodRun
from controlplane.inputs.documents import InputError
from controlplane.selectors.billing.past_runs import booked_jobs, mirrored_fleet, within_models_of
from scheduler.replay.trace import Machine, Needs, TraceJob

pytestmark = pytest.mark.django_db
T = 1_800_000_000
OWN = {"namespace": "lab", "queue": "q"}


def book(pod, started, ended, job="train", **more):
    PodRun.objects.create(
        uid=pod, pod=pod, job=job, thousandths=4000, started=T + started, ended=ended and T + ended, **OWN, **more
    )


def test_runs_become_gangs_that_arrive_when_they_began_to_wait():
    Coverage.objects.create(id=1, since=0, until=T + 1000)
    JobWait.objects.create(uid="train", started=T, seconds=30, **OWN)
    book("a", 0, 200)
    book("b", 2, 210)
    book("again", 500, None)
    book("lone", 1, 9, job="")
    book("old", -2 * 86400, 5)

    assert sorted(booked_jobs(days=1), key=lambda job: job.submitted) == [
        TraceJob("lab/train", Needs(cards=4), T - 30, 210, pods=2, **OWN),
        TraceJob("lab/lone", Needs(cards=4), T + 1, 8, **OWN),
        TraceJob("lab/train", Needs(cards=4), T + 500, 500, **OWN),
    ]


def test_nodes_come_from_the_mirror():
    has = {"cpu": 8000, "memory": 2**30, "pods": 110, "nvidia.com/gpu": 4}
    Node.objects.create(key="n", name="n", state="ready", allocatable=has, labels={"rack": "1"})

    assert mirrored_fleet().machines == (Machine("n", 8000, 2**30, 4, {"rack": "1"}, 110),)


def test_an_empty_database_says_so():
    with pytest.raises(InputError, match="no GPU pod that started in the last 30 days"):
        booked_jobs(days=30)
    with pytest.raises(InputError, match="no nodes; give --nodes"):
        mirrored_fleet()


def test_a_run_keeps_its_user_and_the_models_that_the_nodes_still_have():
    Coverage.objects.create(id=1, since=0, until=T + 1000)
    for pod, job, model in (("a", "a", "l4"), ("b", "b", "v100"), ("c0", "c", "l4"), ("c1", "c", "")):
        book(pod, 0, 200, job=job, gpu_model=model, user=f"user-{job}")
    labels = {"cloud.google.com/gke-accelerator": "l4"}
    Node.objects.create(key="n", name="n", state="ready", allocatable={"nvidia.com/gpu": 4}, labels=labels)

    jobs = within_models_of(mirrored_fleet(), booked_jobs(days=1))

    assert [(job.user, job.needs.models) for job in jobs] == [("user-a", ("l4",)), ("user-b", ()), ("user-c", ())]
