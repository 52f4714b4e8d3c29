"""Keeps what a Job's pods need beside them: its plugins' objects and its claims."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from typing import Any

import msgspec
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

from controlplane.cluster.cache import Cache, Store
from controlplane.cluster.port import Cluster, Conflict, NotFound, Refused
from scheduler.manifests import names
from scheduler.manifests.codec import convert, plain
from scheduler.manifests.kinds import CONFIG_MAP, JOB, NETWORK_POLICY, PERSISTENT_VOLUME_CLAIM, SECRET, SERVICE, Kind
from scheduler.manifests.meta import Json, Manifest, ObjectMeta, object_key
from scheduler.manifests.volcano.batch import Job
from scheduler.workloads.inheritance import owned_by
from scheduler.workloads.plugins import plugin_objects, plugins_in_status
from scheduler.workloads.plugins.base import JobObject
from scheduler.workloads.plugins.ssh import key_data, secret_name
from scheduler.workloads.volumes import claims_of

#: Not Secrets, which it may not read.
WATCHED_KINDS = (CONFIG_MAP, SERVICE, NETWORK_POLICY)
#: In a Job's `controlledResources`, it says that the Secret of the Job's name is its own. It is written once the name
#: is found free and before the Secret is made, so no crash leaves the Job a stranger to its own Secret.
SECRET_CLAIM = {"plugin-ssh": "ssh"}
_BY_JOB = "job-objects/job"
_BY_CLAIM = "job-objects/claim"


class JobObjects:
    """Only labelled objects are watched, and only their metadata is held: a digest there says what they contain.

    `wake` is called with a Job's key, on a watch's thread, when one of its objects or claims comes or goes.
    """

    def __init__(self, cluster: Cluster, cache: Cache, wake: Callable[[str], None]) -> None:
        self._cluster, self._wake = cluster, wake
        self._jobs: Store[Job] = cache.store(JOB)
        self._jobs.add_index(_BY_CLAIM, _claim_keys)
        self._claims: Store[Manifest] = cache.store(PERSISTENT_VOLUME_CLAIM)
        self._labelled: dict[Kind, Store[Manifest]] = {
            kind: cache.store(kind, names.MADE_FOR_JOB) for kind in WATCHED_KINDS
        }
        #: Those that must be synced before `ensure` or `remove` is called.
        self.stores: list[Store[Any]] = [self._claims, *self._labelled.values()]
        self._unsubscribe = [self._claims.subscribe(self._claim_changed)]
        for store in self._labelled.values():
            store.add_index(_BY_JOB, _job_keys)
            self._unsubscribe.append(store.subscribe(self._object_changed))

    def close(self) -> None:
        """Stops waking Jobs."""
        while self._unsubscribe:
            self._unsubscribe.pop()()

    def ensure(self, job: Job) -> str:
        """Makes or updates a valid Job's objects. Returns why it must wait, or "". Raises ClusterError.

        Call it again later while it gives a reason: nothing wakes a Job when a stranger's object leaves its way.
        """
        for name, volume in claims_of(job):
            if not volume.volume_claim_name:
                claim = JobObject(PERSISTENT_VOLUME_CLAIM, name, {"spec": volume.volume_claim or {}})
                if reason := self._keep(job, claim, self._claims):
                    return reason
            elif not self._claims.get(object_key(job.metadata.namespace, name)):
                return f"The PersistentVolumeClaim {name} is not found; the Job waits until it is made"
        for wanted in plugin_objects(job):
            store = self._labelled.get(wanted.kind)
            if reason := self._keep(job, wanted, store) if store else self._keep_secret(job, wanted):
                return reason
        return ""

    def may_claim_secret(self, job: Job) -> bool:
        """Whether `SECRET_CLAIM` is to be written now. Raises ClusterError."""
        with suppress(Refused):  # `ensure` reports that.
            return "ssh" in job.spec.plugins and not _has_claim(job) and self._is_free(job, secret_name(job))
        return False

    def remove(self, job: Job) -> dict[str, str]:
        """Deletes the plugins' objects, and returns what stays of their `controlledResources`.

        One that the watch has yet to show wakes the Job when it does.
        """
        for kind, store in self._labelled.items():
            for meta in (obj.metadata for obj in store.lookup(_BY_JOB, job.key)):
                if _owns(job, meta) and not meta.deletion_timestamp:
                    with suppress(NotFound, Conflict):
                        self._cluster.delete(kind, meta.namespace, meta.name, uid=meta.uid)
        try:
            if _has_claim(job):
                with suppress(NotFound):
                    self._cluster.delete(SECRET, job.metadata.namespace, secret_name(job))
        except Refused:
            # A Job must be able to end without that right. Its Secret then goes when the Job does.
            return SECRET_CLAIM
        return {}

    def controlled_resources(self, job: Job) -> dict[str, str]:
        """The Job's `status.controlledResources` while it has its objects."""
        plugins = {f"plugin-{name}": name for name in plugins_in_status(job) if name != "ssh" or _has_claim(job)}
        return plugins | {f"volume-pvc-{name}": name for name, _ in claims_of(job)}

    def _keep_secret(self, job: Job, wanted: JobObject) -> str:
        if not _has_claim(job):
            is_free = self._is_free(job, wanted.name)
            return f"The Secret {wanted.name} is yet to be made" if is_free else _in_the_way(f"Secret {wanted.name}")
        try:
            is_missing = self._is_free(job, wanted.name)
        except Refused as refusal:
            # A full ResourceQuota refuses before the name is looked at, and the Job's own Secret may be what fills it.
            if "exceeded quota" not in str(refusal):
                raise
            is_missing = False
        if is_missing:
            self._create(job, wanted, {"labels": {names.MADE_FOR_JOB: job.metadata.name}})
        return ""

    def _is_free(self, job: Job, secret: str) -> bool:
        try:
            self._cluster.create(
                SECRET, {"metadata": {"namespace": job.metadata.namespace, "name": secret}}, dry_run=True
            )
        except Conflict:
            return False
        return True

    def _keep(self, job: Job, wanted: JobObject, store: Store[Manifest]) -> str:
        kind, namespace, what = wanted.kind, job.metadata.namespace, f"{wanted.kind.name} {wanted.name}"
        digest = sha256(msgspec.json.encode(wanted.content, order="sorted")).hexdigest()
        marks = {"labels": {names.MADE_FOR_JOB: job.metadata.name}, "annotations": {names.CONTENT_DIGEST: digest}}
        cached = store.get(object_key(namespace, wanted.name))
        # A miss proves nothing: a stranger's object has no label, and the watch may be behind.
        found = cached.metadata if cached else self._read(kind, namespace, wanted.name)
        if found is None:
            self._create(job, wanted, marks)
        elif not _owns(job, found):
            return _in_the_way(what)
        elif found.deletion_timestamp:
            return f"The {what} is being deleted; the Job waits to make it again"
        elif kind is not PERSISTENT_VOLUME_CLAIM and not _is_marked(found, digest):
            merge = {**wanted.content, "metadata": {**marks, "uid": found.uid}}
            self._cluster.patch(kind, namespace, wanted.name, merge)
        return ""

    def _read(self, kind: Kind, namespace: str, name: str) -> ObjectMeta | None:
        try:
            return convert(self._cluster.get(kind, namespace, name)["metadata"], ObjectMeta)
        except NotFound:
            return None

    def _create(self, job: Job, wanted: JobObject, marks: Json) -> None:
        place = {"namespace": job.metadata.namespace, "name": wanted.name}
        body = {**wanted.content, "metadata": {**place, **marks, "ownerReferences": [plain(owned_by(job))]}}
        if wanted.needs_ssh_key:
            body["data"] = {**body["data"], **_new_ssh_key()}
        self._cluster.create(wanted.kind, body)

    def _object_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        for key in {key for obj in (old, new) if obj for key in _job_keys(obj)}:
            self._wake(key)

    def _claim_changed(self, old: Manifest | None, new: Manifest | None) -> None:
        if not (old and new) and (claim := old or new):
            for job in self._jobs.lookup(_BY_CLAIM, claim.key):
                self._wake(job.key)


def _has_claim(job: Job) -> bool:
    return "ssh" in job.spec.plugins and SECRET_CLAIM.items() <= job.status.controlled_resources.items()


def _in_the_way(what: str) -> str:
    return f"The {what} exists and is not this Job's; delete it, or give the Job another name"


def _owns(job: Job, meta: ObjectMeta) -> bool:
    return meta.controller is not None and meta.controller.uid == job.metadata.uid


def _is_marked(meta: ObjectMeta, digest: str) -> bool:
    return names.MADE_FOR_JOB in meta.labels and meta.annotations.get(names.CONTENT_DIGEST) == digest


def _job_keys(obj: Manifest) -> list[str]:
    name = obj.metadata.labels.get(names.MADE_FOR_JOB)
    return [object_key(obj.metadata.namespace, name)] if name else []


def _claim_keys(job: Job) -> list[str]:
    return [object_key(job.metadata.namespace, name) for name, _ in claims_of(job)]


def _new_ssh_key() -> dict[str, str]:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
    public = key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH)
    return key_data(private.decode(), f"{public.decode()}\n")
