"""The `ssh` plugin."""

from base64 import b64encode
from collections.abc import Iterator, Mapping

from scheduler.manifests.kinds import SECRET
from scheduler.manifests.meta import ManifestError
from scheduler.manifests.volcano.batch import Job, TaskSpec
from scheduler.workloads.draft import PodDraft, mount
from scheduler.workloads.plugins.base import PORTS, JobObject, JobPlugin
from scheduler.workloads.plugins.hosts import host_count, hostname, hostnames_length, subdomain, template_name

_ROOTS_PATH = "/root/.ssh"
_DEFAULT_PORT = 22
_FOLDER = ".ssh"
_FILES = ("id_rsa", "id_rsa.pub", "authorized_keys", "config")
_PREAMBLE = "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\n"
#: A little more than the three files of a generated pair take.
_KEY_BYTES = 2560


def key_data(private_key: str, public_key: str) -> dict[str, str]:
    """A key pair, as a Secret's `data`."""
    return _encoded({"id_rsa": private_key, "id_rsa.pub": public_key, "authorized_keys": public_key})


def secret_name(job: Job) -> str:
    return f"{job.metadata.name}-ssh"


class Ssh(JobPlugin):
    """Lets the Job's pods sign in to each other without a password."""

    name = "ssh"
    defaults = {
        "ssh-key-file-path": _ROOTS_PATH,
        "ssh-port": _DEFAULT_PORT,
        "ssh-private-key": "",
        "ssh-public-key": "",
    }

    @property
    def secret(self) -> str:
        return secret_name(self.job)

    def change_pod(self, pod: PodDraft, task: TaskSpec, index: int) -> None:
        path = str(self.flags["ssh-key-file-path"])
        source = {
            "secretName": self.secret,
            "items": [{"key": file, "path": f"{_FOLDER}/{file}"} for file in _FILES],
            # The files belong to root, so another user can read them only if everyone can.
            "defaultMode": 0o600 if path == _ROOTS_PATH else 0o644,
        }
        mount(pod.all_containers, pod.add_volume(self.secret, {"secret": source}), path, subPath=_FOLDER)

    def objects(self) -> Iterator[JobObject]:
        entries = (
            self._entry(hostname(self.job, task, index), subdomain(self.job, task))
            for task in self.job.spec.tasks
            for index in range(host_count(task))
        )
        data = _encoded({"config": _PREAMBLE + "".join(entries) + self._later_hosts()})
        private_key, public_key = self._given_keys()
        if private_key:
            data |= key_data(private_key, public_key)
        yield JobObject(SECRET, self.secret, {"data": data}, needs_ssh_key=not private_key)

    def problems(self) -> Iterator[ManifestError]:
        if not self.flags["ssh-key-file-path"]:
            yield ManifestError(self.field, "--ssh-key-file-path is empty; say where to mount the keys")
        private_key, public_key = self._given_keys()
        size = len(_PREAMBLE + self._later_hosts())
        size += len((private_key + 2 * public_key).encode()) if private_key else _KEY_BYTES
        for task in self.job.spec.tasks:
            count, frame = host_count(task), self._entry("", subdomain(self.job, task))
            size += 2 * hostnames_length(self.job, task, count) + count * len(frame)
        yield from self.need_room("its Secret of keys and hosts", size)

    def _given_keys(self) -> tuple[str, str]:
        return str(self.flags["ssh-private-key"]), str(self.flags["ssh-public-key"])

    def _later_hosts(self) -> str:
        """The Secret is never changed, so patterns stand for the hosts that scaling adds. Longer names come first."""
        entries = []
        for task in sorted(self.job.spec.tasks, key=lambda each: -len(each.name)):
            pattern = template_name(task, "hostname") or f"{self.job.metadata.name}-{task.name}-* !*.*"
            entries.append(self._entry("%h", subdomain(self.job, task), pattern))
        return "".join(entries)

    def _entry(self, name: str, domain: str, pattern: str = "") -> str:
        # Volcano falls back too, so manifests with such a port exist.
        port = self.flags["ssh-port"] if self.flags["ssh-port"] in PORTS else _DEFAULT_PORT
        return f"Host {pattern or name}\n  HostName {name}.{domain}\n  Port {port}\n"


def _encoded(files: Mapping[str, str]) -> dict[str, str]:
    return {name: b64encode(text.encode()).decode() for name, text in files.items()}
