"""Runs the sandbox's pods on a timer. No command is ever executed."""

import logging
import re
import threading
import time
from contextlib import suppress
from datetime import datetime

from controlplane.cluster.agenda import Agenda
from controlplane.cluster.cache import Cache
from controlplane.cluster.port import ClusterError, Conflict, NotFound
from controlplane.cluster.timestamps import timestamp
from controlplane.sandbox.claims import SandboxClaims
from controlplane.sandbox.nodes import DEAD, FAULT, REJECTING, fault_of
from controlplane.sandbox.output import OUT_OF_MEMORY
from controlplane.sandbox.server import Sandbox
from scheduler.manifests.duration import parse_duration
from scheduler.manifests.kinds import NODE, POD
from scheduler.manifests.kubernetes.pod import Pod
from scheduler.manifests.meta import Json, Manifest
from scheduler.plugins.deviceshare.shares import ASCEND_LOCK, VGPU_LOCK

log = logging.getLogger(__name__)

RUNTIME = "pumice.dev/sandbox-runtime"
SHUTDOWN = "pumice.dev/sandbox-shutdown"
EXIT_CODE = "pumice.dev/sandbox-exit-code"

_SLEEP = re.compile(r"\bsleep +(\d{1,9}(?:\.\d{1,9})?)([smhd]?)(?![\w.])", re.ASCII)
_EXIT = re.compile(r"""(?:;|&&|\n) *exit +(\d{1,3})[\s'";]*$""", re.ASCII)
_SLEEP_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}
_RETRY_S = 1.0
_REJECTION = {
    "reason": "UnexpectedAdmissionError",
    "message": "Pod was rejected: Allocate failed due to no healthy devices present",
}
_DEVICE_LOCKS = {"volcano.sh/bind-phase": VGPU_LOCK, "hami.io/bind-phase": ASCEND_LOCK}


class SandboxKubelet:
    """Everything that it knows is in the pods' status, so a new one carries on where the last stopped."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._cache = Cache(sandbox)
        self._claims = SandboxClaims(sandbox, self._cache)
        #: When to look at each pod next, by namespace and name.
        self._due: Agenda[tuple[str, str]] = Agenda(time.time)
        #: By uid, the fraction of a second that a pod's `startTime` leaves out.
        self._lateness: dict[str, float] = {}
        self._thread = threading.Thread(target=self._run, name="sandbox-kubelet", daemon=True)

    def start(self) -> None:
        self._cache.store(POD).subscribe(self._notice)
        self._cache.store(NODE).subscribe(self._notice_node)
        self._claims.start()
        self._thread.start()

    def stop(self) -> None:
        self._claims.stop()
        self._cache.stop()
        self._due.close()
        if self._thread.is_alive():
            self._thread.join()

    def _notice(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Pod) and new.spec.node_name:
            self._due.add((new.metadata.namespace, new.metadata.name))
        elif old:
            self._due.discard((old.metadata.namespace, old.metadata.name))
            self._lateness.pop(old.metadata.uid, None)

    def _notice_node(self, old: Manifest | None, new: Manifest | None) -> None:
        if old and fault_of(old) == DEAD != fault_of(new):
            for pod in self._cache.store(POD).all():
                if pod.spec.node_name == old.key:
                    self._notice(None, pod)

    def _run(self) -> None:
        while pod := self._due.take():
            try:
                again = self._advance(*pod)
            except (NotFound, Conflict):
                continue  # The watch brings the newer state.
            except ClusterError as error:
                log.warning("Cannot run the pod %s/%s: %s", *pod, error)
                again = time.time() + _RETRY_S
            if again is not None:
                self._due.add_at(pod, again)

    def _advance(self, namespace: str, name: str) -> float | None:
        """Takes the pod's next step if it is due, or else returns when it will be."""
        pod = self._sandbox.get(POD, namespace, name)
        uid, status = pod["metadata"]["uid"], pod.get("status", {})
        if (fault := self._fault(pod["spec"].get("nodeName", ""))) == DEAD:
            return None
        if "deletionTimestamp" in pod["metadata"]:
            if (gone := _shutdown_end(pod)) > time.time():
                return gone
            self._sandbox.finish_deletion(namespace, name, uid)
        elif not pod["spec"].get("nodeName") or status.get("phase") in ("Succeeded", "Failed"):
            pass
        elif fault == REJECTING and status.get("phase") != "Running":
            self._set_status(pod, {"phase": "Failed", "startTime": timestamp(), **_REJECTION})
            self._unlock(pod)
        elif status.get("phase") != "Running" or "startTime" not in status:
            whole, self._lateness[uid] = divmod(time.time(), 1)
            now = timestamp(whole)
            self._report(pod, "Running", {"running": {"startedAt": now}}, startTime=now)
            self._unlock(pod)
        elif (runtime := _runtime(pod)) is not None:
            end = datetime.fromisoformat(status["startTime"]).timestamp() + self._lateness.get(uid, 0) + runtime
            if end > time.time():
                return end
            code = _exit_code(pod)
            ending = {
                "exitCode": code,
                "reason": {0: "Completed", OUT_OF_MEMORY: "OOMKilled"}.get(code, "Error"),
                "startedAt": status["startTime"],
                "finishedAt": timestamp(end),
            }
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": ending})
        return None

    def _fault(self, node: str) -> str:
        """Read live, so that it holds for every pod that is bound after it was set."""
        with suppress(NotFound):
            return str(self._sandbox.get(NODE, "", node)["metadata"].get("annotations", {}).get(FAULT, ""))
        return ""

    def _unlock(self, pod: Json) -> None:
        """As a device plugin does, once it has handed the pod its devices."""
        annotations, node = pod["metadata"].get("annotations") or {}, pod["spec"]["nodeName"]
        for phase, lock in _DEVICE_LOCKS.items():
            if annotations.get(phase) == "allocating":
                self._sandbox.patch(NODE, "", node, {"metadata": {"annotations": {lock: None}}})

    def _report(self, pod: Json, phase: str, state: Json, **more: str) -> None:
        ready, now = phase == "Running", timestamp()
        status = {
            "phase": phase,
            "conditions": [
                {"type": type, "status": str(ready), "lastTransitionTime": now} for type in ("ContainersReady", "Ready")
            ],
            "containerStatuses": [
                {"name": container.get("name", ""), "ready": ready, "restartCount": 0, "state": state}
                for container in pod["spec"]["containers"]
            ],
            **more,
        }
        self._set_status(pod, status)

    def _set_status(self, pod: Json, status: Json) -> None:
        metadata = pod["metadata"]
        merge = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._sandbox.patch(POD, metadata["namespace"], metadata["name"], merge, status=True)


def _runtime(pod: Json) -> float | None:
    """Seconds, or None for a pod that runs until it is deleted."""
    with suppress(KeyError, ValueError):
        return parse_duration(pod["metadata"]["annotations"][RUNTIME])
    sleep = _SLEEP.search(_command(pod))
    return float(sleep[1]) * _SLEEP_UNITS[sleep[2]] if sleep else None


def _command(pod: Json) -> str:
    parts = (container.get(field) for container in pod["spec"]["containers"] for field in ("command", "args"))
    return " ".join(str(word) for part in parts if isinstance(part, list) for word in part)


def _shutdown_end(pod: Json) -> float:
    """When a deleted pod has stopped: at once, unless it runs and asks for some of its grace period."""
    metadata = pod["metadata"]
    with suppress(KeyError, ValueError):
        wanted, grace = parse_duration(metadata["annotations"][SHUTDOWN]), metadata["deletionGracePeriodSeconds"]
        if pod["status"]["phase"] == "Running":
            return datetime.fromisoformat(metadata["deletionTimestamp"]).timestamp() - max(0.0, float(grace) - wanted)
    return 0.0


def _exit_code(pod: Json) -> int:
    with suppress(KeyError, ValueError):
        return int(pod["metadata"]["annotations"][EXIT_CODE]) % 256
    last = _EXIT.search(_command(pod))
    return int(last[1]) % 256 if last else 0
