"""What the sandbox's pods write: a line at their start, one for each step while they run, and one at their end."""

from datetime import UTC, datetime

from controlplane.cluster.port import LogPart, Refused
from scheduler.manifests.meta import Json

STEP_S, MOST_STEPS = 2, 5_000
#: The exit code that the sandbox reports as OOMKilled.
OUT_OF_MEMORY = 137


def log_of(pod: Json, part: LogPart, now: float) -> bytes:
    """It follows from the pod's status, so nothing is stored."""
    name, statuses = pod["metadata"]["name"], pod.get("status", {}).get("containerStatuses", ())
    state: Json = next((each.get("state", {}) for each in statuses if each.get("name") == part.container), {})
    run = state.get("terminated") or state.get("running") or {}
    if part.previous or "startedAt" not in run:
        raise Refused(400, f'container "{part.container}" in pod "{name}" has no such run')
    began = datetime.fromisoformat(run["startedAt"]).timestamp()
    ended = datetime.fromisoformat(run["finishedAt"]).timestamp() if "finishedAt" in run else None
    steps = min(MOST_STEPS, int(((ended or now) - began) / STEP_S))
    lines = [(began, f"{part.container} started on {pod['spec'].get('nodeName')}. The sandbox runs no command.")]
    lines += [(began + STEP_S * step, f"step {step}: loss {2 / step**0.5:.4f}") for step in range(1, steps + 1)]
    if ended is not None:
        code = run.get("exitCode", 0)
        last = {0: "Done.", OUT_OF_MEMORY: "Loading the next shard into memory"}.get(code, f"Error: exit status {code}")
        lines.append((ended + 0.5, last))
    lines = lines if part.tail is None else lines[max(0, len(lines) - part.tail) :]
    stamped = (
        f"{datetime.fromtimestamp(at, UTC).isoformat()} {text}\n" for at, text in lines if at >= (part.since or 0)
    )
    return "".join(stamped).encode()[: part.most_bytes]
