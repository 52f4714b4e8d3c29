"""Why some nodes take no such pod."""

from enum import StrEnum
from functools import lru_cache
from typing import Self

import msgspec

from scheduler.manifests.amounts import PODS
from scheduler.manifests.meta import Json
from scheduler.reasons.base import Reason
from scheduler.reasons.redaction import Harmless, LabelText, Prose


class CauseCode(StrEnum):
    """Each has its value, which REST serves, and the phrase that follows a count of nodes.

    A phrase has slots for the fields of `Cause`. Where one code has several phrases, `detail` holds the whole phrase.
    """

    phrase: str

    def __new__(cls, value: str, phrase: str = "{detail}") -> Self:
        member = str.__new__(cls, value)
        member._value_, member.phrase = value, phrase
        return member

    NOT_READY = "NotReady", "not ready"
    SICK = "Sick", "sick by the condition {subject}"
    QUARANTINED = "Quarantined", "in quarantine"
    CORDONED = "Cordoned", "cordoned (unschedulable)"
    INSUFFICIENT = "Insufficient", "with insufficient {subject}"
    KEPT = "Kept", "with insufficient room beside what is kept for a waiting job"
    VACATED = "Vacated", "kept for a moment for a gang that has just lost a pod there"
    RESERVED = "Reserved", "under reservation {label} {detail}"
    REJECTING = "Rejecting", "avoided for a while after rejecting its pods"
    DRAIN = "Drain", "being drained for a hero job"
    PROPORTIONAL = "Proportional", "keeping CPU and memory free for idle {subject}"
    LOAD = "Load", "with a measured {subject} load above {detail}%"

    TAINT = "Taint", "with the untolerated taint {label}"
    NODE_SELECTOR = "NodeSelector", "not matching the node selector {subject}"
    NODE_AFFINITY = "NodeAffinity", "not matching the required node affinity"
    NODE_GROUP = "NodeGroup", "not in a node group that its queue may use"
    NODE_GROUP_LIMIT = "NodeGroupLimit", "in node group {label}, where its queue is at its limit"
    REVOCABLE = "Revocable", 'lent only to pods annotated {detail}: "*"'
    REVOCABLE_ZONE = "RevocableZone", "in a revocable zone that the scheduler config gives no hours"
    REVOCABLE_HOURS = "RevocableHours", "in zone {label}, which is lent only {detail}"

    HOST_PORT = "HostPort", "with host port {subject} in use"
    POD_AFFINITY = "PodAffinity", "not matching its pod affinity by {subject}"
    POD_ANTI_AFFINITY = "PodAntiAffinity", "not matching its pod anti-affinity by {subject}"
    OTHERS_ANTI_AFFINITY = "OthersAntiAffinity", "barred by other pods' anti-affinity by {label}"
    GROUP_ANTI_AFFINITY = "GroupAntiAffinity", "barred by its anti-affinity to other groups by {subject}"
    SPREAD = "Spread", "where its topology spread by {subject} would exceed maxSkew {detail}"
    SPREAD_LABEL = "SpreadLabel", "without the label {subject} that it spreads by"

    NO_VOLUME = "NoVolume", "with no volume for the claim {subject}"
    VOLUME_AFFINITY = "VolumeAffinity", "not matching the node affinity of volume {subject}"
    VOLUME_ZONE = "VolumeZone", "outside the zone of volume {subject}"
    VOLUME_LIMIT = "VolumeLimit", "at their limit of attached {subject} volumes"
    DISK_IN_USE = "DiskInUse", "where another pod has the disk {subject}"
    CLAIM_IN_USE = "ClaimInUse", "barred while another pod uses the ReadWriteOncePod claim {subject}"

    DEVICES = "Devices"
    DEVICE_CLAIM = "DeviceClaim"
    DEVICE_QUOTA = "DeviceQuota"
    DEVICE_SELECTOR = "DeviceSelector", "where a device selector of {detail}"
    DEVICE_SEARCH = "DeviceSearch", "with too many ways to try for {detail}; give it fewer constraints"
    DEVICES_TAKEN = "DevicesTaken", "with too few free devices for {detail}"
    NO_DEVICES = "NoDevices", "without the devices that {detail} asks for"
    NUMA = "Numa"
    NUMA_POLICY = "NumaPolicy", "without the NUMA policy {detail}"

    EXTENDER = "Extender", "refused by the extender ({detail})"
    EXTENDER_FAILED = "ExtenderFailed", "that the extender did not judge"

    # Reasons that bar a pod from every node. BLOCKED stands for any that has no code of its own here.
    UNSUPPORTED_RULE = "UnsupportedRule"
    SET_ASIDE = "SetAside"
    CLAIM_NOT_READY = "ClaimNotReady"
    DEVICE_CLAIM_NOT_READY = "DeviceClaimNotReady"
    DEVICES_UNSERVED = "DevicesUnserved"
    BLOCKED = "Blocked"


_CODES = {code.value: code for code in CauseCode}


class Cause(msgspec.Struct, frozen=True):
    code: CauseCode
    #: A resource or a port, or something that the job's own manifests name.
    subject: Harmless = ""
    #: A label or a taint that is read from the nodes, or from other jobs.
    label: LabelText = ""
    detail: Prose = ""

    @property
    def text(self) -> str:
        """What follows a count of nodes, such as "with insufficient cpu"."""
        return _text(self)

    @classmethod
    def barred_by(cls, reason: Reason) -> Self:
        code = _CODES.get(reason.code)
        return cls(code, detail=reason.summary) if code else cls(CauseCode.BLOCKED, detail=reason.title)

    def as_data(self) -> Json:
        return {"code": self.code.value, "text": self.text, "subject": self.subject or self.label}

    @classmethod
    def from_data(cls, data: Json) -> Self:
        """Raises ValueError or LookupError."""
        code, name = _CODES[data["code"]], msgspec.convert(data.get("subject", ""), str)
        before, slot, after = code.phrase.replace("{subject}", name).replace("{label}", name).partition("{detail}")
        detail = msgspec.convert(data["text"], str).removeprefix(before).removesuffix(after) if slot else ""
        if name and not before:
            detail = detail.replace(name, "{subject}")
        return cls(code, "", name, detail) if "{label}" in code.phrase else cls(code, name, "", detail)


@lru_cache(maxsize=4096)
def _text(cause: Cause) -> str:
    if (cause.code, cause.subject) == (CauseCode.INSUFFICIENT, PODS):
        return "with too many pods"
    if (cause.code, cause.label) == (CauseCode.TAINT, ""):
        return "with other untolerated taints"
    phrase = cause.code.phrase.replace("{detail}", cause.detail)
    return phrase.replace("{subject}", cause.subject).replace("{label}", cause.label)


class NodeCount(msgspec.Struct, frozen=True):
    cause: Cause
    nodes: int


class ReasonWithCauses(Reason, frozen=True):
    """For a reason with a field `causes` of NodeCounts, which are served with their wording."""

    @property
    def details(self) -> Json:
        details = super().details
        for count in details["causes"]:
            count["cause"] = msgspec.convert(count["cause"], Cause).as_data()
        return details

    @classmethod
    def from_details(cls, details: Json) -> Self:
        counts = msgspec.convert(details["causes"], list[Json])
        causes = [NodeCount(Cause.from_data(msgspec.convert(each["cause"], Json)), each["nodes"]) for each in counts]
        return super().from_details(details | {"causes": msgspec.to_builtins(causes)})
