"""The users and the kubelets. Nobody else frees a GPU, so a look at the pods before each step misses no overcommit."""

import json
import time
from collections import defaultdict, deque
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from controlplane.cluster.kubernetes.access import Access
from controlplane.cluster.kubernetes.transport import Transport
from controlplane.cluster.port import Conflict, NotFound
from scheduler.manifests.kinds import JOB, POD, POD_GROUP
from scheduler.manifests.names import GROUP_NAME
from tests.e2e.soak.checks import Run, gpus_of, group_of, holds_room
from tests.e2e.soak.hardware import Hardware
from tests.support.workloads import pod_spec

TENANT = "lab"
MOST_JOBS = 14
RESTARTING = {"maxRetry": 1000, "policies": [{"event": "PodFailed", "action": "RestartJob"}]}
HERO = {"queue": "flagship", "priorityClassName": "hero", "networkTopology": {"mode": "hard", "highestTierAllowed": 1}}


def listed(cluster, kind):
    return [json.loads(bytes(raw)) for raw in cluster.list(kind).items]


def is_hero(group):
    return group["spec"].get("priorityClassName") == "hero"


class Workload:
    """A step that the API server's death cuts short is taken up by the next."""

    def __init__(self, api, random):
        self.submitting = self.ending = False
        self.submitted = 0
        #: When each PodGroup was first seen whole, by name.
        self.whole_at = {}
        #: What each pod that was bound has truly used, by uid.
        self.runs = {}
        self.hardware = Hardware(api.cluster)
        self._cluster, self._random = api.cluster, random
        self._transport = Transport(Access(api.kubeconfig))
        self._to_do = deque()
        self._ends_at = {}

    def close(self):
        self._transport.close()

    @property
    def idle(self):
        return not self._to_do

    def submit(self, pods, gpus, namespace="default", *, as_job=False, **spec):
        self.submitted += 1
        name = f"soak-{self.submitted}"
        spec = {"queue": TENANT if namespace == TENANT else "others", **spec}
        metadata, template = (
            {"namespace": namespace, "name": name},
            pod_spec(gpus, restartPolicy="Never", terminationGracePeriodSeconds=2),
        )
        if as_job:
            tasks = [{"name": "worker", "replicas": pods, "template": {"spec": template}}]
            spec |= {"ttlSecondsAfterFinished": 0} if self.submitted % 2 else {}
            objects = [(JOB, metadata, {"minAvailable": pods, "tasks": tasks, **RESTARTING, **spec})]
        else:
            member = metadata | {"annotations": {GROUP_NAME: name}}
            objects = [(POD_GROUP, metadata, {"minMember": pods, **spec})]
            objects += [(POD, member | {"name": f"{name}-{index}"}, template) for index in range(pods)]
        for kind, metadata, spec in objects:
            self._to_do.append(partial(self._cluster.create, kind, {"metadata": metadata, "spec": spec}))
        return name

    def step(self, pods):
        if self.idle:
            groups, jobs = listed(self._cluster, POD_GROUP), listed(self._cluster, JOB)
            self.hardware.step(pods)
            self._plan(pods, groups, jobs)
            if self.submitting and len(groups) + len(jobs) / 2 < MOST_JOBS:
                self._submit_any(hero=not any(map(is_hero, groups + jobs)))
        while self._to_do:
            with suppress(NotFound, Conflict):
                self._to_do[0]()
            self._to_do.popleft()

    def _submit_any(self, hero):
        pick = self._random.choice
        if hero and self._random.random() < 0.15:
            self.submit(2, 8, as_job=pick([True, False]), **HERO)
        else:
            self.submit(*pick([(1, 1), (2, 1), (3, 2), (2, 4), (4, 1)]), pick([TENANT, "default"]), as_job=pick([0, 1]))

    def _plan(self, pods, groups, jobs):
        members, live = defaultdict(list), {job["metadata"]["uid"] for job in jobs}
        for pod in pods:
            members[group_of(pod)].append(pod)
            self._tend_pod(pod)
        present = {pod["metadata"]["uid"] for pod in pods}
        for run in list(self.runs.values()):
            if run.lost and not run.ended and run.uid not in present:
                self.runs[run.uid] = run._replace(ended=time.time())
        for kind, objects in ((POD, pods), (POD_GROUP, groups)):
            for each in objects:
                if _owner(each) not in (None, *live):
                    self._delete(kind, each)
        for job in jobs:
            if job.get("status", {}).get("state", {}).get("phase") == "Completed":
                self._delete(JOB, job)
        for group in groups:
            self._tend_group(group, members[group["metadata"]["name"]])

    def _tend_pod(self, pod):
        meta = pod["metadata"]
        if holds_room(pod) and meta["uid"] not in self.runs:
            conditions = {each["type"]: each["lastTransitionTime"] for each in pod["status"].get("conditions", ())}
            # A pod that was made with its node has not run until a kubelet takes it up.
            if since := conditions.get("PodScheduled") or pod["status"].get("startTime"):
                started = datetime.fromisoformat(since).timestamp()
                self.runs[meta["uid"]] = Run(meta["uid"], gpus_of(pod), started, None, exact=False)
        if self._is_cut_off(pod):
            self._evict_from_dead_node(pod)
        elif "deletionTimestamp" in meta:
            self._to_do.append(partial(self._remove, meta))
        elif holds_room(pod) and (pod["status"]["phase"], pod["spec"]["nodeName"]) == ("Pending", self.hardware.sick):
            self._to_do.append(partial(self._reject, meta))
        elif holds_room(pod) and pod["status"]["phase"] == "Pending":
            self._to_do.append(partial(self._set_status, meta, phase="Running", startTime=_stamp(time.time())))

    def _is_cut_off(self, pod):
        return holds_room(pod) and pod["spec"]["nodeName"] == self.hardware.dead

    def _evict_from_dead_node(self, pod):
        """As the taint controller does. No kubelet confirms it."""
        if (run := self.runs.get(pod["metadata"]["uid"])) and not run.lost:
            self.runs[run.uid] = run._replace(lost=time.time())
        if "deletionTimestamp" not in pod["metadata"]:
            self._delete(POD, pod)

    def _reject(self, meta):
        if run := self.runs.get(meta["uid"]):
            self.runs[run.uid] = run._replace(ended=time.time())
        self._set_status(meta, phase="Failed", reason="UnexpectedAdmissionError", startTime=_stamp(time.time()))

    def _tend_group(self, group, pods):
        name, size, now = group["metadata"]["name"], group["spec"]["minMember"], time.monotonic()
        running = [pod for pod in pods if pod["status"]["phase"] == "Running"]
        if len(running) == size and name not in self.whole_at:
            self.whole_at[name], self._ends_at[name] = now, now + self._random.uniform(1, 6)
        # A gang that has lost only some of its pods is left for the checks to see.
        over = not any(map(holds_room, pods)) and (len(pods) < size or pods[0]["spec"].get("nodeName"))
        # The owner of a bare gang gives it up when a pod fails, as a Job's policy would restart it.
        if (over or any(pod["status"]["phase"] == "Failed" for pod in pods)) and not _owner(group):
            for pod in pods:
                self._delete(POD, pod)
            self._delete(POD_GROUP, group)
        elif (
            self.ending and len(running) == size and now > self._ends_at[name] and not any(map(self._is_cut_off, pods))
        ):
            self._to_do.extend(partial(self._succeed, pod["metadata"]) for pod in pods)

    def _delete(self, kind, obj):
        meta = obj["metadata"]
        self._to_do.append(partial(self._cluster.delete, kind, meta["namespace"], meta["name"], uid=meta["uid"]))

    def _succeed(self, meta):
        run = self.runs[meta["uid"]]
        run = self.runs[run.uid] = run._replace(ended=int(run.ended or time.time()), exact=True)
        state = {"terminated": {"exitCode": 0, "finishedAt": _stamp(run.ended)}}
        status = {"name": "main", "image": "trainer", "imageID": "", "ready": False, "restartCount": 0, "state": state}
        self._set_status(meta, phase="Succeeded", containerStatuses=[status])

    def _remove(self, meta):
        if (run := self.runs.get(meta["uid"])) and not run.exact:
            self.runs[run.uid] = run._replace(ended=time.time())
        options = json.dumps({"gracePeriodSeconds": 0, "preconditions": {"uid": meta["uid"]}})
        self._transport.call("DELETE", f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}", options.encode())

    def _set_status(self, meta, **status):
        merge = {"metadata": {"uid": meta["uid"]}, "status": status}
        self._cluster.patch(POD, meta["namespace"], meta["name"], merge, status=True)


def _owner(obj):
    return next((owner["uid"] for owner in obj["metadata"].get("ownerReferences", ())), None)


def _stamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
