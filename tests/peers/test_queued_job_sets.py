"""Suspended JobSets in a tenant's quota, with the real JobSet controller and kube-scheduler."""

import pytest

from tests.peers.gangs import TENANT, Team
from tests.peers.operators import start_jobset
from tests.peers.site import ApiError, Site
from tests.support.operated import GPU, job_set, replicated

pytestmark = pytest.mark.peers


def suspended(name, scheduler, **labels):
    """Two Jobs of two pods, with a GPU each."""
    document = job_set(name, replicated("w", 2, replicas=2))
    document["spec"]["suspend"] = True
    document["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]["schedulerName"] = scheduler
    document["metadata"] |= {"labels": labels, "annotations": {"pumice.dev/expected-runtime": "1h"}}
    return document


def test_job_sets_of_either_scheduler_wait_for_the_quota_that_they_name(peer):
    jobset = peer("JOBSET")
    with Site(with_kube_scheduler=True) as site:
        start_jobset(site, jobset)
        team = Team(site)
        site.kubectl(
            "patch",
            "queues.scheduling.volcano.sh",
            TENANT,
            "--type=merge",
            "-p",
            f'{{"spec": {{"capability": {{"{GPU}": 4}}}}}}',
        )
        site.rest("POST", "quotas/", {"name": "spare", "tenant": TENANT, "capability": {GPU: 4}})

        team.submit(suspended("one", "default-scheduler"))
        pods = team.running("one", 4)
        team.submit(suspended("two", "volcano"))
        team.submit(suspended("aside", "default-scheduler", **{"scheduling.volcano.sh/queue-name": "spare"}))
        team.running("aside", 4)

        jobs = team.shown(one="running", two="waiting", aside="running")
        assert {name: (job["queue"], job["user"]) for name, job in jobs.items()} == {
            "one": (TENANT, "ada"),
            "two": (TENANT, "ada"),
            "aside": ("spare", "ada"),
        }
        team.until(lambda: team.jobs()["two"]["expected_start"])
        told = team.pumice("why", "two")
        assert "Insufficient quota in queue vision" in told
        assert not team.pods("two")

        site.end(*pods)
        team.running("two", 4)
        team.shown(one="succeeded", two="running", aside="running")
        team.pumice("suspend", "two")
        team.shown(one="succeeded", two="suspended", aside="running")
        team.pumice("resume", "two")
        team.shown(one="succeeded", two="running", aside="running")
        assert [(each["state"], each["outcome"]["kind"]) for each in team.past("two")] == [("terminated", "requeued")]

        both = suspended("both", "volcano", **{"scheduling.volcano.sh/queue-name": "spare"})
        both["spec"]["replicatedJobs"] += suspended("", "default-scheduler")["spec"]["replicatedJobs"]
        for name, part in zip("ab", both["spec"]["replicatedJobs"], strict=True):
            part |= {"name": name, "replicas": 1}
        team.submit(both)
        site.end(*team.pods("aside"))
        team.running("both", 4)
        site.shown("both", state="running", queue="spare", user="ada", gpus_held=4)

        with pytest.raises(ApiError, match="queue-name"):
            team.submit(suspended("typo", "volcano", **{"scheduling.volcano.sh/queue-name": "spar"}))
