"""A Job's lifecycle policies."""

from collections.abc import Iterator, Sequence

from scheduler.manifests.duration import parse_duration
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.batch import Job, LifecyclePolicy, TaskSpec

EVENTS = ("*", "PodFailed", "PodEvicted", "PodPending", "TaskCompleted", "TaskFailed", "Unknown", "JobUpdated")
ACTIONS = (
    "RestartJob",
    "RestartTask",
    "RestartPod",
    "RestartPartition",
    "CompleteJob",
    "TerminateJob",
    "AbortJob",
    "ResumeJob",
)


def matching_policy(job: Job, task: TaskSpec | None, event: str, exit_code: int = 0) -> LifecyclePolicy | None:
    """The first that matches, the task's before the Job's."""
    for policy in (*(task.policies if task else ()), *job.spec.policies):
        named = not {event, "*"}.isdisjoint((policy.event, *policy.events))
        # Every pod is pending at first, so that event means something only after a time.
        if (named and (event != "PodPending" or policy.timeout)) or policy.exit_code == exit_code:
            return policy
    return None


def deciding_code(job: Job, task: TaskSpec, exit_codes: Sequence[int]) -> int:
    """Of a pod's failed containers' codes, the one that the earliest policy names, or else the first."""
    named = (policy.exit_code for policy in (*task.policies, *job.spec.policies))
    return next((code for code in (*named, *exit_codes) if code and code in exit_codes), 0)


def policy_problems(policies: Sequence[LifecyclePolicy], field: str) -> Iterator[ManifestError]:
    seen_events: set[str] = set()
    seen_codes: set[int] = set()
    for position, policy in enumerate(policies):
        at = f"{field}[{position}]"
        events = dict.fromkeys(filter(None, (policy.event, *policy.events)))
        if bool(events) == (policy.exit_code is not None):
            yield ManifestError(at, "give either an event or an exitCode" + (", and not both" if events else ""))
        if policy.action not in ACTIONS:
            yield ManifestError(f"{at}.action", f"{policy.action[:64]!r} is unknown; use one of {', '.join(ACTIONS)}")
        for event in events:
            if event not in EVENTS:
                yield ManifestError(f"{at}.event", f"no policy can match {event}; use one of {', '.join(EVENTS)}")
            elif event in seen_events:
                yield ManifestError(f"{at}.event", f"duplicate event {event}; keep it in one policy")
            seen_events.add(event)
        if policy.exit_code == 0:
            yield ManifestError(f"{at}.exitCode", "0 is not an error code; use the event TaskCompleted for success")
        elif policy.exit_code in seen_codes:
            yield ManifestError(f"{at}.exitCode", f"duplicate exit code {policy.exit_code}; keep it in one policy")
        elif policy.exit_code is not None:
            seen_codes.add(policy.exit_code)
        try:
            parse_duration(policy.timeout or "0")
        except ValueError as error:
            yield ManifestError(f"{at}.timeout", str(error))
    if "*" in seen_events and len(seen_events) > 1:
        yield ManifestError(field, "the event * already matches every other; remove it or the others")
