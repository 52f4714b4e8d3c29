from controlplane.runtime.reporting.pacing import Backlog


def test_the_oldest_and_the_newest_job_take_turns():
    backlog = Backlog()
    for job in "abc":
        backlog.add(job, [Backlog.GROUP, "pod"])
    backlog.add("nothing owed", [])

    taken = list(iter(backlog.take, None))

    assert taken == [("c", ""), ("a", ""), ("c", "pod"), ("a", "pod"), ("b", ""), ("b", "pod")]


def test_a_new_job_does_not_wait_for_a_large_gang():
    backlog = Backlog()
    backlog.add("gang", map(str, range(1000)))
    backlog.take()
    backlog.add("new", [Backlog.GROUP, "pod"])

    assert {("new", Backlog.GROUP), ("new", "pod")} <= {backlog.take() for _ in range(4)}


def test_a_job_that_keeps_changing_starves_neither_its_own_pods_nor_other_jobs():
    backlog, pods = Backlog(), [str(number) for number in range(10)]
    backlog.add("restless", pods)
    for job in ("quiet", "newest"):
        backlog.add(job, pods)
    taken = set()
    for _ in range(60):
        backlog.add("restless", pods)
        backlog.add("newest", pods)
        taken.add(backlog.take())

    assert taken >= {(job, pod) for job in ("restless", "quiet") for pod in pods}
