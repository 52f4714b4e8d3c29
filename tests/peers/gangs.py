"""What the tests of operators' gangs do and look at, in one tenant with two nodes of 8 GPUs."""

import subprocess

from tests.support.builders import nodes
from tests.support.operated import GPU
from tests.support.processes import PUMICE, environment

TENANT = "vision"


class Team:
    def __init__(self, site):
        self.site, self.until = site, site.until
        site.add_nodes(*nodes(2))
        site.kubectl("create", "priorityclass", "urgent", "--value=1000")
        site.start_pumice()
        # More than the cluster has, so that only room keeps jobs apart.
        site.onboard(TENANT, {GPU: 64}, priority_classes=["urgent"])

    def submit(self, document):
        self.site.person("ada").apply(document | {"metadata": document["metadata"] | {"namespace": TENANT}})

    def pods(self, prefix, phase=None):
        return [pod for pod in self.site.pods(TENANT, phase=phase) if pod["metadata"]["name"].startswith(f"{prefix}-")]

    def running(self, prefix, count):
        self._await(lambda: len(self.pods(prefix, "Running")) == count)
        return self.pods(prefix, "Running")

    def ever_bound(self, prefix):
        pods = list(self.site.kubelet.ever_bound.values())
        return [pod for pod in pods if pod["metadata"]["name"].startswith(f"{prefix}-")]

    def jobs(self):
        return {job["title"]: job for job in self.site.rest("GET", "jobs/")["results"]}

    def shown(self, **states):
        """Waits until exactly those jobs are listed, in those states. `_` in a name is `-`."""
        wanted = {name.replace("_", "-"): state for name, state in states.items()}
        self._await(lambda: {name: job["state"] for name, job in self.jobs().items()} == wanted)
        return self.jobs()

    def in_order_of_start(self, *prefixes):
        self._await(lambda: any(map(self.ever_bound, prefixes)))
        return sorted(prefixes, key=lambda each: not self.ever_bound(each))

    def _await(self, check):
        try:
            self.until(check, 45)
        except AssertionError:
            for name, job in self.jobs().items():
                print("job", name, job["state"], job["phase"], [each["message"] for each in job["reasons"]])
            print(self.site.kubectl("get", "pods,podgroups", "-n", TENANT, "--show-kind"))
            raise

    def pumice(self, *words, status=0):
        settings = environment(PUMICE_SERVER=self.site.url, PUMICE_TOKEN=self.site.token)
        done = subprocess.run([*PUMICE, *words], env=settings, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def past(self, name):
        return self.site.rest("GET", f"past-jobs/?name={name}")["results"]

    def clear(self, kind):
        self.site.kubectl("delete", kind, "--all", "-n", TENANT)
        self.until(lambda: not self.site.api.list("Pod", TENANT) and not self.jobs())
