"""Plays kubelet for every node: bound pods run, deleted pods go. Remembers which pods were ever bound."""

from __future__ import annotations

import contextlib
import threading
from datetime import UTC, datetime

from api import Api, ApiError, Object


def status(pod: Object, phase: str) -> Object:
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    running = phase == "Running"
    ended = {"exitCode": int(phase == "Failed"), "finishedAt": now}
    state = {"running": {"startedAt": now}} if running else {"terminated": ended}
    containers = [
        {"name": c["name"], "image": c["image"], "imageID": "", "ready": running, "restartCount": 0, "state": state}
        for c in pod["spec"]["containers"]
    ]
    others = [c for c in pod["status"].get("conditions", []) if c["type"] != "Ready"]
    conditions = [*others, {"type": "Ready", "status": str(running), "lastTransitionTime": now}]
    start = pod["status"].get("startTime", now)
    return {"status": {"phase": phase, "startTime": start, "conditions": conditions, "containerStatuses": containers}}


def first_status(pod: Object, fault: str | None) -> Object:
    started = status(pod, "Running")["status"]
    if fault == "rejecting":
        why = {
            "reason": "UnexpectedAdmissionError",
            "message": "Pod was rejected: Allocate failed due to no healthy devices present",
        }
        return {"status": {"phase": "Failed", "startTime": started["startTime"], **why}}
    if fault == "stalling":
        stuck = {"ready": False, "state": {"waiting": {"reason": "ImagePullBackOff"}}}
        return {
            "status": {
                "startTime": started["startTime"],
                "containerStatuses": [c | stuck for c in started["containerStatuses"]],
            }
        }
    return {"status": started}


class Kubelet(threading.Thread):
    def __init__(self, api: Api) -> None:
        super().__init__(daemon=True)
        self.api = api
        self.ever_bound: dict[str, Object] = {}
        #: By node: "dead" does nothing, "rejecting" fails every pod, "stalling" never pulls an image.
        self.faults: dict[str, str] = {}
        self.done = threading.Event()

    def run(self) -> None:
        while not self.done.is_set():
            with contextlib.suppress(Exception):  # the watch ends with the API server, or times out and starts over
                for event in self.api.watch("Pod", {}, 600):
                    self._tend(event["object"])
            self.done.wait(0.2)

    def _tend(self, pod: Object) -> None:
        meta = pod["metadata"]
        if not pod["spec"].get("nodeName"):
            return
        self.ever_bound[meta["uid"]] = pod
        path = self.api.path("Pod", meta["namespace"], meta["name"])
        if (fault := self.faults.get(pod["spec"]["nodeName"])) == "dead":
            return
        with contextlib.suppress(ApiError):  # the pod changed meanwhile; its next event comes here again
            if meta.get("deletionGracePeriodSeconds"):
                self.api.call("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
            elif pod["status"]["phase"] in ("Pending", "Running") and "startTime" not in pod["status"]:
                unchanged = {"metadata": {"resourceVersion": meta["resourceVersion"]}}
                self.api.call("PATCH", f"{path}/status", first_status(pod, fault) | unchanged)
