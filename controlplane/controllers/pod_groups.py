"""A PodGroup for each pod of this scheduler that names none."""

from contextlib import suppress

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, Conflict, Refused
from controlplane.controllers.controller import Controller, Retry
from scheduler.manifests.codec import to_json
from scheduler.manifests.kinds import POD, POD_GROUP
from scheduler.manifests.meta import Manifest, ManifestError
from scheduler.manifests.names import GROUP_NAME
from scheduler.manifests.pod import Pod
from scheduler.manifests.scheduling import PodGroup
from scheduler.workloads.pods import group_of_pod, needs_group


class PodGroupController(Controller):
    name = "pod"
    workers = 8

    def __init__(self, cluster: Cluster, cache: Cache) -> None:
        super().__init__(cluster, cache)
        self._pods: Store[Pod] = self.watch(POD, self._pod_changed)
        self._groups: Store[PodGroup] = self.watch(POD_GROUP)
        #: What each pod without a group was last told, so that a retry repeats no event.
        self._told: dict[str, str] = {}

    def reconcile(self, key: str) -> None:
        pod = self._pods.get(key)
        if pod is None or not needs_group(pod):
            self._told.pop(key, None)
            return
        try:
            group = group_of_pod(pod)
            # The group comes first: a pod that names one is never looked at again.
            if not self._groups.get(group.key):
                with suppress(Conflict):
                    self.writer.create(key, POD_GROUP, to_json(group))
        except (ManifestError, Refused) as error:
            if self._told.get(key) != str(error):
                self._told[key] = str(error)
                self.writer.event(pod, "Warning", "FailedCreate", f"Cannot make the pod's PodGroup: {error}")
            raise Retry from error
        self.writer.patch(key, pod, {"metadata": {"annotations": {GROUP_NAME: group.metadata.name}}})

    def _pod_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if isinstance(new, Pod) and needs_group(new):
            self.work.add(new.key)
