"""A Job's `volumes`: their claims, and their mounts."""

from collections.abc import Iterator
from hashlib import sha256

from scheduler.manifests.kubernetes.pod import PodSpec
from scheduler.manifests.meta import Json
from scheduler.manifests.volcano.batch import Job, JobVolume
from scheduler.workloads.draft import PodDraft, mount


def claims_of(job: Job) -> list[tuple[str, JobVolume]]:
    """Each volume after the name of its claim."""
    return [
        (volume.volume_claim_name or _own_claim_name(job, position), volume)
        for position, volume in enumerate(job.spec.volumes)
    ]


def is_named_by_volcano(job: Job, volume: JobVolume) -> bool:
    """Volcano makes the claim of a `volumeClaim`, and then writes its name into the Job's spec beside it."""
    return job.metadata.generation > 1 and volume.volume_claim_name.startswith(f"{job.metadata.name}-pvc-")


def ephemeral_claims(pod_name: str, spec: PodSpec) -> Iterator[tuple[str, Json]]:
    """The name and spec of each claim that Kubernetes makes for the pod."""
    for volume in spec.volumes:
        template = (volume.ephemeral or {}).get("volumeClaimTemplate")
        if isinstance(template, dict) and isinstance(template.get("spec"), dict):
            yield f"{pod_name}-{volume.name}", template["spec"]


def mount_volumes(job: Job, pod: PodDraft) -> None:
    # One volume for each claim: the kubelet never finishes mounting a claim that a pod lists twice.
    volumes: dict[str, str] = {
        source.get("claimName"): volume["name"]
        for volume in pod.spec.get("volumes") or ()
        if (source := volume.get("persistentVolumeClaim")) and not source.get("readOnly")
    }
    for position, (claim, volume) in enumerate(claims_of(job)):
        if claim not in volumes:
            volumes[claim] = pod.add_volume(f"job-volume-{position}", {"persistentVolumeClaim": {"claimName": claim}})
        mount(pod.containers, volumes[claim], volume.mount_path)


def _own_claim_name(job: Job, position: int) -> str:
    """The same after a restart, and another for a later Job of the same name."""
    suffix = sha256(f"{job.metadata.uid}/{position}".encode()).hexdigest()[:12]
    return f"{job.metadata.name}-pvc-{suffix}"
