"""The `svc` plugin."""

from collections.abc import Iterator

from scheduler.manifests.kinds import CONFIG_MAP, NETWORK_POLICY, SERVICE
from scheduler.manifests.meta import Json, ManifestError
from scheduler.manifests.volcano.batch import TaskSpec
from scheduler.workloads.draft import PodDraft, append, mount
from scheduler.workloads.plugins.base import JobObject, JobPlugin
from scheduler.workloads.plugins.hosts import host_count, hostname, hosts, hosts_length, subdomain

HOST_FILES_PATH = "/etc/volcano"


class Svc(JobPlugin):
    """Gives each pod a DNS name, and the names of all the others."""

    name = "svc"
    defaults = {"publish-not-ready-addresses": False, "disable-network-policy": False, "inject-hosts-env": True}

    @property
    def config_map(self) -> str:
        return f"{self.job.metadata.name}-svc"

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        pod.spec.update(hostname=hostname(self.job, task, index), subdomain=subdomain(self.job, task))
        if self.flags["inject-hosts-env"]:
            variables = [
                {"name": key, "valueFrom": {"configMapKeyRef": {"name": self.config_map, "key": key}}}
                for each in self.job.spec.tasks
                for key in _keys(each)[1:]
            ]
            for container in pod.all_containers:
                append(container, "env", *variables)
        volume = pod.add_volume(self.config_map, {"configMap": {"name": self.config_map}})
        mount(pod.all_containers, volume, HOST_FILES_PATH)

    def objects(self) -> Iterator[JobObject]:
        data: dict[str, str] = {}
        for task in self.job.spec.tasks:
            listed = hosts(self.job, task)
            data.update(zip(_keys(task), ("\n".join(listed), ",".join(listed), str(len(listed))), strict=True))
        yield JobObject(CONFIG_MAP, self.config_map, {"data": data})

        service: Json = {"clusterIP": "None", "selector": self.pod_selector()}
        if self.flags["publish-not-ready-addresses"]:
            service["publishNotReadyAddresses"] = True
        yield JobObject(SERVICE, self.job.metadata.name, {"spec": service})

        if not self.flags["disable-network-policy"]:
            own_pods = {"podSelector": {"matchLabels": self.pod_selector()}}
            policy = {**own_pods, "ingress": [{"from": [own_pods]}], "policyTypes": ["Ingress"]}
            yield JobObject(NETWORK_POLICY, self.job.metadata.name, {"spec": policy})

    def problems(self) -> Iterator[ManifestError]:
        if "." in self.job.metadata.name:
            yield ManifestError("metadata.name", "the svc plugin names a Service after the Job; leave out the '.'")
        counts = ((task, host_count(task)) for task in self.job.spec.tasks)
        size = sum(2 * hosts_length(self.job, task, count) + len(str(count)) for task, count in counts)
        yield from self.need_room("its ConfigMap of hosts", size)


def _keys(task: TaskSpec) -> tuple[str, str, str]:
    """The task's host file, and its two variables."""
    key = task.name.replace("-", "_")
    return f"{key}.host", f"VC_{key.upper()}_HOSTS", f"VC_{key.upper()}_NUM"
