"""The extender's arguments."""

import re
from dataclasses import dataclass

from scheduler.framework.arguments import Arguments
from scheduler.state.tasks import Task

CALLS = (
    *("onSessionOpen", "onSessionClose", "predicate", "prioritize", "preemptable", "reclaimable"),
    *("queueOverused", "jobEnqueueable", "jobEnqueued", "jobReady", "allocateFunc", "deallocateFunc"),
)
LONGEST_TIMEOUT = 300.0
_URL = re.compile(r"https?://[^\s/?#]+[^\s?#]*")


@dataclass(frozen=True, slots=True)
class ExtenderSettings:
    #: By call, for those that have a verb.
    urls: dict[str, str]
    timeout: float
    ignorable: bool
    managed: frozenset[str]

    @classmethod
    def read(cls, arguments: Arguments) -> "ExtenderSettings":
        prefix = arguments.text("extender.urlPrefix").rstrip("/")
        if not _URL.fullmatch(prefix):
            raise arguments.error("extender.urlPrefix", "expected a URL such as http://extender.example:8713")
        timeout = arguments.duration("extender.httpTimeout", 1.0)
        if timeout is None or not 0 < timeout <= LONGEST_TIMEOUT:
            raise arguments.error("extender.httpTimeout", "expected more than 0s and at most 5m")
        return cls(
            {call: f"{prefix}/{verb}" for call in CALLS if (verb := arguments.text(f"extender.{call}Verb"))},
            timeout,
            arguments.flag("extender.ignorable", False),
            frozenset(arguments.words("extender.managedResources")),
        )

    def manages(self, task: Task) -> bool:
        spec = task.pod.spec
        return not self.managed or any(
            self.managed & {*each.resources.requests, *each.resources.limits}
            for each in (*spec.containers, *spec.init_containers)
        )
